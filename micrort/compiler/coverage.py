"""Finds the templates that a saved model needs, since no compiler will be at hand when it meets a new size.

Each trace ends in a template or in an error, and its guards say for which sizes it would end the same way. So many
thousands of sizes are tried against the guards, and the first that no trace accounts for is traced next. The first
template is the quickest. The others are general, and take what it leaves: empty inputs, and rare broadcasts.
"""

from __future__ import annotations

from micrort.compiler.attempts import Attempt, Attempts, takes_no_sizes
from micrort.compiler.block import Block, Traced
from micrort.compiler.candidates import Candidates, Test
from micrort.ir.dim import is_symbolic
from micrort.runtime.templates import Template


class Search:
    def __init__(self, block: Block) -> None:
        self._attempts = Attempts(block)
        self._candidates = Candidates(block.input_shapes)
        self._tests: list[Test] = []  # each passes the sizes that one attempt accounts for

    def run(self) -> list[Template]:
        """Return templates for all the sizes that the model takes, or refuse a model that would need too many."""
        self._find_the_first()
        while self._candidates:
            if self._attempts.are_too_many:
                raise self._attempts.refusal()
            attempt = self._attempt(row := self._candidates.pop())
            if isinstance(attempt.outcome, Traced):
                self._candidates.add_neighbours(row, self._tests, attempt.named_sizes())
        return self._attempts.templates

    def _find_the_first(self) -> None:
        """Find sizes that the model takes. Many that are declared free are not, so each error leads on to others."""
        candidates = self._candidates
        while not self._attempts.traced:
            if candidates.are_all_empty or self._attempts.are_too_many:
                raise takes_no_sizes()
            attempt = self._attempt(row := candidates.pop())
            if not isinstance(attempt.outcome, Traced):  # Sizes whose product is fixed are found from ones.
                ones = [1 if is_symbolic(size) else int(size) for size in candidates.row_of(attempt.inputs.shapes)]
                candidates.add_neighbours(ones, self._tests, attempt.named_sizes())
            candidates.add_neighbours(row, self._tests, attempt.named_sizes())

    def _attempt(self, row: list[int]) -> Attempt:
        """Trace for a row of sizes, and forget the others that this accounts for."""
        made = self._attempts.add(self._candidates.shapes(row), {})
        for attempt in made:
            if attempt.is_telling:
                self._tests.append(attempt.guards.passes)
                self._candidates.drop(attempt.guards.passes)
        return made[0]
