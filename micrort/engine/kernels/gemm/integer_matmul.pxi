# The matrix product of uint8 inputs and L_QUADS weights. Integer sums are exact, so their order is free.
#
# Where the quick dot product can saturate, each strip first sorts its quads by what their weights allow. The small
# ones take the quick product. The large ones are multiplied in 16 bits, to which inputs and weights are widened once.

# needs core: elements, jobs, limits, sizes, steps
# needs kernels/support: operands
# needs kernels/gemm: amx, i8mm, lane_matmul, quads, requantize, tiles

from libc.stdint cimport int8_t, int16_t, int32_t, uint8_t, uint32_t

from micrort.engine.simd.simd cimport *


cdef enum:
    PANEL_VECS = PANEL // LANES
    STRIP_VECS = SATURATES * PANEL_VECS + (1 - SATURATES) * TILE_VECS  # where quads are sorted, by one panel's weights
    MAX_BUFFERED_SUMS = AMX_PIXELS * TILE_VECS * LANES  # of the widest strip
    PARTIAL_SUMS = 4      # of a single pixel, which hide the dot product's latency
    MIN_PAIRED_QUADS = 8  # fewer don't repay adding up the two halves of each sum
    MIN_SORTED_PIXELS = 3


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
    cdef const float* w = <const float*>s.w
    cdef ivec halves[MAX_TILE_ROWS][2]
    cdef ivec low, high, quads
    cdef int r
    find_pixels(s.pixels, first, x, rows, False)
    for r in range(rows):
        halves[r][0], halves[r][1] = iown(isplat(0)), iown(isplat(0))
    while tap < s.large.stop:
        low, high = ifrom_bits(vzip_low(vload(w), vload(w + PANEL))), ifrom_bits(vzip_high(vload(w), vload(w + PANEL)))
        for r in range(rows):
            quads = ifrom_bits(vsplat_pair(x[r] + tap[0]))
            halves[r][0], halves[r][1] = idot(halves[r][0], quads, low), idot(halves[r][1], quads, high)
        tap, w = tap + 2, w + 2 * PANEL
    for r in range(rows):
        acc[r][0] = iadd(s.start[0], iadd_pairs(halves[r][0], halves[r][1]))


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
    elif s.only_saturates:
        store_packed_tile(s, acc, <uint8_t*>y, rows, vecs, True)
    else:
        store_packed_tile(s, acc, <uint8_t*>y, rows, vecs, False)


cdef inline void integer_tile(const IntegerStrip* s, Py_ssize_t first, char* y, Py_ssize_t lead, int rows, int vecs,
                              bint by_pairs) noexcept nogil:
    """Compute `rows` pixels by `vecs` vectors of channels. Pass constants, so that the sums stay in registers."""
    cdef ivec acc[MAX_TILE_ROWS][TILE_VECS]
    cdef const uint8_t* x
    cdef int r, v
    for r in range(rows):
        for v in range(vecs):
            acc[r][v] = iown(s.start[v])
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
    for r in range(rows):
        for v in range(vecs):
            acc[r][v] = iown(acc[r][v])
    store_integer_tile(<const IntegerStrip*>afresh(s), acc, y, rows, vecs)


cdef inline void integer_tiles(const IntegerStrip* s, Span pixels, int vecs, bint by_pairs) noexcept nogil:
    """Compute these pixels of a strip.

    The first tiles each fetch a panel of the next strip as they go or, where quads are sorted, all a share beforehand.
    """
    cdef int rows = min(MAX_TILE_ROWS, INTEGER_ACCUMULATORS // vecs)
    cdef Py_ssize_t first = pixels.start, count = pixels.stop - pixels.start, lead = s.ahead - <const char*>s.w
    cdef Py_ssize_t lines = <uint32_t>(s.quads * rows) // <uint32_t>count + 1 if SATURATES else 0, line
    cdef Py_ssize_t last_lead = 2 * lead - s.panel_stride
    cdef char* y = s.y
    while pixels.stop - first > 1 and count >= rows:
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
            integer_tile(s, pixel, s.y + (pixel - pixels.start) * s.y_stride, 0, 1, TILE_VECS, False)
    elif vecs == 1 and WIDE and QUICK_DOTS and s.has_pairs: integer_tiles(s, pixels, 1, True)
    elif vecs == 1 and STRIP_VECS > 1: integer_tiles(s, pixels, 1, False)
    elif vecs == 2 and STRIP_VECS > 2: integer_tiles_of_two(s, pixels)
    elif vecs == 3 and STRIP_VECS > 3: integer_tiles(s, pixels, STRIP_VECS - 1, False)
    else: widest_integer_tiles(s, pixels)


cdef inline Py_ssize_t buffered_pixels(const IntegerStrip* s) noexcept nogil:
    """Return how many pixels to take at a time where the sums go through a buffer."""
    return AMX_PIXELS if HAS_AMX and s.amx_quads else TAIL_PIXELS


cdef outlined widen_to_words(const char* x, char* words, Py_ssize_t count) noexcept nogil:
    """Widen whole quads of bytes to int16."""
    cdef Py_ssize_t done = 0, at
    if count < 2 * LANES:
        for at in range(count):
            (<int16_t*>words)[at] = <uint8_t>x[at]
        return
    while done < count:
        at, done = min(done, count - 2 * LANES), done + 2 * LANES
        istore(<int32_t*>(words + 2 * at), pwiden_bytes(<const uint8_t*>x + at))


cdef inline void widen_pixels(Pixels* pixels, Py_ssize_t depth, char* words) noexcept nogil:
    """Give words to pixels that have no tables, if they are enough to repay sorting the quads."""
    cdef Py_ssize_t pixel
    pixels.words, pixels.word_stride = words if pixels.count >= MIN_SORTED_PIXELS else NULL, 2 * depth
    if pixels.words and pixels.stride == depth:
        widen_to_words(pixels.x, words, pixels.count * depth)
    elif pixels.words:
        for pixel in range(pixels.count):
            widen_to_words(pixels.x + pixel * pixels.stride, words + 2 * pixel * depth, depth)


cdef inline Py_ssize_t sorted_taps_bytes(Py_ssize_t quads) noexcept nogil:
    return round_up((quads + 1) * sizeof(int32_t), ALIGNMENT)


cdef inline Py_ssize_t quad_list_bytes(Py_ssize_t quads) noexcept nogil:
    """Return the scratch for a strip's lists: the taps and, where they are sorted, the weights of a panel."""
    return sorted_taps_bytes(quads) + (2 * quads + 1) * QUAD_BYTES if SATURATES else quads * sizeof(int32_t)


cdef inline void sort_quads(IntegerStrip* s) noexcept nogil:
    """List the large quads from the start of scratch, and the small from its end. Each is written to both places."""
    cdef const int32_t* taps = s.pixels.taps
    cdef int32_t* large = <int32_t*>s.scratch
    cdef int32_t* small = large + s.quads + 1
    cdef int8_t* large_w = <int8_t*>s.scratch + sorted_taps_bytes(s.quads)
    cdef int8_t* small_w = large_w + (2 * s.quads + 1) * QUAD_BYTES
    cdef const int8_t* w = s.w
    cdef Py_ssize_t quads = s.quads, k, is_small
    cdef int32_t tap
    cdef int v, half
    s.large.taps, s.large.w, s.small.stop = large, large_w, small
    for k in range(quads):
        is_small, tap = are_small(w), taps[k] if taps else k * QUAD
        for v in range(PANEL_VECS):
            istore(<int32_t*>(small_w - QUAD_BYTES) + v * LANES, iload_weights(w + v * sizeof(ivec)))
            for half in range(2):
                istore(<int32_t*>large_w + half * PANEL + v * LANES, pwiden_weights(w + v * sizeof(ivec), half))
        large[0], (small - 1)[0] = 2 * tap, tap
        small, small_w = small - is_small, small_w - is_small * QUAD_BYTES
        large, large_w = large + 1 - is_small, large_w + (1 - is_small) * 2 * QUAD_BYTES
        w += QUAD_BYTES
    s.small.taps, s.small.w, s.large.stop = small, small_w, large


cdef void list_quads(IntegerStrip* s) noexcept nogil:
    """Make the lists for the strip's weights.

    They are sorted if the pixels have words. Where the CPU saturates, whole tiles need that, or only small quads.
    """
    cdef const int32_t* taps = s.pixels.taps
    cdef Py_ssize_t k
    if ARM_BYTES:
        s.run = quads_in_run(taps, s.quads)
        return
    if SATURATES and s.pixels.words:
        sort_quads(s)
        return
    if not taps and QUICK_DOTS and s.pixels.count == 1:  # add_quads_of_one needs no list.
        return
    if not taps:
        taps = <const int32_t*>s.scratch
        for k in range(s.quads):
            (<int32_t*>s.scratch)[k] = k * QUAD
    s.small, s.large = QuadList(taps, taps, s.w), QuadList(taps, taps + s.quads, s.w)


cdef inline void start_strip(IntegerStrip* s, const int8_t* w, int vecs, bint is_first) noexcept nogil:
    """Point the strip at its weights. Taps that aren't sorted are the same for all strips of these pixels."""
    s.w = s.large.w = w
    s.ahead = <const char*>w + ceil_div(vecs * LANES, PANEL) * s.panel_stride
    if is_first or (SATURATES and s.pixels.words):
        list_quads(s)


cdef void sum_windows(const Job* job, const Task* task, IntegerStrip* s, int32_t* sums) noexcept nogil:
    """Fill a vector for each pixel with minus the sum of its inputs, which the last panel gives."""
    cdef const ConvOptions* options = &job.step.options.conv
    cdef Py_ssize_t depth = <Py_ssize_t>options.window.size[0] * options.window.size[1] * size_of(job, X, 3)
    cdef Py_ssize_t pixel
    start_strip(s, <const int8_t*>weights_of(job, task) + size_of(job, W, 1) - s.panel_stride, 1, True)
    s.start[0] = imul(isplat(INPUT_OFFSET - options.requantization.x_zero), isplat(depth // options.groups))
    s.y, s.y_stride, s.requantizes, s.ahead = <char*>sums, sizeof(ivec), False, <const char*>s.w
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
    return quad_list_bytes(quads) + (pixels * sizeof(ivec) if sums_windows else 0)


cdef inline int strip_width(Py_ssize_t channels, bint sorts) noexcept nogil:
    """Return how many vectors the next strip takes of these channels. One alone would be bound by its loads."""
    cdef Py_ssize_t vecs = ceil_div(channels, LANES)
    if WIDE and QUICK_DOTS and vecs == TILE_VECS + 1:
        return TILE_VECS - 1
    return TILE_VECS if vecs >= TILE_VECS and not sorts else min(vecs, STRIP_VECS)


cdef void multiply_integers(const Job* job, const Task* task, const Pixels* pixels, Py_ssize_t quads, Py_ssize_t panel,
                            Span channels) noexcept nogil:
    """Compute these channels, which are all of one group, and whose weights start at that panel."""
    cdef const Requantization* requantization = &job.step.options.conv.requantization
    cdef bint sums_windows = requantization.has_weight_zeros
    cdef int32_t* window_sums = <int32_t*>(task.scratch + quad_list_bytes(quads)) if sums_windows else NULL
    cdef bint sorts = SATURATES and pixels.words
    cdef Py_ssize_t c = channels.start
    cdef const int8_t* w = <const int8_t*>weights_of(job, task) + panel * quads * QUAD_BYTES
    cdef IntegerStrip s
    cdef int vecs, v
    s.pixels, s.scratch, s.quads, s.panel_stride = pixels, task.scratch, quads, quads * QUAD_BYTES
    s.bounds, s.only_saturates = bounds_of(requantization), job.only_saturates
    s.amx_quads, s.amx = job.amx_quads, task.worker.amx
    if WIDE:
        s.has_pairs = quads >= MIN_PAIRED_QUADS and size_of(job, X, 3) % (2 * QUAD * job.step.options.conv.groups) == 0
    lend_i8mm_scratch(job, task, &s)
    if window_sums:
        sum_windows(job, task, &s, window_sums)
    elif ARM_BYTES and type_of(job, Y) == T_UINT8:
        s.w, s.requantizes = w, True
        s.y, s.y_stride = pixel_of(job, task, Y, pixels.row, pixels.column, c), stride_of(job, Y, 2)
        c += (channels.stop - c) // PANEL * PANEL
        list_quads(&s)
        lane_panels(job, task, &s, Span(channels.start, c))
    while c < channels.stop:
        vecs = strip_width(channels.stop - c, sorts)
        start_strip(&s, w + <size_t>(c - channels.start) // PANEL * s.panel_stride, vecs, c == channels.start)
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
