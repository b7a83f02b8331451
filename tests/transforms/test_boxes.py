"""`boxes=`, against decoding and suppression that are written out."""

import numpy as np
import pytest
from builder import Net, assert_close, assert_same, check
from detectors import constant_detector, spot_detector, spots

import micrort
from micrort import Boxes, Frame, InputError

from .test_frames import padded

HEIGHT, WIDTH = 64, 96
PICTURE = np.zeros((1, 3, HEIGHT, WIDTH), np.float32)


def findings(anchors=200, classes=3):
    """Returns corners that often overlap or leave the picture, and scores."""
    rng = np.random.default_rng(anchors)
    centres, sizes = rng.uniform(0, [WIDTH, HEIGHT], (anchors, 2)), rng.uniform(15, 40, (anchors, 2))
    return np.hstack([centres - sizes / 2, centres + sizes / 2]), rng.random((anchors, classes)) ** 3


def as_outputs(layout, corners, scores):
    centred = np.hstack([(corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2]])
    objectness = np.sqrt(scores.max(1, keepdims=True))
    outputs = {
        "yolov8": {"y": np.hstack([centred, scores]).T},
        "yolov8 apart": {"b": centred.T, "s": scores.T},
        "yolov5": {"y": np.hstack([centred, objectness, scores / objectness])},
        "ssd": {"scores": scores, "boxes": corners / ([WIDTH, HEIGHT] * 2)},
    }
    return {name: array[None] for name, array in outputs[layout].items()}


def overlap(a, b):
    shared = np.prod(np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0))
    return shared / (np.prod(a[2:] - a[:2]) + np.prod(b[2:] - b[:2]) - shared)


def survivors(corners, scores, score=0.25, iou=0.45, limit=300, background=None):
    scores = np.where(np.arange(scores.shape[1]) == background, -1, scores)
    best, classes, kept = scores.max(1), scores.argmax(1), []
    for i in np.argsort(-best):
        if best[i] > score and all(classes[k] != classes[i] or overlap(corners[k], corners[i]) <= iou for k in kept):
            kept.append(i)
    kept = kept[:limit]
    return corners[kept], best[kept], classes[kept]


def clipped(found, width=WIDTH, height=HEIGHT):
    corners, scores, classes = found
    return {"boxes": np.float32(corners.clip(0, [width, height] * 2)), "scores": np.float32(scores), "classes": classes}


@pytest.mark.parametrize("layout", ["yolov8", "yolov8 apart", "yolov5", "ssd"])
@pytest.mark.parametrize(
    "options", [{}, {"score": 0.6, "iou": 0.1}, {"limit": 7}, {"background": 0}, {"background": 1}, {"score": 1}]
)
@pytest.mark.quick_cases(8)
def test_each_head(layout, options):
    proto, boxes = constant_detector(as_outputs(layout, *findings())), Boxes(layout.split()[0], **options)
    expected = clipped(survivors(*findings(), **options))
    assert_close(micrort.load(proto, boxes=boxes, backend="reference").run({"x": PICTURE}), expected)
    check(proto, {"x": PICTURE}, expected=expected, boxes=boxes, threads=(1, 2))


def test_only_the_anchors_that_pass_are_decoded():
    corners, scores = findings()
    model = micrort.load(constant_detector(as_outputs("yolov8", corners, scores)), boxes=Boxes("yolov8", score=0.9))
    later = [step for step in model.profile({"x": PICTURE}) if step.block]
    assert max(max(step.shape, default=1) for step in later) == np.count_nonzero(scores.max(1) > 0.9) < 30


def test_anchors_with_nan_scores_are_left_out():
    corners, scores = findings()
    spoilt = np.where(np.arange(200)[:, None] % 2, np.nan, scores)
    model = micrort.load(constant_detector(as_outputs("ssd", corners, spoilt)), boxes=Boxes("ssd"))
    assert_close(model.run({"x": PICTURE}), clipped(survivors(corners[::2], scores[::2])))


@pytest.mark.parametrize(
    ("resize", "size", "gains", "offsets"),
    [
        ("stretch", (192, 320), (2, 5), (0, 0)),
        ("letterbox", (192, 62), (2, 2), (0, -32)),  # 31 rows, with 16 above
        ("letterbox", (50, 128), (2, 2), (-70, 0)),
        ("crop", (192, 300), (2, 2), (0, 86)),
        ("crop", (100, 32), (0.5, 0.5), (26, 0)),
    ],
)
@pytest.mark.parametrize("is_fixed", [True, False])
def test_boxes_are_in_the_frames_pixels(resize, size, gains, offsets, is_fixed):
    frames = {"x": Frame("nv12", size if is_fixed else None, resize=resize)}
    model = micrort.load(constant_detector(as_outputs("ssd", *findings())), frames=frames, boxes=Boxes("ssd"))
    corners, *others = survivors(*findings())
    expected = clipped((corners * (gains * 2) + offsets * 2, *others), *size)
    assert_close(model.run({"x": np.zeros((size[1] * 3 // 2, size[0]), np.uint8)}), expected)


def test_a_picture_of_free_size():
    proto = constant_detector(as_outputs("ssd", *findings()), declared=("N", 3, "H", "W"))
    corners, *others = survivors(*findings())
    found = micrort.load(proto, boxes=Boxes("ssd")).run({"x": np.zeros((1, 3, HEIGHT * 2, WIDTH * 3), np.float32)})
    assert_close(found, clipped((corners * [3, 2, 3, 2], *others), WIDTH * 3, HEIGHT * 2))


def test_quantized_outputs():
    net = Net()
    nothing = net.ReduceMax(net.input(PICTURE), keepdims=0) * 0
    fields = np.float32([[[20, 30, 10, 4, 1], [50, 30, 10, 4, 0]] * 3]).transpose(0, 2, 1)
    y = net.QuantizeLinear(nothing + fields, np.float32(0.5), np.int8(-100))
    boxes, scores, classes = net.run(y, boxes=Boxes("yolov8"))
    assert (boxes.tolist(), scores.tolist(), classes.tolist()) == ([[15, 28, 25, 32]], [1], [0])


@pytest.mark.slow
@pytest.mark.parametrize("size", [(256, 96), None])
def test_a_saved_detector_takes_any_number_of_boxes(size, tmp_path):
    frames = {"x": Frame("rgb", size, resize="letterbox")}
    model = micrort.load(spot_detector(), frames=frames, boxes=Boxes("yolov8", limit=20))
    model.save(tmp_path / "model.mrt")
    saved, (rgb, boxes, classes) = micrort.load(tmp_path / "model.mrt"), spots()
    assert saved.outputs == model.outputs
    assert [found.tolist() for found in saved(padded(rgb, 5))[::2]] == [boxes, classes]
    for frame, count in ((rgb * 0, 0), (rgb * np.uint8([1, 0, 0]), 1), (rgb * 0 + np.uint8([0, 255, 0]), 20)):
        assert_same(saved.run({"x": frame}), model.run({"x": frame}))
        assert len(saved(frame)[0]) == count


@pytest.mark.parametrize(
    ("head", "layout", "words"),
    [
        ("yolov8", "yolov5", r'takes \(1, 4 \+ classes, anchors\).* gives "y" \(1, 200, 8\). The head "yolov5" would'),
        ("yolov5", "yolov8", r'takes \(1, anchors, 5 \+ classes\).* gives "y" \(1, 7, 200\). The head "yolov8" would'),
        ("yolov8", "ssd", r'"scores" \(1, 200, 3\) and "boxes" \(1, 200, 4\). The head "ssd" would fit'),
        ("ssd", "yolov8 apart", 'The head "yolov8" would fit'),
    ],
)
def test_the_error_names_the_head_that_fits(head, layout, words):
    with pytest.raises(InputError, match=words):
        micrort.load(constant_detector(as_outputs(layout, *findings())), boxes=Boxes(head))


@pytest.mark.parametrize("shape", [(1, 10), (2, 6, 50), (1, 4, 50), (1, 6, 5, 10)])
def test_outputs_that_fit_no_head(shape):
    with pytest.raises(InputError, match="No head fits"):
        micrort.load(constant_detector({"y": np.zeros(shape)}), boxes=Boxes("yolov8"))


def test_more_classes_than_a_small_picture_has_cells():
    proto = constant_detector({"y": np.zeros((1, 84, 21))}, (1, 3, 32, 32))
    assert micrort.load(proto, boxes=Boxes("yolov8")).metadata["micrort.boxes.classes"] == "80"


def test_names_tell_boxes_from_the_scores_of_four_classes():
    model = micrort.load(constant_detector(as_outputs("ssd", *findings(classes=4))), boxes=Boxes("ssd"))
    assert_close(model.run({"x": PICTURE}), clipped(survivors(*findings(classes=4))))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"head": "yolo"}, "one of yolov8, yolov5, ssd"),
        ({"score": 25}, "from 0 to 1"),
        ({"iou": float("nan")}, "from 0 to 1"),
        ({"limit": 0}, "from 1 up"),
        ({"background": -1}, "number of a class"),
        ({"background": 3}, "from 0 to 2"),
    ],
)
def test_wrong_options(options, words):
    with pytest.raises(InputError, match=words):
        micrort.load(spot_detector(), boxes=Boxes(**{"head": "yolov8"} | options))
