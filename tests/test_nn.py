"""The oracles here go window by window, and share nothing with micrort's own reference."""

import math
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import micrort
from micrort import InputError, nn

BACKENDS = ["native", "reference"]
SEEDS = range(60)


def normal(rng, *shape):
    return rng.standard_normal(shape).astype(np.float32)


def ones(*shape):
    return np.ones(shape, np.float32)


def assert_close(actual, expected, tolerance=1e-5):
    assert actual.shape == expected.shape
    assert np.abs(actual.astype(np.float64) - expected).max() <= tolerance * np.abs(expected).max()


def explicit(padding, sizes, spans, stride):
    if not isinstance(padding, str):
        return padding
    pads = []
    for size, span, step in zip(sizes, spans, stride):
        total = max((math.ceil(size / step) - 1) * step + span - size, 0)
        half, rest = total // 2, total - total // 2
        pads.append(
            {"VALID": (0, 0), "FULL": (span - 1,) * 2, "SAME": (half, rest), "SAME_LOWER": (rest, half)}[padding]
        )
    return pads


def spans_of(w, dilation):
    return [(size - 1) * step + 1 for size, step in zip(w.shape[1:3], dilation)]


def convolve(x, w, bias=0, stride=(1, 1), dilation=(1, 1), padding="VALID", groups=1):
    spans = spans_of(w, dilation)
    padded = np.pad(x.astype(np.float64), [(0, 0), *explicit(padding, x.shape[1:3], spans, stride), (0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, spans, (1, 2))
    windows = windows[:, :: stride[0], :: stride[1], :, :: dilation[0], :: dilation[1]]
    parts = zip(np.split(windows, groups, 3), np.split(w.astype(np.float64), groups))
    return np.concatenate([np.einsum("nhwcij,oijc->nhwo", *part) for part in parts], 3) + bias


def random_padding(rng, most=3):
    pads = tuple(tuple(int(rng.integers(limit + 1)) for _ in "ab") for limit in np.broadcast_to(most, 2))
    return ["VALID", "SAME", "SAME_LOWER", "FULL", pads][rng.integers(5)]


def random_convolution(seed):
    rng = np.random.default_rng(seed)
    groups, (inputs, outputs) = int(rng.choice([1, 1, 2, 5])), rng.choice([1, 1, 3, 8, 19], 2)
    w = normal(rng, groups * outputs, *rng.integers(1, 5, 2), inputs)
    stride, dilation = tuple(rng.integers(1, 4, 2)), tuple(rng.integers(1, 3, 2))
    x = normal(rng, rng.integers(1, 3), *(spans_of(w, dilation) + rng.integers(9, size=2)), groups * inputs)
    return rng, x, w, {"stride": stride, "dilation": dilation, "padding": random_padding(rng), "groups": groups}


@pytest.mark.quick_cases(20)
@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("seed", SEEDS)
def test_conv2d(seed, backend):
    rng, x, w, options = random_convolution(seed)
    bias = normal(rng, len(w))
    assert_close(nn.conv2d(x, w, bias, backend=backend, **options), convolve(x, w, bias, **options))


@pytest.mark.quick_cases(10)
@pytest.mark.parametrize("seed", SEEDS)
def test_depthwise_conv2d(seed):
    rng, x, w, options = random_convolution(seed)
    del options["groups"]
    w = normal(rng, *w.shape[1:3], x.shape[3], rng.integers(1, 4))
    bias = normal(rng, w.shape[2] * w.shape[3])
    planes = [convolve(x[..., [c]], w[None, :, :, c, m, None], **options) for c, m in np.ndindex(w.shape[2:])]
    assert_close(nn.depthwise_conv2d(x, w, bias, **options), np.concatenate(planes, 3) + bias)


@pytest.mark.quick_cases(20)
@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("seed", SEEDS)
def test_input_grad_is_the_adjoint(seed, backend):
    rng, x, w, options = random_convolution(seed)
    y = convolve(x, w, **options)
    g = normal(rng, *y.shape)
    grad = nn.conv2d_input_grad(g, w, x.shape, backend=backend, **options)
    assert grad.shape == x.shape
    assert abs(np.vdot(y, g) - np.vdot(x.astype(np.float64), grad)) <= 1e-6 * np.linalg.norm(y) * np.linalg.norm(g)


def test_input_grad_is_zero_where_the_stride_leaves_rows_unused():
    grad = nn.conv2d_input_grad(ones(1, 2, 1, 1), ones(1, 2, 1, 1), (1, 7, 1, 1), stride=3)
    assert grad.ravel().tolist() == [1, 1, 0, 1, 1, 0, 0]


@pytest.mark.quick_cases(10)
@pytest.mark.parametrize("seed", SEEDS)
def test_conv2d_transpose(seed):
    rng, x, w, options = random_convolution(seed)
    stride, dilation, padding, groups = options.values()
    g, bias, spans = normal(rng, *convolve(x, w, **options).shape), normal(rng, x.shape[3]), spans_of(w, dilation)
    if padding in ("SAME", "SAME_LOWER"):
        extra, sizes = (0, 0), np.multiply(g.shape[1:3], stride)
        pads = explicit(padding, sizes, spans, stride)
    else:
        extra, pads = rng.integers(stride), explicit(padding, x.shape[1:3], spans, stride)
        sizes = np.subtract(g.shape[1:3], 1) * stride + spans + extra - np.sum(pads, 1)
    if min(sizes) < 1:
        with pytest.raises(InputError, match="leaves nothing"):
            nn.conv2d_transpose(g, w, output_padding=extra, **options)
        return

    canvas = np.zeros((len(g), *(sizes + np.sum(pads, 1) + spans), x.shape[3]))
    for row, column in np.ndindex(g.shape[1:3]):
        parts = zip(np.split(g[:, row, column].astype(np.float64), groups, 1), np.split(w, groups))
        stamp = np.concatenate([np.einsum("no,oijc->nijc", *part) for part in parts], 3)
        place = canvas[:, row * stride[0] :: dilation[0], column * stride[1] :: dilation[1]]
        place[:, : w.shape[1], : w.shape[2]] += stamp
    expected = canvas[:, pads[0][0] :, pads[1][0] :][:, : sizes[0], : sizes[1]] + bias
    assert_close(nn.conv2d_transpose(g, w, bias, output_padding=extra, **options), expected)


@pytest.mark.quick_cases(20)
@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("seed", SEEDS)
def test_pooling(seed, backend):
    rng = np.random.default_rng(seed)
    size, stride, ceil_mode = rng.integers(1, 5, 2), rng.integers(1, 4, 2), bool(rng.integers(2))
    x = normal(rng, 2, *(size + rng.integers(7, size=2)), rng.choice([1, 5, 20])) - 2
    padding = random_padding(rng, size - 1)

    def starts(length, pads, size, step):
        count = (math.ceil if ceil_mode else math.floor)((length + sum(pads) - size) / step) + 1
        return [start for start in range(-pads[0], count * step - pads[0], step) if start < length]

    pads = explicit(padding, x.shape[1:3], size, stride)
    rows, columns = map(starts, x.shape[1:3], pads, size, stride)
    largest, mean, padded_mean = np.zeros((3, 2, len(rows), len(columns), x.shape[3]))
    for i, j in np.ndindex(len(rows), len(columns)):
        window = x[:, max(rows[i], 0) : rows[i] + size[0], max(columns[j], 0) : columns[j] + size[1]]
        area = np.minimum(size, np.add(x.shape[1:3], [pads[0][1], pads[1][1]]) - [rows[i], columns[j]]).prod()
        largest[:, i, j], mean[:, i, j] = window.max((1, 2)), window.mean((1, 2))
        padded_mean[:, i, j] = window.sum((1, 2)) / area

    options = {"stride": stride, "padding": padding, "ceil_mode": ceil_mode, "backend": backend}
    assert_close(nn.max_pool2d(x, size, **options), largest, 0)
    assert_close(nn.avg_pool2d(x, size, **options), mean)
    assert_close(nn.avg_pool2d(x, size, count_include_pad=True, **options), padded_mean)


def test_a_pool_strides_by_its_size():
    x = np.arange(16, dtype=np.float32).reshape(1, 4, 4, 1)
    assert nn.max_pool2d(x, 2).ravel().tolist() == [5, 7, 13, 15]
    assert nn.avg_pool2d(x, (4, 2)).ravel().tolist() == [6.5, 8.5]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_16_bit_results_are_float32_ones_rounded_once(dtype, backend):
    rng = np.random.default_rng(0)
    x, w, bias = (normal(rng, *shape).astype(dtype) for shape in [(1, 9, 8, 20), (20, 3, 3, 20), (20,)])
    for function, arrays, more in [
        (nn.conv2d, (x, w, bias), ()),
        (nn.conv2d, (x, w.astype(np.float32)), ()),
        (nn.depthwise_conv2d, (x, w[0, ..., None], bias), ()),
        (nn.conv2d_transpose, (x, w, bias), ()),
        (nn.conv2d_input_grad, (x, w), [(1, 11, 10, 20)]),
        (nn.max_pool2d, (x,), [2]),
        (nn.avg_pool2d, (x,), [3]),
    ]:
        result = function(*arrays, *more, backend=backend)
        wide = function(*(array.astype(np.float32) for array in arrays), *more, backend=backend)
        assert result.dtype == dtype
        assert result.tobytes() == wide.astype(dtype).tobytes()


def test_a_repeated_call_sees_new_weights_and_does_not_plan_again(monkeypatch):
    x, w = ones(1, 5, 5, 2), ones(3, 2, 2, 2)
    first = nn.conv2d(x, w)
    monkeypatch.setattr(nn, "static_plan", None)
    w *= 2
    assert (nn.conv2d(x, w, stride=[1, 1]) == 16).all()
    assert (first == 8).all()


def test_threads_change_nothing():
    rng = np.random.default_rng(0)
    x, w = normal(rng, 1, 40, 40, 32), normal(rng, 48, 3, 3, 32)
    with ThreadPoolExecutor(4) as callers:
        results = callers.map(lambda threads: nn.conv2d(x, w, threads=threads).tobytes(), [1, 2, 3] * 4)
    assert len(set(results)) == 1


def test_arrays_of_any_arrangement():
    rng = np.random.default_rng(0)
    x, w = normal(rng, 1, 6, 6, 3), normal(rng, 2, 3, 3, 3)
    assert_close(nn.conv2d(x[:, ::-1], w.astype(">f4"), [1, 2]), convolve(x[:, ::-1], w, np.array([1, 2])))
    assert_close(nn.conv2d(memoryview(x), np.asfortranarray(w)), convolve(x, w))
    assert nn.conv2d(x[:0], w).shape == (0, 4, 4, 2)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": np.ones((1, 5, 5, 4))}, "not float64"),
        ({"x": ones(5, 5, 4)}, "x must be 4-dimensional"),
        ({"x": ones(1, 5, 5, 3)}, "channels of the input and of the weights differ: 3 and 4"),
        ({"x": ones(1, 2, 5, 4)}, "does not fit"),
        ({"w": None}, "w must be an array"),
        ({"w": ones(0, 3, 3, 4)}, "w is empty"),
        ({"bias": ones(5)}, "channels of the bias"),
        ({"stride": 0}, "stride must be"),
        ({"stride": 1.5}, "stride must be"),
        ({"dilation": (1, 1, 1)}, "dilation must be"),
        ({"padding": "same"}, "padding must be"),
        ({"padding": (1, 1)}, "padding must be"),
        ({"padding": ((0, -1), (0, 0))}, "padding must be"),
        ({"groups": 0}, "groups must be"),
        ({"groups": 4}, "4 groups don't divide 6"),
        ({"threads": 0}, "threads must be"),
        ({"backend": "gpu"}, "backend must be"),
    ],
)
def test_bad_arguments(change, message):
    with pytest.raises(InputError, match=message):
        nn.conv2d(**{"x": ones(1, 5, 5, 4), "w": ones(6, 3, 3, 4), **change})


def test_a_gradient_of_the_wrong_shape():
    with pytest.raises(InputError, match=r"has shape \(1, 3, 3, 6\)"):
        nn.conv2d_input_grad(ones(1, 4, 3, 6), ones(6, 3, 3, 4), (1, 5, 5, 4))
    with pytest.raises(InputError, match="input_shape must be"):
        nn.conv2d_input_grad(ones(1, 3, 3, 6), ones(6, 3, 3, 4), (5, 5))


@pytest.mark.slow
def test_it_is_imported_on_use_and_needs_no_onnx():
    script = """
import sys, micrort
assert "micrort.nn" not in sys.modules
assert micrort.nn.max_pool2d([[[[1], [2]]]], (1, 2)).item() == 2
assert not {"onnx", "ml_dtypes", "google.protobuf"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], cwd=Path(micrort.__file__).parent.parent, check=True)
