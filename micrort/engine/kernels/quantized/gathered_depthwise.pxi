# Quantized depthwise convolution on x86, for any window and any number of channels.
#
# A block of channels is staged with its padding, a band of rows at a time. Each tap is then a load at a fixed offset,
# and four taps, or two without VNNI, are unpacked for one dot product. A vector holds several pixels if they are small.
# So that those lie side by side, each phase of the stride has a plane of its own.
#
# Scratch holds the block's weights, the offsets of the taps, and the planes [phases][rows][columns][channels].

# needs core: elements, jobs, limits, sizes, steps
# needs kernels/support: operands, windows
# needs kernels/gemm: requantize
# needs kernels/conv: byte_staging, direct, geometry
# needs kernels/quantized: depthwise_blocks, sliding_depthwise

from libc.stdint cimport int32_t, uint32_t

from micrort.engine.simd.simd cimport *


cdef enum:
    DOTTED_TAPS = 2 + 2 * QUICK_DOTS
    THREE_BY_THREE_DOTS = 8 // DOTTED_TAPS + 1
    MAX_PHASES = 4


cdef struct Planes:
    char* data
    int32_t* taps  # offsets in that
    Py_ssize_t down, size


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


cdef inline void list_gathered_taps(const Job* job, Py_ssize_t channels, const Planes* planes) noexcept nogil:
    """List the offsets. Those that only fill up the last dot product have weights of zero."""
    cdef const Window* window = &job.step.options.conv.window
    cdef Py_ssize_t height = window.size[0], width = window.size[1], ky, kx, offset
    cdef uint32_t stride = window.stride[1], column = 0
    for kx in range(conv_taps(job), dots_per_sum(job) * DOTTED_TAPS):
        planes.taps[kx] = 0
    for kx in range(width):
        offset = column * channels
        if stride > 1:
            offset = column % stride * planes.size + column // stride * channels
        for ky in range(height):
            planes.taps[ky * width + kx] = offset + ky * window.dilation[0] * planes.down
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


cdef inline Span dots_inside(const Job* job, Py_ssize_t row) noexcept nogil:
    """Return the dot products of a row of Y that meet more than the padding above and below X."""
    cdef const Window* window = &job.step.options.conv.window
    cdef Span rows = Span(0, window.size[0])
    if window.size[0] > SIDE:
        rows = taps_inside(window, 0, row * window.stride[0] - window.before[0], size_of(job, X, 1))
    if rows.start >= rows.stop:
        return Span(0, 0)
    return Span(rows.start * window.size[1] // DOTTED_TAPS, ceil_div(rows.stop * window.size[1], DOTTED_TAPS))


cdef inline void add_any_window(ivec* sums, const char* x, const int32_t* taps, const ivec* weights,
                                Span dots) noexcept nogil:
    cdef const int32_t* stop = taps + dots.stop * DOTTED_TAPS
    cdef const char* places[QUAD]
    cdef int i
    taps, weights = taps + dots.start * DOTTED_TAPS, weights + dots.start * QUAD
    while taps < stop:
        for i in range(DOTTED_TAPS):
            places[i] = x + taps[i]
        add_gathered_taps(sums, places, weights, DOTTED_TAPS)
        taps, weights = taps + DOTTED_TAPS, weights + QUAD


cdef outlined add_padding(const Job* job, ivec* sums, const ivec* weights, Span dots) noexcept nogil:
    """Add all the dot products but these, which come to the same for every pixel of a row."""
    cdef ivec padding = padding_bytes(job)
    cdef const char* places[QUAD]
    cdef Py_ssize_t dot
    places[0] = places[1] = places[2] = places[3] = <const char*>&padding
    for dot in range(dots_per_sum(job)):
        if not dots.start <= dot < dots.stop:
            add_gathered_taps(sums, places, weights + dot * QUAD, 1)


cdef inline void add_three_by_three(ivec* sums, const char* x, Py_ssize_t down, const Py_ssize_t* across,
                                    const ivec* weights) noexcept nogil:
    cdef const char* places[9]
    cdef int i
    for i in range(9):
        places[i] = places[i - i % 3] + across[i % 3] if i % 3 else <const char*>afresh(x + i // 3 * down)
    for i in range(THREE_BY_THREE_DOTS):
        add_gathered_taps(sums, places + i * DOTTED_TAPS, weights + i * QUAD, min(9 - i * DOTTED_TAPS, DOTTED_TAPS))


cdef inline void gather_band(const Job* job, const Task* task, const DepthwiseBlock* block, const Planes* planes,
                             Span rows, bint is_three_by_three) noexcept nogil:
    """Compute the rows of a band that is staged. Pass a constant: the weights of that window may stay in registers."""
    cdef Bounds bounds = bounds_of(&job.step.options.conv.requantization)
    cdef DepthwiseBlock own = block[0]
    cdef Py_ssize_t count = block.fold * block.width, y_step = block.fold * stride_of(job, Y, 2)
    cdef Py_ssize_t row_bytes = size_of(job, Y, 2) * block.width, dots = dots_per_sum(job), down = 0, row, left
    cdef Py_ssize_t row_step = job.step.options.conv.window.stride[0] * planes.down
    cdef bint saturates = job.only_saturates
    cdef const char* first_x = planes.data
    cdef RowFinder y_rows = rows_from(job, task, Y, rows.start, block.channels.start)
    cdef Py_ssize_t across[3]
    cdef ivec weights[THREE_BY_THREE_DOTS * QUAD]
    cdef ivec start[QUAD]
    cdef ivec sums[QUAD]
    cdef Span inside
    cdef ivec bytes
    cdef const char* x
    cdef char* y
    cdef int v
    if is_three_by_three:
        across[1], across[2], down = planes.taps[1], planes.taps[2], planes.taps[3]
        for v in range(THREE_BY_THREE_DOTS * QUAD if WIDE else 0):
            weights[v] = block.weights[v]
    for row in range(rows.start, rows.stop):
        x, y, left = first_x, find_row(&y_rows, row), row_bytes
        if not is_three_by_three:
            for v in range(QUAD):
                start[v] = own.start[v]
            inside = dots_inside(job, row)
            if inside.stop - inside.start < dots:
                add_padding(job, start, own.weights, inside)
        while left > 0:
            for v in range(QUAD):
                sums[v] = own.start[v] if is_three_by_three else start[v]
            if is_three_by_three:
                add_three_by_three(sums, x, down, across, &weights[0] if WIDE else own.weights)
            else:
                add_any_window(sums, x, planes.taps, own.weights, inside)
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


cdef outlined gather_block(const Job* job, const Task* task, const DepthwiseBlock* block,
                           const Planes* planes) noexcept nogil:
    cdef const Window* window = &job.step.options.conv.window
    cdef Span columns = window_span(window, 1, 0, size_of(job, Y, 2)), rows = Span(0, task.rows.start)
    cdef Py_ssize_t phase
    while rows.stop < task.rows.stop:
        rows = Span(rows.stop, min(rows.stop + job.block_rows, task.rows.stop))
        for phase in range(window.stride[1]):
            stage_bytes(job, task, planes.data + phase * planes.size, planes.down,
                        window_span(window, 0, rows.start, rows.stop - rows.start),
                        Span(columns.start + phase, columns.stop), window.stride[1], block.channels)
        if window.size[0] == window.size[1] == 3: gather_band(job, task, block, planes, rows, True)
        else: gather_band(job, task, block, planes, rows, False)


cdef void gathered_depthwise(const Job* job, const Task* task) noexcept nogil:
    cdef DepthwiseBlock block
    cdef Planes planes
    block.weights, block.channels.stop = <ivec*>task.scratch, task.columns.start
    planes.data = task.scratch + gathered_table_bytes(job)
    planes.taps = <int32_t*>(block.weights + dots_per_sum(job) * QUAD)
    while take_next_block(job, task, &block, DOTTED_TAPS):
        planes.down, planes.size = plane_columns(job) * block.width, plane_bytes(job, block.width)
        list_gathered_taps(job, block.width, &planes)
        gather_block(job, task, &block, &planes)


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
