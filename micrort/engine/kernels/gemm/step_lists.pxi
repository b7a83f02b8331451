# The matrix product of inputs that follow a ReLU, on AVX2.
#
# Deep in a network many of those are zero, and neighbouring pixels lack the same channels. So each full tile lists the
# steps of the depth that any of its pixels has, and all the strips take only those. The sums are the same.
#
# A tile has a list for each block of the depth: a count, and then so many steps, from the block's start.

# needs core: elements, jobs, limits, sizes, steps
# needs kernels/support: operands
# needs kernels/gemm: float_tiles, matmul

from libc.stdint cimport int32_t, uint16_t

from micrort.engine.simd.simd cimport *


cdef enum:
    LISTED_ROWS = ACCUMULATORS // TILE_VECS
    SURPRISE_STEPS = 3  # that the unforeseen end of a list costs


cdef inline bint may_list_steps(const Job* job) noexcept nogil:
    return (SWEEPS and job.step.options.conv.may_skip_zeros and type_of(job, W) == T_FLOAT32
            and job.depth <= 0xFFFF and not has_few_pixels(job, LISTED_ROWS - 1))


cdef inline Py_ssize_t list_entries(Py_ssize_t depth) noexcept nogil:
    """Return the room for one tile's lists."""
    return depth + ceil_div(depth, DEPTH_BLOCK) * (LIST_SLACK + LANES)


cdef inline Py_ssize_t step_list_bytes(Py_ssize_t depth, Py_ssize_t pixels) noexcept nogil:
    return round_up(pixels // LISTED_ROWS * list_entries(depth) * sizeof(uint16_t), ALIGNMENT)


cdef inline Py_ssize_t list_block(const float* x, Py_ssize_t x_stride, Py_ssize_t depth, uint16_t* list) noexcept nogil:
    """List the steps in which any pixel has a bit set, and those past the last whole vector. Return their count."""
    cdef Py_ssize_t count = 0, k = 0
    cdef ivec largest
    cdef int r
    while k + LANES <= depth:
        largest = iload(<const int32_t*>x + k)
        for r in range(1, LISTED_ROWS):
            largest = imax_bytes(largest, iload(<const int32_t*>x + r * x_stride + k))
        count, k = count + list_lanes(list + 1 + count, k, largest), k + LANES
    while k < depth:
        list[1 + count], count, k = k, count + 1, unbounded(k + 1)
    list[0] = count
    return count


cdef Py_ssize_t list_steps(const Product* p, Py_ssize_t tile, uint16_t* lists) noexcept nogil:
    """Make one tile's lists, and return how many steps that saves in each strip."""
    cdef Py_ssize_t block = depth_block(p, DEPTH_BLOCK) if is_deep(p) else p.depth
    cdef Py_ssize_t saved = p.depth, k = 0
    cdef const float* x = p.x + tile * LISTED_ROWS * p.x_stride
    lists += tile * p.list_stride
    while k < p.depth:
        saved -= SURPRISE_STEPS + list_block(x + k, p.x_stride, min(block, p.depth - k), lists)
        k, lists = k + block, lists + block + LIST_SLACK
    return saved


cdef outlined list_nonzero_steps(Product* p, uint16_t* room) noexcept nogil:
    """Give lists to a product that has no tables, if its middle tile says that they repay their making."""
    cdef Py_ssize_t tiles = p.pixels // LISTED_ROWS, tile
    p.list_stride = list_entries(p.depth)
    if tiles and 6 * (list_steps(p, tiles // 2, room) - p.depth // 16) * (p.channels // PANEL) > p.depth:
        p.lists = room
        for tile in range(tiles):
            list_steps(p, tile, room)
