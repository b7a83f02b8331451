"""Einstein sums, as matrix products of two operands at a time."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Sequence
from itertools import combinations

from micrort.errors import ModelError
from micrort.host.tuples import NamedTuple
from micrort.ir.dim import Shape, ShapeError, Undecided, agree, broadcast, generic, is_fixed, is_free, is_same
from micrort.ir.frozen import frozen
from micrort.ir.graph import Value
from micrort.ir.limits import count_work
from micrort.ir.op import Composite, apply
from micrort.ops.math.elementwise import mul
from micrort.ops.math.reduce import reduce_over
from micrort.ops.nn.matmul import matmul
from micrort.ops.tensor.axes import merge_axes, places_along, split_axis
from micrort.ops.tensor.indexing import Addressing, Gather
from micrort.ops.tensor.reshaping import unsqueeze
from micrort.ops.tensor.views import expand, transpose

ELLIPSIS = "..."
SUBSCRIPTS = re.compile(r"[A-Za-z]*(\.\.\.[A-Za-z]*)?")
MAX_COMPARED = 6  # of the operands, among which the next pair is chosen
LARGE = 2**20  # what a free size counts as in that choice
PYTHON_STEP_WORK = 2**10  # the multiply-adds that take about as long as looking at one operand

Label = str | int  # a letter or, for an axis under the ellipsis, its negative place among those


class Operand(NamedTuple):
    """A tensor with a label for each axis."""

    value: Value
    labels: Sequence[Label]

    def sizes(self, labels: Iterable[Label]) -> Shape:
        return tuple(self.value.shape[self.labels.index(label)] for label in labels)

    def arranged(self, labels: Sequence[Label]) -> Value:
        """Put the axes in the order of these labels, with an axis of one element for each label that it lacks."""
        x = transpose(self.value, [self.labels.index(label) for label in labels if label in self.labels])
        return unsqueeze(x, *(axis for axis, label in enumerate(labels) if label not in self.labels))


@frozen
class Einsum(Composite):
    """Multiplies operands whose axes have labels, and sums over the labels that the result lacks."""

    operands: tuple[str, ...]
    result: str

    @classmethod
    def parse(cls, equation: str) -> Einsum:
        """Read an equation. Without an arrow, the result has the ellipsis and then the letters that stand once."""
        left, arrow, result = equation.replace(" ", "").partition("->")
        operands = tuple(left.split(","))
        if not all(map(SUBSCRIPTS.fullmatch, (*operands, result))):
            raise ModelError(f"{equation!r:.60} is not an equation")
        if not arrow:
            result = ELLIPSIS + "".join(sorted(one for one in set(left) if one.isalpha() and left.count(one) == 1))
        for letter in result.replace(ELLIPSIS, ""):
            if result.count(letter) > 1 or letter not in left:
                raise ModelError(f'the result of {equation!r:.60} has "{letter}" twice, or from no operand')
        return cls(operands, result)

    def infer(self, *inputs: Value) -> Shape:
        operands, result = self._labelled(inputs)
        sizes = _sizes(operands)
        return tuple(sizes[label] for label in result)

    def decompose(self, *inputs: Value) -> Value:
        operands, result = self._labelled(inputs)
        count_work(len(operands) ** 2 * PYTHON_STEP_WORK)
        sizes = _sizes(operands)
        operands = [_diagonals(operand) for operand in operands]
        while len(operands) > 1:
            pairs = combinations(range(min(len(operands), MAX_COMPARED)), 2)
            first, second = min(pairs, key=lambda pair: _cost(_labels_left(operands, pair, result), sizes))
            product = _product(operands[first], operands[second], _labels_left(operands, (first, second), result))
            operands[first] = product
            del operands[second]
        return _summed(operands[0], result).arranged(result)

    def _labelled(self, inputs: Sequence[Value]) -> tuple[list[Operand], list[Label]]:
        """Return the inputs with their labels, and the labels of the result."""
        if len(inputs) != len(self.operands):
            raise ModelError(f"the equation has {len(self.operands)} operands, but there are {len(inputs)} inputs")
        operands, most_hidden = [], 0
        for x, subscripts in zip(inputs, self.operands):
            hidden = x.rank - len(subscripts.replace(ELLIPSIS, ""))
            if hidden < 0 or (hidden and ELLIPSIS not in subscripts):
                raise ShapeError(f"subscripts {subscripts!r:.60} don't fit shape {x.shape}")
            operands.append(Operand(x, _labels(subscripts, hidden)))
            most_hidden = max(most_hidden, hidden)
        return operands, _labels(self.result, most_hidden)


def _labels(subscripts: str, hidden: int) -> list[Label]:
    """List the labels of some subscripts, whose ellipsis stands for so many axes if they have one."""
    before, ellipsis, after = subscripts.partition(ELLIPSIS)
    return [*before, *(range(-hidden, 0) if ellipsis else ()), *after]


def _sizes(operands: Sequence[Operand]) -> dict[Label, int]:
    """Return the size for each label. Axes of one element stretch to it."""
    sizes: dict[Label, int] = {}
    for x, labels in operands:
        for label, size in zip(labels, x.shape):
            try:
                (sizes[label],) = broadcast((sizes.get(label, 1),), (size,))
            except ShapeError:
                name = label if isinstance(label, str) else ELLIPSIS
                raise ShapeError(f'the sizes for "{name}" differ: {sizes[label]} and {size}') from None
    return sizes


def _diagonals(operand: Operand) -> Operand:
    """Take the diagonal wherever a label stands twice."""
    x, labels = operand
    for second, label in enumerate(labels):
        if (first := labels.index(label)) < second:
            if not is_fixed(x.shape):
                raise Undecided
            agree(x.shape[first], x.shape[second], f'the sizes for "{label}" in one operand')
            axes = tuple(axis for axis in range(x.rank) if axis != second)
            addressing = Addressing(second, axes, tuple(0 if axis == first else None for axis in axes))
            diagonal = apply(Gather(addressing), x, unsqueeze(places_along(x, first), 1))
            return _diagonals(Operand(diagonal, [labels[axis] for axis in axes]))
    return operand


def _labels_left(operands: Sequence[Operand], pair: tuple[int, int], result: Sequence[Label]) -> set[Label]:
    """Return the labels of a pair of operands that the result or another operand has too."""
    others = (operand.labels for number, operand in enumerate(operands) if number not in pair)
    return {label for number in pair for label in operands[number].labels} & set(result).union(*others)


def _cost(labels: set[Label], sizes: dict[Label, int]) -> int:
    """Estimate the size of a tensor with these labels."""
    return math.prod(LARGE if is_free(sizes[label]) else generic(sizes[label]) for label in labels)


def _summed(operand: Operand, kept: Iterable[Label]) -> Operand:
    """Sum over all the labels but these."""
    x, labels = operand
    axes = [axis for axis, label in enumerate(labels) if label not in set(kept)]
    if not axes:
        return operand
    return Operand(reduce_over("add", x, axes, keep=False), [label for label in labels if label in set(kept)])


def _product(a: Operand, b: Operand, kept: set[Label]) -> Operand:
    """Multiply two operands, and sum over all their labels but those that are kept."""
    if a.value.data is not None and b.value.data is None:  # Constant weights are packed at load on the right.
        a, b = b, a
    a, b = _summed(a, {*kept, *b.labels}), _summed(b, {*kept, *a.labels})
    batch = [label for label in a.labels if label in b.labels and label in kept]
    inner = [label for label in a.labels if label not in kept]
    rows = [label for label in a.labels if label not in b.labels]
    columns = [label for label in b.labels if label not in a.labels]
    if not inner:
        labels = [*a.labels, *columns]
        return Operand(mul(a.arranged(labels), b.arranged(labels)), labels)

    x, w = a.arranged([*batch, *rows, *inner]), b.arranged([*batch, *inner, *columns])
    if not all(map(is_same, a.sizes(inner), b.sizes(inner))):
        depth = broadcast(a.sizes(inner), b.sizes(inner))
        x, w = expand(x, depth), expand(w, (*depth, *[1] * len(columns)))
    x = merge_axes(x, len(batch) + len(rows), x.rank)
    w = merge_axes(w, len(batch), len(batch) + len(inner))
    w = merge_axes(w, len(batch) + 1, w.rank)
    # With one right-hand matrix for all, the rows may stay on several axes, whose sizes then need not be known.
    merges_rows = not rows or (len(rows) > 1 and len(batch) > 0)
    y = matmul(merge_axes(x, len(batch), x.rank - 1) if merges_rows else x, w)
    if len(columns) != 1:
        y = split_axis(y, y.rank - 1, b.sizes(columns))
    if merges_rows:
        y = split_axis(y, len(batch), a.sizes(rows))
    return Operand(y, [*batch, *rows, *columns])
