# The tiles of the integer matrix product on Arm, which load up to four quads of a pixel at once and multiply by lane.
#
# Without QUICK_DOTS, products are words, and a channel's sum lies in two lanes until the end. Two products may add up
# to 32768, but their difference always fits a word. So of each pair of quads the second is subtracted, with 127 - x for
# its inputs. That adds each of its weights once too often, which the sums make up for at their start.

# needs core: jobs, limits
# needs kernels/gemm: quads, requantize, tiles

from libc.stdint cimport int8_t, int32_t

from micrort.engine.simd.simd cimport *


cdef enum:
    MAX_LANE_ROWS = 4
    SUM_VECS = 2 - QUICK_DOTS  # that hold the running sums of a vector of channels


cdef struct LaneTile:
    ivec sums[MAX_LANE_ROWS][TILE_VECS][SUM_VECS]
    const char* x[MAX_LANE_ROWS]
    const int8_t* w
    const char* ahead


cdef struct LaneCursor:
    # The next pixel of a strip, and what else its tiles ask for. No store can change a copy, so it stays in registers.
    const char* x
    const int32_t* offsets
    Py_ssize_t x_stride
    const int32_t* taps
    Py_ssize_t run, quads
    char* y
    Py_ssize_t y_stride
    const char* ahead  # The first four tiles each fetch a quarter of the next strip's weights.
    const char* last_quarter


cdef inline Py_ssize_t quads_in_run(const int32_t* taps, Py_ssize_t quads) noexcept nogil:
    """Return how many quads lie side by side. A window's taps are regular, so all its runs are as long as the first."""
    cdef Py_ssize_t run = 1 if taps else quads
    while run < quads and taps[run] == taps[0] + run * QUAD:
        run += 1
    return min(run, quads)


cdef inline ivec quad_weights(const int8_t* w, int quad, int v) noexcept nogil:
    return iload_weights(w + quad * QUAD_BYTES + v * LANES * QUAD)


cdef inline void add_lane_dots(LaneTile* t, const ivec* x, int lane, int rows, int vecs) noexcept nogil:
    cdef ivec weights[TILE_VECS]
    cdef int r, v
    for v in range(vecs):
        weights[v] = quad_weights(t.w, lane, v)
    if rows == 1 and vecs == 4:
        keep_abreast(weights)
    for v in range(vecs):
        for r in range(rows):
            t.sums[r][v][0] = idot_lane(t.sums[r][v][0], x[r], lane, weights[v])


cdef inline void add_long_products(LaneTile* t, const ivec* x, int lane, bint pairs, int first, int rows,
                                   int vecs) noexcept nogil:
    """Add the products of a quad or a pair, for one row or two. All go abreast, for cores that run in order."""
    cdef ivec words[4]
    cdef ivec weights, next_weights
    cdef int v, i
    for v in range(vecs):
        weights, next_weights = quad_weights(t.w, lane, v), quad_weights(t.w, lane + pairs, v)
        for i in range(2 * rows):
            words[i] = pmul_bytes(isplat_lane(x[first + i // 2], lane), weights, i % 2)
        for i in range(2 * rows if pairs else 0):
            words[i] = pmul_sub_bytes(words[i], isplat_lane(x[first + i // 2], lane + 1), next_weights, i % 2)
        for i in range(2 * rows):
            t.sums[first + i // 2][v][i % SUM_VECS] = iadd_word_pairs(t.sums[first + i // 2][v][i % SUM_VECS], words[i])


cdef inline void add_long_products_of_one(LaneTile* t, ivec x, int lane) noexcept nogil:
    """Add the products of a quad for a single row and a whole panel."""
    cdef ivec weights[TILE_VECS]
    cdef ivec words[4]
    cdef int v, i
    for v in range(TILE_VECS):
        weights[v] = quad_weights(t.w, lane, v)
    keep_abreast(weights)
    for i in range(SUM_VECS):
        for v in range(TILE_VECS):
            words[v] = pmul_bytes(isplat_lane(x, lane), weights[v], i)
        keep_abreast(words)
        for v in range(TILE_VECS):
            t.sums[0][v][i] = iadd_word_pairs(t.sums[0][v][i], words[v])


cdef inline void add_lanes(LaneTile* t, Py_ssize_t tap, int quads, int rows, int vecs) noexcept nogil:
    """Add the products of one, two or four quads, and move on to the next weights."""
    cdef bint pairs = not QUICK_DOTS and rows > 1 and quads > 1
    cdef int32_t[4] flips = [<int32_t>0x80808080U, 0x7F7F7F7F, <int32_t>0x80808080U, 0x7F7F7F7F]
    cdef ivec x[MAX_LANE_ROWS]
    cdef int i, r
    for r in range(rows):
        x[r] = ixor(iload_some_bytes(t.x[r] + tap, quads * QUAD), iload(flips) if pairs else isplat_byte(0x80))
    for i in range(quads >> pairs):
        if QUICK_DOTS:
            add_lane_dots(t, x, i, rows, vecs)
        elif rows == 1 and vecs == 4:
            add_long_products_of_one(t, x[0], i)
        else:
            for r in range((rows + 1) // 2):
                add_long_products(t, x, i << pairs, pairs, 2 * r, min(rows, 2), vecs)
    t.w += quads * QUAD_BYTES


cdef inline void start_sums(LaneTile* t, const ivec* start, int rows, int vecs) noexcept nogil:
    """Start each row with the given sums. Every other row loads them, while its neighbour copies."""
    cdef int r, v, i
    for r in range(rows):
        if rows > 1 and r % 2 == 0:
            start = <const ivec*>afresh(start)
        for v in range(vecs):
            for i in range(SUM_VECS):
                t.sums[r][v][i] = start[v] if QUICK_DOTS else ispread(start[v], i)


cdef inline void total_sums(const LaneTile* t, ivec* totals, int r, int vecs) noexcept nogil:
    cdef const ivec* sums
    cdef int v
    for v in range(vecs):
        sums = t.sums[r][v]
        totals[v] = sums[0] if QUICK_DOTS else iadd_neighbours(sums[0], sums[SUM_VECS - 1])


cdef inline void add_run(LaneTile* t, Py_ssize_t tap, Py_ssize_t run, int rows, int vecs) noexcept nogil:
    """Add a run of quads. Long products take a pair at a time, which keeps their loop as short as that of the dots."""
    cdef int step = 4 if QUICK_DOTS or rows == 1 else 2
    cdef Py_ssize_t stop = tap + (run & -step) * QUAD
    while tap != stop:
        add_lanes(t, tap, step, rows, vecs)
        if rows > 1 and vecs == TILE_VECS:
            prefetch(t.ahead)
            t.ahead += step * QUAD_BYTES // 4
        tap += step * QUAD
    if run & (step - 1):
        if run & (step - 2):
            add_lanes(t, tap, 2, rows, vecs)
        if run & 1:
            add_lanes(t, tap + (run & (step - 2)) * QUAD, 1, rows, vecs)


cdef inline LaneCursor cursor_at(const IntegerStrip* s, Py_ssize_t pixel) noexcept nogil:
    cdef const Pixels* pixels = s.pixels
    cdef LaneCursor at = LaneCursor(pixels.x, pixels.offsets, 0, pixels.taps, s.run, s.quads, s.y, s.y_stride,
                                    s.ahead, s.ahead + 3 * (s.panel_stride >> 2))
    if pixels.offsets:
        at.offsets += pixel
    else:
        at.x, at.x_stride = at.x + pixel * pixels.stride, pixels.stride
    return at


cdef inline void advance_cursor(LaneCursor* at, const char** x, int rows) noexcept nogil:
    cdef int r
    if at.offsets:
        for r in range(rows):
            x[r] = at.x + at.offsets[r]
        at.offsets += rows
    else:
        for r in range(rows):
            x[r], at.x = at.x, at.x + at.x_stride


cdef inline void store_lane_tile(const IntegerStrip* s, const LaneTile* t, LaneCursor* at, int rows,
                                 int vecs) noexcept nogil:
    cdef ivec totals[MAX_LANE_ROWS][TILE_VECS]
    cdef Bounds bounds
    cdef int r, v
    for r in range(rows):
        total_sums(t, totals[r], r, vecs)
    if s.requantizes:
        s = <const IntegerStrip*>afresh(s)
        bounds = s.bounds
        for r in range(rows):
            scale_and_round(totals[r], s.scale, &bounds, vecs)
        for r in range(rows):
            store_clipped(at.y + r * at.y_stride, totals[r], &bounds, vecs, vecs * LANES)
    else:
        for r in range(rows):
            for v in range(vecs):
                istore(<int32_t*>(at.y + r * at.y_stride) + v * LANES, totals[r][v])
    at.y += rows * at.y_stride


cdef inline void lane_tile(const IntegerStrip* s, const ivec* start, LaneCursor* at, int rows, int vecs) noexcept nogil:
    """Compute `rows` pixels by `vecs` vectors of channels. Pass constants, so that the sums stay in registers."""
    cdef Py_ssize_t k = 0
    cdef LaneTile t
    t.w, t.ahead = s.w, at.ahead
    advance_cursor(at, t.x, rows)
    start_sums(&t, start, rows, vecs)
    while True:
        add_run(&t, at.taps[k] if at.taps else 0, at.run, rows, vecs)
        k += at.run
        if k >= at.quads:
            break
    at.ahead = min(t.ahead, at.last_quarter)
    store_lane_tile(s, &t, at, rows, vecs)


cdef void start_paired_sums(const IntegerStrip* s, ivec* start) noexcept nogil:
    """Take the weights of the second quad of each pair off the starting sums of a whole panel."""
    cdef const int8_t* w = s.w
    cdef ivec surplus[TILE_VECS]
    cdef Py_ssize_t pair
    cdef int v
    for v in range(TILE_VECS):
        surplus[v] = isplat(0)
    while w < s.w + s.quads * QUAD_BYTES:
        for pair in range(s.run >> 1):
            for v in range(TILE_VECS):
                surplus[v] = isum_quads(surplus[v], quad_weights(w + 2 * pair * QUAD_BYTES, 1, v))
        w += s.run * QUAD_BYTES
    for v in range(TILE_VECS):
        start[v] = iadd(start[v], imul(surplus[v], isplat(-1)))


cdef inline void lane_tiles(const IntegerStrip* s, Span pixels, int vecs) noexcept nogil:
    cdef int rows = min(MAX_LANE_ROWS, INTEGER_ACCUMULATORS // (vecs * SUM_VECS)), v
    cdef Py_ssize_t left = pixels.stop - pixels.start
    cdef LaneCursor at = cursor_at(s, pixels.start)
    cdef ivec start[TILE_VECS]
    for v in range(0 if QUICK_DOTS else TILE_VECS):
        start[v] = s.start[v % vecs]
    if not QUICK_DOTS and 1 < rows <= left:
        start_paired_sums(s, start)
    while 1 < rows <= left:
        lane_tile(s, &s.start[0] if QUICK_DOTS else &start[0], &at, rows, vecs)
        left -= rows
    while left:
        lane_tile(s, s.start, &at, 1, vecs)
        left -= 1


cdef void lane_strip(const IntegerStrip* s, Span pixels, int vecs) noexcept nogil:
    if vecs == 1: lane_tiles(s, pixels, 1)
    elif vecs == 2: lane_tiles(s, pixels, 2)
    elif vecs == 3: lane_tiles(s, pixels, TILE_VECS - 1)
    else: lane_tiles(s, pixels, TILE_VECS)


cdef outlined panels_of_one(const Job* job, const Task* task, const IntegerStrip* s, Span channels) noexcept nogil:
    """Compute pairs of panels for a single pixel, whose quads are one run of an even length."""
    cdef Bounds bounds = s.bounds
    cdef const int8_t* w = s.w
    cdef const char* x = s.pixels.x
    cdef char* y = s.y
    cdef Py_ssize_t c = channels.start, quads = s.quads, panel_stride = s.panel_stride, k
    cdef LaneTile t[2]
    cdef ivec start[TILE_VECS]
    cdef vec scale[TILE_VECS]
    cdef ivec totals[2][TILE_VECS]
    cdef int step = 4 if QUICK_DOTS else 2, i
    while c < channels.stop:
        for i in range(2):
            t[i].w, t[i].x[0] = w + i * panel_stride, x
            load_starting_sums(job, task, c + i * PANEL, start, TILE_VECS)
            start_sums(&t[i], start, 1, TILE_VECS)
        for k in range(quads // step):
            for i in range(2):
                add_lanes(&t[i], k * step * QUAD, step, 1, TILE_VECS)
        if step == 4 and quads & 2:
            for i in range(2):
                add_lanes(&t[i], (quads - 2) * QUAD, 2, 1, TILE_VECS)
        for i in range(2):
            load_scales(task, c + i * PANEL, scale, TILE_VECS)
            total_sums(&t[i], totals[i], 0, TILE_VECS)
            scale_and_round(totals[i], scale, &bounds, TILE_VECS)
        for i in range(2):
            store_clipped(y + i * PANEL, totals[i], &bounds, TILE_VECS, PANEL)
        c, w, y = c + 2 * PANEL, w + 2 * panel_stride, y + 2 * PANEL
