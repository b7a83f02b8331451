# The maximum of quantized values over a window, on whole vectors of bytes. pool.pxi would widen them to floats.

# needs core: elements, jobs, limits, steps
# needs kernels/support: operands, windows

from libc.string cimport memset

from micrort.engine.simd.simd cimport *


cdef enum:
    MAX_BYTE_POOL_WIDTH = 64


cdef inline void take_greatest(const char* x, Py_ssize_t apart, Py_ssize_t taps, char* y,
                               Py_ssize_t count) noexcept nogil:
    """Store the greatest of runs of `count` bytes that lie so far apart, or zeros if there are none."""
    cdef Py_ssize_t i = 0, tap
    cdef ivec greatest
    cdef int bytes
    while i < count:
        bytes, greatest = min(count - i, QUAD * LANES), isplat(0)
        for tap in range(taps):
            greatest = imax_bytes(greatest, iload_some_bytes(x + tap * apart + i, bytes))
        istore_some_bytes(y + i, greatest, bytes)
        i += bytes


cdef void merge_byte_row(const Job* job, const Task* task, Py_ssize_t row) noexcept nogil:
    """Raise the row in scratch to that of X, wherever that is greater."""
    cdef Py_ssize_t count = task.columns.stop - task.columns.start, pixels = size_of(job, X, 2), pixel, i
    cdef const char* x = pixel_of(job, task, X, row, 0, task.columns.start)
    cdef char* y = task.scratch
    cdef int bytes
    if count == stride_of(job, X, 2):
        count, pixels = count * pixels, 1
    for pixel in range(pixels):
        i = 0
        while i < count:
            bytes = min(count - i, QUAD * LANES)
            istore_some_bytes(y + i, imax_bytes(iload_some_bytes(y + i, bytes), iload_some_bytes(x + i, bytes)), bytes)
            i += bytes
        x, y = x + stride_of(job, X, 2), y + count


cdef void pool_bytes(const Job* job, const Task* task) noexcept nogil:
    cdef const Window* window = &job.step.options.pool.window
    cdef Py_ssize_t channels = task.columns.stop - task.columns.start, width = size_of(job, X, 2)
    cdef Py_ssize_t row, column, top, left, tap
    cdef Span taps
    cdef char* y
    for row in range(task.rows.start, task.rows.stop):
        top = row * window.stride[0] - window.before[0]
        taps = taps_inside(window, 0, top, size_of(job, X, 1))
        memset(task.scratch, 0, width * channels)
        for tap in range(taps.start, taps.stop):
            merge_byte_row(job, task, top + tap * window.dilation[0])
        y = pixel_of(job, task, Y, row, 0, task.columns.start)
        for column in range(size_of(job, Y, 2)):
            left = column * window.stride[1] - window.before[1]
            taps = taps_inside(window, 1, left, width)
            take_greatest(task.scratch + (left + taps.start * window.dilation[1]) * channels,
                          window.dilation[1] * channels, taps.stop - taps.start, y + column * stride_of(job, Y, 2),
                          channels)


cdef inline bint suits_byte_pool(const Job* job) noexcept nogil:
    """Return whether a pool is a maximum of bytes, whose window is small enough that it needn't stop part way."""
    return type_of(job, Y) == T_UINT8 and job.step.options.pool.window.size[1] <= MAX_BYTE_POOL_WIDTH
