# The kernels that are worth compiling for each instruction set. The build compiles them once for each
# header under simd/, through kernels.c.

from micrort.engine._native cimport *
from micrort.engine.port.amx cimport *
from micrort.engine.port.sets cimport *
from micrort.engine.simd.simd cimport *

include "core/sizes.pxi"

include "kernels/all_walks.pxi"

include "kernels/selection/suppress.pxi"

include "kernels/sampling/fft.pxi"
include "kernels/sampling/frame.pxi"
include "kernels/sampling/grid_sample.pxi"

include "kernels/gemm/tiles.pxi"
include "kernels/gemm/float_tiles.pxi"
include "kernels/gemm/swept_tiles.pxi"
include "kernels/gemm/matmul.pxi"
include "kernels/gemm/few_channels.pxi"
include "kernels/gemm/spaced.pxi"
include "kernels/gemm/sparse.pxi"
include "kernels/gemm/step_lists.pxi"
include "kernels/gemm/gemv.pxi"
include "kernels/gemm/vectors.pxi"
include "kernels/gemm/strided.pxi"
include "kernels/gemm/narrow.pxi"
include "kernels/gemm/attention.pxi"
include "kernels/gemm/requantize.pxi"
include "kernels/gemm/quads.pxi"
include "kernels/gemm/amx.pxi"
include "kernels/gemm/lane_matmul.pxi"
include "kernels/gemm/i8mm.pxi"
include "kernels/gemm/integer_tiles.pxi"
include "kernels/gemm/overlapped_tiles.pxi"
include "kernels/gemm/sparse_quads.pxi"
include "kernels/gemm/integer_matmul.pxi"
include "kernels/gemm/rounding.pxi"
include "kernels/gemm/bfloat16.pxi"
include "kernels/gemm/float16.pxi"
include "kernels/gemm/lean_matmul.pxi"
include "kernels/gemm/recurrent.pxi"

include "kernels/conv/geometry.pxi"
include "kernels/conv/epilogue.pxi"
include "kernels/conv/byte_staging.pxi"
include "kernels/conv/integer_planar.pxi"
include "kernels/conv/direct.pxi"
include "kernels/conv/planar.pxi"
include "kernels/conv/stem.pxi"
include "kernels/conv/winograd_guard.pxi"
include "kernels/conv/winograd_tiles.pxi"
include "kernels/conv/winograd_taps.pxi"
include "kernels/conv/winograd.pxi"
include "kernels/conv/winograd_1d.pxi"
include "kernels/conv/depthwise_tiles.pxi"
include "kernels/conv/depthwise.pxi"
include "kernels/conv/rolling_depthwise.pxi"
include "kernels/conv/thin_depthwise.pxi"

include "kernels/quantized/add.pxi"
include "kernels/quantized/byte_pool.pxi"
include "kernels/quantized/conversions.pxi"
include "kernels/quantized/dynamic.pxi"
include "kernels/quantized/dynamic_recurrent.pxi"
include "kernels/quantized/lean_depthwise.pxi"
include "kernels/quantized/lookup.pxi"
include "kernels/quantized/vector_lookup.pxi"
include "kernels/quantized/integer_gemv.pxi"
include "kernels/quantized/integer_winograd.pxi"
include "kernels/quantized/sliding_depthwise.pxi"
include "kernels/quantized/depthwise_blocks.pxi"
include "kernels/quantized/descending_depthwise.pxi"
include "kernels/quantized/gathered_depthwise.pxi"
include "kernels/quantized/integer_depthwise.pxi"
include "kernels/quantized/staged_depthwise.pxi"


cdef extern from *:
    """
    __attribute__((cold)) static int prepare_hot(void *job); /* It and what it inlines are compiled for size. */
    """


cdef inline void prepare_any_conv(Job* job) noexcept nogil:
    cdef int layout = job.step.options.conv.layout
    if is_layout(layout, L_WINOGRAD2) or is_layout(layout, L_WINOGRAD4) or holds_taps(job): prepare_winograd(job)
    elif QUICK_PAIRS and is_layout(layout, L_QUADS) and suits_integer_winograd(job): prepare_integer_winograd(job)
    elif is_layout(layout, L_PANELS) and suits_winograd_1d(job): prepare_winograd_1d(job)
    elif LANES >= 8 and is_layout(layout, L_PANELS) and suits_stem(job): prepare_stem(job)
    elif LANES >= 8 and is_layout(layout, L_PANELS) and suits_planar(job): prepare_planar(job)
    else: prepare_conv(job)
    if SATURATES and is_layout(layout, L_QUADS) and not is_lean(job) and suits_integer_gemv(job):
        prepare_integer_gemv(job)


cdef inline void prepare_any_integer_depthwise(Job* job) noexcept nogil:
    prepare_integer_depthwise(job)
    if ARM_BYTES and suits_staged_depthwise(job):
        prepare_staged_depthwise(job)


cdef inline void prepare_any_map(Job* job) noexcept nogil:
    prepare_map(job)
    if is_quantized_add(job): job.kernel = quantized_add
    elif QUICK_PAIRS and is_conversion(job): job.kernel = convert_quantized


cdef int prepare_hot "prepare_hot"(void* address) noexcept nogil:
    """Give the job its kernel, if that is one of these."""
    if QUICK_DOTS:  # dot.pyx never comes here, and this spares the compiler all that it doesn't use.
        return False
    cdef Job* job = <Job*>address
    cdef int64_t kind = K_CONV if job.step.kind == K_MATMUL else job.step.kind
    if is_kind(kind, K_CONV): prepare_any_conv(job)
    elif is_kind(kind, K_DEPTHWISE) and multiplies_integers(job) and is_lean(job): prepare_lean_depthwise(job)
    elif is_kind(kind, K_DEPTHWISE) and multiplies_integers(job): prepare_any_integer_depthwise(job)
    elif is_kind(kind, K_DEPTHWISE) and WIDE and suits_rolling_depthwise(job): prepare_rolling_depthwise(job)
    elif is_kind(kind, K_DEPTHWISE) and LANES >= 8 and suits_thin_depthwise(job): prepare_thin_depthwise(job)
    elif is_kind(kind, K_DEPTHWISE): prepare_depthwise(job)
    elif is_kind(kind, K_POOL) and PACKS_BYTES and not is_lean(job) and suits_byte_pool(job): prepare_byte_pool(job)
    elif is_kind(kind, K_POOL) and PACKS_BYTES and not is_lean(job) and is_mean_of_bytes(job):
        prepare_mean_of_bytes(job)
    elif is_kind(kind, K_RECURRENT): prepare_recurrent(job)
    elif is_kind(kind, K_DYNAMIC_RECURRENT): prepare_dynamic_recurrent(job)
    elif is_kind(kind, K_ATTENTION): prepare_attention(job)
    elif is_kind(kind, K_RANGE): prepare_range(job)
    elif is_kind(kind, K_DYNAMIC_MATMUL): prepare_dynamic_matmul(job)
    elif is_kind(kind, K_MAP): prepare_any_map(job)
    elif is_kind(kind, K_LOOKUP): prepare_any_lookup(job)
    elif is_kind(kind, K_SUPPRESS): prepare_suppress(job)
    elif is_kind(kind, K_FFT): prepare_fft(job)
    elif is_kind(kind, K_GRID_SAMPLE): prepare_grid_sample(job)
    elif is_kind(kind, K_FRAME): prepare_frame(job)
    else: prepare_walking(job)
    if QUICK_PAIRS and kind in (K_CONV, K_DEPTHWISE) and multiplies_integers(job):
        job.only_saturates = only_saturates(job)
    job.flushes = kind in (K_RECURRENT, K_ATTENTION) or (kind in (K_CONV, K_DEPTHWISE) and not keeps_denormals(job))
    return job.kernel != NULL
