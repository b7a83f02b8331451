"""Graph → Plan: the analyses, the passes, lowering, chains and the arena."""

from micrort.compiler.analysis.signature import describe_signature
from micrort.compiler.passes.weights import Precision
from micrort.compiler.pipeline import canonicalise, compile_graph, static_plan

__all__ = ["Precision", "canonicalise", "compile_graph", "describe_signature", "static_plan"]
