"""The graph: values, which are tensors, and nodes, which are operators applied to values.

Ownership points from the outputs to the inputs. A value holds its producer and a node its inputs, but a node holds its
outputs only weakly. So a graph has no cycles, and a weight is freed the moment that nothing needs it.
"""

from __future__ import annotations

import math
import weakref
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from micrort.errors import LimitError, ModelError, Origin
from micrort.ir.dim import Shape, ShapeError, Undecided, example, free, is_symbolic
from micrort.ir.dtypes import BOOL, FLOAT32, INT32, INT64, Array, DType
from micrort.ir.expr import Expr
from micrort.ir.limits import MAX_LIST, check_rank
from micrort.ir.quantization import QuantParams

if TYPE_CHECKING:
    from micrort.ir.op import Op

MAX_ORIGINS = 64  # that a node remembers; without a bound, fusing a long chain would take quadratic time
SIZE_TYPES = (INT64, INT32, FLOAT32, np.dtype(np.float64))  # in which a value may hold expressions


class _WeaklyHeld:
    __slots__ = ("__weakref__",)


@dataclass(eq=False, repr=False, slots=True)
class Value(_WeaklyHeld):
    """A tensor: a constant if it has `data`, a node's output if it has a `producer`, and otherwise a graph's input.

    While a template is made, a small tensor that holds sizes has `symbolic` elements instead.
    """

    dtype: DType
    known_shape: Shape | None = None  # None while even its rank is unknown
    data: Array | None = None
    producer: Node | None = None
    index: int = 0  # among its producer's outputs
    name: str = ""  # in the model file, if it is there
    quant: QuantParams | None = None  # what its integers stand for, if that is known
    dequantized_from: Value | None = None  # the integers that a float constant was stored as
    symbolic: Array | None = None  # of objects: ints, and at least one Expr

    def __post_init__(self) -> None:
        if self.producer is not None:
            self.producer.adopt(self)

    def __bool__(self) -> bool:
        return self is not ABSENT

    def __repr__(self) -> str:
        maker = self.op or ("input" if self.data is None else "constant")
        return f"<{self.name or 'value'}: {self.dtype}{self.known_shape} from {maker}>"

    def __reduce__(self) -> str | tuple[Any, ...]:
        return (Value, tuple(getattr(self, name) for name in self.__dataclass_fields__)) if self else "ABSENT"

    @property
    def op(self) -> Op | None:
        """The operator that makes it."""
        return None if self.producer is None else self.producer.op

    @property
    def inputs(self) -> Sequence[Value]:
        """The values that it is made from."""
        return () if self.producer is None else self.producer.inputs

    @property
    def shape(self) -> Shape:
        if self.known_shape is None:
            raise Undecided
        return self.known_shape

    @property
    def rank(self) -> int:
        if self.known_shape is None:
            raise Undecided
        return len(self.known_shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape) if self.data is None else self.data.size

    @property
    def array(self) -> Array:
        """Its elements, which are undecided unless it is a constant."""
        if self.data is None:
            raise Undecided
        return self.data

    @property
    def is_known(self) -> bool:
        """Whether its elements are known while planning, as numbers or as expressions."""
        return self.data is not None or self.symbolic is not None

    @property
    def elements(self) -> Array:
        """Its numbers or expressions, which are undecided unless it is known."""
        return self.array if self.symbolic is None else self.symbolic

    def ints(self) -> list[int]:
        """Return a known value's elements as a flat list of integers."""
        elements = self.elements
        if elements.size and self.dtype.kind not in "iu":
            raise ModelError(f"expected integers, not {self.dtype}")
        if elements.size > MAX_LIST:
            raise LimitError(f"a list of {self.size:,} numbers is over the limit of {MAX_LIST:,}")
        return elements.ravel().tolist()

    def item(self) -> Any:
        """Return a known value's only element."""
        if self.elements.size != 1:
            raise ShapeError(f"expected a single number, not shape {self.shape}")
        return self.elements.item()

    def integer(self) -> int:
        """Return a known value's only element, which must be an integer."""
        self.item()
        return self.ints()[0]

    def shape_of_rank(self, rank: int) -> Shape:
        """Return its shape, which must have this rank. If the rank is unknown, so are all the dimensions."""
        if self.known_shape is None:
            check_rank(rank)
            return tuple(free() for _ in range(rank))
        if len(self.known_shape) != rank:
            raise ShapeError(f"expected {rank} dimensions, not shape {self.known_shape}")
        return self.known_shape


@dataclass(eq=False, repr=False, slots=True)
class Node:
    """An operator with its inputs and outputs. `apply` makes one, and only a `Rewriter` changes its inputs."""

    op: Op
    inputs: list[Value]
    output_count: int = 1
    origins: tuple[Origin, ...] = ()  # the nodes of the file that it stands for; several, once they are fused
    _outputs: dict[int, weakref.ref[Value]] = field(init=False, default_factory=dict)

    def __repr__(self) -> str:
        return f"<node {self.op}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Node, (self.op, self.inputs, self.output_count, self.origins)

    def adopt(self, output: Value) -> None:
        self._outputs[output.index] = weakref.ref(output)

    @property
    def outputs(self) -> list[Value]:
        """Its outputs in order. One that nothing reads may have fallen away, and is then ABSENT."""
        if self.output_count == 1:
            return [ABSENT if (only := self._outputs[0]()) is None else only]
        outputs = [ABSENT] * self.output_count
        for index, reference in self._outputs.items():
            if (value := reference()) is not None:
                outputs[index] = value
        return outputs

    @property
    def output(self) -> Value:
        """The output of a node that has only one."""
        (value,) = self.outputs
        return value

    @property
    def origin(self) -> Origin | None:
        """The node of the file that errors name."""
        return self.origins[0] if self.origins else None


ABSENT = Value(BOOL, (), np.zeros((), BOOL))  # an optional input that was left out; the only false value


def constant(elements: Any, dtype: DType | type | None = None) -> Value:
    """Make a constant of anything that NumPy can make an array of, or a value that holds one size."""
    if isinstance(elements, Expr):
        return of_sizes(elements, np.dtype(dtype or INT64))
    if dtype is None:
        array = np.asarray(elements)
        return Value(array.dtype, array.shape, array)
    try:
        with np.errstate(over="ignore"):  # A float too large for a narrower type is infinite there.
            return constant(np.asarray(elements, dtype))
    except (OverflowError, ValueError) as error:
        raise ModelError(f"{elements!r:.60} does not fit in {np.dtype(dtype)}") from error


def of_sizes(elements: Any, dtype: DType) -> Value:
    """Make a value of sizes, or an ordinary constant if none is an expression. Sizes that overflow stay undecided."""
    sizes = np.array(elements, object)
    if not all(_fits(example(size), INT64) for size in sizes.flat):  # The engine checks it for other inputs.
        raise Undecided
    if not any(map(is_symbolic, sizes.flat)):
        return constant(np.array(list(map(int, sizes.flat)), INT64).astype(dtype).reshape(sizes.shape))
    if dtype not in SIZE_TYPES or (dtype == INT32 and not all(_fits(size, INT32) for size in sizes.flat)):
        raise Undecided
    return Value(dtype, sizes.shape, symbolic=sizes)


def _fits(size: int, dtype: DType) -> bool:
    bound = 1 << 8 * dtype.itemsize - 1
    return bool(-bound <= size <= bound - 1)


def integers(numbers: Iterable[int]) -> Value:
    """Make a list of int64, as ONNX gives sizes and axes."""
    sizes = list(numbers)
    return of_sizes(sizes, INT64) if Expr in map(type, sizes) else _int64s(sizes)


def _int64s(numbers: list[int]) -> Value:
    try:
        return Value(INT64, (len(numbers),), np.array(list(map(int, numbers)), INT64))
    except OverflowError as error:
        raise ModelError(f"{numbers!r:.60} does not fit in int64") from error


def origins_of(values: Iterable[Value]) -> tuple[Origin, ...]:
    """Return the nodes of the file that these values' producers stand for, each once."""
    origins = (origin for value in values if value.producer is not None for origin in value.producer.origins)
    return tuple(dict.fromkeys(origins))[:MAX_ORIGINS]


def set_origins(result: Value, origins: tuple[Origin, ...]) -> None:
    """Record which nodes of the file the nodes just made for a result stand for."""
    stack = [result] if origins else []
    while stack:
        node = stack.pop().producer
        if node is not None and not node.origins:
            node.origins = origins
            stack.extend(node.inputs)


def sorted_nodes(results: Iterable[Value], known: Iterable[Node | None]) -> list[Node]:
    """List the other nodes that the results need, depth first, so that a tensor is used soon after it is made."""
    nodes, seen = [], set(known)
    seen.add(None)
    stack: list[tuple[Node | None, Iterator[Value]]] = [(None, iter(results))]
    while stack:
        for value in stack[-1][1]:
            if (node := value.producer) not in seen:
                assert node is not None
                seen.add(node)
                stack.append((node, iter(node.inputs)))
                break
        else:
            if done := stack.pop()[0]:
                nodes.append(done)
    return nodes


@dataclass(eq=False, repr=False)
class Graph:
    inputs: dict[str, Value]
    outputs: dict[str, Value]
    nodes: list[Node] = field(init=False)  # those that the outputs need, each after the producers of its inputs

    def __post_init__(self) -> None:
        self.sort()

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled_graph, (self.nodes, self.inputs, self.outputs)

    def sort(self) -> None:
        self.nodes = sorted_nodes(self.outputs.values(), {value.producer for value in self.inputs.values()})

    def reads(self) -> Iterator[Value]:
        """Yield each value once for every time that a node, or the graph's caller, reads it."""
        yield from self.outputs.values()
        for node in self.nodes:
            yield from node.inputs


def _unpickled_graph(nodes: list[Node], inputs: dict[str, Value], outputs: dict[str, Value]) -> Graph:
    """Rebuild a graph. The nodes come first and in order only so that pickle follows no long chain by recursion."""
    return Graph(inputs, outputs)
