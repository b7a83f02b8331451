# The sets that add a dot-product instruction to a plainer set. Only integer products gain from it, so all else is
# left to that set, and the linker drops this unit's copy of it.

include "kernels/hot.pyx"
include "kernels/quantized/quad_depthwise.pxi"


cdef extern from * nogil:
    """
    int micrort_prepare_plain(void *job);
    """
    int micrort_prepare_plain(void* job)  # The build renames it after the plainer set.


cdef public int micrort_prepare_dot(void* address) noexcept nogil:
    cdef Job* job = <Job*>address
    if job.step.kind in (K_CONV, K_MATMUL) and job.step.options.conv.layout == L_QUADS:
        prepare_conv(job)
    elif not micrort_prepare_plain(job):
        return False
    elif job.step.kind == K_DYNAMIC_MATMUL:
        job.kernel = multiply_dynamic
    elif job.step.kind == K_DEPTHWISE and WIDE and suits_quad_depthwise(job):
        prepare_quad_depthwise(job)
    return True
