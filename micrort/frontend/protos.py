"""ONNX's protobuf messages, without the second that importing all of onnx takes."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from functools import cache
from os.path import dirname, isfile, join
from typing import Any

Message = Any


@cache
def messages() -> Any:
    """Return the module that holds ONNX's message classes."""
    package = None if "onnx" in sys.modules else importlib.util.find_spec("onnx")
    if package and package.origin and isfile(path := join(dirname(package.origin), "onnx_ml_pb2.py")):
        # Protobuf knows a message by its descriptor, so a later `import onnx` gets these same classes.
        spec = importlib.util.spec_from_file_location(f"{__name__}.onnx_ml_pb2", path)
        if spec and spec.loader:
            module = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
            return module
    return importlib.import_module("onnx")
