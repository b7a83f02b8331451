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


cdef inline int64_t float_key(float value) noexcept nogil:
    cdef int64_t magnitude = to_bits(value) & 0x7fffffff
    if value != value:
        return 0x7fffffff
    return -magnitude if to_bits(value) >> 31 else magnitude


cdef inline int64_t ordering_key(const char* data, int type) noexcept nogil:
    """Return a number that orders elements of one type. NaN is the greatest, and the two zeros are equal."""
    cdef DoubleBits number
    if not is_floating(type):
        return read_integer(data, type) ^ (INT64_MIN if type == T_UINT64 else 0)
    if type != T_FLOAT64:
        return float_key(read_float(data, type))
    number.value = (<const double*>data)[0]
    if number.value != number.value:
        return INT64_MAX
    return -(number.bits & INT64_MAX) if number.bits < 0 else number.bits


cdef inline bint is_worse(Ranked a, Ranked b) noexcept nogil:
    """Compare without a branch, which a heap would mispredict half of the time."""
    return (a.key < b.key) | ((a.key == b.key) & (a.position > b.position))


cdef outlined sink(Ranked* heap, Py_ssize_t count, Py_ssize_t at, Ranked entry) noexcept nogil:
    cdef Py_ssize_t child = 2 * at + 1
    while child < count:
        if child + 1 < count:
            child += is_worse(heap[child + 1], heap[child])
        if not is_worse(heap[child], entry):
            break
        heap[at], at, child = heap[child], child, 2 * child + 1
    heap[at] = entry
