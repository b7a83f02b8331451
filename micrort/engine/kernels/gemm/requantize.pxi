# What an integer convolution does to its sums. It multiplies once and rounds once, so every CPU agrees.

# needs core: elements, jobs, steps
# needs kernels/support: lanes, operands

from libc.stdint cimport int32_t, uint8_t, uint32_t

from micrort.engine.simd.simd cimport *


cdef enum:
    # The rows of an integer step's BIAS.
    BIAS_ROW = 0
    WEIGHT_SUMS_ROW = 1
    WEIGHT_ZEROS_ROW = 2


cdef struct Bounds:
    # Of a rounded result before its zero point is added.
    vec low, high
    ivec zero
    ivec zero_words, low_bytes  # for istore_packed
    ivec high_words             # for iclip_to_bytes, with the last


cdef inline Bounds bounds_of(const Requantization* requantization) noexcept nogil:
    cdef Bounds bounds
    bounds.low = vsplat(requantization.low - requantization.y_zero)
    bounds.high = vsplat(requantization.high - requantization.y_zero)
    bounds.zero = isplat(requantization.y_zero)
    if PACKS_BYTES:
        bounds.zero_words = isplat(requantization.y_zero * 0x10001)
        bounds.low_bytes = isplat(<uint32_t>min(requantization.low, requantization.high) * 0x1010101U)
    if ARM_BYTES:
        bounds.high_words = isplat(requantization.high * 0x10001)
    return bounds


cdef inline ivec padding_bytes(const Job* job) noexcept nogil:
    """Return the input's zero point in every byte."""
    return isplat(<int32_t>(job.step.options.conv.requantization.x_zero * 0x1010101U))


cdef inline ivec round_and_clip(vec value, const Bounds* bounds) noexcept nogil:
    return iadd(ifrom_floats(vmin(vmax(value, bounds.low), bounds.high)), bounds.zero)


cdef inline void round_abreast(const vec* values, const Bounds* bounds, ivec* rounded, int vecs) noexcept nogil:
    cdef int v
    for v in range(vecs):
        rounded[v] = iround_plus(values[v], bounds.zero)
    if vecs == 4:
        keep_abreast(rounded)


cdef inline void store_clipped(char* y, const ivec* rounded, const Bounds* bounds, int vecs, int count) noexcept nogil:
    istore_some_bytes(y, iclip_to_bytes(rounded, vecs, bounds.low_bytes, bounds.high_words), count)


cdef inline void store_rounded(uint8_t* y, const vec* values, const Bounds* bounds, int vecs, int count) noexcept nogil:
    """Round, clip and store at most four vectors. Pass a constant `vecs`. `count` may fall short if PACKS_BYTES."""
    cdef ivec rounded[4]
    cdef int v
    if ARM_BYTES:
        round_abreast(values, bounds, rounded, vecs)
        store_clipped(<char*>y, rounded, bounds, vecs, count)
        return
    if PACKS_BYTES:
        for v in range(vecs):
            rounded[v] = ifrom_floats(vmin(bounds.high, values[v]))
        istore_packed(y, rounded, vecs, count, bounds.zero_words, bounds.low_bytes)
        return
    for v in range(vecs // 2):
        istore_byte_pair(y + 2 * v * LANES, round_and_clip(values[2 * v], bounds),
                         round_and_clip(values[2 * v + 1], bounds))
    if vecs % 2:
        istore_bytes(y + (vecs - 1) * LANES, round_and_clip(values[vecs - 1], bounds))


cdef inline void store_requantized(uint8_t* y, const ivec* sums, const vec* scale, const Bounds* bounds,
                                   int vecs, int count) noexcept nogil:
    cdef vec values[4]
    cdef int v
    for v in range(vecs):
        values[v] = vmul(vfrom_ints(sums[v]), scale[v])
    store_rounded(y, values, bounds, vecs, count)


cdef inline void scale_and_round(ivec* sums, const vec* scale, const Bounds* bounds, int vecs) noexcept nogil:
    """Do the first half of store_requantized on Arm, in place. Several pixels can then share their waits."""
    cdef vec values[4]
    cdef int v
    for v in range(vecs):
        values[v] = vmul(vfrom_ints(sums[v]), scale[v])
    round_abreast(values, bounds, sums, vecs)


cdef inline ivec dealt_bytes(const ivec* sums, const vec* scale, const Bounds* bounds, int vecs,
                             bint only_saturates) noexcept nogil:
    """Requantize up to four vectors on x86, to bytes in dealt order. The last argument is the job's."""
    cdef ivec rounded[4]
    cdef vec value
    cdef int v
    for v in range(vecs):
        value = vmul(vfrom_ints(sums[v]), scale[v])
        rounded[v] = ifrom_floats(value if only_saturates else vmin(bounds.high, value))
    if only_saturates:
        return ipack_saturated(rounded, vecs)
    return ipack_dealt(rounded, vecs, bounds.zero_words, bounds.low_bytes)


cdef inline bint only_saturates(const Job* job) noexcept nogil:
    """Return whether packing is all the clipping that a result needs, as after most ReLUs.

    It then has no zero point and no bounds, and its scales are so small that no sum times one overflows an int32.
    """
    cdef const Requantization* requantization = &job.step.options.conv.requantization
    cdef const Tensor* scales = &job.step.operands[<int>EPILOGUE]
    cdef Py_ssize_t c
    if scales.space != S_TABLES or requantization.y_zero or requantization.low or requantization.high != 255:
        return False
    for c in range(size_of(job, Y, 3)):
        if not 0 <= (<const float*>(job.tables + scales.offset))[c] <= 0.5:
            return False
    return True


cdef inline ivec channel_values(const Job* job, const Task* task, int row, Py_ssize_t c) noexcept nogil:
    """Load one of the rows of BIAS, from channel `c` on."""
    cdef Py_ssize_t channels = size_of(job, Y, 3)
    return ifrom_bits(load_some(<const float*>task.data[BIAS] + row * channels + c, channels - c))


cdef inline ivec starting_sums(const Job* job, const Task* task, Py_ssize_t c) noexcept nogil:
    """Return the bias, plus what makes up for multiplying the inputs with their zero point still in them."""
    cdef ivec offset = isplat(INPUT_OFFSET - job.step.options.conv.requantization.x_zero)
    return iadd(channel_values(job, task, BIAS_ROW, c), imul(channel_values(job, task, WEIGHT_SUMS_ROW, c), offset))


cdef inline vec scales_of(const Job* job, const Task* task, Py_ssize_t c) noexcept nogil:
    return load_or_zero(<const float*>task.data[EPILOGUE], c, size_of(job, Y, 3) - c)


cdef inline void load_starting_sums(const Job* job, const Task* task, Py_ssize_t c, ivec* y, int vecs) noexcept nogil:
    """Load starting_sums for vectors that are known to be whole."""
    cdef const int32_t* bias = <const int32_t*>task.data[BIAS] + c
    cdef const int32_t* weight_sums = bias + WEIGHT_SUMS_ROW * size_of(job, Y, 3)
    cdef ivec offset = isplat(INPUT_OFFSET - job.step.options.conv.requantization.x_zero)
    cdef int v
    for v in range(vecs):
        y[v] = iadd(iload(bias + v * LANES), imul(iload(weight_sums + v * LANES), offset))


cdef inline void load_scales(const Task* task, Py_ssize_t c, vec* y, int vecs) noexcept nogil:
    cdef const float* scales = <const float*>task.data[EPILOGUE] + c
    cdef int v
    for v in range(vecs):
        y[v] = vload(scales + v * LANES)


cdef outlined store_sums(const Job* job, const Task* task, const int32_t* sums, Py_ssize_t stride, char* y,
                         Py_ssize_t pixels, Span channels) noexcept nogil:
    """Store sums the plain way, for any channels and either type. Each pixel's sums are padded to whole vectors."""
    cdef Bounds bounds = bounds_of(&job.step.options.conv.requantization)
    cdef Py_ssize_t y_stride = stride_of(job, Y, 2), width = channels.stop - channels.start, c = 0, pixel, i
    cdef uint8_t tail[LANES]
    cdef vec scale
    if type_of(job, Y) == T_INT32:
        for pixel in range(pixels):
            copy_floats(<const float*>sums + pixel * stride, <float*>y + pixel * y_stride, width)
        return
    while c < width:
        scale = scales_of(job, task, channels.start + c)
        for pixel in range(pixels):
            istore_bytes(<uint8_t*>y + pixel * y_stride + c if c + LANES <= width else tail,
                         round_and_clip(vmul(vfrom_ints(iload(sums + pixel * stride + c)), scale), &bounds))
            for i in range(width - c if c + LANES > width else 0):
                y[pixel * y_stride + c + i] = tail[i]
        c += LANES
