"""Which version of an operator a model gets."""

from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from builder import Net, assert_close
from onnx import helper

import micrort
from micrort import UnsupportedError
from micrort.frontend.schemas import NEWEST_OPSET

UNKNOWN = max(NEWEST_OPSET, onnx.defs.onnx_opset_version()) + 1


@pytest.mark.parametrize("in_function", [False, True])
@pytest.mark.parametrize("imports", [[("", 13), ("", 11)], [("", 11), ("", 13)], [("ai.onnx", 13), ("", 11)]])
def test_a_domain_imported_twice_has_its_highest_version(imports, in_function):
    """Before opset 13, Softmax took all the axes from 1 on."""
    net, opsets = Net(11), [helper.make_opsetid(*entry) for entry in imports]
    net.node("Softmax", net.input(np.zeros((1, 2, 4), np.float32)), domain="own" if in_function else "")
    proto = net.proto()
    if in_function:
        body = [helper.make_node("Softmax", ["a"], ["b"])]
        proto.functions.append(helper.make_function("own", "Softmax", ["a"], ["b"], body, opsets))
    else:
        del proto.opset_import[:]
        proto.opset_import.extend(opsets)
    assert_close(micrort.load(proto)(net.feeds["x"]), np.full((1, 2, 4), 0.25, np.float32))


@pytest.mark.parametrize(
    ("operator", "more"), [("Softmax", []), ("NegativeLogLikelihoodLoss", [[0]])], ids=["reader", "body"]
)
def test_an_opset_that_nobody_knows_refuses_what_has_attributes(operator, more):
    net = Net(UNKNOWN)
    y = net.Relu(net.input(np.float32([-1, 2])))
    assert_close(net.run(y), np.float32([0, 2]))
    with pytest.raises(UnsupportedError, match=f'{operator} "z": it may have changed in opset {UNKNOWN}') as caught:
        net.load(net.node(operator, y, *more, name="z"))
    assert "Relu" not in str(caught.value)


def test_an_opset_that_onnx_knows_refuses_only_what_changed(monkeypatch):
    net = Net(UNKNOWN)
    y = net.Softmax(net.input(np.float32([1, 1])))
    z = net.Relu(y, name="z")
    real, changed = onnx.defs.get_schema, SimpleNamespace(since_version=UNKNOWN, attributes={})
    monkeypatch.setattr(onnx.defs, "onnx_opset_version", lambda: UNKNOWN)
    monkeypatch.setattr(onnx.defs, "get_schema", lambda name, _: changed if name == "Relu" else real(name, 13))
    assert_close(net.run(y), np.float32([0.5, 0.5]))
    with pytest.raises(UnsupportedError, match=f'Relu "z": it changed in opset {UNKNOWN}'):
        net.load(z)
