"""ONNX's tensors and element types, as NumPy's."""

from __future__ import annotations

import math
import os
from pathlib import Path

import numpy as np

from micrort.dtypes import Array, DType, dtype_named, is_half
from micrort.errors import ModelError, UnsupportedError
from micrort.frontend.protos import Message, messages

# By ONNX's number: the type, and the field that holds its values when they aren't raw bytes.
TYPES = {
    1: ("float32", "float_data"),
    2: ("uint8", "int32_data"),
    3: ("int8", "int32_data"),
    4: ("uint16", "int32_data"),
    5: ("int16", "int32_data"),
    6: ("int32", "int32_data"),
    7: ("int64", "int64_data"),
    9: ("bool", "int32_data"),
    10: ("float16", "int32_data"),
    11: ("float64", "double_data"),
    12: ("uint32", "uint64_data"),
    13: ("uint64", "uint64_data"),
    16: ("bfloat16", "int32_data"),
}
EXTERNAL = 1


def element_type(number: int) -> DType:
    if number in TYPES:
        return dtype_named(TYPES[number][0])
    known = messages().TensorProto.DataType
    if number <= 0:
        raise ModelError("an element type is not set")
    raise UnsupportedError(f"type {known.Name(number).lower() if number in known.values() else number}")


def read_tensor(tensor: Message, folder: Path | None) -> Array:
    dtype, shape = element_type(tensor.data_type), tuple(tensor.dims)
    if any(size < 0 for size in shape) or len(shape) > 32:
        raise ModelError(f'tensor "{tensor.name}" has shape {shape}')
    size = math.prod(shape) * dtype.itemsize
    if tensor.data_location == EXTERNAL:
        raw = _external_bytes(tensor, folder, size)
    elif tensor.HasField("raw_data"):
        raw = tensor.raw_data
    else:
        listed = np.array(getattr(tensor, TYPES[tensor.data_type][1]))
        raw = listed.astype(np.uint16 if is_half(dtype) else dtype).tobytes()
    if len(raw) != size:
        raise ModelError(f'tensor "{tensor.name}" holds {len(raw)} bytes, but {dtype}{list(shape)} takes {size}')
    return np.frombuffer(raw, dtype).reshape(shape)


def _external_bytes(tensor: Message, folder: Path | None, size: int) -> bytes:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location, offset = entries.get("location", ""), entries.get("offset", "0")
    what = f'the data of tensor "{tensor.name}"'
    if folder is None:
        raise ModelError(f'{what} is in another file, "{location}": load the model by its path')
    if "\0" in location or not offset.isdecimal() or not _belongs_to(folder, folder / location):
        raise ModelError(f'{what} is said to be at "{location}", offset {offset}, outside the model\'s folder')
    try:
        with (folder / location).open("rb") as file:
            if int(offset) + size > os.fstat(file.fileno()).st_size:
                raise ModelError(f"{what} is cut short: {folder / location} is truncated")
            file.seek(int(offset))
            return bytes(file.read(size))
    except OSError as error:
        raise ModelError(f"{what} should be in {folder / location}, beside the model: {error.strerror}") from error


def _belongs_to(folder: Path, path: Path) -> bool:
    """In the folder, or linked from it to the blobs of the Hugging Face cache that the folder is a snapshot in."""
    real, home = Path(os.path.realpath(path)), Path(os.path.realpath(folder))
    if real.is_relative_to(home):
        return True
    blobs = [parent.parent / "blobs" for parent in home.parents if parent.name == "snapshots"]
    return real.parent in blobs and Path(os.path.realpath(path.parent)).is_relative_to(home)
