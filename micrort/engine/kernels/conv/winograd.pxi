# 3×3 convolution by Winograd's F(2×2) and F(4×4), which take 2.25 and 4 times fewer multiplications.
#
# F(4×4) interpolates at 0, ±1/√2, ±√2 and infinity, which loses several times less precision than the usual
# ±1, ±2. ops/nn/packing.py holds the matching weight transforms.
#
# Scratch holds a row of zeros that stands in for padding, and then a TileBlock.

# needs core: jobs, limits, sizes, steps
# needs kernels/support: lanes, operands
# needs kernels/movement: convert, copy
# needs kernels/elementwise: functions
# needs kernels/gemm: few_channels, float_tiles, matmul
# needs kernels/conv: epilogue, geometry, winograd_guard, winograd_taps, winograd_tiles

from libc.stdint cimport uint32_t
from libc.string cimport memset

from micrort.engine.port.sets cimport *
from micrort.engine.simd.simd cimport *


cdef enum:
    WINOGRAD_STRIP = MAX_TILE_VECS * LANES
    GROUP_FLOATS = 256        # of a row of X, whose tiles are transformed together while the next so many are fetched
    MAX_GROUP_TILES = 8
    FETCHED_FLOATS = 1048576  # a larger result is taken to lie beyond the caches
    TRANSFORM_OVERHEAD = 16   # what an output's transforms cost, in input channels
    FEW_TILES = 36            # up to here, threads divide heavy weights rather than the tiles
    MAX_COARSE_TILES = 128    # and up to here, each takes only one task


cdef struct TileRows:
    # The rows of X behind a run of tiles. One of padding is the zeros in scratch, and its mask drops any offset.
    const float* starts[6]
    Py_ssize_t masks[6]
    Py_ssize_t width, stride, channels
    Py_ssize_t ahead  # from a pixel to the one that is fetched meanwhile


cdef struct OutputRows:
    # The rows of Y and of the residual under a run of tiles.
    float* y[4]
    const float* residual[4]
    Py_ssize_t count, y_stride, residual_stride


cdef inline void input_transform(const vec* d, vec* t, int side) noexcept nogil:
    """Compute Bᵀ d along one axis."""
    cdef vec even, odd
    if side == 2:
        t[0], t[1], t[2], t[3] = vsub(d[0], d[2]), vadd(d[1], d[2]), vsub(d[2], d[1]), vsub(d[3], d[1])
        return
    t[0], t[5] = vadd(vfma(d[2], vsplat(-2.5), d[0]), d[4]), vadd(vfma(d[3], vsplat(-2.5), d[1]), d[5])
    even, odd = vfma(d[2], vsplat(-2), d[4]), vfma(d[1], vsplat(-2), d[3])
    t[1], t[2] = vfma(odd, vsplat(0.7071067811865476), even), vfma(odd, vsplat(-0.7071067811865476), even)
    even, odd = vfma(d[2], vsplat(-0.5), d[4]), vfma(d[1], vsplat(-0.5), d[3])
    t[3], t[4] = vfma(odd, vsplat(1.4142135623730951), even), vfma(odd, vsplat(-1.4142135623730951), even)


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


cdef inline void find_tile_rows(const Job* job, const Task* task, Py_ssize_t top, TileRows* x, int n) noexcept nogil:
    cdef int i
    x.width, x.stride, x.channels = size_of(job, X, 2), stride_of(job, X, 2), size_of(job, X, 3)
    for i in range(n):
        x.masks[i] = -1 if 0 <= top + i < size_of(job, X, 1) else 0
        x.starts[i] = row_of(job, task, X, top + i) if x.masks[i] else <float*>task.scratch


cdef inline const float* input_at(const TileRows* x, int row, Py_ssize_t offset) noexcept nogil:
    return x.starts[row] + (offset & x.masks[row])


cdef inline vec transform_column(const TileRows* x, Py_ssize_t column, Py_ssize_t c, vec* done,
                                 bint fetches, int side) noexcept nogil:
    """Transform one vector of channels down a column, and return its energy."""
    cdef vec energy = vsplat(0)
    cdef vec points[6]
    cdef int i
    if not 0 <= column < x.width:
        for i in range(side + 2):
            done[i] = vsplat(0)
        return energy
    for i in range(side + 2):
        points[i] = vload(input_at(x, i, column * x.stride + c))
        energy = plus_square(energy, points[i])
        if fetches and i >= 2:
            prefetch(input_at(x, i, column * x.stride + c) + x.ahead)
    input_transform(points, done, side)
    return energy


cdef inline void transform_vectors(const TileRows* x, Py_ssize_t left, Py_ssize_t c, Py_ssize_t tiles, float* v,
                                   Py_ssize_t v_stride, vec* energies, int side) noexcept nogil:
    """Transform one vector of channels along some tiles, each of which passes two columns on to the next."""
    cdef vec half[6][6]
    cdef vec points[6]
    cdef vec done[6]
    cdef vec passed = vsplat(0), energy
    cdef float* at
    cdef Py_ssize_t t
    cdef int n = side + 2, i, j
    for j in range(2):
        passed = vadd(passed, transform_column(x, left + j, c, half[j], False, side))
    for t in range(tiles):
        energy, passed = vadd(energies[t], passed), vsplat(0)
        for j in range(2, n):
            if j < side:
                energy = vadd(energy, transform_column(x, left + t * side + j, c, half[j], True, side))
            else:
                passed = vadd(passed, transform_column(x, left + t * side + j, c, half[j], True, side))
        energies[t] = vadd(energy, passed)
        at = <float*>afresh(v + t * x.channels + c)
        for i in range(n):
            for j in range(n):
                points[j] = half[j][i]
            input_transform(points, done, side)
            for j in range(n):
                vstore(at, done[j])
                at += v_stride
            half[0][i], half[1][i] = points[side], points[side + 1]


cdef inline Span shared_inputs(int outputs) noexcept nogil:
    """Return a span of inputs whose first or last is in each window, along a tile of so many outputs."""
    return Span(2, 4) if outputs == 4 else Span(2, 3) if outputs == 3 else Span(1, 2)


cdef inline vec least_energy(const TileRows* x, Span rows, Span columns) noexcept nogil:
    """Return the least energy at the corners of these pixels, lane by lane. It may leave out the last few channels."""
    cdef vec energies[4]
    cdef Py_ssize_t c = 0, row, column
    cdef int i
    for i in range(4):
        energies[i] = vsplat(0)
    while c + LANES <= x.channels and columns.start >= 0 and columns.stop <= x.width:
        for i in range(4):
            row, column = rows.stop - 1 if i // 2 else rows.start, columns.stop - 1 if i % 2 else columns.start
            energies[i] = plus_square(energies[i], vload(input_at(x, row, column * x.stride + c)))
        c += LANES
    return vmin(vmin(energies[0], energies[1]), vmin(energies[2], energies[3]))


cdef bint keep_tile_if_out_of_range(const Job* job, const Task* task, Corner corner, float* v,
                                    Py_ssize_t v_stride) noexcept nogil:
    cdef Py_ssize_t side = job.rows.grain
    cdef Tile tile
    tile.rows = tile.columns = side + 2
    tile.outputs_down = min(side, size_of(job, Y, 1) - corner.top)
    tile.outputs_across = min(side, size_of(job, Y, 2) - corner.left)
    find_tile_inputs(job, task, corner, tile.rows, sizeof(float), tile.pixels)
    return keep_if_out_of_range(job, &tile, v, v_stride)


cdef inline void transform_tiles(const TileRows* x, Py_ssize_t left, Py_ssize_t tiles, float* v, Py_ssize_t v_stride,
                                 vec* energies, int side) noexcept nogil:
    cdef Py_ssize_t c = 0, t
    for t in range(tiles):
        energies[t] = vsplat(0)
    while c < x.channels:
        c = min(c, x.channels - LANES)
        if side == 2:
            transform_vectors(x, left, c, tiles, v, v_stride, energies, 2)
        else:
            transform_vectors(x, left, c, tiles, v, v_stride, energies, 4)
        c += LANES


cdef Py_ssize_t transform_run(const Job* job, const Task* task, Span tiles, float* v, Py_ssize_t v_stride,
                              bint* direct) noexcept nogil:
    """Transform those of these tiles that are in the first one's row, and return how many they are.

    `direct` learns of each whether it must be convolved directly instead.
    """
    cdef const Window* window = &job.step.options.conv.window
    cdef int side = job.rows.grain
    cdef Corner corner = corner_of(job, tiles.start, side)
    cdef Py_ssize_t count = tiles_in_row(job, corner, tiles, side), left = corner.left - window.before[1], t = 0, i
    cdef Py_ssize_t group = within(GROUP_FLOATS // side // <uint32_t>size_of(job, X, 3), 1, MAX_GROUP_TILES)
    cdef Span down = shared_inputs(min(side, size_of(job, Y, 1) - corner.top)), across
    cdef vec energies[MAX_GROUP_TILES]
    cdef vec least
    cdef TileRows x
    memset(&x, 0, sizeof(x))  # F(2×2) fills only four rows, and compilers can't tell that it reads no more.
    find_tile_rows(job, task, corner.top - window.before[0], &x, side + 2)
    x.ahead = group * side * x.stride
    while t < count:
        group = min(group, count - t)
        transform_tiles(&x, left, group, v, v_stride, energies, side)
        for i in range(group):
            across = shared_inputs(min(side, size_of(job, Y, 2) - corner.left))
            least = least_energy(&x, down, Span(left + across.start, left + across.stop))
            direct[t] = (not is_surely_in_range(energies[i], least)
                         and keep_tile_if_out_of_range(job, task, corner, v, v_stride))
            t, v, left, corner.left = t + 1, v + x.channels, left + side, corner.left + side
    return count


cdef inline void restore_vector(const OutputRows* out, Py_ssize_t left, Py_ssize_t c, const float* m,
                                Py_ssize_t m_stride, vec bias, vec low, vec high, int columns, int lanes,
                                int side) noexcept nogil:
    """Make one vector of a tile's channels, of which so many columns and lanes lie within Y."""
    cdef vec half[4][6]
    cdef vec points[6]
    cdef vec done[4]
    cdef const float* at
    cdef float* y
    cdef const float* residual
    cdef Py_ssize_t y_stride = out.y_stride, residual_stride = out.residual_stride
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
        if i == out.count:
            break
        output_transform(half[i], done, side)
        if out.residual[i]:
            residual = out.residual[i] + left * residual_stride + c
            for j in range(side):
                if j == 0 or j < columns:
                    done[j] = vadd(done[j], load_lanes(residual + j * residual_stride, lanes))
        y = out.y[i] + left * y_stride + c
        for j in range(side):
            if j == 0 or j < columns:
                store_lanes(y + j * y_stride, vclip(vadd(done[j], bias), low, high), lanes)


cdef Py_ssize_t restore_run(const Job* job, const Task* task, Span tiles, const float* m, Py_ssize_t m_stride,
                            Span channels) noexcept nogil:
    """Restore those of these tiles that are in the first one's row, and return how many they are."""
    cdef vec bias, low = vsplat(low_bound(job)), high = vsplat(high_bound(job))
    cdef int side = job.rows.grain, columns, lanes
    cdef Corner corner = corner_of(job, tiles.start, side)
    cdef Py_ssize_t count = tiles_in_row(job, corner, tiles, side), left = corner.left, row, c
    cdef OutputRows out
    out.y_stride, out.residual_stride = stride_of(job, Y, 2), stride_of(job, RESIDUAL, 2)
    out.count = min(side, task.rows.stop - corner.top)
    for row in range(out.count):
        out.y[row] = row_of(job, task, Y, corner.top + row)
        out.residual[row] = early_residual(job, task, corner.top + row)
    while left < corner.left + count * side:
        c, columns = channels.start, min(size_of(job, Y, 2) - left, side)
        while c < channels.stop:
            lanes = min(channels.stop - c, LANES)
            bias = load_or_zero(<const float*>task.data[BIAS], c, lanes)
            if side == 2:
                restore_vector(&out, left, c, m, m_stride, bias, low, high, columns, lanes, 2)
            else:
                restore_vector(&out, left, c, m, m_stride, bias, low, high, columns, lanes, 4)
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
    cdef const char* taps
    while c < task.columns.stop:
        memset(sums, 0, sizeof(sums))
        u, k = weights_of(job, task) + c * n * n * depth, 0
        while k < depth:
            count = min(depth - k, RECOVERED_DEPTH)
            for tap in range(9):
                if holds_taps(job):
                    taps = taps_of(job, task, c, k) + tap * PANEL * item_size(type_of(job, W))
                    widen_block(Grid(<char*>taps, KERNEL_FLOATS, 1), type_of(job, W), w, count, PANEL)
                else:
                    recover_tap(u + k * PANEL, depth * PANEL, tap // 3, tap % 3, side, w, count * PANEL)
                for i in range(side):
                    add_tap(x + ((i + tap // 3) * n + tap % 3) * x_stride + k, x_stride, side, w, count, sums[i][0])
            k += count
        for i in range(min(side, task.rows.stop - corner.top)):
            for j in range(min(side, size_of(job, Y, 2) - corner.left)):
                store_panel(job, task, sums[i][j], corner.top + i, corner.left + j, c)
        c += PANEL


cdef void fetch_outputs(const Job* job, const Task* task, Span tiles, Py_ssize_t position) noexcept nogil:
    """Start to fetch a ninth of one row of these tiles, which are F(4×4)'s, so that the stores needn't wait."""
    cdef Corner corner = corner_of(job, tiles.start, 4)
    cdef Py_ssize_t lines = ceil_div(4 * (tiles.stop - tiles.start) * stride_of(job, Y, 2), 9 * PANEL), line
    cdef const float* row = row_of(job, task, Y, corner.top + position // 9) + corner.left * stride_of(job, Y, 2)
    for line in range(position % 9 * lines, (position % 9 + 1) * lines):
        prefetch(afresh(row + line * PANEL))


cdef inline bint has_far_outputs(const Job* job) noexcept nogil:
    return (job.rows.grain == 4
            and not job.rings[Y].rows
            and 2 * size_of(job, Y, 3) >= stride_of(job, Y, 2)
            and size_of(job, Y, 1) * stride_of(job, Y, 1) > FETCHED_FLOATS)


cdef void multiply_transformed(const Job* job, const Task* task, const TileBlock* block, Span channels) noexcept nogil:
    """Make a strip's products with weights that the plan holds transformed."""
    cdef Py_ssize_t side = job.rows.grain, positions = (side + 2) * (side + 2), depth = size_of(job, X, 3), position
    cdef bint has_few = has_few_channels(job), fetches = channels.start == 0 and has_far_outputs(job)
    cdef Product p
    start_product(&p, NULL, depth, size_of(job, Y, 3))
    p.pixels, p.x_stride, p.y_stride = block.tiles.stop - block.tiles.start, depth, block.width
    p.panel_stride = positions * depth * PANEL
    p.w = weights_of(job, task) + channels.start // PANEL * p.panel_stride
    for position in range(positions):
        p.x, p.y, p.ahead = inputs_at(block, position), products_at(block, position), p.w + depth * PANEL
        if fetches:
            fetch_outputs(job, task, block.tiles, position)
        if has_few:
            multiply_few_channels(&p)
        else:
            strip(&p, block.width // LANES)
        p.w = p.ahead


cdef inline Py_ssize_t tile_room(const Job* job, Py_ssize_t tiles) noexcept nogil:
    return round_up(tiles, FUSED_TILES) if fuses_taps(job) else tiles


cdef void convolve_tiles(const Job* job, const Task* task, Span tiles) noexcept nogil:
    cdef Py_ssize_t side = job.rows.grain, positions = (side + 2) * (side + 2), depth = size_of(job, X, 3)
    cdef Py_ssize_t count = tiles.stop - tiles.start, t = 0, directs = 0, left, stop
    cdef Span channels = Span(task.columns.start, task.columns.start)
    cdef bint direct[MAX_BLOCK_TILES]
    cdef TileBlock block
    block.tiles, block.inputs_stride = tiles, position_stride(tile_room(job, count), depth)
    block.inputs = <float*>task.scratch + round_up(depth, PANEL)
    block.products = inputs_at(&block, positions)
    while t < count:
        t += transform_run(job, task, Span(tiles.start + t, tiles.stop), block.inputs + t * depth, block.inputs_stride,
                           direct + t)
    for t in range(count):
        if direct[t]:
            convolve_tile_directly(job, task, corner_of(job, tiles.start + t, side), block.inputs + t * depth,
                                   block.inputs_stride)
            directs += 1

    while channels.stop < task.columns.stop and directs < count:
        left = task.columns.stop - channels.stop
        block.width = (taps_strip_vecs(job, left) if holds_taps(job) else strip_vecs(left)) * LANES
        block.products_stride = position_stride(tile_room(job, count), block.width)
        block.spare = products_at(&block, positions)
        channels = Span(channels.stop, channels.stop + min(block.width, left))
        if fuses_taps(job):
            multiply_fused(job, task, &block, channels.start)
        elif holds_taps(job):
            multiply_by_rows(job, task, &block, channels)
        else:
            multiply_transformed(job, task, &block, channels)
        t = 0
        while t < count:
            stop = t if directs else count
            while stop < count and not direct[stop]:
                stop += 1
            while t < stop:
                t += restore_run(job, task, Span(tiles.start + t, tiles.start + stop), block.products + t * block.width,
                                 block.products_stride, channels)
            t += 1


cdef void finish_tiles(const Job* job, const Task* task, Span tiles, Py_ssize_t side) noexcept nogil:
    cdef Py_ssize_t across = ceil_div(size_of(job, Y, 2), side), t = tiles.start, count, row, left
    while t < tiles.stop:
        left, count = t % across * side, min(tiles.stop - t, across - t % across)
        for row in range(t // across * side, min((t // across + 1) * side, task.rows.stop)):
            finish(job, task, row, left, min(count * side, size_of(job, Y, 2) - left), task.columns)
        t += count


cdef void winograd_block(const Job* job, const Task* task, Span tiles) noexcept nogil:
    convolve_tiles(job, task, tiles)
    finish_tiles(job, task, tiles, job.rows.grain)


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
    cdef bint heavy = positions * <double>depth * size_of(job, Y, 3) * sizeof(float) > L2_BYTES // 2
    divide_image(job, TILE_VECS * LANES)
    job.kernel, job.reach, job.rows.grain = winograd, winograd_reach, side
    cdef Py_ssize_t grain = tile_grain(job)
    cdef Py_ssize_t least = 2 if tiles > 16 else 1  # grains, or a small image's scratch would dwarf it
    if heavy or (holds_taps(job) and not is_lean(job)):
        least = 5
    cdef Py_ssize_t fitting = L2_BYTES // (2 if heavy else 8) // tile_bytes // grain
    job.block_columns = within(fitting, least, MAX_BLOCK_TILES // grain) * grain
    job.block_columns = min(job.block_columns, tiles)
    job.cycles = element_count(job, Y) * positions * (depth + TRANSFORM_OVERHEAD) / (side * side * 2 * LANES)
    job.columns_first = heavy and tiles * job.samples.extent <= FEW_TILES
    job.coarse = heavy and tiles <= MAX_COARSE_TILES
    cdef Py_ssize_t input_floats = positions * position_stride(tile_room(job, job.block_columns), depth)
    cdef Py_ssize_t product_floats = positions * position_stride(tile_room(job, job.block_columns), widest)
    cdef Py_ssize_t spare_floats = spare_floats_for_taps(job) if holds_taps(job) else 0
    job.scratch_bytes = sizeof(float) * (round_up(depth, PANEL) + input_floats + product_floats + spare_floats)
