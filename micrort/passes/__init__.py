"""Graph → Graph. The first list runs once for a model, and the second for each set of input shapes.

A pass leaves alone what it cannot yet decide, so the fusions that may need sizes appear in both.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from micrort.graph import Graph
from micrort.passes.activations import recognise_activations
from micrort.passes.epilogues import fuse_epilogues
from micrort.passes.formulas import fuse_elementwise
from micrort.passes.integers import keep_codes
from micrort.passes.joins import extend_concats, rejoin_splits
from micrort.passes.norms import recognise_layer_norms
from micrort.passes.padding import fuse_padding
from micrort.passes.weights import pack_weights
from micrort.passes.windows import recognise_dilation, upsample_by_blocks

Pass = Callable[[Graph], None]

FUSIONS: list[Pass] = [fuse_padding, keep_codes, fuse_epilogues, upsample_by_blocks, pack_weights]
ONCE: list[Pass] = [recognise_activations, recognise_layer_norms, recognise_dilation, *FUSIONS]
PER_SHAPE: list[Pass] = [*FUSIONS, rejoin_splits, extend_concats, fuse_elementwise]


def run_passes(graph: Graph, passes: Sequence[Pass]) -> None:
    for rewrite in passes:
        rewrite(graph)
