"""An operator on 16-bit floats rounds its result, and nothing on the way there."""

import numpy as np
import pytest
from builder import Net, assert_close

SHAPE = (1, 2, 8)


def normalized(operator, **options):
    return lambda net, x: net.node(operator, x, np.ones(2, x.dtype), np.zeros(2, x.dtype), epsilon=1e-12, **options)


SQUARING = {
    "instance": normalized("InstanceNormalization"),
    "group": normalized("GroupNormalization", num_groups=1),
    "lp": lambda net, x: net.LpNormalization(x),
    "local": lambda net, x: net.LRN(x, size=3),
    "l2": lambda net, x: net.ReduceL2(x, [2]),
    "pool": lambda net, x: net.LpPool(x, kernel_shape=[2], p=3),
    "global pool": lambda net, x: net.GlobalLpPool(x),
}


@pytest.mark.quick_cases(12)
@pytest.mark.parametrize("source", ["input", "constant"])
@pytest.mark.parametrize("size", [0, 1e-4, 400], ids=["zero", "squares underflow", "squares overflow"])
@pytest.mark.parametrize("name", SQUARING)
def test_squares_and_epsilons_beyond_float16(name, size, source):
    values = (Net().random(SHAPE) * size).astype(np.float16)
    half, single = Net(22), Net(22)
    SQUARING[name](half, getattr(half, source)(values))
    SQUARING[name](single, single.input(values.astype(np.float32)))
    expected = single.run(backend="reference").astype(np.float16)
    for backend in ("native", "reference"):
        assert_close(half.run(backend=backend), expected, 2**-10, backend)
