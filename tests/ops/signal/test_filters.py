"""Windows and mel filter banks."""

import numpy as np
import pytest
from builder import Net, assert_close, run_ort

import micrort
from ops.situations import check_anywhere, check_refused


@pytest.mark.parametrize("periodic", [0, 1])
def test_windows_of_a_free_size(periodic):
    def build(net, x):
        size = net.Gather(net.Shape(x), 1)
        return [x * net.node(f"{name}Window", size, periodic=periodic) for name in ("Hann", "Hamming", "Blackman")]

    check_anywhere(build, (2, 12))


def test_a_long_window_is_right_to_the_last_bit():
    net = Net()
    net.HannWindow(4096, periodic=0)
    assert_close(net.run(), np.hanning(4096).astype(np.float32), 1e-9)


@pytest.mark.parametrize(
    "numbers", [(80, 400, 16000, 0.0, 8000.0), (128, 2048, 44100, 30.0, 16000.0), (40, 511, 16000, 125.0, 7600.0)]
)
def test_mel_weights(numbers):
    net = Net()
    net.MelWeightMatrix(*numbers)
    assert_close(net.load().run({}), run_ort(net.proto(), {}))


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda net, x: net.HannWindow(-1), "cannot have -1 points"),
        (lambda net, x: net.MelWeightMatrix(8, 16, 8000, 0.0, 9000.0), "no range within a spectrum"),
        (lambda net, x: net.MelWeightMatrix(8, 16, 0, 0.0, 100.0), "no range within a spectrum"),
    ],
)
def test_refusals(build, words):
    check_refused(build, micrort.ModelError, words)
