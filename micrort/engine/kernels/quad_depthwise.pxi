# Depthwise convolution of codes, for CPUs with a dot product instruction.
#
# For each row of the result, the input rows under the window are interleaved, four to a line, so that a quad is one
# channel of a column of the window. A 3×3 window is then three dot products.
#
# Scratch holds codes that stand in for missing rows, the terms of a block of channels, and that block's lines.

cdef enum:
    QUAD_BLOCK = QUAD * LANES  # channels
    MAX_QUAD_LINES = 2


cdef struct QuadBlock:
    Span channels
    Py_ssize_t width           # the number of those
    Py_ssize_t fold            # the pixels that go abreast: several, if they are narrow and have no gaps between them
    int32_t* terms             # rows of QUAD_BLOCK: starting sums, scales, and weights for each line and column
    int32_t* lines
    Py_ssize_t line_stride, line_pixels
    Span inside                # the pixels of a line that are not padding


cdef inline Py_ssize_t quad_lines(const Job* job) noexcept nogil:
    return ceil_div(job.step.options.filter.window.size[0], QUAD)


cdef inline Py_ssize_t quad_terms(const Job* job) noexcept nogil:
    return 2 + quad_lines(job) * job.step.options.filter.window.size[1]


cdef inline Py_ssize_t line_pixels(const Job* job) noexcept nogil:
    return window_extent(&job.step.options.filter.window, 1, size_of(job, Y, 2))


cdef inline Py_ssize_t quad_line_stride(const Job* job, Py_ssize_t width) noexcept nogil:
    """With room for the last vectors to overhang."""
    return round_up(line_pixels(job) * width, LANES) + QUAD_BLOCK


cdef bint pack_quad_terms(const Job* job, const Task* task, const QuadBlock* block) noexcept nogil:
    """Returns whether the weights fit a byte each. With their zero points taken off, they may not."""
    cdef const FilterOptions* options = &job.step.options.filter
    cdef Py_ssize_t height = options.window.size[0], taps = options.window.size[1], v, c, line, kx, ky, i
    cdef const float* w = weights_of(job, task)
    cdef int32_t* terms
    cdef vec reach = vsplat(0), total, weight
    cdef ivec quad
    for v in range(ceil_div(block.width, LANES)):
        c, terms, total = block.channels.start + v * LANES, block.terms + v * LANES, vsplat(0)
        for line in range(quad_lines(job)):
            for kx in range(taps):
                quad = isplat(0)
                for ky in range(min(QUAD * line + QUAD, height) - 1, QUAD * line - 1, -1):
                    weight = load_some(w + (ky * taps + kx) * size_of(job, Y, 3) + c, block.channels.stop - c)
                    total, reach = vadd(total, weight), vmax(reach, vabs(vadd(weight, vsplat(0.5))))
                    weight = vselect(vless(weight, vsplat(0)), vadd(weight, vsplat(256)), weight)
                    quad = iadd(imul(quad, isplat(256)), ifrom_floats(weight))
                istore(terms + (2 + line * taps + kx) * QUAD_BLOCK, quad)
        quad = imul(ifrom_floats(total), isplat(CODE_OFFSET - options.coding.x_zero))
        istore(terms, iadd(quad, integer_term(job, task, 0, c)))
        vstore(<float*>terms + QUAD_BLOCK, scales_of(job, task, c))
    for i in range(1, block.fold):
        copy_grid(Grid(<char*>block.terms, QUAD_BLOCK, 1), Grid(<char*>(block.terms + i * block.width), QUAD_BLOCK, 1),
                  quad_terms(job), block.width)
    return vsum(truth(vless(vsplat(128), reach))) == 0


cdef inline void fill_quads(int32_t* y, const int32_t* stop, ivec quads) noexcept nogil:
    while y < stop:
        istore(y, quads)
        y += LANES


cdef inline void interleave_rows(const Job* job, const Task* task, const QuadBlock* block, Py_ssize_t top,
                                 Py_ssize_t count, int32_t* line) noexcept nogil:
    """Up to four of the window's `count` rows from `top` on."""
    cdef const Window* window = &job.step.options.filter.window
    cdef Py_ssize_t width = block.width, codes = (block.inside.stop - block.inside.start) * width, i, row
    cdef bint dense = stride_of(job, X, 2) == width
    cdef Py_ssize_t piece = QUAD_BLOCK if dense else width, step = QUAD_BLOCK if dense else stride_of(job, X, 2)
    cdef Py_ssize_t start = (block.inside.start - window.before[1]) * stride_of(job, X, 2) + block.channels.start
    cdef ivec padding = iload(<int32_t*>task.scratch)
    cdef const char* rows[QUAD]
    cdef Py_ssize_t steps[QUAD]
    cdef int32_t* y = line + block.inside.start * width
    for i in range(QUAD):
        rows[i], steps[i], row = task.scratch, 0, top + i * window.dilation[0]
        if i < count and 0 <= row < size_of(job, X, 1):
            rows[i], steps[i] = task.data[X] + row_offset(job, task, X, row) + start, step
    fill_quads(line, y, padding)
    while codes >= piece:
        interleave_codes(rows, y, piece)
        for i in range(QUAD):
            rows[i] += steps[i]
        y, codes = y + piece, codes - piece
    if codes:
        interleave_codes(rows, y, codes)
    fill_quads(y + codes, line + block.line_pixels * width, padding)


cdef inline void convolve_lines(const Job* job, const QuadBlock* block, uint8_t* y, int vecs,
                                bint is_three) noexcept nogil:
    """Pass constants for the last two. The weights of one line and three columns stay in registers."""
    cdef const Window* window = &job.step.options.filter.window
    cdef Bounds bounds = bounds_of(&job.step.options.filter.coding)
    cdef Py_ssize_t step = block.fold * window.stride[1] * block.width, apart = window.dilation[1] * block.width
    cdef Py_ssize_t y_step = block.fold * stride_of(job, Y, 2), count = block.fold * block.width
    cdef Py_ssize_t left = size_of(job, Y, 2) * block.width, line, kx
    cdef const int32_t* x = block.lines
    cdef const int32_t* w = block.terms + 2 * QUAD_BLOCK
    cdef ivec start[QUAD]
    cdef vec scale[QUAD]
    cdef ivec weights[3][QUAD]
    cdef ivec acc[QUAD]
    cdef int v
    for v in range(vecs):
        start[v], scale[v] = iload(block.terms + v * LANES), vload(<float*>block.terms + QUAD_BLOCK + v * LANES)
        for kx in range(3 if is_three else 0):
            weights[kx][v] = iload(w + kx * QUAD_BLOCK + v * LANES)
    while left > 0:
        for v in range(vecs):
            acc[v] = start[v]
        w = block.terms + 2 * QUAD_BLOCK
        for line in range(1 if is_three else quad_lines(job)):
            for kx in range(3 if is_three else window.size[1]):
                for v in range(vecs):
                    acc[v] = idot(acc[v], iload(x + line * block.line_stride + kx * apart + v * LANES),
                                  weights[kx][v] if is_three else iload(w + v * LANES))
                w += QUAD_BLOCK
        store_requantized(y, acc, scale, &bounds, vecs, min(left, count))
        x, y, left = x + step, y + y_step, left - count


cdef void quad_depthwise_rows(const Job* job, const Task* task, const QuadBlock* block) noexcept nogil:
    cdef const Window* window = &job.step.options.filter.window
    cdef Py_ssize_t lines = quad_lines(job), count = block.fold * block.width, row, line, top
    cdef uint8_t* y
    for row in range(task.rows.start, task.rows.stop):
        for line in range(lines):
            top = row * window.stride[0] - window.before[0] + line * QUAD * window.dilation[0]
            interleave_rows(job, task, block, top, window.size[0] - line * QUAD, block.lines + line * block.line_stride)
        y = <uint8_t*>task.data[Y] + row_offset(job, task, Y, row) + block.channels.start
        if lines > 1 or window.size[1] != 3: convolve_lines(job, block, y, QUAD, False)
        elif count <= LANES: convolve_lines(job, block, y, 1, True)
        elif count <= 2 * LANES: convolve_lines(job, block, y, 2, True)
        else: convolve_lines(job, block, y, QUAD, True)


cdef void quad_depthwise(const Job* job, const Task* task) noexcept nogil:
    cdef const Window* window = &job.step.options.filter.window
    cdef QuadBlock block
    cdef Task part = task[0]
    block.channels.stop, block.line_pixels = task.columns.start, line_pixels(job)
    block.inside.start = within(window.before[1], 0, block.line_pixels)
    block.inside.stop = within(size_of(job, X, 2) + window.before[1], block.inside.start, block.line_pixels)
    block.terms = <int32_t*>(task.scratch + QUAD_BLOCK)
    block.lines = block.terms + quad_terms(job) * QUAD_BLOCK
    while block.channels.stop < task.columns.stop:
        block.channels = Span(block.channels.stop, min(block.channels.stop + QUAD_BLOCK, task.columns.stop))
        block.width = block.channels.stop - block.channels.start
        block.fold = QUAD_BLOCK // block.width if block.width == stride_of(job, Y, 2) and window.stride[1] == 1 else 1
        block.line_stride = quad_line_stride(job, block.width)
        memset(task.scratch, job.step.options.filter.coding.x_zero, QUAD_BLOCK)
        if pack_quad_terms(job, task, &block):
            quad_depthwise_rows(job, task, &block)
        else:
            part.columns = block.channels
            job.fallback(job, &part)


cdef bint suits_quad_depthwise(const Job* job) noexcept nogil:
    """A window of one row would leave quads mostly empty. A line holds all that the windows span, padding included."""
    return (is_integer(job) and type_of(job, Y) == T_UINT8
            and 1 < job.step.options.filter.window.size[0] <= MAX_QUAD_LINES * QUAD
            and line_pixels(job) <= 2 * size_of(job, X, 2) + QUAD_BLOCK)


cdef void prepare_quad_depthwise(Job* job) noexcept nogil:
    """Of a job that is prepared as an integer depthwise."""
    cdef Py_ssize_t lines = quad_lines(job) * quad_line_stride(job, min(size_of(job, Y, 3), QUAD_BLOCK))
    cdef Py_ssize_t scratch_bytes = QUAD_BLOCK + (quad_terms(job) * QUAD_BLOCK + lines) * sizeof(int32_t)
    job.kernel, job.fallback, job.columns.grain = quad_depthwise, job.kernel, QUAD_BLOCK
    job.scratch_bytes = max(job.scratch_bytes, scratch_bytes)
