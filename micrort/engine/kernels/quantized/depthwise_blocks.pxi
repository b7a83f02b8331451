# A block of a quantized depthwise layer's channels on x86, with its weights packed for dot products.
#
# Its bytes fill at most a vector. Where pixels are small, a vector holds several, and the weights repeat for each.

# needs core: jobs, limits, sizes, steps
# needs kernels/support: lanes, operands
# needs kernels/gemm: requantize
# needs kernels/conv: geometry
# needs kernels/quantized: sliding_depthwise

from libc.stdint cimport int8_t, uint32_t

from micrort.engine.simd.simd cimport *


cdef struct DepthwiseBlock:
    ivec start[QUAD]  # These and the weights are in dealt order.
    vec scale[QUAD]
    ivec* weights     # QUAD for each dot product
    Span channels
    Py_ssize_t width  # the number of those
    Py_ssize_t fold   # the pixels in a vector


cdef inline ivec pixels_of(ivec places, uint32_t width) noexcept nogil:
    """Divide places within a vector by a width."""
    return ishift_right(imul(places, isplat(0xFFFFU // width + 1)), 16)


cdef outlined load_for_each_pixel(const DepthwiseBlock* block, const ivec* channels, const float* values,
                                  ivec* y) noexcept nogil:
    """Load a number for each byte of a vector, given one for each channel of the block."""
    cdef Py_ssize_t width = block.width, pixel
    cdef ivec first, second
    cdef int v
    for v in range(QUAD):
        y[v] = ifrom_bits(load_some(values + v * LANES, width - v * LANES)) if v * LANES < width else isplat(0)
    if WIDE and block.fold > 1:
        first, second = y[0], y[1]
        for v in range(QUAD):
            y[v] = ipick(first, second, channels[v])
    for pixel in range(1, 1 if WIDE else block.fold):
        copy_floats(values, <float*>y + pixel * width, width)


cdef outlined pack_block(const Job* job, const Task* task, DepthwiseBlock* block, int dotted_taps) noexcept nogil:
    cdef Py_ssize_t c = block.channels.start, left = conv_taps(job), tap, v
    cdef const float* w = weights_of(job, task) + c
    cdef const float* scales = <const float*>task.data[EPILOGUE] + c
    cdef ivec channels[QUAD]
    cdef ivec start[QUAD]
    cdef ivec values[QUAD]
    cdef ivec bytes[QUAD]
    cdef ivec* weights = block.weights
    cdef int i
    for i in range(QUAD if WIDE and block.fold > 1 else 0):
        channels[i] = iadd(ilane_numbers(), isplat(i * LANES))
        channels[i] = isub(channels[i], imul(pixels_of(channels[i], block.width), isplat(block.width)))
    if block.width == QUAD_BLOCK:
        load_starting_sums(job, task, c, start, QUAD)
        deal_channels(start, block.start)
        deal_channels(scales, block.scale)
    else:
        for v in range(ceil_div(block.width, LANES)):
            start[v] = starting_sums(job, task, c + v * LANES)
        load_for_each_pixel(block, channels, <const float*>start, values)
        deal_channels(values, block.start)
        load_for_each_pixel(block, channels, scales, values)
        deal_channels(values, block.scale)
    while left > 0:
        bytes[0] = bytes[1] = bytes[2] = bytes[3] = isplat(0)
        for tap in range(min(left, dotted_taps)):
            if block.width == QUAD_BLOCK:
                bytes[tap] = iload_as_int8(w, QUAD)
            else:
                load_for_each_pixel(block, channels, w, values)
                bytes[tap] = iload_as_int8(<const float*>values, QUAD)
            w += size_of(job, Y, 3)
        iunpack_dealt(bytes[0], bytes[1], bytes[2], bytes[3], weights)
        for i in range(0 if QUICK_DOTS else QUAD):
            weights[i] = pwiden_weights(<const int8_t*>(weights + i), 0)
        weights, left = weights + QUAD, left - dotted_taps


cdef inline bint take_next_block(const Job* job, const Task* task, DepthwiseBlock* block,
                                 int dotted_taps) noexcept nogil:
    """Pack the task's next block, if it has one. Any whose weights need nine bits are left to the job's delegate."""
    cdef Task part
    while block.channels.stop < task.columns.stop:
        block.channels = Span(block.channels.stop, min(block.channels.stop + QUAD_BLOCK, task.columns.stop))
        if weights_fit_bytes(job, task, block.channels):
            block.width = block.channels.stop - block.channels.start
            block.fold = QUAD_BLOCK // <uint32_t>block.width if block.width == stride_of(job, Y, 2) else 1
            pack_block(job, task, block, dotted_taps)
            return True
        part = task[0]
        part.columns = block.channels
        job.delegate(job, &part)
    return False
