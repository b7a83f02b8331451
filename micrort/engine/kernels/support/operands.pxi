# How a kernel finds the sizes, strides and elements of its operands.

# needs core: elements, jobs, sizes, steps

from libc.stdint cimport uint32_t


cdef struct RowFinder:
    # Finds the rows of an image of bytes, for no more of them than a ring holds, without dividing.
    char* data
    Py_ssize_t stride
    Py_ssize_t first   # the row that lies at `data`
    Py_ssize_t period  # after which they start there again


cdef inline bint has(const Job* job, int operand) noexcept nogil:
    return job.step.operands[operand].space != S_NOWHERE


cdef inline Py_ssize_t size_of(const Job* job, int operand, int axis) noexcept nogil:
    return job.step.operands[operand].shape[axis]


cdef inline Py_ssize_t stride_of(const Job* job, int operand, int axis) noexcept nogil:
    return job.step.operands[operand].strides[axis]


cdef inline Py_ssize_t stored_row(const Job* job, int operand, Py_ssize_t row) noexcept nogil:
    cdef Py_ssize_t period = job.rings[operand].rows
    return <uint32_t>row % <uint32_t>period if period else row


cdef inline int type_of(const Job* job, int operand) noexcept nogil:
    return job.step.operands[operand].type


cdef inline Py_ssize_t row_offset(const Job* job, const Task* task, int operand, Py_ssize_t row) noexcept nogil:
    return task.sample * stride_of(job, operand, 0) + stored_row(job, operand, row) * stride_of(job, operand, 1)


cdef inline RowFinder rows_from(const Job* job, const Task* task, int operand, Py_ssize_t row,
                                Py_ssize_t offset) noexcept nogil:
    """Return a finder for this row and those below it, which gives the byte at `offset` in each."""
    return RowFinder(task.data[operand] + task.sample * stride_of(job, operand, 0) + offset, stride_of(job, operand, 1),
                     row - stored_row(job, operand, row), job.rings[operand].rows)


cdef inline char* find_row(const RowFinder* rows, Py_ssize_t row) noexcept nogil:
    row -= rows.first
    return rows.data + (row - rows.period if row >= rows.period else row) * rows.stride


cdef inline float* row_of(const Job* job, const Task* task, int operand, Py_ssize_t row) noexcept nogil:
    """Return a row of the task's sample of a float32 image, or NULL if the step lacks that operand."""
    return <float*>task.data[operand] + row_offset(job, task, operand, row) if has(job, operand) else NULL


cdef inline char* pixel_of(const Job* job, const Task* task, int operand, Py_ssize_t row, Py_ssize_t column,
                           Py_ssize_t channel) noexcept nogil:
    """Return the address of an element in the task's sample of an image of any type."""
    cdef Py_ssize_t offset = row_offset(job, task, operand, row) + column * stride_of(job, operand, 2) + channel
    return task.data[operand] + offset * item_size(type_of(job, operand))


cdef inline const float* moved(const float* data, Py_ssize_t by) noexcept nogil:
    return data + by if data else NULL


cdef inline Py_ssize_t even_rows(const Job* job, int operand, Py_ssize_t row, Py_ssize_t most) noexcept nogil:
    """Return how many rows from `row` on, up to `most`, have all their pixels evenly spaced."""
    if not has(job, operand):
        return most
    if stride_of(job, operand, 1) != size_of(job, operand, 2) * stride_of(job, operand, 2):
        return 1
    if job.rings[operand].rows:
        return min(most, job.rings[operand].rows - stored_row(job, operand, row))
    return most


cdef inline void divide_image(Job* job, Py_ssize_t channel_grain) noexcept nogil:
    """Let the scheduler divide an NHWC result by sample, row and channel."""
    job.samples.extent = size_of(job, Y, 0)
    job.rows.extent = size_of(job, Y, 1)
    job.columns.extent = size_of(job, Y, 3)
    job.columns.grain = channel_grain


cdef inline double element_count(const Job* job, int operand) noexcept nogil:
    cdef double count = 1
    cdef int axis
    for axis in range(job.step.operands[operand].rank):
        count *= size_of(job, operand, axis)
    return count


cdef inline const float* weights_of(const Job* job, const Task* task) noexcept nogil:
    return <const float*>(task.data[W] + task.sample * stride_of(job, W, 0) * item_size(type_of(job, W)))


cdef inline bint is_integer(const Job* job) noexcept nogil:
    return type_of(job, X) == T_UINT8
