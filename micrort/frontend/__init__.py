"""ONNX → Graph. Nothing outside this package reads ONNX's messages."""

from micrort.frontend.fields import Declared
from micrort.frontend.files import Source
from micrort.frontend.model import Translation, read_model

__all__ = ["Declared", "Source", "Translation", "read_model"]
