"""Finds how the free dimensions of a graph follow from those of its inputs.

At load, a shape rule gives a new free dimension wherever it does arithmetic on one, so even the batch is lost at the
first Reshape. A trace would tell more, but it needs an example, costs a compilation, and holds only under its guards.
So this follows the few operators through which a size usually passes. What it can't follow gets a symbol of its own.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence

from micrort.host.tuples import NamedTuple
from micrort.ir.dim import DeclaredDim, DeclaredShape, is_free
from micrort.ir.graph import Graph, Value
from micrort.ir.window import Window
from micrort.ops.math.elementwise import Binary, Cast, Elementwise
from micrort.ops.nn.conv import Conv
from micrort.ops.nn.matmul import MatMul
from micrort.ops.nn.pool import Pool
from micrort.ops.nn.resize import Resize
from micrort.ops.tensor.constants import Range, ShapeOf
from micrort.ops.tensor.indexing import Gather
from micrort.ops.tensor.movement import Concat
from micrort.ops.tensor.pad import Pad
from micrort.ops.tensor.reshaping import Flatten, Reshape, Reshaping
from micrort.ops.tensor.views import AxisSlice, Slice

MAX_DEPTH = 32  # of the nodes between a Shape and the size that is taken from it
MAX_SYMBOLS = 16  # in one product
MAX_NUMBER = 2**31 - 1  # Exporters write this, or more, for the end of an axis.


class Size(NamedTuple):
    """factor · the product of the symbols + offset. A number has no symbols, and is its offset."""

    symbols: tuple[int, ...] = ()
    factor: int = 1
    offset: int = 0

    @property
    def number(self) -> int | None:
        return None if self.symbols else self.offset

    def plus(self, number: int) -> Size:
        return Size(self.symbols, self.factor, self.offset + number)


ONE = Size(offset=1)


class FreeSizes:
    """What is known of each free dimension of a graph. Inputs that give a dimension one name share its symbol."""

    def __init__(self, graph: Graph, input_shapes: Mapping[str, DeclaredShape]) -> None:
        self.names: dict[Size, DeclaredDim] = {}  # of the inputs' free dimensions, whose symbols come first
        self._sizes: dict[int, Size] = {}  # by free dimension
        self._elements: dict[tuple[Value, int], Size | None] = {}
        self._capped: dict[Size, Size] = {}  # Each is the least of another size and a positive number.
        self._varying: set[int] = set()  # the symbols that are sure to change with the inputs' sizes
        self._symbol_count = 0
        self._name_inputs(graph, input_shapes)
        dimensions = (size for y in graph.outputs.values() for size in y.known_shape or ())
        if any(is_free(size) and size not in self._sizes for size in dimensions):
            self._follow(graph)

    def of(self, dimension: int) -> Size:
        """Return the size of a dimension, whether it is a number or free."""
        if not is_free(dimension):
            return Size(offset=dimension)
        if dimension not in self._sizes:
            self._sizes[dimension] = self._symbol()
        return self._sizes[dimension]

    def varies(self, size: Size) -> bool:
        """Tell whether a size is sure to be no number."""
        return bool(size.symbols) and self._varying.issuperset(size.symbols)

    def is_exact(self, size: Size) -> bool:
        """Tell whether a size is known as a formula in the inputs' sizes."""
        return all(symbol < len(self.names) for symbol in size.symbols)

    def _symbol(self, varies: bool = False) -> Size:
        symbol = self._symbol_count
        self._symbol_count += 1
        if varies:
            self._varying.add(symbol)
        return Size((symbol,))

    def _name_inputs(self, graph: Graph, input_shapes: Mapping[str, DeclaredShape]) -> None:
        """Some exporters give every free axis the same name, so the axes of one input never share a symbol."""
        shared: dict[Hashable, Size] = {}
        for name, value in graph.inputs.items():
            seen = Counter[DeclaredDim]()
            for dimension, stated in zip(value.known_shape or (), input_shapes[name] or ()):
                if not is_free(dimension):
                    continue
                seen[stated] += 1
                key = (stated, seen[stated]) if stated else (name, seen[stated], None)
                if key not in shared:
                    shared[key] = self._symbol(varies=True)
                    self.names[shared[key]] = stated
                self._sizes[dimension] = shared[key]

    def _follow(self, graph: Graph) -> None:
        """Work out each free dimension at the node where it first appears."""
        for node in graph.nodes:
            for y in node.outputs:
                for axis, dimension in enumerate(y.known_shape or ()):
                    if type(dimension) is not int and dimension not in self._sizes:
                        self._sizes[dimension] = self._result_size(y, axis) or self._symbol()

    def _result_size(self, y: Value, axis: int) -> Size | None:
        op, inputs = y.op, y.inputs
        if isinstance(op, Reshape):
            return self._reshaped(op, y, axis)
        if isinstance(op, Range):
            start, limit, step = (self._element(value, 0) for value in inputs)
            return limit if start == Size() and step == ONE and limit and limit.offset >= 0 else None
        if not inputs or any(x.known_shape is None for x in inputs):
            return None
        if isinstance(op, Elementwise):
            return self._broadcast(inputs, axis - y.rank)
        if isinstance(op, MatMul):
            return self._broadcast(inputs[:2], axis - y.rank)
        if isinstance(op, Concat):
            return _sum(self.of(x.shape[axis]) for x in inputs)
        if isinstance(op, Flatten):
            sides = inputs[0].shape[: op.axis], inputs[0].shape[op.axis :]
            return _product(map(self.of, sides[axis]))
        if isinstance(op, Conv | Pool):
            return self._windowed(op.window, self.of(inputs[0].shape[axis]), axis - 2)
        if isinstance(op, Pad):
            return self.of(inputs[0].shape[axis]).plus(sum(op.pads[axis]))
        if isinstance(op, Slice):
            return self._sliced(y, axis)
        if isinstance(op, Resize):
            return self._resized(op, y, axis)
        return None

    def _broadcast(self, inputs: Sequence[Value], from_end: int) -> Size | None:
        sizes = {self.of(x.shape[from_end]) for x in inputs if x.rank >= -from_end} - {ONE}
        sizes = {size for size in sizes if self._capped.get(size) not in sizes}
        if len(sizes) > 1:
            return self._symbol(varies=all(map(self.varies, sizes)))
        return sizes.pop() if sizes else ONE

    def _reshaped(self, op: Reshape, y: Value, axis: int) -> Size | None:
        x, target = y.inputs

        def listed(index: int) -> Size | None:
            size = self._element(target, index)
            if size and size.number == 0 and not op.allow_zero:
                return self.of(x.shape[index]) if index < len(x.known_shape or ()) else None
            return size if size and size.offset >= 0 else None  # Any other might be a -1.

        if self._element(target, axis) != Size(offset=-1):
            return listed(axis)
        if x.known_shape is None:
            return None
        others = _product(listed(index) for index in range(y.rank) if index != axis)
        return _quotient(_product(map(self.of, x.shape)), others)

    def _windowed(self, window: Window, size: Size, axis: int) -> Size:
        if window.strides[axis] != 1:
            return self._symbol(self.varies(size))
        before, after = window.pads([1] * window.rank)[axis]  # With a stride of 1, they are the same for any size.
        return size.plus(before + after - window.extent(axis) + 1)

    def _sliced(self, y: Value, axis: int) -> Size | None:
        x, starts, stops, axes, steps = y.inputs
        if (count := _length(starts)) is None or axes.data is None:
            return None
        size = self.of(x.shape[axis])
        sliced = [own % x.rank for own in axes.array.ravel().tolist()] if axes else list(range(count))
        if axis not in sliced:
            return size
        index = sliced.index(axis)
        start, stop = self._element(starts, index), self._element(stops, index)
        if not (start and stop) or start.symbols or start.offset < 0 or (steps and self._element(steps, index) != ONE):
            return None
        if stop.number is not None:
            cut = start.offset + max(-stop.number, 0)
            counts_from_end = not 0 <= stop.number < MAX_NUMBER
            return size.plus(-cut) if counts_from_end and (not cut or cut <= size.offset) else None
        if start.offset or stop.offset < 0:
            return None
        if size.number:  # a table that is cut to the input's length
            self._capped[capped := self._symbol()] = stop
            return capped
        return size if size == stop else None

    def _resized(self, op: Resize, y: Value, axis: int) -> Size | None:
        x, _, scales, sizes = y.inputs
        size = self.of(x.shape[axis])
        resized = [own % x.rank for own in op.axes] or list(range(x.rank))
        if axis not in resized:
            return size
        index = resized.index(axis)
        if sizes and (sizes.data is None or sizes.size):
            return self._element(sizes, index) if op.policy == "stretch" else None
        if scales.data is None or scales.size != len(resized):
            return None
        return size if scales.data.flat[index] == 1 else self._symbol(self.varies(size))

    def _element(self, value: Value, index: int, depth: int = 0) -> Size | None:
        """Return an element of a list of integers, if it is a number or follows from shapes."""
        if value.dtype.kind != "i" or value.dtype.itemsize < 4 or depth > MAX_DEPTH:
            return None
        if value.data is not None:
            return Size(offset=value.data.item(index)) if index < value.data.size else None
        length = _length(value)
        if length is None or index >= length:
            return None
        if (value, index) not in self._elements:
            self._elements[value, index] = self._computed_element(value, index, depth + 1)
        return self._elements[value, index]

    def _computed_element(self, value: Value, index: int, depth: int) -> Size | None:
        op, inputs = value.op, value.inputs
        if isinstance(op, ShapeOf):
            return self.of(inputs[0].shape[op.start : op.stop][index])
        if isinstance(op, Reshaping | Cast):
            return self._element(inputs[0], index, depth)
        if isinstance(op, AxisSlice):
            return self._element(inputs[0], op.start + index * op.step, depth)
        if isinstance(op, Gather) and inputs[1].data is not None and (length := _length(inputs[0])):
            position = self._element(inputs[1], index, depth)
            return position and self._element(inputs[0], position.offset % length, depth)
        if isinstance(op, Concat):
            for part in inputs:
                if (length := _length(part)) is None:
                    return None
                if index < length:
                    return self._element(part, index, depth)
                index -= length
        if isinstance(op, Binary):
            a, b = (self._element(x, 0 if _length(x) == 1 else index, depth) for x in inputs)
            return _arithmetic(op.function, a, b)
        return None


def _length(value: Value) -> int | None:
    """Count the elements of a scalar, or of a list whose length is known."""
    if value.known_shape is None or value.rank > 1 or any(map(is_free, value.shape)):
        return None
    return value.size


def _arithmetic(function: str, a: Size | None, b: Size | None) -> Size | None:
    if function == "sub" and a and b and b.number is not None:
        return a.plus(-b.number)
    if function == "add":
        return _sum((a, b))
    if function == "mul":
        return _product((a, b))
    return _quotient(a, b) if function == "div" else None


def _sum(sizes: Iterable[Size | None]) -> Size | None:
    """Add sizes, of which all but one must be numbers."""
    total = Size()
    for size in sizes:
        if size is None or (total.symbols and size.symbols):
            return None
        total = size.plus(total.offset) if size.symbols else total.plus(size.offset)
    return total


def _product(sizes: Iterable[Size | None]) -> Size | None:
    """Multiply sizes. None may be negative, and one that has both symbols and an offset may only meet ones."""
    factors = [size for size in sizes if size != ONE]
    if len(factors) == 1:
        return factors[0]
    factor, symbols = 1, list[int]()
    for size in factors:
        if size is None or size.offset < 0 or (size.symbols and size.offset):
            return None
        factor *= size.factor if size.symbols else size.offset
        symbols += size.symbols
    if factor > MAX_NUMBER or len(symbols) > MAX_SYMBOLS:
        return None
    return _term(factor, symbols)


def _quotient(a: Size | None, b: Size | None) -> Size | None:
    """Divide one size by another, if that leaves no remainder whatever the symbols are."""
    if a is None or b is None or b == ONE:
        return a if b else None
    if any(size.offset < 0 or (size.symbols and size.offset) for size in (a, b)):
        return None
    dividend, divisor = (size.factor if size.symbols else size.offset for size in (a, b))
    symbols = list(a.symbols)
    for symbol in b.symbols:
        if symbol not in symbols:
            return None
        symbols.remove(symbol)
    return _term(dividend // divisor, symbols) if divisor and not dividend % divisor else None


def _term(factor: int, symbols: Sequence[int]) -> Size:
    return Size(tuple(sorted(symbols)), factor) if symbols and factor else Size(offset=factor)
