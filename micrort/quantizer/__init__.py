"""A float ONNX model and samples of its input → a standard QDQ model, and a report on it.

This works on ONNX's own nodes and not on the graph, since all that it doesn't quantize must stay as it was written.
`pipeline.py` gives the order of the work.
"""

from micrort.quantizer.pipeline import quantize, quantize_and_measure
from micrort.quantizer.report import LayerCost, Report

__all__ = ["LayerCost", "Report", "quantize", "quantize_and_measure"]
