"""The passes, and their order.

A pass leaves alone what it cannot yet decide, so the fusions that may need sizes run both once for a model, and again
for each template, when all sizes are known as expressions.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from micrort.compiler.passes.activations import recognise_activations
from micrort.compiler.passes.attention import fuse_attention
from micrort.compiler.passes.concats import extend_concats, rejoin_splits
from micrort.compiler.passes.dynamic import fuse_dynamic_epilogues, recognise_dynamic_products, spell_placeholders
from micrort.compiler.passes.elementwise import fuse_elementwise
from micrort.compiler.passes.embeddings import look_up_one_hot_rows
from micrort.compiler.passes.epilogues import fuse_epilogues
from micrort.compiler.passes.frames import convert_frame_tables
from micrort.compiler.passes.narrow_weights import keep_weights_narrow
from micrort.compiler.passes.norms import recognise_layer_norms
from micrort.compiler.passes.padding import fuse_padding
from micrort.compiler.passes.phases import keep_phases_defined
from micrort.compiler.passes.qdq import fuse_qdq
from micrort.compiler.passes.softmax import recognise_softmax
from micrort.compiler.passes.tied_weights import share_tied_weights
from micrort.compiler.passes.transposed_convolutions import convolve_phases
from micrort.compiler.passes.weights import Precision, pack_weights
from micrort.compiler.passes.windows import (
    drop_idle_taps,
    filter_by_frames,
    recognise_dilation,
    upsample_by_pixel_shuffle,
)
from micrort.ir.rewrite import Rewriter

Pass = Callable[[Rewriter], None]

RECOGNITIONS: list[Pass] = [
    recognise_dynamic_products,
    recognise_activations,
    recognise_layer_norms,
    recognise_dilation,
]
FUSIONS: list[Pass] = [
    keep_phases_defined,
    fuse_padding,
    drop_idle_taps,
    filter_by_frames,
    fuse_dynamic_epilogues,
    spell_placeholders,
    convolve_phases,
    fuse_qdq,
    convert_frame_tables,
    look_up_one_hot_rows,
    keep_weights_narrow,
    share_tied_weights,
    recognise_softmax,
    fuse_attention,
    fuse_epilogues,
    upsample_by_pixel_shuffle,
]
WITH_ALL_SHAPES: list[Pass] = [rejoin_splits, extend_concats, fuse_elementwise]


def for_a_model(precision: Precision) -> list[Pass]:
    return [*RECOGNITIONS, *FUSIONS, partial(pack_weights, precision=precision)]


def for_a_plan(precision: Precision) -> list[Pass]:
    return [*FUSIONS, partial(pack_weights, precision=precision), *WITH_ALL_SHAPES]
