# The maximum of quantized values over a small window, on whole vectors of bytes. pool.pxi would widen them to floats.

# needs core: elements, jobs, limits, steps
# needs kernels/support: operands, windows
# needs kernels/reduce: pool

from micrort.engine.simd.simd cimport *


cdef enum:
    MAX_BYTE_POOL_SIDE = 9  # beyond which pooling down and then across is less work


cdef inline ivec greatest_bytes(const char** rows, Py_ssize_t height, Py_ssize_t start, Py_ssize_t apart,
                                Py_ssize_t width, int count) noexcept nogil:
    """Return the greatest of so many channels over a window, or zeros if that is empty."""
    cdef ivec greatest = isplat(0)
    cdef Py_ssize_t ky, kx
    for ky in range(height):
        for kx in range(width):
            greatest = imax_bytes(greatest, iload_some_bytes(rows[ky] + start + kx * apart, count))
    return greatest


cdef void pool_byte_row(const Job* job, const Task* task, const char** rows, Py_ssize_t height, char* y) noexcept nogil:
    cdef const Window* window = &job.step.options.pool.window
    cdef Py_ssize_t apart = window.dilation[1] * stride_of(job, X, 2), column, left, start, c
    cdef Span kx
    cdef int count
    for column in range(size_of(job, Y, 2)):
        left, c = column * window.stride[1] - window.before[1], task.columns.start
        kx = taps_inside(window, 1, left, size_of(job, X, 2))
        start = left * stride_of(job, X, 2) + kx.start * apart
        while c < task.columns.stop:
            count = min(task.columns.stop - c, QUAD * LANES)
            istore_some_bytes(y + c, greatest_bytes(rows, height, start + c, apart, kx.stop - kx.start, count), count)
            c += count
        y += stride_of(job, Y, 2)


cdef void pool_bytes(const Job* job, const Task* task) noexcept nogil:
    cdef const Window* window = &job.step.options.pool.window
    cdef const char* rows[MAX_BYTE_POOL_SIDE]
    cdef Py_ssize_t row, top, tap
    cdef Span ky
    for row in range(task.rows.start, task.rows.stop):
        top = row * window.stride[0] - window.before[0]
        ky = taps_inside(window, 0, top, size_of(job, X, 1))
        for tap in range(ky.start, ky.stop):
            rows[tap - ky.start] = pixel_of(job, task, X, top + tap * window.dilation[0], 0, 0)
        pool_byte_row(job, task, rows, ky.stop - ky.start, pixel_of(job, task, Y, row, 0, 0))


cdef inline bint suits_byte_pool(const Job* job) noexcept nogil:
    cdef const Window* window = &job.step.options.pool.window
    return (type_of(job, Y) == T_UINT8
            and job.step.options.pool.function == F_MAX
            and max(window.size[0], window.size[1]) <= MAX_BYTE_POOL_SIDE
            and (CHEAP_MASKS or size_of(job, Y, 3) % QUAD == 0))


cdef void prepare_byte_pool(Job* job) noexcept nogil:
    prepare_pool(job)
    job.kernel, job.cycles, job.scratch_bytes = pool_bytes, job.cycles / 3, 0
