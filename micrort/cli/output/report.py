"""What `inspect` finds out about a model, apart from how it is shown."""

from __future__ import annotations

import argparse
from dataclasses import dataclass, field

import micrort
from micrort.cli.loading import ask_for_shapes, load_with_batch_of_one, recipe_from
from micrort.cli.output.tables import bytes_text, count_text
from micrort.ir.dim import DeclaredShape
from micrort.runtime.signature import describe


@dataclass(frozen=True)
class Tensor:
    """Like a TensorInfo, but its type may be one that NumPy lacks."""

    name: str
    dtype: str
    shape: DeclaredShape
    scale: float | None = None
    zero_point: int | None = None


@dataclass(frozen=True)
class Survey:
    path: str
    inputs: list[Tensor]
    outputs: list[Tensor]
    metadata: dict[str, str]
    unsupported: list[str] = field(default_factory=list)
    plan: micrort.PlanInfo | None = None
    advice: str | None = None  # on how to get a plan

    def tensor_rows(self) -> list[tuple[str, ...]]:
        return [
            (role, t.name, t.dtype, describe(t.shape), f"scale {t.scale:.6g}, zero {t.zero_point}" if t.scale else "")
            for role, tensors in (("input", self.inputs), ("output", self.outputs))
            for t in tensors
        ]

    def total_rows(self) -> list[tuple[str, str]]:
        assert self.plan
        return [
            ("steps", str(len(self.plan.steps))),
            ("MACs", count_text(self.plan.macs)),
            ("weights", bytes_text(self.plan.weight_bytes)),
            ("arena", bytes_text(self.plan.arena_bytes)),
        ]


def survey(args: argparse.Namespace) -> Survey:
    try:
        _, model = load_with_batch_of_one(recipe_from(args))
    except micrort.UnsupportedError as error:
        return _of_unsupported(args.model, error)
    inputs, outputs = (
        [Tensor(info.name, info.dtype.name, info.shape, info.scale, info.zero_point) for info in infos]
        for infos in (model.inputs, model.outputs)
    )
    advice = None
    if model.plan is None:
        reason = ask_for_shapes(model.inputs) or "an input decides a shape or branch. Fix it with --constant NAME=VALUE"
        advice = f"there are no steps to show yet:\n{reason}"
    return Survey(args.model, inputs, outputs, dict(model.metadata), [], model.plan, advice)


def _of_unsupported(path: str, error: micrort.UnsupportedError) -> Survey:
    from micrort.frontend.outline import read_outline

    try:
        outline = read_outline(path)
    except micrort.ModelError:
        raise error from None
    inputs, outputs = ([Tensor(p.name, p.type, p.shape) for p in ports] for ports in (outline.inputs, outline.outputs))
    return Survey(path, inputs, outputs, outline.metadata, list(map(str, error.problems or [error])))
