"""A plan as the compiler has made it, which can say more of itself than one from a file."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import TYPE_CHECKING

import numpy as np

from micrort.compiler.lowering import lower
from micrort.compiler.plan.arena import lifetimes, place_buffers
from micrort.compiler.plan.chains import form_chains
from micrort.compiler.plan.encode import encode_steps
from micrort.errors import Origin, UnsupportedError
from micrort.host.memory import allocate
from micrort.ir.dim import example, is_fixed
from micrort.ir.dtypes import Array
from micrort.ir.frozen import frozen
from micrort.ir.graph import Graph, Node, Value
from micrort.ir.op import Composite
from micrort.ops.lowering.steps import Chain, MapStep, Step, steps_in
from micrort.ops.lowering.tables import Tables
from micrort.ops.lowering.views import View, varies
from micrort.runtime.info import Allocation, StepInfo
from micrort.runtime.plans import StepOutlines
from micrort.runtime.records import Port, Records, Signature, encode_ports, signature_of

if TYPE_CHECKING:
    from micrort.ir.trace import Trace


@frozen
class Schedule:
    """Steps in their order and their chains, with a place for every buffer."""

    items: list[Step | Chain]
    arena_bytes: int
    tables: Tables

    @property
    def steps(self) -> list[Step]:
        return [step for item in self.items for step in steps_in(item)]


@frozen
class Plan:
    schedule: Schedule
    records: Records

    @property
    def signature(self) -> Signature:
        return signature_of(self.records.ports)

    def describe(self, outline: StepOutlines) -> list[StepInfo]:
        return [describe_step(step, *own[1:]) for step, own in zip(self.schedule.steps, outline, strict=True)]

    def origins(self, step_number: int) -> tuple[Origin, ...]:
        return self.schedule.steps[step_number].origins

    def allocations(self) -> tuple[Allocation, ...]:
        return allocations_of(self.schedule.items)


def is_undecided(node: Node) -> bool:
    """Tell whether a node still lacks something that it needs to be lowered."""
    return isinstance(node.op, Composite) or not all(is_fixed(value.known_shape) for value in node.outputs)


@np.errstate(all="ignore")  # A table is as wild as the attributes that it is made from.
def make_schedule(graph: Graph, weights: Array, trace: Trace | None = None) -> Schedule:
    for node in filter(is_undecided, graph.nodes):
        raise UnsupportedError("its shape depends on data").at(node.origin)
    builder = lower(graph, weights, trace)
    if trace:
        trace.node = None
    items = form_chains(builder.steps)
    return Schedule(items, place_buffers(items), builder.tables)


def make_plan(graph: Graph, weights: Array) -> Plan:
    """Make the plan of a graph whose sizes are all numbers."""
    schedule = make_schedule(graph, weights)
    steps = encode_steps(schedule.items, schedule.arena_bytes)
    ports = encode_ports(ports_of(graph.inputs), ports_of(graph.outputs))
    return Plan(schedule, Records(steps, table_block(schedule.tables), weights, ports))


def ports_of(values: dict[str, Value]) -> list[Port]:
    return [Port(name, value.shape, value.dtype) for name, value in values.items()]


def table_block(tables: Tables) -> Array:
    """Return the tables that are held, as one block. An expression's place holds its example."""
    block = allocate(tables.held_bytes)
    for offset, elements, dtype in tables.held:
        numbers = np.frompyfunc(example, 1, 1)(elements) if elements.dtype == object else elements
        block[offset : offset + elements.size * dtype.itemsize].view(dtype).reshape(elements.shape)[...] = numbers
    return block


def allocations_of(items: Sequence[Step | Chain]) -> tuple[Allocation, ...]:
    starts = list(accumulate((len(steps_in(item)) for item in items), initial=0))
    steps = [step for item in items for step in steps_in(item)]
    makers = {step.y.buffer: number for number, step in reversed(list(enumerate(steps)))}
    allocations = []
    for block in lifetimes(items):
        buffer, first, last = block.buffers[0], starts[block.first], starts[block.last + 1] - 1
        if block.size:
            allocations.append(Allocation(buffer.offset, block.nbytes, first, last, makers.get(buffer, first)))
    return tuple(allocations)


def describe_step(step: Step, chain: int | None, arithmetic: str | None = None) -> StepInfo:
    name = step.origins[0].name if step.origins else ""
    operators = tuple(origin.operator for origin in step.origins)
    moved = sum(map(_distinct_bytes, step.operands.values()))
    return StepInfo(
        step.kind, _method(step), name, operators, step.y.shape, step.macs, moved, chain, arithmetic=arithmetic
    )


def _method(step: Step) -> str:
    """Return how a step works, or for a map the activations that a file may have spelled out."""
    if step.method or not isinstance(step, MapStep):
        return step.method
    return " ".join(filter(None, (instruction.operation.title for instruction in step.program)))


def _distinct_bytes(view: View) -> int:
    return (
        math.prod(size for size, stride in zip(view.shape, view.strides) if varies(size, stride)) * view.dtype.itemsize
    )
