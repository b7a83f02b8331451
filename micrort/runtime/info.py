"""Read-only accounts of a model and its plan. They may gain fields, and kinds and methods are open sets."""

from __future__ import annotations

from dataclasses import field

from micrort.ir.frozen import frozen


@frozen
class StepInfo:
    kind: str  # "conv", "depthwise", "pool", "map", "copy", …
    method: str  # such as "3x3 winograd4", or why a copy is made
    name: str  # of the first node of the file that it stands for
    operators: tuple[str, ...]  # of all those nodes
    shape: tuple[int, ...]  # of its result, in the order of memory
    macs: int  # as the operator defines them, whatever the method saves
    bytes: int  # read and written
    chain: int | None = None  # steps with the same number run together, band by band
    seconds: float | None = None  # in a profile
    block: int | None = None  # its place in PlanInfo.blocks, if the model has any
    runs: int = 1  # in a profile, how often it ran; its seconds, macs and bytes are then the sums
    arithmetic: str | None = None  # of a product that was allowed 16 bits: their type, or "float32" if it is not used

    @property
    def gflops(self) -> float | None:
        return 2e-9 * self.macs / self.seconds if self.seconds else None


@frozen
class Allocation:
    """A tensor's place in the arena, from one step to another."""

    offset: int
    size: int
    first: int
    last: int
    maker: int  # the step that first writes it, which in a chain comes after `first`


@frozen
class BlockInfo:
    """A straight line of steps, in a model whose sizes or branches depend on its data."""

    within: tuple[str, ...]  # the outermost first: "loop", "then" or "else"
    is_planned: bool  # Unless its sizes are fixed, it has steps only once it has run.


@frozen
class PlanInfo:
    steps: tuple[StepInfo, ...] = field(repr=False)
    arena_bytes: int  # the whole context of a run on one thread
    weight_bytes: int
    macs: int
    threads: int = field(default=1, repr=False, compare=False)  # that a run uses, if the system allows them
    allocations: tuple[Allocation, ...] | None = field(default=None, repr=False, compare=False)  # not in a .mrt file
    blocks: tuple[BlockInfo, ...] = field(default=(), repr=False, compare=False)


@frozen
class Header:
    """What an ONNX file says of itself."""

    producer_name: str = ""
    graph_name: str = ""
    domain: str = ""
    description: str = ""
    graph_description: str = ""
    version: int = 0
