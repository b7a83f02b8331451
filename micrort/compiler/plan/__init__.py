"""Steps → Plan: which of them are chained, where each tensor lies in the arena, and the records for the engine."""

from micrort.compiler.plan.plan import Plan, make_plan

__all__ = ["Plan", "make_plan"]
