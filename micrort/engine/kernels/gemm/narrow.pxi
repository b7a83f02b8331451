# The product of floats and weights of 8 or 4 bits: L_BYTES and L_NIBBLES.
#
# Many pixels dequantize the weights a block at a time, in L1. A few multiply the integers as they are, each still in
# its place in a word, and then apply the place, the zero point and the scale to the sums of a short run.

# needs core: elements, jobs, limits, sizes, steps
# needs kernels/support: lanes, operands
# needs kernels/gemm: float_tiles, matmul

from libc.stdint cimport int32_t, uint16_t
from libc.string cimport memset

from micrort.engine.simd.simd cimport *


cdef enum:
    MAX_NARROW_PIXELS = 3  # beyond which dequantizing pays
    MAX_RUN = 128          # of the depth; in a longer one, taking the zero point off last would cancel too many bits
    PLACES = 4             # sums for each channel
    NARROW_VECS = PANEL // LANES
    WORDS_AHEAD = 48       # rows of a panel to fetch early


cdef inline int weight_bits(const Job* job) noexcept nogil:
    return 4 if job.step.options.conv.layout == L_NIBBLES else 8


cdef inline Py_ssize_t narrow_parameter_words(const Job* job) noexcept nogil:
    return ceil_div(job.depth, job.step.options.conv.block) * BLOCK_WORDS


cdef inline Py_ssize_t narrow_panel_words(const Job* job) noexcept nogil:
    return narrow_parameter_words(job) + ceil_div(job.depth, 32 // weight_bits(job)) * PANEL


cdef inline vec zero_points(const float* parameters, int v) noexcept nogil:
    return vload_float16(<const uint16_t*>(parameters + PANEL) + v * LANES)


cdef inline void dequantize_panel(const Job* job, const float* panel, Py_ssize_t k, Py_ssize_t stop, float* y,
                                  int bits) noexcept nogil:
    """Dequantize whole words. Pass a constant for `bits`."""
    cdef int fields = 32 // bits, v, field
    cdef Py_ssize_t block = job.step.options.conv.block, block_stop
    cdef const int32_t* words = <const int32_t*>panel + narrow_parameter_words(job) + k // fields * PANEL
    cdef const float* parameters = panel + k // block * BLOCK_WORDS
    cdef vec scale[NARROW_VECS]
    cdef vec zero[NARROW_VECS]
    cdef ivec word
    block_stop = k // block * block
    while k < stop:
        for v in range(NARROW_VECS):
            scale[v], zero[v] = vload(parameters + v * LANES), zero_points(parameters, v)
        block_stop, parameters = min(block_stop + block, stop), parameters + BLOCK_WORDS
        while k < block_stop:
            prefetch(words + WORDS_AHEAD * PANEL)
            for v in range(NARROW_VECS):
                word = iload(words + v * LANES)
                for field in range(fields):
                    vstore(y + field * PANEL + v * LANES,
                           vmul(vsub(vfrom_ints(ifield(word, field, bits)), zero[v]), scale[v]))
            k, words, y = k + fields, words + PANEL, y + fields * PANEL


cdef void dequantize_narrow(const Product* p, Py_ssize_t first, Py_ssize_t depth, Py_ssize_t panels) noexcept nogil:
    """Dequantize the panels in rising order, since the last word of each may spill into the next."""
    cdef const float* panel
    cdef float* y
    cdef Py_ssize_t i
    for i in range(panels):
        panel, y = weights_after(p, i * p.panel_stride), p.widened + i * depth * PANEL
        if weight_bits(p.job) == 4: dequantize_panel(p.job, panel, first, first + depth, y, 4)
        else: dequantize_panel(p.job, panel, first, first + depth, y, 8)


cdef inline void add_narrow_panel(const Job* job, const float* parameters, const float* x, const float* run_sums,
                                  float* sums, int bits) noexcept nogil:
    """Add the products of one pixel and one panel. Pass a constant for `bits`."""
    cdef int fields = 32 // bits, half = fields // 2, v, field
    cdef const int32_t* words = <const int32_t*>parameters + narrow_parameter_words(job)
    cdef Py_ssize_t depth = job.depth, block = job.step.options.conv.block, block_stop = block, k = 0, stop
    cdef vec acc[NARROW_VECS][PLACES]
    cdef vec total
    cdef ivec word, place
    while k < depth:
        stop = min(k + MAX_RUN, block_stop, depth)
        for v in range(NARROW_VECS):
            for field in range(PLACES):
                acc[v][field] = vsplat(0)
        while k < stop:
            prefetch(words + WORDS_AHEAD * PANEL)
            for v in range(NARROW_VECS):
                word = iload(words + v * LANES)
                for field in range(fields):
                    place = isplat(((1 << bits) - 1) << (bits * (field % half)))
                    acc[v][field % PLACES] = vfma(
                        vsplat(x[k + field]), vfrom_ints(iand(word if field < half else ishift_right(word, 16), place)),
                        acc[v][field % PLACES])
            k, words = k + fields, words + PANEL
        for v in range(NARROW_VECS):
            total = vfma(vsplat(-run_sums[0]), zero_points(parameters, v), acc[v][0])
            for field in range(1, PLACES):
                total = vfma(acc[v][field], vsplat(1.0 / (1 << (bits * (field % half)))), total)
            vstore(sums + v * LANES, vfma(total, vload(parameters + v * LANES), vload(sums + v * LANES)))
        run_sums += 1
        if k >= block_stop:
            block_stop, parameters = block_stop + block, parameters + BLOCK_WORDS


cdef bint sum_runs(const Job* job, const float* x, float* run_sums) noexcept nogil:
    """Sum each run of a pixel, and return whether it is so moderate that no product with a word can overflow."""
    cdef Py_ssize_t block = job.step.options.conv.block, block_stop = block, k = 0, stop
    cdef vec total, value, size = vsplat(0)
    while k < job.depth:
        stop, total = min(k + MAX_RUN, block_stop, job.depth), vsplat(0)
        while k < stop:
            value = load_some(x + k, stop - k)
            total, size, k = vadd(total, value), vadd(size, vabs(value)), k + LANES
        run_sums[0] = vsum(total)
        k, run_sums = stop, run_sums + 1
        if k >= block_stop:
            block_stop += block
    return vsum(size) < 1e30


cdef bint multiply_narrow_pixels(const Job* job, Product* p) noexcept nogil:
    """Make the product of a few pixels, unless one of them is huge or not finite."""
    cdef float sums[MAX_NARROW_PIXELS * PANEL]
    cdef Py_ssize_t padded = round_up(p.depth, PANEL), done = 0, pixel, v
    cdef float* x
    for pixel in range(p.pixels):
        x = p.widened + 2 * pixel * padded  # The sums of its runs follow it.
        memset(x + padded - PANEL, 0, PANEL * sizeof(float))
        copy_floats(p.x + pixel * p.x_stride, x, p.depth)
        if not sum_runs(job, x, x + padded):
            return False
    while done < p.channels:
        for pixel in range(p.pixels):
            for v in range(NARROW_VECS):
                vstore(sums + pixel * PANEL + v * LANES,
                       load_or_zero(p.bias if done + v * LANES < p.channels else NULL, v * LANES,
                                    p.channels - done - v * LANES))
            x = p.widened + 2 * pixel * padded
            if weight_bits(job) == 4: add_narrow_panel(job, p.w, x, x + padded, sums + pixel * PANEL, 4)
            else: add_narrow_panel(job, p.w, x, x + padded, sums + pixel * PANEL, 8)
        store_pixels(p, sums, PANEL, min(p.channels - done, PANEL))
        move_product(p, PANEL)
        p.w, done = weights_after(p, p.panel_stride), done + PANEL
    return True


cdef void multiply_narrow(const Job* job, Product* p, Py_ssize_t panel) noexcept nogil:
    """Make the product, from that panel of the weights on. Each pixel's bits are the same in whatever task."""
    cdef Py_ssize_t pixel
    cdef Product one
    p.job, p.expand, p.weight_type = job, dequantize_narrow, T_UINT8
    p.panel_stride = narrow_panel_words(job) * sizeof(int32_t)
    p.w = p.ahead = weights_after(p, panel * p.panel_stride)
    if p.tap_offsets or not has_few_pixels(job, MAX_NARROW_PIXELS):
        multiply(p)
    elif not multiply_narrow_pixels(job, p):
        for pixel in range(p.pixels):
            one = p[0]
            one.x, one.y, one.pixels = p.x + pixel * p.x_stride, p.y + pixel * p.y_stride, 1
            one.residual = moved(p.residual, pixel * p.residual_stride)
            if not multiply_narrow_pixels(job, &one):
                multiply(&one)
