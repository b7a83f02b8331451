import pytest
from builder import Net, kinds
from hypothesis import given
from hypothesis import strategies as st

from .geometry import batches, channels, images, ranks, results, sides

modes = st.sampled_from(["nearest", "linear", "cubic"])
transforms = st.sampled_from(["half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel"])


@given(st.data(), modes, transforms, ranks, st.booleans())
def test_to_any_size(data, mode, transform, rank, antialias):
    net, draw = Net(), data.draw
    outer = draw(batches), draw(channels)
    x = draw(images(net, (*outer, *(draw(sides) for _ in range(rank)))))
    sizes = [*outer, *(draw(sides) for _ in range(rank))]
    antialias &= mode != "nearest"
    y = net.Resize(x, None, None, sizes, mode=mode, coordinate_transformation_mode=transform, antialias=antialias)
    net.check(draw(results(net, y)), tolerance=0 if mode == "nearest" else 2e-6)


@given(st.data(), modes, channels, st.tuples(*[st.sampled_from([2.0, 1.0, 0.5, 1.5, 3.0, 4.0])] * 2))
def test_by_common_factors(data, mode, count, scales):
    net, draw = Net(), data.draw
    x = draw(images(net, (draw(batches), count, draw(sides) + 1, draw(sides) + 1)))
    net.check(draw(results(net, net.Resize(x, None, [1.0, 1.0, *scales], mode=mode))), tolerance=2e-6)


@pytest.mark.slow
@pytest.mark.parametrize("count", [1, 3, 21])
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_threads_share_a_large_one(mode, count):
    net = Net()
    net.Resize(net.input((1, count, 1200 // count, 190)), None, [1.0, 1.0, 2.3, 1.7], mode=mode)
    assert "resize" in kinds(net.check(divided=True))
