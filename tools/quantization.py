#!/usr/bin/env python3
"""The errors of micrort.quantize and of ONNX Runtime's quantize_static, with the same samples, as a Markdown table.

    python tools/quantization.py ZOO PHOTOS [MODEL...] [--test-photos FOLDER]

ZOO has a folder for each model, with model.onnx. Both tools calibrate on the same samples, and both results run on
ONNX Runtime with its optimisations off, on other samples. Those are random crops of the photos, lines of random text,
or the two halves of the model's labelled.npz (arrays x and y), which also gives an accuracy. The error is the root mean
square of the differences from the float model over that of its values, in the output where that is largest. A few
samples can decide it, so the median of the samples' own errors stands beside it.
It exits with 1 if micrort's error is anywhere the greater, or if it loses more than a point of accuracy.
"""

from __future__ import annotations

import argparse
import contextlib
import io
import logging
import os
import string
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from PIL import Image, ImageDraw, ImageEnhance, ImageFont, ImageOps

import micrort

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime
from onnxruntime import quantization

SAMPLES = 100  # to calibrate on, and as many to test on
SMALLEST_CROP = 0.4  # of a photo's side
MAX_ACCURACY_LOSS = 0.01

Feeds = dict[str, np.ndarray]


@dataclass(frozen=True)
class Pictures:
    """How a model takes its pictures."""

    size: tuple[int, int]
    mean: float | tuple[float, ...] = 0
    std: float | tuple[float, ...] = 1
    channels_last: bool = False
    bgr: bool = False
    shows_text: bool = False

    def tensor(self, picture: Image.Image) -> np.ndarray:
        pixels = np.asarray(picture.resize(self.size, Image.BILINEAR)) / 255
        x = ((pixels[..., ::-1] if self.bgr else pixels) - self.mean) / self.std
        return np.ascontiguousarray((x if self.channels_last else x.transpose(2, 0, 1))[None], np.float32)


MODELS = {
    "resnet18": Pictures((224, 224), (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    "mlperf_kws_f32": None,
    "mlperf_vww_f32": Pictures((96, 96), channels_last=True),
    "ultraface_rfb_320": Pictures((320, 240), 127 / 255, 128 / 255),
    "yunet_n_dynamic": Pictures((320, 256), std=1 / 255, bgr=True),
    "blazeface_short_range": Pictures((128, 128), 0.5, 0.5, channels_last=True),
    "mediapipe_selfie_segmentation": Pictures((256, 256), channels_last=True),
    "ppocr_v2_cls": Pictures((192, 48), 0.5, 0.5, shows_text=True),
}


def random_crop(photo: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Cut a part out, perhaps mirror it, and change its brightness and colour a little."""
    size = np.array(photo.size) * rng.uniform(SMALLEST_CROP, 1)
    corner = rng.uniform(0, photo.size - size)
    crop = photo.crop((*corner, *(corner + size)))
    crop = ImageOps.mirror(crop) if rng.integers(2) else crop
    for change in (ImageEnhance.Brightness, ImageEnhance.Color):
        crop = change(crop).enhance(rng.uniform(0.7, 1.3))
    return crop


def random_text(rng: np.random.Generator) -> Image.Image:
    """Draw a line of dark letters on a light ground, upright or upside down."""
    text = "".join(rng.choice(list(string.ascii_letters + string.digits + " " * 8), rng.integers(6, 14)))
    font = ImageFont.load_default(int(rng.integers(20, 40)))
    _, _, width, height = font.getbbox(text)
    picture = Image.new("RGB", (width + 8, height + 8), tuple(rng.integers(160, 256, 3)))
    ImageDraw.Draw(picture).text((4, 0), text, tuple(rng.integers(0, 100, 3)), font)
    return picture.rotate(180 * int(rng.integers(2)))


def picture_samples(form: Pictures, folder: Path, seed: int) -> list[np.ndarray]:
    rng = np.random.default_rng(seed)
    if form.shows_text:
        return [form.tensor(random_text(rng)) for _ in range(SAMPLES)]
    photos = [Image.open(path).convert("RGB") for path in sorted(folder.iterdir()) if path.suffix in (".png", ".jpg")]
    return [form.tensor(random_crop(photos[number % len(photos)], rng)) for number in range(SAMPLES)]


class Reader(quantization.CalibrationDataReader):
    def __init__(self, samples: list[Feeds]) -> None:
        self._samples = iter(samples)

    def get_next(self) -> Feeds | None:
        return next(self._samples, None)


def quantized_by_onnxruntime(path: Path, samples: list[Feeds]) -> onnx.ModelProto:
    """Quantize after ONNX Runtime's preprocessing, with a scale for each channel, by MinMax."""
    model = onnx.load(path)
    constants = {tensor.name for tensor in model.graph.initializer}
    inputs = [value for value in model.graph.input if value.name not in constants]  # or it would fold no BatchNorm
    model.graph.ClearField("input")
    model.graph.input.extend(inputs)
    if max(entry.version for entry in model.opset_import if not entry.domain) < 13:  # which has scales by channel
        model = onnx.version_converter.convert_version(model, 13)
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        given, folded, result = (Path(folder, f"{name}.onnx") for name in ("given", "folded", "int8"))
        onnx.save(model, given)
        quantization.quant_pre_process(given, folded, skip_symbolic_shape=True)
        quantization.quantize_static(
            folded,
            result,
            Reader(samples),
            quant_format=quantization.QuantFormat.QDQ,
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
        )
        return onnx.load(result)


def results_of(model: onnx.ModelProto, samples: list[Feeds]) -> list[np.ndarray]:
    """Return each output, stacked over the samples."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return [np.stack(output) for output in zip(*(session.run(None, feeds) for feeds in samples))]


def error_of(results: list[np.ndarray], expected: list[np.ndarray]) -> float:
    return max(np.linalg.norm(a - b) / np.linalg.norm(b) for a, b in zip(results, expected))


def median_error_of(results: list[np.ndarray], expected: list[np.ndarray]) -> float:
    return np.median([error_of(own, exact) for own, exact in zip(zip(*results), zip(*expected))])


def compare(folder: Path, args: argparse.Namespace) -> bool:
    """Print a model's row, and tell whether micrort has done well enough."""
    path, labels = folder / "model.onnx", None
    if form := MODELS[folder.name]:
        arrays = picture_samples(form, args.photos, 0), picture_samples(form, args.test_photos or args.photos, 1)
    else:
        with np.load(folder / "labelled.npz") as data:
            arrays, labels = np.array_split(data["x"][:, None], 2), np.array_split(data["y"], 2)[1]
    (info,) = micrort.load(path).inputs
    calibration, test = ([{info.name: x} for x in own] for own in arrays)

    ours = micrort.quantize(path, calibration)
    theirs = quantized_by_onnxruntime(path, calibration)
    expected, *results = (results_of(model, test) for model in (onnx.load(path), ours, theirs))
    errors = [error_of(own, expected) for own in results]
    cells, is_accurate = [f"{error:.2%}" for error in errors], True
    if labels is not None:
        exact, *accuracies = (np.mean(own[0].argmax(-1).ravel() == labels) for own in (expected, *results))
        cells = [f"{cell}; accuracy {exact:.0%} → {accuracy:.0%}" for cell, accuracy in zip(cells, accuracies)]
        is_accurate = round(exact - accuracies[0], 6) <= MAX_ACCURACY_LOSS
    medians = [100 * median_error_of(own, expected) for own in results]
    cells += [f"{np.format_float_positional(median, 2, fractional=False, trim='-')}%" for median in medians]
    print(f"| `{folder.name}` | {' | '.join(cells)} |", flush=True)
    return is_accurate and errors[0] == min(errors)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("zoo", type=Path)
    parser.add_argument("photos", type=Path)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"of {', '.join(MODELS)} (default: all)")
    parser.add_argument("--test-photos", type=Path, metavar="FOLDER", help="others, to test on")
    args = parser.parse_args()
    if unknown := set(args.models) - set(MODELS):
        parser.error(f"it is not known what inputs {min(unknown)} takes")
    onnxruntime.set_default_logger_severity(3)
    logging.getLogger().addFilter(lambda record: record.levelno >= logging.ERROR)  # ONNX Runtime's advice goes there.
    print("| Model | Error | ONNX Runtime's | Median | ONNX Runtime's |\n|---|--:|--:|--:|--:|")
    verdicts = [compare(args.zoo / name, args) for name in args.models or MODELS]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    raise SystemExit(main())
