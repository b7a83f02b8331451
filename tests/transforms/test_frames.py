"""`frames=`, against the formulas of the standards and Pillow's resizing."""

import pickle
from unittest import mock

import numpy as np
import pytest
from builder import KERNEL_SETS, Net, assert_close, assert_same, compilations, guarded, kernel_set, kinds, restarted
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

import micrort
from micrort import Frame, InputError

FORMATS = ["rgb", "bgr", "rgba", "bgra", "grey", "yuyv", "nv12", "nv21", "i420"]
# Red, green and blue from luma, U and V, as the standards round them.
YUV = {
    ("bt601", False): [[1.1644, 0, 1.5960], [1.1644, -0.3918, -0.8130], [1.1644, 2.0172, 0]],
    ("bt709", False): [[1.1644, 0, 1.7927], [1.1644, -0.2132, -0.5329], [1.1644, 2.1124, 0]],
    ("bt601", True): [[1, 0, 1.402], [1, -0.3441, -0.7141], [1, 1.772, 0]],
    ("bt709", True): [[1, 0, 1.5748], [1, -0.1873, -0.4681], [1, 1.8556, 0]],
}


def random_frame(format, width, height, standard=("bt601", False)):
    """Returns a frame, and the red, green and blue that it stands for."""
    samples = np.random.default_rng(width).integers(0, 256, (height, width, 4), np.uint8)
    if format == "grey":
        return samples[..., 0].copy(), samples[..., [0, 0, 0]]
    if format in FORMATS[:4]:
        return samples[..., : len(format)].copy(), samples[..., [format.index(colour) for colour in "rgb"]]
    down = 1 if format == "yuyv" else 2
    y, u, v = samples[..., 0], samples[::down, ::2, 1], samples[::down, ::2, 2]
    chromas = np.dstack([u, v]).repeat(down, 0).repeat(2, 1) - 128.0
    rgb = (np.dstack([np.maximum(y - (0.0 if standard[1] else 16.0), 0), chromas]) @ np.transpose(YUV[standard])).clip(
        0, 255
    )
    if format == "yuyv":
        return np.dstack([y, np.dstack([u, v]).reshape(height, width)]), rgb
    rest = {"nv12": np.dstack([u, v]), "nv21": np.dstack([v, u]), "i420": np.stack([u, v])}[format]
    return np.vstack([y, rest.reshape(-1, width)]), rgb


def padded(frame, padding):
    """Returns the same frame with other bytes after each row but the last, which ends at a forbidden page."""
    row = frame[0].size
    memory = guarded(np.full(len(frame) * (row + padding) - padding, 77, np.uint8))
    view = np.lib.stride_tricks.as_strided(memory, frame.shape, (row + padding, *frame[0].strides))
    view[...] = frame
    return view


def showing(shape, how, dtype=np.float32, **options):
    """Returns a model that gives the picture that it is fed."""
    net = Net()
    return net.load(net.Identity(net.input(shape, dtype)), frames={"x": how}, **options)


def bilinear(image, width, height):
    """Resizes as OpenCV does: between the two nearest centres, and with the edge repeated."""
    for axis, size in enumerate((height, width)):
        places = (np.arange(size) + 0.5) * image.shape[axis] / size - 0.5
        image = np.apply_along_axis(lambda line, at=places: np.interp(at, np.arange(len(line)), line), axis, image)
    return image


def assert_levels(actual, expected, within):
    assert actual.shape == expected.shape
    assert np.abs(actual.astype(float) - expected).max() <= within


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("isa", KERNEL_SETS)
def test_each_format_is_converted_and_resized(format, isa):
    with kernel_set(isa):
        model = showing((1, 10, 21, 3), Frame(format), np.uint8)
        for size in ((130, 62), (8, 6), (42, 10), (126, 30), (2, 2)):
            frame, rgb = random_frame(format, *size)
            for at_end in (True, False):
                assert_levels(model(guarded(frame, at_end))[0], bilinear(rgb.astype(float), 21, 10), 0.52)


@pytest.mark.parametrize("standard", YUV)
def test_each_kind_of_yuv(standard):
    frame, rgb = random_frame("nv12", 32, 16, standard)
    how = Frame("nv12", (32, 16), matrix=standard[0], full_range=standard[1])
    assert_levels(showing((1, 16, 32, 3), how, np.uint8)(frame)[0], rgb, 0.52)


@pytest.mark.parametrize("size", [(200, 90), (61, 333), (7, 5), (24, 900), (24, 17)])
@pytest.mark.parametrize("resize", ["stretch", "crop", "letterbox"])
def test_antialiasing_is_pillows(size, resize):
    frame, _ = random_frame("rgb", *size)
    photo, expected = Image.fromarray(frame), Image.new("RGB", (24, 17), (9, 99, 199))
    if resize == "letterbox":
        scale = min(24 / size[0], 17 / size[1])
        inner = photo.resize([max(round(side * scale), 1) for side in size], Image.Resampling.BILINEAR)
        expected.paste(inner, ((24 - inner.width) // 2, (17 - inner.height) // 2))
    else:
        expected = (ImageOps.fit if resize == "crop" else Image.Image.resize)(
            photo, (24, 17), Image.Resampling.BILINEAR
        )
    how = Frame("rgb", size, resize=resize, antialias=True, fill=(9, 99, 199))
    assert_levels(showing((1, 17, 24, 3), how, np.uint8)(frame)[0], np.asarray(expected), 1)


@given(st.data())
def test_any_frame_on_any_kernel_set_agrees_with_the_reference(data):
    format, resize = data.draw(st.sampled_from(FORMATS)), data.draw(st.sampled_from(["stretch", "crop", "letterbox"]))
    size = [2 * data.draw(st.integers(1, 60)) for _ in "wh"]
    shape = (1, data.draw(st.integers(4, 40)), data.draw(st.integers(1, 40)), data.draw(st.sampled_from([1, 3])))
    how = Frame(format, size, resize=resize, antialias=data.draw(st.booleans()), bgr=data.draw(st.booleans()), fill=5)
    frame, _ = random_frame(format, *size)
    expected = showing(shape, how, np.uint8, backend="reference")(frame)
    with kernel_set(data.draw(st.sampled_from(KERNEL_SETS))):
        actual = showing(shape, how, np.uint8)(padded(frame, data.draw(st.integers(0, 9))))
    assert_levels(actual, expected, 1)
    assert np.count_nonzero(actual != expected) <= 1 + actual.size // 200  # those that lie right between two levels


@pytest.mark.parametrize("format", FORMATS)
def test_padded_rows_are_read_in_place(format):
    frame, _ = random_frame(format, 46, 20)
    model = showing((1, 3, 9, 20), Frame(format, (46, 20)))
    with mock.patch("numpy.require", side_effect=AssertionError("it was copied")):
        assert_same(model(padded(frame, 13)), model(frame))
    assert_same(model(frame[::-1, ::-1]), model(frame[::-1, ::-1].copy()))


@pytest.mark.parametrize(
    ("shape", "axes"), [((1, 3, 4, 6), (0, 3, 1, 2)), ((1, 4, 6, 3), (0, 1, 2, 3)), ((3, 4, 6), (0, 3, 1, 2))]
)
@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.float64])
def test_layouts_types_and_normalising(shape, axes, dtype):
    frame, rgb = random_frame("rgb", 6, 4)
    mean, std = np.float32([0.1, 0.2, 0.3]), np.float32([0.5, 1, 2])
    expected = ((rgb[None, ..., ::-1] / np.float32(255) - mean) / std).transpose(axes).reshape(shape)
    assert_same(showing(shape, Frame("rgb", mean=mean, std=std, bgr=True), dtype)(frame), expected.astype(dtype))


@pytest.mark.parametrize("isa", KERNEL_SETS)
def test_every_level_is_divided_exactly(isa):
    levels = np.arange(256, dtype=np.uint8)[None]
    with kernel_set(isa):
        assert_same(showing((1, 1, 1, 256), Frame("grey"))(levels)[0, 0], levels / np.float32(255))


def test_two_frames_that_are_joined():
    net = Net()
    y = net.Concat(net.input((1, 4, 6, 3)), net.input((1, 4, 6, 3)), axis=3)
    (first, a), (second, b) = random_frame("bgr", 6, 4), random_frame("grey", 6, 4)
    model = net.load(y, frames={"x": Frame("bgr"), "x1": Frame("grey", (6, 4))})
    assert_same(model(padded(first, 1), padded(second, 7))[0], np.dstack([a, b]) / np.float32(255))


def test_a_grey_model_gets_luma():
    frame, rgb = random_frame("bgra", 6, 4)
    assert_levels(showing((1, 4, 6), Frame("bgra"), np.uint8)(frame)[0], rgb @ [0.299, 0.587, 0.114], 0.51)


@pytest.mark.parametrize("layout", [None, "nhwc"])
def test_it_is_chained_into_the_first_convolution(layout):
    net = Net()
    x = net.input((1, 3, 320, 320), declared=("N", 3, "H", "W"))
    y = net.conv(x, 4, 3, strides=[4, 4])
    how, (frame, _) = Frame("nv12", (640, 360), resize="letterbox", fill=114), random_frame("nv12", 640, 360)
    shapes = {"H": 320, "W": 320}
    model = net.load(y, frames={"x": how}, shapes=shapes, layout=layout, threads=1)
    first, second = model.plan.steps[:2]
    assert (first.kind, second.kind, first.chain, second.chain) == ("frame", "conv", 0, 0)
    assert model.plan.arena_bytes < 320 * 320 * 3 * 4 / 2

    expected = net.load(y)(showing((1, 3, 320, 320), how)(frame))
    assert_close(model(frame), expected.transpose(0, 2, 3, 1) if layout else expected)
    for threads in (2, 3):
        assert_same(restarted(model, threads)(frame), model(frame))


@pytest.mark.parametrize("dtype", [np.float32, np.uint8, np.int8])
@pytest.mark.parametrize("channels_last", [False, True])
def test_a_quantized_model_gets_its_integers_straight_from_the_frame(dtype, channels_last):
    net, scale, zero = Net(), np.float32(1 / 100), np.int8(-3) if dtype == np.int8 else np.uint8(125)
    x = net.input((1, 8, 10, 3) if channels_last else (1, 3, 8, 10), dtype)
    x = net.DequantizeLinear(net.QuantizeLinear(x, scale, zero) if dtype == np.float32 else x, scale, zero)
    weights = net.DequantizeLinear(net.random((8, 3, 3, 3), np.int8), scale)
    y = net.Conv(net.Transpose(x, perm=[0, 3, 1, 2]) if channels_last else x, weights)
    y = net.QuantizeLinear(y, np.float32(0.05), np.uint8(128))
    frame, rgb = random_frame("rgb", 10, 8)
    model = net.load(y, frames={"x": Frame("rgb", (10, 8), mean=0.5, std=0.4)})
    assert kinds(model.plan)[:2] == ["frame", "conv"] and "int8" in model.plan.steps[1].method

    fed = (rgb[None] / np.float32(255) - np.float32(0.5)) / np.float32(0.4)
    if dtype != np.float32:
        fed = (np.rint(fed / scale) + zero).clip(np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)
    assert_same(model(frame), net.load(y)(fed if channels_last else fed.transpose(0, 3, 1, 2)))


@pytest.mark.parametrize("format", ["bgr", "yuyv", "i420"])
def test_one_template_takes_every_size_and_is_saved(format, tmp_path):
    model = showing((1, 3, 12, 16), Frame(format, resize="letterbox"))
    model.save(tmp_path / "model.mrt")
    copies = micrort.load(tmp_path / "model.mrt"), pickle.loads(pickle.dumps(model))
    assert [copy.inputs[0].frame for copy in copies] == [format, format]
    frames = {size: random_frame(format, *size)[0] for size in ((64, 36), (2, 90), (16, 12), (64, 10), (200, 2))}
    with compilations() as made:
        results = {size: model(frame) for size, frame in frames.items()}
    assert made == ["template"]
    for size, frame in frames.items():
        expected = showing((1, 3, 12, 16), Frame(format, size, resize="letterbox"))(frame)
        for actual in (results[size], *(copy(padded(frame, 3)) for copy in copies)):
            assert_same(actual, expected)


@pytest.mark.parametrize(
    ("how", "shape", "words"),
    [
        (
            Frame("nv12", (8, 6)),
            (6, 8, 3),
            r"nv12 frames of 8x6, which have the shape \(9, 8\). It looks like rgb or bgr",
        ),
        (Frame("nv12", (8, 6)), (6, 8), "It looks like grey"),
        (Frame("nv12", (8, 6)), (12, 8), "It looks like nv12 of 8x8"),
        (Frame("grey", (8, 6)), (9, 8), "It looks like nv12 or nv21 or i420"),
        (Frame("i420"), (9, 7), "with an even height and width. It looks like grey"),
        (Frame("nv21"), (8, 8), "It looks like grey"),
        (Frame("yuyv"), (4, 7, 2), r"\(height, width, 2\), with an even width"),
        (Frame("bgr"), (4, 8, 2), "It looks like yuyv"),
        (Frame("bgr"), (4, 8, 4), "It looks like rgba or bgra"),
        (Frame("bgr"), (1, 4, 8, 3), r"pass x\[0\]"),
        (Frame("bgr"), (0, 8, 3), "takes bgr frames"),
        (Frame("grey"), (48,), "reshape"),
    ],
)
def test_a_frame_of_the_wrong_shape(how, shape, words):
    with pytest.raises(InputError, match=words):
        showing((1, 3, 4, 4), how)(np.zeros(shape, np.uint8))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"format": "gray"}, "one of rgb, bgr"),
        ({"size": (7, 4)}, "even width and height"),
        ({"size": (8, 5)}, "even width and height"),
        ({"size": (0, 4)}, "whole numbers"),
        ({"size": "640x480"}, "width, height"),
        ({"resize": "pad"}, "stretch, crop, letterbox"),
        ({"mean": (1, 2)}, "one finite number or three"),
        ({"mean": float("nan")}, "finite"),
        ({"std": (1, 0, 1)}, "not be 0"),
        ({"fill": 0.5}, "from 0 to 255"),
        ({"bgr": "no"}, "True or False"),
    ],
)
def test_wrong_options(options, words):
    with pytest.raises(InputError, match=words):
        Frame(**{"format": "nv12"} | options)


@pytest.mark.parametrize(
    ("declared", "dtype", "frames", "words"),
    [
        ((1, 3, "H", "W"), np.float32, {"x": Frame("rgb")}, "give it one with shapes="),
        ((2, 3, 4, 4), np.float32, {"x": Frame("rgb")}, "isn't one picture"),
        ((1, 1, 4, 4), np.float32, {"x": Frame("rgb", mean=(0, 0, 0))}, "a grey picture: give one"),
        ((1, 3, 4, 4), np.uint8, {"x": Frame("rgb", mean=0.5)}, "leave out mean and std"),
        ((1, 3, 4, 4), np.float32, {"y": Frame("rgb")}, 'no input "y"'),
        ((1, 3, 4, 4), np.float32, {"x": "rgb"}, "micrort.Frame"),
    ],
)
def test_inputs_that_cannot_take_a_frame(declared, dtype, frames, words):
    net = Net()
    with pytest.raises(InputError, match=words):
        net.load(net.Identity(net.input((1,), dtype, declared=declared)), frames=frames)


def test_an_onnx_file_cannot_claim_to_take_frames():
    net = Net()
    proto = net.proto(net.Identity(net.input((6, 4), np.uint8)))
    proto.metadata_props.add(key="micrort.frame.x", value="grey")
    assert_same(micrort.load(proto)(padded(net.feeds["x"], 3)), net.feeds["x"])
