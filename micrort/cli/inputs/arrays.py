"""Reading .npy and .npz files, and fitting their arrays to a model's inputs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import BinaryIO

import numpy as np
from numpy.typing import ArrayLike

from micrort import TensorInfo
from micrort.cli.errors import BadFileError
from micrort.ir.dtypes import Array
from micrort.runtime.signature import admits, describe, quoted

SUFFIXES = {".npy", ".npz"}
SIGNATURES = (b"\x93NUMPY", b"PK\x03\x04", b"PK\x05\x06")  # .npy, a zip archive, an empty zip archive


def read_arrays(file: BinaryIO, inputs: Sequence[TensorInfo]) -> dict[str, Array]:
    """An array for each of the inputs. A lone array needs no name; otherwise they are matched by name."""
    names = [info.name for info in inputs]
    try:
        arrays = _load(file, names)
    except (BadFileError, MemoryError):
        raise
    except Exception as error:  # NumPy passes on whatever zipfile, zlib and its header parser raise
        if "allow_pickle" in str(error) and "Object arrays" in str(error):
            raise BadFileError("holds pickled objects, which are never loaded. Save an array of numbers.") from error
        cause = str(error).partition("\n")[0] or type(error).__name__
        raise BadFileError(f"is a damaged or incomplete NumPy file ({cause})") from error
    return {info.name: fit(array, info) for info, array in zip(inputs, arrays, strict=True)}


def fit(values: ArrayLike, info: TensorInfo) -> Array:
    try:
        array = np.asarray(values)
    except ValueError:
        raise BadFileError("has rows of different lengths") from None
    return _cast(_reshape(array, info), info)


def _load(file: BinaryIO, names: list[str]) -> list[Array]:
    content = np.load(file, allow_pickle=False)
    if isinstance(content, np.ndarray):
        if len(names) > 1:
            raise BadFileError(
                f"holds one array, but the model takes {quoted(names)}. Give each as NAME=FILE, or all in one .npz."
            )
        return [content]
    with content:
        if not all(member.endswith(".npy") for member in content.zip.namelist()):
            raise BadFileError("is a zip archive, but not an .npz: it holds more than arrays")
        keys = content.files if len(content.files) == len(names) == 1 else names
        if missing := [key for key in keys if key not in content.files]:
            raise BadFileError(f"has no array named {quoted(missing)}. It holds {quoted(content.files)}.")
        return [content[key] for key in keys]


def _reshape(array: Array, info: TensorInfo) -> Array:
    """Restore the axes of size 1 that people leave out: the batch, or a grey picture's one channel."""
    if info.shape is None:
        return array
    as_saved_or_batched = (array.shape, (1, *array.shape))
    for shape in as_saved_or_batched:
        if admits(info.shape, shape):
            return array.reshape(shape)
    for shape in as_saved_or_batched:
        if admits([size for size in info.shape if size != 1], shape):
            return np.expand_dims(array.reshape(shape), [axis for axis, size in enumerate(info.shape) if size == 1])
    if array.size == 1 and not info.shape:
        return array.reshape(())

    message = f'has shape {describe(array.shape)}, but input "{info.name}" takes {describe(info.shape)}.'
    if array.ndim >= 3:
        *batch, first, middle, last = array.shape
        for order, moved in (("last", (last, first, middle)), ("first", (middle, last, first))):
            if admits(info.shape, (*(batch or [1]), *moved)):
                raise BadFileError(f"{message} It looks channels-{order}: transpose it before saving.")
    raise BadFileError(message)


def _cast(array: Array, info: TensorInfo) -> Array:
    """Convert to the input's type. A float may be rounded to a narrower one; no other value may change."""
    if array.dtype.kind not in "biuf":
        raise BadFileError(f'holds {array.dtype} values, but input "{info.name}" takes {info.dtype}')
    with np.errstate(all="ignore"):
        cast = array.astype(info.dtype, order="C", copy=False)
        changed = cast != array if cast.dtype.kind in "biu" else np.isfinite(cast) != np.isfinite(array)
    if changed.any():
        value = array[changed][0]
        raise BadFileError(f'holds the value {value}, which doesn\'t fit the {info.dtype} of input "{info.name}"')
    return cast
