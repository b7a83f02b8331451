# The product for up to a vector and a half of channels, on CPUs whose vectors are as wide as a panel.
#
# An ordinary tile would leave lanes idle there, and load a pixel for each multiplication. This one takes two
# steps of the depth at once: a channel has two lanes, for its even and its odd steps, which are added last.

# needs core: limits
# needs kernels/gemm: float_tiles, tiles

from libc.stdint cimport int32_t

from micrort.engine.simd.simd cimport *


cdef enum:
    HALF = LANES // 2  # the channels in a vector of such sums
    MAX_HALVES = 3


cdef inline void few_channels_tile(const Product* p, Py_ssize_t first, int rows, int halves) noexcept nogil:
    """Compute `rows` pixels by so many half vectors of channels. Pass constants for both."""
    cdef vec acc[MAX_TILE_ROWS][VECTOR_VECS]
    cdef vec weights[MAX_HALVES]
    cdef const float* x[MAX_TILE_ROWS]
    cdef const float* w = p.w
    cdef const float* stop = w + p.depth * PANEL
    cdef const int32_t* taps = p.tap_offsets
    cdef Py_ssize_t k = 0, tap
    cdef int vecs = (halves + 1) // 2, lanes = p.channels - (vecs - 1) * LANES, r, h
    cdef vec even, odd
    for r in range(rows):
        x[r] = p.x + (p.pixel_offsets[first + r] if taps else (first + r) * p.x_stride)
        for h in range(halves):
            acc[r][h] = vsplat(0)
    while w < stop:
        for h in range(halves):
            even, odd = vload(w + h // 2 * p.panel_stride), vload(w + h // 2 * p.panel_stride + PANEL)
            weights[h] = vzip_high(even, odd) if h % 2 else vzip_low(even, odd)
        tap = taps[k] if taps else k
        for r in range(rows):
            for h in range(halves):
                acc[r][h] = vfma(vsplat_pair(x[r] + tap), weights[h], acc[r][h])
        k, w = k + 2, w + 2 * PANEL

    for h in range(vecs):
        even = load_in_strip(p.bias, h, vecs, lanes) if p.bias else vsplat(0)
        for r in range(rows):
            acc[r][h] = vadd(vadd_pairs(acc[r][2 * h], acc[r][min(2 * h + 1, halves - 1)]), even)
    store_tile(p, first, acc, lanes, rows, vecs)


cdef inline void few_channels_tiles(const Product* p, int halves) noexcept nogil:
    cdef Py_ssize_t first = 0
    while first + MAX_TILE_ROWS <= p.pixels:
        few_channels_tile(p, first, MAX_TILE_ROWS, halves)
        first += MAX_TILE_ROWS
    while first + MAX_TILE_ROWS // 2 <= p.pixels:  # Once at most, but outside a loop GCC spills the sums.
        few_channels_tile(p, first, MAX_TILE_ROWS // 2, halves)
        first += MAX_TILE_ROWS // 2
    while first < p.pixels:
        few_channels_tile(p, first, 1, halves)
        first += 1


cdef void multiply_few_channels(const Product* p) noexcept nogil:
    """Make the product of float32 weights and inputs that lie in pairs."""
    if p.channels <= HALF: few_channels_tiles(p, 1)
    elif p.channels <= 2 * HALF: few_channels_tiles(p, 2)
    else: few_channels_tiles(p, 3)
