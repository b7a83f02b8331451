# The products of Winograd's F(4×4), from weights that are held as their 3 × 3 taps and transformed as it goes.
#
# Transformed, they would be four times as large. A layer with few tiles then waits for them to come from memory.
# Two rows of the 6 × 6 positions are transformed at a time, so that they stay near. For few tiles on AVX-512, one
# row is transformed in registers.

# needs core: elements, jobs, limits, sizes, steps
# needs kernels/support: operands
# needs kernels/movement: convert, copy
# needs kernels/gemm: float_tiles, matmul
# needs kernels/conv: winograd_guard, winograd_tiles

from micrort.engine.port.sets cimport *
from micrort.engine.simd.simd cimport *


cdef enum:
    LEAN_TAPS_DEPTH = 4        # the input channels whose taps are transformed at a time
    TAPS_DEPTH = MICRORT_LEAN * LEAN_TAPS_DEPTH + (1 - MICRORT_LEAN) * 64
    TAPS_PANELS = 2            # and the panels, at most
    KERNEL_FLOATS = 9 * PANEL  # the taps of one input channel in a panel
    POSITION_FLOATS = (TAPS_PANELS * TAPS_DEPTH + 1) * PANEL  # between positions of the transformed weights
    FUSED_TILES = 4            # that share weights which are transformed in registers
    MAX_FUSED_TILES = 16       # in an image


cdef inline float point_of(int position) noexcept nogil:
    """Return where one of the four inner positions evaluates the kernel."""
    return (0.7071067811865476 if position < 3 else 1.4142135623730951) * (1 if position % 2 else -1)


cdef inline float factor_of(int position) noexcept nogil:
    """Return what G has in front of that value."""
    return 1 if position in (0, 5) else -2.0 / 3 if position < 3 else 1.0 / 6


cdef inline vec evaluated(const float* column, vec point) noexcept nogil:
    return vfma(vfma(vload(column + 6 * PANEL), point, vload(column + 3 * PANEL)), point, vload(column))


cdef inline void transform_to_pair(vec first, vec middle, vec last, float point, float factor, vec* u) noexcept nogil:
    """Compute G w for a point and its negative. The last step adds, since some cores have units apart for that."""
    cdef vec even = vfma(last, vsplat(factor * point * point), vmul(first, vsplat(factor)))
    cdef vec odd = vmul(middle, vsplat(factor * point))
    u[0], u[1] = vadd(even, odd), vsub(even, odd)


cdef inline void store_transformed(vec first, vec middle, vec last, float* u, Py_ssize_t u_stride) noexcept nogil:
    """Store G w of three taps."""
    cdef vec done[6]
    cdef int j
    done[0], done[5] = first, last
    transform_to_pair(first, middle, last, point_of(1), factor_of(1), done + 1)
    transform_to_pair(first, middle, last, point_of(3), factor_of(3), done + 3)
    for j in range(6):
        vstore(u + j * u_stride, done[j])


cdef inline int paired_row(int pair, int i) noexcept nogil:
    """The rows of positions go in pairs that share most of their transform: 0 and 5, 1 and 2, 3 and 4."""
    return 2 * pair - 1 + i if pair else 5 * i


cdef outlined transform_rows_of_taps(const float* w, Py_ssize_t depth, int pair, float* u) noexcept nogil:
    """Compute a pair of rows of G w Gᵀ, for so much of a panel's depth."""
    cdef float point = point_of(2 * pair - 1), factor = factor_of(2 * pair - 1)
    cdef const float* stop = w + depth * KERNEL_FLOATS
    cdef vec rows[3][2]
    cdef Py_ssize_t lane
    cdef int j
    while w < stop:
        lane = 0
        while lane < PANEL:
            for j in range(3):
                rows[j][0], rows[j][1] = vload(w + j * PANEL + lane), vload(w + (6 + j) * PANEL + lane)
            if pair:
                for j in range(3):
                    transform_to_pair(rows[j][0], vload(w + (3 + j) * PANEL + lane), rows[j][1], point, factor, rows[j])
            for j in range(2):
                store_transformed(rows[0][j], rows[1][j], rows[2][j], u + 6 * j * POSITION_FLOATS + lane,
                                  POSITION_FLOATS)
            lane += LANES
        w, u = w + KERNEL_FLOATS, u + PANEL


cdef inline const char* taps_of(const Job* job, const Task* task, Py_ssize_t channel, Py_ssize_t k) noexcept nogil:
    """Find the taps of input `k`, in the panel that starts at an output channel."""
    cdef Py_ssize_t offset = (channel // PANEL * size_of(job, X, 3) + k) * KERNEL_FLOATS
    return <const char*>weights_of(job, task) + offset * item_size(type_of(job, W))


cdef const float* float_taps(const Job* job, const Task* task, Py_ssize_t channel, Span depth,
                             float* room) noexcept nogil:
    """Return a part of a panel's taps as float32, which for 16-bit weights is a copy."""
    cdef char* taps = <char*>taps_of(job, task, channel, depth.start)
    if type_of(job, W) == T_FLOAT32:
        return <const float*>taps
    widen_block(Grid(taps, 0, 1), type_of(job, W), room, 1, (depth.stop - depth.start) * KERNEL_FLOATS)
    return room


cdef void multiply_by_rows(const Job* job, const Task* task, const TileBlock* block, Span channels) noexcept nogil:
    """Make a strip's products through scratch. Meanwhile they fetch the taps that come next, each a piece."""
    cdef Py_ssize_t inputs = size_of(job, X, 3), share = even_share(inputs, TAPS_DEPTH)
    cdef Py_ssize_t piece_bytes = share * KERNEL_FLOATS * item_size(type_of(job, W)) // MAX_POSITIONS
    cdef Py_ssize_t panels = ceil_div(block.width, PANEL), panel, position, piece, next_strip, i
    cdef float* u = block.spare
    cdef const float* taps[TAPS_PANELS]
    cdef const char* upcoming[TAPS_PANELS]
    cdef Span depth = Span(0, 0)
    cdef Product p
    while depth.stop < inputs:
        depth = Span(depth.stop, min(depth.stop + share, inputs))
        next_strip = channels.start if depth.stop < inputs else channels.stop
        start_product(&p, NULL, depth.stop - depth.start, 0)
        p.pixels, p.resume = block.tiles.stop - block.tiles.start, depth.start > 0
        p.x_stride, p.y_stride = inputs, block.width
        for panel in range(panels):
            taps[panel] = float_taps(job, task, channels.start + panel * PANEL, depth,
                                     u + 2 * 6 * POSITION_FLOATS + panel * share * KERNEL_FLOATS)
            upcoming[panel] = taps_of(job, task, next_strip + panel * PANEL, depth.stop % inputs)
        for i in range(MAX_POSITIONS):
            if i % 12 == 0:
                for panel in range(panels):
                    transform_rows_of_taps(taps[panel], p.depth, i // 12, u + panel * p.panel_stride)
            position, piece = 6 * paired_row(i // 12, i // 6 % 2) + i % 6, i * panels
            p.ahead = <const float*>(upcoming[piece // MAX_POSITIONS] + piece % MAX_POSITIONS * piece_bytes)
            p.x, p.y = inputs_at(block, position) + depth.start, products_at(block, position)
            p.w = u + i % 12 * POSITION_FLOATS
            strip(&p, block.width // LANES)


cdef struct FusedRow:
    # A row of positions of FUSED_TILES tiles, for a part of a panel's depth.
    const float* taps
    const float* x
    float* y
    const char* ahead
    Py_ssize_t depth, inputs, ahead_step
    int row
    bint resume, is_last


cdef inline void add_fused_products(vec (*acc)[FUSED_TILES], const TileBlock* block, const FusedRow* f,
                                    bint is_inner) noexcept nogil:
    cdef const float* w = f.taps + (6 * PANEL if f.row == 5 else 0)
    cdef const float* stop = w + f.depth * KERNEL_FLOATS
    cdef const char* ahead = f.ahead
    cdef const float* x[FUSED_TILES]
    cdef Py_ssize_t x_stride = block.inputs_stride
    cdef vec point = vsplat(point_of(f.row)), even, u
    cdef vec g[3]
    cdef int j, t
    for t in range(FUSED_TILES):
        x[t] = f.x + t * f.inputs
    while w < stop:
        for j in range(3):
            g[j] = evaluated(w + j * PANEL, point) if is_inner else vload(w + j * PANEL)
        for j in range(6):
            even = vfma(g[2], vsplat(0.5 if j < 3 else 2), g[0])
            u = g[0] if j == 0 else g[2] if j == 5 else vfma(g[1], vsplat(point_of(j)), even)
            for t in range(FUSED_TILES):
                acc[j][t] = vfma(vsplat(x[t][j * x_stride]), u, acc[j][t])
        for t in range(FUSED_TILES):
            x[t] = <const float*>afresh(x[t] + 1)
        prefetch(ahead)
        prefetch(ahead + PANEL * sizeof(float))
        w, ahead = w + KERNEL_FLOATS, ahead + f.ahead_step


cdef inline void multiply_fused_tiles(const TileBlock* block, const FusedRow* f) noexcept nogil:
    """Make the products. G's factors are left out of the weights, and applied to the finished sums."""
    cdef vec acc[6][FUSED_TILES]
    cdef vec factor
    cdef float* y = f.y
    cdef int j, t
    for j in range(6):
        for t in range(FUSED_TILES):
            acc[j][t] = vload(y + t * PANEL) if f.resume else vsplat(0)
        y += block.products_stride
    if 0 < f.row < 5:
        add_fused_products(acc, block, f, True)
    else:
        add_fused_products(acc, block, f, False)
    y = <float*>afresh(f.y)
    for j in range(6):
        factor = vsplat(factor_of(f.row) * factor_of(j) if f.is_last else 1)
        for t in range(FUSED_TILES):
            vstore(y + t * PANEL, vmul(acc[j][t], factor))
        y += block.products_stride


cdef outlined multiply_fused_row(const TileBlock* block, FusedRow* f, Py_ssize_t groups) noexcept nogil:
    cdef Py_ssize_t group
    for group in range(groups):
        multiply_fused_tiles(block, <const FusedRow*>afresh(f))
        f.x, f.y, f.ahead = f.x + FUSED_TILES * f.inputs, f.y + FUSED_TILES * PANEL, f.ahead + f.depth * f.ahead_step


cdef void multiply_fused(const Job* job, const Task* task, const TileBlock* block, Py_ssize_t channel) noexcept nogil:
    """Make a panel's products, and meanwhile fetch the taps that come next."""
    cdef Py_ssize_t inputs = size_of(job, X, 3), share = even_share(inputs, TAPS_DEPTH), row
    cdef Py_ssize_t groups = ceil_div(block.tiles.stop - block.tiles.start, FUSED_TILES)
    cdef Span depth = Span(0, 0)
    cdef FusedRow f
    f.inputs, f.ahead_step = inputs, KERNEL_FLOATS * item_size(type_of(job, W)) // (6 * groups)
    while depth.stop < inputs:
        depth = Span(depth.stop, min(depth.stop + share, inputs))
        f.depth, f.resume, f.is_last = depth.stop - depth.start, depth.start > 0, depth.stop == inputs
        f.taps, f.ahead = float_taps(job, task, channel, depth, block.spare), taps_of(job, task, channel, depth.stop)
        for row in range(6):
            f.row, f.x, f.y = row, inputs_at(block, 6 * row) + depth.start, products_at(block, 6 * row)
            multiply_fused_row(block, &f, groups)


cdef inline bint holds_taps(const Job* job) noexcept nogil:
    return is_layout(job.step.options.conv.layout, L_WINOGRAD_TAPS)


cdef inline bint fuses_taps(const Job* job) noexcept nogil:
    """Return whether the weights are transformed in registers. The step decides, since it changes the rounding."""
    return WIDE and holds_taps(job) and tile_count(job, 4) <= MAX_FUSED_TILES


cdef inline Py_ssize_t taps_strip_vecs(const Job* job, Py_ssize_t channels) noexcept nogil:
    return min(strip_vecs(channels), (1 if fuses_taps(job) else TAPS_PANELS) * PANEL // LANES)


cdef inline Py_ssize_t spare_floats_for_taps(const Job* job) noexcept nogil:
    """Count a pair of rows of positions, and the taps that are widened."""
    cdef Py_ssize_t kernels = TAPS_PANELS * (<int>LEAN_TAPS_DEPTH if is_lean(job) else <int>TAPS_DEPTH)
    return 2 * 6 * (kernels + 1) * PANEL + (0 if type_of(job, W) == T_FLOAT32 else kernels * KERNEL_FLOATS)
