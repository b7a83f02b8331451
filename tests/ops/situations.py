"""An operator meets its input in many states, and each takes another path through the shape rules and the lowering."""

import numpy as np
import pytest
from builder import Net, assert_close, run_ort
from other_shapes import check_shapes, variations

import micrort


def _behind_conv(net, shape):
    return net.conv(net.input(shape), shape[1]) if 3 <= len(shape) <= 5 else net.Neg(net.input(shape))


def _strided(net, shape):
    """Take every other element, backwards, of a transposed tensor."""
    x = net.Transpose(net.input(tuple(2 * size for size in shape[::-1])))
    if net.opsets[""] < 10:  # It had no steps yet.
        return net.Slice(x, starts=[1] * len(shape), ends=[1 + size for size in shape])
    return net.Slice(x, [-1] * len(shape), [-(2**62)] * len(shape), list(range(len(shape))), [-2] * len(shape))


SITUATIONS = {
    "plain": lambda net, shape: net.input(shape),
    "free dimensions": lambda net, shape: net.input(shape, declared=[f"n{axis}" for axis in range(len(shape))]),
    "unknown rank": lambda net, shape: net.input(shape, declared=None),
    "channels-last": _behind_conv,
    "strided": _strided,
}


def check_anywhere(build, shape=(2, 6, 5, 7), *, opset=20, oracle=run_ort):
    """Check that the tensor or list from `build(net, x)` agrees with the oracle in each situation."""
    for situation, source in SITUATIONS.items():
        net = Net(opset)
        outputs = build(net, source(net, shape))
        proto = net.proto(*(outputs if isinstance(outputs, list) else [outputs]))
        expected = oracle(proto, net.feeds)
        models = {backend: micrort.load(proto, backend=backend) for backend in ("native", "reference")}
        for backend, model in models.items():
            assert_close(model.run(net.feeds), expected, label=f"{situation}, {backend}")
        if situation == "free dimensions":
            check_shapes(*models.values(), variations(models["native"], net.feeds))


def run_evaluator(proto, feeds):
    """Run ONNX's own evaluator, for what ONNX Runtime lacks."""
    from onnx.reference import ReferenceEvaluator

    results = ReferenceEvaluator(proto).run(None, feeds)
    return {output.name: np.asarray(result) for output, result in zip(proto.graph.output, results)}


def check_values(net, expected):
    for backend in ("native", "reference"):
        assert_close(net.run(backend=backend), expected, label=backend)


def check_refused(build, kind, words, *, opset=20):
    """Check that loading fails, and names the node that `build(net, x)` made last."""
    net = Net(opset)
    build(net, net.input((2, 6, 5, 7)))
    with pytest.raises(kind, match=f'{net.nodes[-1].op_type} "{net.nodes[-1].name}": .*{words}'):
        net.load()


def cases(**named):
    """Parametrise a test's `build`."""
    return pytest.mark.parametrize("build", named.values(), ids=named)
