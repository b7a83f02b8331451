"""Readers of pools."""

from __future__ import annotations

from dataclasses import replace

from micrort.errors import ModelError
from micrort.frontend.ops.windows import read_window
from micrort.frontend.reader import Call, need_floats, need_integers, reads
from micrort.ir.dtypes import is_8_bit
from micrort.ir.graph import ABSENT, Value
from micrort.ir.limits import MAX_RANK
from micrort.ir.op import apply
from micrort.ir.window import Window, WindowOptions
from micrort.ops.nn.pool import AnyPool, GlobalPool, LpPool


@reads("MaxPool")
def read_max_pool(call: Call, x: Value) -> list[Value]:
    """It takes up to three spatial dimensions.

    As in ONNX Runtime, `ceil_mode` applies to VALID padding too, in all pools.
    """
    window, column_major = _read_pool_window(call), call.get("storage_order", False)
    if not is_8_bit(x.dtype):
        need_floats(x)
    results = [apply(AnyPool("max", window), x)]
    if call.output_count > 1:
        from micrort.ops.nn.unpool import MaxPoolPositions

        results.append(apply(MaxPoolPositions(window, column_major), x))
    return results


@reads("AveragePool")
def read_average_pool(call: Call, x: Value) -> Value:
    """It takes up to three spatial dimensions. As in PyTorch, the divisor never counts what `ceil_mode` overhangs."""
    need_floats(x)
    return apply(average_pool_of(call), x)


def average_pool_of(call: Call) -> AnyPool:
    return AnyPool("mean", _read_pool_window(call), call.get("count_include_pad", False))


@reads("GlobalAveragePool", "GlobalMaxPool")
def read_global_pool(call: Call, x: Value) -> Value:
    need_floats(x)
    return apply(GlobalPool("max" if call.operator == "GlobalMaxPool" else "mean"), x)


@reads("GlobalLpPool", since=2)
def read_global_lp_pool(call: Call, x: Value) -> Value:
    need_floats(x)
    return apply(LpPool(_read_exponent(call)), x)


@reads("LpPool", since=2)
def read_lp_pool(call: Call, x: Value) -> Value:
    """It takes up to three spatial dimensions."""
    need_floats(x)
    return apply(LpPool(_read_exponent(call), _read_pool_window(call)), x)


@reads("MaxUnpool")
def read_max_unpool(call: Call, x: Value, positions: Value, output_shape: Value = ABSENT) -> Value:
    """An index out of range is an error."""
    from micrort.ops.nn.unpool import MaxUnpool

    need_integers(positions, output_shape)
    options = WindowOptions(call.ints("kernel_shape"), call.ints("strides"), (), call.ints("pads"))
    return apply(MaxUnpool(options.for_kernel(options.kernel, MAX_RANK)), x, positions, output_shape)


def _read_pool_window(call: Call) -> Window:
    if "kernel_shape" not in call.unread:
        raise ModelError('attribute "kernel_shape" is missing')
    options = read_window(call)
    return replace(options.for_kernel(options.kernel), ceil_mode=call.get("ceil_mode", False))


def _read_exponent(call: Call) -> int:
    if (p := call.get("p", 2)) < 1:
        raise ModelError(f"p is {p}")
    return p
