"""The traces of one block that a search has made, and the sizes that they account for."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from micrort.compiler.block import Block, Traced
from micrort.compiler.candidates import MAX_COMMON_SIZE, MAX_ELEMENTS
from micrort.compiler.plan.program import SizeProgram, guard_program
from micrort.compiler.symbols import SymbolicInputs
from micrort.errors import LimitError, MicrortError, Origin, Problem, refusal
from micrort.host.tuples import NamedTuple
from micrort.ir.dim import Shape, Undecided
from micrort.ir.dtypes import Array
from micrort.ir.trace import Trace
from micrort.runtime.templates import Template

MAX_SAVED_TEMPLATES = 48
MAX_TRACES = 400
REMEDY = "fix the sizes that it depends on with shapes=… (--shape)"


class Attempt(NamedTuple):
    """One trace, and how it ended."""

    trace: Trace
    inputs: SymbolicInputs
    guards: SizeProgram
    outcome: Traced | MicrortError

    @property
    def is_telling(self) -> bool:
        """Whether all sizes that pass its guards would end as it did, which is not so if they were too large."""
        return not isinstance(self.outcome, LimitError)

    def named_sizes(self) -> list[int]:
        """Return the sizes around the numbers in its guards, where another trace may begin."""
        numbers = {abs(guard.size.terms.get((), 0)) for guard in self.trace.guards}
        return [number + offset for number in sorted(numbers) if 0 < number < MAX_ELEMENTS for offset in (0, 1)]


class Attempts:
    def __init__(self, block: Block) -> None:
        self.block = block
        self.kept: list[Attempt] = []
        self.traced: list[Traced] = []

    @property
    def templates(self) -> list[Template]:
        return [traced.template for traced in self.traced]

    @property
    def are_too_many(self) -> bool:
        return len(self.traced) > MAX_SAVED_TEMPLATES or len(self.kept) > MAX_TRACES

    def add(self, shapes: Mapping[str, Shape], elements: Mapping[str, Array]) -> list[Attempt]:
        """Trace for these inputs. The first template is the quickest, and all others are general."""
        is_first = not self.traced
        made = [self._attempt(shapes, elements, is_general=not is_first)]
        if is_first and isinstance(made[0].outcome, Traced):
            general = self._attempt(shapes, elements, is_general=True)
            if general.guards.texts != made[0].guards.texts:  # It may take more than any search would find.
                made.append(general)
        self.kept += made
        self.traced += [attempt.outcome for attempt in made if isinstance(attempt.outcome, Traced)]
        return made

    def refusal(self) -> MicrortError:
        """Blame the node that took a size as a number, or else the one that has left the most guards."""
        traces = [attempt.trace for attempt in self.kept]
        pins = [trace.pinned_by for trace in traces if trace.pinned_by]
        nodes = pins or [guard.node for trace in traces for guard in trace.guards if guard.node]
        return _needs_numbers(Counter(nodes).most_common(1)[0][0] if nodes else None)

    def _attempt(self, shapes: Mapping[str, Shape], elements: Mapping[str, Array], is_general: bool) -> Attempt:
        trace = Trace(is_general)
        inputs = self.block.symbolic_inputs(trace, shapes, elements)
        outcome: Traced | MicrortError
        try:
            outcome = self.block.trace(trace, inputs)
        except Undecided:
            outcome = _needs_numbers(trace.node)
            # Where floats can't hold a huge size, the file refuses just that.
            if _largest(shapes, elements) < MAX_COMMON_SIZE:
                raise outcome from None
        except MicrortError as error:
            outcome = error.within(None)  # without the traceback, which holds the graph
        try:
            return Attempt(trace, inputs, guard_program(trace, inputs), outcome)
        except Undecided:
            return Attempt(trace, inputs, SizeProgram(trace, inputs), LimitError("a size is too large for a register"))


def cannot_save(*problems: Problem) -> MicrortError:
    return refusal(problems, "cannot save this model")


def takes_no_sizes() -> MicrortError:
    return cannot_save(Problem(f"it takes none of the sizes that were tried; {REMEDY}"))


def _largest(shapes: Mapping[str, Shape], elements: Mapping[str, Array]) -> int:
    sizes = [size for shape in shapes.values() for size in shape]
    return max([*sizes, *(x.max(initial=0) for x in elements.values())], default=0)


def _needs_numbers(node: Origin | None) -> MicrortError:
    return cannot_save(Problem(f"it needs a plan for each size; {REMEDY}", node))
