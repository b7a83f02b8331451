"""Spells out the operators that have stayed whole since they were read."""

from __future__ import annotations

from micrort.errors import MicrortError
from micrort.ir.dim import Undecided
from micrort.ir.op import Composite, decomposed, failure
from micrort.ir.rewrite import Rewriter


def decompose_composites(rewriter: Rewriter) -> None:
    """One that still lacks a size stays. One that is wrong becomes a failure, which matters only if it is needed."""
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
