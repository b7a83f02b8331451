"""What an operator is, and the one way to apply it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from micrort.dtypes import DType
from micrort.errors import LimitError, MicrortError
from micrort.graph import Node, Origin
from micrort.limits import check_tensor, count_folded, count_node
from micrort.shapes import Shape, Undecided, is_fixed


class Op:
    """Subclasses are frozen dataclasses, and give these methods named parameters, one for each input."""

    keeps_axes: ClassVar[bool] = False  # each axis means in the result what it means in the inputs
    reads_image: ClassVar[bool] = False  # its first input and its result are channels-first
    reads_data: ClassVar[bool] = True  # or only its input's shape
    is_view: ClassVar[bool] = False  # its reference takes no memory, however large the result
    shapes_by_data: ClassVar[bool] = False  # its result's shape depends on data, so it cannot be planned

    @property
    def static_inputs(self) -> Sequence[int]:
        """The inputs whose values must be known while planning."""
        return ()

    def simplify(self, *inputs: Any, **_: Any) -> Node | None:
        """A better way to get the result, if there is one."""
        return None

    def dtype(self, *inputs: Node) -> DType:
        return inputs[0].dtype

    def shape(self, *inputs: Any, **_: Any) -> Shape:
        """The shape rule, from nodes. It raises ShapeError if they don't fit."""
        raise NotImplementedError

    def compute(self, *arrays: Any, **_: Any) -> Any:
        """The NumPy reference, with None for an absent input. The result is cast to the operator's type."""
        raise Undecided

    def lower(self, *builder_result_and_inputs: Any, **_: Any) -> None:
        """Emit the steps that compute the result's node from the inputs' nodes, or bind it to a view."""
        raise NotImplementedError

    def offsets(self, node: Node) -> dict[int, Shape]:
        """Where in the result each input, by number, stands unchanged. It can be made right there."""
        return {}


def apply(op: Op, *inputs: Node) -> Node:
    """The node for `op` on these inputs: simplified, with its shape if that is known, and folded if they are."""
    count_node()
    node = Node(op.dtype(*inputs), None, op, inputs)
    try:
        node.known_shape = op.shape(*inputs)
        check_tensor(node.known_shape, node.dtype.itemsize)
    except Undecided:
        pass
    try:
        with np.errstate(all="ignore"):
            if (simpler := op.simplify(*inputs)) is not None:
                return simpler
            for source in inputs:
                if source.data is None:
                    return node
            return _folded(op, node)
    except Undecided:
        return node
    except MemoryError:
        raise LimitError("there is not enough memory to compute it") from None


def _folded(op: Op, node: Node) -> Node:
    arrays = [source.data if source else None for source in node.inputs]
    if not op.is_view:
        # A broadcast input has cost nothing so far, but NumPy may now write it out.
        spread = sum(array.nbytes for array in arrays if array is not None and 0 in array.strides)
        count_folded(spread + (node.size * node.dtype.itemsize if is_fixed(node.known_shape) else 0))
    if is_fixed(node.known_shape) and not node.size:
        return Node(node.dtype, node.shape, data=np.empty(node.shape, node.dtype))
    array = np.asarray(op.compute(*arrays))
    return Node(node.dtype, array.shape, data=array.astype(node.dtype, copy=False))


def credit(result: Node, origins: tuple[Origin, ...]) -> None:
    """Record where the nodes just made for a result came from."""
    stack = [result]
    while stack:
        node = stack.pop()
        if node.op is not None and not node.origins:
            node.origins = origins
            stack.extend(node.inputs if origins else ())


@dataclass(frozen=True)
class Composite(Op):
    """An operator that is spelled out in others, as soon as `expand` can run without meeting the unknown."""

    expand: Callable[..., Node]
    static: Sequence[int] = ()
    result_type: DType | None = None
    keeps_shape: bool = False

    keeps_axes = property(lambda self: self.keeps_shape)

    @property
    def static_inputs(self) -> Sequence[int]:
        return self.static

    def simplify(self, *inputs: Node) -> Node:
        return self.expand(*inputs)

    def dtype(self, *inputs: Node) -> DType:
        return self.result_type or inputs[0].dtype

    def shape(self, *inputs: Node) -> Shape:
        if self.keeps_shape:
            return inputs[0].shape
        raise Undecided


def compose(expand: Callable[..., Node], *inputs: Node, **options: Any) -> Node:
    return apply(Composite(expand, **options), *inputs)


@dataclass(frozen=True)
class Failure(Op):
    """Stands for a node that is wrong. In a branch, that matters only if the branch is taken."""

    kind: type[MicrortError]
    message: str


def failure(error: MicrortError, dtype: DType, origin: Origin | None = None) -> Node:
    return Node(dtype, op=Failure(type(error), f"{origin}: {error}" if origin else str(error)))
