# Which inputs lie under a sliding window.

# needs core: jobs, sizes, steps


cdef inline Py_ssize_t window_extent(const Window* window, int axis, Py_ssize_t outputs) noexcept nogil:
    """Return how many inputs, padding included, lie behind so many outputs in a row."""
    return (outputs - 1) * window.stride[axis] + <Py_ssize_t>(window.size[axis] - 1) * window.dilation[axis] + 1


cdef inline Span window_reach(const Window* window, Span rows, Py_ssize_t height) noexcept nogil:
    cdef Py_ssize_t top = rows.start * window.stride[0] - window.before[0]
    return Span(within(top, 0, height), within(top + window_extent(window, 0, rows.stop - rows.start), 0, height))


cdef inline Span taps_inside(const Window* window, int axis, Py_ssize_t origin, Py_ssize_t size) noexcept nogil:
    """Return the taps of a window that starts at `origin` which fall in [0, size)."""
    cdef Py_ssize_t dilation = window.dilation[axis], first = 0, last = window.size[axis]
    if origin < 0:
        first = -origin if dilation == 1 else ceil_div(-origin, dilation)
    if origin + (last - 1) * dilation >= size:
        last = size - origin if dilation == 1 else ceil_div(size - origin, dilation)
    return Span(first, max(first, last))
