# The matrix product of uint8 inputs and L_QUADS weights. Integer sums are exact, so their order is free.
#
# Where the quick dot product can saturate, each strip first sorts its quads by what their weights allow. The small
# ones take the quick product. The large ones are multiplied in 16 bits, to which inputs and weights are widened once.
# After a ReLU, a whole block of inputs is often so small that all quads can take the quick product.

# needs core: elements, jobs, limits, sizes, steps
# needs kernels/support: lanes, operands
# needs kernels/gemm: amx, i8mm, integer_tiles, lane_matmul, overlapped_tiles, quads, requantize, sparse_quads
# needs kernels/gemm: tiles

from libc.stdint cimport int8_t, int16_t, int32_t, uint8_t, uint32_t

from micrort.engine.simd.simd cimport *


cdef enum:
    MAX_BUFFERED_SUMS = AMX_PIXELS * TILE_VECS * LANES  # of the widest strip
    MIN_PAIRED_QUADS = 8  # fewer don't repay adding up the two halves of each sum
    MIN_SORTED_PIXELS = 3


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


cdef inline void direct_strip(const IntegerStrip* s, const int32_t* lists, int vecs) noexcept nogil:
    """Compute all the pixels of a strip, by their lists of nonzero quads if they have those."""
    cdef Py_ssize_t count = s.pixels.count, in_whole_tiles = <uint32_t>count // WIDEST_ROWS * WIDEST_ROWS
    if not (WIDE and QUICK_DOTS and s.requantizes and count > 1) or s.amx_quads:
        integer_strip(s, Span(0, count), vecs)
    elif lists and vecs == TILE_VECS: sparse_integer_strip(s, lists)
    elif vecs == 2 and may_overlap(s, 2): overlapped_tiles_of_two(s)
    elif vecs == 3 and may_overlap(s, 3): overlapped_tiles_of_three(s)
    elif vecs < TILE_VECS: integer_strip(s, Span(0, count), vecs)
    elif may_overlap(s, TILE_VECS): widest_overlapped_tiles(s)
    else:
        widest_integer_tiles(s, Span(0, in_whole_tiles))
        if in_whole_tiles < count:
            ragged_integer_tile(s, in_whole_tiles, NULL, s.quads)


cdef inline Py_ssize_t buffered_pixels(const IntegerStrip* s) noexcept nogil:
    """Return how many pixels to take at a time where the sums go through a buffer."""
    return AMX_PIXELS if HAS_AMX and s.amx_quads else TAIL_PIXELS


cdef outlined widen_to_words(const char* x, char* words, Py_ssize_t count) noexcept nogil:
    """Widen whole quads of bytes to int16."""
    cdef Py_ssize_t done = 0, at
    if count < 2 * LANES:
        for at in range(unbounded(count)):
            (<int16_t*>words)[at] = <uint8_t>x[at]
        return
    while done < count:
        at, done = min(done, count - 2 * LANES), done + 2 * LANES
        istore(<int32_t*>(words + 2 * at), pwiden_bytes(<const uint8_t*>x + at))


cdef bint are_small_inputs(const char* x, Py_ssize_t count) noexcept nogil:
    """Return whether an even number of bytes are all small pairs. Less than a vector isn't worth finding out."""
    cdef Py_ssize_t last = count - sizeof(ivec), at = 0
    while at < last and are_small_pairs(x + at):
        at += sizeof(ivec)
    return 0 <= last <= at and are_small_pairs(x + last)


cdef inline void widen_pixels(Pixels* pixels, Py_ssize_t depth, char* words) noexcept nogil:
    """Give words to pixels that have no tables, if they are enough to repay sorting the quads."""
    cdef Py_ssize_t pixel
    pixels.words, pixels.word_stride = words if pixels.count >= MIN_SORTED_PIXELS else NULL, 2 * depth
    pixels.are_small = pixels.words and pixels.stride == depth and are_small_inputs(pixels.x, pixels.count * depth)
    if pixels.are_small:
        return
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


cdef inline bint sorts_quads(const Pixels* pixels) noexcept nogil:
    return SATURATES and pixels.words and not pixels.are_small


cdef void list_quads(IntegerStrip* s) noexcept nogil:
    """Make the lists for the strip's weights. Where the CPU saturates, whole tiles need the pixels to have words."""
    cdef const int32_t* taps = s.pixels.taps
    if ARM_BYTES:
        s.run = quads_in_run(taps, s.quads)
        return
    if sorts_quads(s.pixels):
        sort_quads(s)
        return
    if not taps and QUICK_DOTS and s.pixels.count == 1:  # add_quads_of_one needs no list.
        return
    if not taps:
        taps = <const int32_t*>s.scratch
        fill_range(<int32_t*>s.scratch, 0, QUAD, s.quads)
    s.small, s.large = QuadList(taps, taps, s.w), QuadList(taps, taps + s.quads, s.w)
    if SATURATES and s.pixels.are_small:
        s.small, s.large = s.large, s.small


cdef inline void start_strip(IntegerStrip* s, const int8_t* w, int vecs, bint is_first) noexcept nogil:
    """Point the strip at its weights. Taps that aren't sorted are the same for all strips of these pixels."""
    s.w = s.large.w = w
    if SATURATES:
        s.small.w = w
    s.ahead = <const char*>w + ceil_div(vecs * LANES, PANEL) * s.panel_stride
    if is_first or sorts_quads(s.pixels):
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
        count = unbounded(min(s.pixels.count - first, buffered_pixels(s)))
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
    if may_skip_quads(job):
        return quad_list_bytes(quads) + sparse_list_bytes(quads, pixels)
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
    cdef int32_t* lists = NULL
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
        if c == channels.start and pixels.count > 1 and may_skip_quads(job):
            lists = list_nonzero_quads(&s, <int32_t*>(task.scratch + quad_list_bytes(quads)))
        for v in range(vecs):
            s.start[v], s.scale[v] = starting_sums(job, task, c + v * LANES), scales_of(job, task, c + v * LANES)
        s.channels = min(channels.stop - c, vecs * LANES)
        if window_sums or (s.channels < vecs * LANES and not (WIDE and type_of(job, Y) == T_UINT8)):
            buffered_strip(job, task, &s, Span(c, c + s.channels), vecs, window_sums)
        else:
            s.y, s.requantizes = pixel_of(job, task, Y, pixels.row, pixels.column, c), type_of(job, Y) == T_UINT8
            s.y_stride = stride_of(job, Y, 2) * item_size(type_of(job, Y))
            direct_strip(&s, lists, vecs)
        c += vecs * LANES
