# Sizes and addresses, for every kernel.

from libc.math cimport INFINITY
from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memmove, memset


cdef enum:
    # What kernels assume of a core's private caches. These are small for a server and right for a board.
    L1_BYTES = 32 * 1024
    L2_BYTES = 512 * 1024


cdef inline Py_ssize_t ceil_div(Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    return (a + b - 1) // b


cdef inline Py_ssize_t round_up(Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    return ceil_div(a, b) * b


cdef inline Py_ssize_t within(Py_ssize_t a, Py_ssize_t low, Py_ssize_t high) noexcept nogil:
    return max(low, min(a, high))


cdef inline Py_ssize_t even_share(Py_ssize_t total, Py_ssize_t most) noexcept nogil:
    """The size of the fewest equal pieces, none over `most`, that make up `total`."""
    return total if total <= most else ceil_div(total, ceil_div(total, most))


cdef inline Py_ssize_t item_size(int type) noexcept nogil:
    return 1 << (type & 3)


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


cdef inline float* row_of(const Job* job, const Task* task, int operand, Py_ssize_t row) noexcept nogil:
    """A row of the task's sample of a float32 image, or NULL if the step lacks that operand."""
    return <float*>task.data[operand] + row_offset(job, task, operand, row) if has(job, operand) else NULL


cdef inline char* pixel_of(const Job* job, const Task* task, int operand, Py_ssize_t row, Py_ssize_t column,
                           Py_ssize_t channel) noexcept nogil:
    """In an image of any type."""
    cdef Py_ssize_t offset = row_offset(job, task, operand, row) + column * stride_of(job, operand, 2) + channel
    return task.data[operand] + offset * item_size(type_of(job, operand))


cdef inline const float* moved(const float* data, Py_ssize_t by) noexcept nogil:
    return data + by if data else NULL


cdef inline Py_ssize_t even_rows(const Job* job, int operand, Py_ssize_t row, Py_ssize_t most) noexcept nogil:
    """How many rows from `row` on, up to `most`, have all their pixels evenly spaced."""
    if not has(job, operand):
        return most
    if stride_of(job, operand, 1) != size_of(job, operand, 2) * stride_of(job, operand, 2):
        return 1
    if job.rings[operand].rows:
        return min(most, job.rings[operand].rows - stored_row(job, operand, row))
    return most


cdef inline Py_ssize_t window_extent(const Window* window, int axis, Py_ssize_t outputs) noexcept nogil:
    """The inputs, padding included, behind so many outputs in a row."""
    return (outputs - 1) * window.stride[axis] + <Py_ssize_t>(window.size[axis] - 1) * window.dilation[axis] + 1


cdef inline Span window_reach(const Window* window, Span rows, Py_ssize_t height) noexcept nogil:
    cdef Py_ssize_t top = rows.start * window.stride[0] - window.before[0]
    return Span(within(top, 0, height), within(top + window_extent(window, 0, rows.stop - rows.start), 0, height))


cdef inline Span taps_inside(const Window* window, int axis, Py_ssize_t origin, Py_ssize_t size) noexcept nogil:
    """The taps of a window that starts at `origin` which fall in [0, size)."""
    cdef Py_ssize_t dilation = window.dilation[axis], first = 0, last = window.size[axis]
    if origin < 0:
        first = -origin if dilation == 1 else ceil_div(-origin, dilation)
    if origin + (last - 1) * dilation >= size:
        last = size - origin if dilation == 1 else ceil_div(size - origin, dilation)
    return Span(first, max(first, last))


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
