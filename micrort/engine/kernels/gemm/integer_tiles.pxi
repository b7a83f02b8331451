# The register tiles of the integer matrix product, for the sets that broadcast a quad of inputs to all lanes.

# needs core: jobs, limits
# needs kernels/gemm: quads, requantize, tiles

from libc.stdint cimport int8_t, int32_t, uint8_t, uint32_t

from micrort.engine.simd.simd cimport *


cdef enum:
    PANEL_VECS = PANEL // LANES
    STRIP_VECS = SATURATES * PANEL_VECS + (1 - SATURATES) * TILE_VECS  # where quads are sorted, by one panel's weights
    WIDEST_ROWS = 6   # of a tile of TILE_VECS, where vectors are WIDE
    PARTIAL_SUMS = 4  # of a single pixel, which hide the dot product's latency


cdef inline void add_quad(ivec (*acc)[TILE_VECS], const uint8_t** x, Py_ssize_t tap, const int8_t* w,
                          Py_ssize_t panel_stride, int rows, int vecs, bint small) noexcept nogil:
    cdef ivec weights[TILE_VECS]
    cdef ivec quad
    cdef int r, v
    for v in range(vecs):
        weights[v] = iload_weights(w + v * LANES // PANEL * panel_stride + v * LANES % PANEL * QUAD)
    for r in range(rows):
        quad = iload_quad(x[r] + tap)
        for v in range(vecs):
            acc[r][v] = idot_small(acc[r][v], quad, weights[v]) if small else idot(acc[r][v], quad, weights[v])


cdef inline void find_pixels(const Pixels* pixels, Py_ssize_t first, const uint8_t** x, int rows,
                             bint in_words) noexcept nogil:
    cdef const uint8_t* start = <const uint8_t*>(pixels.words if in_words else pixels.x)
    cdef Py_ssize_t stride = pixels.word_stride if in_words else pixels.stride
    cdef int r
    if pixels.offsets:
        for r in range(rows):
            x[r] = start + (1 + in_words) * <Py_ssize_t>pixels.offsets[first + r]
    else:
        for r in range(rows):
            x[r] = x[r - 1] + stride if r else start + first * stride


cdef inline void find_some_pixels(const Pixels* pixels, Py_ssize_t first, const uint8_t** x) noexcept nogil:
    """Find WIDEST_ROWS pixels. The last of all stands for any that are beyond it."""
    cdef int r
    for r in range(WIDEST_ROWS):
        x[r] = <const uint8_t*>pixels.x + pixel_offset(pixels, min(first + r, pixels.count - 1))


cdef inline void start_integer_sums(const IntegerStrip* s, ivec (*acc)[TILE_VECS], int rows, int vecs) noexcept nogil:
    cdef int r, v
    for r in range(rows):
        for v in range(vecs):
            acc[r][v] = iown(s.start[v])


cdef inline void keep_integer_sums(ivec (*acc)[TILE_VECS], int rows, int vecs) noexcept nogil:
    """Keep the sums in their registers until here, or what follows may have them copied at every step."""
    cdef int r, v
    for r in range(rows):
        for v in range(vecs):
            acc[r][v] = iown(acc[r][v])


cdef inline void add_quads(const IntegerStrip* s, const QuadList* quads, ivec (*acc)[TILE_VECS], Py_ssize_t first,
                           Py_ssize_t lead, int rows, int vecs, bint small) noexcept nogil:
    """Add the products with these quads, and fetch the weights that lie `lead` bytes further on."""
    cdef const uint8_t* x[MAX_TILE_ROWS]
    cdef const int32_t* tap = quads.taps
    cdef const int8_t* w = quads.w
    if SATURATES and tap == quads.stop:
        return
    find_pixels(s.pixels, first, x, rows, False)
    while tap < quads.stop:
        add_quad(acc, x, tap[0], w, s.panel_stride, rows, vecs, small)
        if not SATURATES and rows > 1 and vecs == TILE_VECS:
            prefetch(w + lead)
        tap, w = tap + 1, w + QUAD_BYTES


cdef inline void add_widened_quads(const IntegerStrip* s, ivec (*acc)[TILE_VECS], Py_ssize_t first, int rows,
                                   int vecs) noexcept nogil:
    """Add the products with the large weights of one panel, a pair at a time."""
    cdef const uint8_t* x[MAX_TILE_ROWS]
    cdef const int32_t* tap = s.large.taps
    cdef const int8_t* w = s.large.w
    cdef ivec weights[TILE_VECS]
    cdef ivec pair
    cdef int half, r, v
    if tap == s.large.stop:
        return
    find_pixels(s.pixels, first, x, rows, True)
    while tap < s.large.stop:
        for half in range(2):
            for v in range(vecs):
                weights[v] = iload_weights(w + half * QUAD_BYTES + v * sizeof(ivec))
            for r in range(rows):
                pair = iload_quad(x[r] + tap[0] + half * QUAD)
                for v in range(vecs):
                    acc[r][v] = pdot(acc[r][v], pair, weights[v])
        tap, w = tap + 1, w + 2 * QUAD_BYTES


cdef inline void add_quads_of_one(ivec* sums, const uint8_t* x, const int8_t* w, Py_ssize_t quads,
                                  int vecs) noexcept nogil:
    """Add the products for a single pixel and one or two vectors. More streams of weights would come slower."""
    cdef ivec parts[PARTIAL_SUMS][TILE_VECS]
    cdef Py_ssize_t k = 0
    cdef int i, v
    for v in range(vecs):
        for i in range(PARTIAL_SUMS):
            parts[i][v] = isplat(0) if i else sums[v]
    while k + PARTIAL_SUMS <= quads:
        for i in range(PARTIAL_SUMS):
            add_quad(parts + i, &x, (k + i) * QUAD, w + (k + i) * QUAD_BYTES, quads * QUAD_BYTES, 1, vecs, False)
        k += PARTIAL_SUMS
    while k < quads:
        add_quad(parts, &x, k * QUAD, w + k * QUAD_BYTES, quads * QUAD_BYTES, 1, vecs, False)
        k += 1
    for v in range(vecs):
        sums[v] = iadd(iadd(parts[0][v], parts[1][v]), iadd(parts[2][v], parts[3][v]))


cdef inline void add_quad_pairs(const IntegerStrip* s, ivec (*acc)[TILE_VECS], Py_ssize_t first,
                                int rows) noexcept nogil:
    """Add the products for one vector of channels with half the loads, as few_channels.pxi does."""
    cdef const uint8_t* x[MAX_TILE_ROWS]
    cdef const int32_t* tap = s.large.taps
    cdef const int32_t* w = <const int32_t*>s.w
    cdef ivec halves[MAX_TILE_ROWS][2]
    cdef ivec low, high, quads
    cdef int r
    find_pixels(s.pixels, first, x, rows, False)
    low, high = izip_within(s.start[0], isplat(0), 0), izip_within(s.start[0], isplat(0), 1)
    for r in range(rows):
        halves[r][0], halves[r][1] = iown(low), iown(high)
    while tap < s.large.stop:
        low, high = izip_within(iload(w), iload(w + PANEL), 0), izip_within(iload(w), iload(w + PANEL), 1)
        for r in range(rows):
            quads = ifrom_bits(vsplat_pair(x[r] + tap[0]))
            halves[r][0], halves[r][1] = idot(halves[r][0], quads, low), idot(halves[r][1], quads, high)
        tap, w = tap + 2, w + 2 * PANEL
    for r in range(rows):
        acc[r][0] = iadd_pairs_within(halves[r][0], halves[r][1])


cdef inline void store_packed_tile(const IntegerStrip* s, ivec (*acc)[TILE_VECS], uint8_t* y, int rows, int vecs,
                                   bint only_saturates) noexcept nogil:
    """Requantize a whole tile on x86, where narrow rows share a vector of bytes."""
    cdef Bounds bounds = s.bounds
    cdef Py_ssize_t y_stride = s.y_stride
    cdef int channels = s.channels if WIDE else vecs * LANES, shared = 4 // vecs, r, v
    cdef vec scale[4]
    cdef ivec sums[4]
    cdef ivec bytes
    for v in range(4):
        scale[v] = s.scale[v % vecs]
    for r in range(rows // shared):
        for v in range(shared * vecs):
            sums[v] = acc[r * shared + v // vecs][v % vecs]
        bytes = dealt_bytes(sums, scale, &bounds, shared * vecs, only_saturates)
        if shared > 1:
            istore_dealt_rows(y, y_stride, bytes, vecs, channels)
        else:
            istore_dealt(y, bytes, vecs, channels)
        y += shared * y_stride


cdef inline void store_requantized_tile(const IntegerStrip* s, ivec (*acc)[TILE_VECS], uint8_t* y, int rows,
                                        int vecs) noexcept nogil:
    if s.only_saturates:
        store_packed_tile(s, acc, y, rows, vecs, True)
    else:
        store_packed_tile(s, acc, y, rows, vecs, False)


cdef inline void store_integer_tile(const IntegerStrip* s, ivec (*acc)[TILE_VECS], char* y, int rows,
                                    int vecs) noexcept nogil:
    cdef Py_ssize_t y_stride = s.y_stride
    cdef int r, v
    if not s.requantizes:
        for r in range(rows):
            for v in range(vecs):
                istore(<int32_t*>(y + r * y_stride) + v * LANES, acc[r][v])
    elif not QUICK_PAIRS or rows == 1:
        for r in range(rows):
            store_requantized(<uint8_t*>y + r * y_stride, acc[r], s.scale, &s.bounds, vecs,
                              s.channels if WIDE else vecs * LANES)
    else:
        store_requantized_tile(s, acc, <uint8_t*>y, rows, vecs)


cdef inline void integer_tile(const IntegerStrip* s, Py_ssize_t first, char* y, Py_ssize_t lead, int rows, int vecs,
                              bint by_pairs) noexcept nogil:
    """Compute `rows` pixels by `vecs` vectors of channels. Pass constants, so that the sums stay in registers."""
    cdef ivec acc[MAX_TILE_ROWS][TILE_VECS]
    cdef const uint8_t* x
    start_integer_sums(s, acc, rows, vecs)
    if SATURATES:
        add_quads(s, &s.small, acc, first, 0, rows, vecs, True)
    if SATURATES and (rows > 1 or (vecs <= STRIP_VECS and s.pixels.words)):
        add_widened_quads(s, acc, first, rows, vecs)
    elif QUICK_DOTS and rows == 1 and not s.pixels.taps:
        find_pixels(s.pixels, first, &x, 1, False)
        add_quads_of_one(acc[0], x, s.w, s.quads, min(vecs, 2))
        if vecs > 2:
            add_quads_of_one(acc[0] + 2, x, s.w + 2 * s.panel_stride, s.quads, vecs - 2)
    elif by_pairs:
        add_quad_pairs(s, acc, first, rows)
    else:
        add_quads(s, &s.large, acc, first, lead, rows, vecs, False)
    keep_integer_sums(acc, rows, vecs)
    store_integer_tile(<const IntegerStrip*>afresh(s), acc, y, rows, vecs)


cdef inline void integer_tiles(const IntegerStrip* s, Span pixels, int vecs, bint by_pairs) noexcept nogil:
    """Compute these pixels of a strip.

    The first tiles each fetch a panel of the next strip as they go or, where quads are sorted, all a share beforehand.
    """
    cdef int rows = min(MAX_TILE_ROWS, INTEGER_ACCUMULATORS // vecs)
    cdef Py_ssize_t first = pixels.start, count = pixels.stop - pixels.start, lead = s.ahead - <const char*>s.w
    cdef Py_ssize_t lines = <uint32_t>(s.quads * rows) // <uint32_t>count + 1 if SATURATES else 0, line
    cdef Py_ssize_t last_lead = 2 * lead - s.panel_stride
    cdef Py_ssize_t singles = rows // 2 if SATURATES and not WIDE else 1  # that are quicker alone than as a tile
    cdef char* y = s.y
    while pixels.stop - first > singles and count >= rows:
        s = <const IntegerStrip*>afresh(s)
        if first + rows > pixels.stop:  # The last tile overlaps its neighbour.
            first, y = pixels.stop - rows, y - (first + rows - pixels.stop) * s.y_stride
        for line in range(lines):
            prefetch(s.w + lead)
            lead += QUAD_BYTES
        integer_tile(s, first, y, lead, rows, vecs, by_pairs)
        first, y = first + rows, y + rows * s.y_stride
        if not SATURATES:
            lead = min(lead + s.panel_stride, last_lead)
    while first < pixels.stop:
        integer_tile(s, first, y, 0, 1, vecs, False)
        first, y = first + 1, y + s.y_stride


# These tiles need every register for their inner loops, and get them only in functions of their own.

cdef outlined widest_integer_tiles(const IntegerStrip* s, Span pixels) noexcept nogil:
    integer_tiles(s, pixels, STRIP_VECS, False)


cdef outlined integer_tiles_of_two(const IntegerStrip* s, Span pixels) noexcept nogil:
    integer_tiles(s, pixels, 2, False)


cdef outlined ragged_integer_tile(const IntegerStrip* s, Py_ssize_t first, const int32_t* numbers,
                                  Py_ssize_t quads) noexcept nogil:
    """Compute the last few pixels of a WIDE strip of TILE_VECS, from the quads of these numbers, or else from all."""
    cdef ivec acc[MAX_TILE_ROWS][TILE_VECS]
    cdef const uint8_t* x[MAX_TILE_ROWS]
    cdef const int32_t* taps = s.large.taps
    cdef Py_ssize_t rows = s.pixels.count - first, i, k
    cdef uint8_t* y = <uint8_t*>s.y + first * s.y_stride
    cdef int r
    find_some_pixels(s.pixels, first, x)
    start_integer_sums(s, acc, WIDEST_ROWS - 1, TILE_VECS)
    for i in range(quads):
        k = numbers[i] if numbers else i
        for r in range(WIDEST_ROWS - 1):
            if r and r == rows:
                break
            add_quad(acc + r, x + r, taps[k], s.w + k * QUAD_BYTES, s.panel_stride, 1, TILE_VECS, False)
    keep_integer_sums(acc, WIDEST_ROWS - 1, TILE_VECS)
    for r in range(WIDEST_ROWS - 1):
        if r < rows:
            store_requantized(y + r * s.y_stride, acc[r], s.scale, &s.bounds, TILE_VECS, s.channels)
