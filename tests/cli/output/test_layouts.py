"""Which axis of an input or output has the channels."""

from pathlib import Path

import numpy as np
import pytest
from builder import Net
from numpy.testing import assert_array_equal
from PIL import Image

import micrort
from micrort.formats import mrt

from ..tiny_models import identity, save_array, saved


def classes(count, height, width):
    return np.random.default_rng(0).integers(count, size=(height, width))


def scores(count, height, width):
    return np.eye(count, dtype=np.float32)[classes(count, height, width)].transpose(2, 0, 1)[None]


def assert_mask(count, height, width):
    with Image.open("mask.png") as picture:
        assert_array_equal(picture, np.rint(classes(count, height, width) * (255 / (count - 1))))


def convolved(net, x, count):
    return net.Conv(x, np.eye(count, dtype=np.float32)[..., None, None])


def last(net, x):
    return net.Transpose(x, perm=[0, 2, 3, 1])


def as_tokens_and_back(net, x, count, height, width):
    tokens = net.Transpose(net.Reshape(x, np.array([1, count, -1])), perm=[0, 2, 1])
    return net.Reshape(net.MatMul(tokens, np.eye(count, dtype=np.float32)), np.array([1, height, width, count]))


HEADS = {
    "plain": lambda net, x, *_: x,
    "softmax": lambda net, x, *_: net.Softmax(x, axis=1),
    "channels last": lambda net, x, *_: net.Sigmoid(last(net, x)),
    "no batch": lambda net, x, *_: net.Squeeze(x, np.array([0])),
    "no batch, channels last": lambda net, x, *_: net.Gather(last(net, x), np.array(0)),
    "tokens": as_tokens_and_back,
}


@pytest.mark.quick_cases(15)
@pytest.mark.parametrize("head", HEADS)
@pytest.mark.parametrize("sizes", [(16, 12, 9), (6, 6, 9), (4, 7, 7), (5, 3, 8), (5, 8, 3)])
@pytest.mark.parametrize("declared", [None, ("N", "C", "H", "W")], ids=["fixed", "free"])
def test_the_graph_gives_a_masks_layout(infer, head, sizes, declared):
    net = Net()
    x = convolved(net, net.input((1, *sizes), declared=declared), sizes[0])
    infer(saved(net, HEADS[head](net, x, *sizes)), save_array("x.npy", scores(*sizes)), "-o", "mask.png")
    assert_mask(*sizes)


def test_a_batch_of_three_masks_is_not_one_colour_picture(refusal):
    net = Net()
    model = saved(net, net.ArgMax(convolved(net, net.input((3, 2, 4, 5)), 2), axis=1, keepdims=0))
    assert "a batch of 3 pictures" in refusal(model, save_array("x.npy", np.ones((3, 2, 4, 5))), "-o", "mask.png")


@pytest.mark.parametrize(("channels", "axes"), [("first", (0, 1, 2, 3)), ("last", (0, 2, 3, 1))])
def test_an_unknown_layout_must_be_given(infer, refusal, channels, axes):
    x = scores(16, 12, 9).transpose(axes)
    arguments = identity(x.shape), save_array("x.npy", x), "-o", "mask.png"
    assert "is unknown: the model doesn't say which axis has the channels. Give --channels" in refusal(*arguments)
    infer(*arguments, "--channels", channels)
    assert_mask(16, 12, 9)


def test_the_graph_gives_an_inputs_layout(infer):
    pixels = np.random.default_rng(0).integers(256, size=(3, 5, 3), dtype=np.uint8)
    Image.fromarray(pixels).save("x.png")
    net = Net()
    x = convolved(net, net.Transpose(net.input((1, 3, 5, 3)), perm=[0, 3, 1, 2]), 3)
    infer(saved(net, x), "x.png", "-o", "y.png")
    with Image.open("y.png") as picture:
        assert_array_equal(picture, pixels)


def test_wide_integers_are_not_clipped(infer):
    infer(identity([2, 2], np.int32), save_array("x.npy", [[0, 200], [400, 1000]]), "-o", "y.png")
    with Image.open("y.png") as picture:
        assert_array_equal(picture, [[0, 51], [102, 255]])


@pytest.mark.parametrize("layout", [None, "nhwc"])
def test_a_compiled_model_keeps_its_layout(infer, layout):
    net = Net()
    micrort.load(saved(net, convolved(net, net.input((1, 16, 12, 9)), 16)), layout=layout).save("model.mrt")
    x = scores(16, 12, 9)
    infer("model.mrt", save_array("x.npy", x.transpose(0, 2, 3, 1) if layout else x), "-o", "mask.png")
    assert_mask(16, 12, 9)


def test_random_layouts_in_a_file_are_valid_or_refused(monkeypatch):
    net = Net()
    model = micrort.load(saved(net, convolved(net, net.input((1, 2, 3, 4)), 2)))
    rng, pieces = np.random.default_rng(0), mrt.pieces
    for _ in range(100):
        letters = b"NCHW" + bytes(rng.permutation(list(b"NCHWH\0\xff"))[: rng.integers(3, 6)].tolist())
        section = mrt.Section(b"AXES", False, np.frombuffer(letters, np.uint8))
        monkeypatch.setattr(mrt, "pieces", lambda sections, last=section: pieces([*sections[:-1], last]))
        model.save("model.mrt")
        content = Path("model.mrt").read_bytes()
        if sorted(letters[4:]) == sorted(b"NCHW"):
            assert micrort.load(content).outputs[0].layout == letters[4:].decode()
        else:
            with pytest.raises(micrort.ModelError, match="its layouts don't fit"):
                micrort.load(content)
