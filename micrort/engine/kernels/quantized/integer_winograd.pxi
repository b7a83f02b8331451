# Quantized 3×3 convolution by Winograd's F(4×4) in 16-bit numbers, which takes a quarter of the products.
#
# It interpolates at 0, 1, -1, 2, -1/2 and infinity. Scaled by 30 along each axis, the transforms are whole numbers that
# fit 16 bits. The sums wrap around, but their odd factor of 225 has an inverse modulo 2³², which leaves exactly four
# times the direct ones. The usual -2 in place of -1/2 would leave 64 times, and so overflow in most layers.
#
# The weights stay L_QUADS. Each block of tiles transforms a strip of them, one row of positions at a time.
#
# Scratch holds a row of the zero point that stands in for padding, the transformed inputs [36][tiles][C / 2], a strip's
# weights [C / 2][6][strip], and its products [tiles][36][strip]. All but the first count int32s.

# needs core: jobs, limits, sizes, steps
# needs kernels/support: operands
# needs kernels/gemm: integer_tiles, quads, requantize
# needs kernels/conv: geometry, winograd, winograd_tiles

from libc.stdint cimport int8_t, int32_t, uint8_t
from libc.string cimport memset

from micrort.engine.port.sets cimport *
from micrort.engine.simd.simd cimport *


cdef enum:
    TILE_SIDE = 4
    POINTS = TILE_SIDE + 2
    PAIR_POSITIONS = POINTS * POINTS
    INVERSE_OF_225 = -2023406815  # modulo 2³²
    MAX_PAIRED_INPUTS = 1824  # with more, four times a sum could overflow

    PAIR_VECS = PANEL_VECS + WIDE * QUICK_DOTS  # in a strip. With one, a dot product would wait for its loads
    PAIR_STRIP = PAIR_VECS * LANES
    PAIR_ROW = POINTS * PAIR_STRIP  # the weights of one pair, for a row of positions
    PAIR_TILE_ROWS = 6 + 2 * WIDE
    MIN_PAIR_TILE_ROWS = 4
    MIN_PAIR_BLOCK = 16  # tiles
    MAX_PAIR_BLOCK = 56

    # Rough cycles to transform a vector: of a tile's inputs, of its sums, and of a window's weights.
    INPUT_CYCLES = 100
    SUM_CYCLES = 90
    WEIGHT_CYCLES = 110


cdef struct RestoredTile:
    Bounds bounds
    const ivec* sums  # one vector of channels for each pixel
    char** y          # its rows of Y
    Py_ssize_t left, rows, columns


cdef inline void transform_inputs(const ivec* d, ivec* t, int step) noexcept nogil:
    """Compute Bᵀ d along one axis."""
    cdef ivec odd = psub(d[3], d[1]), even = psub(d[4], d[2])
    cdef ivec at_two = padd(padd(even, even), odd), at_half = psub(padd(odd, odd), even)
    cdef ivec first = psub(psub(d[0], d[2]), at_half), last = psub(psub(d[5], d[3]), at_two)
    t[0] = padd(padd(first, first), odd)
    t[step] = psub(ptimes(padd(d[2], d[3]), 3), padd(at_two, odd))
    t[2 * step] = padd(ptimes(psub(d[2], d[3]), 3), psub(even, at_half))
    t[3 * step], t[4 * step] = at_two, at_half
    t[5 * step] = padd(padd(last, last), even)


cdef inline void transform_taps(const ivec* g, ivec* u) noexcept nogil:
    """Compute G g along a row of the window."""
    cdef ivec ends = padd(g[0], g[2])
    cdef ivec upper = padd(padd(g[2], g[2]), g[1]), lower = psub(padd(g[0], g[0]), g[1])
    u[0], u[5] = ptimes(g[0], 15), ptimes(g[2], 15)
    u[1], u[2] = ptimes(padd(ends, g[1]), 5), ptimes(psub(ends, g[1]), 5)
    u[3], u[4] = padd(padd(upper, upper), g[0]), padd(padd(lower, lower), g[2])


cdef inline int tap_factor(int point, int tap) noexcept nogil:
    """Return the size of an element of that G. The middle tap is subtracted at -1 and at -1/2."""
    if point in (0, 5):
        return 15 if tap == point // 2 else 0
    return 5 if point < 3 else 1 << tap if point == 3 else 4 >> tap


cdef inline void restore_sums(const ivec* m, ivec* y, int step) noexcept nogil:
    """Compute Aᵀ m along one axis."""
    cdef ivec even = iadd(m[1], m[2]), odd = isub(m[1], m[2])
    cdef ivec lower = isub(m[3], iadd(m[4], m[4])), upper = iadd(iadd(m[3], m[3]), m[4])
    y[0] = iadd(iadd(m[0], even), iadd(m[3], ishift_left(m[4], 3)))
    y[step] = iadd(odd, iadd(lower, lower))
    y[2 * step] = iadd(even, iadd(upper, upper))
    y[3 * step] = iadd(iadd(m[5], odd), isub(ishift_left(m[3], 3), m[4]))


cdef outlined transform_integer_tile(const Job* job, const Task* task, Corner corner, int32_t* v,
                                     Py_ssize_t v_stride) noexcept nogil:
    cdef const char* pixels[PAIR_POSITIONS]
    cdef ivec half[PAIR_POSITIONS]
    cdef ivec points[POINTS]
    cdef Py_ssize_t channels = size_of(job, X, 3), c = 0
    cdef const char** found
    cdef int32_t* position
    cdef int i, j
    find_tile_inputs(job, task, corner, POINTS, sizeof(uint8_t), pixels)
    while c < channels:
        c, found = min(c, channels - 2 * LANES), <const char**>afresh(pixels)
        for j in range(POINTS):
            for i in range(POINTS):
                points[i] = pload_bytes(<const uint8_t*>found[i * POINTS + j] + c)
            transform_inputs(points, half + j, POINTS)
        position = <int32_t*>afresh(v + (c >> 1))
        for i in range(POINTS):
            transform_inputs(half + i * POINTS, points, 1)
            for j in range(POINTS):
                istore(position, points[j])
                position += v_stride
        c += 2 * LANES


cdef inline void transform_kernels(const int8_t* w, Py_ssize_t tap_stride, const ivec* factors, bint subtracts,
                                   int32_t* u) noexcept nogil:
    cdef ivec columns[3]
    cdef ivec points[POINTS]
    cdef ivec ends, middle
    cdef int j
    for j in range(3):
        ends = padd(pweigh(w + j * tap_stride, factors[0]), pweigh(w + (6 + j) * tap_stride, factors[2]))
        middle = pweigh(w + (3 + j) * tap_stride, factors[1])
        columns[j] = psub(ends, middle) if subtracts else padd(ends, middle)
    transform_taps(columns, points)
    for j in range(POINTS):
        istore(u + j * PAIR_STRIP, points[j])


cdef outlined transform_weight_row(const int8_t* w, Py_ssize_t quads, int point, int32_t* u) noexcept nogil:
    """Transform one vector of output channels, for a row of positions. Each quad gives its even pair, then its odd."""
    cdef ivec factors[2][3]
    cdef Py_ssize_t k
    cdef int odd, tap
    for tap in range(3):
        factors[0][tap] = isplat(tap_factor(point, tap) * 0x10001)
        factors[1][tap] = ishift_left(factors[0][tap], 8)
    for k in range(quads):
        if point in (2, 4):
            for odd in range(2):
                transform_kernels(w, quads * QUAD_BYTES, factors[odd], True, u + odd * PAIR_ROW)
        else:
            for odd in range(2):
                transform_kernels(w, quads * QUAD_BYTES, factors[odd], False, u + odd * PAIR_ROW)
        w, u = w + QUAD_BYTES, u + 2 * PAIR_ROW


cdef inline void pair_tile(const int32_t* x, const int32_t* u, Py_ssize_t pairs, int32_t* m, int rows) noexcept nogil:
    """Multiply `rows` tiles by a strip. Pass a constant, so that the sums stay in registers."""
    cdef ivec acc[PAIR_TILE_ROWS][PAIR_VECS]
    cdef ivec weights[PAIR_VECS]
    cdef const int32_t* stop = x + pairs
    cdef const int32_t* next_x = x + rows * pairs
    cdef int r, v
    for r in range(rows):
        for v in range(PAIR_VECS):
            acc[r][v] = iown(isplat(0))
    while True:
        for v in range(PAIR_VECS):
            weights[v] = iload(u + v * LANES)
        for r in range(rows):
            for v in range(PAIR_VECS):
                acc[r][v] = pdot(acc[r][v], isplat(x[r * pairs]), weights[v])
        if QUICK_DOTS:
            prefetch_to_l1(next_x)
        x, next_x, u = x + 1, next_x + PAIR_TILE_ROWS, u + PAIR_ROW
        if x == stop:
            break
    for r in range(rows):
        for v in range(PAIR_VECS):
            istore(m + r * PAIR_POSITIONS * PAIR_STRIP + v * LANES, iown(acc[r][v]))


cdef outlined multiply_pairs(const int32_t* x, const int32_t* u, Py_ssize_t pairs, int32_t* m, Py_ssize_t tiles,
                             const char* ahead, Py_ssize_t lines_ahead) noexcept nogil:
    """Multiply at one position, and before each tile fetch some cache lines. The last may take rows that are spare."""
    cdef Py_ssize_t rows, line
    while tiles > 0:
        for line in range(lines_ahead):
            prefetch(ahead)
            ahead += QUAD_BYTES
        if tiles >= PAIR_TILE_ROWS + MIN_PAIR_TILE_ROWS:
            rows = PAIR_TILE_ROWS
        else:
            rows = max(tiles if tiles <= PAIR_TILE_ROWS else (tiles + 1) >> 1, MIN_PAIR_TILE_ROWS)
        if rows == PAIR_TILE_ROWS: pair_tile(x, u, pairs, m, PAIR_TILE_ROWS)
        elif rows == 7 and WIDE: pair_tile(x, u, pairs, m, PAIR_TILE_ROWS - 1)
        elif rows == 6 and WIDE: pair_tile(x, u, pairs, m, 6)
        elif rows == 5: pair_tile(x, u, pairs, m, 5)
        else: pair_tile(x, u, pairs, m, MIN_PAIR_TILE_ROWS)
        x, m, tiles = x + rows * pairs, m + rows * PAIR_POSITIONS * PAIR_STRIP, tiles - rows


cdef outlined restore_integer_tile(const int32_t* m, ivec start, ivec (*sums)[TILE_SIDE]) noexcept nogil:
    """Restore one vector of each of a tile's pixels."""
    cdef ivec half[TILE_SIDE * POINTS]
    cdef ivec points[POINTS]
    cdef int i, j
    for j in range(POINTS):
        for i in range(POINTS):
            points[i] = iload(m + (i * POINTS + j) * PAIR_STRIP)
        restore_sums(points, half + j, POINTS)
    for i in range(TILE_SIDE):
        restore_sums(half + i * POINTS, points, 1)
        for j in range(TILE_SIDE):
            sums[i][j] = iadd(iquarter(imul(points[j], isplat(INVERSE_OF_225))), start)


cdef outlined store_restored(const Job* job, const Task* task, const RestoredTile* tile, const vec* scale,
                             Py_ssize_t c) noexcept nogil:
    """Store the vector of channels that starts at `c`."""
    cdef Py_ssize_t y_stride = stride_of(job, Y, 2), item = item_size(type_of(job, Y)), row
    cdef Py_ssize_t count = min(task.columns.stop - c, LANES), start = (tile.left * y_stride + c) * item
    cdef vec scales[TILE_SIDE]
    scales[0] = scales[1] = scales[2] = scales[3] = scale[0]
    if tile.columns == TILE_SIDE and item == 1 and (WIDE or count == LANES):
        for row in range(tile.rows):
            istore_dealt_rows(<uint8_t*>tile.y[row] + start, y_stride,
                              dealt_bytes(tile.sums + row * TILE_SIDE, scales, &tile.bounds, 4, False), 1, count)
        return
    for row in range(tile.rows):
        store_sums(job, task, <const int32_t*>(tile.sums + row * TILE_SIDE), LANES, tile.y[row] + start, tile.columns,
                   Span(c, c + count))


cdef void restore_strip(const Job* job, const Task* task, Span tiles, const int32_t* m, Span channels) noexcept nogil:
    cdef Corner corner = corner_of(job, tiles.start, TILE_SIDE)
    cdef Py_ssize_t vecs = ceil_div(channels.stop - channels.start, LANES), number, v, i
    cdef ivec start[PAIR_VECS]
    cdef vec scale[PAIR_VECS]
    cdef ivec sums[TILE_SIDE][TILE_SIDE]
    cdef char* y[TILE_SIDE]
    cdef RestoredTile tile
    tile.bounds, tile.sums, tile.y = bounds_of(&job.step.options.conv.requantization), sums[0], y
    for v in range(vecs):
        start[v] = starting_sums(job, task, channels.start + v * LANES)
        scale[v] = scales_of(job, task, channels.start + v * LANES)
    for number in range(tiles.start, tiles.stop):
        if corner.left >= size_of(job, Y, 2):
            corner = Corner(corner.top + TILE_SIDE, 0)
        if number == tiles.start or corner.left == 0:
            tile.rows = min(task.rows.stop - corner.top, TILE_SIDE)
            for i in range(tile.rows):
                y[i] = pixel_of(job, task, Y, corner.top + i, 0, 0)
        tile.left, tile.columns = corner.left, min(size_of(job, Y, 2) - corner.left, TILE_SIDE)
        for v in range(vecs):
            restore_integer_tile(m + v * LANES, start[v], sums)
            store_restored(job, task, &tile, scale + v, channels.start + v * LANES)
        m, corner.left = m + PAIR_POSITIONS * PAIR_STRIP, corner.left + TILE_SIDE


cdef void integer_winograd_block(const Job* job, const Task* task, Span tiles) noexcept nogil:
    cdef Py_ssize_t inputs = size_of(job, X, 3), pairs = inputs // 2, count = tiles.stop - tiles.start, t, position
    cdef Py_ssize_t v_stride = position_stride(count, pairs)
    cdef Py_ssize_t c = task.columns.start, panel_bytes = 9 * inputs * PANEL, lane, stop
    cdef Py_ssize_t share = 9 * inputs * PAIR_STRIP // PAIR_POSITIONS  # of the next strip's weights, in bytes
    cdef Py_ssize_t lines_ahead = ceil_div(share, QUAD_BYTES * ceil_div(count, PAIR_TILE_ROWS))
    cdef int32_t* v = <int32_t*>(task.scratch + round_up(inputs, ALIGNMENT))
    cdef int32_t* u = v + PAIR_POSITIONS * v_stride
    cdef int32_t* m = u + pairs * PAIR_ROW
    cdef const int8_t* w = <const int8_t*>weights_of(job, task) + c // PANEL * panel_bytes
    for t in range(count):
        transform_integer_tile(job, task, corner_of(job, tiles.start + t, TILE_SIDE), v + t * pairs, v_stride)
    while c < task.columns.stop:
        stop = min(c + PAIR_STRIP, task.columns.stop)
        for position in range(PAIR_POSITIONS):
            lane = 0
            while position % POINTS == 0 and c + lane < stop:
                transform_weight_row(w + lane // PANEL * panel_bytes + lane % PANEL * QUAD, inputs // QUAD,
                                     position // POINTS, u + lane)
                lane += LANES
            multiply_pairs(v + position * v_stride, u + position % POINTS * PAIR_STRIP, pairs,
                           m + position * PAIR_STRIP, count, <const char*>w + (PAIR_POSITIONS + position) * share,
                           lines_ahead)
        restore_strip(job, task, tiles, m, Span(c, stop))
        c, w = stop, w + PAIR_POSITIONS * share


cdef void integer_winograd(const Job* job, const Task* task) noexcept nogil:
    memset(task.scratch, job.step.options.conv.requantization.x_zero, size_of(job, X, 3))
    for_each_block(job, task, integer_winograd_block)


cdef inline Py_ssize_t pair_block_tiles(const Job* job) noexcept nogil:
    """Return how many tiles to take at a time. Each block transforms the weights again, so they outgrow L1."""
    cdef Py_ssize_t tile_bytes = PAIR_POSITIONS * (size_of(job, X, 3) // 2 + PAIR_STRIP) * sizeof(int32_t)
    cdef Py_ssize_t most = min(size_of(job, X, 3), MAX_PAIR_BLOCK)
    return min(tile_count(job, TILE_SIDE), max(min(3 * L2_BYTES // 2 // tile_bytes, most), MIN_PAIR_BLOCK))


cdef double integer_winograd_cycles(const Job* job) noexcept nogil:
    """Return the rough cost of one sample."""
    cdef double tiles = max(tile_count(job, TILE_SIDE), MIN_PAIR_TILE_ROWS), pairs = size_of(job, X, 3) // 2
    cdef double vecs = ceil_div(size_of(job, Y, 3), PAIR_STRIP) * PAIR_VECS
    cdef double products = pairs * vecs * <int>PAIR_POSITIONS / 2
    cdef double transforms = ceil_div(size_of(job, X, 3), 2 * LANES) * <int>INPUT_CYCLES + vecs * <int>SUM_CYCLES
    cdef double blocks = ceil_div(tile_count(job, TILE_SIDE), pair_block_tiles(job))
    return tiles * (products + transforms) + blocks * pairs * vecs * <int>WEIGHT_CYCLES


cdef bint suits_integer_winograd(const Job* job) noexcept nogil:
    cdef const ConvOptions* options = &job.step.options.conv
    cdef double sums = <double>size_of(job, Y, 1) * size_of(job, Y, 2) * ceil_div(size_of(job, Y, 3), LANES)
    cdef double direct_cycles = sums * conv_depth(job) / (2 if QUICK_DOTS else 1)
    cdef int axis
    for axis in range(2):
        if options.window.size[axis] != 3 or options.window.stride[axis] > 1 or options.window.dilation[axis] > 1:
            return False
    return (options.layout == L_QUADS
            and options.groups == 1
            and not options.requantization.has_weight_zeros
            and not job.amx_quads
            and not is_lean(job)
            and reads_whole_quads(job)
            and 2 * LANES <= size_of(job, X, 3) <= MAX_PAIRED_INPUTS
            and sums > 0
            and integer_winograd_cycles(job) < 0.9 * direct_cycles)


cdef void prepare_integer_winograd(Job* job) noexcept nogil:
    cdef Py_ssize_t inputs = size_of(job, X, 3), tiles = tile_count(job, TILE_SIDE)
    divide_image(job, PAIR_STRIP)
    job.kernel, job.reach, job.rows.grain = integer_winograd, winograd_reach, TILE_SIDE
    job.block_columns = pair_block_tiles(job)
    job.cycles = job.samples.extent * integer_winograd_cycles(job)
    # Threads that divide the channels each transform all the inputs, and those that divide the rows all the weights.
    job.columns_first = 2.0 * tiles * job.samples.extent < size_of(job, Y, 3)
    job.coarse = job.columns_first or tiles <= 4 * job.block_columns
    cdef Py_ssize_t input_words = PAIR_POSITIONS * position_stride(job.block_columns, inputs // 2)
    cdef Py_ssize_t weight_words = inputs // 2 * PAIR_ROW
    cdef Py_ssize_t product_words = (job.block_columns + MIN_PAIR_TILE_ROWS - 1) * PAIR_POSITIONS * PAIR_STRIP
    job.scratch_bytes = round_up(inputs, ALIGNMENT) + sizeof(int32_t) * (input_words + weight_words + product_words)
