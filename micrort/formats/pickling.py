"""Pickles what a runner is made from. A model keeps nothing for this: it is all that running needs anyway."""

from __future__ import annotations

import io
import pickle
from typing import Any

import numpy as np

from micrort.errors import UnsupportedError
from micrort.host.memory import aligned_copy
from micrort.ir.dtypes import Array
from micrort.runtime.contents import Contents, weights_of
from micrort.runtime.records import Records
from micrort.version import __version__


class PickleWrapper:
    """Unpickles as the contents themselves. The weights travel once, however many arrays are views of them."""

    def __init__(self, contents: Contents) -> None:
        self.contents = contents

    def __reduce__(self) -> tuple[Any, ...]:
        weights = weights_of(self.contents)
        stream = io.BytesIO()
        _Packer(stream, weights).dump(self.contents)
        return _unpack, (__version__, stream.getvalue(), weights)


def _unpack(version: str, stream: bytes, weights: Array) -> Any:
    """Open the contents. A pickle of any version calls this before all else of ours, and so gets the refusal."""
    if version != __version__:
        raise UnsupportedError(
            f"this model was pickled by micrort {version}, but this is {__version__}. A pickle opens only in "
            "the version that made it. Load the ONNX file again, or keep models as .mrt files, with Model.save."
        )
    return _Unpacker(io.BytesIO(stream), aligned_copy(weights)).load()


class _Packer(pickle.Pickler):
    def __init__(self, stream: io.BytesIO, weights: Array) -> None:
        super().__init__(stream, pickle.HIGHEST_PROTOCOL)
        self._weights = weights

    def persistent_id(self, thing: Any) -> Any:
        if thing is self._weights:
            return "weights"
        if isinstance(thing, np.ndarray) and np.may_share_memory(thing, self._weights):
            return thing.shape, thing.dtype, thing.ctypes.data - self._weights.ctypes.data, thing.strides
        return None

    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, Records):
            return _aligned_records, tuple(thing)
        if isinstance(thing, np.ndarray) and 0 in thing.strides and thing.size > 1:
            distinct = thing[tuple(slice(None) if stride else slice(1) for stride in thing.strides)]
            return np.broadcast_to, (distinct.copy(), thing.shape)
        return NotImplemented


class _Unpacker(pickle.Unpickler):
    def __init__(self, stream: io.BytesIO, weights: Array) -> None:
        super().__init__(stream)
        self._weights = weights

    def persistent_load(self, key: Any) -> Any:
        if key == "weights":
            return self._weights
        shape, dtype, offset, strides = key
        return np.ndarray(shape, dtype, self._weights, offset, strides)


def _aligned_records(plan: Array, tables: Array, weights: Array, ports: Array) -> Records:
    return Records(aligned_copy(plan), aligned_copy(tables), weights, aligned_copy(ports))
