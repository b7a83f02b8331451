"""Standing in for the `onnxruntime` package, for code that can't be edited."""

from __future__ import annotations

import sys
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from typing import Any

from micrort import errors

# Packages compare onnxruntime.__version__ with the oldest that they accept, so micrort's own would turn them away.
INTERFACE_VERSION = "1.23.0"

# What callers import from onnxruntime.capi.onnxruntime_pybind11_state, in order to catch it.
EXCEPTIONS = {
    "Fail": errors.MicrortError,
    "RuntimeException": errors.MicrortError,
    "InvalidArgument": errors.InputError,
    "InvalidGraph": errors.ModelError,
    "InvalidProtobuf": errors.ModelError,
    "NoSuchFile": errors.ModelError,
    "NotImplemented": errors.UnsupportedError,
}


def install_as_onnxruntime() -> None:
    """Make `import onnxruntime` give micrort, in this process. Call it before importing the packages that use it."""
    from micrort import session

    if present := sys.modules.get("onnxruntime"):
        if getattr(present, "InferenceSession", None) is session.InferenceSession:
            return
        raise errors.MicrortError(
            "ONNX Runtime is already imported, and whatever imported it would go on using it. "
            "Call micrort.install_as_onnxruntime() before importing the packages that use it."
        )
    names = {name: getattr(session, name) for name in session.__all__}
    _register("onnxruntime", names | {"__version__": INTERFACE_VERSION})
    _register("onnxruntime.capi", {})
    _register("onnxruntime.capi.onnxruntime_inference_collection", names)
    _register("onnxruntime.capi.onnxruntime_pybind11_state", names | EXCEPTIONS)
    _register("onnxruntime.capi._pybind_state", names | EXCEPTIONS)


def _register(name: str, contents: dict[str, Any]) -> None:
    """Add a package to `sys.modules`. It has no folder, so no part of a real ONNX Runtime is imported through it."""
    module = sys.modules[name] = module_from_spec(ModuleSpec(name, None, is_package=True))
    vars(module).update(contents)
    parent, _, child = name.rpartition(".")
    if parent:
        setattr(sys.modules[parent], child, module)
