"""Exported models on Cortex-M boards in qemu, with no operating system: the same bits, within their budgets."""

import subprocess
import sys

import numpy as np
import pytest
from builder import Net, assert_close, assert_same
from embed.programs import ROOT, need, split

import micrort

from .programs import export

sys.path.append(str(ROOT / "tools"))
import cortex_m

pytestmark = pytest.mark.slow
ZERO = np.int8(-100)


@pytest.fixture(autouse=True)
def toolchain():
    need("arm-none-eabi-gcc", "qemu-system-arm")


def measured(proto, feeds, cpu, folder, capsys, compare=assert_same):
    report = export(proto, folder / "out", "--name", "net", capsys=capsys)
    expected = micrort.load(proto).run(feeds)
    figures = cortex_m.measure(folder / "out", cpu, feeds, expected)
    compare(split(figures.outputs, expected), expected)
    if cpu == "m4":  # for which the estimate is made
        assert report["code_bytes"] == pytest.approx(figures.flash - report["model_bytes"], rel=0.25)
    return figures


def layer(net, x, channels, size, group=1, stride=1):
    """A quantized convolution whose results spread about as its inputs do."""
    w = net.random((channels, x.shape[1] // group, *size), np.int8)
    scales = np.full(channels, 0.02 / np.sqrt(w[0].size), np.float32)
    y = net.Conv(x, net.DequantizeLinear(w, scales, axis=0), group=group, strides=[stride] * 2, auto_pad="SAME_UPPER")
    return net.DequantizeLinear(net.QuantizeLinear(y, 0.5, ZERO), 0.5, ZERO)


def classifier(shape, first, blocks, classes):
    """A depthwise-separable network, with the ports of MLPerf Tiny's."""
    net = Net()
    x = net.DequantizeLinear(net.input(shape, np.int8, name="input_1"), 0.6, np.int8(83))
    y = layer(net, net.Transpose(x, perm=[0, 3, 1, 2]), *first, stride=2)
    for channels, stride in blocks:
        y = layer(net, layer(net, y, y.shape[1], (3, 3), y.shape[1], stride), channels, (1, 1))
    y = net.DequantizeLinear(net.QuantizeLinear(net.GlobalAveragePool(y), 0.5, ZERO), 0.5, ZERO)
    scores = net.Softmax(net.Flatten(layer(net, y, classes, (1, 1))))
    net.QuantizeLinear(scores, 1 / 256, np.int8(-128), name="Identity")
    return net


def keyword_spotter():
    return classifier((1, 49, 10, 1), (64, (10, 4)), [(64, 1)] * 4, 12)


def mobilenet():
    blocks = [(16, 1), (32, 2), (32, 1), (64, 2), (64, 1), (128, 2), *[(128, 1)] * 5, (256, 2), (256, 1)]
    return classifier((1, 96, 96, 3), (8, (3, 3)), blocks, 2)


@pytest.mark.parametrize(
    ("make", "cpu", "instructions", "ram", "flash"),
    [
        (keyword_spotter, "m4", 8e6, 28e3, 110e3),
        (keyword_spotter, "m55", 2.5e6, 28e3, 110e3),
        (mobilenet, "m4", 24e6, 64e3, 400e3),
        (mobilenet, "m55", 8e6, 64e3, 400e3),
    ],
)
def test_budgets(make, cpu, instructions, ram, flash, tmp_path, capsys):
    net = make()
    figures = measured(net.proto(), net.feeds, cpu, tmp_path, capsys)
    assert instructions / 4 < figures.instructions <= instructions
    assert figures.ram <= ram and figures.flash <= flash and figures.stack <= 4096


def random_layer(net, form):
    """A convolution of any geometry, zero points and range, to bytes or to sums."""
    rng = net.rng
    groups = {"dense": 1, "grouped": 3, "depthwise": int(rng.choice([3, 8, 13, 70]))}[form]
    inputs, outputs = (1, 1) if form == "depthwise" else rng.choice([1, 3, 4, 8, 17, 20, 32], 2)
    size, dilations, strides = rng.choice([1, 1, 2, 3, 3, 5], 2), rng.choice([1, 1, 2], 2), rng.integers(1, 3, 2)
    x = net.input((rng.integers(1, 3), *((size - 1) * dilations + rng.integers(1, 6, 2)), groups * inputs), np.uint8)
    x, x_zero = net.Transpose(x, perm=[0, 3, 1, 2]), net.random((), np.uint8)
    w = net.random((groups * outputs, inputs, *size), np.int8)
    w_zero = net.random(len(w), np.int8) * np.int8(rng.integers(2))
    window = {"dilations": dilations.tolist(), "strides": strides.tolist(), "pads": rng.integers(0, 3, 4).tolist()}
    if rng.integers(4) == 0:
        return net.ConvInteger(x, w, x_zero, w_zero, group=groups, **window)
    scales = rng.choice([2.0**-7, 2.0**-9, 0.0013, 0.0007, 2.0**20], len(w)).astype(np.float32)  # with ties, and huge
    bias, zero = rng.integers(-9999, 9999, len(w), np.int32), net.random((), np.uint8)
    weights = net.DequantizeLinear(w, scales, w_zero, axis=0)
    y = net.Conv(
        net.DequantizeLinear(x, 1.0, x_zero),
        weights,
        net.DequantizeLinear(bias, scales, axis=0),
        group=groups,
        **window,
    )
    return net.QuantizeLinear(net.Clip(y, -20.0, 70.0) if rng.integers(2) else y, 1.0, zero)


@pytest.mark.parametrize("cpu", ["m3", "m4", "m55"])
def test_integer_layers_give_the_same_bits(cpu, tmp_path, capsys):
    net = Net()
    outputs = [random_layer(net, form) for form in ["dense", "dense", "grouped", "depthwise", "depthwise"] * 10]
    measured(net.proto(*outputs), net.feeds, cpu, tmp_path, capsys)
    assert "#define MICRORT_LAYOUTS 0x10ull" in (tmp_path / "out" / "net_options.h").read_text()  # None is in floats.


@pytest.mark.parametrize("cpu", ["m4", "m55"])
def test_float_layers(cpu, tmp_path, capsys):
    net = Net()
    y = net.MaxPool(net.Relu(net.conv(net.input((1, 3, 9, 9)), 7, 2)), kernel_shape=[2, 2])
    net.Softmax(net.Clip(y, 0.1, 2.0), axis=1)
    measured(net.proto(), net.feeds, cpu, tmp_path, capsys, assert_close)


def test_a_layer_that_stays_float_takes_little_flash(tmp_path, capsys):
    net = Net()
    x = net.DequantizeLinear(net.input((1, 8, 6, 6), np.int8), 0.5, ZERO)
    net.conv(layer(net, x, 8, (1, 1)), 8, 3, group=8)
    assert measured(net.proto(), net.feeds, "m4", tmp_path, capsys, assert_close).flash < 80e3


def test_the_spotter_hears_a_tone_that_its_model_knows(tmp_path):
    """The model scores "yes" by the distance of a second's features from those of the tone, as NumPy gives them."""
    need("make")
    time, noise = np.arange(32000) / 16000, np.random.default_rng(0).normal(0, 200, 32000)
    known, other = (8000 * np.sin(2 * np.pi * hertz * time) + noise for hertz in (700, 1500))
    frames = np.lib.stride_tricks.sliding_window_view(known / known.max(), 480)[::320]
    spectra = np.abs(np.fft.rfft(frames * np.hanning(481)[:-1], 512))
    mels = np.log1p(np.arange(257) * 16000 / 512 / 700)
    edges = np.linspace(np.log1p(20 / 700), np.log1p(4000 / 700), 42)
    bands = np.log(spectra @ np.array([np.interp(mels, edges[i : i + 3], [0, 1, 0]) for i in range(40)]).T)
    features = bands @ np.cos(np.pi / 40 * np.outer(np.arange(40) + 0.5, np.arange(10))) * np.sqrt(2 / 40)

    net = Net()
    x = net.DequantizeLinear(net.input((1, 49, 10, 1), np.int8, name="input_1"), 0.6, np.int8(83))
    error = net.ReduceMean(x, [1, 3], keepdims=0) - features.mean(0)
    likeness = 1 - net.ReduceSum(error * error, [1]) / 5
    net.QuantizeLinear(likeness * (np.arange(12) == 9), 1 / 256, np.int8(-128), name="Identity")
    (model := tmp_path / "kws.onnx").write_bytes(net.proto().SerializeToString())

    options = [f"MODEL={model}", f"BUILD={tmp_path / 'build'}", f"MICRORT={sys.executable} -m micrort"]
    command = ["make", "-s", "-C", cortex_m.EXAMPLE, *options]
    for audio, count in [(other, 0), (known[:24000], 1)]:
        done = subprocess.run(command, input=audio.astype("<i2").tobytes(), capture_output=True, timeout=300)
        assert done.returncode == 0 and done.stdout == b"yes\n" * count, done
