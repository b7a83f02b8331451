"""Gives float64 tensors to steps that keep their precision, and refuses the operators that have none."""

from __future__ import annotations

from micrort.errors import Problem, refusal
from micrort.ir.dtypes import FLOAT64
from micrort.ir.graph import Value
from micrort.ir.op import apply
from micrort.ir.rewrite import Rewriter
from micrort.ops.math.elementwise import Unary
from micrort.ops.nn import float64
from micrort.ops.nn.conv import Conv
from micrort.ops.nn.conv_transpose import ConvTranspose
from micrort.ops.nn.matmul import MatMul
from micrort.ops.nn.normalization import LayerNorm
from micrort.ops.nn.pool import Pool
from micrort.ops.nn.recurrent import Recurrence
from micrort.ops.nn.roi_align import RoiAlign
from micrort.ops.nn.scanned_matmul import ScannedMatMul
from micrort.ops.nn.softmax import Softmax

# These are refused at load. The builder refuses any other step that lacks the type, but only once the sizes are known.
FLOAT32_ONLY = (Recurrence, RoiAlign)


def spell_in_float64(rewriter: Rewriter) -> None:
    """Replace each operator that makes float64 by its form for that type, if it needs one."""
    problems = []
    for y in rewriter.values():
        if y.dtype != FLOAT64 or y.producer is None:
            continue
        if spelled := _spelled(y):
            rewriter.replace(y, spelled)
        elif isinstance(y.op, FLOAT32_ONLY):
            problems.append(Problem("type float64", y.producer.origin))
    if problems:
        raise refusal(list(dict.fromkeys(problems)))


def _spelled(y: Value) -> Value | None:
    match y.op:
        case MatMul():
            return apply(ScannedMatMul(), *y.inputs[:2])
        case Conv() | ConvTranspose():
            return apply(float64.Float64Conv(y.op), *y.inputs[:3])
        case Pool():
            return apply(float64.Float64Pool(y.op), *y.inputs)
        case Softmax():
            return float64.softmax(y.op, *y.inputs)
        case LayerNorm():
            return float64.layer_norm(y.op, *y.inputs)
        case Unary("elu", alpha, beta):
            return float64.elu(y.inputs[0], alpha, beta)
        case Unary("hard_swish", alpha, beta):
            return float64.hard_swish(y.inputs[0], alpha, beta)
    return None
