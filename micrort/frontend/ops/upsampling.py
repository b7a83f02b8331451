"""Readers of the operators that spread each element over a window."""

from __future__ import annotations

from micrort.frontend.ops.windows import read_groups, read_window
from micrort.frontend.reader import Call, need_floats, need_integers, reads
from micrort.ir.graph import ABSENT, Value
from micrort.ir.limits import MAX_RANK
from micrort.ir.op import apply
from micrort.ir.window import WindowOptions
from micrort.ops.nn.conv_transpose import AnyConvTranspose
from micrort.ops.nn.unpool import MaxUnpool


@reads("ConvTranspose")
def read_conv_transpose(call: Call, x: Value, w: Value, bias: Value = ABSENT) -> Value:
    """It takes up to three spatial dimensions."""
    need_floats(x)
    call.need_same_type(x, w, bias)
    op = AnyConvTranspose(read_window(call), read_groups(call), call.ints("output_padding"), call.ints("output_shape"))
    return apply(op, x, w, bias)


@reads("MaxUnpool")
def read_max_unpool(call: Call, x: Value, positions: Value, output_shape: Value = ABSENT) -> Value:
    """An index out of range is an error."""
    need_integers(positions, output_shape)
    options = WindowOptions(call.ints("kernel_shape"), call.ints("strides"), (), call.ints("pads"))
    return apply(MaxUnpool(options.for_kernel(options.kernel, MAX_RANK)), x, positions, output_shape)
