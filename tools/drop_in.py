"""Runs packages that were written for ONNX Runtime, unchanged, on it and on micrort, and compares answers and times.

    pip install nudenet ddddocr piper-tts fastembed silero-vad magika rapidocr rapidocr-onnxruntime
    pip install scikit-image scikit-learn && pip install --no-deps openwakeword==0.5.1
    python tools/drop_in.py --threads 1

That openWakeWord is the last to come with its models. Piper's voice and FastEmbed's model come from Hugging Face.
The inputs differ in size, so micrort's time includes its planning. Each runtime has a process of its own. The exit
status is 1 if a package fails, or if any answer differs.
"""

from __future__ import annotations

import argparse
import importlib
import os
import pickle
import random
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

ROOT = Path(__file__).resolve().parent.parent
RUNTIMES = ("onnxruntime", "micrort")
TOLERANCE = 1e-3  # of scores, embeddings and samples of sound, which are all within ±1
SAMPLE_RATE = 16_000
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
SENTENCES = ("Alexa.", "What is the weather?", "Hey Jarvis.", "Set a ten minute timer.", "The quick brown fox jumps.")

# A trial yields None once it has imported its package, again once that has loaded its models, and then the answers.
# An answer is something that must be equal, and numbers that must be close.
Answer = tuple[Any, Any]
Trial = Iterator[Answer | None]


class Report(NamedTuple):
    answers: list[Answer]
    load_seconds: float
    run_seconds: float
    peak_bytes: int


def phrases(count: int, max_words: int) -> list[str]:
    words, rng = (ROOT / "LICENSE").read_text().split(), random.Random(0)
    starts = [rng.randrange(len(words) - max_words) for _ in range(count)]
    return [" ".join(words[start : start + rng.randint(1, max_words)]) for start in starts]


def draw_pages(count: int, folder: Path) -> None:
    from PIL import Image, ImageDraw, ImageFont

    lines = iter(phrases(40 * count, 8))
    for number in range(count):
        rng = random.Random(number)
        page = Image.new("RGB", (rng.randrange(600, 1100), rng.randrange(500, 1200)), "white")
        top = 20
        while top < page.height - 60:
            font = ImageFont.load_default(size := rng.randrange(18, 34))
            ImageDraw.Draw(page).text((rng.randrange(20, 120), top), next(lines), "black", font)
            top += size + rng.randrange(20, 60)
        page.save(folder / f"page{number:03}.png")


def draw_captchas(count: int, folder: Path) -> None:
    from PIL import Image, ImageDraw, ImageFont

    for number in range(count):
        rng = random.Random(number)
        text = "".join(rng.choices("abcdefhkmnprstuvwxy2345678", k=rng.randint(4, 7)))
        picture = Image.new("RGB", (24 * len(text) + rng.randrange(20, 40), 48), "white")
        ImageDraw.Draw(picture).text((8, 2), text, "navy", ImageFont.load_default(36))
        picture.save(folder / f"captcha{number:03}.png")


def load_voice() -> Any:
    from huggingface_hub import hf_hub_download
    from piper import PiperVoice

    return PiperVoice.load(*(hf_hub_download("rhasspy/piper-voices", name) for name in (VOICE, f"{VOICE}.json")))


def speak(voice: Any, text: str) -> Any:
    """Return a sentence's samples. It is spoken without noise, which no two runtimes would draw alike."""
    from piper import SynthesisConfig

    chunks = voice.synthesize(text, SynthesisConfig(noise_scale=0, noise_w_scale=0))
    return np.concatenate([chunk.audio_float_array for chunk in chunks])


def record_speech(folder: Path) -> None:
    voice = load_voice()
    pause = np.zeros(voice.config.sample_rate)
    sound = np.concatenate([part for text in SENTENCES for part in (pause, speak(voice, text), pause)])
    times = np.arange(0, len(sound), voice.config.sample_rate / SAMPLE_RATE)
    np.save(folder / "speech.npy", np.interp(times, np.arange(len(sound)), sound).astype(np.float32))


def try_nudenet(folder: Path) -> Trial:
    from nudenet import NudeDetector
    from skimage.data import astronaut

    portrait = astronaut()[..., ::-1]
    yield None
    detector = NudeDetector()
    yield None
    for margin in range(0, 120, 4):
        for found in detector.detect(np.ascontiguousarray(portrait[: -1 - 2 * margin, margin:])):
            yield (found["class"], found["box"]), found["score"]


def try_ddddocr(folder: Path) -> Trial:
    from ddddocr import DdddOcr

    yield None
    readers, finder = [DdddOcr(show_ad=False, beta=beta) for beta in (False, True)], DdddOcr(show_ad=False, det=True)
    yield None
    for path in sorted(folder.glob("captcha*")):
        yield [reader.classification(path.read_bytes()) for reader in readers], ()
        yield finder.detection(path.read_bytes()), ()


def try_piper(folder: Path) -> Trial:
    importlib.import_module("piper")
    yield None
    voice = load_voice()
    yield None
    for text in (*SENTENCES, *phrases(5, 20)):
        samples = speak(voice, text)
        yield len(samples), samples


def try_fastembed(folder: Path) -> Trial:
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType
    from huggingface_hub import snapshot_download

    name = "Xenova/all-MiniLM-L6-v2"
    files = snapshot_download(name, allow_patterns=["*.json", "onnx/model.onnx"])
    TextEmbedding.add_custom_model(name, PoolingType.MEAN, normalization=True, sources=ModelSource(hf=name), dim=384)
    yield None
    model = TextEmbedding(name, specific_model_path=files)
    yield None
    texts = phrases(200, 60)
    for vector in (*model.embed(texts, batch_size=16), *(next(model.query_embed(text)) for text in texts[:50])):
        yield len(vector), vector


def try_openwakeword(folder: Path) -> Trial:
    from openwakeword import Model

    yield None
    model = Model(inference_framework="onnx", vad_threshold=0.5)
    yield None
    for scores in model.predict_clip((np.load(folder / "speech.npy") * np.iinfo(np.int16).max).astype(np.int16)):
        yield list(scores), list(scores.values())


def try_silero(folder: Path) -> Trial:
    import torch
    from silero_vad import get_speech_timestamps, load_silero_vad

    speech = torch.from_numpy(np.tile(np.load(folder / "speech.npy"), 4))
    yield None
    model = load_silero_vad(onnx=True)
    yield None
    for rate, sound in ((SAMPLE_RATE, speech), (SAMPLE_RATE // 2, speech[::2])):
        yield get_speech_timestamps(sound, model, sampling_rate=rate), model.audio_forward(sound, rate).numpy()


def try_magika(folder: Path) -> Trial:
    from magika import Magika

    files = [*sorted(folder.glob("page*"))[:3], *sorted(ROOT.glob("*.*"))]
    files += [path for name in ("docs", "examples", "models", "tools") for path in sorted((ROOT / name).rglob("*.*"))]
    files = [path for path in files if path.is_file() and path.suffix != ".pyc"]
    yield None
    magika = Magika()
    yield None
    for path, result in zip(files, magika.identify_paths(files)):
        yield (path.name, str(result.output.label)), result.score


def try_rapidocr(folder: Path) -> Trial:
    from rapidocr import RapidOCR

    yield None
    ocr = RapidOCR(params={"Global.log_level": "error"})
    yield None
    for page in map(ocr, sorted(folder.glob("page*"))):
        yield from (((box.tolist(), text), score) for box, text, score in zip(page.boxes, page.txts, page.scores))


def try_rapidocr_onnxruntime(folder: Path) -> Trial:
    from rapidocr_onnxruntime import RapidOCR

    yield None
    ocr = RapidOCR()
    yield None
    for lines, _ in map(ocr, sorted(folder.glob("page*"))):
        yield from (((box, text), score) for box, text, score in lines or ())


TRIALS: dict[str, Callable[[Path], Trial]] = {
    "nudenet": try_nudenet,
    "ddddocr": try_ddddocr,
    "piper-tts": try_piper,
    "fastembed": try_fastembed,
    "openwakeword": try_openwakeword,
    "silero-vad": try_silero,
    "magika": try_magika,
    "rapidocr": try_rapidocr,
    "rapidocr-onnxruntime": try_rapidocr_onnxruntime,
}
LISTENERS = {"openwakeword", "silero-vad"}


def set_threads(runtime: Any, threads: int) -> None:
    """Give every session so many threads, since most packages have no setting for it."""
    construct = runtime.InferenceSession.__init__

    def with_threads(self: Any, model: Any, sess_options: Any = None, *others: Any, **named: Any) -> None:
        options = sess_options or runtime.SessionOptions()
        options.intra_op_num_threads = threads
        construct(self, model, options, *others, **named)

    runtime.InferenceSession.__init__ = with_threads


def work(runtime: str, package: str, folder: Path, threads: int, clock: Callable[[], float]) -> Report:
    if runtime == "micrort":
        importlib.import_module("micrort").install_as_onnxruntime()
    module = importlib.import_module("onnxruntime")
    assert module.InferenceSession.__module__.startswith(runtime)
    if threads:
        set_threads(module, threads)
    np.random.seed(0)  # openWakeWord begins by listening to noise.
    trial = TRIALS[package](folder)
    next(trial)
    start = clock()
    next(trial)
    loaded = clock()
    answers = list(filter(None, trial))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Report(answers, loaded - start, clock() - loaded, peak)


def distance(a: Answer, b: Answer) -> float:
    if a[0] != b[0] or np.shape(a[1]) != np.shape(b[1]):
        return np.inf
    return float(np.nan_to_num(np.abs(np.subtract(a[1], b[1])), nan=np.inf).max(initial=0))


def compare(package: str, folder: Path) -> bool:
    answers = []
    for runtime in RUNTIMES:
        command = [sys.executable, __file__, *sys.argv[1:], "--work", runtime, package, str(folder)]
        if subprocess.run(command, stdout=subprocess.DEVNULL).returncode:
            print(f"{package} on {runtime} failed", flush=True)
            return False
        report = pickle.loads((folder / "report").read_bytes())
        answers.append(report.answers)
        times = f"load {report.load_seconds:.2f} s  run {report.run_seconds:.2f} s"
        print(f"{package} on {runtime:<11}  {times}  peak {report.peak_bytes / 1e6:.0f} MB", flush=True)
    distances = list(map(distance, *answers))
    differing = [pair for pair, apart in zip(zip(*answers), distances) if apart > TOLERANCE]
    for pair in differing[:5]:
        print(*(f"  {runtime}: {answer!r:.200}" for runtime, answer in zip(RUNTIMES, pair)), sep="\n")
    counts = f"{len(answers[0])} and {len(answers[1])} answers, of which {len(differing)} differ"
    print(f"{package}: {counts}; the furthest are {max(distances, default=0):.1e} apart", flush=True)
    return not differing and len(answers[0]) == len(answers[1]) > 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--pages", type=int, default=30, help="how many pages and captchas to read")
    parser.add_argument("--threads", type=int, default=0, help="for each session (default: the package's own choice)")
    parser.add_argument("--only", nargs="+", choices=TRIALS, default=list(TRIALS))
    parser.add_argument("--cpu-time", action="store_true", help="count the processor's time, as on a busy machine")
    parser.add_argument("--work", nargs=3, help=argparse.SUPPRESS)
    args = parser.parse_args()
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    if args.work:
        runtime, package, folder = args.work
        clock = time.process_time if args.cpu_time else time.perf_counter
        report = work(runtime, package, Path(folder), args.threads, clock)
        Path(folder, "report").write_bytes(pickle.dumps(report))
        return 0
    with tempfile.TemporaryDirectory() as folder:
        draw_pages(args.pages, Path(folder))
        draw_captchas(args.pages, Path(folder))
        if LISTENERS.intersection(args.only):
            with ProcessPoolExecutor(1) as pool:  # A child would inherit this process's peak.
                pool.submit(record_speech, Path(folder)).result()
        agreed = [compare(package, Path(folder)) for package in args.only]
    return 0 if all(agreed) else 1


if __name__ == "__main__":
    sys.exit(main())
