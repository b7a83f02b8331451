"""Graph → Plan: the steps in order, which of them are chained, and where each tensor lies in the arena."""

from micrort.plan.planner import Plan, Port, make_plan

__all__ = ["Plan", "Port", "make_plan"]
