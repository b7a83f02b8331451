# Fills the tables of a resize whose sizes are known only when its template is specialised.

# needs core: templates
# needs validator: file, problems, template

from libc.stdint cimport int32_t, int64_t


cdef inline int64_t floor_div(int64_t a, int64_t b) noexcept nogil:
    """Divide by a positive number, rounding down."""
    return a // b - (a % b < 0)


cdef double tap_weight(const Sampling* sampling, double distance) noexcept nogil:
    cdef double d = max(distance, -distance), a = sampling.cubic_a
    if sampling.taps == 2:
        return max(1 - d, 0)
    if d <= 1:
        return ((a + 2) * d - (a + 3)) * d * d + 1
    return ((d - 5) * d + 8) * d * a - 4 * a if d < 2 else 0


cdef void weigh_taps(const Sampling* sampling, int64_t first, double fraction, int64_t inputs,
                     float* weights) noexcept nogil:
    """Fill the weights of one output, whose first tap is input `first`. They add up to one."""
    cdef double unscaled[4]
    cdef double total = 0
    cdef int taps = sampling.taps, tap
    for tap in range(taps):
        unscaled[tap] = tap_weight(sampling, tap + 1 - taps // 2 - fraction)
        if sampling.excludes_outside and not 0 <= first + tap < inputs:
            unscaled[tap] = 0
        total += unscaled[tap]
    for tap in range(taps):
        weights[tap] = unscaled[tap] / (total or 1)


cdef bint has_room(Bytes tables, int64_t offset, int64_t entries) noexcept nogil:
    return offset >= 0 and offset % sizeof(int32_t) == 0 and holds(tables, offset, entries, sizeof(int32_t))


cdef bint fill_sampling(const Sampling* sampling, const int64_t* registers, Bytes tables,
                        Problem* problem) noexcept nogil:
    cdef int64_t inputs = registers[sampling.inputs], outputs = registers[sampling.outputs]
    cdef int64_t slope = registers[sampling.slope], denominator = registers[sampling.denominator]
    cdef int taps = sampling.taps, tap
    if max(inputs, outputs) > LARGEST_INT32 or <double>outputs * slope > largest_register():
        return fail(problem, MICRORT_TOO_LARGE, "an axis that is resized is too long")
    if not (min(inputs, denominator) >= 1 and min(outputs, slope) >= 0
            and has_room(tables, registers[sampling.indices], outputs * taps)
            and (taps == 1 or has_room(tables, registers[sampling.weights], outputs * taps))):
        return damaged(problem, "the table of a resize is wrong")

    cdef int32_t* indices = <int32_t*>(tables.data + registers[sampling.indices])
    cdef int64_t whole = floor_div(registers[sampling.offset], denominator)
    cdef int64_t rest = registers[sampling.offset] - whole * denominator
    cdef int64_t whole_step = slope // denominator, rest_step = slope % denominator, first, i
    for i in range(outputs):
        first = whole - (taps - 1) // 2
        for tap in range(taps):
            indices[i * taps + tap] = max(0, min(first + tap, inputs - 1))
        if taps > 1:
            weigh_taps(sampling, first, <double>rest / denominator, inputs,
                       <float*>(tables.data + registers[sampling.weights]) + i * taps)
        whole, rest = whole + whole_step, rest + rest_step
        if rest >= denominator:
            whole, rest = whole + 1, rest - denominator
    return True
