# Depthwise convolution. Vectors run along the channels; a tile of pixels along a row shares each load.
#
# Padding is skipped, not multiplied. Both paths add their taps in the same order, and so give the same bits.

# needs core: jobs, limits, sizes, steps
# needs kernels/support: lanes, operands, windows
# needs kernels/elementwise: functions
# needs kernels/conv: epilogue, geometry

from libc.math cimport INFINITY

from micrort.engine.simd.simd cimport *


cdef enum:
    MAX_TILE_PIXELS = 8
    MAX_WINDOW_COLUMNS = 7  # for the sliding path; the plain one takes any window
    MAX_WINDOW_ROWS = 16
    DEPTHWISE_OVERHEAD = 6  # what starting and storing a sum costs, in taps


cdef struct DepthwiseRow:
    # One output row, or every `dilation`-th pixel of one, which is an undilated row of its own.
    const float* x[MAX_WINDOW_ROWS]  # the input rows that exist
    const float* w                   # at the first of them
    const float* ahead               # the input row that comes next, to fetch meanwhile, or NULL
    const float* bias
    const float* residual
    float* y
    Py_ssize_t rows, width, pixels, before
    Py_ssize_t x_stride, w_stride, residual_stride, y_stride
    Span channels
    float low, high


cdef inline void slide_tile(const DepthwiseRow* s, Py_ssize_t first, int pixels, int taps, int stride) noexcept nogil:
    """Compute so many pixels. Pass constants for the last three. Only the outer `taps // 2` columns can be padding."""
    cdef vec acc[MAX_TILE_PIXELS]
    cdef vec weights[MAX_WINDOW_COLUMNS]
    cdef int span = (pixels - 1) * stride + taps, lanes = LANES, i, j, k
    cdef Py_ssize_t origin = first * stride - s.before, inside = s.width - origin
    cdef Py_ssize_t x_stride = s.x_stride, w_stride = s.w_stride, y_stride = s.y_stride
    cdef Py_ssize_t c = s.channels.start, stop = s.channels.stop, row
    cdef const float* ahead = moved(s.ahead, first * stride * x_stride)
    cdef const float* x
    cdef const float* w
    cdef float* y
    cdef vec value
    while c < stop:
        if CHEAP_MASKS:
            lanes = min(stop - c, LANES)
        else:
            c = min(c, stop - LANES)
        value = (vload_part(s.bias + c, lanes) if CHEAP_MASKS else vload(s.bias + c)) if s.bias else vsplat(0)
        for i in range(pixels):
            acc[i] = value
        if ahead:
            for i in range((pixels * stride * LANES + PANEL - 1) // PANEL):
                prefetch(ahead + i * PANEL)
            ahead += pixels * stride * LANES
        w = s.w + c
        for row in range(s.rows):
            for k in range(taps):
                weights[k] = vload_part(w, lanes) if CHEAP_MASKS else vload(w)
                w += w_stride
            x = s.x[row] + origin * x_stride + c
            for j in range(span):
                if not (j < taps // 2 and origin + j < 0) and not (j >= span - taps // 2 and j >= inside):
                    value = vload_part(x, lanes) if CHEAP_MASKS else vload(x)
                    for k in range(taps):
                        if k <= j and (j - k) % stride == 0 and (j - k) // stride < pixels:
                            acc[(j - k) // stride] = vfma(value, weights[k], acc[(j - k) // stride])
                x += x_stride
        if s.residual:
            x = s.residual + first * s.residual_stride + c
            for i in range(pixels):
                acc[i] = vadd(acc[i], vload_part(x, lanes) if CHEAP_MASKS else vload(x))
                x += s.residual_stride
        y = s.y + first * y_stride + c
        if s.low != -INFINITY:
            for i in range(pixels):
                acc[i] = vat_least(acc[i], vsplat(s.low))
        if s.high != INFINITY:
            for i in range(pixels):
                acc[i] = vat_most(acc[i], vsplat(s.high))
        for i in range(pixels):
            if CHEAP_MASKS:
                vstore_part(y, acc[i], lanes)
            else:
                vstore(y, acc[i])
            y += y_stride
        c += LANES


cdef inline void slide_row(const DepthwiseRow* s, int taps, int stride) noexcept nogil:
    """Compute a row tile by tile. The last two tiles share what is left, so that neither is short of sums.

    The rarer windows do without tiles of 3, 5 and 6 pixels, which would be over a third of their code.
    """
    cdef bint has_all = (taps == 3 and not WIDE) or (taps == 5 and stride == 1)
    cdef Py_ssize_t first = 0, left
    cdef int pixels
    while first < s.pixels:
        left = s.pixels - first
        pixels = 8 if left >= 16 else left if left <= 8 else (left + 1) // 2
        if not has_all and pixels < 7:
            pixels = 4 if pixels >= 4 else min(pixels, 2)
        if pixels == 8: slide_tile(s, first, 8, taps, stride)
        elif pixels == 7: slide_tile(s, first, 7, taps, stride)
        elif pixels == 6 and has_all: slide_tile(s, first, 6, taps, stride)
        elif pixels == 5 and has_all: slide_tile(s, first, 5, taps, stride)
        elif pixels == 4: slide_tile(s, first, 4, taps, stride)
        elif pixels == 3 and has_all: slide_tile(s, first, 3, taps, stride)
        elif pixels == 2: slide_tile(s, first, 2, taps, stride)
        else: slide_tile(s, first, 1, taps, stride)
        first += pixels


cdef void slide(const DepthwiseRow* s, int taps, int stride) noexcept nogil:
    if taps == 3 and stride == 1: slide_row(s, 3, 1)
    elif taps == 3: slide_row(s, 3, 2)
    elif taps == 5 and stride == 1: slide_row(s, 5, 1)
    elif taps == 5: slide_row(s, 5, 2)
    elif taps == 7: slide_row(s, 7, 1)
    else: slide_row(s, 1, 1)


cdef bint can_slide(const Job* job, Span channels) noexcept nogil:
    cdef const Window* window = &job.step.options.conv.window
    cdef Py_ssize_t taps = window.size[1], stride = window.stride[1], dilation = window.dilation[1]
    cdef Py_ssize_t after = window_extent(window, 1, size_of(job, Y, 2)) - window.before[1] - size_of(job, X, 2)
    cdef bint has_tile = taps in (1, 3, 5, 7) if stride == 1 else taps in (3, 5) and stride == 2 and dilation == 1
    return (has_tile
            and window.size[0] <= MAX_WINDOW_ROWS
            and (CHEAP_MASKS or channels.stop - channels.start >= LANES)
            and window.before[1] % dilation == 0
            and max(window.before[1], after) <= taps // 2 * dilation)


cdef void depthwise_sliding(const Job* job, const Task* task, Py_ssize_t row, Py_ssize_t top, Span ky) noexcept nogil:
    cdef const Window* window = &job.step.options.conv.window
    cdef Py_ssize_t dilation = window.dilation[1], phase, i
    cdef DepthwiseRow s
    s.rows, s.channels, s.low, s.high = ky.stop - ky.start, task.columns, low_bound(job), high_bound(job)
    s.x_stride, s.y_stride = stride_of(job, X, 2) * dilation, stride_of(job, Y, 2) * dilation
    s.residual_stride, s.w_stride = stride_of(job, RESIDUAL, 2) * dilation, size_of(job, Y, 3)
    s.w, s.bias = weights_of(job, task) + ky.start * window.size[1] * s.w_stride, <const float*>task.data[BIAS]
    s.y, s.residual = row_of(job, task, Y, row), early_residual(job, task, row)
    s.width, s.pixels, s.before = size_of(job, X, 2), size_of(job, Y, 2), window.before[1]
    for i in range(s.rows):
        s.x[i] = row_of(job, task, X, top + (ky.start + i) * window.dilation[0])
    s.ahead = NULL
    if s.rows and dilation == 1 and not job.rings[X].rows:
        s.ahead = moved(s.x[s.rows - 1], stride_of(job, X, 1) * window.stride[0])
    for phase in range(min(dilation, size_of(job, Y, 2))):
        if dilation > 1:
            s.width = ceil_div(size_of(job, X, 2) - phase, dilation)
            s.pixels, s.before = ceil_div(size_of(job, Y, 2) - phase, dilation), window.before[1] // dilation
        slide(&s, window.size[1], window.stride[1])
        for i in range(s.rows):
            s.x[i] += stride_of(job, X, 2)
        s.y += stride_of(job, Y, 2)
        s.residual = moved(s.residual, stride_of(job, RESIDUAL, 2))


cdef inline void plain_tile(const Job* job, const Task* task, Py_ssize_t row, Span ky, Span kx, Py_ssize_t column,
                            Py_ssize_t c, int pixels, int vecs, Py_ssize_t lanes) noexcept nogil:
    """Compute several pixels or several vectors, which all have the taps `ky` × `kx`. A last vector may be short."""
    cdef const Window* window = &job.step.options.conv.window
    cdef vec acc[MAX_TILE_PIXELS]
    cdef Py_ssize_t channels = size_of(job, Y, 3), top = row * window.stride[0] - window.before[0], i, j
    cdef Py_ssize_t x_stride = stride_of(job, X, 2) * window.stride[1], tap = stride_of(job, X, 2) * window.dilation[1]
    cdef Py_ssize_t start = column * x_stride + kx.start * tap - window.before[1] * stride_of(job, X, 2) + c
    cdef const float* x
    cdef const float* w
    cdef vec weight
    cdef int n, v
    for n in range(pixels * vecs):
        acc[n] = load_or_zero(<const float*>task.data[BIAS], c + n % vecs * LANES, lanes)
    for i in range(ky.start, ky.stop):
        x = row_of(job, task, X, top + i * window.dilation[0]) + start
        w = weights_of(job, task) + i * window.size[1] * channels + c
        for j in range(kx.start, kx.stop):
            for v in range(vecs):
                weight = load_some(w + j * channels + v * LANES, lanes)
                for n in range(pixels):
                    acc[n + v] = vfma(load_some(x + n * x_stride + v * LANES, lanes), weight, acc[n + v])
            x += tap
    x = moved(early_residual(job, task, row), column * stride_of(job, RESIDUAL, 2) + c)
    cdef float* y = row_of(job, task, Y, row) + column * stride_of(job, Y, 2) + c
    for n in range(pixels * vecs):
        if x:
            acc[n] = vadd(acc[n], load_some(x + (n * LANES if vecs > 1 else n * stride_of(job, RESIDUAL, 2)), lanes))
        store_some(y + (n * LANES if vecs > 1 else n * stride_of(job, Y, 2)),
                   vclip(acc[n], vsplat(low_bound(job)), vsplat(high_bound(job))), lanes)


cdef outlined depthwise_plain(const Job* job, const Task* task, Py_ssize_t row, Span ky, Span columns) noexcept nogil:
    """Compute part of a row for any window. Pixels that have the same taps go together, and the others one by one."""
    cdef const Window* window = &job.step.options.conv.window
    cdef Py_ssize_t column = columns.start, origin, pixels, c, left
    cdef Span kx, last
    cdef double tile_cycles = <double>conv_taps(job) * (task.columns.stop - task.columns.start)
    while column < columns.stop and not must_stop(task, tile_cycles):
        origin, c, pixels = column * window.stride[1] - window.before[1], task.columns.start, MAX_TILE_PIXELS
        kx = taps_inside(window, 1, origin, size_of(job, X, 2))
        last = taps_inside(window, 1, origin + (pixels - 1) * window.stride[1], size_of(job, X, 2))
        if column + pixels > columns.stop or kx.start != last.start or kx.stop != last.stop:
            pixels = 1
        while c < task.columns.stop:
            left = task.columns.stop - c
            if pixels > 1 and left >= LANES: plain_tile(job, task, row, ky, kx, column, c, MAX_TILE_PIXELS, 1, LANES)
            elif pixels > 1: plain_tile(job, task, row, ky, kx, column, c, MAX_TILE_PIXELS, 1, left)
            elif left < 4 * LANES: plain_tile(job, task, row, ky, kx, column, c, 1, 1, left)
            else:
                plain_tile(job, task, row, ky, kx, column, c, 1, 4, LANES)
                c += 3 * LANES
            c += LANES
        column += pixels


cdef void depthwise_row(const Job* job, const Task* task, Py_ssize_t row, bint slides) noexcept nogil:
    cdef const Window* window = &job.step.options.conv.window
    cdef Py_ssize_t top = row * window.stride[0] - window.before[0]
    if slides:
        depthwise_sliding(job, task, row, top, taps_inside(window, 0, top, size_of(job, X, 1)))
    else:
        depthwise_plain(job, task, row, taps_inside(window, 0, top, size_of(job, X, 1)), Span(0, size_of(job, Y, 2)))


cdef void depthwise(const Job* job, const Task* task) noexcept nogil:
    cdef bint slides = can_slide(job, task.columns)
    cdef Py_ssize_t row
    for row in range(task.rows.start, task.rows.stop):
        depthwise_row(job, task, row, slides)
        finish(job, task, row, 0, size_of(job, Y, 2), task.columns)


cdef void prepare_depthwise(Job* job) noexcept nogil:
    divide_image(job, 2 * PANEL)
    job.kernel, job.reach = depthwise, conv_reach
    job.cycles = element_count(job, Y) * (conv_taps(job) + DEPTHWISE_OVERHEAD) / (1.5 * LANES)
    job.columns_first = size_of(job, Y, 3) > 2 * size_of(job, Y, 1) * size_of(job, Y, 2)
