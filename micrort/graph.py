"""The graph. Every operator has one result, so a node is both an operation and the tensor that it makes."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from micrort.dtypes import BOOL, Array, DType
from micrort.errors import LimitError, ModelError
from micrort.limits import MAX_LIST, check_rank
from micrort.shapes import Shape, ShapeError, Undecided, free

if TYPE_CHECKING:
    from micrort.ops.base import Op

MOST_ORIGINS = 64  # that a node remembers; without a bound, fusing a long chain would take quadratic time


class Origin(NamedTuple):
    """A node of the model file."""

    operator: str
    name: str

    def __str__(self) -> str:
        return f'{self.operator} "{self.name}"'


@dataclass(eq=False, repr=False, slots=True)
class Node:
    """A constant if it has `data`, the result of `op` if it has one, and otherwise an input of the graph."""

    dtype: DType
    known_shape: Shape | None = None
    op: Op | None = None
    inputs: tuple[Node, ...] = ()
    data: Array | None = None
    origins: tuple[Origin, ...] = ()  # several, once fused

    def __bool__(self) -> bool:
        return self is not ABSENT

    def __repr__(self) -> str:
        return f"<{self.op or ('input' if self.data is None else 'constant')} {self.dtype}{self.known_shape}>"

    @property
    def shape(self) -> Shape:
        if self.known_shape is None:
            raise Undecided
        return self.known_shape

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def value(self) -> Array:
        if self.data is None:
            raise Undecided
        return self.data

    @property
    def label(self) -> str:
        return str(self.origins[0]) if self.origins else "a node"

    def ints(self) -> list[int]:
        if self.value.dtype.kind not in "iu" and self.value.size:
            raise ModelError(f"expected integers, not {self.dtype}")
        if self.value.size > MAX_LIST:
            raise LimitError(f"a list of {self.size:,} numbers is over the limit of {MAX_LIST:,}")
        return self.value.ravel().tolist()

    def integer(self) -> int:
        self.item()
        return self.ints()[0]

    def item(self) -> Any:
        if self.value.size != 1:
            raise ShapeError(f"expected a single number, not shape {self.shape}")
        return self.value.item()

    def shape_of_rank(self, rank: int) -> Shape:
        if self.known_shape is None:
            check_rank(rank)
            return tuple(free() for _ in range(rank))
        if len(self.known_shape) != rank:
            raise ShapeError(f"expected {rank} dimensions, not shape {self.known_shape}")
        return self.known_shape

    def become(self, op: Op, *inputs: Node, absorbing: Iterable[Node] = ()) -> None:
        """Compute the same tensor another way."""
        self.op, self.inputs = op, inputs
        origins = dict.fromkeys(origin for node in (*absorbing, self) for origin in node.origins)
        self.origins = tuple(origins)[:MOST_ORIGINS]


ABSENT = Node(BOOL, (), data=np.zeros((), BOOL))  # an optional input that was left out; the only false node


def constant(value: Any, dtype: DType | type | None = None) -> Node:
    try:
        with np.errstate(over="ignore"):  # A float too large for a narrower type is infinite there.
            array = np.asarray(value, dtype)
    except (OverflowError, ValueError) as error:
        raise ModelError(f"{value!r:.60} does not fit in {np.dtype(dtype)}") from error
    return Node(array.dtype, array.shape, data=array)


def integers(values: Iterable[int]) -> Node:
    return constant([int(value) for value in values], np.int64)


@dataclass
class Graph:
    inputs: dict[str, Node]
    outputs: dict[str, Node]
    nodes: list[Node] = field(init=False)  # operations that the outputs need, each after its inputs

    def __post_init__(self) -> None:
        self.sort()

    def sort(self) -> None:
        """List the nodes anew after a rewrite. Depth first, so that a tensor is used soon after it is made."""
        self.nodes, seen = [], set()
        for output in self.outputs.values():
            stack = [(output, False)]
            while stack:
                node, ready = stack.pop()
                if ready:
                    self.nodes.append(node)
                elif node.op is not None and node not in seen:
                    seen.add(node)
                    stack.append((node, True))
                    stack.extend((source, False) for source in reversed(node.inputs))

    def uses(self) -> Counter[Node]:
        """How often each node is read, counting the graph's outputs."""
        return Counter([*self.outputs.values(), *(source for node in self.nodes for source in node.inputs)])
