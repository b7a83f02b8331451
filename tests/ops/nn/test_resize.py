import numpy as np
import pytest
from builder import Net

from micrort import ModelError
from ops.situations import cases, check_anywhere, check_refused, check_values

TRANSFORMS = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]


@pytest.mark.quick_cases(3)
@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_each_mode_and_transform(mode, transform):
    options = {"mode": mode, "coordinate_transformation_mode": transform}
    check_anywhere(
        lambda net, x: [
            net.Resize(x, None, [1, 1, 1.75, 0.625], **options),
            net.Resize(x, None, None, [2, 6, 3, 16], **options),
        ]
    )


@pytest.mark.quick_cases(3)
@cases(
    channels=lambda net, x: net.Resize(x, None, [2.0, 0.5, 1, 1]),
    channels_last=lambda net, x: net.Resize(x, None, [1, 2.0, 3, 1], mode="linear"),
    some_axes=lambda net, x: net.Resize(x, None, [3.0], axes=[3], mode="linear"),
    antialias=lambda net, x: [
        net.Resize(x, None, None, [2, 6, 2, 3], mode=m, antialias=1) for m in ("linear", "cubic")
    ],
    aspect=lambda net, x: [
        net.Resize(x, None, None, [9, 9], axes=[2, 3], keep_aspect_ratio_policy=p)
        for p in ("not_larger", "not_smaller")
    ],
    unchanged=lambda net, x: net.Resize(x, None, [1.0] * 4, mode="cubic"),
    scales_at_run_time=lambda net, x: net.Resize(x, None, net.input(np.float32([1, 1, 2, 3]))),
    labels=lambda net, x: net.Resize(net.Cast(x * 9, to=6), None, [1, 1, 2.0, 0.5]),
)
def test_anywhere(build):
    check_anywhere(build)


@pytest.mark.parametrize("shape", [(5,), (2, 3, 5), (1, 2, 3, 4, 5)])
def test_other_ranks(shape):
    scales = [1.0, 1.0, 2.0, 1.5, 2.0][: len(shape)] if len(shape) > 1 else [2.0]
    check_anywhere(lambda net, x: net.Resize(x, None, scales), shape)


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_old_opsets(mode):
    check_anywhere(lambda net, x: net.Upsample(x, scales=[1.0, 1.0, 2.0, 1.5], mode=mode), opset=7)
    check_anywhere(lambda net, x: net.Resize(x, [1.0, 1.0, 0.6, 1.5], mode=mode), opset=10)
    nothing = np.zeros(0, np.float32)
    check_anywhere(lambda net, x: net.Resize(x, nothing, nothing, [2, 6, 8, 3], mode=mode), opset=11)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_a_scale_that_leaves_nothing(mode):
    net = Net()
    net.Resize(net.input((1, 2, 3, 4)), None, [1, 1, 1e-30, 2], mode=mode, antialias=1)
    check_values(net, np.zeros((1, 2, 0, 8), np.float32))


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda net, x: net.Resize(x), "a scale or a size"),
        (lambda net, x: net.Resize(x, None, [1, 1, 2.0, 2], [2, 6, 3, 3]), "both scales and sizes"),
        (lambda net, x: net.Resize(x, None, [2.0, 2.0]), "each of 4 axes"),
        (lambda net, x: net.Resize(x, None, [1, 1, np.nan, 1]), "cannot be resized"),
        (lambda net, x: net.Resize(x, None, None, [2, 6, -1, 1]), "cannot be resized"),
        (lambda net, x: net.Resize(net.Less(x, x), None, [1, 1, 2.0, 2], mode="linear"), "not bool"),
    ],
)
def test_wrong_nodes(build, words):
    check_refused(build, ModelError, words)


@pytest.mark.filterwarnings("error")
def test_an_infinite_cubic_coefficient_gives_nan_and_no_warning():
    net = Net()
    net.Resize(net.input((1, 1, 4, 4)), None, np.float32([1, 1, 2, 2]), mode="cubic", cubic_coeff_a=np.inf)
    assert np.isnan(net.run()).all()
