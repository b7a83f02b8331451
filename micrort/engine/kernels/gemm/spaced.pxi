# A shallow product for one vector of channels, on CPUs whose vectors are as wide as a panel.
#
# A tile of one vector needs many pixels to keep the multipliers busy, and an ordinary one has an address register for
# each. These pixels are a constant apart, so one address serves them all. The sums are the same as an ordinary tile's,
# to the bit.

# needs core: limits
# needs kernels/support: operands
# needs kernels/gemm: float_tiles, matmul

from micrort.engine.simd.simd cimport *


cdef enum:
    SPACED_PIXELS = 16


cdef inline bint has_spaced_tile(Py_ssize_t x_stride) noexcept nogil:
    return x_stride in (8, 16, 24, 32)


cdef inline void spaced_tiles(const Product* p, Py_ssize_t count, int x_stride) noexcept nogil:
    """Compute so many tiles. Pass a constant for the stride."""
    cdef vec acc[SPACED_PIXELS][VECTOR_VECS]
    cdef const float* x
    cdef Py_ssize_t i, k
    cdef int r
    for i in range(count):
        start_from_bias(p, acc, p.channels, SPACED_PIXELS, 1)
        for k in range(p.depth):
            x = <const float*>afresh(p.x + i * SPACED_PIXELS * x_stride + k)
            for r in range(SPACED_PIXELS):
                acc[r][0] = vfma(vsplat(x[r * x_stride]), vload(p.w + k * PANEL), acc[r][0])
        store_tile(p, i * SPACED_PIXELS, acc, p.channels, SPACED_PIXELS, 1)


cdef void multiply_spaced(Product* p) noexcept nogil:
    """Make a product that has no tables. Ordinary tiles take the pixels that are left over, or spaced otherwise."""
    cdef Py_ssize_t count = p.pixels // SPACED_PIXELS if has_spaced_tile(p.x_stride) else 0
    cdef Py_ssize_t done = count * SPACED_PIXELS
    if p.x_stride == 8: spaced_tiles(p, count, 8)
    elif p.x_stride == 16: spaced_tiles(p, count, 16)
    elif p.x_stride == 24: spaced_tiles(p, count, 24)
    else: spaced_tiles(p, count, 32)
    if done < p.pixels:
        p.x, p.y, p.pixels = p.x + done * p.x_stride, p.y + done * p.y_stride, p.pixels - done
        p.residual = moved(p.residual, done * p.residual_stride)
        multiply(p)
