"""A plan as the compiler has made it, which can say more of itself than one from a file."""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import accumulate

from micrort.compiler.lowering import lower
from micrort.compiler.plan.arena import lifetimes, place_buffers
from micrort.compiler.plan.chains import form_chains
from micrort.compiler.plan.encode import encode_steps
from micrort.errors import Origin, UnsupportedError
from micrort.host.memory import allocate
from micrort.ir.dim import is_fixed
from micrort.ir.dtypes import Array
from micrort.ir.graph import Graph, Value
from micrort.ir.op import Composite
from micrort.ops.lowering.builder import Builder
from micrort.ops.lowering.steps import Chain, Step, steps_in
from micrort.ops.lowering.views import View
from micrort.runtime.info import Allocation, StepInfo
from micrort.runtime.plans import Outline
from micrort.runtime.records import Port, Records, encode_ports


@dataclass(frozen=True)
class Plan:
    items: list[Step | Chain]
    arena_bytes: int
    records: Records

    @property
    def steps(self) -> list[Step]:
        return [step for item in self.items for step in steps_in(item)]

    def describe(self, outline: Outline) -> list[StepInfo]:
        return [_describe(step, chain) for step, (_, chain) in zip(self.steps, outline, strict=True)]

    def origins(self, step_number: int) -> tuple[Origin, ...]:
        return self.steps[step_number].origins

    def allocations(self) -> tuple[Allocation, ...]:
        starts = list(accumulate((len(steps_in(item)) for item in self.items), initial=0))
        makers = {step.y.buffer: number for number, step in reversed(list(enumerate(self.steps)))}
        allocations = []
        for block in lifetimes(self.items):
            buffer, first, last = block.buffers[0], starts[block.first], starts[block.last + 1] - 1
            if block.size:
                allocations.append(Allocation(buffer.offset, block.size, first, last, makers.get(buffer, first)))
        return tuple(allocations)


def make_plan(graph: Graph, weights: Array) -> Plan:
    for node in graph.nodes:
        if isinstance(node.op, Composite) or not all(is_fixed(value.known_shape) for value in node.outputs):
            raise UnsupportedError("its shape depends on data").at(node.origin)
    builder = lower(graph, weights)
    items = form_chains(builder.steps)
    arena_bytes = place_buffers(items)
    ports = encode_ports(_ports(graph.inputs), _ports(graph.outputs))
    return Plan(items, arena_bytes, Records(encode_steps(items, arena_bytes), _tables(builder), weights, ports))


def _ports(values: dict[str, Value]) -> list[Port]:
    return [Port(name, value.shape, value.dtype) for name, value in values.items()]


def _tables(b: Builder) -> Array:
    block = allocate(b.table_bytes)
    for offset, table in b.tables:
        block[offset : offset + table.nbytes].view(table.dtype).reshape(table.shape)[...] = table
    return block


def _describe(step: Step, chain: int | None) -> StepInfo:
    name = step.origins[0].name if step.origins else ""
    operators = tuple(origin.operator for origin in step.origins)
    moved = sum(map(_distinct_bytes, step.operands.values()))
    return StepInfo(step.kind, step.method, name, operators, step.y.shape, step.macs, moved, chain)


def _distinct_bytes(view: View) -> int:
    return math.prod(size for size, stride in zip(view.shape, view.strides) if stride) * view.dtype.itemsize
