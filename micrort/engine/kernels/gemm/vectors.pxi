# A few vectors times a matrix that is read once, where it lies. Packing it would cost more than the product.
#
# The rows or columns that go together lie far apart, because memory delivers several streams faster than one.

# needs core: limits, sizes

from micrort.engine.simd.simd cimport *


cdef enum:
    MAX_VECTORS = 4  # beyond which packing pays
    DOTTED = 4       # columns that share each load of a vector
    FLOATS_AHEAD = 256
    STACKED = 8      # rows that share each load and store of the sums


cdef struct Matrix:
    # [depth, channels], of which one stride is 1.
    const float* data
    Py_ssize_t down, across
    Py_ssize_t depth, channels


cdef inline void add_dots(const Matrix* m, Py_ssize_t first, Py_ssize_t apart, const float* x,
                          float* sums) noexcept nogil:
    """Add the products with DOTTED dense columns, repeating the last where they run out."""
    cdef vec acc[DOTTED]
    cdef const float* w[DOTTED]
    cdef Py_ssize_t depth = m.depth, k = 0
    cdef int c, v
    for c in range(DOTTED):
        acc[c], w[c] = vsplat(0), m.data + min(first + c * apart, m.channels - 1) * m.across
    while k + PANEL <= depth:
        for c in range(DOTTED):
            prefetch(w[c] + k + FLOATS_AHEAD)
            for v in range(PANEL // LANES):
                acc[c] = vfma(vload(x + k + v * LANES), vload(w[c] + k + v * LANES), acc[c])
        k += PANEL
    while k < depth:
        for c in range(DOTTED):
            acc[c] = vfma(vload_part(x + k, min(depth - k, LANES)), vload_part(w[c] + k, min(depth - k, LANES)), acc[c])
        k += LANES
    for c in range(DOTTED):
        sums[first + c * apart] += vsum(acc[c])


cdef inline void add_rows(const Matrix* m, Py_ssize_t first, Py_ssize_t apart, const float* x, float* sums,
                          int rows) noexcept nogil:
    """Add multiples of dense rows. Pass a constant for `rows`."""
    cdef vec factors[STACKED]
    cdef const float* w = m.data + first * m.down
    cdef Py_ssize_t down = apart * m.down, channels = m.channels, c = 0
    cdef vec total
    cdef int r
    for r in range(rows):
        factors[r] = vsplat(x[first + r * apart])
    while c + LANES <= channels:
        total = vload(sums + c)
        for r in range(rows):
            total = vfma(factors[r], vload(w + r * down + c), total)
        vstore(sums + c, total)
        c += LANES
    if c < channels:
        total = vload(sums + c)
        for r in range(rows):
            total = vfma(factors[r], vload_part(w + r * down + c, channels - c), total)
        vstore(sums + c, total)


cdef void add_vector_products(const Matrix* m, const float* x, Py_ssize_t x_stride, Py_ssize_t count, float* sums,
                              Py_ssize_t sums_stride) noexcept nogil:
    """Add the product of each dense vector to its sums, which are padded to whole panels."""
    cdef Py_ssize_t apart = ceil_div(m.channels, DOTTED) if m.down == 1 else m.depth // STACKED, first, i
    for first in range(apart):
        for i in range(count):
            if m.down == 1: add_dots(m, first, apart, x + i * x_stride, sums + i * sums_stride)
            else: add_rows(m, first, apart, x + i * x_stride, sums + i * sums_stride, STACKED)
    for first in range(apart * STACKED, 0 if m.down == 1 else m.depth):
        for i in range(count):
            add_rows(m, first, 0, x + i * x_stride, sums + i * sums_stride, 1)
