# How Winograd's methods divide an image into tiles, and take those in blocks. Tiles are anchored at the image's origin.

# needs core: jobs, limits, sizes, steps
# needs kernels/support: operands
# needs kernels/gemm: tiles

from libc.stdint cimport uint32_t

from micrort.engine.simd.simd cimport *


cdef enum:
    MAX_BLOCK_TILES = 48


cdef struct Corner:
    # A tile's first pixel of Y.
    Py_ssize_t top, left


cdef struct TileBlock:
    # Some tiles, and their places in scratch.
    Span tiles
    float* inputs    # [positions][tiles][C]
    float* products  # [positions][tiles][width], for one strip of output channels
    float* spare
    Py_ssize_t inputs_stride, products_stride  # between positions
    Py_ssize_t width


ctypedef void (*BlockKernel)(const Job*, const Task*, Span tiles) noexcept nogil


cdef inline Py_ssize_t tile_count(const Job* job, int side) noexcept nogil:
    return ceil_div(size_of(job, Y, 1), side) * ceil_div(size_of(job, Y, 2), side)


cdef inline Corner corner_of(const Job* job, uint32_t tile, int side) noexcept nogil:
    cdef uint32_t across = ceil_div(size_of(job, Y, 2), side)
    return Corner(tile // across * side, tile % across * side)


cdef inline Py_ssize_t tiles_in_row(const Job* job, Corner first, Span tiles, uint32_t side) noexcept nogil:
    return min(tiles.stop - tiles.start, <uint32_t>(size_of(job, Y, 2) - first.left + side - 1) // side)


cdef inline void find_tile_inputs(const Job* job, const Task* task, Corner corner, int n, Py_ssize_t item,
                                  const char** pixels) noexcept nogil:
    """Find a tile's n × n pixels of X. For padding, that is the row at the start of scratch."""
    cdef const Window* window = &job.step.options.conv.window
    cdef Py_ssize_t top = corner.top - window.before[0], left = corner.left - window.before[1]
    cdef const char* row
    cdef int i, j
    for i in range(n):
        row = task.data[X] + row_offset(job, task, X, top + i) * item if 0 <= top + i < size_of(job, X, 1) else NULL
        for j in range(n):
            if row and 0 <= left + j < size_of(job, X, 2):
                pixels[i * n + j] = row + (left + j) * stride_of(job, X, 2) * item
            else:
                pixels[i * n + j] = task.scratch


cdef inline Py_ssize_t position_stride(Py_ssize_t tiles, Py_ssize_t channels) noexcept nogil:
    """Return an odd number of cache lines, in floats, so that a tile's positions fall in different sets."""
    return (ceil_div(tiles * channels, PANEL) | 1) * PANEL


cdef inline float* inputs_at(const TileBlock* block, Py_ssize_t position) noexcept nogil:
    return block.inputs + position * block.inputs_stride


cdef inline float* products_at(const TileBlock* block, Py_ssize_t position) noexcept nogil:
    return block.products + position * block.products_stride


cdef inline Py_ssize_t tile_grain(const Job* job) noexcept nogil:
    """Return the number of which blocks are multiples, so that they fill the product's tiles."""
    return MAX_TILE_ROWS if WIDE and size_of(job, Y, 3) < TILE_VECS * LANES else 6


cdef void for_each_block(const Job* job, const Task* task, BlockKernel kernel) noexcept nogil:
    cdef Py_ssize_t side = job.rows.grain, across = ceil_div(size_of(job, Y, 2), side)
    cdef Py_ssize_t first = task.rows.start // side * across, stop = ceil_div(task.rows.stop, side) * across
    cdef Py_ssize_t most = job.block_columns
    cdef Py_ssize_t block = min(round_up(even_share(stop - first, most), tile_grain(job)), most)
    while first < stop:
        kernel(job, task, Span(first, min(first + block, stop)))
        first += block
