"""ONNX → Graph. Messages, opsets, domains and 16-bit floats all end here."""

from micrort.frontend.files import OnnxFile, Source, parse
from micrort.frontend.model import ImportedModel, read_model

__all__ = ["ImportedModel", "OnnxFile", "Source", "parse", "read_model"]
