"""DFT and STFT, against NumPy's transforms in float64 and against ONNX Runtime."""

import numpy as np
import pytest
from builder import Net, assert_close, assert_same, compilations, kinds

import micrort
from ops.situations import check_anywhere, check_refused, run_evaluator

ACCURACY = 1e-6


def parts(z):
    return np.stack([z.real, z.imag], -1).astype(np.float32)


def check_every_form(length, count, **options):
    net = Net()
    real, both = net.input((count, length, 1)), net.input((count, length, 2))
    r, z = (array.astype(np.float64) @ [1, 1j][: array.shape[2]] for array in net.feeds.values())
    results = {
        net.DFT(real): parts(np.fft.fft(r)),
        net.DFT(real, onesided=1): parts(np.fft.rfft(r)),
        net.DFT(real, inverse=1): parts(np.fft.ifft(r)),
        net.DFT(both): parts(np.fft.fft(z)),
        net.DFT(both, inverse=1): parts(np.fft.ifft(z)),
        net.DFT(both, length, inverse=1, onesided=1): parts(np.fft.irfft(z, length))[..., :1],
    }
    expected = {y.name: array for y, array in results.items()}
    assert set(kinds(net.check(*results, expected=expected, tolerance=ACCURACY, **options))) == {"fft"}


@pytest.mark.parametrize(
    ("length", "count"),
    [
        (1, 2),
        (2, 1),
        (3, 9),
        (20, 150),
        (34, 3),
        (97, 17),
        (143, 5),
        (400, 19),
        (441, 1),
        (512, 1),
        (1102, 8),
        (2048, 9),
    ],
)
def test_every_form(length, count):
    check_every_form(length, count)


@pytest.mark.slow
def test_every_short_length():
    for length in range(1, 131):
        check_every_form(length, 1 + length * 7 % 37, threads=(1, 2))


@pytest.mark.slow
@pytest.mark.parametrize("length", [48000, 2**18, 100003, 2 * 100003])
def test_long_signals_stay_accurate(length):
    check_every_form(length, 2, threads=(1, 2))


@pytest.mark.parametrize("length", [1, 2, 17, 20, 143, 400])
def test_float64_keeps_its_precision(length):
    net = Net()
    real, both = net.input((3, length, 1), np.float64), net.input((3, length, 2), np.float64)
    r, z = (array @ [1, 1j][: array.shape[2]] for array in net.feeds.values())
    window = net.random(length // 2 + 1, np.float64)
    frames = np.lib.stride_tricks.sliding_window_view(r, window.size, 1)[:, ::3]
    results = {
        net.DFT(real, length + 3): np.fft.fft(r, length + 3),
        net.DFT(real, onesided=1): np.fft.rfft(r),
        net.DFT(both, 2, 0): np.fft.fft(z, 2, 0),
        net.DFT(both, inverse=1): np.fft.ifft(z),
        net.DFT(both, length, inverse=1, onesided=1): np.fft.irfft(z, length),
        net.STFT(real, 3, window): np.fft.rfft(frames * window),
    }
    expected = {y.name: array[..., None].copy().view(np.float64) for y, array in results.items()}
    assert set(kinds(net.check(*results, expected=expected, tolerance=1e-14))) == {"fft"}


def test_float16_is_transformed_in_float32():
    net = Net()
    y = net.DFT(net.input((3, 20, 1), np.float16))
    expected = parts(np.fft.fft(net.feeds["x"][..., 0].astype(np.float64))).astype(np.float16)
    net.check(expected={y.name: expected}, tolerance=1e-3)


@pytest.mark.parametrize("axis", [0, 1, -2])
def test_any_axis_and_length(axis):
    def build(net, x):
        x = net.Unsqueeze(x, [3])
        spectrum = net.DFT(x, None, axis)
        return [net.DFT(x, 4, axis, onesided=1), net.DFT(spectrum, 9, axis, inverse=1)]

    check_anywhere(build, (2, 6, 5), oracle=run_evaluator)


def test_complex_parts_in_any_layout():
    check_anywhere(lambda net, x: net.DFT(x, axis=2), (2, 6, 5, 2), opset=17)


def test_more_axes_than_a_step_has():
    net = Net()
    net.check(net.DFT(net.input((2, 3, 2, 5, 2, 3, 2, 2)), None, 3))


def test_an_empty_signal_is_padded_with_zeros():
    net = Net()
    net.DFT(net.input((2, 0, 1)), 4)
    for backend in ("native", "reference"):
        assert_close(net.run(backend=backend), np.zeros((2, 4, 2), np.float32))


@pytest.mark.parametrize("onesided", [0, 1])
def test_stft(onesided):
    def build(net, x):
        x = net.Unsqueeze(x, [2])
        windowed = [net.STFT(x, 3, net.input((size,)), onesided=onesided) for size in (8, 9)]
        return [*windowed, net.STFT(x, 11, None, 10, onesided=onesided)]

    check_anywhere(build, (2, 45))


def test_stft_of_a_complex_signal():
    net = Net()
    net.STFT(net.input((2, 30, 2)), 5, net.input((12,)), onesided=0)
    signal, window = net.feeds.values()
    frames = np.stack([signal[:, start : start + 12] @ [1, 1j] for start in range(0, 19, 5)], 1)
    net.check(expected={net.nodes[-1].name: parts(np.fft.fft(frames * window))})


def test_frames_are_read_where_they_lie_and_shared_among_threads():
    net = Net()
    plan = net.check(net.STFT(net.input((1, 16000, 1)), 160, net.HannWindow(400)), divided=True)
    assert kinds(plan) == ["fft"]


def test_a_frame_owes_nothing_to_its_neighbours():
    net = Net()
    net.STFT(net.input((1, 200, 1)), 20, None, 20)
    clean = net.run()
    net.feeds["x"][0, [25, 70], 0] = np.nan, 1e30
    others = [0, 2, *range(4, 10)]
    assert_same(net.run()[:, others], clean[:, others])


@pytest.mark.parametrize("length", [20, 34, 17])
def test_real_bins_have_no_phase(length):
    """The sign of their imaginary zero would decide between π and -π."""
    net = Net()
    net.DFT(net.input((9, length, 1)), onesided=1)
    real_bins = net.run()[:, [0] if length % 2 else [0, -1], 1]
    assert_same(real_bins, np.zeros_like(real_bins))


def test_one_saved_template_takes_every_length(tmp_path):
    net = Net()
    x = net.input((2, 40, 1), declared=("n", "time", 1))
    outputs = net.DFT(x, onesided=1), net.STFT(x, 3, net.HannWindow(8))
    model, reference = net.load(*outputs), net.load(*outputs, backend="reference")
    model.save(tmp_path / "model.mrt")
    saved = micrort.load(tmp_path / "model.mrt")
    with compilations() as made:
        for shape in [(1, 8, 1), (3, 59, 1), (2, 400, 1)]:
            feeds = {"x": net.random(shape)}
            assert_close(saved.run(feeds), reference.run(feeds))
    assert not made


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda net, x: net.DFT(x), "1 for real numbers or 2 for complex ones, not 7"),
        (lambda net, x: net.DFT(net.input((2, 4, 1)), 0), "cannot have 0 points"),
        (lambda net, x: net.DFT(net.input((2, 4, 1)), None, -1), "last axis"),
        (lambda net, x: net.DFT(net.input((2, 4, 2)), onesided=1), "no onesided spectrum"),
        (lambda net, x: net.STFT(net.input((2, 4, 1)), 1, None, 5), "does not fit"),
        (lambda net, x: net.STFT(net.input((2, 4, 1)), 0, None, 2), "must be positive"),
        (lambda net, x: net.STFT(net.input((2, 4, 1)), 1, net.input((3,)), 2), "frame and of the window"),
    ],
)
def test_refusals(build, words):
    check_refused(build, micrort.ModelError, words)
