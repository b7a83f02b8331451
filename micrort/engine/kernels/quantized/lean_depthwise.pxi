# The quantized depthwise convolution of a lean build. It reads X where it lies, and skips the padding.
#
# Scratch holds, for a block of channels, the sums of one pixel, the weights as int16, and the addresses of the rows.

# needs core: jobs, sizes, steps
# needs kernels/support: operands, windows
# needs kernels/gemm: lean_matmul
# needs kernels/conv: geometry

from libc.stdint cimport int16_t, int32_t, uint8_t, uint32_t

from micrort.engine.port.sets cimport *
from micrort.engine.simd.lean cimport *


cdef enum:
    LEAN_BLOCK = 64  # channels


cdef struct LeanWindow:
    # The taps of one pixel that are not padding.
    const uint8_t** rows
    const uint8_t** rows_stop
    Py_ssize_t start, apart, columns  # of the taps along those rows
    const int16_t* w                  # at the first tap, in [channels / 4][taps][4]
    Py_ssize_t w_down, w_stride       # to the next row, and to the next four channels
    const int32_t* bias
    int32_t* sums
    Py_ssize_t channels
    int32_t zero


cdef inline quick_part sum_lean_taps(const LeanWindow* s, Py_ssize_t columns) noexcept nogil:
    cdef Py_ssize_t c = 0, apart = s.apart, w_down = s.w_down, start, j
    cdef int32_t zero = s.zero
    cdef const int16_t* first = s.w
    cdef const uint8_t** row
    cdef const int16_t* w
    cdef Sums acc
    while c + 4 <= s.channels:
        acc, row, w, start = load_four(s.bias + c), s.rows, first, s.start + c
        while row != s.rows_stop:
            for j in range(columns):
                acc = add_four_products(acc, row[0] + start + j * apart, zero, w + 4 * j)
            row, w = row + 1, w + w_down
        store_four(s.sums + c, acc)
        c, first = c + 4, first + s.w_stride


cdef quick sum_lean_window(const LeanWindow* s) noexcept nogil:
    if s.columns == 3: sum_lean_taps(s, 3)
    elif s.columns == 2: sum_lean_taps(s, 2)
    else: sum_lean_taps(s, s.columns)


cdef outlined sum_last_channels(const LeanWindow* s) noexcept nogil:
    cdef Py_ssize_t c, i, j
    cdef const int16_t* w
    cdef uint32_t total
    for c in range(s.channels // 4 * 4, s.channels):
        total, w = s.bias[c], s.w + c // 4 * s.w_stride + c % 4
        for i in range(s.rows_stop - s.rows):
            for j in range(s.columns):
                total += (s.rows[i][s.start + j * s.apart + c] - s.zero) * w[i * s.w_down + 4 * j]
        s.sums[c] = total


cdef quick narrow_weights(const float* w, Py_ssize_t stride, Py_ssize_t taps, Py_ssize_t channels,
                          int16_t* y) noexcept nogil:
    cdef Py_ssize_t c, tap
    for c in range(channels):
        for tap in range(taps):
            y[(c & ~3) * taps + (c & 3) + 4 * tap] = <int16_t>w[tap * stride + c]


cdef quick lean_depthwise_row(const Job* job, const Task* task, LeanWindow* s, const int16_t* w, Py_ssize_t row,
                              Py_ssize_t c) noexcept nogil:
    cdef const Window* window = &job.step.options.conv.window
    cdef Py_ssize_t top = row * window.stride[0] - window.before[0], origin = -window.before[1], i
    cdef Py_ssize_t y_stride = stride_of(job, Y, 2) * item_size(type_of(job, Y))
    cdef Span ky = taps_inside(window, 0, top, size_of(job, X, 1)), kx
    cdef char* y = pixel_of(job, task, Y, row, 0, 0)
    cdef LeanResult result
    start_lean_result(job, task, &result)
    s.rows_stop, w = s.rows + (ky.stop - ky.start), w + ky.start * s.w_down
    for i in range(ky.start, ky.stop):
        s.rows[i - ky.start] = <const uint8_t*>pixel_of(job, task, X, top + i * window.dilation[0], 0, c)
    for i in range(size_of(job, Y, 2)):
        kx = taps_inside(window, 1, origin, size_of(job, X, 2))
        s.start, s.columns = origin * stride_of(job, X, 2) + kx.start * s.apart, kx.stop - kx.start
        s.w = w + 4 * kx.start
        sum_lean_window(s)
        if s.channels & 3:
            sum_last_channels(s)
        store_lean(&result, s.sums, y, c, s.channels)
        origin, y = origin + window.stride[1], y + y_stride


cdef void lean_depthwise(const Job* job, const Task* task) noexcept nogil:
    if not MICRORT_LEAN:  # Any other build prepares such a job only to measure it.
        return
    cdef const Window* window = &job.step.options.conv.window
    cdef Py_ssize_t taps = conv_taps(job), c = task.columns.start, row
    cdef int16_t* w = <int16_t*>(<int32_t*>task.scratch + job.block_columns)
    cdef LeanWindow s
    s.sums, s.rows = <int32_t*>task.scratch, <const uint8_t**>(w + taps * job.block_columns)
    s.apart, s.zero = stride_of(job, X, 2) * window.dilation[1], job.step.options.conv.requantization.x_zero
    s.w_down, s.w_stride = 4 * window.size[1], 4 * taps
    while c < task.columns.stop:
        s.bias, s.channels = <const int32_t*>task.data[BIAS] + c, min(task.columns.stop - c, job.block_columns)
        narrow_weights(weights_of(job, task) + c, size_of(job, Y, 3), taps, s.channels, w)
        for row in range(task.rows.start, task.rows.stop):
            lean_depthwise_row(job, task, &s, w, row, c)
        c += s.channels


cdef void prepare_lean_depthwise(Job* job) noexcept nogil:
    divide_image(job, LEAN_BLOCK)
    job.kernel, job.reach = lean_depthwise, conv_reach
    job.cycles = 3 * element_count(job, Y) * conv_taps(job)
    job.block_columns = min(round_up(size_of(job, Y, 3), 4), <Py_ssize_t>LEAN_BLOCK)
    job.scratch_bytes = job.block_columns * (sizeof(int32_t) + conv_taps(job) * sizeof(int16_t))
    job.scratch_bytes += job.step.options.conv.window.size[0] * sizeof(char*)
