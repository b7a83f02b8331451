# The float product for a step that allows float16, on a CPU that multiplies and adds twice as many of those at a time.
#
# Long sums would lose their small terms, so each run of the depth is summed from zero, and then added to the total.
# The bias and all that follows are float32. An overflow anywhere leaves a total that isn't finite, and that one is made
# again in float32. None of this depends on the tile that a sum falls in.

# needs core: elements, jobs, limits, sizes
# needs kernels/support: lanes
# needs kernels/elementwise: functions
# needs kernels/gemm: float_tiles, matmul, rounding

from libc.math cimport INFINITY
from libc.stdint cimport int32_t

from micrort.engine.simd.simd cimport *


cdef enum:
    FLOAT16_LANES = 2 * LANES
    FLOAT16_STRIP = 2 * PANEL  # channels, which take PANEL words
    FLOAT16_VECS = 4           # in a strip, with NEON's lanes
    FLOAT16_RUN = 64


cdef struct Float16Run:
    # Some steps of the depth, for one strip.
    const int32_t* x  # [pixels][stride]
    int32_t* w        # [steps, padded to FLOAT16_LANES][FLOAT16_STRIP]
    int32_t* totals   # [pixels][FLOAT16_STRIP]
    Py_ssize_t stride, start, steps


cdef inline void round_panel(const Product* whole, const Float16Run* run, int panel, int weight_type) noexcept nogil:
    cdef Product p = whole[0]
    cdef Py_ssize_t at = panel * p.panel_stride + run.start * PANEL, steps = run.steps, k
    cdef int32_t* y = run.w + panel * PANEL // 2
    cdef vec weights[FLOAT16_VECS]
    cdef int v
    p.weight_type = weight_type
    for k in range(round_up(steps, FLOAT16_LANES)):
        for v in range(PANEL // LANES):
            weights[v] = weights_at(&p, at + k * PANEL + v * LANES) if k < steps else vsplat(0)
        for v in range(PANEL // FLOAT16_LANES):
            istore(y + k * PANEL + v * LANES, hfrom_floats(weights[2 * v], weights[2 * v + 1]))


cdef inline void add_float16_lane(ivec (*acc)[FLOAT16_VECS], const ivec* pixels, ivec* weights, const int32_t* w,
                                  int lane, int vecs) noexcept nogil:
    """Multiply by one lane of the pixels, as add_lane does in float32."""
    cdef int r, v, later
    for v in range(vecs):
        later = lane * vecs + v + 2
        for r in range(FLOAT16_ROWS):
            acc[r][v] = hfma_lane_now(pixels[r], lane, weights[v % 2], acc[r][v])
        if later < FLOAT16_LANES * vecs:
            weights[v % 2] = hload_now(w + later // vecs * PANEL + later % vecs * LANES)


cdef inline void float16_tile(const Float16Run* run, Py_ssize_t first, const char* ahead, Py_ssize_t panel_bytes,
                              int vecs) noexcept nogil:
    """Add a run to the totals of FLOAT16_ROWS pixels. Those beyond the last hold anything, and are dropped."""
    cdef ivec acc[FLOAT16_ROWS][FLOAT16_VECS]
    cdef ivec pixels[FLOAT16_ROWS]
    cdef ivec weights[2]
    cdef const int32_t* x = run.x + first * run.stride + run.start // 2
    cdef const int32_t* w = run.w
    cdef const int32_t* stop = w + run.steps * PANEL
    cdef int32_t* totals = run.totals + first * PANEL
    cdef Py_ssize_t stride = run.stride
    cdef int r, v
    for r in range(FLOAT16_ROWS):
        for v in range(vecs):
            acc[r][v] = isplat(0)
    while w < stop:
        weights[0], weights[1] = hload_now(w), hload_now(w + LANES)
        for r in range(FLOAT16_ROWS):
            pixels[r] = hload_now(x + r * stride)
        add_float16_lane(acc, pixels, weights, w, 0, vecs)
        add_float16_lane(acc, pixels, weights, w, 1, vecs)
        add_float16_lane(acc, pixels, weights, w, 2, vecs)
        add_float16_lane(acc, pixels, weights, w, 3, vecs)
        add_float16_lane(acc, pixels, weights, w, 4, vecs)
        add_float16_lane(acc, pixels, weights, w, 5, vecs)
        add_float16_lane(acc, pixels, weights, w, 6, vecs)
        add_float16_lane(acc, pixels, weights, w, 7, vecs)
        prefetch(ahead)
        prefetch(ahead + panel_bytes)
        x, w, ahead = x + LANES, w + FLOAT16_LANES * PANEL, ahead + ALIGNMENT
    if run.start:
        for r in range(FLOAT16_ROWS):
            for v in range(vecs):
                pixels[v] = hload_now(totals + r * PANEL + v * LANES)
            for v in range(vecs):
                istore(totals + r * PANEL + v * LANES, hadd(acc[r][v], pixels[v]))
        return
    for r in range(FLOAT16_ROWS):
        for v in range(vecs):
            istore(totals + r * PANEL + v * LANES, acc[r][v])


cdef outlined add_float16_run(const Product* p, const Float16Run* run, int panels) noexcept nogil:
    """Round the run's weights, and multiply all pixels by them. Meanwhile fetch the weights that follow."""
    cdef const char* ahead = <const char*>weights_after(p, (run.start + run.steps) * PANEL)
    cdef Py_ssize_t panel_bytes = p.panel_stride * item_size(p.weight_type), first = 0, panel
    for panel in range(panels):
        if p.weight_type == T_FLOAT32: round_panel(p, run, panel, T_FLOAT32)
        else: round_panel(p, run, panel, p.weight_type)
    while first < p.pixels:
        if panels == 1: float16_tile(run, first, ahead, 0, FLOAT16_VECS // 2)
        else: float16_tile(run, first, ahead, panel_bytes, FLOAT16_VECS)
        first, ahead = first + FLOAT16_ROWS, ahead + run.steps * FLOAT16_LANES


cdef inline vec sums_in_float32(const Product* p, Py_ssize_t pixel, Py_ssize_t c) noexcept nogil:
    cdef const float* x = p.x + (p.pixel_offsets[pixel] if p.tap_offsets else pixel * p.x_stride)
    cdef Py_ssize_t at = c // PANEL * p.panel_stride + c % PANEL, k
    cdef vec sums = vsplat(0)
    for k in range(p.depth):
        sums = vfma(vsplat(x[p.tap_offsets[k] if p.tap_offsets else k]), weights_at(p, at + k * PANEL), sums)
    return sums


cdef outlined store_totals_with_care(const Product* p, const int32_t* totals, Py_ssize_t channels) noexcept nogil:
    """Finish a strip whose end is ragged, or in which a total overflowed."""
    cdef Py_ssize_t pixel, v, c
    cdef vec sums
    for pixel in range(p.pixels):
        for v in range(ceil_div(channels, LANES)):
            sums, c = vfrom_float16(iload(totals + pixel * PANEL + v // 2 * LANES), v % 2), v * LANES
            if not vsum(vabs(sums)) < INFINITY:
                sums = vselect(vless(vabs(sums), vsplat(INFINITY)), sums, sums_in_float32(p, pixel, c))
            sums = vadd(sums, load_or_zero(p.bias, c, channels - c))
            if p.residual:
                sums = vadd(sums, load_some(p.residual + pixel * p.residual_stride + c, channels - c))
            store_some(p.y + pixel * p.y_stride + c, vclip(sums, vsplat(p.low), vsplat(p.high)), channels - c)


cdef inline bint store_totals(const Product* whole, const int32_t* totals, int vecs) noexcept nogil:
    """Finish a strip of so many whole vectors of float16, and return whether all its totals were finite."""
    cdef Product p = whole[0]
    cdef vec bias[2 * FLOAT16_VECS]
    cdef vec sums[2 * FLOAT16_VECS]
    cdef ivec zeros[FLOAT16_VECS]  # zero times each total, which is NaN unless that is finite
    cdef ivec total
    cdef Py_ssize_t pixel
    cdef int v
    for v in range(2 * vecs):
        bias[v], zeros[v // 2] = load_or_zero(p.bias, v * LANES, LANES), isplat(0)
    for pixel in range(p.pixels):
        for v in range(vecs):
            total = iload(totals + pixel * PANEL + v * LANES)
            zeros[v] = hfma_lane_now(isplat(0), 0, total, zeros[v])
            sums[2 * v] = vadd(vfrom_float16(total, 0), bias[2 * v])
            sums[2 * v + 1] = vadd(vfrom_float16(total, 1), bias[2 * v + 1])
        if p.residual:
            for v in range(2 * vecs):
                sums[v] = vadd(sums[v], vload(p.residual + pixel * p.residual_stride + v * LANES))
        for v in range(2 * vecs):
            vstore(p.y + pixel * p.y_stride + v * LANES, vclip(sums[v], vsplat(p.low), vsplat(p.high)))
    for v in range(1, vecs):
        zeros[0] = hadd(zeros[0], zeros[v])
    return vsum(vadd(vfrom_float16(zeros[0], 0), vfrom_float16(zeros[0], 1))) == 0


cdef inline void finish_float16_strip(const Product* p, const int32_t* totals, Py_ssize_t channels) noexcept nogil:
    cdef bint is_done = False
    if channels == FLOAT16_LANES: is_done = store_totals(p, totals, 1)
    elif channels == 2 * FLOAT16_LANES: is_done = store_totals(p, totals, 2)
    elif channels == 3 * FLOAT16_LANES: is_done = store_totals(p, totals, 3)
    elif channels == FLOAT16_STRIP: is_done = store_totals(p, totals, FLOAT16_VECS)
    if not is_done:
        store_totals_with_care(p, totals, channels)


cdef void multiply_float16(const Job* job, const Task* task, void* product) noexcept nogil:
    cdef Product* p = <Product*>product
    cdef Pairs pairs = round_block(job, task, p)
    cdef int32_t* totals = pairs.x + round_up(p.pixels, FLOAT16_ROWS) * pairs.stride
    cdef Float16Run run = Float16Run(pairs.x, pairs.w, totals, pairs.stride, 0, 0)
    cdef Py_ssize_t left = p.channels, width
    while left:
        width, run.start = min(left, FLOAT16_STRIP), 0
        while run.start < max(p.depth, 1):  # Padding may leave a window no depth at all.
            run.steps = min(p.depth - run.start, FLOAT16_RUN)
            add_float16_run(p, &run, ceil_div(width, PANEL))
            run.start += FLOAT16_RUN
        finish_float16_strip(p, totals, width)
        p.w, left = weights_after(p, 2 * p.panel_stride), left - width
        move_product(p, width)
