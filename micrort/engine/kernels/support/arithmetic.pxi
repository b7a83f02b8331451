# The elementwise functions on single numbers. Overflow of an integer wraps, and division by zero gives 0.

# needs core: elements

from libc.stdint cimport int64_t, uint64_t


cdef int64_t integer_power(int64_t base, int64_t exponent) noexcept nogil:
    cdef uint64_t power = 1, square = base
    if exponent < 0:
        return (base if exponent & 1 else 1) if base in (1, -1) else 0
    while exponent:
        if exponent & 1:
            power *= square
        square, exponent = square * square, exponent >> 1
    return power


cdef int64_t signed_function(int function, int64_t a, int64_t b) noexcept nogil:
    if function == F_ADD:
        return <uint64_t>a + <uint64_t>b
    if function == F_SUB:
        return <uint64_t>a - <uint64_t>b
    if function == F_MUL or (function == F_PRELU and a < 0):
        return <uint64_t>a * <uint64_t>b
    if function == F_NEG or (function == F_ABS and a < 0) or (function == F_DIV and b == -1):
        return <uint64_t>0 - <uint64_t>a
    if function == F_DIV:
        return a // b if b else 0
    if function in (F_MOD, F_FMOD):
        a = a % b if b not in (0, -1) else 0
        return a + b if function == F_MOD and a and (a < 0) != (b < 0) else a
    if function == F_POW:
        return integer_power(a, b)
    if function == F_MIN:
        return min(a, b)
    if function == F_MAX:
        return max(a, b)
    if function == F_SIGN:
        return (a > 0) - (a < 0)
    if function == F_SHIFT_LEFT:
        return <uint64_t>a << b if 0 <= b < 64 else 0
    if function == F_SHIFT_RIGHT:
        return a >> (b if 0 <= b < 64 else 63)
    if function == F_BITWISE_AND:
        return a & b
    if function == F_BITWISE_OR:
        return a | b
    if function == F_BITWISE_XOR:
        return a ^ b
    if function == F_EQUAL:
        return a == b
    if function == F_LESS:
        return a < b
    return a <= b if function == F_LESS_EQUAL else a


cdef uint64_t unsigned_function(int function, uint64_t a, uint64_t b) noexcept nogil:
    if function == F_DIV:
        return a // b if b else 0
    if function in (F_MOD, F_FMOD):
        return a % b if b else 0
    if function in (F_MIN, F_MAX):
        return a if (a < b) == (function == F_MIN) else b
    if function in (F_LESS, F_LESS_EQUAL):
        return a < b or (a == b and function == F_LESS_EQUAL)
    if function == F_SHIFT_RIGHT:
        return a >> b if b < 64 else 0
    if function == F_SIGN:
        return a != 0
    return a if function in (F_ABS, F_PRELU) else <uint64_t>signed_function(function, a, b)


cdef inline int64_t integer_function(int function, int64_t a, int64_t b, int type) noexcept nogil:
    return <int64_t>unsigned_function(function, a, b) if type == T_UINT64 else signed_function(function, a, b)


cdef inline double real_combination(int function, double a, double b) noexcept nogil:
    """Return the sum, the product, the greater or the lesser of two floats. NaN passes through."""
    if function == F_ADD:
        return a + b
    if function == F_MUL:
        return a * b
    return a if a != a or (a > b if function == F_MAX else a < b) else b
