# Maximum and mean over a window. Padding is skipped, so it never wins a maximum.
#
# A window is separable: its rows are first combined into one line in scratch, which is then pooled across.

cdef inline void pool_rows(const float* a, const float* b, const float* c, Py_ssize_t a_stride, Py_ssize_t stride,
                           float* y, Py_ssize_t pixels, Py_ssize_t channels, int function) noexcept nogil:
    """y = a and b, and c if it is given. `y` is dense, and may be `a`."""
    cdef Py_ssize_t pixel, i, left
    cdef vec value
    if a_stride == stride == channels:
        pixels, channels = 1, pixels * channels
    for pixel in range(pixels):
        i = 0
        while i < channels:
            left = channels - i
            value = binary(function, load_some(a + pixel * a_stride + i, left), load_some(b + pixel * stride + i, left))
            if c:
                value = binary(function, value, load_some(c + pixel * stride + i, left))
            store_some(y + pixel * channels + i, value, left)
            i += LANES


cdef inline void pool_codes(const Job* job, const Task* task, Py_ssize_t top, Span ky, int function) noexcept nogil:
    """The rows of a window of codes as one line of floats, in which they and their sums are exact."""
    cdef Py_ssize_t channels = task.columns.stop - task.columns.start, width = size_of(job, X, 2), i
    cdef float* line = <float*>task.scratch
    cdef float* row = line + width * channels
    cdef Grid x = Grid(NULL, stride_of(job, X, 2), 1)
    for i in range(ky.start, ky.stop):
        x.data = pixel_of(job, task, X, top + i * job.step.options.pool.window.dilation[0], 0, task.columns.start)
        widen_codes(x, 0, line if i == ky.start else row, channels, width, channels)
        if i > ky.start:
            pool_rows(line, row, NULL, channels, channels, line, width, channels, function)


cdef inline Py_ssize_t counted_taps(const Job* job, int axis, Py_ssize_t origin, Span inside) noexcept nogil:
    """A mean's divisor may count declared padding, but never what ceil_mode overhangs beyond it."""
    cdef const Window* window = &job.step.options.pool.window
    if job.step.options.pool.count_padding:
        inside = taps_inside(window, axis, origin + window.before[axis],
                             size_of(job, X, axis + 1) + window.before[axis] + window.after[axis])
    return inside.stop - inside.start


cdef inline void pool_row(const Job* job, const Task* task, Py_ssize_t row, int function) noexcept nogil:
    cdef const Window* window = &job.step.options.pool.window
    cdef Py_ssize_t top = row * window.stride[0] - window.before[0], down = window.dilation[0]
    cdef Py_ssize_t first = task.columns.start, channels = task.columns.stop - first, width = size_of(job, X, 2)
    cdef Py_ssize_t stride = stride_of(job, X, 2), column, origin, i, c, left, across
    cdef Span ky = taps_inside(window, 0, top, size_of(job, X, 1)), kx
    cdef Py_ssize_t rows = counted_taps(job, 0, top, ky)
    cdef const float* line = NULL
    cdef const float* x
    cdef bint narrows = type_of(job, Y) == T_UINT8
    cdef float* results = <float*>(task.scratch + 2 * width * channels * sizeof(float) if narrows
                                   else pixel_of(job, task, Y, row, 0, first))
    cdef float* y = results
    cdef vec value, scale
    i = ky.stop
    if ky.start < ky.stop and type_of(job, X) == T_UINT8:
        pool_codes(job, task, top, ky, function)
        line, stride = <const float*>task.scratch, channels
    elif ky.start < ky.stop:
        line, i = row_of(job, task, X, top + ky.start * down) + first, ky.start + 1
    while i < ky.stop:
        pool_rows(line, row_of(job, task, X, top + i * down) + first,
                  row_of(job, task, X, top + (i + 1) * down) + first if i + 1 < ky.stop else NULL,
                  stride, stride_of(job, X, 2), <float*>task.scratch, width, channels, function)
        line, stride, i = <const float*>task.scratch, channels, i + 2

    across = stride * window.dilation[1]
    for column in range(size_of(job, Y, 2)):
        origin = column * window.stride[1] - window.before[1]
        kx = taps_inside(window, 1, origin, width)
        if not line or kx.start == kx.stop:
            fill_floats(y, 0 if function == F_ADD or narrows else -INFINITY, channels)
        else:
            x, c = line + origin * stride + kx.start * across, 0
            scale = vsplat(<float>1 / (rows * counted_taps(job, 1, origin, kx)) if function == F_ADD else 1)
            while c < channels:
                left = channels - c
                value = load_some(x + c, left)
                for i in range(1, kx.stop - kx.start):
                    value = binary(function, value, load_some(x + i * across + c, left))
                store_some(y + c, vmul(value, scale) if function == F_ADD else value, left)
                c += LANES
        y += channels if narrows else stride_of(job, Y, 2)
    if narrows:
        narrow_codes(results, Grid(pixel_of(job, task, Y, row, 0, first), stride_of(job, Y, 2), 1), size_of(job, Y, 2),
                     channels)


cdef void pool(const Job* job, const Task* task) noexcept nogil:
    cdef Py_ssize_t row
    for row in range(task.rows.start, task.rows.stop):
        if job.step.options.pool.function == F_ADD:
            pool_row(job, task, row, F_ADD)
        else:
            pool_row(job, task, row, F_MAX)


cdef Span pool_reach(const Job* job, Span rows) noexcept nogil:
    return window_reach(&job.step.options.pool.window, rows, size_of(job, X, 1))


cdef void prepare_pool(Job* job) noexcept nogil:
    cdef const Window* window = &job.step.options.pool.window
    divide_image(job, 2 * PANEL)
    job.kernel, job.reach = pool, pool_reach
    job.cycles = element_count(job, Y) * (<double>window.size[0] * window.stride[1] + window.size[1] + 2) / LANES
    cdef Py_ssize_t pixels = size_of(job, X, 2)
    if type_of(job, X) == T_UINT8:
        pixels = 2 * pixels + size_of(job, Y, 2)
    job.scratch_bytes = pixels * size_of(job, X, 3) * sizeof(float)
