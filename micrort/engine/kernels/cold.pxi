# Chooses among the kernels that are compiled only once, for size. hot.pyx chooses among the others.

# needs core: jobs, steps
# needs kernels/movement: index
# needs kernels/elementwise: float64_map, integer_map
# needs kernels/reduce: scan
# needs kernels/sampling: float64_fourier
# needs kernels/selection: nonzero, sort
# needs kernels/sampling: random

from libc.stdint cimport int64_t

from micrort.engine.port.sets cimport *


cdef bint prepare_cold(Job* job) noexcept nogil:
    cdef int64_t kind = job.step.kind
    if is_kind(kind, K_INTEGER_MAP): prepare_integer_map(job)
    elif is_kind(kind, K_FLOAT64_MAP): prepare_float64_map(job)
    elif is_kind(kind, K_SCAN): prepare_scan(job)
    elif is_kind(kind, K_GATHER): prepare_gather(job)
    elif is_kind(kind, K_SCATTER): prepare_scatter(job)
    elif is_kind(kind, K_FFT): prepare_float64_fft(job)
    elif is_kind(kind, K_NONZERO): prepare_nonzero(job)
    elif is_kind(kind, K_SORT): prepare_sort(job)
    elif is_kind(kind, K_RANDOM): prepare_random(job)
    return job.kernel != NULL
