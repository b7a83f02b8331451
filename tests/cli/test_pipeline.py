"""`--boxes` and `compile --frame`."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from detectors import spot_detector, spots
from PIL import Image

import micrort

from .tiny_models import identity

RGB, BOXES, CLASSES = spots()
DETECT = "--boxes", "yolov8", "--resize", "letterbox"


@pytest.fixture(autouse=True)
def _files(_work_in_temporary_folder):
    onnx.save(spot_detector(), "spots.onnx")
    Image.fromarray(RGB).save("x.png")
    Path("labels.txt").write_text("red\ngreen\nbl\x1bue\n")


def test_boxes_are_printed_in_the_pictures_pixels(infer):
    lines = infer("spots.onnx", "x.png", *DETECT, "--labels", "labels.txt").out.splitlines()
    assert lines[0].split() == ["score", "left", "top", "right", "bottom", "class"]
    assert [line.split()[1:] for line in lines[1:]] == [
        ["32", "16", "64", "48", "red"],
        ["192", "48", "224", "80", r"bl\x1bue"],
    ]
    assert infer("spots.onnx", "x.png", *DETECT, "--score", "0.99").out == "no boxes\n"


def test_json_and_npz(infer):
    (record,) = infer("spots.onnx", "x.png", *DETECT, "--background", "0", "--json", "-o", "found.npz").records
    assert record["boxes"] == [{"box": BOXES[1], "score": pytest.approx(0.74, abs=0.02), "index": 2, "label": None}]
    with np.load("found.npz") as saved:
        assert saved["boxes"].tolist() == BOXES[1:]


def test_boxes_are_drawn_on_the_picture(infer):
    infer("spots.onnx", "x.png", *DETECT, "--labels", "labels.txt", "-o", "found.png")
    changed = (np.asarray(Image.open("found.png")) != RGB).any(2)
    for left, top, right, bottom in BOXES:
        assert changed[top:bottom, [left, right]].all() and changed[[top, bottom], left:right].all()
        assert changed[top - 5, left : left + 20].all()  # its caption
        assert not changed[top + 3 : bottom - 3, left + 3 : right - 3].any()
    assert not changed[:, 110:180].any()


@pytest.mark.slow
@pytest.mark.parametrize("frame", [[], ["--frame", "bgra:256x96", "--antialias"], ["--frame", "x=rgb", "--antialias"]])
def test_a_compiled_detector_finds_the_same(cli, infer, frame):
    settled, left_open = (DETECT, ()) if frame else (DETECT[:2], DETECT[2:])
    assert cli("compile", "spots.onnx", "-o", "spots.mrt", *frame, *settled).status == 0
    assert infer("spots.mrt", "x.png", *left_open).out == infer("spots.onnx", "x.png", *DETECT).out


def test_a_frames_height_is_no_batch(cli):
    assert cli("compile", identity([1, 3, 4, 4]), "-o", "x.mrt", "--frame", "bgr").status == 0
    assert "--shape x=SIZE,SIZE,3" in cli("inspect", "x.mrt").err
    assert "frame bgr stretch" in cli("inspect", "x.mrt", "--shape", "20,30,3").out


def test_compile_saves_every_option_of_a_frame(cli, infer, refusal):
    model = identity([1, 3, "H", "W"])
    options = "--size 8x6 --resize letterbox --fill 7 --mean 0.1,0.2,0.3 --std 2 --bgr --matrix bt709 --full-range"
    assert cli("compile", model, "-o", "x.mrt", "--frame", "nv12:16x4", *options.split()).status == 0
    settings = {"fill": 7, "mean": (0.1, 0.2, 0.3), "std": 2, "bgr": True, "matrix": "bt709", "full_range": True}
    how = micrort.Frame("nv12", resize="letterbox", **settings)
    np.save("frame.npy", frame := np.random.default_rng(0).integers(0, 256, (6, 16), np.uint8))
    infer("x.mrt", "frame.npy", "-o", "y.npz")
    with np.load("y.npz") as saved:
        assert np.array_equal(saved["y"], micrort.load(model, shapes={"x": (1, 3, 6, 8)}, frames={"x": how})(frame))
    assert "takes nv12 frames. Give it one in an .npy file" in refusal("x.mrt", "x.png")
    assert "the file has settled how" in refusal("x.mrt", "x.png", "--mean", "0.5")
    assert "is compiled" in refusal("x.mrt", "frame.npy", "--boxes", "ssd")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("infer spots.onnx x.png --boxes yolov5", 'The head "yolov8" would fit'),
        ("infer spots.onnx x.png --iou 0.5", "--iou needs --boxes"),
        ("infer spots.onnx x.png --boxes yolov8 --labels two.txt", "has 2 labels, but the model's"),
        ("infer spots.onnx x.npy --boxes yolov8 -o y.png", "the input is an array"),
        ("compile spots.onnx -o y.mrt --mean 0.5", "need --frame"),
        ("compile spots.onnx -o y.mrt --frame nv12:641x480", "even width and height"),
        ("compile spots.onnx -o y.mrt --frame y=nv12", 'no input "y"'),
        ("compile spots.onnx -o y.mrt --frame nv12 --frame rgb", "given twice"),
    ],
)
def test_refusals(cli, arguments, words):
    Path("two.txt").write_text("a\nb\n")
    np.save("x.npy", np.zeros((1, 3, 32, 64), np.float32))
    result = cli(*arguments.split())
    assert result.status == 2 and words in result.err
    assert not list(Path().glob("y.*"))
