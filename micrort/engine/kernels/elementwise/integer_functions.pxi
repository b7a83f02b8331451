# The simple functions of integers, on vectors and in the integers' own type.

# needs core: elements, sizes
# needs kernels/support: any_lanes

from libc.stdint cimport uint64_t
from libc.string cimport memcpy


cdef enum:
    IS_NONZERO = -1  # This stands in for an elementwise function.


cdef struct IntegerRuns:
    # Dense integers to run a function over; `y` may be any argument.
    const char* a
    const char* b
    const char* c
    char* y


cdef inline bint never_overflows(int function) noexcept nogil:
    return (function in (F_IDENTITY, F_MIN, F_MAX, F_EQUAL, F_LESS, F_LESS_EQUAL, F_WHERE)
            or <int>F_BITWISE_AND <= function <= F_BITWISE_XOR)


cdef inline bint has_integer_lanes(int function) noexcept nogil:
    return never_overflows(function) or function in (F_ADD, F_SUB, F_MUL, F_NEG, F_ABS)


cdef inline wvec integer_lanes(int function, wvec a, wvec b, wvec c, wvec bias, int width) noexcept nogil:
    """Apply a function. The `bias` has each lane's top bit if they are unsigned, and so puts them in signed order."""
    cdef wvec zero = wsplat(0), one = wsplat(ones_in_word(width))
    if function == F_ADD: return wadd(a, b, width)
    if function == F_SUB: return wsub(a, b, width)
    if function == F_MUL: return wmul(a, b, width)
    if function == F_NEG: return wsub(zero, a, width)
    if function == F_BITWISE_AND: return wand(a, b)
    if function == F_BITWISE_OR: return wor(a, b)
    if function == F_BITWISE_XOR: return wxor(a, b)
    if function == F_EQUAL: return wand(wequal(a, b, width), one)
    if function == IS_NONZERO: return wadd(wequal(a, zero, width), one, width)
    if function == F_WHERE: return wselect(wequal(a, zero, width), c, b)
    cdef wvec first = wxor(a, bias), second = wxor(b, bias)
    if function == F_ABS: return wselect(wless(first, bias, width), wsub(zero, a, width), a)
    if function == F_MIN: return wselect(wless(first, second, width), a, b)
    if function == F_MAX: return wselect(wless(first, second, width), b, a)
    if function == F_LESS: return wand(wless(first, second, width), one)
    return wadd(wless(second, first, width), one, width)


cdef inline uint64_t ones_in_word(int width) noexcept nogil:
    """Return the eight bytes in which each integer of this width is 1."""
    return (0x0101010101010101ULL if width == 1 else 0x0001000100010001ULL if width == 2
            else 0x0000000100000001ULL if width == 4 else 1)


cdef inline void over_runs(int function, IntegerRuns runs, Py_ssize_t size, wvec bias, int width) noexcept nogil:
    cdef Py_ssize_t i = 0
    cdef wvec result
    while True:
        result = integer_lanes(function, wload(runs.a + i), wload(runs.b + i), wload(runs.c + i), bias, width)
        wstore(runs.y + i, result)
        i += VECTOR_BYTES
        if i == size:
            return


cdef inline void apply_at_width(int function, IntegerRuns runs, Py_ssize_t size, wvec bias, int width) noexcept nogil:
    if function == F_ADD: over_runs(F_ADD, runs, size, bias, width)
    elif function == F_SUB: over_runs(F_SUB, runs, size, bias, width)
    elif function == F_MUL: over_runs(F_MUL, runs, size, bias, width)
    elif function == F_NEG: over_runs(F_NEG, runs, size, bias, width)
    elif function == F_ABS: over_runs(F_ABS, runs, size, bias, width)
    elif function == F_MIN: over_runs(F_MIN, runs, size, bias, width)
    elif function == F_MAX: over_runs(F_MAX, runs, size, bias, width)
    elif function == F_EQUAL: over_runs(F_EQUAL, runs, size, bias, width)
    elif function == F_LESS: over_runs(F_LESS, runs, size, bias, width)
    elif function == F_LESS_EQUAL: over_runs(F_LESS_EQUAL, runs, size, bias, width)
    else: over_runs(F_WHERE, runs, size, bias, width)


cdef outlined apply_to_vectors(int function, int type, const IntegerRuns* runs, Py_ssize_t size) noexcept nogil:
    """Apply a function to so many bytes, which fill one vector or more. Only bytes have IS_NONZERO."""
    cdef int width = item_size(type)
    cdef wvec bias = wsplat(ones_in_word(width) << (8 * width - 1) if is_unsigned(type) else 0)
    if function == F_BITWISE_AND: over_runs(F_BITWISE_AND, runs[0], size, bias, 8)
    elif function == F_BITWISE_OR: over_runs(F_BITWISE_OR, runs[0], size, bias, 8)
    elif function == F_BITWISE_XOR: over_runs(F_BITWISE_XOR, runs[0], size, bias, 8)
    elif function == IS_NONZERO: over_runs(IS_NONZERO, runs[0], size, bias, 1)
    elif width == 1: apply_at_width(function, runs[0], size, bias, 1)
    elif width == 2: apply_at_width(function, runs[0], size, bias, 2)
    elif width == 4: apply_at_width(function, runs[0], size, bias, 4)
    else: apply_at_width(function, runs[0], size, bias, 8)


cdef outlined apply_to_integers(int function, int type, IntegerRuns runs, Py_ssize_t count) noexcept nogil:
    """Apply a function that has integer lanes, other than the identity. The ragged end goes through copies."""
    cdef char ends[3][VECTOR_BYTES]
    cdef Py_ssize_t size = count * item_size(type), left = size % VECTOR_BYTES, whole = size - left
    cdef IntegerRuns end = IntegerRuns(&ends[0][0], &ends[1][0], &ends[2][0], &ends[0][0])
    if whole:
        apply_to_vectors(function, type, &runs, whole)
    if left:
        memcpy(ends[0], runs.a + whole, left)
        memcpy(ends[1], runs.b + whole, left)
        memcpy(ends[2], runs.c + whole, left)
        apply_to_vectors(function, type, &end, VECTOR_BYTES)
        memcpy(runs.y + whole, ends[0], left)


cdef inline void combine_integers(int function, int type, const char* a, const char* b, char* y,
                                  Py_ssize_t count) noexcept nogil:
    apply_to_integers(function, type, IntegerRuns(a, b, b, y), count)
