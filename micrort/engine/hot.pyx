# The kernels that are worth compiling for each instruction set. The build compiles this unit once per
# header under simd/, and renames its one public function after the set.

from micrort.engine._native cimport *
from micrort.engine.simd cimport *

include "kernels/common.pxi"
include "kernels/walk.pxi"
include "kernels/scalars.pxi"
include "kernels/lanes.pxi"
include "kernels/functions.pxi"
include "kernels/apply.pxi"
include "kernels/copy.pxi"
include "kernels/convert.pxi"
include "kernels/map.pxi"
include "kernels/matmul.pxi"
include "kernels/narrow.pxi"
include "kernels/lines.pxi"
include "kernels/epilogue.pxi"
include "kernels/requantize.pxi"
include "kernels/code_sum.pxi"
include "kernels/integer_matmul.pxi"
include "kernels/conv.pxi"
include "kernels/planar.pxi"
include "kernels/reduce.pxi"
include "kernels/winograd_guard.pxi"
include "kernels/winograd.pxi"
include "kernels/line_winograd.pxi"
include "kernels/integer_winograd.pxi"
include "kernels/depthwise.pxi"
include "kernels/integer_depthwise.pxi"
include "kernels/lookup.pxi"
include "kernels/pool.pxi"
include "kernels/resize.pxi"
include "kernels/softmax.pxi"
include "kernels/layer_norm.pxi"
include "kernels/recurrent.pxi"


cdef public int micrort_prepare_hot(void* address) noexcept nogil:
    """Give the job its kernel, if that is one of these."""
    cdef Job* job = <Job*>address
    cdef int64_t kind = job.step.kind
    if kind == K_CONV and job.step.options.filter.layout in (L_WINOGRAD2, L_WINOGRAD4): prepare_winograd(job)
    elif kind == K_CONV and QUICK_PAIRS and suits_integer_winograd(job): prepare_integer_winograd(job)
    elif kind == K_CONV and suits_line_winograd(job): prepare_line_winograd(job)
    elif kind == K_CONV and WIDE and suits_planar(job): prepare_planar(job)
    elif kind == K_CONV: prepare_conv(job)
    elif kind == K_DEPTHWISE and is_integer(job): prepare_integer_depthwise(job)
    elif kind == K_DEPTHWISE: prepare_depthwise(job)
    elif kind == K_POOL: prepare_pool(job)
    elif kind == K_RESIZE: prepare_resize(job)
    elif kind == K_COPY: prepare_copy(job)
    elif kind == K_MAP: prepare_any_map(job)
    elif kind == K_LOOKUP: prepare_lookup(job)
    elif kind == K_REDUCE: prepare_reduce(job)
    elif kind == K_SOFTMAX: prepare_softmax(job)
    elif kind == K_LAYER_NORM: prepare_layer_norm(job)
    elif kind == K_RECURRENT: prepare_recurrent(job)
    job.flushes = kind == K_RECURRENT or (kind in (K_CONV, K_DEPTHWISE) and not keeps_denormals(job))
    return job.kernel != NULL
