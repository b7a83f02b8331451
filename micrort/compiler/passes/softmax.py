"""Recognises a softmax that an exporter has spelled out, as those from JAX and some from TensorFlow do."""

from __future__ import annotations

from micrort.compiler.passes.arithmetic import function, variable
from micrort.ir.op import apply
from micrort.ir.pattern import Absent, Apply, match
from micrort.ir.rewrite import Rewriter
from micrort.ops.math.elementwise import Binary, function_of
from micrort.ops.math.reduce import Reduce
from micrort.ops.nn.softmax import Softmax

x, powers = variable("x"), variable("powers")

SHARES = function("div", powers, Apply(Reduce, powers, Absent(), function="add", name="total"))
POWERS = function("exp", function("sub", x, Apply(Reduce, x, Absent(), function="max", name="greatest")))


def recognise_softmax(rewriter: Rewriter) -> None:
    """Find exp(x − max x) over its sum, along one axis. Without the maximum it would overflow instead."""
    for y in rewriter.values(Binary):
        shares = match(SHARES, y, rewriter) if function_of(y) == "div" else None
        if not shares or not (found := match(POWERS, shares["powers"], rewriter)):
            continue
        total, greatest = shares["total"].op, found["greatest"].op
        assert isinstance(total, Reduce) and isinstance(greatest, Reduce)
        if total.axes == greatest.axes and len(total.axes) == 1:
            softmax = apply(Softmax(total.axes[0], logarithm=False), found["x"])
            rewriter.replace(y, softmax, absorbing=[*found.parts, *shares.parts])
