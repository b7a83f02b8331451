"""The native engine. It knows steps, and nothing of graphs or ONNX."""

from __future__ import annotations

import importlib
import os
from functools import cache

from micrort.errors import UnsupportedError

# After a run, libgomp's workers spin for about ten milliseconds. This is a tenth or two of one: enough to bridge runs
# that follow at once. It reads its settings as it loads, and the user's own take precedence.
_ours = {} if {"GOMP_SPINCOUNT", "OMP_WAIT_POLICY"} & set(os.environ) else {"GOMP_SPINCOUNT": "4000"}
os.environ.update(_ours)
try:
    importlib.import_module("micrort.engine._native")
finally:
    for _name in _ours:
        del os.environ[_name]

from micrort.engine import _native  # noqa: E402

os.register_at_fork(before=_native.before_fork, after_in_child=_native.after_fork)


@cache
def isa() -> str:
    """The kernel set in use: the best that the CPU can run, unless MICRORT_ISA names another."""
    usable = _native.kernel_sets()
    wanted = os.environ.get("MICRORT_ISA") or usable[0]
    if wanted not in usable:
        raise UnsupportedError(f"MICRORT_ISA is {wanted!r}, but this CPU and build offer only {', '.join(usable)}")
    return wanted
