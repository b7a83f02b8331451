# Quantized depthwise convolution on Arm, for any window. The products of two taps are added in 16 bits, then widened.
#
# A band of X is first staged as signed bytes with its padding, so that each tap lies at one offset from every pixel.
# Scratch holds a vector of weights for each tap, those offsets, and the band.

# needs core: elements, jobs, limits, sizes, steps
# needs kernels/support: operands, windows
# needs kernels/gemm: requantize
# needs kernels/conv: geometry
# needs kernels/quantized: integer_depthwise, lookup, sliding_depthwise

from libc.stdint cimport int32_t
from libc.string cimport memset

from micrort.engine.simd.simd cimport *


cdef enum:
    HELD_TAPS = 9  # a window of so many keeps its weights in registers
    HALF_BLOCK = QUAD_BLOCK // 2
    BAND_BYTES = L1_BYTES * 3 // 4


cdef struct ByteBand:
    Span rows, channels  # of Y
    ivec* weights
    int32_t* offsets
    char* x
    Py_ssize_t down, across


cdef inline Py_ssize_t band_width(const Job* job) noexcept nogil:
    return window_extent(&job.step.options.conv.window, 1, size_of(job, Y, 2))


cdef inline Py_ssize_t band_pixels(const Job* job) noexcept nogil:
    return window_extent(&job.step.options.conv.window, 0, job.block_rows) * band_width(job)


cdef inline Py_ssize_t band_channels(const Job* job) noexcept nogil:
    cdef Py_ssize_t fitting = BAND_BYTES // QUAD_BLOCK // band_pixels(job)
    return within(fitting, 1, ceil_div(size_of(job, Y, 3), QUAD_BLOCK)) * QUAD_BLOCK


cdef inline void stage_pixels(const char* x, Py_ssize_t x_stride, char* y, Py_ssize_t width,
                              Py_ssize_t pixels) noexcept nogil:
    cdef Py_ssize_t c = 0, pixel
    cdef ivec bytes
    if x_stride == width:
        shift_bytes(x, y, pixels * width)
    elif not QUAD_BLOCK <= width < 4 * QUAD_BLOCK:
        for pixel in range(pixels):
            shift_bytes(x + pixel * x_stride, y + pixel * width, width)
    else:
        while c < width:
            c = min(c, width - QUAD_BLOCK)
            for pixel in range(pixels):
                bytes = iload_some_bytes(x + pixel * x_stride + c, QUAD_BLOCK)
                istore_some_bytes(y + pixel * width + c, ixor(bytes, isplat_byte(0x80)), QUAD_BLOCK)
            c += QUAD_BLOCK


cdef inline void stage_padding(const Job* job, char* start, const char* stop) noexcept nogil:
    if start < stop:
        memset(start, job.step.options.conv.requantization.x_zero ^ 0x80, stop - start)


cdef void stage_band(const Job* job, const Task* task, ByteBand* band) noexcept nogil:
    cdef const Window* window = &job.step.options.conv.window
    cdef Py_ssize_t top = band.rows.start * window.stride[0] - window.before[0], width = band_width(job), row, ky, kx
    cdef Py_ssize_t height = window_extent(window, 0, band.rows.stop - band.rows.start)
    cdef Py_ssize_t left = within(window.before[1], 0, width)
    cdef Py_ssize_t pixels = within(size_of(job, X, 2) + window.before[1], left, width) - left
    cdef Py_ssize_t first = (left - window.before[1]) * stride_of(job, X, 2) + band.channels.start
    cdef Span inside = conv_reach(job, band.rows)
    cdef char* staged = band.x
    cdef char* y
    band.across = band.channels.stop - band.channels.start
    band.down = width * band.across
    for row in range(inside.start, inside.stop if pixels else 0):
        y = band.x + (row - top) * band.down + left * band.across
        stage_padding(job, staged, y)
        stage_pixels(task.data[X] + row_offset(job, task, X, row) + first, stride_of(job, X, 2), y, band.across, pixels)
        staged = y + pixels * band.across
    stage_padding(job, staged, band.x + height * band.down)
    for ky in range(window.size[0]):
        for kx in range(window.size[1]):
            band.offsets[ky * window.size[1] + kx] = (ky * band.down * window.dilation[0]
                                                      + kx * band.across * window.dilation[1])


cdef inline bint pack_taps(const Job* job, const float* w, ivec* weights, int vecs) noexcept nogil:
    """Narrow the weights, and return whether the sum of each pair of products fits 16 bits."""
    cdef Py_ssize_t taps = conv_taps(job), channels = size_of(job, Y, 3), pair
    cdef ivec first, second
    cdef bint overflows = False
    for pair in range(taps >> 1):
        first, second = iload_as_int8(w, vecs), iload_as_int8(w + channels, vecs)
        weights[2 * pair], weights[2 * pair + 1], w = first, second, w + 2 * channels
        overflows |= are_both_least(first, second)
    if taps & 1:
        weights[taps - 1] = iload_as_int8(w, vecs)
    return not overflows


cdef inline void multiply_taps(ivec* words, const char* x, const int32_t* offsets, const ivec* weights, int taps,
                               int vecs) noexcept nogil:
    """Give the products of one tap, or the sums of those of two."""
    cdef ivec first = iload_some_bytes(x + offsets[0], vecs * LANES)
    cdef ivec second = iload_some_bytes(x + offsets[taps - 1], vecs * LANES)
    cdef int half
    for half in range(vecs // 2):
        words[half] = pmul_bytes(first, weights[0], half)
        if taps == 2:
            words[half] = pmul_add_bytes(words[half], second, weights[1], half)


cdef inline void add_taps(ivec (*sums)[QUAD], const char** x, const int32_t* offsets, const ivec* weights, int taps,
                          int pixels, int vecs) noexcept nogil:
    """Add the products of up to two taps for two pixels, or of one tap or four for a single pixel."""
    cdef ivec words[4]
    cdef int parts = 2 if taps == 4 else pixels, part, first, v
    for part in range(parts):
        first = 2 * part if taps == 4 else 0
        multiply_taps(words + 2 * part, x[part % pixels], offsets + first, weights + first, min(taps, 2), vecs)
    if parts * vecs == 8:
        keep_abreast(words)
    for part in range(parts):
        for v in range(vecs):
            sums[part % pixels][v] = iadd_words(sums[part % pixels][v], words[2 * part + v // 2], v % 2)


cdef inline void convolve_band(const Job* job, const Task* task, const ByteBand* band, Py_ssize_t c, int vecs,
                               bint holds) noexcept nogil:
    """Compute two or four vectors of channels. Pass constants for the last two.

    Pixels go in pairs where registers allow. A row's odd one is then its own partner.
    """
    cdef const Window* window = &job.step.options.conv.window
    cdef Bounds bounds = bounds_of(&job.step.options.conv.requantization)
    cdef Py_ssize_t taps = HELD_TAPS if holds else conv_taps(job), row, left, i
    cdef Py_ssize_t x_stride = window.stride[1] * band.across, y_stride = stride_of(job, Y, 2)
    cdef Py_ssize_t x_down = window.stride[0] * band.down
    cdef ivec held_weights[HELD_TAPS]
    cdef int32_t held_offsets[HELD_TAPS]
    cdef const ivec* weights = &held_weights[0] if holds else band.weights
    cdef const int32_t* offsets = &held_offsets[0] if holds else band.offsets
    cdef const char* x_row = band.x + c - band.channels.start
    cdef const char* x[2]
    cdef char* y
    cdef bint has_partner
    cdef ivec start[QUAD]
    cdef ivec sums[2][QUAD]
    cdef vec scale[QUAD]
    cdef int pixels = 1 if holds and vecs == QUAD else 2, step = 4 // pixels, p, v
    load_starting_sums(job, task, c, start, vecs)
    load_scales(task, c, scale, vecs)
    for i in range(HELD_TAPS if holds else 0):
        held_weights[i], held_offsets[i] = band.weights[i], band.offsets[i]
    for row in range(band.rows.start, band.rows.stop):
        x[0], x_row, y = x_row, x_row + x_down, task.data[Y] + row_offset(job, task, Y, row) + c
        left = size_of(job, Y, 2)
        while left > 0:
            has_partner = left > 1
            if pixels == 2:  # or the compiler would want a register for each tap of each
                x[0] = <const char*>afresh(x[0])
            x[1] = x[0] + x_stride if has_partner else x[0]
            for i in range(HELD_TAPS if holds else 0):
                held_weights[i] = iafresh(held_weights[i])
            for p in range(pixels):
                for v in range(vecs):
                    sums[p][v] = start[v]
            if taps & 1:
                add_taps(sums, x, offsets + taps - 1, weights + taps - 1, 1, pixels, vecs)
            for i in range(<size_t>taps // step):
                add_taps(sums, x, offsets + step * i, weights + step * i, step, pixels, vecs)
            for p in range(pixels):
                scale_and_round(sums[p], scale, &bounds, vecs)
            for p in range(pixels):
                store_clipped(y + y_stride if p and has_partner else y, sums[p], &bounds, vecs, vecs * LANES)
            x[0], y, left = x[0] + pixels * x_stride, y + pixels * y_stride, left - pixels


cdef inline bint convolve_channels(const Job* job, const Task* task, const ByteBand* band, Py_ssize_t c,
                                   int vecs) noexcept nogil:
    c = min(c, band.channels.stop - vecs * LANES)  # The last overlap their neighbours.
    if not pack_taps(job, weights_of(job, task) + c, band.weights, vecs):
        return False
    if conv_taps(job) == HELD_TAPS: convolve_band(job, task, band, c, vecs, True)
    else: convolve_band(job, task, band, c, vecs, False)
    return True


cdef bint compute_band(const Job* job, const Task* task, ByteBand* band) noexcept nogil:
    """Compute a band, and return whether its weights allowed that."""
    cdef Py_ssize_t c = band.channels.start
    stage_band(job, task, band)
    while band.channels.stop - c > HALF_BLOCK and band.across >= QUAD_BLOCK:
        if not convolve_channels(job, task, band, c, QUAD):
            return False
        c += QUAD_BLOCK
    while c < band.channels.stop:
        if not convolve_channels(job, task, band, c, QUAD // 2):
            return False
        c += HALF_BLOCK
    return True


cdef bint compute_bands(const Job* job, const Task* task) noexcept nogil:
    cdef Py_ssize_t rows = even_share(task.rows.stop - task.rows.start, job.block_rows), channels = band_channels(job)
    cdef ByteBand band
    band.weights = <ivec*>task.scratch
    band.offsets = <int32_t*>(band.weights + conv_taps(job))
    band.x, band.rows.stop = <char*>(band.weights + 2 * conv_taps(job)), task.rows.start
    while band.rows.stop < task.rows.stop:
        band.rows = Span(band.rows.stop, min(band.rows.stop + rows, task.rows.stop))
        band.channels.stop = task.columns.start
        while band.channels.stop < task.columns.stop:
            band.channels.start = min(band.channels.stop, task.columns.stop - HALF_BLOCK)
            band.channels.stop = min(band.channels.start + channels, task.columns.stop)
            if not compute_band(job, task, &band):
                return False
    return True


cdef void staged_depthwise(const Job* job, const Task* task) noexcept nogil:
    cdef bint is_wide = task.columns.stop - task.columns.start >= HALF_BLOCK
    if not (is_wide and weights_fit_bytes(job, task, task.columns) and compute_bands(job, task)):
        integer_depthwise(job, task)


cdef bint suits_staged_depthwise(const Job* job) noexcept nogil:
    """Return whether this kernel suits the job. A band holds all that the windows span, padding included."""
    cdef const Window* window = &job.step.options.conv.window
    return (type_of(job, Y) == T_UINT8
            and window_extent(window, 0, 1) <= 2 * size_of(job, X, 1) + QUAD_BLOCK
            and 0 < band_width(job) <= 2 * size_of(job, X, 2) + QUAD_BLOCK
            and <double>window_extent(window, 0, 1) * band_width(job) <= L2_BYTES // 4 // QUAD_BLOCK)


cdef void prepare_staged_depthwise(Job* job) noexcept nogil:
    """Give this kernel to a job that is prepared as an integer depthwise."""
    cdef const Window* window = &job.step.options.conv.window
    cdef Py_ssize_t height = BAND_BYTES // QUAD_BLOCK // band_width(job)
    cdef Py_ssize_t fitting = (height - window_extent(window, 0, 1)) // window.stride[0] + 1
    cdef Py_ssize_t tables = 2 * conv_taps(job) * sizeof(ivec)
    job.kernel = job.delegate = staged_depthwise
    job.block_rows = max(min(fitting, size_of(job, Y, 1)), 1)
    job.scratch_bytes = max(job.scratch_bytes, tables + band_pixels(job) * band_channels(job))
