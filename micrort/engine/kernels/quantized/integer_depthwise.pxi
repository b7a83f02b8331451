# Quantized depthwise convolution, for any window on any CPU. The float32 kernel does it, exactly, on a few rows and
# channels at a time that are widened in scratch.

# needs core: elements, jobs, limits, sizes, steps
# needs kernels/support: lanes, operands, windows
# needs kernels/movement: convert, copy
# needs kernels/gemm: requantize
# needs kernels/conv: depthwise, depthwise_tiles, geometry
# needs kernels/quantized: descending_depthwise, gathered_depthwise, sliding_depthwise

from libc.stdint cimport int32_t, uint8_t

from micrort.engine.simd.simd cimport *


cdef inline Py_ssize_t widened_rows(const Job* job) noexcept nogil:
    return min(window_extent(&job.step.options.conv.window, 0, 1), size_of(job, X, 1)) or 1


cdef void become_widened(Job* job) noexcept nogil:
    """Make X a ring of floats and Y one row of them, each as wide as a block of channels."""
    cdef int operand
    for operand in range(Y, X + 1):
        job.step.operands[operand].strides[0], job.step.operands[operand].strides[2] = 0, job.block_columns
        job.step.operands[operand].strides[1] = size_of(job, operand, 2) * job.block_columns
    job.rings[X].rows, job.rings[Y].rows = widened_rows(job), 1


cdef void requantize_row(const Job* job, const Task* task, float* sums, Py_ssize_t row, Span channels) noexcept nogil:
    cdef Bounds bounds = bounds_of(&job.step.options.conv.requantization)
    cdef Py_ssize_t stride = job.block_columns, y_stride = stride_of(job, Y, 2), pixels = size_of(job, Y, 2)
    cdef Py_ssize_t c = channels.start, rest, pixel
    cdef uint8_t* y
    cdef float* x
    cdef ivec bias[2]
    cdef ivec totals[2]
    cdef vec scale[2]
    cdef int v
    while c + 2 * LANES <= channels.stop and type_of(job, Y) == T_UINT8:
        x, y = sums + c - channels.start, <uint8_t*>pixel_of(job, task, Y, row, 0, c)
        for v in range(2):
            bias[v] = channel_values(job, task, BIAS_ROW, c + v * LANES)
            scale[v] = scales_of(job, task, c + v * LANES)
        for pixel in range(pixels):
            for v in range(2):
                totals[v] = iadd(ifrom_floats(vload(x + v * LANES)), bias[v])
            store_requantized(y, totals, scale, &bounds, 2, 2 * LANES)
            x, y = x + stride, y + y_stride
        c += 2 * LANES
    rest = c
    while c < channels.stop:
        x, bias[0] = sums + c - channels.start, channel_values(job, task, BIAS_ROW, c)
        for pixel in range(pixels):
            istore(<int32_t*>x, iadd(ifrom_floats(load_some(x, channels.stop - c)), bias[0]))
            x += stride
        c += LANES
    if rest < channels.stop:
        store_sums(job, task, <int32_t*>sums + rest - channels.start, stride, pixel_of(job, task, Y, row, 0, rest),
                   pixels, Span(rest, channels.stop))


cdef void integer_depthwise(const Job* job, const Task* task) noexcept nogil:
    cdef Job floats = job[0]
    cdef Task block = task[0]
    become_widened(&floats)
    cdef float* inputs = <float*>task.scratch
    cdef float* sums = inputs + widened_rows(job) * stride_of(&floats, X, 1)
    cdef Py_ssize_t c = task.columns.start, row, source, widened
    cdef Span needed
    cdef DepthwiseRow s
    cdef DepthwiseRow* sliding
    block.data[BIAS] = NULL
    while c < task.columns.stop:
        block.columns, widened = Span(c, min(c + job.block_columns, task.columns.stop)), 0
        block.data[X], block.data[Y] = <char*>(inputs - c), <char*>(sums - c)
        sliding = sliding_rows(&floats, &block, &s)
        for row in range(task.rows.start, task.rows.stop):
            needed = conv_reach(job, Span(row, row + 1))
            for source in range(max(widened, needed.start), needed.stop):
                widen_bytes(Grid(pixel_of(job, task, X, source, 0, c), stride_of(job, X, 2), 1),
                            job.step.options.conv.requantization.x_zero, row_of(&floats, &block, X, source) + c,
                            job.block_columns, size_of(job, X, 2), block.columns.stop - c)
            widened = needed.stop
            depthwise_row(&floats, &block, row, sliding)
            requantize_row(job, task, sums, row, block.columns)
        c = block.columns.stop


cdef inline void choose_byte_depthwise(Job* job) noexcept nogil:
    """Give a job that is prepared as an integer depthwise one of x86's kernels that stay in integers, if any suits."""
    if suits_descending_depthwise(job): prepare_descending_depthwise(job)
    elif suits_sliding_depthwise(job): prepare_sliding_depthwise(job)
    elif suits_gathered_depthwise(job): prepare_gathered_depthwise(job)


cdef void prepare_integer_depthwise(Job* job) noexcept nogil:
    cdef Py_ssize_t channel_bytes = (widened_rows(job) * size_of(job, X, 2) + size_of(job, Y, 2)) * sizeof(float)
    cdef Py_ssize_t grain = max(PANEL, 2 * LANES)
    cdef Py_ssize_t most = max(L1_BYTES * 3 // 4 // channel_bytes // grain * grain, grain)
    prepare_depthwise(job)
    job.kernel = job.delegate = integer_depthwise
    job.cycles *= 1.5
    job.block_columns = round_up(even_share(size_of(job, Y, 3), most), 2 * LANES if WIDE else LANES)
    job.scratch_bytes = channel_bytes * job.block_columns
    if QUICK_PAIRS:
        choose_byte_depthwise(job)
