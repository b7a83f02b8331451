# Loads and stores at the ragged end of a row.

from libc.stdint cimport int32_t

from micrort.engine.simd.simd cimport *


cdef inline vec load_some(const float* x, Py_ssize_t left) noexcept nogil:
    """Load a whole vector if `left` floats allow it, and otherwise only those."""
    return vload(x) if left >= LANES else vload_part(x, left)


cdef inline void store_some(float* y, vec value, Py_ssize_t left) noexcept nogil:
    if left >= LANES:
        vstore(y, value)
    else:
        vstore_part(y, value, left)


cdef inline vec load_lanes(const float* x, int lanes) noexcept nogil:
    """Load 1 to LANES floats, with no branch where masks are cheap."""
    return vload_part(x, lanes) if CHEAP_MASKS else load_some(x, lanes)


cdef inline void store_lanes(float* y, vec value, int lanes) noexcept nogil:
    if CHEAP_MASKS:
        vstore_part(y, value, lanes)
    else:
        store_some(y, value, lanes)


cdef inline vec load_or_zero(const float* x, Py_ssize_t offset, Py_ssize_t left) noexcept nogil:
    return load_some(x + offset, left) if x else vsplat(0)


cdef inline void copy_floats(const float* x, float* y, Py_ssize_t count) noexcept nogil:
    """Copy floats. For the few channels of one pixel, this is cheaper than memcpy."""
    cdef Py_ssize_t i = 0
    if count < LANES:
        vstore_part(y, vload_part(x, count), count)
        return
    while i < count - LANES:
        vstore(y + i, vload(x + i))
        i += LANES
    vstore(y + count - LANES, vload(x + count - LANES))


cdef inline void fill_floats(float* y, float value, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i = 0
    while i < count:
        store_some(y + i, vsplat(value), count - i)
        i += LANES


cdef inline void fill_range(int32_t* y, Py_ssize_t start, Py_ssize_t step, Py_ssize_t count) noexcept nogil:
    """Write start, start + step, and so on."""
    cdef ivec numbers
    cdef Py_ssize_t i
    if not WIDE:
        for i in range(count):
            y[i] = start + i * step
        return
    numbers = iadd(isplat(start), imul(ilane_numbers(), isplat(step)))
    while count > 0:
        istore_some_bytes(<char*>y, numbers, min(count, LANES) * sizeof(int32_t))
        y, numbers, count = y + LANES, iadd(numbers, isplat(step * LANES)), count - LANES
