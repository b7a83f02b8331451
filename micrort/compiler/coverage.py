"""Finds the templates that a saved model needs, since no compiler will be at hand when it meets a new size.

Each trace ends in a template or in an error, and its guards say for which sizes it would end the same way. So many
thousands of sizes are tried against the guards, and the first that no trace accounts for is traced next. The first
template is the quickest. The others are general, and take what it leaves: empty inputs, and rare broadcasts.
"""

from __future__ import annotations

import statistics
from collections.abc import Callable, Mapping
from typing import NamedTuple

from micrort.compiler.candidates import MAX_COMMON_SIZE, MAX_ELEMENTS, Candidates, Test
from micrort.compiler.plan.program import SizeProgram, guard_program
from micrort.compiler.symbols import SymbolicInputs, symbolic_inputs
from micrort.errors import LimitError, MicrortError, Origin, Problem, refusal
from micrort.ir.dim import DeclaredShape, Undecided, is_symbolic
from micrort.ir.trace import Trace
from micrort.runtime.templates import Template

MAX_TEMPLATES = 48
MAX_TRACES = 400
REMEDY = "fix the sizes that it depends on with shapes=… (--shape)"

Compile = Callable[[Trace, SymbolicInputs], Template]


class Attempt(NamedTuple):
    """One trace, and how it ended."""

    trace: Trace
    inputs: SymbolicInputs
    guards: SizeProgram
    outcome: Template | MicrortError


class Search:
    def __init__(self, compile_template: Compile, declared: Mapping[str, DeclaredShape]) -> None:
        self._compile, self._declared = compile_template, declared
        self._candidates = Candidates(declared)
        self._attempts: list[Attempt] = []
        self._tests: list[Test] = []  # each passes the sizes that one attempt accounts for
        self._templates: list[Template] = []

    def run(self) -> list[Template]:
        """Return templates for all the sizes that the model takes, or refuse a model that would need too many."""
        self._find_the_first()
        while self._candidates:
            if len(self._templates) > MAX_TEMPLATES or len(self._attempts) > MAX_TRACES:
                raise _refusal(self._culprit())
            attempt = self._attempt(row := self._candidates.pop(), is_general=True)
            if self._keep(attempt):
                self._candidates.add_neighbours(row, self._tests, _sizes_named_by(attempt.trace))
        return self._templates

    def _find_the_first(self) -> None:
        """Find sizes that the model takes. Many that are declared free are not, so each error leads on to others."""
        candidates = self._candidates
        while not self._templates:
            if candidates.are_all_empty or len(self._attempts) > MAX_TRACES:
                reason = f"it takes none of the sizes that were tried; {REMEDY}"
                raise refusal([Problem(reason)], "cannot save this model")
            attempt = self._attempt(row := candidates.pop(), is_general=False)
            named = _sizes_named_by(attempt.trace)
            if not self._keep(attempt):  # Sizes whose product is fixed are found from ones.
                ones = [1 if is_symbolic(size) else int(size) for size in candidates.row_of(attempt.inputs.shapes)]
                candidates.add_neighbours(ones, self._tests, named)
            elif (general := self._attempt(row, is_general=True)).guards.texts != attempt.guards.texts:
                self._keep(general)  # It may take more than any search would find.
            candidates.add_neighbours(row, self._tests, named)

    def _culprit(self) -> Origin | None:
        """Return the node that took a size as a number, or else the one that has left the most guards."""
        traces = [attempt.trace for attempt in self._attempts]
        pins = [trace.pinned_by for trace in traces if trace.pinned_by]
        nodes = pins or [guard.node for trace in traces for guard in trace.guards if guard.node]
        return statistics.mode(nodes) if nodes else None

    def _attempt(self, row: list[int], is_general: bool) -> Attempt:
        trace = Trace(is_general)
        inputs = symbolic_inputs(trace, self._candidates.shapes(row), self._declared)
        outcome: Template | MicrortError
        try:
            outcome = self._compile(trace, inputs)
        except Undecided:
            outcome = _refusal(trace.node)
            if max(row) < MAX_COMMON_SIZE:  # Where floats can't hold a huge size, the file will refuse just that.
                raise outcome from None
        except MicrortError as error:
            outcome = error.within(None)  # without the traceback, which holds the graph
        return Attempt(trace, inputs, guard_program(trace, inputs), outcome)

    def _keep(self, attempt: Attempt) -> bool:
        """Note which sizes an attempt accounts for, and tell whether it gave a template."""
        self._attempts.append(attempt)
        if not isinstance(attempt.outcome, LimitError):  # which says nothing about other sizes
            self._tests.append(attempt.guards.passes)
            self._candidates.drop(attempt.guards.passes)
        if isinstance(attempt.outcome, Template):
            self._templates.append(attempt.outcome)
        return isinstance(attempt.outcome, Template)


def _sizes_named_by(trace: Trace) -> list[int]:
    """Return the sizes around the numbers in a trace's guards, where another trace may begin."""
    numbers = {abs(guard.size.terms.get((), 0)) for guard in trace.guards}
    return [number + offset for number in sorted(numbers) if 0 < number < MAX_ELEMENTS for offset in (0, 1)]


def _refusal(node: Origin | None) -> MicrortError:
    return refusal([Problem(f"it needs a plan for each size; {REMEDY}", node)], "cannot save this model")
