# The product for L_GEMV weights. With only a few output channels a panel would be mostly padding, so the
# vectors run along the input channels instead, and are summed across at the end.

# needs core: limits, sizes, steps
# needs kernels/gemm: float_tiles, tiles

from libc.stdint cimport int32_t

from micrort.engine.simd.simd cimport *


cdef outlined store_gemv_sums(const Product* p, const float* sums, Py_ssize_t first, Py_ssize_t stop) noexcept nogil:
    """Finish these pixels, from a vector of sums for each of their channels."""
    cdef Py_ssize_t pixel, n
    cdef float total
    for pixel in range(first, stop):
        for n in range(p.channels):
            total = vsum(vload(sums)) + (p.bias[n] if p.bias else 0)
            if p.residual:
                total += p.residual[pixel * p.residual_stride + n]
            total = p.low if total < p.low else total
            p.y[pixel * p.y_stride + n] = p.high if total > p.high else total
            sums += LANES


cdef inline void add_gemv_products(vec (*acc)[MAX_GEMV_OUTPUTS], const float** x, Py_ssize_t at, const vec* weights,
                                   int rows, int outputs) noexcept nogil:
    cdef vec pixels[MAX_TILE_ROWS]
    cdef int ahead = PIXELS_AHEAD - 1 if IN_ORDER else 0, r, n
    for r in range(ahead):
        pixels[r] = vload_now(x[r] + at)
    for r in range(rows):
        if r + ahead < rows:
            pixels[r + ahead] = vload_now(x[r + ahead] + at)
        for n in range(outputs):
            acc[r][n] = vfma_now(pixels[r], weights[n], acc[r][n])


cdef inline void gemv_tile(const Product* p, Py_ssize_t taps, Py_ssize_t first, int rows, int outputs) noexcept nogil:
    """Compute so many pixels, repeating the last where they run out. Here `depth` counts the channels of one tap."""
    cdef vec acc[MAX_TILE_ROWS][MAX_GEMV_OUTPUTS]
    cdef vec weights[MAX_GEMV_OUTPUTS]
    cdef const float* x[MAX_TILE_ROWS]
    cdef const float* w = p.w
    cdef Py_ssize_t padded = round_up(p.depth, PANEL), w_stride = taps * padded, depth = p.depth, tap, c, at
    cdef float sums[ACCUMULATORS * LANES]
    cdef vec pixel
    cdef int r, n
    for r in range(rows):
        at = min(first + r, p.pixels - 1)
        x[r] = p.x + (p.pixel_offsets[at] if p.tap_offsets else at * p.x_stride)
        for n in range(outputs):
            acc[r][n] = vsplat(0)
    for tap in range(taps):
        at, c = p.tap_offsets[tap * depth] if p.tap_offsets else 0, 0
        while c + LANES <= depth:
            for n in range(outputs):
                weights[n] = vload_now(w + n * w_stride + c)
            add_gemv_products(acc, x, at + c, weights, rows, outputs)
            c += LANES
        if c < depth:
            for r in range(rows):
                pixel = vload_part(x[r] + at + c, depth - c)
                for n in range(outputs):
                    acc[r][n] = vfma(pixel, vload(w + n * w_stride + c), acc[r][n])
        w += padded
    for r in range(rows):
        for n in range(outputs):
            vstore(sums + (r * outputs + n) * LANES, acc[r][n])
    store_gemv_sums(p, sums, first, min(first + rows, p.pixels))


cdef inline void gemv_tiles(const Product* p, Py_ssize_t taps, int outputs) noexcept nogil:
    cdef int rows = min(MAX_TILE_ROWS, min(ACCUMULATORS + 3 - outputs, ACCUMULATORS) // outputs)
    cdef Py_ssize_t first = 0
    while first < p.pixels:
        gemv_tile(p, taps, first, rows, outputs)
        first += rows


cdef void multiply_gemv(Product* p, const Window* window) noexcept nogil:
    """Make the product.

    A row of the window counts as one tap where its pixels and weights both run on without a gap.
    """
    cdef Py_ssize_t taps = window.size[0], row = p.depth // taps, channels = row // window.size[1]
    cdef const int32_t* offsets = p.tap_offsets
    if offsets == NULL or row == 0 or channels % PANEL != 0 or offsets[row - 1] - offsets[0] != row - 1:
        taps *= window.size[1]
    p.depth //= taps
    if p.channels == 1: gemv_tiles(p, taps, 1)
    elif p.channels == 2: gemv_tiles(p, taps, 2)
    elif p.channels == 3: gemv_tiles(p, taps, 3)
    else: gemv_tiles(p, taps, 4)
