# The product of one pixel that follows a ReLU, as in a dense layer on one sample.
#
# It waits for its weights, and about half of those would be multiplied by zero. Each step of a panel's depth is a cache
# line, so it lists the steps whose input isn't zero, and loads only those.

# needs core: elements, jobs, limits, steps
# needs kernels/support: operands
# needs kernels/elementwise: apply
# needs kernels/gemm: float_tiles, matmul

from libc.stdint cimport int32_t

from micrort.engine.simd.simd cimport *


cdef enum:
    HAS_SPARSE_TILE = LANES // 8  # NEON multiplies by lane, which gains as much.


cdef inline bint skips_zeros(const Job* job) noexcept nogil:
    """The step decides, and not the task, since this changes the order of the sums."""
    return job.step.options.conv.may_skip_zeros and has_few_pixels(job, 1) and type_of(job, W) == T_FLOAT32


cdef inline Py_ssize_t list_nonzeros(const Product* p, int32_t* steps) noexcept nogil:
    cdef Py_ssize_t count = 0, k
    for k in range(p.depth):
        steps[count] = k
        count += (<const int32_t*>p.x)[k] != 0
    return count


cdef inline void sparse_strips(Product* p, const int32_t* steps, Py_ssize_t count, int vecs) noexcept nogil:
    """Compute strips of so many vectors, while the channels reach into their last panel. Pass a constant."""
    cdef vec acc[1][VECTOR_VECS]
    cdef float sums[VECTOR_VECS * LANES]
    cdef const float* x = p.x
    cdef Py_ssize_t width = vecs * LANES, i
    cdef int v
    while p.channels > width - PANEL:
        for v in range(vecs):
            acc[0][v] = vsplat(0)
        for i in range(count):
            add_products(acc, &x, steps[i], p.w + steps[i] * PANEL, p.panel_stride, 1, vecs)
        for v in range(vecs):
            vstore(sums + v * LANES, acc[0][v])
        store_sparse(p, sums, min(width, p.channels))
        p.w, p.channels = p.w + width // PANEL * p.panel_stride, p.channels - width


cdef outlined store_sparse(Product* p, float* sums, Py_ssize_t channels) noexcept nogil:
    """Add the bias, finish and store so many channels, and move on to the next."""
    if p.bias:
        combine(F_ADD, sums, p.bias, sums, channels)
    store_pixels(p, sums, 0, channels)
    move_product(p, channels)


cdef void multiply_sparse(Product* p, int32_t* steps) noexcept nogil:
    """Make a product that has no tables. `steps` is room for its depth."""
    cdef Py_ssize_t count = list_nonzeros(p, steps)
    sparse_strips(p, steps, count, VECTOR_VECS)
    if WIDE:
        sparse_strips(p, steps, count, TILE_VECS)
    sparse_strips(p, steps, count, PANEL // LANES)
