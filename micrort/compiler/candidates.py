"""The input sizes that are tried when a model is saved, to find the templates that it needs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from itertools import combinations, product
from typing import Any

import numpy as np

from micrort.compiler.symbols import Axis, is_batch
from micrort.ir.dim import DeclaredShape, Shape
from micrort.ir.dtypes import Array

MAX_ELEMENTS = 2**28  # in one input
MAX_COMMON_SIZE = 4200  # below which every size is tried
ORDINARY_SIZES = [256, 192, 224, 64, 32]  # which come first, so that the quickest template is made for one of them
LARGE_SIZES = [2**power + offset for power in range(13, 25) for offset in (-1, 0, 1)]
SIZES = [*ORDINARY_SIZES, *range(1, MAX_COMMON_SIZE), *LARGE_SIZES, 0]
SIZE_PAIRS = list(product([*range(1, 18), 31, 32, 33, 64, 0], repeat=2))

Test = Callable[[Sequence[Shape]], Array]  # says which rows pass, given shapes with a column for each free size


class Candidates:
    """A queue of rows, with a column for each free axis. Axes with the same name form a group, and vary together."""

    def __init__(self, declared: Mapping[str, DeclaredShape], sizes: Sequence[int] = SIZES) -> None:
        self._sizes = sizes
        self._declared = {name: shape or () for name, shape in declared.items()}
        self._axes: list[Axis] = []
        groups: dict[Hashable, list[int]] = {}
        for name, shape in self._declared.items():
            seen = Counter[Hashable]()
            for axis, stated in enumerate(shape):
                if not isinstance(stated, int):
                    seen[role := stated or (axis, len(shape))] += 1
                    groups.setdefault((role, seen[role]), []).append(len(self._axes))
                    self._axes.append((name, axis))
        self._groups = list(groups.values())
        batches = np.array([is_batch(axis, self._declared[name]) for name, axis in self._axes], bool)
        self._rows = self._small_enough(np.array([np.where(batches, *pair) for pair in product((1, 2), sizes)]))

    def __bool__(self) -> bool:
        return len(self._rows) > 0

    @property
    def are_all_empty(self) -> bool:
        return not self._rows.all(1).any()

    def pop(self) -> list[int]:
        """Take the first row, but one with an empty axis only when no other is left."""
        first = self._rows.all(1).argmax()
        row, self._rows = self._rows[first], np.delete(self._rows, first, 0)
        return [int(size) for size in row]

    def pop_all(self) -> list[list[int]]:
        rows, self._rows = self._rows, self._rows[:0]
        return list(rows.tolist())

    def row_of(self, shapes: Mapping[str, Shape]) -> list[int]:
        return [shapes[name][axis] for name, axis in self._axes]

    def shapes(self, sizes: Iterable[Any]) -> dict[str, Shape]:
        """Return the inputs' shapes for one row or, given all the columns, with an array for each free size."""
        shapes: dict[str, list[Any]] = {name: list(shape) for name, shape in self._declared.items()}
        for (name, axis), size in zip(self._axes, sizes):
            shapes[name][axis] = size
        return {name: tuple(shape) for name, shape in shapes.items()}

    def add_neighbours(self, row: list[int], tests: Iterable[Test], more_sizes: Iterable[int] = ()) -> None:
        """Put first the rows near this one that pass none of the tests.

        They differ from it in one group, in all the axes that have one size, in two groups, or in one axis of a group.
        """
        alike = [[column for column, own in enumerate(row) if own == size] for size in dict.fromkeys(row)]
        sizes = np.array([*more_sizes, *self._sizes])[:, None]
        blocks = [_varied(row, [columns], sizes) for columns in (*self._groups, *alike)]
        blocks += [_varied(row, pair, np.array(SIZE_PAIRS)) for pair in combinations(self._groups, 2)]
        if 0 not in row:
            blocks += [_varied(row, [[column]], np.array([[1], [2], [3], [32]])) for column in range(len(row))]
        rows = self._small_enough(np.concatenate([self._rows[:0], *blocks]))
        for test in tests:
            rows = self._failing(rows, test)
        self._rows = np.concatenate([rows, self._rows])

    def drop(self, test: Test) -> None:
        """Forget the rows that pass a test."""
        self._rows = self._failing(self._rows, test)

    def _failing(self, rows: Array, test: Test) -> Array:
        passed = test(list(self.shapes(rows.T).values()))
        return rows.compress(~np.broadcast_to(passed, len(rows)), 0)

    def _small_enough(self, rows: Array) -> Array:
        is_small = np.ones(len(rows), bool)
        for shape in self.shapes(rows.T).values():
            is_small &= np.prod(np.broadcast_arrays(1.0, *shape), 0) <= MAX_ELEMENTS
        return rows[is_small]


def _varied(row: list[int], groups: Sequence[list[int]], sizes: Array) -> Array:
    """Return a copy of the row for each line of sizes, which has one for each group of columns."""
    rows = np.tile(row, (len(sizes), 1))
    for number, columns in enumerate(groups):
        rows[:, columns] = sizes[:, [number]]
    return rows
