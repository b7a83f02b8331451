"""Pickles what a runner is made from. A model keeps nothing for this: it is all that running needs anyway."""

from __future__ import annotations

import functools
import importlib
import io
import marshal
import pickle
import sys
from types import CellType, FunctionType
from typing import Any

import numpy as np

import micrort
from micrort.dtypes import Array
from micrort.engine.records import Records
from micrort.errors import UnsupportedError
from micrort.graph import ABSENT, Graph, Node
from micrort.mrt import aligned_copy
from micrort.runners import Contents
from micrort.saved import SavedPlan


class Parcel:
    """It unpickles as the contents themselves. The weights travel once, however many arrays are views of them."""

    def __init__(self, contents: Contents) -> None:
        self.contents = contents

    def __reduce__(self) -> tuple[Any, ...]:
        if isinstance(self.contents, tuple):
            plan = self.contents[0]
            assert isinstance(plan, SavedPlan)
            weights = plan.records.weights
        else:
            weights = np.empty(0, np.uint8) if isinstance(self.contents, Graph) else self.contents.weights
        stream = io.BytesIO()
        _Packer(stream, weights).dump(self.contents)
        return _unpack, (_versions(), stream.getvalue(), weights)


def _versions() -> str:
    return f"micrort {micrort.__version__} on {sys.implementation.cache_tag}"


def _unpack(versions: str, stream: bytes, weights: Array) -> Any:
    """Older pickles call this too, by name and before anything else of ours, and must get as far as the refusal."""
    if versions != _versions():
        raise UnsupportedError(
            f"this model was pickled by {versions}, but this is {_versions()}. A pickle opens only in the "
            "versions that made it. Load the ONNX file again, or keep models as .mrt files, with Model.save."
        )
    return _Unpacker(io.BytesIO(stream), aligned_copy(weights)).load()


class _Packer(pickle.Pickler):
    def __init__(self, stream: io.BytesIO, weights: Array) -> None:
        super().__init__(stream, pickle.HIGHEST_PROTOCOL)
        self._weights = weights

    def persistent_id(self, value: Any) -> Any:
        if value is ABSENT or value is self._weights:
            return "absent" if value is ABSENT else "weights"
        if isinstance(value, np.ndarray) and np.may_share_memory(value, self._weights):
            return value.shape, value.dtype, value.ctypes.data - self._weights.ctypes.data, value.strides
        return None

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Graph):  # With each node after its inputs, no chain of them is followed recursively.
            return _graph, (value.nodes, value.inputs, value.outputs)
        if isinstance(value, FunctionType) and "<" in value.__qualname__:
            # A node that waits for its shapes holds a closure, which has no name to be found by.
            state = value.__defaults__, value.__kwdefaults__, [cell.cell_contents for cell in value.__closure__ or ()]
            return _closure, (value.__module__, marshal.dumps(value.__code__)), state, None, None, _fill_closure
        if hasattr(value, "cache_clear") and "<" in getattr(value, "__qualname__", ""):
            return functools.cache, (value.__wrapped__,)
        if isinstance(value, SavedPlan):
            return _plan, (value.records, value.notes)
        if isinstance(value, np.ndarray) and 0 in value.strides and value.size > 1:
            distinct = value[tuple(slice(None) if stride else slice(1) for stride in value.strides)]
            return np.broadcast_to, (distinct.copy(), value.shape)
        return NotImplemented


class _Unpacker(pickle.Unpickler):
    def __init__(self, stream: io.BytesIO, weights: Array) -> None:
        super().__init__(stream)
        self._weights = weights

    def persistent_load(self, key: Any) -> Any:
        if isinstance(key, str):
            return ABSENT if key == "absent" else self._weights
        shape, dtype, offset, strides = key
        return np.ndarray(shape, dtype, self._weights, offset, strides)


def _graph(nodes: list[Node], inputs: dict[str, Node], outputs: dict[str, Node]) -> Graph:
    graph = Graph.__new__(Graph)
    graph.inputs, graph.outputs, graph.nodes = inputs, outputs, nodes
    return graph


def _closure(module: str, marshalled: bytes) -> FunctionType:
    code = marshal.loads(marshalled)
    cells = tuple(CellType() for _ in code.co_freevars)
    return FunctionType(code, vars(importlib.import_module(module)), closure=cells)


def _fill_closure(function: FunctionType, state: tuple[Any, Any, list[Any]]) -> None:
    function.__defaults__, function.__kwdefaults__, values = state
    for cell, value in zip(function.__closure__ or (), values):
        cell.cell_contents = value


def _plan(records: Records, notes: Array) -> SavedPlan:
    plan, tables, weights, ports = records
    return SavedPlan(Records(aligned_copy(plan), aligned_copy(tables), weights, aligned_copy(ports)), notes)
