# The register tiles of the float matrix product.
#
# Each sum starts from its bias and takes k in order, whatever tile or block it falls in. That is why results
# don't depend on how the work was divided.

# needs core: jobs, limits, sizes
# needs kernels/gemm: tiles

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint16_t, uint32_t

from micrort.engine.simd.simd cimport *


cdef enum:
    VECTOR_VECS = 8     # the tile of a single pixel, wide enough to hide the FMA's latency
    UNROLLED = STEPS_PER_PASS
    PIXELS_AHEAD = 4    # that an in-order tile holds in registers


cdef struct Product

# Writes float32 panels to `widened`, given the first step of the depth, how many steps, and how many panels.
ctypedef void (*Expander)(const Product*, Py_ssize_t, Py_ssize_t, Py_ssize_t) noexcept nogil


cdef struct Product:
    # y[p][n] = clip(bias[n] + Σₖ x[p][k] w[k][n] + residual[p][n]), where x[p][k] lies at
    # x + p * x_stride + k or, given the tables, at x + pixel_offsets[p] + tap_offsets[k].
    const float* x
    Py_ssize_t x_stride
    const int32_t* pixel_offsets
    const int32_t* tap_offsets
    bint has_dense_taps  # each LANES of them are neighbours
    const float* w
    Py_ssize_t panel_stride
    int weight_type
    float* widened       # room for WIDENED_FLOATS, if the weights are not float32 panels
    Expander expand      # for weights that are not panels of floats. Their type is then uint8, to count in bytes
    const Job* job       # for that to read
    Py_ssize_t channels_left  # from the strip's first on
    const float* bias
    const float* residual
    Py_ssize_t residual_stride
    float* y
    Py_ssize_t y_stride
    Py_ssize_t pixels, depth, channels
    float low, high
    bint resume          # start from y, which holds the sums of an earlier depth block
    int last_lanes       # the channels in a strip's last vector, where masks are cheap
    const float* ahead   # the weights that come next, to fetch meanwhile
    const uint16_t* lists  # of the steps that each full tile needs, as step_lists.pxi makes them, or NULL
    Py_ssize_t list_stride  # from tile to tile, if any task of the step may have them


cdef struct Fetcher:
    # How far the tiles of a strip have come in fetching the weights of the next.
    const char* piece
    Py_ssize_t step  # bytes for each pass of a tile's loop
    int panel


cdef inline const float* weights_of_vec(const float* w, Py_ssize_t panel_stride, int v) noexcept nogil:
    return w + v * LANES // PANEL * panel_stride + v * LANES % PANEL


cdef inline void add_products_in_order(vec (*acc)[VECTOR_VECS], const float** x, Py_ssize_t tap, const float* w,
                                       Py_ssize_t panel_stride, int rows, int vecs) noexcept nogil:
    """Take one step of the depth, with each load well before its use."""
    cdef vec weights[VECTOR_VECS]
    cdef vec pixels[MAX_TILE_ROWS]
    cdef int r, v
    pixels[0] = vload_first_now(x[0] + tap)
    for v in range(vecs):
        weights[v] = vload_now(weights_of_vec(w, panel_stride, v))
    for r in range(1, min(rows, PIXELS_AHEAD)):
        pixels[r] = vload_first_now(x[r] + tap)
    for r in range(rows):
        for v in range(vecs):
            acc[r][v] = vfma_lane_now(pixels[r], 0, weights[v], acc[r][v])
        if r + PIXELS_AHEAD < rows:
            pixels[r + PIXELS_AHEAD] = vload_first_now(x[r + PIXELS_AHEAD] + tap)


cdef inline void add_lane(vec (*acc)[VECTOR_VECS], const vec* pixels, vec* weights, const float* w,
                          Py_ssize_t panel_stride, int lane, int rows, int vecs) noexcept nogil:
    """Multiply by one lane of the pixels. Each register of weights is loaded again as soon as it has been used."""
    cdef int held = weights_held(rows), r, v, later
    for v in range(vecs):
        later = lane * vecs + v + held
        for r in range(rows):
            acc[r][v] = vfma_lane_now(pixels[r], lane, weights[later % held], acc[r][v])
        if later < LANES * vecs:
            weights[later % held] = vload_now(weights_of_vec(w + later // vecs * PANEL, panel_stride, later % vecs))


cdef inline int weights_held(int rows) noexcept nogil:
    return 2 if rows > 1 else VECTOR_VECS


cdef inline void add_products_by_lane(vec (*acc)[VECTOR_VECS], const float** x, Py_ssize_t tap, const float* w,
                                      Py_ssize_t panel_stride, int rows, int vecs) noexcept nogil:
    """Take four steps of the depth, with one load for each pixel. Given a loop of lanes, GCC spills the sums."""
    cdef vec weights[VECTOR_VECS]
    cdef vec pixels[MAX_TILE_ROWS]
    cdef int i, r
    for i in range(weights_held(rows)):
        weights[i] = vload_now(weights_of_vec(w + i // vecs * PANEL, panel_stride, i % vecs))
    for r in range(rows):
        pixels[r] = vload_now(x[r] + tap)
    add_lane(acc, pixels, weights, w, panel_stride, 0, rows, vecs)
    add_lane(acc, pixels, weights, w, panel_stride, 1, rows, vecs)
    add_lane(acc, pixels, weights, w, panel_stride, 2, rows, vecs)
    add_lane(acc, pixels, weights, w, panel_stride, 3, rows, vecs)


cdef inline void add_products(vec (*acc)[VECTOR_VECS], const float** x, Py_ssize_t tap, const float* w,
                              Py_ssize_t panel_stride, int rows, int vecs) noexcept nogil:
    cdef vec weights[VECTOR_VECS]
    cdef vec pixel
    cdef int r, v
    if IN_ORDER:
        add_products_in_order(acc, x, tap, w, panel_stride, rows, vecs)
        return
    for v in range(vecs):
        weights[v] = vload(weights_of_vec(w, panel_stride, v))
    for r in range(rows):
        pixel = vsplat(x[r][tap])
        for v in range(vecs):
            if rows > 1:
                acc[r][v] = vaccumulate(pixel, weights[v], acc[r][v])
            else:  # It uses each weight once, and may leave them in memory.
                acc[r][v] = vfma(pixel, weights[v], acc[r][v])


cdef inline vec load_in_strip(const float* x, int v, int vecs, int last_lanes) noexcept nogil:
    return vload_part(x + v * LANES, last_lanes) if CHEAP_MASKS and v == vecs - 1 else vload(x + v * LANES)


cdef inline void store_in_strip(float* y, vec value, int v, int vecs, int last_lanes) noexcept nogil:
    if CHEAP_MASKS and v == vecs - 1:
        vstore_part(y + v * LANES, value, last_lanes)
    else:
        vstore(y + v * LANES, value)


cdef inline void start_from_bias(const Product* p, vec (*acc)[VECTOR_VECS], int last_lanes, int rows,
                                 int vecs) noexcept nogil:
    cdef vec bias
    cdef int r, v
    for v in range(vecs):
        bias = load_in_strip(p.bias, v, vecs, last_lanes) if p.bias else vsplat(0)
        for r in range(rows):
            acc[r][v] = bias


cdef inline void clip_and_store(const Product* p, Py_ssize_t first, vec (*acc)[VECTOR_VECS], int rows, int vecs,
                                bint has_low, bint has_high) noexcept nogil:
    """Clip and store row by row, so that the stores, which are slow on Arm, run beside the arithmetic."""
    p = <const Product*>afresh(p)
    cdef Py_ssize_t y_stride = p.y_stride
    cdef float* y = p.y + first * y_stride
    cdef vec low = vsplat(p.low), high = vsplat(p.high)
    cdef int r, v
    for r in range(rows):
        for v in range(vecs):
            if has_low:
                acc[r][v] = vat_least(acc[r][v], low)
            if has_high:
                acc[r][v] = vat_most(acc[r][v], high)
        for v in range(vecs):
            vstore(y + v * LANES, acc[r][v])
        y = <float*>afresh(y + y_stride)


cdef inline void store_tile(const Product* p, Py_ssize_t first, vec (*acc)[VECTOR_VECS], int last_lanes, int rows,
                            int vecs) noexcept nogil:
    cdef const float* residual
    cdef vec addends[VECTOR_VECS]
    cdef int r, v
    p = <const Product*>afresh(p)
    if p.residual:
        residual = p.residual + first * p.residual_stride
        for r in range(rows):
            for v in range(vecs):
                if IN_ORDER:
                    addends[v] = vload_now(residual + v * LANES)
            for v in range(vecs):
                acc[r][v] = vadd(acc[r][v], addends[v] if IN_ORDER else load_in_strip(residual, v, vecs, last_lanes))
            residual += p.residual_stride
    if IN_ORDER:  # Only a full tile is worth a copy of its stores for each kind of bounds.
        if rows < tile_rows(vecs) or p.high != INFINITY: clip_and_store(p, first, acc, rows, vecs, True, True)
        elif p.low != -INFINITY: clip_and_store(p, first, acc, rows, vecs, True, False)
        else: clip_and_store(p, first, acc, rows, vecs, False, False)
        return
    if SWEEPS:
        clip_and_store(p, first, acc, rows, vecs, True, True)
        return
    if p.low != -INFINITY:
        for r in range(rows):
            for v in range(vecs):
                acc[r][v] = vat_least(acc[r][v], vsplat(p.low))
    if p.high != INFINITY:
        for r in range(rows):
            for v in range(vecs):
                acc[r][v] = vat_most(acc[r][v], vsplat(p.high))
    cdef Py_ssize_t y_stride = p.y_stride
    cdef float* y = p.y + first * y_stride
    for r in range(rows):
        for v in range(vecs):
            store_in_strip(y, acc[r][v], v, vecs, last_lanes)
        y += y_stride


cdef inline void tile(const Product* p, Py_ssize_t first, const char* ahead, Py_ssize_t ahead_step, int last_lanes,
                      int rows, int vecs, bint gathered) noexcept nogil:
    """Compute `rows` pixels by `vecs` vectors of channels. Pass constants, so that the sums stay in registers."""
    cdef vec acc[MAX_TILE_ROWS][VECTOR_VECS]
    cdef const float* x[MAX_TILE_ROWS]
    cdef const float* w = p.w
    cdef const float* stop = w + p.depth * PANEL
    cdef const int32_t* taps = p.tap_offsets
    cdef Py_ssize_t panel_stride = p.panel_stride, k = 0
    cdef float* y
    cdef int r, v, u
    if p.resume:
        y = p.y + first * p.y_stride
        for r in range(rows):
            for v in range(vecs):
                acc[r][v] = load_in_strip(y, v, vecs, last_lanes)
            y += p.y_stride
    else:
        start_from_bias(p, acc, last_lanes, rows, vecs)
    for r in range(rows):
        x[r] = p.x + (p.pixel_offsets[first + r] if gathered else (first + r) * p.x_stride)

    if multiplies_by_lane(rows, vecs) and (p.has_dense_taps or not gathered):
        while w + LANES * PANEL <= stop:
            add_products_by_lane(acc, x, taps[0] if gathered else k, w, panel_stride, rows, vecs)
            if rows > 1 and vecs * LANES >= PANEL:
                prefetch(ahead)
                prefetch(ahead + 2 * ahead_step)
            k, taps, ahead = k + LANES, taps + LANES * gathered, ahead + LANES * ahead_step
            w = <const float*>afresh(w + LANES * PANEL)
    while rows == tile_rows(vecs) and w + UNROLLED * PANEL <= stop:
        for u in range(UNROLLED):
            add_products(acc, x, taps[u] if gathered else k + u, w + u * PANEL, panel_stride, rows, vecs)
        if rows > 1 and vecs > 1 and vecs * LANES >= PANEL:
            prefetch(ahead)
        k, taps, w, ahead = k + UNROLLED, taps + UNROLLED * gathered, w + UNROLLED * PANEL, ahead + ahead_step
    while w < stop and (UNROLLED > 1 or rows != tile_rows(vecs)):
        add_products(acc, x, taps[0] if gathered else k, w, panel_stride, rows, vecs)
        if 1 < rows < tile_rows(vecs):
            prefetch(ahead)
            ahead += ahead_step // UNROLLED
        if UNROLLED == 2 and rows == tile_rows(vecs):  # or GCC copies the step for as many as it thinks may be left
            break
        k, taps, w = k + 1, taps + gathered, w + PANEL

    store_tile(p, first, acc, last_lanes, rows, vecs)


cdef inline int tile_rows(int vecs) noexcept nogil:
    return min(MAX_TILE_ROWS, ACCUMULATORS // vecs) if vecs < VECTOR_VECS else 1


cdef inline bint multiplies_by_lane(int rows, int vecs) noexcept nogil:
    """Return whether a tile is a full one that leaves a register for each pixel, and two for weights."""
    return IN_ORDER and rows == tile_rows(vecs) and rows * vecs + rows + 2 <= 32


cdef inline const char* next_piece(const Product* p, Fetcher* fetcher, int vecs) noexcept nogil:
    """Return the weights that one tile is to fetch meanwhile: a piece of one of the panels that come next."""
    cdef const char* piece = fetcher.piece + fetcher.panel * p.panel_stride * sizeof(float)
    fetcher.panel += 1
    if fetcher.panel >= vecs * LANES // PANEL:
        fetcher.piece, fetcher.panel = fetcher.piece + fetcher.step * p.depth // UNROLLED, 0
    return piece


cdef inline int short_tile_rows(Py_ssize_t left, int vecs) noexcept nogil:
    """Two tiles share the pixels that are too many for one, so that neither is short of sums."""
    cdef int rows = left if left < tile_rows(vecs) else ceil_div(left, 2)
    return 4 if rows > 5 else rows


cdef inline void short_tile(const Product* p, Py_ssize_t first, Fetcher* fetcher, int rows, int vecs) noexcept nogil:
    cdef int most = tile_rows(vecs), lanes = p.last_lanes
    cdef const char* ahead = next_piece(p, fetcher, vecs)
    cdef bint gathered = p.tap_offsets != NULL
    if rows == 1: tile(p, first, ahead, fetcher.step, lanes, 1, vecs, gathered)
    elif rows == 2: tile(p, first, ahead, fetcher.step, lanes, 2, vecs, gathered)
    elif rows == 3 and most > 3: tile(p, first, ahead, fetcher.step, lanes, 3, vecs, gathered)
    elif rows == 5 and most > 5: tile(p, first, ahead, fetcher.step, lanes, 5, vecs, gathered)
    elif most > 4: tile(p, first, ahead, fetcher.step, lanes, 4, vecs, gathered)


cdef outlined last_tiles(const Product* p, Py_ssize_t first, Fetcher fetcher, int vecs) noexcept nogil:
    """Compute the pixels that full tiles leave.

    These tiles are few in a run and many in the code, so one copy of each serves gathered pixels too. GCC keeps a
    tile's sums in registers only if the tile stands in a loop.
    """
    cdef int rows
    while first < p.pixels:
        rows = short_tile_rows(p.pixels - first, vecs)
        if vecs == 1: short_tile(p, first, &fetcher, rows, 1)
        elif vecs == 2: short_tile(p, first, &fetcher, rows, 2)
        elif vecs == 3: short_tile(p, first, &fetcher, rows, 3)
        elif MAX_TILE_VECS > 3: short_tile(p, first, &fetcher, rows, 4)
        first += rows


cdef inline void tiles_down(const Product* p, int vecs, bint gathered) noexcept nogil:
    """Compute all pixels of a strip, in full tiles for as long as that leaves none or enough for a good short one."""
    cdef int most = tile_rows(vecs), panels = max(vecs * LANES // PANEL, 1), lanes = p.last_lanes
    cdef uint32_t pieces = max(<uint32_t>(p.pixels + most - 1) // (most * panels), 1)
    cdef Fetcher fetcher = Fetcher(<const char*>p.ahead, <uint32_t>(UNROLLED * PANEL * sizeof(float)) // pieces, 0)
    cdef Py_ssize_t first = 0
    while p.pixels - first == most or p.pixels - first >= most + min(max(most - 2, 0), 4):
        tile(p, first, next_piece(p, &fetcher, vecs), fetcher.step, lanes, most, vecs, gathered)
        first += most
    if first < p.pixels:
        last_tiles(p, first, fetcher, vecs)
