"""Spells out the operators that have stayed whole since they were read."""

from __future__ import annotations

from micrort.errors import MicrortError
from micrort.ir.dim import Undecided
from micrort.ir.op import Composite, decomposed, failure
from micrort.ir.rewrite import Rewriter
from micrort.ops.placeholder import Placeholder


def decompose_composites(rewriter: Rewriter) -> None:
    """Decompose those whose sizes are known. One that is wrong becomes a failure, which matters only if needed."""
    for y in rewriter.values(Composite):
        if y.producer is None or not isinstance(op := y.op, Composite) or not op.stays_whole:
            continue
        try:
            (result,) = decomposed(op, y.inputs)
        except Undecided:
            continue
        except MicrortError as error:
            result = failure(error.at(y.producer.origin), y.dtype)
        rewriter.replace(y, result)
        rewriter.simplify_consumers(result)


def spell_placeholders(rewriter: Rewriter) -> None:
    """Spell out what no fusion has taken. From the end, so that each still sees those that it is made from."""
    for y in rewriter.values(Placeholder, backwards=True):
        assert isinstance(y.op, Placeholder)
        rewriter.replace(y, y.op.spelled(*y.inputs))
