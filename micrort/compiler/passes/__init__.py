"""The passes, their order, and how they are run.

A pass leaves alone what it cannot yet decide, so the fusions that may need sizes run both once for a model, and again
for each template, when all sizes are known as expressions.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from functools import partial

import numpy as np

from micrort.compiler.passes.composites import decompose_composites, spell_placeholders
from micrort.compiler.passes.concats import extend_concats, rejoin_splits
from micrort.compiler.passes.elementwise import fuse_elementwise
from micrort.compiler.passes.epilogues import fuse_epilogues
from micrort.compiler.passes.on_demand import (
    Pass,
    applies,
    has,
    has_bytes,
    has_convolution_of_product,
    has_convolution_of_signal,
    has_dequantized_weights,
    has_product_of_inputs,
    may_have_norms,
    on_demand,
)
from micrort.compiler.passes.weights import Precision, pack_weights
from micrort.compiler.passes.windows import drop_idle_taps, recognise_dilation
from micrort.ir.dtypes import FLOAT64
from micrort.ir.graph import Graph
from micrort.ir.op import Composite
from micrort.ir.rewrite import Rewriter
from micrort.ir.specialise import raise_failures

RECOGNITIONS: list[Pass] = [
    on_demand("dynamic.recognise_dynamic_products", has("DynamicSums")),
    on_demand("activations.recognise_activations", applies("mul", "div")),
    on_demand("norms.recognise_layer_norms", may_have_norms),
    recognise_dilation,
]
FUSIONS: list[Pass] = [
    on_demand("phases.keep_phases_defined", has("Fourier")),
    on_demand("padding.fuse_padding", has("Pad")),
    drop_idle_taps,
    on_demand("filters.filter_by_segments", has_convolution_of_signal),
    on_demand("dynamic.fuse_dynamic_epilogues", has("DynamicMatMul")),
    spell_placeholders,
    on_demand("transposed_convolutions.convolve_phases", has("ConvTranspose")),
    on_demand("qdq.fuse_qdq", has_bytes),
    on_demand("frames.convert_frame_tables", has("ReadFrame")),
    on_demand("embeddings.look_up_one_hot_rows", applies("equal")),
    on_demand("narrow_weights.keep_weights_narrow", has_dequantized_weights),
    on_demand("tied_weights.share_tied_weights", has("Gather")),
    on_demand("softmax.recognise_softmax", applies("exp")),
    on_demand("attention.fuse_attention", has_product_of_inputs),
    fuse_epilogues,
    on_demand("unpooled_edges.drop_unpooled_edges", has("Pool")),
    on_demand("upsampling.convolve_before_upsampling", has("Resample", "Resize", "Expand")),
    on_demand("block_upsampling.upsample_by_pixel_shuffle", has("ConvTranspose")),
]
WITH_ALL_SHAPES: list[Pass] = [
    rejoin_splits,
    extend_concats,
    on_demand("channel_scales.scale_weights", has_convolution_of_product),
    fuse_elementwise,
]


def for_a_model(precision: Precision) -> list[Pass]:
    return [*RECOGNITIONS, *FUSIONS, partial(pack_weights, precision=precision, will_gather=True)]


def for_a_plan(precision: Precision) -> list[Pass]:
    return [*FUSIONS, partial(pack_weights, precision=precision), *WITH_ALL_SHAPES]


@np.errstate(all="ignore")  # A weight that overflows is infinite, as it would be at run time.
def run_passes(graph: Graph, passes: Sequence[Pass]) -> None:
    """Rewrite a graph in place. MICRORT_PRINT_GRAPH prints it after each pass, and MICRORT_VERIFY_GRAPH checks it."""
    rewriter = Rewriter(graph)
    for rewrite in passes:
        rewrite(rewriter)
        if os.environ.get("MICRORT_PRINT_GRAPH"):
            from micrort.ir.printer import format_graph

            name = getattr(rewrite, "func", rewrite).__name__
            print(f"# after {name}\n{format_graph(rewriter.graph)}\n", file=sys.stderr)
        if os.environ.get("MICRORT_VERIFY_GRAPH"):
            from micrort.ir.verify import verify

            verify(rewriter)
    rewriter.finish()


def decompose(graph: Graph) -> None:
    if any(isinstance(node.op, Composite) and node.op.stays_whole for node in graph.nodes):
        run_passes(graph, [decompose_composites])
        raise_failures(graph)
    if any(value.dtype == FLOAT64 for value in graph.reads()):
        from micrort.compiler.passes.float64 import spell_in_float64

        run_passes(graph, [spell_in_float64])
