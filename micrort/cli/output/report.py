"""The model report: what `inspect` finds out about a model, for its text, its JSON and its page alike."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import micrort
from micrort.cli.free_shapes import ask_for_shapes
from micrort.cli.output.units import bytes_text, count_text
from micrort.errors import Problem
from micrort.ir.dim import DeclaredShape
from micrort.runtime.signature import describe

if TYPE_CHECKING:
    from micrort.frontend.outline import Outline

PROFILE_ADVICE = "give an input to micrort bench --profile"


@dataclass(frozen=True)
class TensorReport:
    """An input or output. Unlike a TensorInfo, it may have a type that NumPy lacks."""

    name: str
    dtype: str
    shape: DeclaredShape
    scale: float | None = None
    zero_point: int | None = None

    def cells(self) -> tuple[str, ...]:
        quantization = f"scale {self.scale:.6g}, zero {self.zero_point}" if self.scale else ""
        return self.name, self.dtype, describe(self.shape), quantization


@dataclass(frozen=True)
class ModelReport:
    path: str
    inputs: list[TensorReport]
    outputs: list[TensorReport]
    metadata: dict[str, str]
    unsupported: list[Problem] = field(default_factory=list)
    plan: micrort.PlanInfo | None = None
    advice: str | None = None  # on how to get a plan

    def tensor_rows(self) -> list[tuple[str, ...]]:
        inputs = [("input", *tensor.cells()) for tensor in self.inputs]
        outputs = [("output", *tensor.cells()) for tensor in self.outputs]
        return inputs + outputs

    def total_rows(self) -> list[tuple[str, str]]:
        assert self.plan
        blocks = [("blocks", str(len(self.plan.blocks)))] if self.plan.blocks else []
        return [
            *blocks,
            ("steps", str(len(self.plan.steps))),
            ("MACs", count_text(self.plan.macs)),
            ("weights", bytes_text(self.plan.weight_bytes)),
            ("arena", bytes_text(self.plan.arena_bytes)),
            *_arithmetic_rows(self.plan),
        ]


def _arithmetic_rows(plan: micrort.PlanInfo) -> list[tuple[str, str]]:
    """Say how far a plan that allows 16 bits uses them."""
    used = [step.arithmetic for step in plan.steps if step.arithmetic]
    if rounded := [name for name in used if name != "float32"]:
        return [("arithmetic", f"{rounded[0]} in {len(rounded)} of {len(used)} products")]
    return [("arithmetic", f"float32; no product takes those 16 bits with the {micrort.isa()} kernels")] if used else []


def report_model(path: str, model: micrort.Model) -> ModelReport:
    """Describe a model that has loaded."""
    inputs = [_report_tensor(info) for info in model.inputs]
    outputs = [_report_tensor(info) for info in model.outputs]
    return ModelReport(path, inputs, outputs, dict(model.metadata), plan=model.plan, advice=_advice(model))


def _advice(model: micrort.Model) -> str | None:
    """Say how to see the steps that the plan lacks, if it lacks any."""
    plan, shapes = model.plan, ask_for_shapes(model.inputs)
    if plan is None:
        reason = shapes or f"its inputs decide its sizes. Fix them with --constant NAME=VALUE, or {PROFILE_ADVICE}"
        return f"there are no steps to show yet:\n{reason}"
    if all(block.is_planned for block in plan.blocks):
        return None
    reason = shapes or f"their sizes depend on the data. To see them, {PROFILE_ADVICE}"
    return f"the totals leave out the blocks that have no plan yet:\n{reason}"


def report_unsupported(path: str, outline: Outline, error: micrort.UnsupportedError) -> ModelReport:
    """Describe a model that micrort refused, by what its file declares."""
    inputs = [TensorReport(declared.name, declared.type, declared.shape) for declared in outline.inputs]
    outputs = [TensorReport(declared.name, declared.type, declared.shape) for declared in outline.outputs]
    problems = list(error.problems) or [Problem(str(error))]
    return ModelReport(path, inputs, outputs, outline.metadata, unsupported=problems)


def _report_tensor(info: micrort.TensorInfo) -> TensorReport:
    return TensorReport(info.name, info.dtype.name, info.shape, info.scale, info.zero_point)
