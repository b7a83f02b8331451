# The neondot set. Only integer convolution gains from the dot-product instructions, so all else is left to the
# neon set, and the linker drops this unit's copy of it.

include "hot.pyx"


cdef extern from * nogil:
    """
    int micrort_prepare_neon(void *job);
    """
    int micrort_prepare_neon(void* job)


cdef public int micrort_prepare_dot(void* address) noexcept nogil:
    cdef Job* job = <Job*>address
    if job.step.kind != K_CONV or job.step.options.filter.layout != L_QUADS:
        return micrort_prepare_neon(job)
    prepare_conv(job)
    return True
