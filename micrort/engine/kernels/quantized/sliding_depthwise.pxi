# Quantized depthwise convolution with a window of three columns, from bytes to bytes without leaving the registers.
#
# A quad is one channel of a column of the window. Each column of X is unpacked once, and added to the sums of the two
# or three pixels whose windows hold it. Channels stay in the order that unpacking deals them in, which packing undoes.

# needs core: elements, jobs, limits, steps
# needs kernels/support: operands
# needs kernels/gemm: requantize

from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcpy

from micrort.engine.simd.simd cimport *


cdef enum:
    QUAD_BLOCK = QUAD * LANES  # channels, whose bytes fill a vector
    SIDE = 3


cdef struct SlidingBlock:
    # The parameters of a block of channels, in dealt order.
    ivec weights[SIDE][QUAD]  # for each column
    ivec start[QUAD]
    vec scale[QUAD]
    bint only_saturates  # the job's


cdef struct SlidingRows:
    # The rows of X under the window. One that is padding has a step of zero.
    const char* x[SIDE]
    Py_ssize_t steps[SIDE]
    Py_ssize_t column, width
    ivec padding


cdef bint weights_fit_bytes(const Job* job, const Task* task, Span channels) noexcept nogil:
    """Return whether these channels have no zero points. With those taken off, weights may need nine bits."""
    cdef vec total = vsplat(0)
    cdef Py_ssize_t c = channels.start
    while c < channels.stop:
        total, c = vadd(total, vabs(vfrom_ints(channel_values(job, task, WEIGHT_ZEROS_ROW, c)))), c + LANES
    return vsum(total) == 0


cdef inline void deal_channels(const void* x, void* y) noexcept nogil:
    """Copy a number of four bytes for each channel of a block, into dealt order."""
    cdef ivec ordered[QUAD]
    cdef int hands = LANES // 4, i
    if WIDE:
        for i in range(QUAD):
            ordered[i] = iload(<const int32_t*>x + i * LANES)
        ideal_out(ordered, <ivec*>y)
        return
    for i in range(LANES):
        memcpy(<int32_t*>y + 4 * (i % QUAD * hands + i // QUAD), <const int32_t*>x + 4 * i, 4 * sizeof(int32_t))


cdef void pack_sliding_block(const Job* job, const Task* task, Py_ssize_t c, SlidingBlock* block) noexcept nogil:
    cdef const float* w = weights_of(job, task) + c
    cdef ivec taps[SIDE]
    cdef ivec start[QUAD]
    cdef int v, ky, kx
    for v in range(QUAD):
        start[v] = starting_sums(job, task, c + v * LANES)
    deal_channels(start, block.start)
    deal_channels(<const float*>task.data[EPILOGUE] + c, block.scale)
    for kx in range(SIDE):
        for ky in range(SIDE):
            taps[ky] = isplat(0)
            if ky < job.step.options.conv.window.size[0]:
                taps[ky] = iload_as_int8(w + (ky * SIDE + kx) * size_of(job, Y, 3), QUAD)
        iunpack_dealt(taps[0], taps[1], taps[2], isplat(0), block.weights[kx])


cdef inline void fetch_sliding_block(const Job* job, const Task* task, Py_ssize_t c) noexcept nogil:
    """Fetch a block's weights. On a small map, waiting for them would take as long as using them."""
    cdef const float* w = weights_of(job, task) + c
    cdef int tap, v
    for tap in range(job.step.options.conv.window.size[0] * SIDE):
        for v in range(QUAD):
            prefetch(w + v * LANES)
        w += size_of(job, Y, 3)


cdef inline void take_column(SlidingRows* rows, ivec* quads) noexcept nogil:
    cdef ivec bytes[SIDE]
    cdef int i
    if <size_t>rows.column < <size_t>rows.width:
        for i in range(SIDE):
            bytes[i] = iload(<const int32_t*>rows.x[i])
            if INPUT_OFFSET:
                bytes[i] = ixor(bytes[i], isplat_byte(INPUT_OFFSET))
            rows.x[i] += rows.steps[i]
        iunpack_dealt(bytes[0], bytes[1], bytes[2], bytes[2], quads)
    else:
        for i in range(QUAD):
            quads[i] = ixor(rows.padding, isplat_byte(INPUT_OFFSET)) if INPUT_OFFSET else rows.padding
    rows.column += 1


cdef inline void add_column(ivec* sums, const ivec* before, const ivec* quads, const ivec* weights) noexcept nogil:
    cdef int v
    for v in range(QUAD):
        sums[v] = idot(before[v], quads[v], weights[v])


cdef inline void finish_pixel(const SlidingBlock* block, const SlidingBlock* packed, const Bounds* bounds,
                              const ivec* quads, ivec* sums, ivec* next_sums, char* y) noexcept nogil:
    """Add a pixel's last column and store it. Its sums then start again, for the pixel whose first column that is.

    At stride 1, that is also the middle column of `next_sums`.
    """
    cdef ivec whole[QUAD]
    cdef int v
    packed = <const SlidingBlock*>afresh(packed)
    if ARM_BYTES:
        add_column(sums, sums, quads, block.weights[2])
        if next_sums:
            add_column(next_sums, next_sums, quads, block.weights[1])
        store_requantized(<uint8_t*>y, sums, packed.scale, bounds, QUAD, QUAD_BLOCK)
        add_column(sums, packed.start, quads, block.weights[0])
        return
    for v in range(QUAD):  # A quad at a time, for the sets that must split it first.
        whole[v] = idot(sums[v], quads[v], block.weights[2][v])
        if next_sums:
            next_sums[v] = idot(next_sums[v], quads[v], block.weights[1][v])
        sums[v] = idot(packed.start[v], quads[v], block.weights[0][v])
    if packed.only_saturates:
        istore(<int32_t*>y, dealt_bytes(whole, packed.scale, bounds, QUAD, True))
    else:
        istore(<int32_t*>y, dealt_bytes(whole, packed.scale, bounds, QUAD, False))


cdef inline void slide_in_place(const Job* job, const SlidingBlock* block, const SlidingBlock* packed,
                                const Bounds* bounds, SlidingRows* rows, char* y, int stride) noexcept nogil:
    """Compute one row. Pass a constant stride. Two sets of sums take turns, so that none is copied."""
    cdef Py_ssize_t y_stride = stride_of(job, Y, 2), left = size_of(job, Y, 2)
    cdef ivec quads[QUAD]
    cdef ivec even[QUAD]
    cdef ivec odd[QUAD]
    take_column(rows, quads)
    add_column(even, (<const SlidingBlock*>afresh(packed)).start, quads, block.weights[0])
    if stride == 1:
        take_column(rows, quads)
        add_column(even, even, quads, block.weights[1])
        add_column(odd, (<const SlidingBlock*>afresh(packed)).start, quads, block.weights[0])
    while left and stride == 1:
        take_column(rows, quads)
        finish_pixel(block, packed, bounds, quads, even, odd, y)
        if left == 1:
            return
        take_column(rows, quads)
        finish_pixel(block, packed, bounds, quads, odd, even, y + y_stride)
        y, left = y + 2 * y_stride, left - 2
    while left:
        take_column(rows, quads)
        add_column(even, even, quads, block.weights[1])
        take_column(rows, quads)
        finish_pixel(block, packed, bounds, quads, even, NULL, y)
        y, left = y + y_stride, left - 1


cdef void slide_block(const Job* job, const Task* task, Py_ssize_t c, const SlidingBlock* packed) noexcept nogil:
    cdef const Window* window = &job.step.options.conv.window
    cdef SlidingBlock block = packed[0]  # No store can change a copy, so it may stay in registers.
    cdef Bounds bounds = bounds_of(&job.step.options.conv.requantization)
    cdef ivec padding = padding_bytes(job)
    cdef Py_ssize_t first = max(-window.before[1], 0) * stride_of(job, X, 2) + c, row, source
    cdef Py_ssize_t top = task.rows.start * window.stride[0] - window.before[0]
    cdef RowFinder x_rows = rows_from(job, task, X, max(top, 0), first)
    cdef RowFinder y_rows = rows_from(job, task, Y, task.rows.start, c)
    cdef size_t heights[SIDE]  # of X, or 0 for a row that the window lacks
    cdef SlidingRows rows
    cdef char* y
    cdef int i
    rows.width, rows.padding = size_of(job, X, 2), padding
    for i in range(SIDE):
        heights[i] = size_of(job, X, 1) if i < window.size[0] else 0
    for row in range(task.rows.start, task.rows.stop):
        for i in range(SIDE):
            source = top + <Py_ssize_t>i * window.dilation[0]
            rows.x[i], rows.steps[i] = <const char*>&padding, 0
            if <size_t>source < heights[i]:
                rows.x[i], rows.steps[i] = find_row(&x_rows, source), stride_of(job, X, 2)
        rows.column, y, top = -window.before[1], find_row(&y_rows, row), top + window.stride[0]
        if window.stride[1] == 1: slide_in_place(job, &block, packed, &bounds, &rows, y, 1)
        else: slide_in_place(job, &block, packed, &bounds, &rows, y, 2)


cdef void sliding_depthwise(const Job* job, const Task* task) noexcept nogil:
    """Compute the task's channels in whole blocks, of which the last overlaps its neighbour."""
    cdef Py_ssize_t c = task.columns.start
    cdef SlidingBlock block
    block.only_saturates = job.only_saturates
    if task.columns.stop - c < QUAD_BLOCK or not weights_fit_bytes(job, task, task.columns):
        job.delegate(job, task)
        return
    while c < task.columns.stop:
        c = min(c, task.columns.stop - QUAD_BLOCK)
        pack_sliding_block(job, task, c, &block)
        if WIDE and c + QUAD_BLOCK < task.columns.stop:
            fetch_sliding_block(job, task, c + QUAD_BLOCK)
        slide_block(job, task, c, &block)
        c += QUAD_BLOCK


cdef bint suits_sliding_depthwise(const Job* job) noexcept nogil:
    cdef const Window* window = &job.step.options.conv.window
    return (type_of(job, Y) == T_UINT8
            and size_of(job, Y, 3) >= QUAD_BLOCK
            and window.size[0] <= SIDE == window.size[1]
            and window.stride[1] <= 2
            and window.dilation[1] == 1)


cdef void prepare_sliding_depthwise(Job* job) noexcept nogil:
    """Give this kernel to a job that is prepared as an integer depthwise."""
    job.kernel, job.columns.grain = sliding_depthwise, QUAD_BLOCK
