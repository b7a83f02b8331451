"""Graphs built straight from operators, with no ONNX in between."""

from dataclasses import dataclass

import numpy as np

from micrort.ir.dtypes import FLOAT32, INT64
from micrort.ir.graph import Graph, Value
from micrort.ir.op import Op


def source(*shape, name="x"):
    return Value(FLOAT32, shape, name=name)


def graph_of(x, *outputs):
    return Graph({x.name: x}, {f"y{number}": y for number, y in enumerate(outputs)})


def functions(graph):
    return [node.op.function for node in graph.nodes]


@dataclass(frozen=True)
class Sort(Op):
    """An operator with two outputs: the elements in order, and where they came from."""

    def dtypes(self, x):
        return x.dtype, INT64

    def infer_all(self, x):
        return x.shape, x.shape

    def compute(self, x):
        return np.sort(x), np.argsort(x)
