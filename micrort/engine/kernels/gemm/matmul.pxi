# The matrix product under convolution, Winograd and the recurrent cells: pixels × packed panels, strip by strip.

# needs core: elements, jobs, limits, sizes, steps
# needs kernels/support: lanes, operands
# needs kernels/movement: convert, copy
# needs kernels/elementwise: functions
# needs kernels/gemm: float_tiles, swept_tiles, tiles

from libc.math cimport INFINITY
from libc.string cimport memset

from micrort.engine.simd.simd cimport *


cdef enum:
    HAS_VECTOR_TILE = IN_ORDER | (1 - ARM_BYTES)  # 32-bit Arm lacks the registers
    DEPTH_BLOCK = 256  # this much of a panel stays in L1 while the pixels pass
    MAX_WORD_WEIGHTS = 8
    LIST_SLACK = 4     # entries that a list of steps takes beyond its block of the depth
    WIDENED_FLOATS = DEPTH_BLOCK * PANEL


cdef inline void tiles_of_width(const Product* p, int vecs, bint gathered) noexcept nogil:
    if vecs == 1: tiles_down(p, 1, gathered)
    elif vecs == 2: tiles_down(p, 2, gathered)
    elif vecs == 3: tiles_down(p, 3, gathered)
    elif MAX_TILE_VECS > 3: tiles_down(p, 4, gathered)


cdef void strip(const Product* p, int vecs) noexcept nogil:
    cdef Py_ssize_t pixel
    if SWEEPS:
        swept_strip(p, vecs)
    elif HAS_VECTOR_TILE and vecs == VECTOR_VECS:
        for pixel in range(p.pixels):
            tile(p, pixel, NULL, 0, LANES, 1, VECTOR_VECS, False)
    elif p.tap_offsets:
        tiles_of_width(p, vecs, True)
    else:
        tiles_of_width(p, vecs, False)


cdef inline const float* weights_after(const Product* p, Py_ssize_t count) noexcept nogil:
    return <const float*>(<const char*>p.w + count * item_size(p.weight_type))


cdef inline Py_ssize_t depth_block(const Product* p, Py_ssize_t most) noexcept nogil:
    """Return how many steps of the depth each block takes, but for the last."""
    cdef Py_ssize_t grain = MAX_WORD_WEIGHTS if p.expand else LANES if IN_ORDER or SWEEPS else 1
    return round_up(even_share(p.depth, most), grain)


cdef void deep_strip(const Product* whole, int vecs) noexcept nogil:
    """Compute a strip, a block of the depth at a time.

    Other weights are widened block by block, so tiles see only float32 panels.
    """
    cdef Product p = whole[0]
    cdef Py_ssize_t panels = ceil_div(vecs * LANES, PANEL), k = 0
    cdef bint widens = whole.weight_type != T_FLOAT32
    cdef Py_ssize_t most = DEPTH_BLOCK // panels // MAX_WORD_WEIGHTS * MAX_WORD_WEIGHTS if widens else DEPTH_BLOCK
    cdef Py_ssize_t block = depth_block(whole, most)
    p.residual, p.low, p.high = NULL, -INFINITY, INFINITY
    while k < whole.depth:
        p.depth, p.resume, p.w = min(block, whole.depth - k), k > 0, weights_after(whole, k * PANEL)
        p.ahead = weights_after(&p, block * PANEL)
        if whole.expand:
            whole.expand(whole, k, p.depth, panels)
        elif widens:
            widen_block(Grid(<char*>p.w, whole.panel_stride, 1), p.weight_type, p.widened, panels, p.depth * PANEL)
        if widens:
            p.w, p.panel_stride = p.widened, p.depth * PANEL
        if p.tap_offsets:
            p.tap_offsets = whole.tap_offsets + k
        else:
            p.x = whole.x + k
        k += block
        if k >= whole.depth:
            p.residual, p.low, p.high, p.ahead = whole.residual, whole.low, whole.high, whole.ahead
        strip(&p, vecs)
        if SWEEPS and p.lists:
            p.lists += block + LIST_SLACK


cdef inline bint is_deep(const Product* p) noexcept nogil:
    return p.depth > DEPTH_BLOCK * 3 // 2 and p.pixels > MAX_TILE_ROWS


cdef inline void whole_strip(const Product* p, int vecs) noexcept nogil:
    if (p.weight_type != T_FLOAT32 and p.depth) or is_deep(p):
        deep_strip(p, vecs)
    else:
        strip(p, vecs)


cdef inline void store_column(const Product* p, const float* sums, Py_ssize_t stride, Span pixels, Py_ssize_t c,
                              int lanes) noexcept nogil:
    cdef float* y = p.y + pixels.start * p.y_stride + c
    cdef const float* residual = moved(p.residual, pixels.start * p.residual_stride + c)
    cdef Py_ssize_t y_stride = p.y_stride, residual_stride = p.residual_stride, pixel
    cdef vec value, low = vsplat(p.low), high = vsplat(p.high)
    for pixel in range(pixels.stop - pixels.start):
        value = vload(sums + pixel * stride + c)
        if residual:
            value = vadd(value, load_some(residual + pixel * residual_stride, lanes))
        store_some(y + pixel * y_stride, vclip(value, low, high), lanes)


cdef void store_pixels(const Product* p, const float* sums, Py_ssize_t stride, Py_ssize_t channels) noexcept nogil:
    """Finish and store the first channels of all the pixels, from sums that are padded to whole vectors."""
    cdef Py_ssize_t v
    for v in range(ceil_div(channels, LANES)):
        store_column(p, sums, stride, Span(0, p.pixels), v * LANES, min(channels - v * LANES, LANES))


cdef inline bint has_few_pixels(const Job* job, Py_ssize_t most) noexcept nogil:
    return size_of(job, Y, 1) * size_of(job, Y, 2) <= most


cdef void ragged_strip(const Product* whole, int vecs, Py_ssize_t channels) noexcept nogil:
    """Compute a strip whose last vector is partly past the channels.

    It goes through a buffer, so tiles need no masks.
    """
    cdef float sums[TAIL_PIXELS * MAX_TILE_VECS * LANES]
    cdef float bias[MAX_TILE_VECS * LANES]
    cdef Product p = whole[0]
    cdef Span pixels = Span(0, 0)
    cdef int v
    for v in range(vecs):
        vstore(bias + v * LANES, load_or_zero(whole.bias, v * LANES, channels - v * LANES))
    p.bias, p.residual, p.low, p.high, p.y, p.y_stride = bias, NULL, -INFINITY, INFINITY, sums, vecs * LANES
    if SWEEPS:
        p.lists = NULL
    while pixels.stop < whole.pixels:
        pixels = Span(pixels.stop, min(pixels.stop + TAIL_PIXELS, whole.pixels))
        p.pixels = pixels.stop - pixels.start
        if p.tap_offsets:
            p.pixel_offsets = whole.pixel_offsets + pixels.start
        else:
            p.x = whole.x + pixels.start * p.x_stride
        whole_strip(&p, vecs)
        if vecs == 1:
            store_column(whole, sums, LANES, pixels, 0, channels)
            continue
        for v in range(vecs):  # The last overlaps its neighbour.
            store_column(whole, sums, p.y_stride, pixels, min(v * LANES, channels - LANES), LANES)


cdef inline int strip_vecs(Py_ssize_t channels) noexcept nogil:
    cdef Py_ssize_t vecs = ceil_div(channels, LANES)
    if vecs <= MAX_TILE_VECS:
        return vecs
    return TILE_VECS - 1 if LANES == PANEL and vecs == TILE_VECS + 1 else TILE_VECS


cdef inline void move_product(Product* p, Py_ssize_t channels) noexcept nogil:
    p.y, p.bias, p.residual = p.y + channels, moved(p.bias, channels), moved(p.residual, channels)


cdef void multiply(Product* p) noexcept nogil:
    """Make the product strip by strip, so that one strip's weights serve every pixel before the next are loaded.

    The product is moved along and then put back. Copying it would wait for all stores under way to finish.
    """
    cdef const float* w = p.w
    cdef const float* ahead = p.ahead
    cdef Py_ssize_t c = 0, left, width
    cdef bint takes_vectors = HAS_VECTOR_TILE and p.pixels == 1 and (SWEEPS or not p.tap_offsets)
    cdef int vecs
    while c < p.channels:
        left = p.channels_left = p.channels - c
        vecs = VECTOR_VECS if takes_vectors and left >= VECTOR_VECS * LANES else strip_vecs(left)
        width = min(vecs * LANES, left)
        p.ahead = weights_after(p, width // PANEL * p.panel_stride) if width < left else ahead
        p.last_lanes = width - (vecs - 1) * LANES
        if p.last_lanes < LANES and not CHEAP_MASKS:
            ragged_strip(p, vecs, left)
        else:
            whole_strip(p, vecs)
        p.w, c = p.ahead, c + width
        move_product(p, width)
    p.w = w
    move_product(p, -c)


cdef inline void start_product(Product* p, const float* w, Py_ssize_t depth, Py_ssize_t channels) noexcept nogil:
    """Describe a product with no tables, bias, residual or bounds. The caller sets x, y and the pixels."""
    if SWEEPS:  # GCC's memset takes 35 cycles to start.
        fill_floats(<float*>p, 0, sizeof(Product) // sizeof(float))
    else:
        memset(p, 0, sizeof(Product))
    p.w, p.ahead, p.depth, p.channels, p.panel_stride = w, w, depth, channels, depth * PANEL
    p.weight_type, p.low, p.high, p.last_lanes = T_FLOAT32, -INFINITY, INFINITY, LANES
