# 1-D convolution by Winograd's F(4), which takes about half the multiplications.
#
# A signal is a column of pixels. A tile is four of them, a dilation apart, so tiles interleave in stretches of four
# dilations, anchored at its start. The weights stay L_PANELS, and each block of tiles transforms them anew.
#
# Three taps take the six points of winograd.pxi. More take eight: 0, ±1, ±2, ±½ and infinity. They go in groups of
# four, and the last group may have five. Each group's inputs are then those of the tile one stretch further on, so
# inputs are transformed once. Only a fifth tap needs the point at infinity.
#
# Scratch holds a row of zeros that stands in for padding, the offsets of the groups' channels, the transformed inputs
# [positions][tiles][C], and for one strip of output channels its products [positions][tiles][strip] and a block of
# the depth of its weights [positions][panels][depth][16].

# needs core: elements, jobs, limits, sizes, steps
# needs kernels/support: lanes, operands
# needs kernels/elementwise: functions
# needs kernels/gemm: float_tiles, matmul
# needs kernels/conv: epilogue, geometry, winograd, winograd_guard, winograd_taps, winograd_tiles

from libc.stdint cimport int32_t, uint32_t
from libc.string cimport memset

from micrort.engine.simd.simd cimport *


cdef enum:
    FEW_POINTS = 6
    MANY_POINTS = 8
    BLOCK_1D = 48         # tiles; with fewer, transforming the weights would cost too much
    MAX_HALO_1D = 48      # tiles beyond a block, whose inputs its later groups of taps read
    DEPTH_1D = 128        # so much of the weights is transformed at a time
    MAX_INPUTS_1D = 2048  # which take 6 MB of scratch


cdef struct Energy:
    # Sums of squares of a tile's inputs, whose lanes are still to be added up.
    vec inner   # of all but the two at its ends, which reach only their own outputs
    vec shared  # no more than that of some pixel in each window


cdef struct Signal:
    # The rows of an operand that a task may touch, from some channel on.
    float* data
    Span rows
    float* otherwise  # stands in for any other row
    Py_ssize_t stride, dilation
    uint32_t period   # of its ring, if it is one


cdef struct Scratch1d:
    int32_t* offsets
    float* inputs
    float* products
    float* weights
    Py_ssize_t inputs_stride, products_stride, weights_stride  # between positions


cdef inline Py_ssize_t tap_groups(const Job* job) noexcept nogil:
    return (conv_taps(job) + 2) // 4


cdef inline Py_ssize_t points_1d(const Job* job) noexcept nogil:
    return FEW_POINTS if conv_taps(job) == 3 else MANY_POINTS


cdef inline Py_ssize_t positions_1d(const Job* job) noexcept nogil:
    """Return how many of the points need a product."""
    return FEW_POINTS if conv_taps(job) == 3 else MANY_POINTS - (conv_taps(job) % 4 != 1)


cdef inline Py_ssize_t tile_pixels_1d(const Job* job) noexcept nogil:
    """Return how many pixels the transforms behind a tile read, which may be more than its windows hold."""
    return 4 * (tap_groups(job) - 1) + points_1d(job)


cdef inline Py_ssize_t halo_1d(const Job* job) noexcept nogil:
    return (tap_groups(job) - 1) * job.step.options.conv.window.dilation[0]


cdef inline Py_ssize_t first_row_of(const Job* job, uint32_t tile) noexcept nogil:
    cdef uint32_t dilation = job.step.options.conv.window.dilation[0]
    return <Py_ssize_t>(tile // dilation) * job.rows.grain + tile % dilation


cdef inline Signal signal_of(const Job* job, const Task* task, int operand, Span rows, Py_ssize_t channel,
                             float* otherwise) noexcept nogil:
    cdef float* data = row_of(job, task, operand, 0) + channel
    cdef uint32_t period = job.rings[operand].rows or max(size_of(job, operand, 1), 1)
    return Signal(data, rows, otherwise, stride_of(job, operand, 1), job.step.options.conv.window.dilation[0], period)


cdef inline Signal input_signal(const Job* job, const Task* task) noexcept nogil:
    return signal_of(job, task, X, Span(0, size_of(job, X, 1)), 0, <float*>task.scratch)


cdef outlined find_any_rows(const Signal* signal, Py_ssize_t top, Py_ssize_t count, float** rows) noexcept nogil:
    """Find so many rows, a dilation apart."""
    cdef Py_ssize_t i, row
    for i in range(count):
        row, rows[i] = top + i * signal.dilation, signal.otherwise
        if signal.rows.start <= row < signal.rows.stop:
            rows[i] = signal.data + <uint32_t>row % signal.period * signal.stride


cdef inline void find_rows(const Signal* signal, Py_ssize_t top, int count, float** rows) noexcept nogil:
    """Do the same for one tile, and sooner where its rows are evenly spaced."""
    cdef Py_ssize_t reach = (count - 1) * signal.dilation, stored = <uint32_t>top % signal.period
    cdef float* found[MANY_POINTS]
    cdef int i
    if signal.rows.start <= top < signal.rows.stop - reach and stored + reach < signal.period:
        for i in range(count):
            rows[i] = signal.data + (stored + i * signal.dilation) * signal.stride
    else:
        find_any_rows(signal, top, count, found)
        for i in range(count):
            rows[i] = found[i]


cdef inline void sum_and_gap(vec even, vec odd, float point, vec* pair) noexcept nogil:
    pair[0], pair[1] = vfma(odd, vsplat(point), even), vfma(odd, vsplat(-point), even)


cdef inline vec quadratic(vec low, vec middle, vec high, float a, float b) noexcept nogil:
    return vfma(low, vsplat(a), vfma(middle, vsplat(b), high))


cdef inline void input_transform_of_eight(const vec* d, vec* t) noexcept nogil:
    t[0] = vfma(vsub(d[4], d[2]), vsplat(5.25), vsub(d[0], d[6]))
    sum_and_gap(quadratic(d[2], d[4], d[6], 1, -4.25), quadratic(d[1], d[3], d[5], 1, -4.25), 1, t + 1)
    sum_and_gap(quadratic(d[2], d[4], d[6], 0.25, -1.25), quadratic(d[1], d[3], d[5], 0.25, -1.25), 2, t + 3)
    sum_and_gap(quadratic(d[2], d[4], d[6], 4, -5), quadratic(d[1], d[3], d[5], 4, -5), 0.5, t + 5)
    t[7] = vfma(vsub(d[3], d[5]), vsplat(5.25), vsub(d[7], d[1]))


cdef inline void output_transform_of_eight(const vec* m, vec* y) noexcept nogil:
    cdef vec sums[3]
    cdef vec gaps[3]
    cdef int i
    for i in range(3):
        sums[i], gaps[i] = vadd(m[2 * i + 1], m[2 * i + 2]), vsub(m[2 * i + 1], m[2 * i + 2])
    y[0] = vadd(vadd(m[0], sums[0]), vadd(sums[1], sums[2]))
    y[1] = quadratic(gaps[2], gaps[1], gaps[0], 0.5, 2)
    y[2] = quadratic(sums[2], sums[1], sums[0], 0.25, 4)
    y[3] = vadd(quadratic(gaps[2], gaps[1], gaps[0], 0.125, 8), m[7])


cdef inline Energy transform_tile_1d(const Signal* x, Py_ssize_t top, Py_ssize_t channels, float* v,
                                     Py_ssize_t v_stride, int points) noexcept nogil:
    """Transform the inputs of a tile's first group of taps. Pass a constant for `points`."""
    cdef Py_ssize_t c = 0
    cdef float* pixels[MANY_POINTS]
    cdef vec others = vsplat(0), third = vsplat(0), fourth = vsplat(0)
    cdef vec d[MANY_POINTS]
    cdef vec done[MANY_POINTS]
    cdef int i
    find_rows(x, top, points, pixels)
    while c < channels:
        c = min(c, channels - LANES)
        for i in range(points):
            d[i] = vload(pixels[i] + c)
            if i == 1 or 3 < i < points - 1:
                others = plus_square(others, d[i])
        third, fourth = plus_square(third, d[2]), plus_square(fourth, d[3])
        if points == FEW_POINTS:
            input_transform(d, done, 4)
        else:
            input_transform_of_eight(d, done)
        for i in range(points):
            vstore(v + i * v_stride + c, done[i])
        c += LANES
    cdef vec shared = vmin(third, fourth) if points == FEW_POINTS else fourth
    return Energy(vadd(others, vadd(third, fourth)), shared)


cdef bint convolved_directly_1d(const Job* job, const Task* task, Py_ssize_t top, float* x) noexcept nogil:
    """Make the task's channels of a tile from a copy of its own pixels, if it is out of range, and say so."""
    cdef Py_ssize_t dilation = job.step.options.conv.window.dilation[0], channels = size_of(job, X, 3), row, i
    cdef Py_ssize_t depth = conv_taps(job) * channels, c = task.columns.start
    cdef float sums[4][PANEL]
    cdef Signal signal = input_signal(job, task)
    cdef Tile tile
    tile.rows, tile.columns, tile.outputs_across = tile_pixels_1d(job), 1, 1
    tile.outputs_down = within(ceil_div(size_of(job, Y, 1) - top, dilation), 0, 4)
    find_any_rows(&signal, top - job.step.options.conv.window.before[0], tile.rows, <float**>tile.pixels)
    if not keep_if_out_of_range(job, &tile, x, channels):
        return False
    while c < task.columns.stop:
        memset(sums, 0, sizeof(sums))
        add_tap(x, channels, 4, weights_of(job, task) + c * depth, depth, sums[0])
        for i in range(4):
            row = top + i * dilation
            if task.rows.start <= row < task.rows.stop:
                store_panel(job, task, sums[i], row, 0, c)
        c += PANEL
    for i in range(4 if stores_finished(job) else 0):
        if task.rows.start <= top + i * dilation < task.rows.stop:
            finish(job, task, top + i * dilation, 0, 1, task.columns)
    return True


cdef inline void store_evaluated(const vec* g, float point, float divisor, float* u, Py_ssize_t stride) noexcept nogil:
    """Store the polynomial of five taps at a point and at its negative, over the divisor."""
    cdef float square = point * point
    cdef vec even = vmul(quadratic(g[4], g[2], g[0], square * square, square), vsplat(1 / divisor))
    cdef vec pair[2]
    sum_and_gap(even, vfma(g[3], vsplat(square), g[1]), point / divisor, pair)
    vstore(u, pair[0])
    vstore(u + stride, pair[1])


cdef void transform_three_taps(const float* w, Py_ssize_t tap_stride, Py_ssize_t count, float* u,
                               Py_ssize_t u_stride) noexcept nogil:
    cdef const float* stop = w + count
    while w < stop:
        store_transformed(vload(w), vload(w + tap_stride), vload(w + 2 * tap_stride), u, u_stride)
        w, u = w + LANES, u + LANES


cdef void transform_group(const float* w, Py_ssize_t tap_stride, Py_ssize_t taps, Py_ssize_t count, float* u,
                          Py_ssize_t u_stride) noexcept nogil:
    """Transform a group of two to five taps. A divisor is the product of a point's distances to the others."""
    cdef const float* stop = w + count
    cdef vec g[5]
    cdef int tap
    while w < stop:
        for tap in range(5):
            g[tap] = vload(w + tap * tap_stride) if tap < 2 or tap < taps else vsplat(0)
        vstore(u, g[0])
        store_evaluated(g, 1, -4.5, u + u_stride, u_stride)
        store_evaluated(g, 2, 90, u + 3 * u_stride, u_stride)
        store_evaluated(g, 0.5, 1.40625, u + 5 * u_stride, u_stride)
        vstore(u + 7 * u_stride, g[4])
        w, u = w + LANES, u + LANES


cdef void transform_weights_1d(const Job* job, const float* panel, Span depth, float* u,
                               Py_ssize_t u_stride) noexcept nogil:
    """Transform a block of the depth of one panel. The depth runs through each group's channels in turn."""
    cdef Py_ssize_t channels = size_of(job, X, 3), k = depth.start, group, count, taps
    cdef const float* w
    while k < depth.stop:
        group = k // channels
        count, taps = min(depth.stop, (group + 1) * channels) - k, conv_taps(job) - 4 * group
        w = panel + (k + 3 * group * channels) * PANEL
        if points_1d(job) == FEW_POINTS:
            transform_three_taps(w, channels * PANEL, count * PANEL, u, u_stride)
        else:
            transform_group(w, channels * PANEL, 4 if taps > 5 else taps, count * PANEL, u, u_stride)
        k, u = k + count, u + count * PANEL


cdef void multiply_tiles_1d(const Job* job, const Task* task, const Scratch1d* s, Py_ssize_t count, Py_ssize_t first,
                            int vecs) noexcept nogil:
    """Make the products of a block of tiles, for the strip from that channel on."""
    cdef Py_ssize_t channels = size_of(job, X, 3), block = even_share(job.depth, DEPTH_1D), t, panel, position
    cdef Py_ssize_t panel_floats = conv_taps(job) * channels * PANEL
    cdef const float* w = weights_of(job, task) + first // PANEL * panel_floats
    cdef bint has_groups = tap_groups(job) > 1
    cdef int32_t tile_offsets[BLOCK_1D]
    cdef Span depth = Span(0, 0)
    cdef Product p
    for t in range(count):
        tile_offsets[t] = t * channels
    while depth.stop < job.depth:
        depth = Span(depth.stop, min(depth.stop + block, job.depth))
        start_product(&p, s.weights, depth.stop - depth.start, 0)
        p.pixels, p.x_stride, p.y_stride, p.resume = count, channels, vecs * LANES, depth.start > 0
        if has_groups:
            p.pixel_offsets, p.tap_offsets = &tile_offsets[0], s.offsets + depth.start
        for panel in range(ceil_div(vecs * LANES, PANEL)):
            transform_weights_1d(job, w + panel * panel_floats, depth, s.weights + panel * p.panel_stride,
                                 s.weights_stride)
        for position in range(positions_1d(job)):
            p.x = s.inputs + position * s.inputs_stride + (0 if has_groups else depth.start)
            p.w, p.y = s.weights + position * s.weights_stride, s.products + position * s.products_stride
            strip(&p, vecs)


cdef inline bint stores_finished(const Job* job) noexcept nogil:
    """Return whether clipping and the residual are the whole epilogue, so that the tiles can do it all."""
    cdef const ConvOptions* options = &job.step.options.conv
    return options.activation.function in (F_IDENTITY, F_CLIP) and not options.rescale


cdef inline void output_transform_1d(const float* m, Py_ssize_t m_stride, Py_ssize_t positions, vec* y) noexcept nogil:
    cdef vec points[MANY_POINTS]
    cdef int i
    for i in range(FEW_POINTS):
        points[i] = vload(m + i * m_stride)
    if positions == FEW_POINTS:
        output_transform(points, y, 4)
    else:
        points[6], points[7] = vload(m + 6 * m_stride), vload(m + 7 * m_stride) if positions > 7 else vsplat(0)
        output_transform_of_eight(points, y)


cdef void restore_tiles_1d(const Job* job, const Task* task, const Scratch1d* s, const Py_ssize_t* tops,
                           Py_ssize_t count, Span channels) noexcept nogil:
    """Make a strip of the tiles that start at these rows."""
    cdef float discarded[WINOGRAD_STRIP]
    cdef Signal results = signal_of(job, task, Y, task.rows, channels.start, discarded), residuals = results
    cdef bint adds_last = job.step.options.conv.residual_last
    cdef bint adds = has(job, RESIDUAL) and (not adds_last or stores_finished(job))
    cdef float* y[4]
    cdef float* residual[4]
    cdef vec done[4]
    cdef vec bias, low = vsplat(low_bound(job)), high = vsplat(high_bound(job))
    cdef const float* biases = moved(<const float*>task.data[BIAS], channels.start)
    cdef const float* m = s.products
    cdef Py_ssize_t positions = positions_1d(job), width = channels.stop - channels.start, t, c
    cdef int i, lanes
    if adds:
        residuals = signal_of(job, task, RESIDUAL, task.rows, channels.start, <float*>task.scratch)
    for t in range(count):
        find_rows(&results, tops[t], 4, y)
        find_rows(&residuals, tops[t], 4, residual)
        c = 0
        while c < width:
            lanes = min(width - c, LANES)
            bias = load_lanes(biases + c, lanes) if biases else vsplat(0)
            output_transform_1d(m, s.products_stride, positions, done)
            for i in range(4):
                done[i] = vadd(done[i], bias)
                if adds and not adds_last:
                    done[i] = vadd(done[i], load_lanes(residual[i] + c, lanes))
                done[i] = vclip(done[i], low, high)
                if adds and adds_last:
                    done[i] = vadd(done[i], load_lanes(residual[i] + c, lanes))
                store_lanes(y[i] + c, done[i], lanes)
            c, m = c + LANES, m + LANES


cdef void convolve_tiles_1d(const Job* job, const Task* task, const Scratch1d* s, Span tiles) noexcept nogil:
    cdef Signal x = input_signal(job, task)
    cdef Py_ssize_t count = tiles.stop - tiles.start, groups = tap_groups(job), inputs = size_of(job, X, 3), t, group
    cdef Py_ssize_t top = first_row_of(job, tiles.start), phase = tiles.start % x.dilation
    cdef Py_ssize_t before = job.step.options.conv.window.before[0], v_stride = s.inputs_stride
    cdef bint has_few_points = points_1d(job) == FEW_POINTS
    cdef Span channels = Span(task.columns.start, task.columns.start)
    cdef Energy energies[BLOCK_1D + MAX_HALO_1D]
    cdef Py_ssize_t tops[BLOCK_1D + MAX_HALO_1D]
    cdef vec energy
    cdef int vecs
    for t in range(count + halo_1d(job)):
        if has_few_points:
            energies[t] = transform_tile_1d(&x, top - before, inputs, s.inputs + t * inputs, v_stride, FEW_POINTS)
        else:
            energies[t] = transform_tile_1d(&x, top - before, inputs, s.inputs + t * inputs, v_stride, MANY_POINTS)
        tops[t], top, phase = top, top + 1, phase + 1
        if phase == x.dilation:
            top, phase = top + 3 * x.dilation, 0
    for t in range(count):
        energy = energies[t].inner
        for group in range(1, groups):
            energy = vadd(energy, energies[t + group * x.dilation].inner)
        if not is_surely_in_range(energy, energies[t].shared) and convolved_directly_1d(job, task, tops[t], s.products):
            tops[t] = task.rows.stop  # so that no row of it is made again

    while channels.stop < task.columns.stop:
        vecs = strip_vecs(task.columns.stop - channels.stop)
        channels = Span(channels.stop, min(channels.stop + vecs * LANES, task.columns.stop))
        multiply_tiles_1d(job, task, s, count, channels.start, vecs)
        restore_tiles_1d(job, task, s, tops, count, channels)


cdef Py_ssize_t lay_out_1d(const Job* job, Scratch1d* s, float* scratch) noexcept nogil:
    """Find the strides and, if there is scratch, the places there. Return the floats that those take."""
    cdef Py_ssize_t channels = size_of(job, X, 3), widest = round_up(min(size_of(job, Y, 3), WINOGRAD_STRIP), PANEL)
    s.inputs_stride = position_stride(BLOCK_1D + halo_1d(job), channels)
    s.products_stride = position_stride(BLOCK_1D, widest)
    s.weights_stride = position_stride(min(job.depth, DEPTH_1D), widest)
    cdef Py_ssize_t inputs = round_up(channels, PANEL) + round_up(job.depth, PANEL)
    cdef Py_ssize_t products = inputs + points_1d(job) * s.inputs_stride
    cdef Py_ssize_t weights = products + points_1d(job) * s.products_stride
    if scratch:
        s.offsets = <int32_t*>scratch + round_up(channels, PANEL)
        s.inputs, s.products, s.weights = scratch + inputs, scratch + products, scratch + weights
    # The copy of a tile that is convolved directly takes the place of the last two.
    return max(weights + points_1d(job) * s.weights_stride, products + tile_pixels_1d(job) * channels)


cdef void winograd_1d(const Job* job, const Task* task) noexcept nogil:
    cdef Py_ssize_t grain = job.rows.grain, first = task.rows.start // grain * grain // 4
    cdef Py_ssize_t stop = round_up(task.rows.stop, grain) // 4, finished = task.rows.start, made, rows
    cdef Py_ssize_t block = round_up(even_share(stop - first, BLOCK_1D), BLOCK_1D // 2)
    cdef Py_ssize_t channels = size_of(job, X, 3), group, c
    cdef Scratch1d s
    lay_out_1d(job, &s, <float*>task.scratch)
    fill_floats(<float*>task.scratch, 0, channels)
    for group in range(tap_groups(job)):
        for c in range(channels):
            s.offsets[group * channels + c] = group * (grain // 4) * channels + c
    while first < stop:
        convolve_tiles_1d(job, task, &s, Span(first, min(first + block, stop)))
        first += block
        made = min(4 * first // grain * grain, task.rows.stop)
        while finished < made and not stores_finished(job):
            rows = even_output_rows(job, finished, made - finished)
            finish(job, task, finished, 0, rows, task.columns)
            finished += rows


cdef Span winograd_1d_reach(const Job* job, Span rows) noexcept nogil:
    cdef Py_ssize_t grain = job.rows.grain, beyond = (tile_pixels_1d(job) - conv_taps(job) - 3) * (grain // 4)
    return conv_reach(job, Span(rows.start // grain * grain, round_up(rows.stop, grain) + beyond))


cdef bint suits_winograd_1d(const Job* job) noexcept nogil:
    """Return whether this kernel suits the job. The last stretch is computed whole, so a signal must have several."""
    cdef const ConvOptions* options = &job.step.options.conv
    cdef const Window* window = &options.window
    return (options.layout == L_PANELS
            and type_of(job, W) == T_FLOAT32
            and options.groups == 1
            and window.size[1] == window.stride[0] == 1
            and 3 <= window.size[0] <= MAX_POSITIONS - 3
            and window.before[1] == 0
            and size_of(job, X, 2) == size_of(job, Y, 2) == stride_of(job, X, 3) == 1
            and 2 * PANEL <= size_of(job, X, 3) <= MAX_INPUTS_1D
            and size_of(job, Y, 3) >= 2 * PANEL
            and size_of(job, Y, 1) // 16 >= max(BLOCK_1D // 8, window.dilation[0])
            and halo_1d(job) <= MAX_HALO_1D)


cdef void prepare_winograd_1d(Job* job) noexcept nogil:
    cdef Scratch1d s
    divide_image(job, TILE_VECS * LANES)
    job.kernel, job.reach = winograd_1d, winograd_1d_reach
    job.rows.grain = 4 * job.step.options.conv.window.dilation[0]
    job.depth = tap_groups(job) * size_of(job, X, 3)
    job.cycles = element_count(job, Y) * positions_1d(job) / 4 * (job.depth + TRANSFORM_OVERHEAD) / (2 * LANES)
    job.columns_first = job.coarse = size_of(job, Y, 1) * job.samples.extent < size_of(job, Y, 3)
    job.scratch_bytes = lay_out_1d(job, &s, NULL) * sizeof(float)
