"""Frames and boxes from C, and steps for frames that are wrong."""

import subprocess

import numpy as np
import pytest
from builder import Net
from detectors import spot_detector, spots

import micrort
from micrort.engine import KINDS, PIXEL_LAYOUTS, SPACES

from .programs import HERE, ROOT, build, output_of
from .test_validator import opened, refused

Y, X, TABLE = range(3)
LAYOUT, SHOWN_ROWS, SHOWN_COLUMNS, CROPS, ANTIALIAS = range(5)


def planes_of(rgb):
    """Returns the luma, U and V of BT.601."""
    matrix = np.array([[65.481, 128.553, 24.966], [-37.797, -74.203, 112], [112, -93.786, -18.214]]) / 255
    yuv = np.rint(rgb @ matrix.T + [16, 128, 128]).astype(np.uint8)
    return yuv[..., 0], yuv[::2, ::2, 1], yuv[::2, ::2, 2]


def as_bytes(rgb, format, padding=0):
    y, u, v = planes_of(rgb)
    planes = {
        "rgb": [(rgb, padding)],
        "nv12": [(y, padding), (np.dstack([u, v]), padding)],
        "i420": [(y, padding), (u, padding // 2), (v, padding // 2)],
    }
    return b"".join(row.tobytes() + b"\xff" * extra for plane, extra in planes[format] for row in plane)


def detect(*arguments, frames):
    program = build().program(ROOT / "examples" / "c" / "detect.c")
    return subprocess.run([program, *map(str, arguments)], input=frames, capture_output=True)


@pytest.mark.slow
@pytest.mark.parametrize("format", ["rgb", "nv12", "i420"])
def test_the_example_finds_what_python_does(format, tmp_path):
    frame = micrort.Frame(format, (256, 96), resize="letterbox")
    model = micrort.load(spot_detector(), frames={"x": frame}, boxes=micrort.Boxes("yolov8"))
    model.save(file := tmp_path / "model.mrt")
    rgb, boxes, classes = spots()
    video, shape = [rgb, rgb * 0, rgb[::-1, :, ::-1]], model.inputs[0].shape
    found = [model(np.frombuffer(as_bytes(picture, format), np.uint8).reshape(shape)) for picture in video]
    assert (found[0][0].tolist(), found[0][2].tolist()) == (boxes, classes)
    expected = [
        f"{number} {index} {score:.4f} " + " ".join(f"{side:.1f}" for side in box)
        for number, own in enumerate(found)
        for box, score, index in zip(*own)
    ]
    for padding, stride in ((0, []), (24, [np.prod(shape[1:]) + 24])):
        done = detect(file, *stride, frames=b"".join(as_bytes(picture, format, padding) for picture in video))
        assert (done.returncode, done.stdout.decode().splitlines()) == (0, expected), done.stderr
    assert b"ends within a frame" in detect(file, frames=bytes(100)).stderr
    assert b"at least a row's" in detect(file, 100, frames=b"").stderr


@pytest.mark.slow
def test_strides(tmp_path):
    net = Net()
    outputs = net.Identity(net.input((1, 1, 2, 4), np.uint8)), net.Identity(net.input((2, 4), np.uint8))
    net.load(*outputs, frames={"x": micrort.Frame("grey", (4, 2))}).save(file := tmp_path / "model.mrt")
    assert output_of(build().program(HERE / "strides.c"), file) == "1 2 3 4 7 8 9 10\n"
    assert b"compile the model with --boxes" in detect(file, frames=b"").stderr


@pytest.mark.parametrize(
    ("word", "value", "words"),
    [
        (LAYOUT, 6, "option that this one lacks"),
        (LAYOUT, -1, "option that this one lacks"),
        (LAYOUT, PIXEL_LAYOUTS["three"], "whole pixels"),
        (SHOWN_ROWS, 0, "too few or too many pixels"),
        (SHOWN_ROWS, 7, "too few or too many pixels"),
        (SHOWN_COLUMNS, 9, "too few or too many pixels"),
        (CROPS, 2, "option that this one lacks"),
        (ANTIALIAS, 2, "option that this one lacks"),
    ],
)
def test_options(word, value, words):
    file = opened("frames")
    file.first("frame").options[word] = value
    refused(file, words)


@pytest.mark.parametrize(
    ("slot", "axis", "size", "words"),
    [
        (X, 0, 6, "whole of an input"),
        (X, 1, 48, "whole of an input"),
        (Y, 0, 2, "wrong shape"),
        (Y, 3, 1, "wrong shape"),
        (TABLE, 1, 255, "wrong shape"),
        (TABLE, 0, 1, "wrong shape"),
    ],
)
def test_shapes(slot, axis, size, words):
    file = opened("frames")
    step = next(step for step in file.steps if step.kind == KINDS["frame"] and step.operands.space[TABLE])
    step.operands["shape"][slot, axis] = size
    refused(file, words)


@pytest.mark.parametrize(("slot", "axis", "words"), [(Y, 2, "no dense picture"), (X, 0, "whole of an input")])
def test_rows_are_dense(slot, axis, words):
    file = opened("frames")
    file.first("frame").operands["strides"][slot, axis] = 2
    refused(file, words)


def test_a_frame_is_an_input():
    file = opened("frames")
    file.first("frame").operands.space[X] = SPACES["arena"]
    refused(file, "whole of an input")


def test_a_format_that_is_unknown():
    file = opened("frames")
    flags, data = file.sections[b"META"]
    file.sections[b"META"] = flags, data.replace(b"nv21", b"nv99")
    refused(file, "formats of frames", micrort.ModelError)
