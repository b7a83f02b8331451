# The float tiles on AVX2, where a shallow one is over in a hundred cycles. The sums are those of float_tiles.pxi.
#
# So each tile leaves its addresses to the next, and clips whether it has bounds or not: on a Zen 3 a burst of stores
# stalls the next tile's products, unless some arithmetic stands between them.

# needs core: limits
# needs kernels/elementwise: functions
# needs kernels/gemm: float_tiles, tiles

from libc.stdint cimport int32_t, uint16_t, uint32_t

from micrort.engine.simd.simd cimport *


cdef struct Sweep:
    # Where the next tile starts.
    const float* x
    const int32_t* pixel_offsets
    const float* residual
    float* y
    const char* ahead
    Py_ssize_t ahead_step  # bytes for each step of the depth


cdef inline void start_swept_sums(const Product* p, const float* y, vec (*acc)[VECTOR_VECS], int rows,
                                  int vecs) noexcept nogil:
    cdef int r, v
    start_from_bias(p, acc, LANES, rows, vecs)
    if rarely(p.resume):
        for r in range(rows):
            for v in range(vecs):
                acc[r][v] = vload(y + v * LANES)
            y = <const float*>afresh(y + p.y_stride)


cdef inline void sweep_depth(const Product* p, Sweep* s, vec (*acc)[VECTOR_VECS], int rows, int vecs,
                             bint gathered) noexcept nogil:
    cdef const float* x[MAX_TILE_ROWS]
    cdef const float* w = p.w
    cdef const int32_t* taps = p.tap_offsets
    cdef int steps = UNROLLED if rows == tile_rows(vecs) else 1, r, u
    cdef const float* stop = w + (p.depth & -steps) * PANEL
    cdef Py_ssize_t x_stride = p.x_stride, panel_stride = p.panel_stride, k = 0
    for r in range(rows):
        if gathered:
            x[r] = s.x + s.pixel_offsets[r]
        else:
            x[r], s.x = s.x, <const float*>afresh(s.x + x_stride)
    s.pixel_offsets += rows * gathered
    while w != stop:
        for u in range(steps):
            add_products(acc, x, taps[u] if gathered else k + u, w + u * PANEL, panel_stride, rows, vecs)
        if 1 < vecs < VECTOR_VECS:
            prefetch(s.ahead)
            s.ahead += steps * s.ahead_step
        k, taps, w = k + steps, taps + steps * gathered, w + steps * PANEL
    if rarely(p.depth & steps - 1):
        add_products(acc, x, taps[0] if gathered else k, w, panel_stride, rows, vecs)


cdef inline void sweep_list(const Product* p, Sweep* s, vec (*acc)[VECTOR_VECS], const uint16_t* steps) noexcept nogil:
    """Take only the listed steps of the depth, for a full tile of TILE_VECS."""
    cdef const float* x[MAX_TILE_ROWS]
    cdef const float* w = p.w
    cdef const uint16_t* stop = steps + 1 + steps[0]
    cdef Py_ssize_t x_stride = p.x_stride, k
    cdef int r
    for r in range(tile_rows(TILE_VECS)):
        x[r], s.x = s.x, <const float*>afresh(s.x + x_stride)
    steps += 1
    while steps != stop:
        k = steps[0]
        add_products(acc, x, k, w + k * PANEL, 0, tile_rows(TILE_VECS), TILE_VECS)
        prefetch(s.ahead)
        steps, s.ahead = steps + 1, s.ahead + s.ahead_step


cdef inline void store_swept_sums(const Product* p, Sweep* s, vec (*acc)[VECTOR_VECS], int rows,
                                  int vecs) noexcept nogil:
    cdef vec low = vsplat(p.low), high = vsplat(p.high)
    cdef Py_ssize_t y_stride = p.y_stride
    cdef int r, v
    if rarely(p.list_stride):  # A zero's sign would tell which steps were skipped, and so how the work was divided.
        for r in range(rows):
            for v in range(vecs):
                acc[r][v] = vadd(acc[r][v], vsplat(0))
    if rarely(s.residual != NULL):
        for r in range(rows):
            for v in range(vecs):
                acc[r][v] = vadd(acc[r][v], vload(s.residual + v * LANES))
            s.residual = <const float*>afresh(s.residual + p.residual_stride)
    for r in range(rows):
        for v in range(vecs):
            vstore(s.y + v * LANES, vclip(acc[r][v], low, high))
        s.y = <float*>afresh(s.y + y_stride)


cdef inline void sweep_tiles(const Product* p, Sweep* sweep, Py_ssize_t count, int rows, int vecs,
                             bint gathered) noexcept nogil:
    """Compute so many tiles. Pass constants for their size, and for `gathered` where that is worth a copy."""
    cdef vec acc[MAX_TILE_ROWS][VECTOR_VECS]
    cdef Sweep s = sweep[0]
    while count:
        p = <const Product*>afresh(p)
        start_swept_sums(p, s.y, acc, rows, vecs)
        if gathered: sweep_depth(p, &s, acc, rows, vecs, True)
        else: sweep_depth(p, &s, acc, rows, vecs, False)
        store_swept_sums(<const Product*>afresh(p), &s, acc, rows, vecs)
        count -= 1
    sweep[0] = s


cdef outlined sweep_listed_tiles(const Product* p, Sweep* sweep, Py_ssize_t count) noexcept nogil:
    cdef vec acc[MAX_TILE_ROWS][VECTOR_VECS]
    cdef const uint16_t* steps = p.lists
    cdef Sweep s = sweep[0]
    s.ahead_step = min(2 * s.ahead_step, PANEL * <Py_ssize_t>sizeof(float))  # since about half the steps are left
    while count:
        p = <const Product*>afresh(p)
        start_swept_sums(p, s.y, acc, tile_rows(TILE_VECS), TILE_VECS)
        sweep_list(p, &s, acc, steps)
        store_swept_sums(<const Product*>afresh(p), &s, acc, tile_rows(TILE_VECS), TILE_VECS)
        steps, count = steps + p.list_stride, count - 1
    sweep[0] = s


cdef inline void sweep_short_tiles(const Product* p, Sweep* s, Py_ssize_t count, int rows, int vecs) noexcept nogil:
    cdef bint gathered = p.tap_offsets != NULL
    if rows == 1: sweep_tiles(p, s, count, 1, vecs, gathered)
    elif rows == 2: sweep_tiles(p, s, count, 2, vecs, gathered)
    elif rows == 3 or vecs == 3: sweep_tiles(p, s, count, 3, vecs, gathered)
    elif rows == 4: sweep_tiles(p, s, count, 4, vecs, gathered)
    else: sweep_tiles(p, s, count, 5, vecs, gathered)


cdef outlined sweep_rest(const Product* p, Sweep* s, Py_ssize_t left, int vecs) noexcept nogil:
    """Compute the pixels that full tiles leave."""
    cdef int rows, count
    while left:
        rows = short_tile_rows(left, vecs)
        count = 1 + (left == 2 * rows)
        if vecs == 1: sweep_short_tiles(p, s, count, rows, 1)
        elif vecs == 2: sweep_short_tiles(p, s, count, rows, 2)
        else: sweep_short_tiles(p, s, count, rows, 3)
        left -= count * rows


cdef inline void sweep_down(const Product* p, int vecs) noexcept nogil:
    """Compute all pixels, in full tiles for as long as that leaves none or enough for a good short one."""
    cdef uint32_t rows = tile_rows(vecs), count = <uint32_t>p.pixels // rows, left = <uint32_t>p.pixels % rows
    cdef uint32_t step = <uint32_t>(PANEL * sizeof(float)) // max(count + (left > 0), 1U)
    cdef Sweep s = Sweep(p.x, p.pixel_offsets, p.residual, p.y, <const char*>p.ahead, step)
    if count and 0 < left < min(rows - 2, 4):
        count, left = count - 1, left + rows
    if vecs == TILE_VECS and rarely(p.lists != NULL): sweep_listed_tiles(p, &s, count)
    elif p.tap_offsets: sweep_tiles(p, &s, count, rows, vecs, True)
    else: sweep_tiles(p, &s, count, rows, vecs, False)
    if left:
        sweep_rest(p, &s, left, vecs)


cdef inline void swept_strip(const Product* p, int vecs) noexcept nogil:
    if vecs == 2: sweep_down(p, 2)
    elif vecs == 3: sweep_down(p, 3)
    elif vecs == 1: sweep_down(p, 1)
    else: sweep_down(p, VECTOR_VECS)
