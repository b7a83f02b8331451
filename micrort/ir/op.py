"""What an operator is, and the one way to apply it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, ClassVar

import numpy as np

from micrort.errors import LimitError, MicrortError
from micrort.ir.dim import Shape, Undecided, is_fixed, is_free, is_symbolic
from micrort.ir.dtypes import Array, DType, is_floating
from micrort.ir.expr import Expr
from micrort.ir.frozen import frozen
from micrort.ir.graph import Node, Value, of_sizes
from micrort.ir.limits import check_tensor, count_folded, count_node
from micrort.ir.quantization import QuantParams

Results = Value | Sequence[Value]  # a sequence, for an operator with several outputs

MAX_SYMBOLIC_SIZE = 64  # elements of a tensor of sizes that is worked out while planning
MAX_EXACT_FLOAT = 2**24


class Op:
    """An operator is data: a frozen dataclass with no callable field.

    Its methods take a named parameter for each input. One with several outputs overrides `dtypes` and `infer_all`.
    """

    keeps_axes: ClassVar[bool] = False  # each axis means in the result what it means in the inputs
    reads_image: ClassVar[bool] = False  # its first input and its result are channels-first
    reads_data: ClassVar[bool] = True  # or only its input's shape
    is_view: ClassVar[bool] = False  # its reference takes no memory, however large the result
    only_moves: ClassVar[bool] = False  # its reference only picks elements, and so takes expressions too
    is_branch: ClassVar[bool] = False  # its first input chooses among the others, which are needed only if chosen
    is_loop: ClassVar[bool] = False  # it owns a graph, which it runs again and again
    is_random: ClassVar[bool] = False  # its result is data, even if its inputs are constants
    static_inputs: ClassVar[Sequence[int]] = ()  # those whose elements must be known while planning

    @property
    def picks_nearest(self) -> bool:
        """Whether it resizes its first input by only repeating and dropping elements."""
        return False

    def dtype(self, *inputs: Value) -> DType:
        """Return the result's type, which is known even while its shape is not."""
        return inputs[0].dtype

    def infer(self, *inputs: Any, **_: Any) -> Shape:
        """Return the result's shape. Raise ShapeError if the inputs don't fit, or Undecided if it is too soon."""
        raise NotImplementedError

    def dtypes(self, *inputs: Value) -> Sequence[DType]:
        return (self.dtype(*inputs),)

    def infer_all(self, *inputs: Any, **_: Any) -> Sequence[Shape | None]:
        return (self.infer(*inputs),)

    def axes_from(self, position: int, source: Value) -> Sequence[int | None] | None:
        """Return the axis of an input that each of the result's runs along, unless `keeps_axes` says all there is."""
        return None

    def result_quant(self) -> QuantParams | None:
        """Return what the result's integers stand for, if the operator quantizes."""
        return None

    def simplify(self, *inputs: Any, **_: Any) -> Results | None:
        """Return a better way to get the result, if there is one."""
        return None

    def compute(self, *arrays: Any, **_: Any) -> Any:
        """Compute the result in NumPy, or a tuple of them, with None for an absent input. It is cast afterwards."""
        raise Undecided

    def compute_sizes(self, *arrays: Any, **_: Any) -> Any:
        """Compute the result from arrays of whole numbers, some of which are expressions, if that can be done."""
        if not self.only_moves:
            raise Undecided
        return self.compute(*arrays)

    def lower(self, *builder_outputs_and_inputs: Any, **_: Any) -> None:
        """Emit the steps that compute the outputs from the inputs, or bind the outputs to views."""
        raise NotImplementedError

    def offsets(self, *outputs_and_inputs: Any, **_: Any) -> dict[int, Shape]:
        """Return where in the result each input, by number, stands unchanged. It can be made right there."""
        return {}


class Composite(Op):
    """An operator that is spelled in others, and so needs no reference and no lowering.

    It is decomposed as soon as the sizes allow, and until then `infer` says what is known of its shape. But one that
    `stays_whole` waits for the pass `decompose_composites`, so that an earlier pass can see a GroupNorm as a GroupNorm.
    """

    stays_whole: ClassVar[bool] = False

    def infer(self, *inputs: Any, **_: Any) -> Shape:
        raise Undecided

    def decompose(self, *inputs: Any, **_: Any) -> Results:
        """Build the results from other operators. On meeting the unknown it is tried again later, so it is pure."""
        raise NotImplementedError


class ShapePreserving(Composite):
    """A composite whose result has the shape of its first input."""

    keeps_axes = True

    def infer(self, x: Value, *others: Any, **_: Any) -> Shape:
        return x.shape


@frozen
class Failure(Op):
    """Stands for a node that is wrong. In a branch, that matters only if the branch is taken."""

    error: MicrortError


def failure(error: MicrortError, dtype: DType) -> Value:
    """Make a value that raises this error if an output turns out to need it."""
    return Value(dtype, producer=Node(Failure(error), []))


def apply(op: Op, *inputs: Value) -> Value:
    """Apply an operator that has one output."""
    (result,) = apply_all(op, *inputs)
    return result


def apply_all(op: Op, *inputs: Value) -> Sequence[Value]:
    """Return the outputs of `op`: simplified, with their shapes if those are known, and folded if the inputs are."""
    count_node()
    if isinstance(op, Composite) and (not op.stays_whole or all(value.data is not None for value in inputs)):
        with suppress(Undecided):
            return decomposed(op, inputs)
    dtypes = op.dtypes(*inputs)
    shapes = inferred_shapes(op, inputs, dtypes)
    try:
        if not isinstance(op, Composite) and (results := _evaluated(op, inputs, dtypes, shapes)) is not None:
            return as_sequence(results)
    except Undecided:
        pass
    except MemoryError:
        raise LimitError("there is not enough memory to compute it") from None
    node, quant = Node(op, list(inputs), len(dtypes)), op.result_quant()
    return [Value(dtype, shapes[index], None, node, index, "", quant) for index, dtype in enumerate(dtypes)]


def apply_like(like: Value, op: Op, *inputs: Value) -> Value:
    """Apply an operator whose result is known to have another's type and shape, and not to fold. It saves inferring."""
    return Value(like.dtype, like.known_shape, None, Node(op, list(inputs)), quant=op.result_quant())


def as_sequence(results: Results) -> Sequence[Value]:
    return (results,) if isinstance(results, Value) else results


@np.errstate(all="ignore")
def decomposed(op: Composite, inputs: Sequence[Value]) -> Sequence[Value]:
    try:
        return as_sequence(op.decompose(*inputs))
    except MemoryError:
        raise LimitError("there is not enough memory to compute it") from None


def inferred_shapes(op: Op, inputs: Sequence[Value], dtypes: Sequence[DType]) -> Sequence[Shape | None]:
    """Return the shape of each output, or None while it is undecided."""
    try:
        shapes = op.infer_all(*inputs)
    except Undecided:
        return [None] * len(dtypes)
    checked: list[Shape | None] = []
    for shape, dtype in zip(shapes, dtypes):
        check_tensor(shape or (), dtype.itemsize)
        checked.append(_settled(shape) if shape and Expr in map(type, shape) else shape)
    return checked


def _settled(shape: Shape) -> Shape:
    """Make each dimension a number, or an expression that is guarded to be positive. Empty tensors lower otherwise."""
    return tuple(size if is_free(size) or (size > 0 and is_symbolic(size)) else int(size) for size in shape)


@np.errstate(all="ignore")
def _evaluated(
    op: Op, inputs: Sequence[Value], dtypes: Sequence[DType], shapes: Sequence[Shape | None]
) -> Results | None:
    """Return the results if they can be had without a node for this operator."""
    if (simpler := op.simplify(*inputs)) is not None:
        return simpler
    for value in inputs:
        if value.data is None and value.symbolic is None:
            return None
    if any(Expr in map(type, shape or ()) for shape in shapes):
        return None
    if all(value.data is not None for value in inputs):
        return _folded(op, inputs, dtypes, shapes)
    return _folded_sizes(op, inputs, dtypes[0], shapes[0] or ()) if len(dtypes) == 1 and is_fixed(shapes[0]) else None


def _folded_sizes(op: Op, inputs: Sequence[Value], dtype: DType, shape: Shape) -> Value | None:
    """Work out a small tensor of sizes. Floats must be small enough to be exact, and not negative.

    An integer can't hold the sign of a zero, which takes a negative number to make.
    """
    if max(math.prod(shape), *(value.size for value in inputs)) > MAX_SYMBOLIC_SIZE:
        return None
    sizes = np.array(op.compute_sizes(*(whole_numbers(value) if value else None for value in inputs)), object)
    if is_floating(dtype) and not all(0 <= size <= MAX_EXACT_FLOAT for size in sizes.flat):
        return None
    return of_sizes(sizes, dtype)


def whole_numbers(value: Value) -> Array:
    """Return a known value's elements as integers or expressions. Negative or fractional floats are undecided."""
    if value.symbolic is not None or not is_floating(value.dtype):
        return value.elements
    if not (np.abs(value.array) <= MAX_EXACT_FLOAT).all() or (value.array % 1).any() or np.signbit(value.array).any():
        raise Undecided
    return value.array.astype(np.int64)


def _folded(op: Op, inputs: Sequence[Value], dtypes: Sequence[DType], shapes: Sequence[Shape | None]) -> list[Value]:
    arrays = [value.data if value else None for value in inputs]
    results = [Value(dtype, shape) for dtype, shape in zip(dtypes, shapes)]
    sized = [value for value in results if is_fixed(value.known_shape)]
    if not op.is_view:
        # A broadcast input has cost nothing so far, but NumPy may now write it out.
        spread = sum(array.nbytes for array in arrays if array is not None and 0 in array.strides)
        count_folded(spread + sum(value.size * value.dtype.itemsize for value in sized))
    if len(sized) == len(results) and not op.is_loop and not any(value.size for value in sized):
        return [Value(value.dtype, value.shape, np.empty(value.shape, value.dtype)) for value in results]
    computed = op.compute(*arrays)
    for value, elements in zip(results, computed if len(results) > 1 else [computed]):
        value.data = np.asarray(elements).astype(value.dtype, copy=False)
        value.known_shape = value.data.shape
    return results
