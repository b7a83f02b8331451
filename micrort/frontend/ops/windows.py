"""The attributes that convolutions and pools share."""

from __future__ import annotations

from micrort.errors import ModelError
from micrort.frontend.reader import Call
from micrort.ir.window import WindowOptions


def read_window(call: Call) -> WindowOptions:
    """Read a window's attributes, which may leave its kernel to the weights."""
    kernel, strides, dilations, pads = map(call.ints, ("kernel_shape", "strides", "dilations", "pads"))
    rule = call.choice("auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", "")
    if rule == "VALID" and any(pads):
        raise ModelError(f"auto_pad is VALID, but pads are {list(pads)}")
    return WindowOptions(kernel, strides, dilations, pads, None if rule in ("NOTSET", "") else rule)


def read_groups(call: Call) -> int:
    if (groups := call.get("group", 1)) < 1:
        raise ModelError(f"group is {groups}")
    return groups
