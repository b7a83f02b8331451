# 1-D convolution with three taps by Winograd's F(4), which takes half the multiplications.
#
# A signal is a column of pixels. A tile is four of them, a dilation apart, so tiles interleave in stretches of four
# dilations, anchored at its start. The weights stay L_PANELS, and each block of tiles transforms them anew.
#
# Scratch holds a row of zeros that stands in for padding, the transformed inputs [6][tiles][C], and for one strip
# of output channels its weights [6][panels][C][16] and its products [6][tiles][strip].

# needs core: elements, jobs, limits, sizes, steps
# needs kernels/support: lanes, operands
# needs kernels/elementwise: functions
# needs kernels/gemm: matmul
# needs kernels/conv: epilogue, geometry, winograd, winograd_guard

from libc.stdint cimport uint32_t
from libc.string cimport memset

from micrort.engine.simd.simd cimport *


cdef enum:
    POSITIONS_1D = 6
    BLOCK_1D = 48         # tiles; with fewer, transforming the weights would cost too much
    MAX_INPUTS_1D = 2048  # which take 5 MB of scratch


cdef inline Py_ssize_t first_row_of(const Job* job, uint32_t tile) noexcept nogil:
    cdef uint32_t dilation = job.step.options.conv.window.dilation[0]
    return <Py_ssize_t>(tile // dilation) * job.rows.grain + tile % dilation


cdef inline bint transform_tile_1d(const Job* job, const Task* task, Py_ssize_t top, float* v,
                                   Py_ssize_t v_stride) noexcept nogil:
    """Transform a tile's inputs, and return whether it must be convolved directly instead.

    Its end pixels reach only their own outputs.
    """
    cdef const Window* window = &job.step.options.conv.window
    cdef Py_ssize_t channels = size_of(job, X, 3), c = 0, row
    cdef Tile tile
    cdef vec outer = vsplat(0), third = vsplat(0), fourth = vsplat(0)  # Each window holds one of the last two.
    cdef vec points[POSITIONS_1D]
    cdef vec done[POSITIONS_1D]
    cdef int i
    for i in range(POSITIONS_1D):
        row = top - window.before[0] + i * window.dilation[0]
        tile.pixels[i] = <char*>row_of(job, task, X, row) if 0 <= row < size_of(job, X, 1) else task.scratch
    while c < channels:
        c = min(c, channels - LANES)
        for i in range(POSITIONS_1D):
            points[i] = vload(<const float*>tile.pixels[i] + c)
        outer = plus_square(plus_square(outer, points[1]), points[4])
        third, fourth = plus_square(third, points[2]), plus_square(fourth, points[3])
        input_transform(points, 1, done, 4)
        for i in range(POSITIONS_1D):
            vstore(v + i * v_stride + c, done[i])
        c += LANES
    if is_surely_in_range(vadd(outer, vadd(third, fourth)), vmin(third, fourth)):
        return False
    tile.rows, tile.columns, tile.outputs_across = POSITIONS_1D, 1, 1
    tile.outputs_down = within(ceil_div(size_of(job, Y, 1) - top, window.dilation[0]), 0, 4)
    return keep_if_out_of_range(job, &tile, 0, v, v_stride)


cdef void convolve_directly_1d(const Job* job, const Task* task, Py_ssize_t top, const float* x,
                               Py_ssize_t x_stride) noexcept nogil:
    """Make the task's channels of one tile from its own pixels, which lie `x_stride` apart."""
    cdef float sums[4][PANEL]
    cdef Py_ssize_t depth = size_of(job, X, 3), c = task.columns.start, row
    cdef int tap, i
    while c < task.columns.stop:
        memset(sums, 0, sizeof(sums))
        for tap in range(3):
            add_tap(x + tap * x_stride, x_stride, 4, weights_of(job, task) + (3 * c + tap * PANEL) * depth, depth,
                    sums[0])
        for i in range(4):
            row = top + i * job.step.options.conv.window.dilation[0]
            if task.rows.start <= row < task.rows.stop:
                store_panel(job, task, sums[i], row, 0, c)
        c += PANEL


cdef void transform_weights_1d(const float* w, Py_ssize_t depth, float* u, Py_ssize_t u_stride) noexcept nogil:
    """Transform the weights of one panel, at the points of winograd.pxi."""
    cdef const float* stop = w + depth * PANEL
    cdef vec first, middle, last, even
    while w < stop:
        first, middle, last = vload(w), vload(w + depth * PANEL), vload(w + 2 * depth * PANEL)
        vstore(u, first)
        even = vfma(last, vsplat(-1.0 / 3), vmul(first, vsplat(-2.0 / 3)))
        vstore(u + u_stride, vfma(middle, vsplat(-0.4714045207910317), even))
        vstore(u + 2 * u_stride, vfma(middle, vsplat(0.4714045207910317), even))
        even = vfma(last, vsplat(1.0 / 3), vmul(first, vsplat(1.0 / 6)))
        vstore(u + 3 * u_stride, vfma(middle, vsplat(0.23570226039551584), even))
        vstore(u + 4 * u_stride, vfma(middle, vsplat(-0.23570226039551584), even))
        vstore(u + 5 * u_stride, last)
        w, u = w + LANES, u + LANES


cdef inline void restore_tile_1d(const Job* job, const Task* task, Py_ssize_t top, const float* m,
                                 Py_ssize_t m_stride, Span channels) noexcept nogil:
    cdef vec points[POSITIONS_1D]
    cdef vec done[4]
    cdef float* y[4]
    cdef const float* residual[4]
    cdef vec bias, value, low = vsplat(low_bound(job)), high = vsplat(high_bound(job))
    cdef Py_ssize_t c = channels.start, row
    cdef int i
    for i in range(4):
        y[i], residual[i], row = NULL, NULL, top + i * job.step.options.conv.window.dilation[0]
        if task.rows.start <= row < task.rows.stop:
            y[i], residual[i] = row_of(job, task, Y, row), early_residual(job, task, row)
    while c < channels.stop:
        bias = load_or_zero(<const float*>task.data[BIAS], c, channels.stop - c)
        for i in range(POSITIONS_1D):
            points[i] = vload(m + i * m_stride)
        output_transform(points, done, 4)
        for i in range(4):
            value = vadd(done[i], bias)
            if residual[i]:
                value = vadd(value, load_some(residual[i] + c, channels.stop - c))
            if y[i]:
                store_some(y[i] + c, vclip(value, low, high), channels.stop - c)
        c, m = c + LANES, m + LANES


cdef inline Py_ssize_t weights_stride_1d(const Job* job) noexcept nogil:
    return position_stride(size_of(job, X, 3), round_up(min(size_of(job, Y, 3), WINOGRAD_STRIP), PANEL))


cdef void convolve_tiles_1d(const Job* job, const Task* task, Span tiles) noexcept nogil:
    cdef Py_ssize_t depth = size_of(job, X, 3), count = tiles.stop - tiles.start, t, panel, position
    cdef Py_ssize_t v_stride = position_stride(count, depth), u_stride = weights_stride_1d(job), m_stride
    cdef float* v = <float*>task.scratch + round_up(depth, PANEL)
    cdef float* u = v + POSITIONS_1D * v_stride
    cdef float* m = u + POSITIONS_1D * u_stride
    cdef Span channels = Span(task.columns.start, task.columns.start)
    cdef Py_ssize_t tops[BLOCK_1D]
    cdef bint direct[BLOCK_1D]
    cdef Product p
    for t in range(count):
        tops[t] = first_row_of(job, tiles.start + t)
        direct[t] = transform_tile_1d(job, task, tops[t], v + t * depth, v_stride)
        if direct[t]:
            convolve_directly_1d(job, task, tops[t], v + t * depth, v_stride)

    start_product(&p, u, depth, 0)
    p.pixels, p.x_stride = count, depth
    while channels.stop < task.columns.stop:
        p.y_stride = strip_vecs(task.columns.stop - channels.stop) * LANES
        channels = Span(channels.stop, min(channels.stop + p.y_stride, task.columns.stop))
        m_stride = position_stride(count, p.y_stride)
        for panel in range(ceil_div(p.y_stride, PANEL)):
            transform_weights_1d(weights_of(job, task) + (channels.start // PANEL + panel) * 3 * p.panel_stride,
                                 depth, u + panel * p.panel_stride, u_stride)
        for position in range(POSITIONS_1D):
            p.x, p.w, p.y = v + position * v_stride, u + position * u_stride, m + position * m_stride
            strip(&p, p.y_stride // LANES)
        for t in range(count):
            if not direct[t]:
                restore_tile_1d(job, task, tops[t], m + t * p.y_stride, m_stride, channels)


cdef void winograd_1d(const Job* job, const Task* task) noexcept nogil:
    cdef Py_ssize_t grain = job.rows.grain, first = task.rows.start // grain * grain // 4
    cdef Py_ssize_t stop = round_up(task.rows.stop, grain) // 4, finished = task.rows.start, made, rows
    cdef Py_ssize_t block = round_up(even_share(stop - first, BLOCK_1D), BLOCK_1D // 2)
    fill_floats(<float*>task.scratch, 0, size_of(job, X, 3))
    while first < stop:
        convolve_tiles_1d(job, task, Span(first, min(first + block, stop)))
        first += block
        made = min(4 * first // grain * grain, task.rows.stop)
        while finished < made:
            rows = even_output_rows(job, finished, made - finished)
            finish(job, task, finished, 0, rows, task.columns)
            finished += rows


cdef Span winograd_1d_reach(const Job* job, Span rows) noexcept nogil:
    return conv_reach(job, Span(rows.start // job.rows.grain * job.rows.grain, round_up(rows.stop, job.rows.grain)))


cdef bint suits_winograd_1d(const Job* job) noexcept nogil:
    """Return whether this kernel suits the job. The last stretch is computed whole, so a signal must have several."""
    cdef const ConvOptions* options = &job.step.options.conv
    cdef const Window* window = &options.window
    return (options.layout == L_PANELS
            and type_of(job, W) == T_FLOAT32
            and options.groups == 1
            and window.size[0] == 3
            and window.size[1] == window.stride[0] == 1
            and window.before[1] == 0
            and size_of(job, X, 2) == size_of(job, Y, 2) == stride_of(job, X, 3) == 1
            and 2 * PANEL <= size_of(job, X, 3) <= MAX_INPUTS_1D
            and size_of(job, Y, 3) >= 2 * PANEL
            and size_of(job, Y, 1) >= max(2 * BLOCK_1D, 16 * <Py_ssize_t>window.dilation[0]))


cdef void prepare_winograd_1d(Job* job) noexcept nogil:
    cdef Py_ssize_t depth = size_of(job, X, 3), widest = min(round_up(size_of(job, Y, 3), LANES), WINOGRAD_STRIP)
    divide_image(job, TILE_VECS * LANES)
    job.kernel, job.reach = winograd_1d, winograd_1d_reach
    job.rows.grain = 4 * job.step.options.conv.window.dilation[0]
    job.cycles = element_count(job, Y) * 1.5 * (depth + TRANSFORM_OVERHEAD) / (2 * LANES)
    job.columns_first = job.coarse = size_of(job, Y, 1) * job.samples.extent < size_of(job, Y, 3)
    cdef Py_ssize_t input_floats = POSITIONS_1D * position_stride(BLOCK_1D, depth)
    cdef Py_ssize_t weight_floats = POSITIONS_1D * weights_stride_1d(job)
    cdef Py_ssize_t product_floats = POSITIONS_1D * position_stride(BLOCK_1D, widest)
    job.scratch_bytes = sizeof(float) * (round_up(depth, PANEL) + input_floats + weight_floats + product_floats)
