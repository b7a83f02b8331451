# What every unit starts with: arithmetic on sizes, what the number of a type says, and a word that keeps code small.

# needs core: elements, steps


cdef extern from * nogil:
    """
    #ifdef __clang__
    #define OUTLINED __attribute__((noinline)) void
    #else
    #define OUTLINED __attribute__((noinline, noclone)) void
    #endif
    """
    # Compiling for speed copies a function into its callers. One that returns this in place of void exists only once.
    ctypedef void outlined "OUTLINED"


cdef inline Py_ssize_t ceil_div(Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    return (a + b - 1) // b


cdef inline Py_ssize_t round_up(Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    return ceil_div(a, b) * b


cdef inline Py_ssize_t within(Py_ssize_t a, Py_ssize_t low, Py_ssize_t high) noexcept nogil:
    return max(low, min(a, high))


cdef inline Py_ssize_t even_share(Py_ssize_t total, Py_ssize_t most) noexcept nogil:
    """Return the size of the fewest equal pieces, none over `most`, that make up `total`."""
    return total if total <= most else ceil_div(total, ceil_div(total, most))


cdef inline Py_ssize_t item_size(int type) noexcept nogil:
    """Return the bytes of one element, whose logarithm is in the two low bits of its type."""
    return 1 << (type & 3)


cdef inline bint is_floating(int type) noexcept nogil:
    return type in (T_FLOAT32, T_FLOAT16, T_BFLOAT16, T_FLOAT64)


cdef inline bint is_unsigned(int type) noexcept nogil:
    return type in (T_BOOL, T_UINT8, T_UINT16, T_UINT32, T_UINT64)


cdef inline bint is_type(int type) noexcept nogil:
    return type in (T_INT8, T_INT16, T_INT32, T_INT64) or is_unsigned(type) or is_floating(type)


cdef inline int pixel_bytes(int layout) noexcept nogil:
    """Return the bytes that a pixel takes in a row of a frame's first plane."""
    return 4 if layout == P_FOUR else 3 if layout == P_THREE else 2 if layout == P_YUYV else 1
