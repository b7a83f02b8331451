"""Fourier transforms, sampling by a grid, and random numbers."""

import numpy as np

from . import recipe


@recipe
def fourier(net):
    spectra = net.STFT(net.input((2, 44, 1)), 3, net.HannWindow(20))
    signals = net.DFT(spectra, inverse=1, onesided=1)
    return net.DFT(signals, 17, 1), net.DFT(spectra, 21, inverse=1)


@recipe
def float64_fourier(net):
    spectra = net.STFT(net.input((2, 30, 1), np.float64), 5, net.random(12, np.float64))
    return net.DFT(spectra, inverse=1, onesided=1), net.DFT(spectra, 7, 1)


@recipe
def grid_sampling(net):
    planes, pixels, grid = net.input((1, 2, 5, 6)), net.input((1, 9, 4, 3)), net.input((1, 3, 7, 2))
    return (
        net.GridSample(planes, grid, mode="nearest", padding_mode="border"),
        net.GridSample(planes, grid, mode="cubic", padding_mode="reflection", align_corners=1),
        net.GridSample(pixels, grid),
    )


@recipe
def random_numbers(net):
    x = net.input((3, 5))
    return x + net.RandomNormalLike(x, seed=1.0), net.RandomUniform(shape=[7], dtype=11, seed=2.0)
