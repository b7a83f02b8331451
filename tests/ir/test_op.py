"""Operators are data."""

import dataclasses
import pickle
import typing
from collections.abc import Callable

import pytest
from builder import Net
from ops.samples import IN_THIS_ONNX, sample, versions

from micrort import compiler, frontend
from micrort.ir.op import Op
from micrort.ir.printer import format_graph
from micrort.ir.verify import is_data
from micrort.ops.nn.normalization import GroupNorm


def descendants(kind):
    return {kind}.union(*map(descendants, kind.__subclasses__()))


def could_be_callable(annotation):
    is_callable = Callable in (annotation, typing.get_origin(annotation))
    return is_callable or any(map(could_be_callable, typing.get_args(annotation)))


def test_every_operator_is_a_frozen_dataclass_with_no_callable_field():
    operators = [kind for kind in descendants(Op) if kind.__module__.startswith("micrort.ops")]
    concrete = [kind for kind in operators if not kind.__subclasses__()]
    assert len(concrete) > 80
    for kind in concrete:
        assert dataclasses.is_dataclass(kind) and kind.__dataclass_params__.frozen, kind
        annotations = typing.get_type_hints(kind)
        assert not any(could_be_callable(annotations[field.name]) for field in dataclasses.fields(kind)), kind


@pytest.mark.parametrize("operator", IN_THIS_ONNX)
def test_an_operator_that_waits_for_its_shapes_is_data_and_pickles(operator):
    opset, schema = versions(operator)[-1]
    proto = sample(schema, opset).proto()
    for info in proto.graph.input:
        info.type.tensor_type.ClearField("shape")
    graph = frontend.read_model(proto).graph
    assert all(is_data(node.op) for node in graph.nodes)
    assert format_graph(pickle.loads(pickle.dumps(graph))) == format_graph(graph)


def test_a_composite_may_stay_whole_until_a_pass_spells_it_out():
    net = Net(21)
    net.GroupNormalization(net.input((1, 4, 3, 3)), net.random(4), net.random(4), num_groups=2)
    graph = frontend.read_model(net.proto()).graph
    assert [type(node.op) for node in graph.nodes] == [GroupNorm]
    compiler.canonicalise(graph)
    assert len(graph.nodes) > 1 and GroupNorm not in [type(node.op) for node in graph.nodes]
