# The float product for a step that allows bfloat16, on a CPU that multiplies pairs of those and adds in float32.
#
# A pair is two steps of the depth, and every sum takes its pairs in order, whatever tile it falls in.

# needs core: jobs, limits, sizes
# needs kernels/support: lanes
# needs kernels/gemm: amx, float_tiles, matmul, rounding, tiles

from libc.stdint cimport int32_t

from micrort.engine.port.amx cimport *
from micrort.engine.simd.simd cimport *


cdef void round_weights(const Product* whole, const Pairs* pairs, int panels) noexcept nogil:
    """Pair the weights of a strip, with zeros up to a whole step on AMX."""
    cdef Product p = whole[0]
    cdef Py_ssize_t stride = pairs.stride * PANEL, full = p.depth // 2, k, at
    cdef int32_t* y
    cdef int panel
    for panel in range(panels):
        y, at = pairs.w + panel * stride, panel * p.panel_stride
        for k in range(full):
            istore(y + k * PANEL, ipair_bfloat16(weights_at(&p, at), weights_at(&p, at + PANEL)))
            at += 2 * PANEL
        for k in range(full, round_up(pairs.count, AMX_ROWS)):
            istore(y + k * PANEL, ipair_bfloat16(weights_at(&p, at), vsplat(0)) if k < pairs.count else isplat(0))


cdef inline void rounded_tile(const Product* p, const Pairs* pairs, Py_ssize_t first, const char* ahead,
                              Py_ssize_t ahead_step, int rows, int vecs) noexcept nogil:
    """Compute `rows` pixels by `vecs` panels. Pass constants, so that the sums stay in registers."""
    cdef vec acc[MAX_TILE_ROWS][VECTOR_VECS]
    cdef ivec weights[MAX_STRIP_PANELS]
    cdef const int32_t* x = pairs.x + first * pairs.stride
    cdef Py_ssize_t stride = pairs.stride, k
    cdef ivec pair
    cdef int r, v
    start_from_bias(p, acc, p.last_lanes, rows, vecs)
    for k in range(pairs.count):
        for v in range(vecs):
            weights[v] = iload(pairs.w + (v * stride + k) * PANEL)
        for r in range(rows):
            pair = isplat(x[r * stride + k])
            for v in range(vecs):
                acc[r][v] = vdot_bfloat16(acc[r][v], pair, weights[v])
        if vecs > 2:
            prefetch(ahead + k * ahead_step)
    store_tile(p, first, acc, p.last_lanes, rows, vecs)


cdef inline void rounded_tiles(const Product* p, const Pairs* pairs, int vecs) noexcept nogil:
    """Compute all pixels of a strip. Each tile fetches its share of the next strip's weights."""
    cdef int rows = tile_rows(vecs)
    cdef Py_ssize_t step = 2 * vecs * PANEL * item_size(p.weight_type) // ceil_div(p.pixels, rows), first = 0
    cdef const char* ahead = <const char*>p.ahead
    step = min(step + 1, <Py_ssize_t>ALIGNMENT)
    while p.pixels - first > 2 and p.pixels >= rows:
        first = min(first, p.pixels - rows)  # The last tile overlaps its neighbour.
        rounded_tile(p, pairs, first, ahead, step, rows, vecs)
        first, ahead = first + rows, ahead + step * pairs.count
    while first < p.pixels:
        rounded_tile(p, pairs, first, ahead, 0, 1, vecs)
        first += 1


cdef inline void add_pairs_on_amx(const int32_t* x, const int32_t* w, const Pairs* pairs, bint is_wide) noexcept nogil:
    cdef Py_ssize_t row_bytes = pairs.stride * sizeof(int32_t), k = 0
    while k < pairs.count:
        amx_load(UPPER_PIXELS, x + k, row_bytes)
        amx_load(LOWER_PIXELS, x + AMX_ROWS * pairs.stride + k, row_bytes)
        amx_load(LEFT_WEIGHTS, w + k * PANEL, AMX_ROW_BYTES)
        amx_dot_bfloat16(UPPER_LEFT, UPPER_PIXELS, LEFT_WEIGHTS)
        amx_dot_bfloat16(LOWER_LEFT, LOWER_PIXELS, LEFT_WEIGHTS)
        if is_wide:
            amx_load(RIGHT_WEIGHTS, w + (pairs.stride + k) * PANEL, AMX_ROW_BYTES)
            amx_dot_bfloat16(UPPER_RIGHT, UPPER_PIXELS, RIGHT_WEIGHTS)
            amx_dot_bfloat16(LOWER_RIGHT, LOWER_PIXELS, RIGHT_WEIGHTS)
        k += AMX_ROWS


cdef void rounded_amx_strip(const Product* p, const Pairs* pairs, Py_ssize_t channels) noexcept nogil:
    """Compute a strip of one or two panels. Rows beyond the last pixel hold anything, and their sums are dropped."""
    cdef vec sums[AMX_PIXELS][2]
    cdef vec bias[2]
    cdef Span pixels = Span(0, 0)
    cdef int v
    for v in range(2):
        bias[v] = load_or_zero(p.bias, v * PANEL, channels - v * PANEL) if v * PANEL < channels else vsplat(0)
    while pixels.stop < p.pixels:
        pixels = Span(pixels.stop, min(pixels.stop + AMX_PIXELS, p.pixels))
        amx_load(UPPER_LEFT, &bias[0], 0)
        amx_load(LOWER_LEFT, &bias[0], 0)
        amx_load(UPPER_RIGHT, &bias[1], 0)
        amx_load(LOWER_RIGHT, &bias[1], 0)
        add_pairs_on_amx(pairs.x + pixels.start * pairs.stride, pairs.w, pairs, channels > PANEL)
        amx_store(UPPER_LEFT, &sums[0][0], sizeof(sums[0]))
        amx_store(UPPER_RIGHT, &sums[0][1], sizeof(sums[0]))
        amx_store(LOWER_LEFT, &sums[<int>AMX_ROWS][0], sizeof(sums[0]))
        amx_store(LOWER_RIGHT, &sums[<int>AMX_ROWS][1], sizeof(sums[0]))
        for v in range(ceil_div(channels, PANEL)):
            store_column(p, <const float*>sums, 2 * PANEL, pixels, v * PANEL, min(channels - v * PANEL, PANEL))


cdef void multiply_bfloat16(const Job* job, const Task* task, void* product) noexcept nogil:
    cdef Product* p = <Product*>product
    cdef Pairs pairs = round_block(job, task, p)
    cdef Py_ssize_t left = p.channels, width
    cdef int vecs
    if job.amx_quads:
        borrow_amx(task.worker.amx, AMX_ROWS)
    while left:
        vecs = min(ceil_div(left, PANEL), 2) if job.amx_quads else strip_vecs(left)
        width = min(vecs * PANEL, left)
        p.ahead, p.last_lanes = weights_after(p, vecs * p.panel_stride), width - (vecs - 1) * PANEL
        round_weights(p, &pairs, vecs)
        if job.amx_quads: rounded_amx_strip(p, &pairs, width)
        elif vecs == 1: rounded_tiles(p, &pairs, 1)
        elif vecs == 2: rounded_tiles(p, &pairs, 2)
        elif vecs == 3: rounded_tiles(p, &pairs, 3)
        else: rounded_tiles(p, &pairs, MAX_STRIP_PANELS)
        p.w, left = p.ahead, left - width
        move_product(p, width)
