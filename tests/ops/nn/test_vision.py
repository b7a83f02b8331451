import numpy as np
import pytest
from builder import Net

from micrort import InputError, LimitError, ModelError
from ops.situations import cases, check_anywhere, check_refused, check_values


@pytest.mark.slow
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_grid_sample(mode, padding):
    def build(net, x):
        grid = net.input((2, 3, 4, 2))
        return [net.GridSample(x, grid, mode=mode, padding_mode=padding, align_corners=align) for align in (0, 1)]

    check_anywhere(build)


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_grid_sample_of_a_volume(mode):
    check_anywhere(lambda net, x: net.GridSample(x, net.input((1, 2, 3, 4, 3)), mode=mode), (1, 2, 3, 4, 5))


def test_the_nearest_label_is_exact():
    net = Net()
    net.GridSample(
        net.input(np.int64([[[[2**60 + 1, 3]]]])),
        net.input(np.float32([[[[-1, 0], [1, 0], [9, 0]]]])),
        mode="nearest",
        align_corners=1,
    )
    check_values(net, np.int64([[[[2**60 + 1, 3, 0]]]]))


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_zero_padding_owes_nothing_to_the_pixels_at_the_edge(mode):
    net = Net()
    x, grid = np.float32([[[[np.nan, np.inf], [1, 1]]]]), np.float32([[[[-9, -9], [9, -9]]]])
    net.GridSample(net.input(x), net.input(grid), mode=mode)
    check_values(net, np.zeros((1, 1, 1, 2), np.float32))


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize(("padding", "expected"), [("zeros", [0, 0]), ("border", [3, 5])])
def test_a_sample_infinitely_far_away(mode, padding, expected):
    net = Net()
    grid = np.float32([[[[-np.inf, 0], [np.inf, 0]]]])
    net.GridSample(net.input(np.float32([[[[3, 5]]]])), net.input(grid), mode=mode, padding_mode=padding)
    check_values(net, np.float32([[[expected]]]))


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
def test_nan_in_a_grid_spoils_only_its_own_sample(mode, padding):
    net = Net()
    grid = np.float32([[[[np.nan, 0], [0.5, 0]]]])
    net.GridSample(net.input(np.float32([[[[3, 5]]]])), net.input(grid), mode=mode, padding_mode=padding)
    for backend in ("native", "reference"):
        assert net.run(backend=backend)[0, 0, 0, 1] == 5


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize("opset", [10, 16])
@pytest.mark.parametrize("options", [{}, {"sampling_ratio": 2}, {"mode": "max", "sampling_ratio": 2}])
def test_roi_align(opset, options):
    boxes = np.float32([[0.3, 1.1, 5.2, 3.9], [-3.1, -2.2, 9.3, 9.4], [2.1, 2.1, 2.2, 2.3], [1, 2, 9, 8]])

    def build(net, x):
        return net.RoiAlign(x, net.input(boxes), [1, 0, 1, 0], output_height=2, output_width=3, **options)

    check_anywhere(build, opset=opset)


@pytest.mark.parametrize("backend", ["native", "reference"])
@pytest.mark.parametrize(("side", "sampling_ratio"), [(0.4, 3), (3, 0), (7, 7), (40, 0), (40, 32)])
def test_the_mean_of_a_flat_box_is_its_value(side, sampling_ratio, backend):
    net = Net()
    levels = net.random((1, 70, 1, 1))
    boxes = np.float32([[0.53, 0.61, 0.53 + side, 0.61 + side]])
    net.RoiAlign(net.input(np.tile(levels, (1, 1, 42, 42))), boxes, [0], sampling_ratio=sampling_ratio)
    np.testing.assert_array_equal(net.run(backend=backend), levels)


def test_the_mean_of_a_bin_of_millions_of_samples():
    net = Net()
    net.RoiAlign(net.input(np.full((1, 1, 2000, 2000), 0.7, np.float32)), [[0.0, 0, 1999, 1999]], [0])
    assert net.run().item() == np.float32(0.7)


@pytest.mark.parametrize("mode", ["avg", "max"])
def test_roi_align_of_many_channels(mode):
    net = Net()
    x, boxes = net.input((1, 150, 5, 6)), [[0.3, 1.1, 5.2, 3.9], [-3.1, -2.2, 9.3, 9.4]]
    net.check_with_ort(net.RoiAlign(x, boxes, [0, 0], output_height=2, output_width=3, sampling_ratio=2, mode=mode))


@pytest.mark.parametrize("backend", ["native", "reference"])
def test_a_box_of_an_image_that_is_not_there(backend):
    net = Net()
    net.RoiAlign(net.input((2, 3, 4, 4)), [[0.0, 0, 1, 1]], net.input(np.int64([2])))
    with pytest.raises(InputError, match="out of range"):
        net.run(backend=backend)


@cases(
    roi_align=lambda net, x: net.RoiAlign(x, [[0.0, 0, 0, 1, 1]], [0]),
    suppression=lambda net, x: net.NonMaxSuppression(net.input((1, 2, 5)), net.input((1, 1, 2))),
)
def test_a_box_of_five_numbers(build):
    check_refused(build, ModelError, "a box has 4 coordinates, not 5")


@pytest.mark.parametrize("min_score", [0.5, 99.0])
def test_suppression_and_what_follows_it(min_score):
    def build(net, x):
        boxes = net.Reshape(x, [2, 6, 4])
        chosen = net.NonMaxSuppression(boxes, net.input((2, 3, 6)), [4], [0.1], [min_score])
        return [chosen, net.Gather(boxes, net.Gather(chosen, 2, axis=1), axis=1)]

    check_anywhere(build, (2, 6, 2, 2))


def test_with_no_threshold_even_the_lowest_score_counts():
    net = Net()
    boxes, scores = np.float32([[[0, 0, 1, 1], [2, 2, 3, 3]]]), np.float32([[[-np.inf, 1]]])
    net.NonMaxSuppression(net.input(boxes), net.input(scores), [5], [0.5])
    check_values(net, np.int64([[0, 0, 1], [0, 0, 0]]))


def test_non_zero():
    check_anywhere(lambda net, x: net.GatherND(x, net.Transpose(net.NonZero(net.Greater(x, 1.0)))))


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("mode", ["avg", "max"])
def test_wild_boxes_lie_all_but_wholly_outside(mode):
    net = Net()
    boxes = np.tile(np.float32([-1e9, -1e9, 1e9, 1e9]), (20, 1))
    net.RoiAlign(net.input((1, 64, 4, 4)), boxes, np.zeros(20, np.int64), output_height=7, output_width=7, mode=mode)
    assert not net.run().any()


def test_a_sampling_ratio_that_would_take_hours():
    net = Net()
    net.RoiAlign(net.input((1, 3, 4, 4)), [[0.0, 0, 1, 1]], [0], sampling_ratio=4096)
    with pytest.raises(LimitError, match="too many samples"):
        net.load()


@pytest.mark.parametrize("align_corners", [0, 1])
@pytest.mark.parametrize("size", [(1, 2, 3, 4), (2, 1, 1, 4), (1, 1, 1, 1), (1, 2, 2, 3, 4), (3, 1, 2, 1, 1)])
def test_affine_grid(size, align_corners):
    net, sides = Net(), size[2:]
    net.AffineGrid(net.input((size[0], len(sides), len(sides) + 1)), size, align_corners=align_corners)
    ends = [0 if side == 1 else 1 if align_corners else 1 - 1 / side for side in sides]
    axes = np.meshgrid(*(np.linspace(-end, end, side) for end, side in zip(ends, sides)), indexing="ij")
    points = np.stack([*axes[::-1], np.ones(sides)], -1)
    check_values(net, np.float32(np.einsum("nij,...j->n...i", net.feeds["x"], points)))


@pytest.mark.slow
def test_affine_grid_of_a_free_size():
    def build(net, x):
        return net.GridSample(x, net.AffineGrid(net.input((2, 2, 3)), net.Shape(x)))

    check_anywhere(build)
