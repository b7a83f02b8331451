# Keys that order elements of any type, and a heap of them with the worst at its root.

# needs core: sizes
# needs kernels/support: scalars

from libc.stdint cimport int64_t


cdef struct Ranked:
    int64_t key  # greater is better
    int64_t position


cdef inline int64_t ordering_key(const char* data, int type) noexcept nogil:
    if not is_floating(type):
        return read_integer(data, type)
    cdef float value = read_float(data, type)
    cdef int64_t magnitude = to_bits(value) & 0x7fffffff
    if value != value:
        return 0x7fffffff
    return -magnitude if to_bits(value) >> 31 else magnitude


cdef inline bint is_worse(Ranked a, Ranked b) noexcept nogil:
    return a.key < b.key or (a.key == b.key and a.position > b.position)


cdef void sink(Ranked* heap, Py_ssize_t count, Py_ssize_t at, Ranked entry) noexcept nogil:
    cdef Py_ssize_t child = 2 * at + 1
    while child < count:
        if child + 1 < count and is_worse(heap[child + 1], heap[child]):
            child += 1
        if not is_worse(heap[child], entry):
            break
        heap[at], at, child = heap[child], child, 2 * child + 1
    heap[at] = entry
