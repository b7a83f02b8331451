"""Reading .npy and .npz files, and fitting their arrays to a model's inputs."""

from __future__ import annotations

from collections.abc import Sequence
from textwrap import shorten
from typing import IO, BinaryIO
from zipfile import ZipFile

import numpy as np
from numpy.lib import format as npy
from numpy.typing import ArrayLike

from micrort import TensorInfo
from micrort.cli.errors import BadFileError
from micrort.ir.dtypes import Array
from micrort.runtime.signature import admits, describe, quoted

SUFFIXES = {".npy", ".npz"}
NPY_SIGNATURE = b"\x93NUMPY"
ZIP_SIGNATURES = (b"PK\x03\x04", b"PK\x05\x06")  # the second is an empty archive's
SIGNATURES = (NPY_SIGNATURE, *ZIP_SIGNATURES)
MAX_CAUSE_LENGTH = 90


def read_arrays(file: BinaryIO, inputs: Sequence[TensorInfo]) -> dict[str, Array]:
    """Read an array for each input. A lone array needs no name; otherwise they are matched by name."""
    names = [info.name for info in inputs]
    try:
        arrays = _load(file, names)
    except (BadFileError, MemoryError):
        raise
    except Exception as error:  # NumPy passes on whatever zipfile, zlib and its header parser raise
        cause = shorten(str(error), MAX_CAUSE_LENGTH) or type(error).__name__
        raise BadFileError(f"is a damaged or incomplete NumPy file ({cause})") from error
    return {info.name: fit(array, info) for info, array in zip(inputs, arrays, strict=True)}


def fit(values: ArrayLike, info: TensorInfo) -> Array:
    """Give values the shape and the type that an input takes."""
    try:
        array = np.asarray(values)
    except ValueError:
        raise BadFileError("has rows of different lengths") from None
    return _cast(_reshape(array, info), info)


def _load(file: BinaryIO, names: list[str]) -> list[Array]:
    is_archive = file.read(4) in ZIP_SIGNATURES
    file.seek(0)
    if is_archive:
        with ZipFile(file) as archive:
            return _read_npz(archive, names)
    array = _read_npy(file)
    if len(names) > 1:
        raise BadFileError(
            f"holds one array, but the model takes {quoted(names)}. Give each as NAME=FILE, or all in one .npz."
        )
    return [array]


def _read_npz(archive: ZipFile, names: list[str]) -> list[Array]:
    if not all(member.endswith(".npy") for member in archive.namelist()):
        raise BadFileError("is a zip archive, but not an .npz: it holds more than arrays")
    held = [member.removesuffix(".npy") for member in archive.namelist()]
    keys = held if len(held) == len(names) == 1 else names
    if missing := [key for key in keys if key not in held]:
        raise BadFileError(f"has no array named {quoted(missing)}. It holds {quoted(held)}.")
    arrays = []
    for key in keys:
        with archive.open(f"{key}.npy") as member:
            arrays.append(_read_npy(member))
    return arrays


def _read_npy(file: IO[bytes]) -> Array:
    """Read one array, unless its header says that it holds Python objects."""
    version = npy.read_magic(file)
    read_header = npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0
    _, _, dtype = read_header(file)
    if dtype.hasobject:
        raise BadFileError("holds pickled objects, which are never loaded. Save an array of numbers.")
    file.seek(0)
    array: Array = npy.read_array(file, allow_pickle=False)
    return array


def _reshape(array: Array, info: TensorInfo) -> Array:
    """Restore the axes of size 1 that people leave out: the batch, or a grey picture's one channel."""
    if info.shape is None:
        return array
    as_saved_or_batched = (array.shape, (1, *array.shape))
    for shape in as_saved_or_batched:
        if admits(info.shape, shape):
            return array.reshape(shape)
    squeezed = [size for size in info.shape if size != 1]
    unit_axes = [axis for axis, size in enumerate(info.shape) if size == 1]
    for shape in as_saved_or_batched:
        if admits(squeezed, shape):
            return np.expand_dims(array.reshape(shape), unit_axes)
    if array.size == 1 and not info.shape:
        return array.reshape(())

    message = f'has shape {describe(array.shape)}, but input "{info.name}" takes {describe(info.shape)}.'
    if array.ndim >= 3:
        *batch, first, middle, last = array.shape
        for order, transposed in (("last", (last, first, middle)), ("first", (middle, last, first))):
            if admits(info.shape, (*(batch or [1]), *transposed)):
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
