"""micrort: a small, fast CPU runtime for convolutional networks in ONNX."""

import importlib
from typing import TYPE_CHECKING

from micrort.engine import isa
from micrort.errors import InputError, LimitError, MicrortError, ModelError, UnsupportedError
from micrort.model import Model, load
from micrort.signature import TensorInfo
from micrort.summary import PlanInfo, StepInfo

__version__ = "0.1.0"

__all__ = [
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

if TYPE_CHECKING:
    from micrort import backend as backend
    from micrort import nn as nn
else:

    def __getattr__(name):
        """What not everyone needs is imported on its first use."""
        if name in ("backend", "nn"):
            return importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
