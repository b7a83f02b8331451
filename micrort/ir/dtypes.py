"""Element types. bfloat16 comes from ml_dtypes, which is slow to import, so it is named only on demand."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]
DType = np.dtype[Any]

BOOL = np.dtype(np.bool_)
INT8 = np.dtype(np.int8)
UINT8 = np.dtype(np.uint8)
INT32 = np.dtype(np.int32)
INT64 = np.dtype(np.int64)
UINT64 = np.dtype(np.uint64)
FLOAT32 = np.dtype(np.float32)
FLOAT64 = np.dtype(np.float64)

INT8_SHIFT = 128  # from an int8 value to the uint8 that stands for the same number

FLOAT_NAMES = ("float32", "float64", "float16", "bfloat16")
INTEGER_NAMES = ("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64")
RUNNABLE = (*FLOAT_NAMES, *INTEGER_NAMES, "bool")


def dtype_named(name: str) -> DType:
    if name == "bfloat16":
        import ml_dtypes

        bfloat16: DType = np.dtype(ml_dtypes.bfloat16)
        return bfloat16
    return np.dtype(name)


@cache
def name_of(dtype: DType) -> str:
    """Return a type's name, which NumPy would work out anew each time."""
    return dtype.name


@cache
def is_half(dtype: DType) -> bool:
    return name_of(dtype) in ("float16", "bfloat16")


@cache
def is_floating(dtype: DType) -> bool:
    return dtype.kind == "f" or is_half(dtype)


def is_8_bit(dtype: DType) -> bool:
    return dtype in (INT8, UINT8)


def widened(array: Array) -> Array:
    """Convert to what the reference computes in: float64 for any float, and integers as they are."""
    return array.astype(np.float64) if is_floating(array.dtype) else array
