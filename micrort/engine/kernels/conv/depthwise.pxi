# Depthwise convolution. Vectors run along the channels, in sliding tiles for the usual windows and plain ones for any.
#
# Padding is skipped, and both paths add their taps in the same order, so they give the same bits. Only a set that is
# IN_ORDER multiplies zeros at the sides, where a branch would cost more. There all tasks of a step take one path.

# needs core: jobs, limits, sizes, steps
# needs kernels/support: lanes, operands, windows
# needs kernels/elementwise: functions
# needs kernels/conv: depthwise_tiles, epilogue, geometry

from micrort.engine.simd.simd cimport *


cdef enum:
    DEPTHWISE_OVERHEAD = 6  # what starting and storing a sum costs, in taps


cdef bint can_slide(const Job* job, Span channels) noexcept nogil:
    cdef const Window* window = &job.step.options.conv.window
    cdef Py_ssize_t taps = window.size[1], stride = window.stride[1], dilation = window.dilation[1]
    cdef Py_ssize_t after = window_extent(window, 1, size_of(job, Y, 2)) - window.before[1] - size_of(job, X, 2)
    cdef bint has_tile = taps in (1, 3, 5, 7) if stride == 1 else taps in (3, 5) and stride == 2 and dilation == 1
    return (has_tile
            and window.size[0] <= MAX_WINDOW_ROWS
            and (CHEAP_MASKS or channels.stop - channels.start >= TILE_CHANNELS)
            and window.before[1] % dilation == 0
            and max(window.before[1], after) <= taps // 2 * dilation)


cdef DepthwiseRow* sliding_rows(const Job* job, const Task* task, DepthwiseRow* s) noexcept nogil:
    """Fill in what is the same for all rows of a task, and return that, or NULL if they can't slide."""
    if not can_slide(job, task.columns):
        return NULL
    cdef const Window* window = &job.step.options.conv.window
    cdef Py_ssize_t dilation = window.dilation[1]
    s.channels, s.low, s.high, s.bias = task.columns, low_bound(job), high_bound(job), <const float*>task.data[BIAS]
    s.x_stride, s.y_stride = stride_of(job, X, 2) * dilation, stride_of(job, Y, 2) * dilation
    s.residual_stride, s.w_stride = stride_of(job, RESIDUAL, 2) * dilation, size_of(job, Y, 3)
    s.width, s.pixels, s.before = size_of(job, X, 2), size_of(job, Y, 2), window.before[1] // dilation
    if IN_ORDER:
        fill_floats(s.zeros, 0, TILE_CHANNELS)
    return s


cdef void depthwise_sliding(const Job* job, const Task* task, DepthwiseRow* s, Py_ssize_t row, Py_ssize_t top,
                            Span ky) noexcept nogil:
    cdef const Window* window = &job.step.options.conv.window
    cdef Py_ssize_t dilation = window.dilation[1], phase, i
    s.rows, s.w = ky.stop - ky.start, weights_of(job, task) + ky.start * window.size[1] * s.w_stride
    s.y, s.residual, s.ahead = row_of(job, task, Y, row), early_residual(job, task, row), NULL
    cdef const float* sample = <const float*>task.data[X] + task.sample * stride_of(job, X, 0)
    cdef Py_ssize_t down = stride_of(job, X, 1), apart = window.dilation[0]
    for i in range(ky.stop - ky.start):
        s.x[i] = sample + stored_row(job, X, top + (ky.start + i) * apart) * down
    if dilation == 1:
        if s.rows and not job.rings[X].rows:
            s.ahead = s.x[s.rows - 1] + down * window.stride[0]
        slide(s, window.size[1], window.stride[1])
        return
    for phase in range(min(dilation, size_of(job, Y, 2))):
        s.width = ceil_div(size_of(job, X, 2) - phase, dilation)
        s.pixels = ceil_div(size_of(job, Y, 2) - phase, dilation)
        slide(s, window.size[1], window.stride[1])
        for i in range(s.rows):
            (<const float**>afresh(s.x))[i] += stride_of(job, X, 2)  # or GCC unrolls it for the most rows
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


cdef void depthwise_row(const Job* job, const Task* task, Py_ssize_t row, DepthwiseRow* sliding) noexcept nogil:
    cdef const Window* window = &job.step.options.conv.window
    cdef Py_ssize_t top = row * window.stride[0] - window.before[0]
    cdef Span ky = taps_inside(window, 0, top, size_of(job, X, 1))
    if sliding:
        depthwise_sliding(job, task, sliding, row, top, ky)
    else:
        depthwise_plain(job, task, row, ky, Span(0, size_of(job, Y, 2)))


cdef void depthwise(const Job* job, const Task* task) noexcept nogil:
    cdef DepthwiseRow s
    cdef DepthwiseRow* sliding = sliding_rows(job, task, &s)
    cdef Py_ssize_t row
    for row in range(task.rows.start, task.rows.stop):
        depthwise_row(job, task, row, sliding)
        finish(job, task, row, 0, size_of(job, Y, 2), task.columns)


cdef void prepare_depthwise(Job* job) noexcept nogil:
    cdef Py_ssize_t channels = size_of(job, Y, 3), grain = 2 * PANEL
    while IN_ORDER and not is_integer(job) and grain < channels and 0 < channels % grain < TILE_CHANNELS:
        grain += PANEL  # or the last task could be too narrow for a tile
    divide_image(job, grain)
    job.kernel, job.reach = depthwise, conv_reach
    job.cycles = element_count(job, Y) * (conv_taps(job) + DEPTHWISE_OVERHEAD) / (1.5 * LANES)
    job.columns_first = size_of(job, Y, 3) > 2 * size_of(job, Y, 1) * size_of(job, Y, 2)
