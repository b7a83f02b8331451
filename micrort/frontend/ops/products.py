"""Readers of convolutions and matrix products."""

from __future__ import annotations

from micrort.errors import UnsupportedError
from micrort.frontend.ops.activations import fused_activation
from micrort.frontend.ops.windows import read_groups, read_window
from micrort.frontend.reader import MICROSOFT, Call, need_floats, need_numbers, reads
from micrort.ir.dtypes import is_floating
from micrort.ir.graph import ABSENT, Value
from micrort.ir.op import apply
from micrort.ops.nn.conv import AnyConv
from micrort.ops.nn.fused import FusedLayer
from micrort.ops.nn.gemm import Gemm
from micrort.ops.nn.matmul import AnyMatMul


@reads("Conv")
def read_conv(call: Call, x: Value, w: Value, bias: Value = ABSENT) -> Value:
    """It takes up to three spatial dimensions. Here and in pools, an `auto_pad` of SAME overrides `pads`."""
    need_floats(x)
    call.need_same_type(x, w, bias)
    return apply(conv_of(call), x, w, bias)


def conv_of(call: Call) -> AnyConv:
    return AnyConv(read_window(call), read_groups(call))


@reads("FusedConv", domain=MICROSOFT)
def read_fused_conv(call: Call, x: Value, w: Value, bias: Value = ABSENT, residual: Value = ABSENT) -> Value:
    need_floats(x)
    call.need_same_type(x, w, bias, residual)
    op = FusedLayer(conv_of(call), fused_activation(call, call.get("activation_params", ())))
    return apply(op, x, w, bias, residual)


@reads("ConvTranspose")
def read_conv_transpose(call: Call, x: Value, w: Value, bias: Value = ABSENT) -> Value:
    """It takes up to three spatial dimensions."""
    from micrort.ops.nn.conv_transpose import AnyConvTranspose

    need_floats(x)
    call.need_same_type(x, w, bias)
    op = AnyConvTranspose(read_window(call), read_groups(call), call.ints("output_padding"), call.ints("output_shape"))
    return apply(op, x, w, bias)


@reads("MatMul")
def read_matmul(call: Call, x: Value, w: Value) -> Value:
    """Integers are multiplied elementwise and summed, which suits only small matrices."""
    need_numbers(x)
    call.need_same_type(x, w)
    return apply(AnyMatMul(), x, w)


@reads("Gemm", since=7)
def read_gemm(call: Call, x: Value, w: Value, bias: Value = ABSENT) -> Value:
    """On integers, `alpha` and `beta` must be whole numbers."""
    need_numbers(x)
    call.need_same_type(x, w, bias)
    op = _gemm_of(call)
    if not (is_floating(x.dtype) or (op.alpha.is_integer() and op.beta.is_integer())):
        raise UnsupportedError(f"a fractional alpha or beta on {x.dtype}")
    return apply(op, x, w, bias)


@reads("FusedGemm", domain=MICROSOFT)
def read_fused_gemm(call: Call, x: Value, w: Value, bias: Value = ABSENT) -> Value:
    need_floats(x)
    call.need_same_type(x, w, bias)
    given = [call.optional(f"activation_{name}", float) for name in ("alpha", "beta")]
    activation = fused_activation(call, tuple(value for value in given if value is not None))
    return apply(FusedLayer(_gemm_of(call), activation), x, w, bias, ABSENT)


def _gemm_of(call: Call) -> Gemm:
    return Gemm(
        alpha=call.get("alpha", 1.0),
        beta=call.get("beta", 1.0),
        transposes_x=call.get("transA", False),
        transposes_w=call.get("transB", False),
        takes_any_rank=call.opset >= 29,
    )
