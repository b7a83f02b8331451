"""micrort: a small, fast CPU runtime for ONNX models.

What `dir(micrort)` lists is public, and lasts. The submodules other than `nn` and `backend` are not.
"""

try:
    from micrort.host import interrupts  # First, since it keeps Ctrl-C quiet during the other imports.
except KeyboardInterrupt:
    from micrort.host import interrupts  # noqa: F401 (so that it does the same for its own)

    raise

import importlib
from typing import TYPE_CHECKING

from micrort.host.collector import collector_paused

with collector_paused():
    from micrort.engine import isa
    from micrort.errors import InputError, LimitError, MicrortError, ModelError, UnsupportedError
    from micrort.ir.boxes import Boxes
    from micrort.ir.frames import Frame
    from micrort.loader import load
    from micrort.model import Model
    from micrort.runtime.info import BlockInfo, PlanInfo, StepInfo
    from micrort.runtime.signature import TensorInfo
    from micrort.version import __version__

__all__ = [
    "BlockInfo",
    "Boxes",
    "Frame",
    "InputError",
    "LimitError",
    "MicrortError",
    "Model",
    "ModelError",
    "PlanInfo",
    "StepInfo",
    "TensorInfo",
    "UnsupportedError",
    "__version__",
    "isa",
    "load",
]

_SUBMODULES = ("backend", "nn")
_SESSION_NAMES = (
    *("InferenceSession", "SessionOptions", "RunOptions", "NodeArg", "ModelMetadata", "install_as_onnxruntime"),
    *("ExecutionMode", "ExecutionOrder", "GraphOptimizationLevel"),
    *("get_all_providers", "get_available_providers", "get_device", "set_seed"),
    *("OrtValue", "IOBinding"),
    *("disable_telemetry_events", "enable_telemetry_events"),
    *("set_default_logger_severity", "set_default_logger_verbosity"),
)

if TYPE_CHECKING:
    from micrort import backend as backend
    from micrort import nn as nn
    from micrort.quantizer import quantize as quantize
    from micrort.session import *  # noqa: F403
else:

    def __getattr__(name):
        """Import a name that not everyone needs, on its first use."""
        if name in _SUBMODULES:
            return importlib.import_module(f"{__name__}.{name}")
        if name == "quantize":
            return importlib.import_module(f"{__name__}.quantizer").quantize
        if name in _SESSION_NAMES:
            return getattr(importlib.import_module(f"{__name__}.session"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return [*__all__, "quantize", *_SESSION_NAMES, *_SUBMODULES]
