# Keeps Winograd's method from carrying a pixel into outputs whose windows don't hold it.
#
# A tile's transform mixes all of its pixels, and only exact arithmetic would part them again. So each output gets a
# rounding error in proportion to the tile's largest pixel, and any NaN or infinity in it. A tile is therefore convolved
# directly unless its energy, the sum of its squares, is finite and within WIDEST_RANGE of some pixel's in every window.
# That depends on the tile's own values alone, and so not on how the work was divided.

# needs core: jobs, limits, steps
# needs kernels/support: lanes, operands
# needs kernels/elementwise: functions
# needs kernels/reduce: reduce
# needs kernels/gemm: float_tiles, matmul
# needs kernels/conv: epilogue

from libc.math cimport INFINITY

from micrort.engine.simd.simd cimport *


cdef enum:
    WIDEST_RANGE = 2048   # so one pixel may be 45 times as large as the rest
    MAX_POSITIONS = 36    # the pixels of a tile's input
    MAX_TILE_SIDE = 4     # of its output
    RECOVERED_DEPTH = 64  # the input channels whose weights are recovered at a time


cdef struct Tile:
    # The pixels of X behind a tile, in rows, and how many of its outputs lie within Y.
    const char* pixels[MAX_POSITIONS]
    int rows, columns
    int outputs_down, outputs_across


cdef inline vec plus_square(vec total, vec x) noexcept nogil:
    return vfma(x, x, total)


cdef inline bint is_surely_in_range(vec energy, vec least_in_a_window) noexcept nogil:
    """Make a quick test of the range, on energies whose lanes are still to be added up."""
    return vsum(vsub(vmul(least_in_a_window, vsplat(WIDEST_RANGE)), energy)) >= 0


cdef bint is_in_range(const Job* job, const Tile* tile) noexcept nogil:
    """Make the full test of the range."""
    cdef const Window* window = &job.step.options.conv.window
    cdef float energies[MAX_POSITIONS]
    cdef float total = 0, greatest
    cdef int position, row, column, i, j
    for position in range(tile.rows * tile.columns):
        energies[position] = reduce_along(SQUARED_DEVIATION, <const float*>tile.pixels[position], size_of(job, X, 3), 0)
        total += energies[position]
    if not total < INFINITY:
        return False
    for row in range(tile.outputs_down):
        for column in range(tile.outputs_across):
            greatest = 0
            for i in range(row, row + window.size[0]):
                for j in range(column, column + window.size[1]):
                    greatest = max(greatest, energies[i * tile.columns + j])
            if total > WIDEST_RANGE * greatest:
                return False
    return True


cdef bint keep_if_out_of_range(const Job* job, const Tile* tile, float* v, Py_ssize_t v_stride) noexcept nogil:
    """If the tile must be convolved directly, put its own pixels in the place of their transform, and say so."""
    cdef int position
    if is_in_range(job, tile):
        return False
    for position in range(tile.rows * tile.columns):
        copy_floats(<const float*>tile.pixels[position], v + position * v_stride, size_of(job, X, 3))
    return True


cdef inline Span positions_behind(int tap, int side) noexcept nogil:
    """Return the positions that give a tap along one axis.

    An outer tap is a transformed weight as it stands, and the middle one the difference of two.
    """
    if tap == 1:
        return Span(1, 3)
    return Span(0, 1) if tap == 0 else Span(side + 1, side + 2)


cdef inline float share_in_tap(int tap, Py_ssize_t position, int side) noexcept nogil:
    cdef float share = 1 if side == 2 else -1.0606601717798212  # −3 / (2 √2)
    return 1 if tap != 1 else share if position == 1 else -share


cdef void recover_tap(const float* u, Py_ssize_t u_stride, int ky, int kx, int side, float* w,
                      Py_ssize_t count) noexcept nogil:
    """Work out `count` weights of one tap from the transformed ones, where a plan holds only those.

    What is no larger than its rounding error was zero, and must be so again to cancel a huge pixel.
    """
    cdef Span down = positions_behind(ky, side), across = positions_behind(kx, side)
    cdef const float* sources[4]
    cdef float shares[4]
    cdef Py_ssize_t terms = 0, at, i, j
    cdef vec weight, size, term
    for i in range(down.start, down.stop):
        for j in range(across.start, across.stop):
            sources[terms] = u + (i * (side + 2) + j) * u_stride
            shares[terms] = share_in_tap(ky, i, side) * share_in_tap(kx, j, side)
            terms += 1
    for at in range(count // LANES):
        weight = size = vsplat(0)
        for i in range(terms):
            term = vmul(vload(sources[i] + at * LANES), vsplat(shares[i]))
            weight, size = vadd(weight, term), vadd(size, vabs(term))
        vstore(w + at * LANES, vselect(vless(vabs(weight), vmul(size, vsplat(2.5e-7))), vsplat(0), weight))


cdef void add_tap(const float* x, Py_ssize_t x_stride, Py_ssize_t pixels, const float* w, Py_ssize_t depth,
                  float* sums) noexcept nogil:
    """Add the products of one tap, for one panel of channels."""
    cdef Product p
    start_product(&p, w, depth, PANEL)
    p.x, p.x_stride, p.pixels = x, x_stride, pixels
    p.y, p.y_stride, p.resume = sums, PANEL, True
    strip(&p, PANEL // LANES)


cdef void store_panel(const Job* job, const Task* task, const float* sums, Py_ssize_t row, Py_ssize_t column,
                      Py_ssize_t first) noexcept nogil:
    """Store one pixel's sums for the panel from channel `first` on, with the bias, the residual and the bounds."""
    cdef float* y = row_of(job, task, Y, row) + column * stride_of(job, Y, 2)
    cdef const float* residual = moved(early_residual(job, task, row), column * stride_of(job, RESIDUAL, 2))
    cdef Py_ssize_t c = first, stop = min(first + PANEL, task.columns.stop)
    cdef vec value
    while c < stop:
        value = vadd(vload(sums + c - first), load_or_zero(<const float*>task.data[BIAS], c, stop - c))
        value = vadd(value, load_or_zero(residual, c, stop - c))
        store_some(y + c, vclip(value, vsplat(low_bound(job)), vsplat(high_bound(job))), stop - c)
        c += LANES
