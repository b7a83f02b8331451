# A network's usual first convolution: three taps wide, with a stride of two, from a picture's few channels to whole
# vectors of them. This is for AVX-512 and, where they fill just one vector, for AVX2.
#
# So shallow a product can't repay a copy of its input, so it reads the picture where it lies, in either layout. A tile
# takes one row of one channel at a time, whose pixels are a constant apart, and shares each load among the windows that
# hold it. Padding is skipped, so the pixels at the ends of a row go one by one. Scratch lists the TapRows.

# needs core: elements, jobs, limits, steps
# needs kernels/support: operands, windows
# needs kernels/gemm: float_tiles, matmul
# needs kernels/conv: direct, epilogue, geometry, planar

from micrort.engine.simd.simd cimport *


cdef enum:
    STEM_TAPS = 3
    STEM_STRIDE = 2
    STEM_PIXELS = 12 + 4 * WIDE  # of a tile


cdef struct TapRow:
    # A row of the window, in one channel.
    const float* x  # at the first tap of the first pixel, which may be padding
    Py_ssize_t w    # where that tap's weights lie in a panel


cdef struct StemRow:
    const TapRow* tap_rows
    Py_ssize_t count, w_stride
    Product product  # of one vector of channels, but for X


cdef inline void stem_tile(const StemRow* s, Py_ssize_t first, int x_stride) noexcept nogil:
    """Compute a vector of channels of pixels that meet no padding. Pass a constant for the stride of X."""
    cdef vec acc[STEM_PIXELS][VECTOR_VECS]
    cdef vec weights[STEM_TAPS]
    cdef const float* x
    cdef Py_ssize_t i
    cdef int r, kx
    start_from_bias(&s.product, acc, s.product.channels, STEM_PIXELS, 1)
    for i in range(s.count):
        x = <const float*>afresh(s.tap_rows[i].x + first * STEM_STRIDE * x_stride)
        for kx in range(STEM_TAPS):
            weights[kx] = vload(s.product.w + s.tap_rows[i].w + kx * s.w_stride)
        for r in range(STEM_PIXELS):
            for kx in range(STEM_TAPS):
                acc[r][0] = vaccumulate(vsplat(x[(r * STEM_STRIDE + kx) * x_stride]), weights[kx], acc[r][0])
    store_tile(&s.product, first, acc, s.product.channels, STEM_PIXELS, 1)


cdef inline void stem_tiles(const StemRow* s, Span columns, const RowsAhead* ahead, int x_stride) noexcept nogil:
    """Compute the pixels that meet no padding. The last tile overlaps its neighbour.

    A tile must lie in this loop: in a function of its own, GCC passes its sums through the stack.
    """
    cdef Py_ssize_t column = columns.start
    while column < columns.stop:
        fetch_rows(ahead, column - columns.start, STEM_PIXELS)
        stem_tile(<const StemRow*>afresh(s), min(column, columns.stop - STEM_PIXELS), x_stride)
        column += STEM_PIXELS


cdef outlined stem_pixel(const Job* job, const StemRow* s, Py_ssize_t column) noexcept nogil:
    """Compute a vector of channels of a pixel that meets padding. Each tap has a sum, so that they don't all wait."""
    cdef const Window* window = &job.step.options.conv.window
    cdef Py_ssize_t left = column * STEM_STRIDE, i, kx
    cdef Span taps = taps_inside(window, 1, left - window.before[1], size_of(job, X, 2))
    cdef vec acc[1][VECTOR_VECS]
    cdef vec sum
    start_from_bias(&s.product, acc, s.product.channels, 1, 1)
    for kx in range(taps.start, taps.stop):
        sum = vsplat(0)
        for i in range(s.count):
            sum = vfma(vsplat(s.tap_rows[i].x[(left + kx) * stride_of(job, X, 2)]),
                       vload(s.product.w + s.tap_rows[i].w + kx * s.w_stride), sum)
        acc[0][0] = vadd(acc[0][0], sum)
    store_tile(&s.product, column, acc, s.product.channels, 1, 1)


cdef inline Py_ssize_t list_tap_rows(const Job* job, const Task* task, Py_ssize_t top, Span ky,
                                     TapRow* tap_rows) noexcept nogil:
    """List these rows of the window, channel by channel, and return how many that makes."""
    cdef Py_ssize_t channels = size_of(job, X, 3), i, c
    cdef const float* x
    for i in range(ky.start, ky.stop):
        x = row_of(job, task, X, top + i) - job.step.options.conv.window.before[1] * stride_of(job, X, 2)
        for c in range(channels):
            tap_rows[c] = TapRow(x + c * stride_of(job, X, 3), (i * STEM_TAPS * channels + c) * PANEL)
        tap_rows += channels
    return (ky.stop - ky.start) * channels


cdef outlined stem_vector(const Job* job, const StemRow* s, Span inner, const RowsAhead* ahead) noexcept nogil:
    """Compute a vector of channels along the row."""
    cdef Py_ssize_t column
    for column in range(inner.start):
        stem_pixel(job, s, column)
    if stride_of(job, X, 2) == 1: stem_tiles(s, inner, ahead, 1)
    else: stem_tiles(s, inner, ahead, 3)
    for column in range(inner.stop, size_of(job, Y, 2)):
        stem_pixel(job, s, column)


cdef void convolve_stem(const Job* job, const Task* task) noexcept nogil:
    cdef const Window* window = &job.step.options.conv.window
    cdef Span inner = unpadded_columns(job), ky
    cdef Py_ssize_t row, top, c
    cdef RowsAhead ahead
    cdef StemRow s
    cdef Product* p = &s.product
    start_product(p, NULL, job.depth, 0)
    p.y_stride, p.low, p.high = stride_of(job, Y, 2), low_bound(job), high_bound(job)
    s.tap_rows, s.w_stride = <TapRow*>task.scratch, size_of(job, X, 3) * PANEL
    for row in range(task.rows.start, task.rows.stop):
        top = row * window.stride[0] - window.before[0]
        ky = taps_inside(window, 0, top, size_of(job, X, 1))
        s.count = list_tap_rows(job, task, top, ky, <TapRow*>task.scratch)
        ahead, c = rows_ahead(job, task, top + ky.stop), task.columns.start
        while c < task.columns.stop:
            p.w, p.bias = weights_of(job, task) + c * job.depth, moved(<const float*>task.data[BIAS], c)
            p.y, p.channels = row_of(job, task, Y, row) + c, min(task.columns.stop - c, LANES)
            stem_vector(job, &s, inner, &ahead)
            c, ahead.planes = c + LANES, 0
        finish(job, task, row, 0, size_of(job, Y, 2), task.columns)


cdef bint suits_stem(const Job* job) noexcept nogil:
    cdef const ConvOptions* options = &job.step.options.conv
    cdef const Window* window = &options.window
    cdef Span inner = unpadded_columns(job)
    return (type_of(job, W) == T_FLOAT32
            and options.groups == 1
            and (options.residual_last or not has(job, RESIDUAL))
            and size_of(job, X, 3) <= MAX_PLANAR_CHANNELS
            and ((size_of(job, Y, 3) - 1) % LANES >= LANES // 2 if WIDE else size_of(job, Y, 3) == LANES)
            and window.size[0] <= PLANAR_TAPS
            and window.size[1] == STEM_TAPS
            and window.stride[1] == STEM_STRIDE
            and window.dilation[0] == window.dilation[1] == 1
            and stride_of(job, X, 2) in (1, 3)
            and inner.stop - inner.start >= 2 * STEM_PIXELS)


cdef void prepare_stem(Job* job) noexcept nogil:
    divide_image(job, TILE_VECS * LANES)
    job.kernel, job.reach, job.depth = convolve_stem, conv_reach, conv_depth(job)
    job.cycles = element_count(job, Y) * (job.depth + DIRECT_OVERHEAD) / (2 * LANES)
    job.scratch_bytes = job.depth // STEM_TAPS * sizeof(TapRow)
