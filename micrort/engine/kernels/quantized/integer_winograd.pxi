# Quantized 3×3 convolution by Winograd's F(2×2), for CPUs that multiply 16-bit numbers as fast as bytes.
#
# Scaled by two along each axis, the transforms are whole numbers that fit 16 bits, so the sums are exactly four
# times the direct ones. The weights stay L_QUADS, and each block of tiles transforms one panel at a time.
#
# Scratch holds a row of the zero point that stands in for padding, the transformed inputs [16][tiles][C / 2], one
# panel's weights [16][C / 2][16], and its products [16][tiles][16]. All but the first count int32s.

# needs core: elements, jobs, limits, sizes, steps
# needs kernels/support: operands
# needs kernels/gemm: integer_matmul, quads, requantize
# needs kernels/conv: geometry, winograd, winograd_tiles

from libc.stdint cimport int8_t, int32_t, uint8_t
from libc.string cimport memset

from micrort.engine.simd.simd cimport *


cdef enum:
    PAIR_POSITIONS = 16
    PAIR_TILE_ROWS = 6
    MAX_PAIRED_INPUTS = 1824  # with more, four times a sum could overflow


cdef inline void transform_inputs(const ivec* d, ivec* t, int step) noexcept nogil:
    """Compute Bᵀ d along one axis. The outer two are doubled in place of their weights, which is less work."""
    cdef ivec first = psub(d[0], d[2]), last = psub(d[3], d[1])
    t[0], t[step], t[2 * step], t[3 * step] = padd(first, first), padd(d[1], d[2]), psub(d[2], d[1]), padd(last, last)


cdef inline void transform_taps(const ivec* g, ivec* u, int step) noexcept nogil:
    cdef ivec ends = padd(g[0], g[2])
    u[0], u[step], u[2 * step], u[3 * step] = g[0], padd(ends, g[1]), psub(ends, g[1]), g[2]


cdef inline void restore_sums(const ivec* m, ivec* y, int step) noexcept nogil:
    y[0], y[step] = iadd(iadd(m[0], m[1]), m[2]), iadd(isub(m[1], m[2]), m[3])


cdef void transform_integer_tile(const Job* job, const Task* task, Corner corner, int32_t* v,
                                 Py_ssize_t v_stride) noexcept nogil:
    cdef const char* pixels[PAIR_POSITIONS]
    cdef ivec half[PAIR_POSITIONS]
    cdef ivec points[4]
    cdef Py_ssize_t channels = size_of(job, X, 3), c = 0
    cdef int i, j
    find_tile_inputs(job, task, corner, 4, sizeof(uint8_t), pixels)
    while c < channels:
        c = min(c, channels - 2 * LANES)
        for j in range(4):
            for i in range(4):
                points[i] = pload_bytes(<const uint8_t*>pixels[i * 4 + j] + c)
            transform_inputs(points, half + j, 4)
        for i in range(4):
            transform_inputs(half + i * 4, points, 1)
            for j in range(4):
                istore(v + (i * 4 + j) * v_stride + c // 2, points[j])
        c += 2 * LANES


cdef inline void transform_kernels(const int8_t* w, Py_ssize_t tap_stride, bint odd, int32_t* u,
                                   Py_ssize_t u_stride) noexcept nogil:
    cdef ivec half[12]
    cdef ivec points[4]
    cdef int i, j
    for j in range(3):
        for i in range(3):
            points[i] = pload_weights(w + (i * 3 + j) * tap_stride, odd)
        transform_taps(points, half + j, 3)
    for i in range(4):
        transform_taps(half + i * 3, points, 1)
        for j in range(4):
            istore(u + (i * 4 + j) * u_stride, points[j])


cdef void transform_panel(const int8_t* w, Py_ssize_t quads, int32_t* u, Py_ssize_t u_stride) noexcept nogil:
    cdef Py_ssize_t k
    cdef int v
    for k in range(quads):
        for v in range(PANEL_VECS):
            transform_kernels(w + v * LANES * QUAD, quads * QUAD_BYTES, False, u + v * LANES, u_stride)
        for v in range(PANEL_VECS):
            transform_kernels(w + v * LANES * QUAD, quads * QUAD_BYTES, True, u + PANEL + v * LANES, u_stride)
        w, u = w + QUAD_BYTES, u + 2 * PANEL


cdef inline void pair_tile(const int32_t* x, const int32_t* u, Py_ssize_t pairs, int32_t* m, int rows) noexcept nogil:
    """Multiply `rows` tiles by one panel. Pass a constant, so that the sums stay in registers."""
    cdef ivec acc[PAIR_TILE_ROWS][PANEL_VECS]
    cdef ivec weights[PANEL_VECS]
    cdef const int32_t* stop = x + pairs
    cdef int r, v
    for r in range(rows):
        for v in range(PANEL_VECS):
            acc[r][v] = isplat(0)
    while x < stop:
        for v in range(PANEL_VECS):
            weights[v] = iload(u + v * LANES)
        for r in range(rows):
            for v in range(PANEL_VECS):
                acc[r][v] = pdot(acc[r][v], isplat(x[r * pairs]), weights[v])
        x, u = x + 1, u + PANEL
    for r in range(rows):
        for v in range(PANEL_VECS):
            istore(m + r * PANEL + v * LANES, acc[r][v])


cdef void multiply_pairs(const int32_t* x, const int32_t* u, Py_ssize_t pairs, int32_t* m, Py_ssize_t tiles,
                         const char* ahead, Py_ssize_t ahead_bytes) noexcept nogil:
    cdef Py_ssize_t share = ahead_bytes * 4 // QUAD_BYTES // tiles + 1, i
    cdef const char* stop = ahead + ahead_bytes
    cdef int rows
    while tiles:
        for i in range(min(share, (stop - ahead) // QUAD_BYTES)):
            prefetch(ahead)
            ahead += QUAD_BYTES
        rows = PAIR_TILE_ROWS if tiles >= 9 or tiles in (6, 7) else 4 if tiles >= 4 else 1
        if rows == PAIR_TILE_ROWS: pair_tile(x, u, pairs, m, PAIR_TILE_ROWS)
        elif rows == 4: pair_tile(x, u, pairs, m, 4)
        else: pair_tile(x, u, pairs, m, 1)
        x, m, tiles = x + rows * pairs, m + rows * PANEL, tiles - rows


cdef inline void restore_integer_tile(const int32_t* m, Py_ssize_t m_stride, ivec start, ivec* sums) noexcept nogil:
    """Restore one vector of each of the four pixels, which go PANEL_VECS apart."""
    cdef ivec half[8]
    cdef ivec points[4]
    cdef ivec done[2]
    cdef int i, j
    for j in range(4):
        for i in range(4):
            points[i] = iload(m + (i * 4 + j) * m_stride)
        restore_sums(points, half + j, 4)
    for i in range(2):
        restore_sums(half + i * 4, done, 1)
        for j in range(2):
            sums[(i * 2 + j) * PANEL_VECS] = iadd(iquarter(done[j]), start)


cdef void restore_panel(const Job* job, const Task* task, Span tiles, const int32_t* m, Py_ssize_t m_stride,
                        Span channels) noexcept nogil:
    cdef Bounds bounds = bounds_of(&job.step.options.conv.requantization)
    cdef bint whole = channels.stop - channels.start == PANEL and type_of(job, Y) == T_UINT8
    cdef ivec start[PANEL_VECS]
    cdef vec scale[PANEL_VECS]
    cdef ivec sums[4][PANEL_VECS]
    cdef Corner corner
    cdef Py_ssize_t t, columns
    cdef char* y
    cdef int v, i, j
    for v in range(ceil_div(channels.stop - channels.start, LANES)):
        start[v] = starting_sums(job, task, channels.start + v * LANES)
        scale[v] = scales_of(job, task, channels.start + v * LANES)
    for t in range(tiles.start, tiles.stop):
        corner = corner_of(job, t, 2)
        columns = min(size_of(job, Y, 2) - corner.left, 2)
        for v in range(PANEL_VECS):
            restore_integer_tile(m + (t - tiles.start) * PANEL + v * LANES, m_stride, start[v], &sums[0][v])
        for i in range(min(task.rows.stop - corner.top, 2)):
            y = pixel_of(job, task, Y, corner.top + i, corner.left, channels.start)
            if not whole:
                store_sums(job, task, <const int32_t*>sums[2 * i], PANEL, y, columns, channels)
                continue
            for j in range(columns):
                store_requantized(<uint8_t*>y + j * stride_of(job, Y, 2), sums[2 * i + j], scale, &bounds,
                                  PANEL_VECS, PANEL)


cdef void integer_winograd_block(const Job* job, const Task* task, Span tiles) noexcept nogil:
    cdef Py_ssize_t inputs = size_of(job, X, 3), pairs = inputs // 2, count = tiles.stop - tiles.start, t, position
    cdef Py_ssize_t v_stride = position_stride(count, pairs), u_stride = position_stride(pairs, PANEL)
    cdef Py_ssize_t m_stride = position_stride(count, PANEL), c = task.columns.start, panel_bytes = 9 * inputs * PANEL
    cdef Py_ssize_t share = round_up(panel_bytes // PAIR_POSITIONS, QUAD_BYTES)
    cdef int32_t* v = <int32_t*>(task.scratch + round_up(inputs, ALIGNMENT))
    cdef int32_t* u = v + PAIR_POSITIONS * v_stride
    cdef int32_t* m = u + PAIR_POSITIONS * u_stride
    cdef const char* w = <const char*>weights_of(job, task) + c // PANEL * panel_bytes
    for t in range(count):
        transform_integer_tile(job, task, corner_of(job, tiles.start + t, 2), v + t * pairs, v_stride)
    while c < task.columns.stop:
        transform_panel(<const int8_t*>w, inputs // QUAD, u, u_stride)
        w += panel_bytes
        for position in range(PAIR_POSITIONS):
            multiply_pairs(v + position * v_stride, u + position * u_stride, pairs, m + position * m_stride, count,
                           w + position * share, share)
        restore_panel(job, task, tiles, m, m_stride, Span(c, min(c + PANEL, task.columns.stop)))
        c += PANEL


cdef void integer_winograd(const Job* job, const Task* task) noexcept nogil:
    memset(task.scratch, job.step.options.conv.requantization.x_zero, size_of(job, X, 3))
    for_each_block(job, task, integer_winograd_block)


cdef bint suits_integer_winograd(const Job* job) noexcept nogil:
    cdef const ConvOptions* options = &job.step.options.conv
    cdef int axis
    for axis in range(2):
        if options.window.size[axis] != 3 or options.window.stride[axis] > 1 or options.window.dilation[axis] > 1:
            return False
    return (options.layout == L_QUADS
            and options.groups == 1
            and not options.requantization.has_weight_zeros
            and reads_whole_quads(job)
            and 2 * LANES <= size_of(job, X, 3) <= MAX_PAIRED_INPUTS
            and min(size_of(job, Y, 1), size_of(job, Y, 2)) >= 4)


cdef void prepare_integer_winograd(Job* job) noexcept nogil:
    """Give the job this kernel. Each block transforms the weights again, at about the cost of three tiles."""
    cdef Py_ssize_t inputs = size_of(job, X, 3), tiles = tile_count(job, 2)
    divide_image(job, PANEL)
    job.kernel, job.reach, job.rows.grain = integer_winograd, winograd_reach, 2
    job.block_columns = min(tiles, 30 if inputs < 64 else 54)
    job.cycles = element_count(job, Y) * (inputs + TRANSFORM_OVERHEAD) / LANES
    job.columns_first = job.coarse = tiles * job.samples.extent <= 64 and size_of(job, Y, 3) >= 8 * PANEL
    cdef Py_ssize_t input_words = PAIR_POSITIONS * position_stride(job.block_columns, inputs // 2)
    cdef Py_ssize_t weight_words = PAIR_POSITIONS * position_stride(inputs // 2, PANEL)
    cdef Py_ssize_t product_words = PAIR_POSITIONS * position_stride(job.block_columns, PANEL)
    job.scratch_bytes = round_up(inputs, ALIGNMENT) + sizeof(int32_t) * (input_words + weight_words + product_words)
