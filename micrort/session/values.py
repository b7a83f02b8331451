"""`OrtValue` and `IOBinding`. On the CPU, a value is a NumPy array, and to bind an output is to pass it as `out=`."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Collection, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from micrort.errors import InputError, MicrortError
from micrort.frontend.tensors import TYPES, element_type
from micrort.ir.dtypes import Array, DType
from micrort.runtime.signature import check_names

ONNX_TYPE_NAMES = {"float32": "float", "float64": "double"}
TYPE_NUMBERS = {name: number for number, (name, _) in TYPES.items()}


def tensor_type(name: str) -> str:
    """Return the type that NumPy gives this name as ONNX Runtime spells it, such as "tensor(float)"."""
    return f"tensor({ONNX_TYPE_NAMES.get(name, name)})"


class OrtValue:
    """A tensor that shares its memory with a NumPy array."""

    def __init__(self, array: Array) -> None:
        if not isinstance(array, np.ndarray):
            raise InputError(f"an OrtValue is made from a NumPy array, not {type(array).__name__}")
        _dtype_of(array.dtype)
        self._array = np.require(array, requirements=["C", "E"])

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: Array, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> OrtValue:
        _check_device(device_type)
        return cls(numpy_obj)

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: Array, onnx_element_type: int) -> OrtValue:
        """Take an array's bits as those of another type of the same size, such as bfloat16."""
        array, dtype = cls(data).numpy(), _dtype_of(onnx_element_type)
        if array.itemsize != dtype.itemsize:
            raise InputError(f"an array of {array.dtype} cannot be viewed as {dtype}")
        return cls(array.view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls, shape: Sequence[int], element_type: Any, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> OrtValue:
        _check_device(device_type)
        return cls(np.zeros(_shape_of(shape), _dtype_of(element_type)))

    @classmethod
    def from_dlpack(cls, data: Any) -> OrtValue:
        return cls(np.from_dlpack(data))

    def numpy(self) -> Array:
        return self._array

    def update_inplace(self, data: Array | OrtValue) -> None:
        """Copy in as many elements as it has, of its own type."""
        array = np.asarray(data)
        if array.dtype != self._array.dtype or array.size != self._array.size:
            raise InputError(f"{self!r} cannot be updated from {array.dtype}{list(array.shape)}")
        self._array[...] = array.reshape(self._array.shape)

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def data_type(self) -> str:
        return tensor_type(self._array.dtype.name)

    def element_type(self) -> int:
        return TYPE_NUMBERS[self._array.dtype.name]

    def data_ptr(self) -> int:
        return self._array.ctypes.data

    def tensor_size_in_bytes(self) -> int:
        return self._array.nbytes

    def device_name(self) -> str:
        return "cpu"

    def has_value(self) -> bool:
        return True

    def is_tensor(self) -> bool:
        return True

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return False

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._array, dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._array.__dlpack_device__()

    def __repr__(self) -> str:
        return f"<micrort.OrtValue {self._array.dtype}{self.shape()}>"


class IOBinding:
    """The inputs and outputs of runs to come. What is bound is not copied, so each run sees it as it is then."""

    def __init__(self, session: Any) -> None:
        inputs = (*session.get_inputs(), *session.get_overridable_initializers())
        self._input_names: Collection[str] = [arg.name for arg in inputs]
        self._output_names: Collection[str] = [arg.name for arg in session.get_outputs()]
        self.feeds: dict[str, Array] = {}
        self.targets: dict[str, Array | None] = {}  # None for an output that each run makes anew
        self.results: dict[str, Array] = {}  # of the latest run

    def bind_cpu_input(self, name: str, arr_on_cpu: Array) -> None:
        self.bind_ortvalue_input(name, OrtValue(arr_on_cpu))

    def bind_input(
        self, name: str, device_type: str, device_id: int, element_type: Any, shape: Sequence[int], buffer_ptr: int
    ) -> None:
        """Bind memory by its address. The caller keeps that memory alive."""
        _check_device(device_type)
        self.bind_cpu_input(name, _array_at(buffer_ptr, shape, element_type))

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        check_names([name], self._input_names, "input")
        self.feeds[name] = _array_of(ortvalue)

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Ask for an output, in the memory at an address or else in a new array."""
        _check_device(device_type)
        self._bind_output(name, None if buffer_ptr is None else _array_at(buffer_ptr, shape, element_type))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._bind_output(name, _array_of(ortvalue))

    def get_outputs(self) -> list[OrtValue]:
        """Return the outputs in the order in which they were bound."""
        values = []
        for name, target in self.targets.items():
            if (array := self.results.get(name, target)) is None:
                raise MicrortError(f'output "{name}" has no value until run_with_iobinding has been called')
            values.append(OrtValue(array))
        return values

    def copy_outputs_to_cpu(self) -> list[Array]:
        return [value.numpy().copy() for value in self.get_outputs()]

    def clear_binding_inputs(self) -> None:
        self.feeds = {}

    def clear_binding_outputs(self) -> None:
        self.targets, self.results = {}, {}

    def synchronize_inputs(self) -> None:
        """Do nothing, since there is no device to wait for."""

    def synchronize_outputs(self) -> None:
        """Do nothing, since there is no device to wait for."""

    def _bind_output(self, name: str, target: Array | None) -> None:
        check_names([name], self._output_names, "output")
        self.targets[name] = target
        self.results.pop(name, None)


def _array_of(value: OrtValue) -> Array:
    if not isinstance(value, OrtValue):
        raise InputError(f"expected an OrtValue, not {type(value).__name__}")
    return value.numpy()


def _check_device(device_type: str) -> None:
    if str(device_type).lower() != "cpu":
        raise InputError(f'micrort runs on the CPU, so the device must be "cpu", not {device_type!r}')


def _dtype_of(given: Any) -> DType:
    """Return a type that is given as NumPy's, or by ONNX's number."""
    if isinstance(given, Integral) and int(given) in TYPES:
        return element_type(int(given))
    try:
        if given is not None and (dtype := np.dtype(given)).name in TYPE_NUMBERS:
            return dtype  # type: ignore[no-any-return]
    except (TypeError, ValueError):
        pass
    raise InputError(f"{given!r} is not a type of tensor that micrort has")


def _shape_of(shape: Any) -> tuple[int, ...]:
    is_list = isinstance(shape, Sequence) or (isinstance(shape, np.ndarray) and shape.ndim == 1)
    if not is_list or not all(isinstance(size, Integral) and int(size) >= 0 for size in shape):
        raise InputError(f"a shape is a list of whole numbers, not {shape!r}")
    return tuple(map(int, shape))


def _array_at(address: int, shape: Any, given_type: Any) -> Array:
    sizes, dtype = _shape_of(shape), _dtype_of(given_type)
    if not math.prod(sizes):
        return np.empty(sizes, dtype)
    if not isinstance(address, Integral) or address <= 0:
        raise InputError(f"buffer_ptr must be an address, not {address!r}")
    memory = (ctypes.c_byte * (math.prod(sizes) * dtype.itemsize)).from_address(int(address))
    return np.frombuffer(memory, dtype).reshape(sizes)
