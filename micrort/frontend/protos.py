"""ONNX's protobuf messages, without the second that importing all of onnx takes."""

from __future__ import annotations

import copy
import importlib
import importlib.util
import sys
from functools import cache
from pathlib import Path
from typing import Any

from micrort.errors import ModelError
from micrort.frontend.wire import Decoded

Message = Any  # of protobuf, or one that is Decoded


@cache
def messages() -> Any:
    """Return the module that holds ONNX's message classes."""
    package = None if "onnx" in sys.modules else importlib.util.find_spec("onnx")
    if package and package.origin and (path := Path(package.origin).with_name("onnx_ml_pb2.py")).is_file():
        # Protobuf knows a message by its descriptor, so a later `import onnx` gets these same classes.
        spec = importlib.util.spec_from_file_location(f"{__name__}.onnx_ml_pb2", path)
        if spec and spec.loader:
            module = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
            return module
    return importlib.import_module("onnx")


def parse_message(kind: str, data: bytes, name: str = "the model") -> Message:
    from google.protobuf.message import DecodeError

    try:
        return getattr(messages(), kind).FromString(data)
    except (DecodeError, UnicodeDecodeError) as error:
        raise ModelError(f"{name} is not an ONNX model, or is truncated or damaged") from error


def protobuf_copy(message: Message) -> Message:
    """Return a copy that can be changed, compared and written."""
    if isinstance(message, Decoded):
        return parse_message(message.DESCRIPTOR.name, message.encoded)
    return copy.deepcopy(message)
