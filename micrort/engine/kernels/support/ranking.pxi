# Keys that order elements of any type, and a heap of them with the worst at its root.

# needs core: elements, sizes
# needs kernels/support: scalars

from libc.stdint cimport INT64_MAX, INT64_MIN, int64_t


cdef struct Ranked:
    int64_t key  # greater is better
    int64_t position


cdef union DoubleBits:
    double value
    int64_t bits


cdef inline int64_t ordering_key(const char* data, int type) noexcept nogil:
    """Return a number that orders elements of one type. NaN is the greatest, and the two zeros are equal."""
    cdef DoubleBits number
    if not is_floating(type):
        return read_integer(data, type) ^ (INT64_MIN if type == T_UINT64 else 0)
    number.value = read_double(data, type)
    if number.value != number.value:
        return INT64_MAX
    return -(number.bits & INT64_MAX) if number.bits < 0 else number.bits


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
