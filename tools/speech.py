"""Has Kokoro speak on ONNX Runtime and on micrort, and compares durations, spectra, times and what Whisper hears.

    pip install onnxruntime huggingface_hub
    python tools/speech.py --threads 1

Its waveform is chaotic, and differs even between ONNX Runtime's optimisation levels, so samples are not compared. The
models come from Hugging Face. The exit status is 1 if a duration, a spectrum or a word differs.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download

import micrort

Array = np.ndarray[Any, Any]

KOKORO, WHISPER = "onnx-community/Kokoro-82M-v1.0-ONNX", "Xenova/whisper-tiny"
KOKORO_RATE, WHISPER_RATE = 24_000, 16_000
STYLE_SIZE = 256
FRAME, HOP, MELS, HEARD_FRAMES = 400, 160, 80, 3000  # of Whisper's features
RANGE_DB = 80  # below the loudest, at which those features end
PROMPT, END_OF_TEXT, MAX_TOKENS = [50258, 50259, 50359, 50363], 50257, 40  # The prompt asks for English, untimed.
TOLERANCE_DB = 2  # of the mean difference. A wrong sign of one bin's phase gives more than 3.
SENTENCES = (
    "ðə kwˈɪk bɹˈaʊn fˈɑːks dʒˈʌmps ˌoʊvɚ ðə lˈeɪzi dˈɑːɡ.",
    "plˈiːz tˈɜːn ˈɔf ðə lˈaɪts.",
    "wˈʌt ɪz ðə wˈɛðɚ lˈaɪk tədˈeɪ?",
)


class Speech(NamedTuple):
    levels: Array  # in dB, by mel and frame
    samples: int
    words: list[str]
    seconds: float  # that it took to make


def vocabulary(repo: str) -> dict[str, int]:
    tokenizer = json.loads(Path(hf_hub_download(repo, "tokenizer.json")).read_text(encoding="utf-8"))
    return dict(tokenizer["model"]["vocab"])


def mel_filters() -> Array:
    """Make Slaney's triangles, which are evenly spaced up to 1 kHz and in proportion above it."""
    growth = 6.4 ** (1 / 27)
    mels = np.linspace(0, 15 + np.log(WHISPER_RATE / 2000) / np.log(growth), MELS + 2)
    corners = np.where(mels < 15, mels * 1000 / 15, 1000 * growth ** (mels - 15))
    hertz = np.fft.rfftfreq(FRAME, 1 / WHISPER_RATE)
    triangles = np.lib.stride_tricks.sliding_window_view(corners, 3)
    return np.array([np.interp(hertz, own, [0, 2 / (own[2] - own[0]), 0]) for own in triangles])


def mel_levels(waveform: Array) -> Array:
    times = np.arange(0, waveform.size, KOKORO_RATE / WHISPER_RATE)
    sound = np.pad(np.interp(times, np.arange(waveform.size), waveform), FRAME // 2, "reflect")
    frames = np.lib.stride_tricks.sliding_window_view(sound, FRAME)[::HOP]
    power = np.abs(np.fft.rfft(frames * np.hanning(FRAME + 1)[:-1])) ** 2
    levels = 10 * np.log10(np.maximum(mel_filters() @ power.T, 1e-10))
    return np.asarray(np.maximum(levels, levels.max() - RANGE_DB))


class Listener:
    """Whisper, on ONNX Runtime, so that micrort is not its own judge."""

    def __init__(self) -> None:
        self._encoder = onnxruntime.InferenceSession(hf_hub_download(WHISPER, "onnx/encoder_model.onnx"))
        self._decoder = onnxruntime.InferenceSession(hf_hub_download(WHISPER, "onnx/decoder_model_merged.onnx"))
        self._pieces = {number: piece for piece, number in vocabulary(WHISPER).items()}

    def words_in(self, levels: Array) -> list[str]:
        padding = (0, 0), (0, HEARD_FRAMES - levels.shape[1])
        features = np.pad(levels, padding, constant_values=levels.max() - RANGE_DB) / 40 + 1
        (hidden,) = self._encoder.run(["last_hidden_state"], {"input_features": features[None].astype(np.float32)})
        caches = [port for port in self._decoder.get_inputs() if port.name.startswith("past")]
        feeds = {port.name: np.zeros((1, port.shape[1], 0, port.shape[3]), np.float32) for port in caches}
        feeds |= {"encoder_hidden_states": hidden, "use_cache_branch": np.array([False])}
        tokens = list(PROMPT)
        while len(tokens) < MAX_TOKENS and tokens[-1] != END_OF_TEXT:
            (logits,) = self._decoder.run(["logits"], {**feeds, "input_ids": np.array([tokens])})
            tokens.append(int(logits[0, -1].argmax()))
        text = "".join(self._pieces[token] for token in tokens if token < END_OF_TEXT)
        return re.findall("[a-z]+", text.replace("Ġ", " ").lower())


def speak(session: Any, feeds: dict[str, Array], listener: Listener) -> Speech:
    session.run(None, feeds)
    start = time.perf_counter()
    (waveform,) = session.run(None, feeds)
    seconds = time.perf_counter() - start
    levels = mel_levels(waveform.ravel())
    return Speech(levels, waveform.size, listener.words_in(levels), seconds)


def session_on(runtime: Any, model: str, threads: int) -> Any:
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads
    return runtime.InferenceSession(model, options)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--voice", help="a file of float32 styles, one for each length; by default Kokoro's af_heart")
    arguments = parser.parse_args()

    styles = np.fromfile(arguments.voice or hf_hub_download(KOKORO, "voices/af_heart.bin"), np.float32)
    model, phonemes, listener = hf_hub_download(KOKORO, "onnx/model.onnx"), vocabulary(KOKORO), Listener()
    sessions = [session_on(runtime, model, arguments.threads) for runtime in (onnxruntime, micrort)]
    all_agree = True
    for sentence in SENTENCES:
        feeds = {
            "input_ids": np.array([[0, *(phonemes[symbol] for symbol in sentence), 0]]),
            "style": styles.reshape(-1, 1, STYLE_SIZE)[len(sentence)],
            "speed": np.ones(1, np.float32),
        }
        theirs, ours = (speak(session, feeds, listener) for session in sessions)
        gap = np.abs(ours.levels - theirs.levels).mean() if ours.samples == theirs.samples else np.inf
        all_agree &= bool(gap < TOLERANCE_DB) and ours.words == theirs.words
        for name, speech in (("onnxruntime", theirs), ("micrort", ours)):
            print(f"{name:12} {speech.samples:7,} samples in {speech.seconds:5.2f} s: {' '.join(speech.words)}")
        print(f"{'':12} spectra differ by {gap:.2f} dB")
    return int(not all_agree)


if __name__ == "__main__":
    sys.exit(main())
