"""ONNX → Graph. Nothing outside this package reads ONNX's messages."""

from micrort.frontend.model import Declared, Source, Translation, read_model

__all__ = ["Declared", "Source", "Translation", "read_model"]
