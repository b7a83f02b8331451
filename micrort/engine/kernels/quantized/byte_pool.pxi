# The maximum of quantized values over a small window, and their mean over a whole image. pool.pxi would widen them to
# floats.

# needs core: elements, jobs, limits, steps
# needs kernels/support: operands, windows
# needs kernels/reduce: pool

from libc.stdint cimport uint8_t

from micrort.engine.simd.simd cimport *


cdef enum:
    MAX_BYTE_POOL_SIDE = 9     # beyond which pooling down and then across is less work
    MAX_SUMMED_PIXELS = 65536  # so that float32 holds the sum exactly


cdef inline ivec greatest_bytes(const char** rows, Py_ssize_t height, Py_ssize_t start, Py_ssize_t apart,
                                Py_ssize_t width, int count) noexcept nogil:
    """Return the greatest of so many channels over a window, or zeros if that is empty."""
    cdef ivec greatest = isplat(0)
    cdef Py_ssize_t ky, kx
    for ky in range(height):
        for kx in range(width):
            greatest = imax_bytes(greatest, iload_some_bytes(rows[ky] + start + kx * apart, count))
    return greatest


cdef inline void pool_inner_bytes(const Job* job, const Task* task, const char** rows, Py_ssize_t start,
                                  Py_ssize_t pixels, char* y, int side, int count) noexcept nogil:
    """Pool pixels whose windows are whole squares, in pieces of `count` channels. Pass constants for the last two."""
    cdef const Window* window = &job.step.options.pool.window
    cdef Py_ssize_t apart = window.dilation[1] * stride_of(job, X, 2), step = window.stride[1] * stride_of(job, X, 2)
    cdef Py_ssize_t y_stride = stride_of(job, Y, 2), c = task.columns.start, pixel
    cdef const char* own[3]
    cdef int i
    for i in range(side):
        own[i] = rows[i] + start
    while c < task.columns.stop:
        c = min(c, task.columns.stop - count)
        for pixel in range(pixels):
            istore_some_bytes(y + pixel * y_stride + c,
                              greatest_bytes(own, side, pixel * step + c, apart, side, count), count)
        c += count


cdef inline Py_ssize_t pool_common_bytes(const Job* job, const Task* task, const char** rows, Py_ssize_t height,
                                         Py_ssize_t column, char* y) noexcept nogil:
    """Pool the whole windows from this column on, if they are the usual 2×2 or 3×3, and return how many those are."""
    cdef const Window* window = &job.step.options.pool.window
    cdef Py_ssize_t left = column * window.stride[1] - window.before[1]
    cdef Py_ssize_t room = size_of(job, X, 2) - left - window_extent(window, 1, 1)
    cdef Py_ssize_t channels = task.columns.stop - task.columns.start
    if height != window.size[1] or height not in (2, 3) or left < 0 or room < 0 or channels < PANEL:
        return 0
    cdef Py_ssize_t pixels = min(room // window.stride[1] + 1, size_of(job, Y, 2) - column)
    cdef Py_ssize_t start = left * stride_of(job, X, 2)
    if channels >= QUAD * LANES and height == 2: pool_inner_bytes(job, task, rows, start, pixels, y, 2, QUAD * LANES)
    elif channels >= QUAD * LANES: pool_inner_bytes(job, task, rows, start, pixels, y, 3, QUAD * LANES)
    elif height == 2: pool_inner_bytes(job, task, rows, start, pixels, y, 2, PANEL)
    else: pool_inner_bytes(job, task, rows, start, pixels, y, 3, PANEL)
    return pixels


cdef void pool_byte_row(const Job* job, const Task* task, const char** rows, Py_ssize_t height, char* y) noexcept nogil:
    cdef const Window* window = &job.step.options.pool.window
    cdef Py_ssize_t apart = window.dilation[1] * stride_of(job, X, 2), column = 0, left, start, done, c
    cdef Span kx
    cdef int count
    while column < size_of(job, Y, 2):
        done = pool_common_bytes(job, task, rows, height, column, y) if QUICK_PAIRS else 0
        if not done:
            left, c, done = column * window.stride[1] - window.before[1], task.columns.start, 1
            kx = taps_inside(window, 1, left, size_of(job, X, 2))
            start = left * stride_of(job, X, 2) + kx.start * apart
            while c < task.columns.stop:
                count = min(task.columns.stop - c, QUAD * LANES)
                istore_some_bytes(y + c, greatest_bytes(rows, height, start + c, apart, kx.stop - kx.start, count),
                                  count)
                c += count
        column, y = column + done, y + done * stride_of(job, Y, 2)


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


cdef void mean_of_bytes(const Job* job, const Task* task) noexcept nogil:
    """Take four vectors of channels at a time. Those beyond the last channel overlap their neighbours."""
    cdef vec count = vsplat(size_of(job, X, 1) * size_of(job, X, 2))
    cdef Py_ssize_t c = task.columns.start, last = task.columns.stop - LANES, row, column
    cdef Py_ssize_t places[4]
    cdef ivec sums[4]
    cdef const uint8_t* x
    cdef int v
    if last < c:
        pool(job, task)
        return
    while c < task.columns.stop:
        for v in range(4):
            places[v], sums[v] = min(c + v * LANES, last), isplat(0)
        for row in range(size_of(job, X, 1)):
            x = <const uint8_t*>pixel_of(job, task, X, row, 0, 0)
            for column in range(size_of(job, X, 2)):
                for v in range(4):
                    sums[v] = iadd(sums[v], iload_bytes(x + places[v]))
                x += stride_of(job, X, 2)
        for v in range(4):
            vstore(row_of(job, task, Y, 0) + places[v], vdiv(vfrom_ints(sums[v]), count))
        c += 4 * LANES


cdef bint is_mean_of_bytes(const Job* job) noexcept nogil:
    cdef const Window* window = &job.step.options.pool.window
    cdef int axis
    for axis in range(2):
        if window.size[axis] != size_of(job, X, axis + 1) or size_of(job, Y, axis + 1) != 1:
            return False
        if window.before[axis] or window.dilation[axis] != 1:
            return False
    return (job.step.options.pool.function == F_ADD
            and type_of(job, X) == T_UINT8
            and type_of(job, Y) == T_FLOAT32
            and <double>window.size[0] * window.size[1] <= <int>MAX_SUMMED_PIXELS)


cdef inline void prepare_mean_of_bytes(Job* job) noexcept nogil:
    prepare_pool(job)
    job.kernel, job.cycles = mean_of_bytes, element_count(job, X) / LANES


cdef inline bint suits_byte_pool(const Job* job) noexcept nogil:
    cdef const Window* window = &job.step.options.pool.window
    return (type_of(job, Y) == T_UINT8
            and job.step.options.pool.function == F_MAX
            and max(window.size[0], window.size[1]) <= MAX_BYTE_POOL_SIDE
            and (CHEAP_MASKS or size_of(job, Y, 3) % QUAD == 0))


cdef void prepare_byte_pool(Job* job) noexcept nogil:
    prepare_pool(job)
    job.kernel, job.cycles, job.scratch_bytes = pool_bytes, job.cycles / 3, 0
