"""micrort: a small, fast CPU runtime for convolutional networks in ONNX."""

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
