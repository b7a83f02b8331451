"""What a runner is made from, which is also what a pickle holds."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Protocol

import numpy as np

from micrort.errors import InputError
from micrort.host.tuples import NamedTuple
from micrort.ir.dim import Shape
from micrort.ir.dtypes import Array
from micrort.runtime.plans import AnyPlan, SavedPlan
from micrort.runtime.records import Port
from micrort.runtime.signature import describe_inputs

if TYPE_CHECKING:
    from micrort.ir.graph import Graph
    from micrort.runtime.flow_code import FlowCode
    from micrort.runtime.templates import SpecialisedPlan, Template


class OnePlan(NamedTuple):
    plan: AnyPlan


class Templates(NamedTuple):
    """The templates for all the sizes that a model takes, the quickest first."""

    templates: tuple[Template, ...]
    weights: Array
    default: SavedPlan | None = None  # for one sample, if only the batch is free

    def specialise(self, shapes: Mapping[str, Shape]) -> SpecialisedPlan:
        """Return the plan for these input shapes, or else say what the template that came nearest would need."""
        sizes = list(shapes.values())
        for template in self.templates:
            if plan := template.specialise(sizes, self.weights):
                return plan
        nearest = max(filter(None, (template.misfit(sizes) for template in self.templates)))
        raise InputError(f"the model cannot run on inputs {describe_inputs(shapes)}: {nearest.reason}")


class Planner(Protocol):
    """Makes templates and plans for a model whose shapes are free. The compiler is one."""

    weights: Array

    def template_for(self, shapes: Mapping[str, Shape]) -> Template | None: ...

    def templates_for_all_sizes(self) -> list[Template]: ...

    def plan_for(self, shapes: Mapping[str, Shape]) -> AnyPlan: ...


class FlowPlanner(Protocol):
    """Makes templates for the blocks of a flow."""

    def template_for(self, block: int, arrays: Sequence[Array]) -> Template: ...

    def flow_for_all_sizes(self) -> Flow: ...


class Flow(NamedTuple):
    """A model whose sizes or branches depend on its data. Without a planner, it has all the templates that it needs."""

    code: FlowCode
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    templates: tuple[tuple[Template, ...], ...]  # of each block
    weights: Array
    planner: FlowPlanner | None = None


class ReferenceGraph(NamedTuple):
    graph: Graph


Contents = OnePlan | Templates | Planner | Flow | ReferenceGraph


def weights_of(contents: Contents) -> Array:
    """Return the block of packed weights, which the reference backend lacks."""
    if isinstance(contents, ReferenceGraph):
        return np.empty(0, np.uint8)
    return contents.plan.records.weights if isinstance(contents, OnePlan) else contents.weights
