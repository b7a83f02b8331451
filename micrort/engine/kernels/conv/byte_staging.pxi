# Copies a patch of a quantized image to scratch in whole vectors, with its zero point for padding.

# needs core: jobs, sizes, steps
# needs kernels/support: operands
# needs kernels/gemm: requantize

from libc.stdint cimport int32_t
from libc.string cimport memcpy

from micrort.engine.simd.simd cimport *


cdef inline void fill_bytes(char* y, Py_ssize_t count, ivec bytes) noexcept nogil:
    cdef const char* stop = y + count
    while y < stop:
        istore(<int32_t*>y, bytes)
        y += sizeof(ivec)


cdef inline void copy_bytes(const char* x, char* y, Py_ssize_t count) noexcept nogil:
    """Copy at least one byte, and read no others."""
    cdef Py_ssize_t last = count - <Py_ssize_t>sizeof(ivec), i = 0
    if last < 0:
        istore(<int32_t*>y, iload_some_bytes(x, count))
        return
    while i < last:
        istore(<int32_t*>(y + i), iload(<const int32_t*>(x + i)))
        i += sizeof(ivec)
    istore(<int32_t*>(y + last), iload(<const int32_t*>(x + last)))


cdef inline void close_gaps(const char* x, Py_ssize_t across, char* y, Py_ssize_t count, Py_ssize_t width,
                            bint is_constant) noexcept nogil:
    """Copy pixels of at most a vector each, so that they lie side by side."""
    cdef const char* stop = y + count * width
    while y < stop:
        if is_constant:
            memcpy(y, x, width)
        else:
            istore(<int32_t*>y, iload_some_bytes(x, width))
        x, y = x + across, y + width


cdef inline void take_every_other(const char* x, char* y, Py_ssize_t count, Py_ssize_t width) noexcept nogil:
    """Copy every other pixel, where `width` is a power of two from one lane to half a vector."""
    cdef ivec lanes = iadd(ilane_numbers(), iand(ilane_numbers(), isplat(-(width >> 2)))), second
    cdef Py_ssize_t size = sizeof(ivec), left = (2 * count - 1) * width
    while left >= 2 * size:
        istore(<int32_t*>y, ipick(iload(<const int32_t*>x), iload(<const int32_t*>(x + size)), lanes))
        x, y, left = x + 2 * size, y + size, left - 2 * size
    second = iload_some_bytes(x + size, left - size) if left > size else lanes
    istore(<int32_t*>y, ipick(iload_some_bytes(x, min(left, size)), second, lanes))


cdef inline Py_ssize_t columns_in(Py_ssize_t width, Py_ssize_t step) noexcept nogil:
    return width if step == 1 else ceil_div(width, step)


cdef outlined stage_bytes(const Job* job, const Task* task, char* y, Py_ssize_t down, Span rows, Span columns,
                          Py_ssize_t step, Span channels) noexcept nogil:
    """Copy these channels of every `step`-th column of these rows of X, which may lie partly outside it.

    The rows go `down` bytes apart, and up to a vector after each is written over. Pixels with gaps between them may
    have at most a vector of channels.
    """
    cdef ivec padding = padding_bytes(job)
    cdef Py_ssize_t width = channels.stop - channels.start, count = columns_in(columns.stop - columns.start, step)
    cdef Py_ssize_t left = within(columns_in(-columns.start, step), 0, count)
    cdef Py_ssize_t right = within(columns_in(size_of(job, X, 2) - columns.start, step), left, count)
    cdef Py_ssize_t across = step * stride_of(job, X, 2), row
    cdef Py_ssize_t start = (columns.start + left * step) * stride_of(job, X, 2) + channels.start
    cdef RowFinder finder = rows_from(job, task, X, max(rows.start, 0), start)
    cdef size_t height = size_of(job, X, 1) if left < right else 0
    cdef bint alternates = WIDE and across == 2 * width and width in (4, 8, 16, 32)
    cdef const char* x
    for row in range(rows.start, rows.stop):
        if <size_t>row < height:
            x = find_row(&finder, row)
            fill_bytes(y, left * width, padding)
            if across == width: copy_bytes(x, y + left * width, (right - left) * width)
            elif alternates: take_every_other(x, y + left * width, right - left, width)
            elif width == 16: close_gaps(x, across, y + left * 16, right - left, 16, True)
            elif width == 32: close_gaps(x, across, y + left * 32, right - left, 32, True)
            else: close_gaps(x, across, y + left * width, right - left, width, False)
            fill_bytes(y + right * width, (count - right) * width, padding)
        else:
            fill_bytes(y, count * width, padding)
        y += down
