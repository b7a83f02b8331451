# What an integer convolution does to its sums. It multiplies once and rounds once, so every CPU agrees.

cdef struct Bounds:
    # Of a rounded result before its zero point is added.
    vec low, high
    ivec zero
    ivec zero_words, low_bytes  # for istore_packed


cdef inline bint is_integer(const Job* job) noexcept nogil:
    return type_of(job, X) == T_UINT8


cdef inline Bounds bounds_of(const Coding* coding) noexcept nogil:
    cdef Bounds bounds
    bounds.low, bounds.high = vsplat(coding.low - coding.y_zero), vsplat(coding.high - coding.y_zero)
    bounds.zero = isplat(coding.y_zero)
    if WIDE:
        bounds.zero_words = isplat(coding.y_zero * 0x10001)
        bounds.low_bytes = isplat(<uint32_t>min(coding.low, coding.high) * 0x1010101U)
    return bounds


cdef inline ivec code_of(vec value, const Bounds* bounds) noexcept nogil:
    return iadd(ifrom_floats(vmin(vmax(value, bounds.low), bounds.high)), bounds.zero)


cdef inline void store_rounded(uint8_t* y, const vec* values, const Bounds* bounds, int vecs, int count) noexcept nogil:
    """Pass a constant `vecs`, of at most four. Only in a WIDE set may the `count` of codes fall short."""
    cdef ivec rounded[4]
    cdef int v
    if WIDE:
        for v in range(vecs):
            rounded[v] = ifrom_floats(vmin(bounds.high, values[v]))
        istore_packed(y, rounded, vecs, count, bounds.zero_words, bounds.low_bytes)
        return
    for v in range(vecs // 2):
        istore_code_pair(y + 2 * v * LANES, code_of(values[2 * v], bounds), code_of(values[2 * v + 1], bounds))
    if vecs % 2:
        istore_codes(y + (vecs - 1) * LANES, code_of(values[vecs - 1], bounds))


cdef inline void store_requantized(uint8_t* y, const ivec* sums, const vec* scale, const Bounds* bounds,
                                   int vecs, int count) noexcept nogil:
    cdef vec values[4]
    cdef int v
    for v in range(vecs):
        values[v] = vmul(vfrom_ints(sums[v]), scale[v])
    store_rounded(y, values, bounds, vecs, count)


cdef inline ivec integer_term(const Job* job, const Task* task, int row, Py_ssize_t c) noexcept nogil:
    """From channel `c` on: the bias (row 0), the sums of the weights (1) or their zero points (2)."""
    cdef Py_ssize_t channels = size_of(job, Y, 3)
    return ifrom_bits(load_some(<const float*>task.data[BIAS] + row * channels + c, channels - c))


cdef inline ivec starting_sums(const Job* job, const Task* task, Py_ssize_t c) noexcept nogil:
    """The bias, and what makes up for multiplying the codes with their zero point still in them."""
    cdef ivec offset = isplat(CODE_OFFSET - job.step.options.filter.coding.x_zero)
    return iadd(integer_term(job, task, 0, c), imul(integer_term(job, task, 1, c), offset))


cdef inline vec scales_of(const Job* job, const Task* task, Py_ssize_t c) noexcept nogil:
    return load_or_zero(<const float*>task.data[TERMS], c, size_of(job, Y, 3) - c)


cdef void store_sums(const Job* job, const Task* task, const int32_t* sums, Py_ssize_t stride, char* y,
                     Py_ssize_t pixels, Span channels) noexcept nogil:
    """The plain way, for any channels and either type. Each pixel's sums are padded to whole vectors."""
    cdef Bounds bounds = bounds_of(&job.step.options.filter.coding)
    cdef Py_ssize_t y_stride = stride_of(job, Y, 2), width = channels.stop - channels.start, c = 0, pixel, i
    cdef uint8_t codes[LANES]
    cdef vec scale
    if type_of(job, Y) == T_INT32:
        copy_grid(Grid(<char*>sums, stride, 1), Grid(y, y_stride, 1), pixels, width)
        return
    while c < width:
        scale = scales_of(job, task, channels.start + c)
        for pixel in range(pixels):
            istore_codes(<uint8_t*>y + pixel * y_stride + c if c + LANES <= width else codes,
                         code_of(vmul(vfrom_ints(iload(sums + pixel * stride + c)), scale), &bounds))
            for i in range(width - c if c + LANES > width else 0):
                y[pixel * y_stride + c + i] = codes[i]
        c += LANES
