# Maximum and mean over a window. Padding is skipped, so it never wins a maximum.
#
# A window is separable: its rows are first merged into one in scratch, which is then pooled across.

# needs core: elements, jobs, limits, steps
# needs kernels/support: lanes, operands, windows
# needs kernels/movement: convert, copy
# needs kernels/elementwise: functions

from libc.math cimport INFINITY

from micrort.engine.simd.simd cimport *


cdef struct Pooling:
    # y = (first, pooled with `count` others) / divisor, for each pixel. `y` may be `first`.
    const float* first
    const float* others[3]
    float* y
    Py_ssize_t first_stride, other_stride, y_stride, pixels, channels
    int count
    float divisor


cdef inline vec pooled(const Pooling* at, Py_ssize_t i, Py_ssize_t lanes, int count, int function) noexcept nogil:
    cdef vec value = load_some(at.first + i, lanes)
    cdef int n
    for n in range(count):
        value = binary(function, value, load_some(at.others[n] + i, lanes))
    return vdiv(value, vsplat(at.divisor)) if function == F_ADD and at.divisor != 1 else value


cdef inline void pool_pixels_by(const Pooling* p, int count, int function) noexcept nogil:
    cdef Pooling at = p[0]
    cdef Py_ssize_t i, left
    cdef int n
    if at.first_stride == at.other_stride == at.y_stride == at.channels:
        at.pixels, at.channels = 1, at.pixels * at.channels
    while at.pixels:
        i, left = 0, at.channels % LANES
        while i + LANES <= at.channels:
            vstore(at.y + i, pooled(&at, i, LANES, count, function))
            i += LANES
        if left:
            vstore_part(at.y + i, pooled(&at, i, left, count, function), left)
        at.first, at.y, at.pixels = at.first + at.first_stride, at.y + at.y_stride, at.pixels - 1
        for n in range(count):
            at.others[n] += at.other_stride


cdef outlined pool_pixels(const Pooling* p, int function) noexcept nogil:
    if p.count == 0: pool_pixels_by(p, 0, F_ADD)
    elif p.count == 1 and function == F_ADD: pool_pixels_by(p, 1, F_ADD)
    elif p.count == 1: pool_pixels_by(p, 1, F_MAX)
    elif p.count == 3 and function == F_ADD: pool_pixels_by(p, 3, F_ADD)
    elif p.count == 3: pool_pixels_by(p, 3, F_MAX)
    elif function == F_ADD: pool_pixels_by(p, 2, F_ADD)
    else: pool_pixels_by(p, 2, F_MAX)


cdef const float* row_to_pool(const Job* job, const Task* task, Py_ssize_t row, int slot) noexcept nogil:
    """Return a row of X as floats. Bytes are widened into that slot of scratch, where their sums are exact."""
    cdef Py_ssize_t channels = task.columns.stop - task.columns.start, width = size_of(job, X, 2)
    cdef char* x = pixel_of(job, task, X, row, 0, task.columns.start)
    if type_of(job, X) == T_FLOAT32:
        return <const float*>x
    cdef float* merged = <float*>task.scratch + slot * width * channels
    widen_bytes(Grid(x, stride_of(job, X, 2), 1), 0, merged, channels, width, channels)
    return merged


cdef outlined pool_down(const Job* job, const Task* task, Py_ssize_t top, Span ky, Pooling* p) noexcept nogil:
    """Combine the window's rows into one, in `p.y` if there are several, and point `p.first` at it."""
    cdef Py_ssize_t down = job.step.options.pool.window.dilation[0], i = ky.start + 1
    cdef int n
    p.first = row_to_pool(job, task, top + ky.start * down, 0)
    p.first_stride = p.other_stride = stride_of(job, X, 2) if type_of(job, X) == T_FLOAT32 else p.channels
    p.pixels, p.divisor = size_of(job, X, 2), 1
    while i < ky.stop:
        p.count = min(ky.stop - i, 2)
        for n in range(p.count):
            p.others[n] = p.others[1] = row_to_pool(job, task, top + (i + n) * down, n + 1)
        pool_pixels(p, job.step.options.pool.function)
        p.first, p.first_stride, i = p.y, p.y_stride, i + 2


cdef outlined pool_across(const Job* job, const Task* task, Pooling* p, Py_ssize_t taps, Py_ssize_t apart,
                          float divisor) noexcept nogil:
    """Pool along the row, starting from the first tap of the first pixel, which is in `p.first`."""
    cdef const float* x = p.first
    cdef Py_ssize_t done = 1
    p.other_stride = p.first_stride
    while True:
        p.count = min(taps - done, 2)
        p.others[0], p.others[1] = x + min(done, taps - 1) * apart, x + min(done + 1, taps - 1) * apart
        done += 2
        p.divisor = divisor if done >= taps else 1
        pool_pixels(p, job.step.options.pool.function)
        if done >= taps or must_stop(task, <double>p.pixels * p.channels / LANES):
            return
        p.first, p.first_stride = p.y, p.y_stride


cdef inline Py_ssize_t counted_taps(const Job* job, int axis, Py_ssize_t origin, Span inside) noexcept nogil:
    """Return the taps that a mean's divisor counts: perhaps declared padding, but never what ceil_mode overhangs."""
    cdef const Window* window = &job.step.options.pool.window
    if job.step.options.pool.count_padding:
        inside = taps_inside(window, axis, origin + window.before[axis],
                             size_of(job, X, axis + 1) + window.before[axis] + window.after[axis])
    return inside.stop - inside.start


cdef inline bint pools_squares(const Job* job, Span ky) noexcept nogil:
    """Return whether each window of a row is a whole square of four float32 pixels."""
    cdef const Window* window = &job.step.options.pool.window
    return (window.size[0] == window.size[1] == ky.stop - ky.start == 2 and type_of(job, X) == T_FLOAT32
            and window.before[1] == 0 and window_extent(window, 1, size_of(job, Y, 2)) <= size_of(job, X, 2))


cdef inline void pool_squares(const Job* job, const Task* task, Py_ssize_t top, Pooling* p) noexcept nogil:
    """Pool such a row in one pass."""
    cdef const Window* window = &job.step.options.pool.window
    cdef Py_ssize_t apart = stride_of(job, X, 2) * window.dilation[1]
    p.first, p.others[0] = row_to_pool(job, task, top, 0), row_to_pool(job, task, top + window.dilation[0], 0)
    p.others[1], p.others[2] = p.first + apart, p.others[0] + apart
    p.first_stride = p.other_stride = stride_of(job, X, 2) * window.stride[1]
    p.pixels, p.count, p.divisor = size_of(job, Y, 2), 3, 4
    pool_pixels(p, job.step.options.pool.function)


cdef inline bint pads_merged_row(const Job* job) noexcept nogil:
    """Return whether a maximum has so few channels that its pixels at the edges should go with the others."""
    cdef const Window* window = &job.step.options.pool.window
    cdef Py_ssize_t width = size_of(job, X, 2)
    return (job.step.options.pool.function == F_MAX and type_of(job, X) == T_FLOAT32 and size_of(job, X, 3) < LANES
            and 0 < window.before[1] <= width and window_extent(window, 1, size_of(job, Y, 2)) <= 2 * width)


cdef inline void pool_padded_row(const Job* job, const Task* task, Py_ssize_t top, Span ky, Pooling* p) noexcept nogil:
    """Merge several rows between margins of -infinity, and pool across all of that."""
    cdef const Window* window = &job.step.options.pool.window
    cdef Py_ssize_t margin = window.before[1] * p.channels, end = margin + size_of(job, X, 2) * p.channels
    cdef float* padded = <float*>task.scratch
    cdef Pooling merged
    fill_floats(padded, -INFINITY, margin)
    fill_floats(padded + end, -INFINITY, window_extent(window, 1, size_of(job, Y, 2)) * p.channels - end)
    merged.y, merged.y_stride, merged.channels = padded + margin, p.channels, p.channels
    pool_down(job, task, top, ky, &merged)
    p.first, p.first_stride, p.pixels = padded, p.channels * window.stride[1], size_of(job, Y, 2)
    pool_across(job, task, p, window.size[1], p.channels * window.dilation[1], 1)


cdef void pool_row(const Job* job, const Task* task, Py_ssize_t row, float* y, Py_ssize_t y_stride) noexcept nogil:
    """Compute one row of Y.

    The pixels whose windows lie wholly within the row go together, and the others one by one.
    """
    cdef const Window* window = &job.step.options.pool.window
    cdef bint is_mean = job.step.options.pool.function == F_ADD
    cdef Py_ssize_t top = row * window.stride[0] - window.before[0], width = size_of(job, X, 2), column = 0, origin
    cdef Span ky = taps_inside(window, 0, top, size_of(job, X, 1)), kx
    cdef Pooling merged, p
    cdef float divisor = 1
    merged.channels = p.channels = task.columns.stop - task.columns.start
    p.y, p.y_stride = y, y_stride
    if pools_squares(job, ky):
        pool_squares(job, task, top, &p)
        return
    if pads_merged_row(job) and ky.stop - ky.start > 1:
        pool_padded_row(job, task, top, ky, &p)
        return
    merged.y, merged.y_stride = <float*>task.scratch, merged.channels
    if window.size[1] == window.stride[1] == 1 and window.before[1] == 0 and size_of(job, Y, 2) == width:
        merged.y, merged.y_stride = y, y_stride  # There is nothing to pool across.
    if ky.start < ky.stop:
        pool_down(job, task, top, ky, &merged)
        if merged.first == y and not is_mean:
            return
    while column < size_of(job, Y, 2):
        origin = column * window.stride[1] - window.before[1]
        kx = taps_inside(window, 1, origin, width)
        p.y, p.pixels = y + column * y_stride, 1
        if ky.start == ky.stop or kx.start == kx.stop:
            fill_floats(p.y, 0 if is_mean or type_of(job, Y) == T_UINT8 else -INFINITY, p.channels)
        else:
            if kx.stop - kx.start == window.size[1]:
                p.pixels = min((width - origin - window_extent(window, 1, 1)) // window.stride[1] + 1,
                               size_of(job, Y, 2) - column)
            if is_mean:
                divisor = counted_taps(job, 0, top, ky) * counted_taps(job, 1, origin, kx)
            p.first = merged.first + (origin + kx.start * window.dilation[1]) * merged.first_stride
            p.first_stride = merged.first_stride * window.stride[1]
            pool_across(job, task, &p, kx.stop - kx.start, merged.first_stride * window.dilation[1], divisor)
        column += p.pixels


cdef void pool(const Job* job, const Task* task) noexcept nogil:
    cdef Py_ssize_t channels = task.columns.stop - task.columns.start, row
    cdef float* results = <float*>task.scratch + 3 * size_of(job, X, 2) * channels
    cdef Grid y = Grid(NULL, stride_of(job, Y, 2), 1)
    for row in range(task.rows.start, task.rows.stop):
        y.data = pixel_of(job, task, Y, row, 0, task.columns.start)
        if type_of(job, Y) == T_FLOAT32:
            pool_row(job, task, row, <float*>y.data, y.down)
        else:
            pool_row(job, task, row, results, channels)
            if job.step.options.pool.function == F_ADD:
                round_to_bytes(results, job.step.options.pool.zero_point, y, size_of(job, Y, 2), channels)
            else:
                floats_to_bytes(results, y, size_of(job, Y, 2), channels)


cdef Span pool_reach(const Job* job, Span rows) noexcept nogil:
    return window_reach(&job.step.options.pool.window, rows, size_of(job, X, 1))


cdef void prepare_pool(Job* job) noexcept nogil:
    cdef const Window* window = &job.step.options.pool.window
    divide_image(job, 2 * PANEL)
    job.kernel, job.reach = pool, pool_reach
    job.cycles = element_count(job, Y) * (<double>window.size[0] * window.stride[1] + window.size[1] + 2) / LANES
    cdef Py_ssize_t pixels = size_of(job, X, 2) * (2 if pads_merged_row(job) else 1)
    if type_of(job, X) == T_UINT8:
        pixels = 3 * pixels + size_of(job, Y, 2)
    job.scratch_bytes = pixels * size_of(job, X, 3) * sizeof(float)
