# The product for L_STRIDED weights, which are not packed. Many pixels pack them a block at a time, in L1.

# needs core: elements, jobs, limits, sizes, steps
# needs kernels/support: lanes, operands
# needs kernels/movement: copy
# needs kernels/gemm: float_tiles, gemv, matmul, vectors

from libc.string cimport memset

from micrort.engine.simd.simd cimport *


cdef enum:
    VECTOR_CHANNELS = WIDENED_FLOATS // MAX_VECTORS  # whose sums scratch holds at a time


cdef void pack_strided(const Product* p, Py_ssize_t first, Py_ssize_t depth, Py_ssize_t panels) noexcept nogil:
    cdef Py_ssize_t down = stride_of(p.job, W, 1), across = stride_of(p.job, W, 2), panel, width
    cdef float* y
    for panel in range(panels):
        y, width = p.widened + panel * depth * PANEL, min(p.channels_left - panel * PANEL, PANEL)
        if width < PANEL:
            memset(y, 0, depth * PANEL * sizeof(float))
        copy_grid(Grid(<char*>(p.w + first * down + panel * PANEL * across), down, across), Grid(<char*>y, PANEL, 1),
                  depth, width)


cdef void multiply_strided_vectors(Product* p, Matrix* m) noexcept nogil:
    cdef Py_ssize_t done = 0, pixel, v
    while done < p.channels:
        m.data, m.channels = p.w + done * m.across, min(p.channels - done, VECTOR_CHANNELS)
        for pixel in range(p.pixels):
            for v in range(ceil_div(m.channels, LANES)):
                vstore(p.widened + pixel * VECTOR_CHANNELS + v * LANES,
                       load_or_zero(p.bias, v * LANES, m.channels - v * LANES))
        add_vector_products(m, p.x, p.x_stride, p.pixels, p.widened, VECTOR_CHANNELS)
        store_pixels(p, p.widened, VECTOR_CHANNELS, m.channels)
        move_product(p, m.channels)
        done += m.channels


cdef void multiply_strided(const Job* job, Product* p) noexcept nogil:
    """Make the product. The step chooses the method, and not the task, since that changes the order of the sums."""
    cdef Matrix m = Matrix(p.w, stride_of(job, W, 1), stride_of(job, W, 2), p.depth, p.channels)
    cdef Py_ssize_t padded = round_up(p.depth, PANEL)
    if size_of(job, Y, 3) <= MAX_GEMV_OUTPUTS and p.depth >= PANEL:
        memset(p.widened, 0, p.channels * padded * sizeof(float))
        copy_grid(Grid(<char*>p.w, m.across, m.down), Grid(<char*>p.widened, padded, 1), p.channels, p.depth)
        p.w = p.widened
        multiply_gemv(p, &job.step.options.conv.window)
    elif has_few_pixels(job, MAX_VECTORS) and (m.down == 1 or m.across == 1) and not p.tap_offsets:
        multiply_strided_vectors(p, &m)
    else:
        p.job, p.expand, p.weight_type, p.panel_stride = job, pack_strided, T_UINT8, PANEL * m.across * sizeof(float)
        multiply(p)
