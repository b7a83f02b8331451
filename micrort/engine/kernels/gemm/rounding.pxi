# What the products in bfloat16 and in float16 share.
#
# Tensors and weights stay as the plan has them, so any other CPU runs the step in float32. A block of pixels is rounded
# once into scratch, and then each strip's weights.

# needs core: elements, jobs, limits, sizes, steps
# needs kernels/support: lanes, operands
# needs kernels/gemm: amx, float_tiles

from libc.stdint cimport int32_t, uint16_t

from micrort.engine.simd.simd cimport *


cdef enum:
    MIN_ROUNDED_PIXELS = 16   # With fewer, rounding the weights takes what the products save,
    MIN_ROUNDED_OUTPUTS = 32  # and with fewer of these, rounding the pixels does.
    MAX_ROUNDED_DEPTH = 8192  # which bounds the scratch
    MAX_STRIP_PANELS = 4
    FLOAT16_ROWS = 6          # of a tile
    MAY_ROUND = WIDE | IN_ORDER


cdef struct Pairs:
    int32_t* x  # [pixels][stride]
    int32_t* w  # room for [MAX_STRIP_PANELS][stride][PANEL]
    Py_ssize_t count, stride


cdef inline Py_ssize_t pair_stride(Py_ssize_t depth) noexcept nogil:
    """Return an odd number of cache lines, so that rows spread over the cache, with room for a vector to overhang."""
    return (ceil_div(depth + PANEL, 2 * PANEL) | 1) * PANEL


cdef inline Py_ssize_t rounded_scratch_bytes(const Job* job) noexcept nogil:
    """Return the room for a strip's weights, the pixels in whole tiles and, in float16, a strip of their sums."""
    cdef Py_ssize_t pixels = round_up(job.block_rows * job.block_columns, AMX_PIXELS if WIDE else FLOAT16_ROWS)
    cdef Py_ssize_t sums = 0 if WIDE else pixels * PANEL
    return ((pixels + MAX_STRIP_PANELS * PANEL) * pair_stride(job.depth) + sums) * sizeof(int32_t)


cdef void round_pixels(const Product* p, const Pairs* pairs, Py_ssize_t run) noexcept nogil:
    """Give each pixel a row, with zeros to the end of its last cache line. Its inputs lie in runs of that length."""
    cdef Py_ssize_t pixel, k, i
    cdef const float* x
    cdef const float* inputs
    cdef uint16_t* y
    cdef int v
    for pixel in range(p.pixels):
        x = p.x + (p.pixel_offsets[pixel] if p.tap_offsets else pixel * p.x_stride)
        y, k = <uint16_t*>(pairs.x + pixel * pairs.stride), 0
        for v in range(PANEL // LANES):
            istore(<int32_t*>y + p.depth // (2 * PANEL) * PANEL + v * LANES, isplat(0))
        while k < p.depth:
            inputs, i = x + (p.tap_offsets[k] if p.tap_offsets else k), 0
            while HAS_FLOAT16 and i + 4 * LANES <= run:
                for v in range(2):
                    istore(<int32_t*>(y + k + i), hfrom_floats(vload(inputs + i), vload(inputs + i + LANES)))
                    i += 2 * LANES
            while i < run:
                vstore_rounded(y + k + i, load_some(inputs + i, run - i))
                i += LANES
            k += run


cdef inline Pairs round_block(const Job* job, const Task* task, const Product* p) noexcept nogil:
    """Lay out the scratch, and round the product's pixels into it."""
    cdef Pairs pairs = Pairs(NULL, <int32_t*>task.scratch, ceil_div(p.depth, 2), pair_stride(p.depth))
    pairs.x = pairs.w + MAX_STRIP_PANELS * PANEL * pairs.stride
    round_pixels(p, &pairs, size_of(job, X, 3) // job.step.options.conv.groups)
    return pairs


cdef inline vec weights_at(const Product* p, Py_ssize_t at) noexcept nogil:
    if p.weight_type == T_FLOAT32:
        return vload(p.w + at)
    cdef const uint16_t* halves = <const uint16_t*>p.w + at
    return vload_float16(halves) if p.weight_type == T_FLOAT16 else vload_bfloat16(halves)
