# The matrix product of uint8 inputs and L_QUADS weights. Integer sums are exact, so their order is free.
#
# Where the quick dot product can saturate, each strip first sorts its quads by what their weights allow:
# the small ones take the quick product, and the others the exact one.

# needs core: elements, jobs, limits, sizes, steps
# needs kernels/support: operands
# needs kernels/gemm: amx, i8mm, lane_matmul, quads, requantize, tiles

from libc.stdint cimport int8_t, int32_t, uint8_t, uint32_t

from micrort.engine.simd.simd cimport *


cdef enum:
    PANEL_VECS = PANEL // LANES
    STRIP_VECS = SATURATES * PANEL_VECS + (1 - SATURATES) * TILE_VECS  # where quads are sorted, by one panel's weights
    MAX_BUFFERED_SUMS = AMX_PIXELS * TILE_VECS * LANES  # of the widest strip
    PARTIAL_SUMS = 4      # of a single pixel, which hide the dot product's latency
    MIN_PAIRED_QUADS = 8  # fewer don't repay adding up the two halves of each sum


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


cdef inline void add_sorted_quads(const IntegerStrip* s, ivec (*acc)[TILE_VECS], const uint8_t** x, Span quads,
                                  int rows, int vecs, bint small) noexcept nogil:
    cdef const QuadPlace* place = s.places + quads.start
    cdef const QuadPlace* stop = s.places + quads.stop
    while place < stop:
        add_quad(acc, x, place.x, s.w + place.w, s.panel_stride, rows, vecs, small)
        place += 1


cdef inline void add_quads(const IntegerStrip* s, ivec (*acc)[TILE_VECS], const uint8_t** x, const char* ahead,
                           Py_ssize_t ahead_step, int rows, int vecs) noexcept nogil:
    cdef const int32_t* taps = s.pixels.taps
    cdef const int8_t* w = s.w
    cdef Py_ssize_t k
    for k in range(s.quads):
        add_quad(acc, x, taps[k] if taps else k * QUAD, w, s.panel_stride, rows, vecs, False)
        if rows > 1 and vecs > 1:
            prefetch(ahead)
        w, ahead = w + QUAD_BYTES, ahead + ahead_step


cdef inline void add_quads_of_one(const IntegerStrip* s, ivec* sums, const uint8_t* x, const int8_t* w,
                                  int vecs) noexcept nogil:
    """Add the products for a single pixel and one or two vectors. More streams of weights would come slower."""
    cdef ivec parts[PARTIAL_SUMS][TILE_VECS]
    cdef Py_ssize_t k = 0
    cdef int i, v
    for v in range(vecs):
        for i in range(PARTIAL_SUMS):
            parts[i][v] = isplat(0) if i else sums[v]
    while k + PARTIAL_SUMS <= s.quads:
        for i in range(PARTIAL_SUMS):
            add_quad(parts + i, &x, (k + i) * QUAD, w + (k + i) * QUAD_BYTES, s.panel_stride, 1, vecs, False)
        k += PARTIAL_SUMS
    while k < s.quads:
        add_quad(parts, &x, k * QUAD, w + k * QUAD_BYTES, s.panel_stride, 1, vecs, False)
        k += 1
    for v in range(vecs):
        sums[v] = iadd(iadd(parts[0][v], parts[1][v]), iadd(parts[2][v], parts[3][v]))


cdef inline void add_quad_pairs(const IntegerStrip* s, ivec (*acc)[TILE_VECS], const uint8_t** x,
                                int rows) noexcept nogil:
    """Add the products for one vector of channels with half the loads, as few_channels.pxi does."""
    cdef const int32_t* taps = s.pixels.taps
    cdef const float* w = <const float*>s.w
    cdef ivec halves[MAX_TILE_ROWS][2]
    cdef ivec low, high, quads
    cdef Py_ssize_t k = 0
    cdef int r
    for r in range(rows):
        halves[r][0] = halves[r][1] = isplat(0)
    while k < s.quads:
        low, high = ifrom_bits(vzip_low(vload(w), vload(w + PANEL))), ifrom_bits(vzip_high(vload(w), vload(w + PANEL)))
        for r in range(rows):
            quads = ifrom_bits(vsplat_pair(x[r] + (taps[k] if taps else k * QUAD)))
            halves[r][0], halves[r][1] = idot(halves[r][0], quads, low), idot(halves[r][1], quads, high)
        k, w = k + 2, w + 2 * PANEL
    for r in range(rows):
        acc[r][0] = iadd(acc[r][0], iadd_pairs(halves[r][0], halves[r][1]))


cdef inline void integer_tile(const IntegerStrip* s, Py_ssize_t first, char* y, const char* ahead,
                              Py_ssize_t ahead_step, int rows, int vecs) noexcept nogil:
    """Compute `rows` pixels by `vecs` vectors of channels. Pass constants, so that the sums stay in registers."""
    cdef ivec acc[MAX_TILE_ROWS][TILE_VECS]
    cdef const uint8_t* x[MAX_TILE_ROWS]
    cdef const Pixels* pixels = s.pixels
    cdef vec scale[TILE_VECS]
    cdef ivec together[TILE_VECS]
    cdef int r, v
    for r in range(rows):
        x[r] = <const uint8_t*>pixels.x + pixel_offset(pixels, first + r)
        for v in range(vecs):
            acc[r][v] = s.start[v]
    if SATURATES:
        add_sorted_quads(s, acc, x, Span(0, s.small_quads), rows, vecs, True)
        add_sorted_quads(s, acc, x, Span(s.small_quads, s.quads), rows, vecs, False)
    elif PACKS_BYTES and rows == 1 and not pixels.taps:
        add_quads_of_one(s, acc[0], x[0], s.w, min(vecs, 2))
        if vecs > 2:
            add_quads_of_one(s, acc[0] + 2, x[0], s.w + 2 * s.panel_stride, vecs - 2)
    elif WIDE and vecs == 1 and s.has_pairs:
        add_quad_pairs(s, acc, x, rows)
    else:
        add_quads(s, acc, x, ahead, ahead_step, rows, vecs)

    s = <const IntegerStrip*>afresh(s)
    cdef Py_ssize_t y_stride = s.y_stride
    if not s.requantizes:
        for r in range(rows):
            for v in range(vecs):
                istore(<int32_t*>y + v * LANES, acc[r][v])
            y += y_stride
        return
    cdef Bounds bounds = s.bounds
    cdef int channels = s.channels
    for v in range(TILE_VECS):
        scale[v] = s.scale[v % vecs]
    if WIDE and vecs <= 2 and rows == MAX_TILE_ROWS and y_stride == channels == vecs * LANES:
        for r in range(rows * vecs // TILE_VECS):  # Pixels with no gaps between them are stored several at once.
            for v in range(TILE_VECS):
                together[v] = acc[(r * TILE_VECS + v) // vecs][v % vecs]
            store_requantized(<uint8_t*>y, together, scale, &bounds, TILE_VECS, TILE_VECS * LANES)
            y += TILE_VECS * LANES
        return
    for r in range(rows):
        store_requantized(<uint8_t*>y, acc[r], scale, &bounds, vecs, channels)
        y += y_stride


cdef inline void integer_tiles(const IntegerStrip* s, Span pixels, int vecs) noexcept nogil:
    """Compute these pixels of a strip.

    Each tile fetches its share of the next strip's weights: as it goes or, if it sorts its quads, beforehand.
    """
    cdef int rows = min(MAX_TILE_ROWS, INTEGER_ACCUMULATORS // vecs)
    cdef Py_ssize_t first = pixels.start, count = pixels.stop - pixels.start, cache_line
    cdef Py_ssize_t step = <uint32_t>(ceil_div(vecs * LANES, PANEL) * QUAD_BYTES * rows) // <uint32_t>count + 1
    cdef const char* ahead = s.ahead
    while pixels.stop - first > 1 and count >= rows:
        first = min(first, pixels.stop - rows)  # The last tile overlaps its neighbour.
        for cache_line in range(ceil_div(step * s.quads, QUAD_BYTES) if SATURATES else 0):
            prefetch(ahead + cache_line * QUAD_BYTES)
        integer_tile(s, first, s.y + (first - pixels.start) * s.y_stride, ahead, step, rows, vecs)
        first, ahead = first + rows, ahead + step * s.quads
    while first < pixels.stop:
        integer_tile(s, first, s.y + (first - pixels.start) * s.y_stride, NULL, 0, 1, vecs)
        first += 1


cdef void integer_strip(const IntegerStrip* s, Span pixels, int vecs) noexcept nogil:
    cdef Py_ssize_t pixel
    if HAS_I8MM and fills_i8mm(s, pixels, vecs):
        i8mm_strip(s, pixels)
    elif ARM_BYTES:
        lane_strip(s, pixels, vecs)
    elif HAS_AMX and s.amx_quads and fills_amx(s.pixels):
        amx_strip(s, pixels, vecs)
    elif vecs == TILE_VECS and STRIP_VECS < TILE_VECS:  # Too few pixels to sort for, so they go singly.
        for pixel in range(pixels.start, pixels.stop):
            integer_tile(s, pixel, s.y + (pixel - pixels.start) * s.y_stride, NULL, 0, 1, TILE_VECS)
    elif vecs == 1 and STRIP_VECS > 1: integer_tiles(s, pixels, 1)
    elif vecs == 2 and STRIP_VECS > 2: integer_tiles(s, pixels, 2)
    elif vecs == 3 and STRIP_VECS > 3: integer_tiles(s, pixels, STRIP_VECS - 1)
    else: integer_tiles(s, pixels, STRIP_VECS)


cdef inline Py_ssize_t buffered_pixels(const IntegerStrip* s) noexcept nogil:
    """Return how many pixels to take at a time where the sums go through a buffer."""
    return AMX_PIXELS if HAS_AMX and s.amx_quads else TAIL_PIXELS


cdef void list_quads(IntegerStrip* s, bint sorts) noexcept nogil:
    """List the quads, with the small ones first, on a CPU that saturates. Sorting costs as much as two pixels."""
    cdef const int32_t* taps = s.pixels.taps
    cdef QuadPlace* places = s.places
    cdef Py_ssize_t small = 0, large = s.quads, k
    cdef bint is_small
    for k in range(s.quads if SATURATES else 0):
        is_small = not sorts or are_small(s.w + k * QUAD_BYTES)
        places[small] = places[large - 1] = QuadPlace(taps[k] if taps else k * QUAD, k * QUAD_BYTES)
        small, large = small + is_small, large - (not is_small)
    s.small_quads = small if sorts else 0
    if ARM_BYTES:
        s.run = quads_in_run(taps, s.quads)


cdef void sum_windows(const Job* job, const Task* task, IntegerStrip* s, int32_t* sums) noexcept nogil:
    """Fill a vector for each pixel with minus the sum of its inputs, which the last panel gives."""
    cdef const ConvOptions* options = &job.step.options.conv
    cdef Py_ssize_t depth = <Py_ssize_t>options.window.size[0] * options.window.size[1] * size_of(job, X, 3)
    cdef Py_ssize_t pixel
    s.w = <const int8_t*>weights_of(job, task) + size_of(job, W, 1) - s.panel_stride
    s.start[0] = imul(isplat(INPUT_OFFSET - options.requantization.x_zero), isplat(depth // options.groups))
    s.y, s.y_stride, s.requantizes, s.ahead = <char*>sums, sizeof(ivec), False, <const char*>s.w
    list_quads(s, False)
    integer_strip(s, Span(0, s.pixels.count), 1)
    for pixel in range(s.pixels.count):
        istore(sums + pixel * LANES, imul(iload(sums + pixel * LANES), isplat(-1)))


cdef void buffered_strip(const Job* job, const Task* task, IntegerStrip* s, Span channels, int vecs,
                         const int32_t* window_sums) noexcept nogil:
    """Compute a strip through a buffer.

    That serves weights with zero points, and a last vector that tiles can't store in part.
    """
    cdef int32_t sums[MAX_BUFFERED_SUMS]
    cdef int32_t* at
    cdef Py_ssize_t first = 0, count, pixel, v
    cdef ivec zeros
    s.y, s.y_stride, s.requantizes = <char*>sums, vecs * sizeof(ivec), False
    while first < s.pixels.count:
        count = min(s.pixels.count - first, buffered_pixels(s))
        integer_strip(s, Span(first, first + count), vecs)
        for v in range(vecs if window_sums else 0):
            zeros = channel_values(job, task, WEIGHT_ZEROS_ROW, channels.start + v * LANES)
            for pixel in range(count):
                at = sums + (pixel * vecs + v) * LANES
                istore(at, iadd(iload(at), imul(zeros, iload(window_sums + (first + pixel) * LANES))))
        store_sums(job, task, sums, vecs * LANES,
                   pixel_of(job, task, Y, s.pixels.row, s.pixels.column + first, channels.start), count, channels)
        first += count


cdef void lane_panels(const Job* job, const Task* task, IntegerStrip* s, Span channels) noexcept nogil:
    """Compute whole panels of a quantized result, with less ado than other strips take."""
    cdef Py_ssize_t c = channels.start, panels = (channels.stop - c) // (2 * PANEL) * 2
    cdef bint has_registers = 2 * TILE_VECS * SUM_VECS <= INTEGER_ACCUMULATORS
    if has_registers and s.pixels.count == 1 and not s.pixels.taps and s.quads % 2 == 0:
        panels_of_one(job, task, s, Span(c, c + panels * PANEL))
        c, s.w, s.y = c + panels * PANEL, s.w + panels * s.panel_stride, s.y + panels * PANEL
    while c < channels.stop:
        load_starting_sums(job, task, c, s.start, TILE_VECS)
        load_scales(task, c, s.scale, TILE_VECS)
        s.ahead = <const char*>s.w + s.panel_stride
        integer_strip(s, Span(0, s.pixels.count), TILE_VECS)
        c, s.w, s.y = c + PANEL, <const int8_t*>s.ahead, s.y + PANEL


cdef inline Py_ssize_t integer_scratch_bytes(const Job* job, Py_ssize_t quads, Py_ssize_t pixels) noexcept nogil:
    cdef bint sums_windows = job.step.options.conv.requantization.has_weight_zeros
    return quads * sizeof(QuadPlace) + (pixels * sizeof(ivec) if sums_windows else 0)


cdef void multiply_integers(const Job* job, const Task* task, const Pixels* pixels, Py_ssize_t quads, Py_ssize_t panel,
                            Span channels) noexcept nogil:
    """Compute these channels, which are all of one group, and whose weights start at that panel."""
    cdef const Requantization* requantization = &job.step.options.conv.requantization
    cdef bint sums_windows = requantization.has_weight_zeros
    cdef int32_t* window_sums = <int32_t*>(<QuadPlace*>task.scratch + quads) if sums_windows else NULL
    cdef bint sorts = SATURATES and pixels.count >= MAX_TILE_ROWS
    cdef Py_ssize_t c = channels.start
    cdef IntegerStrip s
    cdef int vecs, v
    s.pixels, s.places, s.quads, s.panel_stride = pixels, <QuadPlace*>task.scratch, quads, quads * QUAD_BYTES
    s.bounds, s.amx_quads, s.amx = bounds_of(requantization), job.amx_quads, task.worker.amx
    if WIDE:
        s.has_pairs = quads >= MIN_PAIRED_QUADS and size_of(job, X, 3) % (2 * QUAD * job.step.options.conv.groups) == 0
    lend_i8mm_scratch(job, task, &s)
    if window_sums:
        sum_windows(job, task, &s, window_sums)
    elif ARM_BYTES and type_of(job, Y) == T_UINT8:
        s.w, s.requantizes = <const int8_t*>weights_of(job, task) + panel * s.panel_stride, True
        s.y, s.y_stride = pixel_of(job, task, Y, pixels.row, pixels.column, c), stride_of(job, Y, 2)
        c += (channels.stop - c) // PANEL * PANEL
        list_quads(&s, False)
        lane_panels(job, task, &s, Span(channels.start, c))
    while c < channels.stop:
        vecs = ceil_div(channels.stop - c, LANES)
        vecs = TILE_VECS if vecs >= TILE_VECS and not sorts else min(vecs, STRIP_VECS)
        s.w = <const int8_t*>weights_of(job, task) + (panel + (c - channels.start) // PANEL) * s.panel_stride
        s.ahead = <const char*>s.w + ceil_div(vecs * LANES, PANEL) * s.panel_stride
        if sorts or c == channels.start:
            list_quads(&s, sorts)
        for v in range(vecs):
            s.start[v], s.scale[v] = starting_sums(job, task, c + v * LANES), scales_of(job, task, c + v * LANES)
        s.channels = min(channels.stop - c, vecs * LANES)
        if window_sums or (s.channels < vecs * LANES and not (WIDE and type_of(job, Y) == T_UINT8)):
            buffered_strip(job, task, &s, Span(c, c + s.channels), vecs, window_sums)
        else:
            s.y, s.requantizes = pixel_of(job, task, Y, pixels.row, pixels.column, c), type_of(job, Y) == T_UINT8
            s.y_stride = stride_of(job, Y, 2) * item_size(type_of(job, Y))
            integer_strip(&s, Span(0, pixels.count), vecs)
        c += vecs * LANES
