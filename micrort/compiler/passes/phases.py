"""Keeps exact zeros out of a spectrum whose phases are taken.

ONNX has no atan2, so exporters spell a phase with atan(imaginary / real), and add π where imaginary > 0. That is NaN
for a bin that rounding has left empty, and -π for a negative real bin, where atan2 gives π. Published models get away
with it because ONNX Runtime's rounding leaves no part exactly zero, unless the length is a power of two. Ours often
does, so for those other lengths each zero becomes the least normal number, which is well within the rounding error.
"""

from __future__ import annotations

import numpy as np

from micrort.compiler.analysis.discontinuities import is_power_of_two
from micrort.compiler.passes.arithmetic import function, variable
from micrort.ir.graph import Value, constant
from micrort.ir.op import apply_like
from micrort.ir.pattern import match
from micrort.ir.rewrite import Rewriter
from micrort.ops.math.elementwise import Unary, binary, where
from micrort.ops.signal.fourier import Fourier
from micrort.ops.tensor.indexing import Gather
from micrort.ops.tensor.reshaping import Reshaping

ANGLE = function("atan", function("div", variable("imaginary"), variable("real")))


def keep_phases_defined(rewriter: Rewriter) -> None:
    for y in rewriter.values(Unary):
        if found := match(ANGLE, y, rewriter):
            spectrum = _taken_from(found["real"])
            if spectrum is _taken_from(found["imaginary"]) and _has_an_awkward_length(spectrum):
                rewriter.replace(spectrum, _without_zeros(spectrum))


def _taken_from(part: Value) -> Value:
    """Return the tensor from which views and gathers have picked a value's elements."""
    while part.op is not None and (part.op.is_view or isinstance(part.op, Reshaping | Gather)):
        part = part.inputs[0]
    return part


def _has_an_awkward_length(spectrum: Value) -> bool:
    """Tell whether a value is a Fourier transform, of a fixed length that is not a power of two."""
    if not isinstance(spectrum.op, Fourier):
        return False
    length = spectrum.inputs[2]
    return length.data is not None and not is_power_of_two(length.item())


def _without_zeros(spectrum: Value) -> Value:
    assert spectrum.op is not None
    parts = apply_like(spectrum, spectrum.op, *spectrum.inputs)
    return where(binary("equal", parts, 0), constant(np.finfo(np.float32).tiny, parts.dtype), parts)
