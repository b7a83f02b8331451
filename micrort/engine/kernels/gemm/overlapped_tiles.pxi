# Tiles of a 1×1 integer layer that are requantized while the next is multiplied, with AVX-512 and VNNI.
#
# Those two take different ports, but a CPU looks too little ahead to overlap them by itself. So a tile has only half of
# the sums that would fit the registers, and each of its first quads also stores a part of the tile before. That pays
# in shallow layers, which mostly end in a ReLU. Tiles so low have no loads to spare for tables of offsets.

# needs core: limits
# needs kernels/gemm: integer_tiles, quads, requantize, tiles

from libc.stdint cimport int8_t, uint8_t

from micrort.engine.simd.simd cimport *


cdef enum:
    OVERLAPPED_SUMS = 12
    MIN_OVERLAPPED_TILES = 11
    MAX_OVERLAPPED_QUADS = 48


cdef inline int parts_of_tile(int vecs) noexcept nogil:
    """Return how many vectors of bytes a tile gives."""
    return OVERLAPPED_SUMS // (4 // vecs * vecs)


cdef inline bint may_overlap(const IntegerStrip* s, int vecs) noexcept nogil:
    return (s.only_saturates
            and not s.pixels.taps
            and parts_of_tile(vecs) < s.quads <= MAX_OVERLAPPED_QUADS
            and s.pixels.count * vecs >= MIN_OVERLAPPED_TILES * OVERLAPPED_SUMS)


cdef inline void add_spaced_quad(ivec (*acc)[TILE_VECS], const uint8_t* x, Py_ssize_t x_stride, const int8_t* w,
                                 Py_ssize_t panel_stride, int vecs) noexcept nogil:
    cdef ivec weights[TILE_VECS]
    cdef ivec quad
    cdef int r, v
    for v in range(vecs):
        weights[v] = iown(iload_weights(w + v * panel_stride))  # or GCC loads them again for each pixel
    for r in range(OVERLAPPED_SUMS // vecs):
        quad = iload_quad(x + r * x_stride)
        for v in range(vecs):
            acc[r][v] = idot(acc[r][v], quad, weights[v])


cdef inline void store_part(const IntegerStrip* s, ivec (*sums)[TILE_VECS], uint8_t* y, Py_ssize_t y_stride,
                            int channels, int vecs) noexcept nogil:
    """Store the rows that share a vector of bytes."""
    cdef int count = 4 // vecs * vecs, v
    cdef ivec flat[4]
    cdef vec scale[4]
    for v in range(count):
        flat[v], scale[v] = sums[v // vecs][v % vecs], s.scale[v % vecs]
    if vecs <= 2:
        istore_dealt_rows(y, y_stride, dealt_bytes(flat, scale, &s.bounds, count, True), vecs, channels)
    else:
        istore_dealt(y, dealt_bytes(flat, scale, &s.bounds, count, True), vecs, channels)


cdef inline void overlapped_tiles(const IntegerStrip* s, int vecs) noexcept nogil:
    """Compute all the pixels of a strip. Pass a constant.

    What the first tile stores for the one before is written over by the second. The last overlaps its neighbour, and
    is begun once more to store it.
    """
    cdef int rows = OVERLAPPED_SUMS // vecs, shared = 4 // vecs, channels = s.channels, part, r, v
    cdef Py_ssize_t panel_stride = s.panel_stride, x_stride = s.pixels.stride, y_stride = s.y_stride
    cdef Py_ssize_t left = s.pixels.count, lead = vecs * panel_stride, step = 0
    cdef ivec acc[MAX_TILE_ROWS][TILE_VECS]
    cdef ivec done[MAX_TILE_ROWS][TILE_VECS]
    cdef const uint8_t* first_x = <const uint8_t*>s.pixels.x
    cdef const int8_t* stop = s.w + panel_stride
    cdef uint8_t* y = <uint8_t*>s.y
    cdef const uint8_t* x
    cdef const int8_t* w
    start_integer_sums(s, done, rows, vecs)
    while True:
        s = <const IntegerStrip*>afresh(s)
        start_integer_sums(s, acc, rows, vecs)
        x, w = first_x, s.w
        for part in range(parts_of_tile(vecs)):
            add_spaced_quad(acc, x, x_stride, w, panel_stride, vecs)
            store_part(s, done + part * shared, y + part * shared * y_stride, y_stride, channels, vecs)
            x, w = x + QUAD, w + QUAD_BYTES
        if not left:
            return
        while True:
            add_spaced_quad(acc, x, x_stride, w, panel_stride, vecs)
            prefetch(w + lead)
            x, w = x + QUAD, w + QUAD_BYTES
            if w == stop:
                break
        for r in range(rows):
            for v in range(vecs):
                done[r][v] = iown(acc[r][v])
        y, left = y + step * y_stride, max(left - rows, 0)
        step = min(left, rows)
        first_x, lead = first_x + step * x_stride, min(lead + panel_stride, (2 * vecs - 1) * panel_stride)


cdef outlined widest_overlapped_tiles(const IntegerStrip* s) noexcept nogil:
    overlapped_tiles(s, TILE_VECS)


cdef outlined overlapped_tiles_of_three(const IntegerStrip* s) noexcept nogil:
    overlapped_tiles(s, min(3, TILE_VECS))


cdef outlined overlapped_tiles_of_two(const IntegerStrip* s) noexcept nogil:
    overlapped_tiles(s, 2)
