# The integer matrix product of inputs that follow a ReLU, with AVX-512 and VNNI.
#
# Deep in a network most of those are zero, and neighbouring pixels lack the same channels. Padding is zero too. So each
# tile lists the quads that any of its pixels has, and all the strips multiply only those. The sums are the same.
#
# The lists follow one another in scratch. Each is a count, and then the numbers of so many quads.

# needs core: elements, jobs, sizes, steps
# needs kernels/support: operands
# needs kernels/gemm: integer_tiles, quads, tiles

from libc.stdint cimport int8_t, int32_t, uint8_t

from micrort.engine.simd.simd cimport *


cdef enum:
    MIN_SPARSE_QUADS = 32  # with fewer, the end of each list is too costly a surprise
    MAX_DENSITY = 85       # per cent of the first tile's quads. With more, the others are not worth listing


cdef inline bint may_skip_quads(const Job* job) noexcept nogil:
    cdef const ConvOptions* options = &job.step.options.conv
    return (WIDE and QUICK_DOTS
            and job.depth >= MIN_SPARSE_QUADS
            and options.requantization.x_zero == 0
            and not options.requantization.has_weight_zeros
            and options.groups == 1
            and size_of(job, X, 3) % sizeof(ivec) == 0
            and size_of(job, Y, 3) >= TILE_VECS * LANES
            and type_of(job, Y) == T_UINT8
            and not job.amx_quads)


cdef inline Py_ssize_t sparse_list_bytes(Py_ssize_t quads, Py_ssize_t pixels) noexcept nogil:
    return (ceil_div(pixels, WIDEST_ROWS) * (1 + quads) + LANES) * sizeof(int32_t)


cdef inline int32_t list_tile(const IntegerStrip* s, Py_ssize_t first, int32_t* numbers) noexcept nogil:
    cdef const uint8_t* x[WIDEST_ROWS]
    cdef const int32_t* taps = s.large.taps
    cdef Py_ssize_t quads = s.quads, count = 0, k = 0
    cdef ivec largest
    cdef int r
    find_some_pixels(s.pixels, first, x)
    while k < quads:
        largest = iload(<const int32_t*>(x[0] + taps[k]))
        for r in range(1, WIDEST_ROWS):
            largest = imax_bytes(largest, iload(<const int32_t*>(x[r] + taps[k])))
        count += istore_where(numbers + count, iadd(ilane_numbers(), isplat(k)), largest)
        k += LANES
    return count


cdef int32_t* list_nonzero_quads(const IntegerStrip* s, int32_t* room) noexcept nogil:
    """Return the lists of all the pixels, or NULL if they are not worth making."""
    cdef int32_t* lists = room
    cdef Py_ssize_t first = 0
    while first < s.pixels.count:
        lists[0] = list_tile(s, first, lists + 1)
        if first == 0 and 100 * <Py_ssize_t>lists[0] > MAX_DENSITY * s.quads:
            return NULL
        lists, first = lists + 1 + lists[0], first + WIDEST_ROWS
    return room


cdef inline const char* sparse_integer_tile(const IntegerStrip* s, const int32_t* number, const int32_t* stop,
                                            Py_ssize_t first, const char* ahead) noexcept nogil:
    """Compute a whole tile. Each quad fetches a line of weights from `ahead` on, and the next line is returned."""
    cdef ivec acc[MAX_TILE_ROWS][TILE_VECS]
    cdef const uint8_t* x[MAX_TILE_ROWS]
    cdef const int32_t* taps = s.large.taps
    cdef const int8_t* first_w = s.w
    cdef const int8_t* w
    cdef Py_ssize_t panel_stride = s.panel_stride
    find_pixels(s.pixels, first, x, WIDEST_ROWS, False)
    start_integer_sums(s, acc, WIDEST_ROWS, TILE_VECS)
    while number < stop:
        w = <const int8_t*>afresh(first_w + <Py_ssize_t>number[0] * QUAD_BYTES)
        add_quad(acc, x, taps[number[0]], w, panel_stride, WIDEST_ROWS, TILE_VECS, False)
        prefetch(ahead)
        number, ahead = number + 1, ahead + QUAD_BYTES
    keep_integer_sums(acc, WIDEST_ROWS, TILE_VECS)
    s = <const IntegerStrip*>afresh(s)
    store_requantized_tile(s, acc, <uint8_t*>s.y + first * s.y_stride, WIDEST_ROWS, TILE_VECS)
    return ahead


cdef outlined sparse_integer_strip(const IntegerStrip* s, const int32_t* lists) noexcept nogil:
    """Compute all the pixels of a strip of TILE_VECS."""
    cdef const char* ahead = s.ahead
    cdef Py_ssize_t first = 0
    while first + WIDEST_ROWS <= s.pixels.count:
        s = <const IntegerStrip*>afresh(s)
        ahead = sparse_integer_tile(s, lists + 1, lists + 1 + lists[0], first, ahead)
        lists, first = lists + 1 + lists[0], first + WIDEST_ROWS
        if ahead >= s.ahead + TILE_VECS * s.panel_stride:
            ahead = <const char*>s.w
    if first < s.pixels.count:
        ragged_integer_tile(s, first, lists + 1, lists[0])
