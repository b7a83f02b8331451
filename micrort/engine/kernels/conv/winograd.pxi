# 3×3 convolution by Winograd's F(2×2) and F(4×4), which take 2.25 and 4 times fewer multiplications.
#
# F(4×4) interpolates at 0, ±1/√2, ±√2 and infinity, which loses several times less precision than the usual
# ±1, ±2. ops/packing.py holds the matching weight transforms. Tiles are anchored at the image's origin.
#
# Scratch holds, for a block of tiles, a row of zeros that stands in for padding, the transformed inputs
# [positions][tiles][C], and the products of one strip of output channels [positions][tiles][strip].

# needs core: jobs, limits, sizes, steps
# needs kernels/support: lanes, operands
# needs kernels/elementwise: functions
# needs kernels/gemm: few_channels, matmul, tiles
# needs kernels/conv: epilogue, geometry, winograd_guard

from libc.stdint cimport uint32_t
from libc.string cimport memset

from micrort.engine.simd.simd cimport *


cdef enum:
    MAX_BLOCK_TILES = 48
    WINOGRAD_STRIP = MAX_TILE_VECS * LANES
    TRANSFORM_OVERHEAD = 16  # what an output's transforms cost, in input channels
    FEW_TILES = 36           # up to here, threads divide heavy weights rather than the tiles
    MAX_COARSE_TILES = 128   # and up to here, each takes only one task


cdef struct Corner:
    # A tile's first pixel of Y.
    Py_ssize_t top, left


ctypedef void (*BlockKernel)(const Job*, const Task*, Span tiles) noexcept nogil


cdef inline Py_ssize_t tile_count(const Job* job, int side) noexcept nogil:
    return ceil_div(size_of(job, Y, 1), side) * ceil_div(size_of(job, Y, 2), side)


cdef inline Corner corner_of(const Job* job, uint32_t tile, int side) noexcept nogil:
    cdef uint32_t across = ceil_div(size_of(job, Y, 2), side)
    return Corner(tile // across * side, tile % across * side)


cdef inline void find_tile_inputs(const Job* job, const Task* task, Corner corner, int n, Py_ssize_t item,
                                  const char** pixels) noexcept nogil:
    """Find a tile's n × n pixels of X. For padding, that is the row at the start of scratch."""
    cdef const Window* window = &job.step.options.conv.window
    cdef Py_ssize_t top = corner.top - window.before[0], left = corner.left - window.before[1]
    cdef const char* row
    cdef int i, j
    for i in range(n):
        row = task.data[X] + row_offset(job, task, X, top + i) * item if 0 <= top + i < size_of(job, X, 1) else NULL
        for j in range(n):
            if row and 0 <= left + j < size_of(job, X, 2):
                pixels[i * n + j] = row + (left + j) * stride_of(job, X, 2) * item
            else:
                pixels[i * n + j] = task.scratch


cdef inline void input_transform(const vec* d, int step, vec* t, int side) noexcept nogil:
    """Compute Bᵀ d along one axis, `step` apart in both arrays."""
    cdef vec even, odd
    if side == 2:
        t[0], t[step] = vsub(d[0], d[2 * step]), vadd(d[step], d[2 * step])
        t[2 * step], t[3 * step] = vsub(d[2 * step], d[step]), vsub(d[3 * step], d[step])
        return
    t[0] = vadd(vfma(d[2 * step], vsplat(-2.5), d[0]), d[4 * step])
    t[5 * step] = vadd(vfma(d[3 * step], vsplat(-2.5), d[step]), d[5 * step])
    even, odd = vfma(d[2 * step], vsplat(-2), d[4 * step]), vfma(d[step], vsplat(-2), d[3 * step])
    t[step], t[2 * step] = vfma(odd, vsplat(0.7071067811865476), even), vfma(odd, vsplat(-0.7071067811865476), even)
    even, odd = vfma(d[2 * step], vsplat(-0.5), d[4 * step]), vfma(d[step], vsplat(-0.5), d[3 * step])
    t[3 * step], t[4 * step] = vfma(odd, vsplat(1.4142135623730951), even), vfma(odd, vsplat(-1.4142135623730951), even)


cdef inline void output_transform(const vec* m, vec* y, int side) noexcept nogil:
    """Compute Aᵀ m along one axis. The weights take in a factor of each column, to save multiplications here."""
    cdef vec near_sum = vadd(m[1], m[2]), near_gap = vsub(m[1], m[2]), far_sum, far_gap
    if side == 2:
        y[0], y[1] = vadd(m[0], near_sum), vadd(near_gap, m[3])
        return
    far_sum, far_gap = vadd(m[3], m[4]), vsub(m[3], m[4])
    y[0] = vadd(vadd(m[0], near_sum), far_sum)
    y[1] = vmul(vfma(far_gap, vsplat(2), near_gap), vsplat(0.7071067811865476))
    y[2] = vmul(vfma(far_sum, vsplat(4), near_sum), vsplat(0.5))
    y[3] = vfma(vfma(far_gap, vsplat(8), near_gap), vsplat(0.3535533905932738), m[5])


cdef inline vec transform_vector(const char** pixels, Py_ssize_t at, Py_ssize_t next_tile, float* v,
                                 Py_ssize_t v_stride, int side) noexcept nogil:
    """Transform one vector of a tile's channels, and return its energy.

    That leaves out the corners, each of which reaches only its own output.
    """
    cdef vec energy = vsplat(0)
    cdef vec half[MAX_POSITIONS]
    cdef vec points[6]
    cdef vec done[6]
    cdef int n = side + 2, i, j
    for j in range(n):
        for i in range(n):
            points[i] = vload(<const float*>pixels[i * n + j] + at)
            if 0 < i < n - 1 or 0 < j < n - 1:
                energy = plus_square(energy, points[i])
            if i >= 2 and j >= 2:
                prefetch(<const float*>pixels[i * n + j] + at + next_tile)
        input_transform(points, 1, done, side)
        for i in range(n):
            half[i * n + j] = done[i]
    v = <float*>afresh(v)
    for i in range(n):
        input_transform(half + i * n, 1, done, side)
        for j in range(n):
            vstore(v, done[j])
            v += v_stride
    return energy


cdef inline Span shared_inputs(int outputs) noexcept nogil:
    """Return a span of inputs whose first or last is in each window, along a tile of so many outputs."""
    return Span(2, 4) if outputs == 4 else Span(2, 3) if outputs == 3 else Span(1, 2)


cdef inline void find_shared_pixels(const Tile* tile, const float** shared) noexcept nogil:
    cdef Span down = shared_inputs(tile.outputs_down), across = shared_inputs(tile.outputs_across)
    cdef int i
    for i in range(4):
        shared[i] = <const float*>tile.pixels[(down.stop - 1 if i // 2 else down.start) * tile.columns
                                              + (across.stop - 1 if i % 2 else across.start)]


cdef inline vec least_energy(const float** pixels, Py_ssize_t offset, Py_ssize_t channels, int count) noexcept nogil:
    """Return the least energy of so many pixels, lane by lane. It may leave out the last few channels."""
    cdef vec energies[4]
    cdef Py_ssize_t c = offset
    cdef int i
    for i in range(count):
        energies[i] = vsplat(0)
    while c + LANES <= offset + channels:
        for i in range(count):
            energies[i] = plus_square(energies[i], vload(pixels[i] + c))
        c += LANES
    for i in range(1, count):
        energies[0] = vmin(energies[0], energies[i])
    return energies[0]


cdef inline Py_ssize_t transform_run(const Job* job, const Task* task, Span tiles, float* v, Py_ssize_t v_stride,
                                     bint* direct, int side) noexcept nogil:
    """Transform the first of these tiles, and those after it that like it touch no padding. Returns how many.

    `direct` learns of each whether it must be convolved directly instead.
    """
    cdef const Window* window = &job.step.options.conv.window
    cdef Tile tile
    cdef const float* shared[4]
    cdef vec energy
    cdef Corner corner = corner_of(job, tiles.start, side)
    cdef Py_ssize_t channels = size_of(job, X, 3), next_tile = side * stride_of(job, X, 2), count = 1, t, c
    cdef Py_ssize_t top = corner.top - window.before[0], left = corner.left - window.before[1]
    if 0 <= top <= size_of(job, X, 1) - side - 2 and left >= 0:
        count = min((size_of(job, X, 2) - left - 2) // side, ceil_div(size_of(job, Y, 2) - corner.left, side))
        count = within(count, 1, tiles.stop - tiles.start)
    find_tile_inputs(job, task, corner, side + 2, sizeof(float), tile.pixels)
    tile.rows = tile.columns = side + 2
    tile.outputs_down = min(side, size_of(job, Y, 1) - corner.top)
    tile.outputs_across = min(side, size_of(job, Y, 2) - corner.left)
    find_shared_pixels(&tile, shared)
    for t in range(count):
        c, energy = 0, vsplat(0)
        while c < channels:
            c = min(c, channels - LANES)
            energy = vadd(energy, transform_vector(tile.pixels, t * next_tile + c, next_tile, v + t * channels + c,
                                                   v_stride, side))
            c += LANES
        direct[t] = False
        if not is_surely_in_range(energy, least_energy(shared, t * next_tile, channels, 4 if side == 4 else 1)):
            tile.outputs_across = min(side, size_of(job, Y, 2) - corner.left - t * side)
            direct[t] = keep_if_out_of_range(job, &tile, t * next_tile, v + t * channels, v_stride)
    return count


cdef inline void restore_vector(const float* m, Py_ssize_t m_stride, vec (*tile)[4], int side) noexcept nogil:
    cdef vec half[4][6]
    cdef vec points[6]
    cdef vec done[4]
    cdef const float* at
    cdef int n = side + 2, i, j
    for j in range(n):
        at = <const float*>afresh(m + j * m_stride)
        for i in range(n):
            points[i] = vload(at)
            at += n * m_stride
        output_transform(points, done, side)
        for i in range(side):
            half[i][j] = done[i]
    for i in range(side):
        output_transform(half[i], tile[i], side)


cdef inline Py_ssize_t restore_run(const Job* job, const Task* task, Span tiles, const float* m, Py_ssize_t m_stride,
                                   Span channels, int side) noexcept nogil:
    """Restore those of these tiles that are in the first one's row, and return how many they are."""
    cdef vec tile[4][4]
    cdef float* y[4]
    cdef const float* residual[4]
    cdef vec bias, value, low = vsplat(low_bound(job)), high = vsplat(high_bound(job))
    cdef Corner corner = corner_of(job, tiles.start, side)
    cdef Py_ssize_t y_stride = stride_of(job, Y, 2), residual_stride = stride_of(job, RESIDUAL, 2), left = corner.left
    cdef Py_ssize_t count = min(tiles.stop - tiles.start, ceil_div(size_of(job, Y, 2) - left, side)), columns, c, lanes
    cdef int i, j
    for i in range(side):
        y[i], residual[i] = NULL, NULL
        if corner.top + i < task.rows.stop:
            y[i], residual[i] = row_of(job, task, Y, corner.top + i), early_residual(job, task, corner.top + i)
    while left < corner.left + count * side:
        c, columns = channels.start, size_of(job, Y, 2) - left
        while c < channels.stop:
            lanes = channels.stop - c
            bias = load_or_zero(<const float*>task.data[BIAS], c, lanes)
            restore_vector(m, m_stride, tile, side)
            for i in range(side):
                for j in range(side):
                    if y[i] and j < columns:
                        value = vadd(tile[i][j], bias)
                        if residual[i]:
                            value = vadd(value, load_some(residual[i] + (left + j) * residual_stride + c, lanes))
                        store_some(y[i] + (left + j) * y_stride + c, vclip(value, low, high), lanes)
            c, m = c + LANES, m + LANES
        left += side
    return count


cdef void convolve_tile_directly(const Job* job, const Task* task, Corner corner, const float* x,
                                 Py_ssize_t x_stride) noexcept nogil:
    """Make the task's channels of one tile from its own pixels, which lie `x_stride` apart."""
    cdef float w[RECOVERED_DEPTH * PANEL]
    cdef float sums[MAX_TILE_SIDE][MAX_TILE_SIDE][PANEL]
    cdef int side = job.rows.grain, n = side + 2, tap, i, j
    cdef Py_ssize_t depth = size_of(job, X, 3), c = task.columns.start, k, count
    cdef const float* u
    while c < task.columns.stop:
        memset(sums, 0, sizeof(sums))
        u, k = weights_of(job, task) + c * n * n * depth, 0
        while k < depth:
            count = min(depth - k, RECOVERED_DEPTH)
            for tap in range(9):
                recover_tap(u + k * PANEL, depth * PANEL, tap // 3, tap % 3, side, w, count * PANEL)
                for i in range(side):
                    add_tap(x + ((i + tap // 3) * n + tap % 3) * x_stride + k, x_stride, side, w, count, sums[i][0])
            k += count
        for i in range(min(side, task.rows.stop - corner.top)):
            for j in range(min(side, size_of(job, Y, 2) - corner.left)):
                store_panel(job, task, sums[i][j], corner.top + i, corner.left + j, c)
        c += PANEL


cdef inline Py_ssize_t position_stride(Py_ssize_t tiles, Py_ssize_t channels) noexcept nogil:
    """Return an odd number of cache lines, in floats, so that a tile's positions fall in different sets."""
    return (ceil_div(tiles * channels, PANEL) | 1) * PANEL


cdef inline void convolve_tiles(const Job* job, const Task* task, Span tiles, int side) noexcept nogil:
    cdef Py_ssize_t positions = (side + 2) * (side + 2)
    cdef Py_ssize_t depth = size_of(job, X, 3), count = tiles.stop - tiles.start, t, position
    cdef Py_ssize_t v_stride = position_stride(count, depth), m_stride
    cdef float* v = <float*>task.scratch + round_up(depth, PANEL)
    cdef float* m = v + positions * v_stride
    cdef Product p
    cdef Span channels = Span(task.columns.start, task.columns.start)
    cdef bint direct[MAX_BLOCK_TILES]
    cdef Py_ssize_t directs = 0, stop
    t = 0
    while t < count:
        t += transform_run(job, task, Span(tiles.start + t, tiles.stop), v + t * depth, v_stride, direct + t, side)
    for t in range(count):
        if direct[t]:
            convolve_tile_directly(job, task, corner_of(job, tiles.start + t, side), v + t * depth, v_stride)
            directs += 1

    start_product(&p, NULL, depth, size_of(job, Y, 3))
    p.pixels, p.x_stride, p.panel_stride = count, depth, positions * depth * PANEL
    while channels.stop < task.columns.stop and directs < count:
        p.y_stride = strip_vecs(task.columns.stop - channels.stop) * LANES
        channels = Span(channels.stop, min(channels.stop + p.y_stride, task.columns.stop))
        m_stride = position_stride(count, p.y_stride)
        p.w = weights_of(job, task) + channels.start // PANEL * p.panel_stride
        for position in range(positions):
            p.x, p.y, p.ahead = v + position * v_stride, m + position * m_stride, p.w + depth * PANEL
            if has_few_channels(job):
                multiply_few_channels(&p)
            else:
                strip(&p, p.y_stride // LANES)
            p.w = p.ahead
        t = 0
        while t < count:
            stop = t if directs else count
            while stop < count and not direct[stop]:
                stop += 1
            while t < stop:
                t += restore_run(job, task, Span(tiles.start + t, tiles.start + stop), m + t * p.y_stride, m_stride,
                                 channels, side)
            t += 1


cdef void finish_tiles(const Job* job, const Task* task, Span tiles, Py_ssize_t side) noexcept nogil:
    cdef Py_ssize_t across = ceil_div(size_of(job, Y, 2), side), t = tiles.start, count, row, left
    while t < tiles.stop:
        left, count = t % across * side, min(tiles.stop - t, across - t % across)
        for row in range(t // across * side, min((t // across + 1) * side, task.rows.stop)):
            finish(job, task, row, left, min(count * side, size_of(job, Y, 2) - left), task.columns)
        t += count


cdef void winograd_block(const Job* job, const Task* task, Span tiles) noexcept nogil:
    if job.rows.grain == 2:
        convolve_tiles(job, task, tiles, 2)
    else:
        convolve_tiles(job, task, tiles, 4)
    finish_tiles(job, task, tiles, job.rows.grain)


cdef inline Py_ssize_t tile_grain(const Job* job) noexcept nogil:
    """Return the number of which blocks are multiples, so that they fill the product's tiles."""
    return MAX_TILE_ROWS if WIDE and size_of(job, Y, 3) < TILE_VECS * LANES else 6


cdef void for_each_block(const Job* job, const Task* task, BlockKernel kernel) noexcept nogil:
    cdef Py_ssize_t side = job.rows.grain, across = ceil_div(size_of(job, Y, 2), side)
    cdef Py_ssize_t first = task.rows.start // side * across, stop = ceil_div(task.rows.stop, side) * across
    cdef Py_ssize_t most = job.block_columns
    cdef Py_ssize_t block = min(round_up(even_share(stop - first, most), tile_grain(job)), most)
    while first < stop:
        kernel(job, task, Span(first, min(first + block, stop)))
        first += block


cdef void winograd(const Job* job, const Task* task) noexcept nogil:
    fill_floats(<float*>task.scratch, 0, size_of(job, X, 3))
    for_each_block(job, task, winograd_block)


cdef Span winograd_reach(const Job* job, Span rows) noexcept nogil:
    return conv_reach(job, Span(rows.start, round_up(rows.stop, job.rows.grain)))


cdef void prepare_winograd(Job* job) noexcept nogil:
    cdef Py_ssize_t side = 2 if job.step.options.conv.layout == L_WINOGRAD2 else 4
    cdef Py_ssize_t positions = (side + 2) * (side + 2), depth = size_of(job, X, 3)
    cdef Py_ssize_t tiles = tile_count(job, side)
    cdef Py_ssize_t widest = min(round_up(size_of(job, Y, 3), LANES), WINOGRAD_STRIP)
    cdef Py_ssize_t tile_bytes = positions * (depth + widest) * sizeof(float)
    # Weights that outgrow L2 are read again for each block, so they want large blocks.
    cdef bint heavy = weight_bytes(job) > L2_BYTES // 2
    divide_image(job, TILE_VECS * LANES)
    job.kernel, job.reach, job.rows.grain = winograd, winograd_reach, side
    cdef Py_ssize_t grain = tile_grain(job)
    cdef Py_ssize_t least = 5 if heavy else 2 if tiles > 16 else 1  # or a small image's scratch would dwarf it
    cdef Py_ssize_t fitting = L2_BYTES // (2 if heavy else 8) // tile_bytes // grain
    job.block_columns = within(fitting, least, MAX_BLOCK_TILES // grain) * grain
    job.block_columns = min(job.block_columns, tiles)
    job.cycles = element_count(job, Y) * positions * (depth + TRANSFORM_OVERHEAD) / (side * side * 2 * LANES)
    job.columns_first = heavy and tiles * job.samples.extent <= FEW_TILES
    job.coarse = heavy and tiles <= MAX_COARSE_TILES
    cdef Py_ssize_t input_floats = positions * position_stride(job.block_columns, depth)
    cdef Py_ssize_t product_floats = positions * position_stride(job.block_columns, widest)
    job.scratch_bytes = sizeof(float) * (round_up(depth, PANEL) + input_floats + product_floats)
