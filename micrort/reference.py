"""The reference backend: NumPy on the graph as it was read, accumulating in float64."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from micrort.dtypes import Array
from micrort.errors import InputError
from micrort.graph import Graph, constant
from micrort.passes.rebuild import rebuild
from micrort.shapes import ShapeError


def evaluate(graph: Graph, feeds: Mapping[str, Array]) -> dict[str, Array]:
    try:
        outputs = rebuild(graph, {node: constant(feeds[name]) for name, node in graph.inputs.items()})
    except ShapeError as error:
        raise InputError(f"the model cannot run on these inputs: {error}") from None
    return {name: np.array(node.value, order="C") for name, node in outputs.items()}
