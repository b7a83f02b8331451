"""Readers of convolutions and matrix products."""

from __future__ import annotations

from micrort.errors import UnsupportedError
from micrort.frontend.ops.activations import fused_activation
from micrort.frontend.ops.windows import read_groups, read_window
from micrort.frontend.reader import MICROSOFT, Call, need_floats, need_numbers, reads
from micrort.ir.dtypes import is_floating
from micrort.ir.graph import ABSENT, Value
from micrort.ir.op import apply
from micrort.ops.math.elementwise import add
from micrort.ops.nn.conv import AnyConv
from micrort.ops.nn.conv_transpose import AnyConvTranspose
from micrort.ops.nn.matmul import AnyMatMul, Gemm
from micrort.ops.tensor.views import transpose


@reads("Conv")
def read_conv(call: Call, x: Value, w: Value, bias: Value = ABSENT) -> Value:
    """It takes up to three spatial dimensions. Here and in pools, an `auto_pad` of SAME overrides `pads`."""
    need_floats(x)
    call.need_same_type(x, w, bias)
    return apply(AnyConv(read_window(call), read_groups(call)), x, w, bias)


@reads("FusedConv", domain=MICROSOFT)
def read_fused_conv(call: Call, x: Value, w: Value, bias: Value = ABSENT, residual: Value = ABSENT) -> Value:
    y = read_conv(call, x, w, bias)
    return fused_activation(call, add(y, residual) if residual else y, call.get("activation_params", ()))


@reads("ConvTranspose")
def read_conv_transpose(call: Call, x: Value, w: Value, bias: Value = ABSENT) -> Value:
    """It takes up to three spatial dimensions."""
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
    op = Gemm(call.get("alpha", 1.0), call.get("beta", 1.0), call.get("transA", False))
    if not (is_floating(x.dtype) or (op.alpha.is_integer() and op.beta.is_integer())):
        raise UnsupportedError(f"a fractional alpha or beta on {x.dtype}")
    # A transpose that moves nothing still states the rank, so that the weights are packed before sizes are known.
    if call.opset < 29:  # From then on, `x` may have any rank.
        x = transpose(x, (0, 1))
    w = transpose(w, (1, 0) if call.get("transB", False) else (0, 1))
    return apply(op, x, w, bias if op.beta else ABSENT)


@reads("FusedGemm", domain=MICROSOFT)
def read_fused_gemm(call: Call, x: Value, w: Value, bias: Value = ABSENT) -> Value:
    given = [call.optional(f"activation_{name}", float) for name in ("alpha", "beta")]
    return fused_activation(call, read_gemm(call, x, w, bias), tuple(value for value in given if value is not None))
