"""Integer division by zero has no right answer, so the engine reports it."""

import numpy as np
import pytest
from builder import Net, assert_same

import micrort


@pytest.mark.quick_cases(8)
@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32, np.int64])
@pytest.mark.parametrize(("operator", "options"), [("Div", {}), ("Mod", {}), ("Mod", {"fmod": 1})])
def test_one_zero_is_an_error_that_names_the_node(operator, options, dtype, threads):
    net = Net()
    x, divisors = np.full(100_001, 7, dtype), np.full(100_001, 2, dtype)
    net.node(operator, net.input(x), net.input(divisors), name="share", **options)
    model = net.load(threads=threads)
    divisors[-1] = 0
    with pytest.raises(micrort.InputError, match=f'^{operator} "share" met an integer division by zero'):
        model(x, divisors)
    divisors[-1] = 2
    assert_same(model(x, divisors), np.full_like(x, 3 if operator == "Div" else 1))


def test_a_division_among_other_arithmetic_is_named(tmp_path):
    net = Net()
    x = net.input(np.int32([4, 1]))
    net.Neg(net.Div(x, x - 1, name="share") + x)
    with pytest.raises(micrort.InputError, match=r'^Div "share" met an integer division by zero'):
        net.run()
    net.load().save(tmp_path / "model.mrt")
    with pytest.raises(micrort.InputError, match=r"Div .* met an integer division by zero"):
        micrort.load(tmp_path / "model.mrt").run(net.feeds)
