"""ONNX's tensors and element types, as NumPy's."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from micrort.errors import ModelError, UnsupportedError
from micrort.frontend.protos import Message, messages
from micrort.frontend.skimming import read_skipped, skipped_place
from micrort.ir.dim import Shape
from micrort.ir.dtypes import Array, DType, dtype_named, is_half, name_of
from micrort.ir.limits import check_rank, check_tensor, count_folded, count_stored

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
    21: ("uint4", "int32_data"),
    22: ("int4", "int32_data"),
}
FOUR_BIT_TYPES = ("uint4", "int4")  # A file holds two to a byte, and an array one.
EXTERNAL = 1  # a tensor's data_location


def type_named(name: str) -> DType:
    """Return the type of this name. The 4-bit ones come from ml_dtypes, which is imported only for them."""
    if name not in FOUR_BIT_TYPES:
        return dtype_named(name)
    import ml_dtypes

    dtype: DType = np.dtype(getattr(ml_dtypes, name))
    return dtype


@cache
def element_type(number: int) -> DType:
    """Return the type that ONNX gives this number."""
    if number in TYPES:
        return type_named(TYPES[number][0])
    known = messages().TensorProto.DataType
    if number <= 0:
        raise ModelError("an element type is not set")
    raise UnsupportedError(f"type {known.Name(number).lower() if number in known.values() else number}")


def read_tensor(tensor: Message, folder: str | None) -> Array:
    """Read a TensorProto or a SparseTensorProto. Its external data, if it has any, is in `folder`."""
    if tensor.DESCRIPTOR.name == "SparseTensorProto":
        return _densified(tensor, folder)
    dtype, shape = _type_and_shape(tensor, tensor.dims[:])
    count, is_four_bit = math.prod(shape), name_of(dtype) in FOUR_BIT_TYPES
    size = (count + 1) // 2 if is_four_bit else count * dtype.itemsize
    if tensor.data_location == EXTERNAL:
        from micrort.frontend.external import external_bytes

        raw: bytes | Array = external_bytes(tensor, folder, size)
    else:
        raw = _own_bytes(tensor, dtype)
        if len(raw) != size:
            raise ModelError(f'tensor "{tensor.name}" holds {len(raw)} bytes, but {dtype}{list(shape)} takes {size}')
        count_stored(size)
    check_tensor(shape, dtype.itemsize)
    if is_four_bit:
        return _nibbles(np.frombuffer(raw, np.uint8))[:count].view(dtype).reshape(shape)
    return np.asarray(np.ndarray(shape, np.uint8, raw) != 0) if dtype.kind == "b" else np.ndarray(shape, dtype, raw)


def _own_bytes(tensor: Message, dtype: DType) -> bytes | Array:
    """Return the bytes of a tensor whose data is in the model's own file."""
    if tensor.HasField("raw_data"):
        raw: bytes = tensor.raw_data
        return read_skipped(*place) if not raw and (place := skipped_place(tensor)) else raw
    listed = np.array(getattr(tensor, TYPES[tensor.data_type][1]))
    held = np.uint8 if name_of(dtype) in FOUR_BIT_TYPES else np.uint16 if is_half(dtype) else dtype
    return listed.astype(held, copy=False).tobytes()


def _nibbles(pairs: Array) -> Array:
    """Give each half of a byte a byte of its own, the low half first."""
    nibbles = np.empty(2 * len(pairs), np.uint8)
    np.bitwise_and(pairs, 0x0F, out=nibbles[0::2])
    np.right_shift(pairs, 4, out=nibbles[1::2])
    return nibbles


def _type_and_shape(tensor: Message, dims: Sequence[int]) -> tuple[DType, Shape]:
    number, shape = tensor.data_type, tuple(dims)
    check_rank(len(shape))
    if number <= 0 or (shape and min(shape) < 0):
        raise ModelError(f'tensor "{tensor.name}" has type {number} and shape {shape}')
    return element_type(number), shape


def _densified(sparse: Message, folder: str | None) -> Array:
    """Expand a sparse tensor, whose indices count through the flattened tensor or are rows of coordinates."""
    dtype, shape = _type_and_shape(sparse.values, sparse.dims)
    values, indices = read_tensor(sparse.values, folder), read_tensor(sparse.indices, folder)
    check_tensor(shape, dtype.itemsize)
    count_folded(math.prod(shape) * dtype.itemsize)
    extents = shape if indices.ndim == 2 else (math.prod(shape),)
    rows = indices[:, None] if indices.ndim == 1 else indices
    has_row_for_each_value = values.ndim == 1 and rows.shape == (len(values), len(extents))
    fits = indices.dtype.kind == "i" and extents and has_row_for_each_value
    if not fits or (rows < 0).any() or (rows >= extents).any():
        raise ModelError(f'the indices of sparse tensor "{sparse.values.name}" don\'t fit its values and its shape')
    dense = np.zeros(extents, dtype)
    dense[tuple(rows.T)] = values
    return dense.reshape(shape)
