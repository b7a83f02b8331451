# Resampling by tables, which hold every rule about coordinates and filters.
#
# Each input row is resampled across once and kept in scratch, in the slot of its number modulo the taps.
# An output row is then a weighted sum of whole rows. Rows without weights go straight to the output.
# Bytes are weighted as floats, in two more rows of scratch: one of the input, and one of the output.

# needs core: elements, jobs, limits, sizes, steps
# needs kernels/support: lanes, operands
# needs kernels/movement: convert, copy

from libc.stdint cimport int32_t
from libc.string cimport memmove, memset

from micrort.engine.simd.simd cimport *


cdef inline const int32_t* resize_indices(const Job* job, int operand) noexcept nogil:
    return <const int32_t*>(job.tables + job.step.operands[operand].offset)


cdef inline Py_ssize_t scratch_row(const Job* job) noexcept nogil:
    """Return how many floats a resampled row takes in scratch."""
    return round_up(size_of(job, Y, 2) * size_of(job, Y, 3), PANEL) if has(job, ROW_WEIGHTS) else 0


cdef inline Py_ssize_t floats_of_row(const Job* job, int operand) noexcept nogil:
    """Return how many floats of scratch stand for a row of an image of bytes."""
    return round_up(size_of(job, operand, 2) * size_of(job, Y, 3), PANEL) if type_of(job, Y) == T_UINT8 else 0


cdef inline void blend_pixel(const float* a, float a_weight, const float* b, float b_weight, float* y,
                             Py_ssize_t channels) noexcept nogil:
    cdef Py_ssize_t c = 0, left = channels % LANES
    while c < channels - left:
        vstore(y + c, vfma(vload(a + c), vsplat(a_weight), vmul(vload(b + c), vsplat(b_weight))))
        c += LANES
    if left:
        vstore_part(y + c, vfma(vload_part(a + c, left), vsplat(a_weight),
                                vmul(vload_part(b + c, left), vsplat(b_weight))), left)


cdef void resample_across(const Job* job, const Task* task, Py_ssize_t row, float* y,
                          Py_ssize_t y_stride) noexcept nogil:
    cdef const int32_t* indices = resize_indices(job, COLUMN_INDICES)
    cdef const float* weights = <const float*>task.data[COLUMN_WEIGHTS]
    cdef const float* x = <const float*>pixel_of(job, task, X, row, 0, 0)
    cdef Py_ssize_t taps = size_of(job, COLUMN_INDICES, 1), width = size_of(job, Y, 2), channels = size_of(job, Y, 3)
    cdef Py_ssize_t stride = stride_of(job, X, 2), column, tap, c
    cdef float total
    cdef vec sum
    if type_of(job, X) == T_UINT8:
        widen_bytes(Grid(<char*>x, stride, 1), 0, <float*>task.scratch, channels, size_of(job, X, 2), channels)
        x, stride = <const float*>task.scratch, channels
    if not weights and channels == 1:
        for column in range(width):
            y[column * y_stride] = x[indices[column] * stride]
    elif not weights:
        for column in range(width):
            copy_floats(x + indices[column] * stride, y + column * y_stride, channels)
    elif channels == 1 and taps == 2:
        for column in range(width):
            y[column * y_stride] = (x[indices[2 * column] * stride] * weights[2 * column]
                                    + x[indices[2 * column + 1] * stride] * weights[2 * column + 1])
    elif channels == 1:
        for column in range(width):
            total = 0
            for tap in range(column * taps, (column + 1) * taps):
                total += x[indices[tap] * stride] * weights[tap]
            y[column * y_stride] = total
    elif LANES >= 8 and taps == 2:
        for column in range(width):
            blend_pixel(x + indices[2 * column + 1] * stride, weights[2 * column + 1],
                        x + indices[2 * column] * stride, weights[2 * column], y + column * y_stride, channels)
    else:
        for column in range(width):
            c = 0
            while c < channels:
                sum = vsplat(0)
                for tap in range(column * taps, (column + 1) * taps):
                    sum = vfma(load_some(x + indices[tap] * stride + c, channels - c), vsplat(weights[tap]), sum)
                store_some(y + column * y_stride + c, sum, channels - c)
                c += LANES


cdef inline void blend(const float* a, float a_weight, const float* b, float b_weight, float* y, Py_ssize_t y_stride,
                       Py_ssize_t pixels, Py_ssize_t channels) noexcept nogil:
    cdef Py_ssize_t pixel
    if y_stride == channels:
        pixels, channels = 1, pixels * channels
    for pixel in range(pixels):
        blend_pixel(a, a_weight, b, b_weight, y, channels)
        a, b, y = a + channels, b + channels, y + y_stride


cdef inline Grid resized_row(const Job* job, const Task* task, Py_ssize_t row) noexcept nogil:
    """Return a row of Y, as pixels by channels."""
    return Grid(pixel_of(job, task, Y, row, 0, 0), stride_of(job, Y, 2), 1)


cdef inline bint repeats_a_row(const Job* job, const Task* task, Py_ssize_t row) noexcept nogil:
    """Return whether a row without weights is the same as the one that this task has just made."""
    cdef const int32_t* indices = resize_indices(job, ROW_INDICES)
    return row > task.rows.start and indices[row] == indices[row - 1]


cdef void resize(const Job* job, const Task* task) noexcept nogil:
    cdef Py_ssize_t taps = size_of(job, ROW_INDICES, 1), width = size_of(job, Y, 2), channels = size_of(job, Y, 3)
    cdef bint is_bytes = type_of(job, Y) == T_UINT8
    cdef Py_ssize_t y_stride = channels if is_bytes else stride_of(job, Y, 2), pitch = scratch_row(job)
    cdef Py_ssize_t row, tap, source
    cdef const int32_t* indices = resize_indices(job, ROW_INDICES)
    cdef const float* weights = <const float*>task.data[ROW_WEIGHTS]
    cdef float* y = <float*>task.scratch + floats_of_row(job, X)
    cdef float* slots = y + floats_of_row(job, Y)
    cdef float* sums = slots + taps * pitch
    cdef int32_t* held = <int32_t*>(sums + pitch)
    cdef float* current
    cdef const float* so_far = NULL
    cdef float so_far_weight = 1
    memset(held, -1, taps * sizeof(int32_t))
    for row in range(task.rows.start, task.rows.stop):
        if not is_bytes:
            y = row_of(job, task, Y, row)
        if not weights and (is_bytes or channels >= LANES or not repeats_a_row(job, task, row)):
            resample_across(job, task, indices[row], y, y_stride)
        elif not weights:
            copy_grid(resized_row(job, task, row - 1), resized_row(job, task, row), width, channels)
        for tap in range(taps if weights else 0):
            source = indices[row * taps + tap]
            current = slots + source % taps * pitch
            if held[source % taps] != source:
                held[source % taps] = source
                resample_across(job, task, source, current, channels)
            if tap == 0:
                so_far, so_far_weight = current, weights[row * taps]
            elif tap < taps - 1:
                blend(so_far, so_far_weight, current, weights[row * taps + tap], sums, channels, width, channels)
                so_far, so_far_weight = sums, 1
            else:
                blend(so_far, so_far_weight, current, weights[row * taps + tap], y, y_stride, width, channels)
        if is_bytes:
            round_to_bytes(y, job.step.options.resize.zero_point, resized_row(job, task, row), width, channels)


cdef void pick_bytes(const Job* job, const Task* task) noexcept nogil:
    """Resize bytes by tables that have no weights."""
    cdef const int32_t* columns = resize_indices(job, COLUMN_INDICES)
    cdef Py_ssize_t width = size_of(job, Y, 2), channels = size_of(job, Y, 3), x_stride = stride_of(job, X, 2)
    cdef Py_ssize_t row, column
    cdef const char* x
    cdef Grid y
    for row in range(task.rows.start, task.rows.stop):
        x, y = pixel_of(job, task, X, resize_indices(job, ROW_INDICES)[row], 0, 0), resized_row(job, task, row)
        if repeats_a_row(job, task, row):
            copy_any_grid(resized_row(job, task, row - 1), y, width, channels, 1)
        elif channels == 1:
            for column in range(width):
                y.data[column * y.down] = x[columns[column] * x_stride]
        else:
            for column in range(width):
                memmove(y.data + column * y.down, x + columns[column] * x_stride, channels)


cdef Span resize_reach(const Job* job, Span rows) noexcept nogil:
    cdef const int32_t* indices = resize_indices(job, ROW_INDICES)
    cdef Py_ssize_t taps = size_of(job, ROW_INDICES, 1), i
    cdef Span reach = Span(size_of(job, X, 1), 0)
    for i in range(rows.start * taps, rows.stop * taps):
        reach = Span(min(reach.start, indices[i]), max(reach.stop, indices[i] + 1))
    return reach


cdef void prepare_resize(Job* job) noexcept nogil:
    """Give the job this kernel. Rows with weights have at least two taps, which name rows less than `taps` apart."""
    cdef Py_ssize_t taps = size_of(job, ROW_INDICES, 1)
    divide_image(job, size_of(job, Y, 3))
    job.kernel, job.reach = resize, resize_reach
    job.cycles = element_count(job, Y) * (taps + 1) / min(size_of(job, Y, 3) + 2, LANES)
    if type_of(job, Y) == T_UINT8 and not (has(job, ROW_WEIGHTS) or has(job, COLUMN_WEIGHTS)):
        job.kernel, job.cycles = pick_bytes, job.cycles / 4
        return
    cdef Py_ssize_t widened = floats_of_row(job, X) + floats_of_row(job, Y)
    job.scratch_bytes = (widened + (taps + 1) * scratch_row(job) + taps) * sizeof(float)
