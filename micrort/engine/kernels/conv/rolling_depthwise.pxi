# Depthwise convolution by a 3×3 window, on CPUs whose vectors are as wide as a panel.
#
# A vector of channels goes along the row, with its weights in registers. Each column of inputs is loaded once and added
# to all the sums under way, of which the oldest is then done. Two rows go together where their windows overlap. A sum
# takes its taps column by column, wherever it falls. Rows of padding count as zeros, and columns of it are skipped.

# needs core: jobs, sizes, steps
# needs kernels/support: operands
# needs kernels/elementwise: functions
# needs kernels/conv: depthwise, epilogue

from micrort.engine.simd.simd cimport *


cdef enum:
    ROLLING_SIDE = 3
    ROLLING_ROWS = 2
    ROLLING_INPUTS = ROLLING_SIDE + ROLLING_ROWS - 1


cdef struct RollingRows:
    const float* x
    float* y
    Py_ssize_t x_rows[ROLLING_INPUTS]  # how far each lies from `x`
    bint exists[ROLLING_INPUTS]        # or is padding
    Py_ssize_t y_down
    const float* w
    const float* bias
    Py_ssize_t width, pixels, before
    Py_ssize_t x_stride, w_stride, y_stride
    Span channels
    Py_ssize_t turns                   # that meet no padding, from the first pixel on
    float low, high


cdef struct RollingVector:
    # What stays in registers along the row.
    vec weights[ROLLING_SIDE][ROLLING_SIDE]
    vec sums[ROLLING_SIDE][ROLLING_ROWS]  # of the pixels under way, from the oldest on
    vec bias, low, high
    const float* x
    float* y
    Py_ssize_t x_rows[ROLLING_INPUTS]
    Py_ssize_t y_down, x_stride, y_stride
    int x_lanes[ROLLING_INPUTS]
    int lanes


cdef inline int pixels_under_way(int stride) noexcept nogil:
    return (ROLLING_SIDE - 1) // stride + 1


cdef inline void roll_column(RollingVector* v, int kx, int stride, int rows) noexcept nogil:
    """Add the inputs that are column `kx` of the oldest pixel's window."""
    cdef vec value
    cdef int i, n, r
    for i in range(ROLLING_SIDE + rows - 1):
        value = vload_part(v.x + (v.x_rows[i] if i else 0), v.x_lanes[i])
        for n in range(pixels_under_way(stride)):
            for r in range(rows):
                if kx >= n * stride and 0 <= i - r < ROLLING_SIDE:
                    v.sums[n][r] = vfma(value, v.weights[i - r][kx - n * stride], v.sums[n][r])


cdef inline void retire_pixel(RollingVector* v, bint stores, int stride, int rows) noexcept nogil:
    cdef int n, r
    for r in range(rows):
        if stores:
            vstore_part(v.y + r * v.y_down, vclip(v.sums[0][r], v.low, v.high), v.lanes)
        for n in range(pixels_under_way(stride)):
            v.sums[n][r] = v.sums[n + 1][r] if n + 1 < pixels_under_way(stride) else v.bias
    v.y = <float*>afresh(v.y + v.y_stride)


cdef inline void start_rolling(RollingVector* v, const RollingRows* s, Py_ssize_t c, int rows) noexcept nogil:
    cdef const float* w = s.w + c
    cdef int i, kx, r
    v.lanes, v.y_down, v.x_stride, v.y_stride = min(s.channels.stop - c, LANES), s.y_down, s.x_stride, s.y_stride
    v.bias, v.low, v.high = vload_part(s.bias + c, v.lanes) if s.bias else vsplat(0), vsplat(s.low), vsplat(s.high)
    for i in range(ROLLING_SIDE):
        for kx in range(ROLLING_SIDE):
            v.weights[i][kx], w = vload_part(w, v.lanes), <const float*>afresh(w + s.w_stride)
        for r in range(rows):
            v.sums[i][r] = v.bias
    for i in range(ROLLING_SIDE + rows - 1):
        v.x_rows[i], v.x_lanes[i] = s.x_rows[i], v.lanes if s.exists[i] else 0


cdef inline void roll_vector(const RollingRows* s, Py_ssize_t c, int stride, int rows) noexcept nogil:
    """Compute one vector of channels. Pass constants for the last two.

    Each pixel brings the last `stride` columns of its window, so the first that is stored needs some before it. Away
    from the ends, so many go at once that the sums come back to the registers that they started in.
    """
    cdef int turn = pixels_under_way(stride), n, kx
    cdef Py_ssize_t pixel = 1 - turn, column = (pixel - 1) * stride + ROLLING_SIDE - s.before, turns
    cdef RollingVector v
    start_rolling(&v, s, c, rows)
    v.x, v.y = s.x + column * v.x_stride + c, s.y + pixel * v.y_stride + c
    while pixel < s.pixels:
        if pixel == 0 and s.turns:
            turns = s.turns
            pixel, column = pixel + turns * turn, column + turns * turn * stride
            while turns:
                for n in range(turn):
                    for kx in range(ROLLING_SIDE - stride, ROLLING_SIDE):
                        roll_column(&v, kx, stride, rows)
                        v.x = <const float*>afresh(v.x + v.x_stride)
                    retire_pixel(&v, True, stride, rows)
                turns -= 1
            continue
        for kx in range(ROLLING_SIDE - stride, ROLLING_SIDE):
            if <size_t>column < <size_t>s.width:
                roll_column(&v, kx, stride, rows)
            column, v.x = column + 1, v.x + v.x_stride
        retire_pixel(&v, pixel >= 0, stride, rows)
        pixel += 1


cdef inline void roll_vectors(RollingRows* s, int stride, int rows) noexcept nogil:
    cdef Py_ssize_t inner = min((s.width + s.before - ROLLING_SIDE + stride) // stride, s.pixels)
    cdef Py_ssize_t c = s.channels.start
    s.turns = max(inner, 0) // pixels_under_way(stride)
    while c < s.channels.stop:
        roll_vector(<const RollingRows*>afresh(s), c, stride, rows)
        c += LANES


cdef outlined roll(RollingRows* s, int stride, int rows) noexcept nogil:
    if rows == 2: roll_vectors(s, 1, 2)
    elif stride == 1: roll_vectors(s, 1, 1)
    else: roll_vectors(s, 2, 1)


cdef void rolling_depthwise(const Job* job, const Task* task) noexcept nogil:
    cdef const Window* window = &job.step.options.conv.window
    cdef Py_ssize_t row = task.rows.start, top
    cdef int rows, i
    cdef RollingRows s
    s.w, s.bias, s.low, s.high = weights_of(job, task), <const float*>task.data[BIAS], low_bound(job), high_bound(job)
    s.width, s.pixels, s.before, s.channels = size_of(job, X, 2), size_of(job, Y, 2), window.before[1], task.columns
    s.x_stride, s.w_stride, s.y_stride = stride_of(job, X, 2), size_of(job, Y, 3), stride_of(job, Y, 2)
    while row < task.rows.stop:
        rows = 2 if window.stride[0] == window.stride[1] == 1 and row + 1 < task.rows.stop else 1
        top = row * window.stride[0] - window.before[0]
        s.x, s.y = row_of(job, task, X, within(top, 0, size_of(job, X, 1) - 1)), row_of(job, task, Y, row)
        s.y_down = row_of(job, task, Y, row + rows - 1) - s.y
        for i in range(ROLLING_SIDE + rows - 1):
            s.exists[i] = 0 <= top + i < size_of(job, X, 1)
            s.x_rows[i] = row_of(job, task, X, top + i) - s.x if s.exists[i] else 0
        roll(&s, window.stride[1], rows)
        for i in range(rows):
            finish(job, task, row + i, 0, s.pixels, task.columns)
        row += rows


cdef bint suits_rolling_depthwise(const Job* job) noexcept nogil:
    cdef const ConvOptions* options = &job.step.options.conv
    cdef const Window* window = &options.window
    return (size_of(job, Y, 3) > LANES // 4  # Fewer may suit thin_depthwise.pxi, whose sums go in another order.
            and window.size[0] == window.size[1] == <int>ROLLING_SIDE
            and window.stride[1] <= 2
            and window.dilation[0] == window.dilation[1] == 1
            and window.before[1] <= 1
            and (options.residual_last or not has(job, RESIDUAL)))


cdef void prepare_rolling_depthwise(Job* job) noexcept nogil:
    prepare_depthwise(job)
    job.kernel = rolling_depthwise
