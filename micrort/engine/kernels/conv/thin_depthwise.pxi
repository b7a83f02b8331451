# Depthwise convolution of so few channels that a vector holds several pixels, as in the blur of a picture.
#
# Scratch has a vector for the bias and one for each tap, in which the channels repeat. The pixels at the edges are left
# to depthwise.pxi, which adds the taps in the same order.

# needs core: jobs, steps
# needs kernels/support: operands, windows
# needs kernels/elementwise: functions
# needs kernels/conv: depthwise, epilogue, geometry

from libc.string cimport memcpy

from micrort.engine.simd.simd cimport *


cdef enum:
    THIN_VECS = 8


cdef inline Py_ssize_t pixels_in_vector(const Job* job) noexcept nogil:
    return LANES // max(size_of(job, Y, 3), 1)


cdef Span inner_columns(const Job* job) noexcept nogil:
    """Return the pixels of a row of Y that meet no padding, but for the last, which leftover lanes may reach."""
    cdef Span unpadded = unpadded_columns(job)
    return Span(unpadded.start, unpadded.stop - 1)


cdef outlined repeat_channels(const float* x, Py_ssize_t channels, float* y) noexcept nogil:
    cdef Py_ssize_t lane = 0
    vstore(y, vsplat(0))
    while x and lane < LANES:
        memcpy(y + lane, x, min(channels, LANES - lane) * sizeof(float))
        lane += channels


cdef inline void thin_tile(const Job* job, const Task* task, Py_ssize_t row, Span ky, Py_ssize_t column) noexcept nogil:
    cdef const Window* window = &job.step.options.conv.window
    cdef Py_ssize_t channels = size_of(job, Y, 3), lanes = pixels_in_vector(job) * channels, i, j
    cdef Py_ssize_t top = row * window.stride[0] - window.before[0]
    cdef const float* w = <const float*>task.scratch + (1 + ky.start * window.size[1]) * LANES
    cdef const float* x
    cdef float* y = row_of(job, task, Y, row) + column * channels
    cdef vec low = vsplat(low_bound(job)), high = vsplat(high_bound(job))
    cdef vec acc[THIN_VECS]
    cdef int v
    for v in range(THIN_VECS):
        acc[v] = vload(<const float*>task.scratch)
    for i in range(ky.start, ky.stop):
        x = row_of(job, task, X, top + i * window.dilation[0]) + (column - window.before[1]) * channels
        for j in range(window.size[1]):
            for v in range(THIN_VECS):
                acc[v] = vfma(vload(x + v * lanes), vload(w), acc[v])
            x, w = x + window.dilation[1] * channels, w + LANES
    for v in range(THIN_VECS):
        vstore(y + v * lanes, vclip(acc[v], low, high))


cdef void thin_depthwise(const Job* job, const Task* task) noexcept nogil:
    """Compute rows. The last tile of each overlaps its neighbour."""
    cdef const Window* window = &job.step.options.conv.window
    cdef Py_ssize_t channels = size_of(job, Y, 3), pixels = THIN_VECS * pixels_in_vector(job), row, column, tap
    cdef Span inner = inner_columns(job), ky
    repeat_channels(<const float*>task.data[BIAS], channels, <float*>task.scratch)
    for tap in range(conv_taps(job)):
        repeat_channels(weights_of(job, task) + tap * channels, channels, <float*>task.scratch + (1 + tap) * LANES)
    for row in range(task.rows.start, task.rows.stop):
        ky = taps_inside(window, 0, row * window.stride[0] - window.before[0], size_of(job, X, 1))
        depthwise_plain(job, task, row, ky, Span(0, inner.start))
        column = inner.start
        while column < inner.stop and not must_stop(task, <double>conv_taps(job) * <int>THIN_VECS):
            thin_tile(job, task, row, ky, min(column, inner.stop - pixels))
            column += pixels
        depthwise_plain(job, task, row, ky, Span(inner.stop, size_of(job, Y, 2)))
        finish(job, task, row, 0, size_of(job, Y, 2), task.columns)


cdef bint suits_thin_depthwise(const Job* job) noexcept nogil:
    cdef Py_ssize_t channels = size_of(job, Y, 3)
    cdef Span inner = inner_columns(job)
    return (pixels_in_vector(job) >= (4 if can_slide(job, Span(0, channels)) else 2)
            and job.step.options.conv.window.stride[1] == 1
            and stride_of(job, X, 2) == stride_of(job, Y, 2) == channels
            and (job.step.options.conv.residual_last or not has(job, RESIDUAL))
            and inner.stop - inner.start >= THIN_VECS * pixels_in_vector(job))


cdef void prepare_thin_depthwise(Job* job) noexcept nogil:
    prepare_depthwise(job)
    job.kernel, job.scratch_bytes = thin_depthwise, (1 + conv_taps(job)) * LANES * sizeof(float)
