# Quantized depthwise convolution on x86, for any window and any number of channels.
#
# A block of channels is staged with its padding, a band of rows at a time. Each tap is then a load at a fixed offset,
# and four taps, or two without VNNI, are unpacked for one dot product. A vector holds several pixels if they are small.
# So that those lie side by side, each phase of the stride has a plane of its own.
#
# Scratch holds the block's weights, the offsets of the taps, and the planes [phases][rows][columns][channels].

# needs core: elements, jobs, limits, sizes, steps
# needs kernels/support: lanes, operands, windows
# needs kernels/gemm: requantize
# needs kernels/conv: byte_staging, direct, geometry
# needs kernels/quantized: sliding_depthwise

from libc.stdint cimport int8_t, int32_t, uint32_t

from micrort.engine.simd.simd cimport *


cdef enum:
    DOTTED_TAPS = 2 + 2 * QUICK_DOTS
    THREE_BY_THREE_DOTS = 8 // DOTTED_TAPS + 1
    MAX_PHASES = 4


cdef struct GatheredBlock:
    ivec start[QUAD]  # These and the weights are in dealt order.
    vec scale[QUAD]
    ivec* weights     # QUAD for each dot product
    int32_t* taps
    char* planes
    Span channels
    Py_ssize_t width  # the number of those
    Py_ssize_t fold   # the pixels in a vector
    Py_ssize_t down, plane_bytes


cdef inline Py_ssize_t dots_per_sum(const Job* job) noexcept nogil:
    return ceil_div(conv_taps(job), DOTTED_TAPS)


cdef inline Py_ssize_t gathered_table_bytes(const Job* job) noexcept nogil:
    return round_up(dots_per_sum(job) * (QUAD * sizeof(ivec) + DOTTED_TAPS * sizeof(int32_t)), ALIGNMENT)


cdef inline Py_ssize_t plane_columns(const Job* job) noexcept nogil:
    cdef const Window* window = &job.step.options.conv.window
    return ceil_div(window_extent(window, 1, size_of(job, Y, 2)), window.stride[1])


cdef inline Py_ssize_t plane_bytes(const Job* job, Py_ssize_t width) noexcept nogil:
    """Return the size of a plane, with room for the last vector to overhang."""
    cdef Py_ssize_t rows = window_extent(&job.step.options.conv.window, 0, job.block_rows)
    return round_up(rows * plane_columns(job) * width, QUAD_BLOCK) + QUAD_BLOCK


cdef inline ivec channel_numbers(const GatheredBlock* block, int v) noexcept nogil:
    """Return the channel of each byte in a quarter of a vector."""
    cdef ivec bytes = iadd(ilane_numbers(), isplat(v * LANES))
    cdef ivec pixels = ishift_right(imul(bytes, isplat(0xFFFFU // <uint32_t>block.width + 1)), 16)
    return isub(bytes, imul(pixels, isplat(block.width)))


cdef inline void load_for_each_pixel(const GatheredBlock* block, const ivec* channels, const float* values,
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


cdef outlined pack_gathered_block(const Job* job, const Task* task, GatheredBlock* block) noexcept nogil:
    cdef Py_ssize_t c = block.channels.start, taps = conv_taps(job), dot, tap, v
    cdef const float* w = weights_of(job, task) + c
    cdef ivec channels[QUAD]
    cdef ivec start[QUAD]
    cdef ivec values[QUAD]
    cdef ivec bytes[QUAD]
    cdef ivec* weights = block.weights
    cdef int i
    for i in range(QUAD if WIDE and block.fold > 1 else 0):
        channels[i] = channel_numbers(block, i)
    for v in range(ceil_div(block.width, LANES)):
        start[v] = starting_sums(job, task, c + v * LANES)
    load_for_each_pixel(block, channels, <const float*>start, values)
    deal_channels(values, block.start)
    load_for_each_pixel(block, channels, <const float*>task.data[EPILOGUE] + c, values)
    deal_channels(values, block.scale)
    for dot in range(dots_per_sum(job)):
        bytes[0] = bytes[1] = bytes[2] = bytes[3] = isplat(0)
        for tap in range(min(taps - dot * DOTTED_TAPS, DOTTED_TAPS)):
            if block.width == QUAD_BLOCK:
                bytes[tap] = iload_as_int8(w, QUAD)
            else:
                load_for_each_pixel(block, channels, w, values)
                bytes[tap] = iload_as_int8(<const float*>values, QUAD)
            w += size_of(job, Y, 3)
        iunpack_dealt(bytes[0], bytes[1], bytes[2], bytes[3], weights)
        for i in range(0 if QUICK_DOTS else QUAD):
            weights[i] = pwiden_weights(<const int8_t*>(weights + i), 0)
        weights += QUAD


cdef inline void list_gathered_taps(const Job* job, GatheredBlock* block) noexcept nogil:
    """List the offsets. Those that only fill up the last dot product have weights of zero."""
    cdef const Window* window = &job.step.options.conv.window
    cdef Py_ssize_t height = window.size[0], width = window.size[1], ky, kx, offset
    cdef uint32_t stride = window.stride[1], column = 0
    for kx in range(conv_taps(job), dots_per_sum(job) * DOTTED_TAPS):
        block.taps[kx] = 0
    for kx in range(width):
        offset = column * block.width
        if stride > 1:
            offset = column % stride * block.plane_bytes + column // stride * block.width
        for ky in range(height):
            block.taps[ky * width + kx] = offset + ky * window.dilation[0] * block.down
        column += window.dilation[1]


cdef inline void add_gathered_taps(ivec* sums, const char** x, const ivec* weights, int count) noexcept nogil:
    """Add one dot product, of which so many taps count. Pass a constant."""
    cdef ivec bytes[QUAD]
    cdef ivec unpacked[QUAD]
    cdef int i
    for i in range(QUAD):
        bytes[i] = iown(iload(<const int32_t*>x[i])) if i < count else bytes[0]
    if QUICK_DOTS:
        iunpack_dealt(bytes[0], bytes[1], bytes[2], bytes[3], unpacked)
    else:
        punpack_dealt(bytes[0], bytes[1], unpacked)
    for i in range(QUAD):
        sums[i] = idot(sums[i], unpacked[i], weights[i]) if QUICK_DOTS else pdot(sums[i], unpacked[i], weights[i])


cdef inline void add_any_window(ivec* sums, const char* x, const int32_t* taps, const ivec* weights,
                                Py_ssize_t dots) noexcept nogil:
    cdef const int32_t* stop = taps + dots * DOTTED_TAPS
    cdef const char* places[QUAD]
    cdef int i
    while taps < stop:
        for i in range(DOTTED_TAPS):
            places[i] = x + taps[i]
        add_gathered_taps(sums, places, weights, DOTTED_TAPS)
        taps, weights = taps + DOTTED_TAPS, weights + QUAD


cdef inline void add_three_by_three(ivec* sums, const char* x, Py_ssize_t down, const Py_ssize_t* across,
                                    const ivec* weights) noexcept nogil:
    cdef const char* places[9]
    cdef int i
    for i in range(9):
        places[i] = places[i - i % 3] + across[i % 3] if i % 3 else <const char*>afresh(x + i // 3 * down)
    for i in range(THREE_BY_THREE_DOTS):
        add_gathered_taps(sums, places + i * DOTTED_TAPS, weights + i * QUAD, min(9 - i * DOTTED_TAPS, DOTTED_TAPS))


cdef inline void gather_band(const Job* job, const Task* task, const GatheredBlock* block, Span rows,
                             bint is_three_by_three) noexcept nogil:
    """Compute the rows of a band that is staged. Pass a constant: the weights of that window may stay in registers."""
    cdef Bounds bounds = bounds_of(&job.step.options.conv.requantization)
    cdef GatheredBlock own = block[0]
    cdef Py_ssize_t count = block.fold * block.width, y_step = block.fold * stride_of(job, Y, 2)
    cdef Py_ssize_t row_bytes = size_of(job, Y, 2) * block.width, dots = dots_per_sum(job), down = 0, row, left
    cdef Py_ssize_t row_step = job.step.options.conv.window.stride[0] * block.down
    cdef bint saturates = job.only_saturates
    cdef const char* first_x = block.planes
    cdef RowFinder y_rows = rows_from(job, task, Y, rows.start, block.channels.start)
    cdef Py_ssize_t across[3]
    cdef ivec weights[THREE_BY_THREE_DOTS * QUAD]
    cdef ivec sums[QUAD]
    cdef ivec bytes
    cdef const char* x
    cdef char* y
    cdef int v
    if is_three_by_three:
        across[1], across[2], down = block.taps[1], block.taps[2], block.taps[3]
        for v in range(THREE_BY_THREE_DOTS * QUAD if WIDE else 0):
            weights[v] = block.weights[v]
    for row in range(rows.start, rows.stop):
        x, y, left = first_x, find_row(&y_rows, row), row_bytes
        while left > 0:
            for v in range(QUAD):
                sums[v] = own.start[v]
            if is_three_by_three:
                add_three_by_three(sums, x, down, across, &weights[0] if WIDE else own.weights)
            else:
                add_any_window(sums, x, own.taps, own.weights, dots)
            if saturates:
                bytes = dealt_bytes(sums, own.scale, &bounds, QUAD, True)
            else:
                bytes = dealt_bytes(sums, own.scale, &bounds, QUAD, False)
            if left >= count:
                istore_some_bytes(y, bytes, count)
            else:
                istore_some_bytes(y, bytes, left)
            x, y, left = x + count, y + y_step, left - count
        first_x += row_step


cdef outlined gather_block(const Job* job, const Task* task, const GatheredBlock* block) noexcept nogil:
    cdef const Window* window = &job.step.options.conv.window
    cdef Span columns = window_span(window, 1, 0, size_of(job, Y, 2)), rows = Span(0, task.rows.start)
    cdef Py_ssize_t phase
    while rows.stop < task.rows.stop:
        rows = Span(rows.stop, min(rows.stop + job.block_rows, task.rows.stop))
        for phase in range(window.stride[1]):
            stage_bytes(job, task, block.planes + phase * block.plane_bytes, block.down,
                        window_span(window, 0, rows.start, rows.stop - rows.start),
                        Span(columns.start + phase, columns.stop), window.stride[1], block.channels)
        if window.size[0] == window.size[1] == 3: gather_band(job, task, block, rows, True)
        else: gather_band(job, task, block, rows, False)


cdef void gathered_depthwise(const Job* job, const Task* task) noexcept nogil:
    cdef GatheredBlock block
    cdef Task part
    block.weights, block.channels.stop = <ivec*>task.scratch, task.columns.start
    block.taps = <int32_t*>(block.weights + dots_per_sum(job) * QUAD)
    block.planes = task.scratch + gathered_table_bytes(job)
    while block.channels.stop < task.columns.stop:
        block.channels = Span(block.channels.stop, min(block.channels.stop + QUAD_BLOCK, task.columns.stop))
        if not weights_fit_bytes(job, task, block.channels):
            part = task[0]
            part.columns = block.channels
            job.delegate(job, &part)
            continue
        block.width = block.channels.stop - block.channels.start
        block.fold = QUAD_BLOCK // block.width if block.width == stride_of(job, Y, 2) else 1
        block.down, block.plane_bytes = plane_columns(job) * block.width, plane_bytes(job, block.width)
        pack_gathered_block(job, task, &block)
        list_gathered_taps(job, &block)
        gather_block(job, task, &block)


cdef bint suits_gathered_depthwise(const Job* job) noexcept nogil:
    """Return whether this kernel suits the job. Its planes hold all that the windows span, padding included."""
    cdef const Window* window = &job.step.options.conv.window
    cdef Py_ssize_t height = window_extent(window, 0, size_of(job, Y, 1))
    cdef Py_ssize_t width = window_extent(window, 1, size_of(job, Y, 2))
    return (type_of(job, Y) == T_UINT8
            and max(window.stride[0], window.stride[1]) <= MAX_PHASES
            and height <= 2 * size_of(job, X, 1) + PANEL
            and width <= 2 * size_of(job, X, 2) + PANEL
            and <double>window_extent(window, 0, 1) * width < 1e6)


cdef void prepare_gathered_depthwise(Job* job) noexcept nogil:
    """Give this kernel to a job that is prepared as an integer depthwise. A band repeats at most half of its rows."""
    cdef const Window* window = &job.step.options.conv.window
    cdef Py_ssize_t width = min(size_of(job, Y, 3), QUAD_BLOCK), extent = window_extent(window, 0, 1)
    cdef Py_ssize_t fitting = L1_BYTES // 2 // (window.stride[1] * plane_columns(job) * width)
    job.block_rows = min(max(fitting - extent, extent - 1) // window.stride[0] + 1, size_of(job, Y, 1))
    job.kernel, job.columns.grain = gathered_depthwise, QUAD_BLOCK
    job.scratch_bytes = max(job.scratch_bytes, gathered_table_bytes(job) + window.stride[1] * plane_bytes(job, width))
