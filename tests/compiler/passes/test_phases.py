import numpy as np
import pytest
from builder import Net


def phases(net, signal, length):
    """As PyTorch exports `torch.angle(torch.stft(…))`."""
    window = np.hanning(length + 1)[:-1].astype(np.float32)
    spectrum = net.Transpose(net.STFT(signal, 5, window, length), perm=[0, 2, 1, 3])
    real, imaginary = (net.Gather(spectrum, part, axis=3) for part in (0, 1))
    angle = net.Atan(net.Div(imaginary, real))
    turned = net.Where(net.Greater(imaginary, 0.0), net.Add(angle, np.pi), net.Sub(angle, np.pi))
    return net.Where(net.Less(real, 0.0), turned, angle)


@pytest.mark.parametrize("declared", [..., (1, "T", 1), None])
def test_a_steady_signal_has_phases(declared):
    net = Net()
    y = net.run(phases(net, net.input(np.full((1, 100, 1), -0.25, np.float32), declared=declared), 20))
    assert np.isfinite(y).all()
    np.testing.assert_allclose(y[:, 0], np.pi, rtol=1e-6)


def test_the_phases_of_noise_are_those_of_atan2():
    net = Net()
    y = net.run(phases(net, net.input((1, 100, 1)), 20))
    frames = np.lib.stride_tricks.sliding_window_view(net.feeds["x"][0, :, 0], 20)[::5]
    spectrum = np.fft.rfft(frames * np.hanning(21)[:-1]).T
    np.testing.assert_allclose(y[0], np.arctan2(spectrum.imag + 0.0, spectrum.real), atol=1e-4)


def test_a_power_of_two_keeps_its_zeros_as_in_onnx_runtime():
    net = Net()
    y = phases(net, net.input(np.abs(net.random((1, 100, 1))) * -1), 16)
    net.check_with_ort(net.Gather(y, 0, axis=1))
