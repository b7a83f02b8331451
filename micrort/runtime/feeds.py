"""Checks the arrays that a caller hands a run: its feeds, and the targets that `out=` names."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from micrort.engine import has_padded_rows
from micrort.errors import InputError
from micrort.ir.dim import Shape
from micrort.ir.dtypes import Array, DType, is_floating
from micrort.runtime.signature import TensorInfo, check_names, check_shape, describe, quoted


def view_as_array(value: Any) -> Array:
    """View anything that has the array, buffer or DLPack protocol."""
    only_dlpack = hasattr(value, "__dlpack__") and not hasattr(value, "__array__")
    return np.from_dlpack(value) if only_dlpack else np.asarray(value)


def as_array(info: TensorInfo, value: Any) -> Array:
    """Return a dense, aligned array. One that is given is never cast; lists and numbers take the declared type.

    A frame may keep padding after its rows.
    """
    if type(value) is np.ndarray and value.dtype == info.dtype and value.flags.c_contiguous and value.flags.aligned:
        return value
    try:
        if isinstance(value, list | tuple | int | float) and not isinstance(value, np.generic):
            array = _from_numbers(value, info.dtype)
        else:
            array = view_as_array(value)
    except (ValueError, TypeError, OverflowError, RuntimeError, BufferError) as error:
        raise InputError(f'input "{info.name}" cannot be read as {info.dtype}: {error}') from None
    if array.dtype.newbyteorder("=") != info.dtype:
        found = type(value).__name__ if array.dtype.kind in "OUS" else array.dtype
        advice = "" if array.dtype.kind in "OUS" else f' Convert it with x.astype("{info.dtype}").'
        if info.frame:
            advice = f" It takes {info.frame} frames as a camera gives them, and normalises them itself."
        raise InputError(f'input "{info.name}" is {found}, but the model takes {info.dtype}.{advice}')
    if info.frame and has_padded_rows(array):
        return array
    return np.require(array, info.dtype, ["C", "A", "E"])


def _from_numbers(value: Any, dtype: DType) -> Array:
    numbers = np.asarray(value)
    if numbers.dtype.kind not in "biuf":
        raise TypeError("it does not hold only numbers")
    with np.errstate(all="ignore"):
        array = numbers.astype(dtype)
    if not is_floating(dtype) and not np.array_equal(array, numbers):
        raise ValueError("its values would change")
    return array


def check_feeds(inputs: Sequence[TensorInfo], feeds: Any, layout: str | None) -> dict[str, Array]:
    names = [info.name for info in inputs]
    if type(feeds) is not dict or list(feeds) != names:
        _check_feed_names(feeds, names)
    arrays = {info.name: as_array(info, feeds[info.name]) for info in inputs}
    for info in inputs:
        check_shape(info, arrays[info.name].shape, layout)
    return arrays


def form_of(feeds: dict[str, Any]) -> list[object]:
    """Return all that `check_feeds` asks about arrays. It would leave as they are any feeds like its own result."""
    return [
        (name, x.dtype, x.shape, x.strides, x.flags.aligned) if type(x) is np.ndarray else None
        for name, x in feeds.items()
    ]


def _check_feed_names(feeds: Any, names: Sequence[str]) -> None:
    if not isinstance(feeds, Mapping):
        raise InputError(f"run takes a dict of the inputs {quoted(names)}; to pass them by position, call model(x)")
    check_names(feeds, names, "input")
    if missing := [name for name in names if name not in feeds]:
        lack = f"input {quoted(missing)} is missing" if len(missing) == 1 else f"inputs {quoted(missing)} are missing"
        raise InputError(f"{lack}; the model takes {quoted(names)}")


def check_targets(outputs: Sequence[TensorInfo], out: Any) -> None:
    """Check `out=`, as far as can be done before the shapes are known."""
    if not isinstance(out, Mapping):
        raise InputError(f"out takes a dict of arrays by output name, not {type(out).__name__}")
    types = {info.name: info.dtype for info in outputs}
    check_names(out, types, "output")
    for index, (name, array) in enumerate(out.items()):
        if not isinstance(array, np.ndarray) or not array.flags.writeable or array.dtype != types[name]:
            raise InputError(f'out["{name}"] must be a writeable NumPy array of {types[name]}')
        if any(np.shares_memory(array, other) for other in list(out.values())[:index]):
            raise InputError(f'out["{name}"] overlaps another array in out')


def check_target_shape(name: str, array: Array, shape: Shape) -> None:
    if array.shape != shape:
        raise InputError(f'out["{name}"] has shape {describe(array.shape)}, but that output is {describe(shape)}')
