# Quantized depthwise convolution, for CPUs with a dot product instruction.
#
# For each row of the result, the input rows under the window are interleaved, four to a stack, so that a quad is one
# channel of a column of the window. A 3×3 window is then three dot products.
#
# Scratch holds zero points that stand in for missing rows, and the parameters and stacks of a block of channels.

# needs core: elements, jobs, limits, sizes, steps
# needs kernels/support: lanes, operands, windows
# needs kernels/movement: copy
# needs kernels/gemm: requantize
# needs kernels/quantized: sliding_depthwise

from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memset

from micrort.engine.simd.simd cimport *


cdef enum:
    MAX_ROW_STACKS = 2


cdef struct QuadBlock:
    Span channels
    Py_ssize_t width           # the number of those
    Py_ssize_t fold            # the pixels that go abreast: several, if they are small and have no gaps between them
    int32_t* parameters        # rows of QUAD_BLOCK: starting sums, scales, and weights for each stack and column
    int32_t* stacks
    Py_ssize_t stack_stride, stack_pixels
    Span inside                # the pixels of a stack that are not padding


cdef inline Py_ssize_t row_stacks(const Job* job) noexcept nogil:
    return ceil_div(job.step.options.conv.window.size[0], QUAD)


cdef inline Py_ssize_t quad_parameters(const Job* job) noexcept nogil:
    return 2 + row_stacks(job) * job.step.options.conv.window.size[1]


cdef inline Py_ssize_t stack_pixels(const Job* job) noexcept nogil:
    return window_extent(&job.step.options.conv.window, 1, size_of(job, Y, 2))


cdef inline Py_ssize_t row_stack_stride(const Job* job, Py_ssize_t width) noexcept nogil:
    """Return the quads from one stack to the next, with room for the last vectors to overhang."""
    return round_up(stack_pixels(job) * width, LANES) + QUAD_BLOCK


cdef void pack_quad_parameters(const Job* job, const Task* task, const QuadBlock* block) noexcept nogil:
    cdef const Window* window = &job.step.options.conv.window
    cdef Py_ssize_t height = window.size[0], taps = window.size[1], v, c, stack, kx, ky, i
    cdef const float* w = weights_of(job, task)
    cdef int32_t* parameters
    cdef vec weight
    cdef ivec quad
    for v in range(ceil_div(block.width, LANES)):
        c, parameters = block.channels.start + v * LANES, block.parameters + v * LANES
        for stack in range(row_stacks(job)):
            for kx in range(taps):
                quad = isplat(0)
                for ky in range(min(QUAD * stack + QUAD, height) - 1, QUAD * stack - 1, -1):
                    weight = load_some(w + (ky * taps + kx) * size_of(job, Y, 3) + c, block.channels.stop - c)
                    quad = iadd(imul(quad, isplat(256)), iand(ifrom_floats(weight), isplat(255)))
                istore(parameters + (2 + stack * taps + kx) * QUAD_BLOCK, quad)
        istore(parameters, starting_sums(job, task, c))
        vstore(<float*>parameters + QUAD_BLOCK, scales_of(job, task, c))
    for i in range(1, block.fold):
        copy_grid(Grid(<char*>block.parameters, QUAD_BLOCK, 1),
                  Grid(<char*>(block.parameters + i * block.width), QUAD_BLOCK, 1), quad_parameters(job), block.width)


cdef inline void fill_quads(int32_t* y, const int32_t* stop, ivec quads) noexcept nogil:
    while y < stop:
        istore(y, quads)
        y += LANES


cdef inline void interleave_bytes(const char** rows, int32_t* y, int count) noexcept nogil:
    """Store so many bytes of four rows as quads, in whole vectors."""
    cdef ivec bytes[QUAD]
    cdef ivec quads[QUAD]
    cdef int v
    for v in range(QUAD):
        bytes[v] = dealt(iload_some_bytes(rows[v], count))
    iunpack_dealt(bytes[0], bytes[1], bytes[2], bytes[3], quads)
    for v in range(QUAD):
        if v == 0 or v * LANES < count:
            istore(y + v * LANES, quads[v])


cdef inline void interleave_rows(const Job* job, const Task* task, const QuadBlock* block, Py_ssize_t top,
                                 Py_ssize_t count, int32_t* stack) noexcept nogil:
    """Interleave up to four of the window's `count` rows from `top` on."""
    cdef const Window* window = &job.step.options.conv.window
    cdef Py_ssize_t width = block.width, left = (block.inside.stop - block.inside.start) * width, i, row
    cdef bint dense = stride_of(job, X, 2) == width
    cdef Py_ssize_t piece = QUAD_BLOCK if dense else width, step = QUAD_BLOCK if dense else stride_of(job, X, 2)
    cdef Py_ssize_t start = (block.inside.start - window.before[1]) * stride_of(job, X, 2) + block.channels.start
    cdef ivec padding = iload(<int32_t*>task.scratch)
    cdef const char* rows[QUAD]
    cdef Py_ssize_t steps[QUAD]
    cdef int32_t* y = stack + block.inside.start * width
    for i in range(QUAD):
        rows[i], steps[i], row = task.scratch, 0, top + i * window.dilation[0]
        if i < count and 0 <= row < size_of(job, X, 1):
            rows[i], steps[i] = task.data[X] + row_offset(job, task, X, row) + start, step
    fill_quads(stack, y, padding)
    while left >= piece:
        interleave_bytes(rows, y, piece)
        for i in range(QUAD):
            rows[i] += steps[i]
        y, left = y + piece, left - piece
    if left:
        interleave_bytes(rows, y, left)
    fill_quads(y + left, stack + block.stack_pixels * width, padding)


cdef inline void convolve_stacks(const Job* job, const QuadBlock* block, uint8_t* y, int vecs,
                                 bint is_three) noexcept nogil:
    """Compute one row. Pass constants for the last two. The weights of a window of three columns stay in registers."""
    cdef const Window* window = &job.step.options.conv.window
    cdef Bounds bounds = bounds_of(&job.step.options.conv.requantization)
    cdef Py_ssize_t step = block.fold * window.stride[1] * block.width, apart = window.dilation[1] * block.width
    cdef Py_ssize_t y_step = block.fold * stride_of(job, Y, 2), count = block.fold * block.width
    cdef Py_ssize_t left = size_of(job, Y, 2) * block.width, stack, kx
    cdef const int32_t* x = block.stacks
    cdef const int32_t* w = block.parameters + 2 * QUAD_BLOCK
    cdef ivec start[QUAD]
    cdef vec scale[QUAD]
    cdef ivec weights[3][QUAD]
    cdef ivec acc[QUAD]
    cdef int v
    for v in range(vecs):
        start[v] = iload(block.parameters + v * LANES)
        scale[v] = vload(<float*>block.parameters + QUAD_BLOCK + v * LANES)
        for kx in range(3 if is_three else 0):
            weights[kx][v] = iload(w + kx * QUAD_BLOCK + v * LANES)
    while left > 0:
        for v in range(vecs):
            acc[v] = start[v]
        w = block.parameters + 2 * QUAD_BLOCK
        for stack in range(1 if is_three else row_stacks(job)):
            for kx in range(3 if is_three else window.size[1]):
                for v in range(vecs):
                    acc[v] = idot(acc[v], iload(x + stack * block.stack_stride + kx * apart + v * LANES),
                                  weights[kx][v] if is_three else iload(w + v * LANES))
                w += QUAD_BLOCK
        store_requantized(y, acc, scale, &bounds, vecs, min(left, count))
        x, y, left = x + step, y + y_step, left - count


cdef void quad_depthwise_rows(const Job* job, const Task* task, const QuadBlock* block) noexcept nogil:
    cdef const Window* window = &job.step.options.conv.window
    cdef Py_ssize_t stacks = row_stacks(job), count = block.fold * block.width, row, stack, top
    cdef uint8_t* y
    for row in range(task.rows.start, task.rows.stop):
        for stack in range(stacks):
            top = row * window.stride[0] - window.before[0] + stack * QUAD * window.dilation[0]
            interleave_rows(job, task, block, top, window.size[0] - stack * QUAD,
                            block.stacks + stack * block.stack_stride)
        y = <uint8_t*>task.data[Y] + row_offset(job, task, Y, row) + block.channels.start
        if stacks > 1 or window.size[1] != 3: convolve_stacks(job, block, y, QUAD, False)
        elif count <= LANES: convolve_stacks(job, block, y, 1, True)
        elif count <= 2 * LANES: convolve_stacks(job, block, y, 2, True)
        else: convolve_stacks(job, block, y, QUAD, True)


cdef void quad_depthwise(const Job* job, const Task* task) noexcept nogil:
    cdef const Window* window = &job.step.options.conv.window
    cdef QuadBlock block
    cdef Task part = task[0]
    block.channels.stop, block.stack_pixels = task.columns.start, stack_pixels(job)
    block.inside.start = within(window.before[1], 0, block.stack_pixels)
    block.inside.stop = within(size_of(job, X, 2) + window.before[1], block.inside.start, block.stack_pixels)
    block.parameters = <int32_t*>(task.scratch + QUAD_BLOCK)
    block.stacks = block.parameters + quad_parameters(job) * QUAD_BLOCK
    while block.channels.stop < task.columns.stop:
        block.channels = Span(block.channels.stop, min(block.channels.stop + QUAD_BLOCK, task.columns.stop))
        block.width = block.channels.stop - block.channels.start
        block.fold = QUAD_BLOCK // block.width if block.width == stride_of(job, Y, 2) and window.stride[1] == 1 else 1
        block.stack_stride = row_stack_stride(job, block.width)
        memset(task.scratch, job.step.options.conv.requantization.x_zero, QUAD_BLOCK)
        if weights_fit_bytes(job, task, block.channels):
            pack_quad_parameters(job, task, &block)
            quad_depthwise_rows(job, task, &block)
        else:
            part.columns = block.channels
            job.fallback(job, &part)


cdef bint suits_quad_depthwise(const Job* job) noexcept nogil:
    """Return whether this kernel suits the job.

    A window of one row would leave quads mostly empty. A stack holds all that the windows span, padding included.
    """
    return (is_integer(job)
            and type_of(job, Y) == T_UINT8
            and 1 < job.step.options.conv.window.size[0] <= MAX_ROW_STACKS * QUAD
            and stack_pixels(job) <= 2 * size_of(job, X, 2) + QUAD_BLOCK)


cdef void prepare_quad_depthwise(Job* job) noexcept nogil:
    """Give this kernel to a job that is prepared as an integer depthwise."""
    cdef Py_ssize_t stacks = row_stacks(job) * row_stack_stride(job, min(size_of(job, Y, 3), QUAD_BLOCK))
    cdef Py_ssize_t scratch_bytes = QUAD_BLOCK + (quad_parameters(job) * QUAD_BLOCK + stacks) * sizeof(int32_t)
    job.kernel, job.columns.grain = quad_depthwise, QUAD_BLOCK
    job.scratch_bytes = max(job.scratch_bytes, scratch_bytes)
