# Chooses among the hot kernels that take no sums of products. The last three leave some steps to cold.pxi.

# needs core: jobs, steps
# needs kernels/movement: copy, resize, roi_align
# needs kernels/elementwise: scatter_runs, vector_integer_map
# needs kernels/reduce: layer_norm, pool, reduce, softmax, top_k, vector_scan

from libc.stdint cimport int64_t

from micrort.engine.port.sets cimport *


cdef void prepare_walking(Job* job) noexcept nogil:
    cdef int64_t kind = job.step.kind
    if is_kind(kind, K_POOL): prepare_pool(job)
    elif is_kind(kind, K_RESIZE): prepare_resize(job)
    elif is_kind(kind, K_ROI_ALIGN): prepare_roi_align(job)
    elif is_kind(kind, K_COPY): prepare_copy(job)
    elif is_kind(kind, K_REDUCE): prepare_reduce(job)
    elif is_kind(kind, K_SOFTMAX): prepare_softmax(job)
    elif is_kind(kind, K_LAYER_NORM): prepare_layer_norm(job)
    elif is_kind(kind, K_TOP_K): prepare_top_k(job)
    elif is_kind(kind, K_INTEGER_MAP): prepare_vector_integer_map(job)
    elif is_kind(kind, K_SCAN): prepare_vector_scan(job)
    elif is_kind(kind, K_SCATTER): lend_to_scatter(job)
