# Samples an image at the places that a grid gives.
#
# The taps of a block of places are found first, in vectors. Every index is clamped to the image as a float, so no
# coordinate can reach outside it. Then vectors run along each pixel's channels if those are dense, and otherwise along
# the places. Both take the same sums. A tap in a padding of zeros reads a zero, since no weight would cancel a NaN.

# needs core: jobs, steps
# needs kernels/support: lanes, operands
# needs kernels/movement: copy

from libc.math cimport INFINITY, NAN
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from micrort.engine.simd.simd cimport *


cdef enum:
    GRID_BLOCK = 64   # places
    MAX_AXIS_TAPS = 4
    GRID_MARGIN = 3   # pixels outside the image, from where on all taps are in the padding


cdef enum:
    PADS_WITH_ZEROS = 0
    PADS_BY_REFLECTION = 2


cdef struct Tap:
    # One tap of each place of a block.
    int32_t offsets[GRID_BLOCK]
    float weights[GRID_BLOCK]
    float inside[GRID_BLOCK]  # 1, or 0 in a padding of zeros
    float values[GRID_BLOCK]  # of one plane


cdef struct GridScratch:
    # A pixel of zeros follows it.
    float coordinates[2][GRID_BLOCK]
    float sums[GRID_BLOCK]
    Tap across[MAX_AXIS_TAPS]
    Tap down[MAX_AXIS_TAPS]
    Tap taps[MAX_AXIS_TAPS * MAX_AXIS_TAPS]


cdef inline vec reflected(vec at, float low, float span) noexcept nogil:
    """Mirror positions into the span that starts at `low`."""
    at = vsub(at, vsplat(low))
    return vadd(vabs(vfma(vround(vdiv(at, vsplat(2 * span))), vsplat(-2 * span), at)), vsplat(low))


cdef inline vec cubic_weight(vec distance, bint is_far) noexcept nogil:
    """Evaluate Keys' kernel with a = -0.75, at distances up to one or from one to two."""
    if is_far:
        return vfma(vfma(vfma(distance, vsplat(-0.75), vsplat(3.75)), distance, vsplat(-6)), distance, vsplat(3))
    return vfma(vmul(vfma(distance, vsplat(1.25), vsplat(-2.25)), distance), distance, vsplat(1))


cdef void find_axis_taps(const Job* job, int axis, const float* coordinates, Py_ssize_t count,
                         Tap* taps) noexcept nogil:
    """Find the taps along one axis. The position is rounded as ONNX spells it, which decides a tie for the nearest."""
    cdef GridOptions options = job.step.options.grid
    cdef Py_ssize_t size = size_of(job, X, axis), i = 0
    cdef float span = size - options.align_corners, low = 0 if options.align_corners else -0.5, last = size - 1
    cdef bint reflects = options.padding == PADS_BY_REFLECTION
    cdef ivec stride = isplat(<int32_t>stride_of(job, X, axis))
    cdef vec zero = vsplat(0), one = vsplat(1), at, finite, first, place, clamped, weight, inside
    cdef int tap, step
    if <int64_t>last >= size:
        last *= <float>0.99999994  # which gives the float before it
    while i < count:
        at = vadd(vmul(vadd(vload(coordinates + i), one), vsplat(span / 2)), vsplat(low))
        if not reflects:
            at = vmin(vsplat(last + <int>GRID_MARGIN), vmax(vsplat(-<int>GRID_MARGIN), at))
        at = vselect(vless(vabs(at), vsplat(INFINITY)), at, vsplat(NAN))
        finite = vselect(vequal(at, at), at, vsplat(-<int>GRID_MARGIN))
        first = vround(reflected(finite, low, span) if reflects and options.taps == 1 else finite)
        if options.taps > 1:
            first = vselect(vless(finite, first), vsub(first, one), first)
        for tap in range(options.taps):
            step = tap - (options.taps == 4)
            place, weight = vadd(first, vsplat(step)), one
            if options.taps == 2:
                weight = vsub(at, first) if tap else vsub(one, vsub(at, first))
            elif options.taps == 4:
                weight = cubic_weight(vabs(vsub(vsub(at, first), vsplat(step))), tap == 0 or tap == 3)
            if reflects and options.taps > 1:
                place = reflected(place, low, span)
            clamped, inside = vmin(vmax(place, zero), vsplat(last)), one
            if options.padding == PADS_WITH_ZEROS:
                inside = vselect(vequal(clamped, place), one, zero)
                weight = vselect(vequal(clamped, place), weight, zero)
            istore(taps[tap].offsets + i, imul(ifrom_floats(clamped), stride))
            vstore(taps[tap].weights + i, weight)
            vstore(taps[tap].inside + i, inside)
        i += LANES


cdef void cross_taps(const Tap* down, const Tap* across, Py_ssize_t count, Tap* tap) noexcept nogil:
    cdef Py_ssize_t i = 0
    while i < count:
        istore(tap.offsets + i, iadd(iload(down.offsets + i), iload(across.offsets + i)))
        vstore(tap.weights + i, vmul(vload(down.weights + i), vload(across.weights + i)))
        vstore(tap.inside + i, vmul(vload(down.inside + i), vload(across.inside + i)))
        i += LANES


cdef inline vec weigh_pixels(const float** pixels, const vec* weights, int taps, Py_ssize_t channel,
                             Py_ssize_t left) noexcept nogil:
    cdef vec sum = vmul(load_some(pixels[0] + channel, left), weights[0])
    cdef int tap
    for tap in range(1, taps):
        sum = vfma(load_some(pixels[tap] + channel, left), weights[tap], sum)
    return sum


cdef inline void sample_pixels(const Job* job, const GridScratch* scratch, int taps, const float* x, float* y,
                               Py_ssize_t count, const float** pixels, vec* weights) noexcept nogil:
    """Sample whole pixels, given room for each tap's pixel and weight."""
    cdef const float* zeros = <const float*>(scratch + 1)
    cdef Py_ssize_t channels = size_of(job, Y, 3), y_stride = stride_of(job, Y, 2), i, c
    cdef int tap
    for i in range(count):
        for tap in range(taps):
            pixels[tap] = x + scratch.taps[tap].offsets[i] if scratch.taps[tap].inside[i] > 0 else zeros
            weights[tap] = vsplat(scratch.taps[tap].weights[i])
        c = 0
        while c + LANES <= channels:
            vstore(y + c, weigh_pixels(pixels, weights, taps, c, LANES))
            c += LANES
        if c < channels:
            vstore_part(y + c, weigh_pixels(pixels, weights, taps, c, channels - c), channels - c)
        y += y_stride


cdef inline void gather_taps(Tap* taps, int together, const float* x, Py_ssize_t count) noexcept nogil:
    """Read so many taps of each place. Those of one place mostly share their lines of the cache."""
    cdef Py_ssize_t i
    cdef int tap
    for i in range(count):
        for tap in range(together):
            taps[tap].values[i] = x[taps[tap].offsets[i]]


cdef void sample_plane(GridScratch* scratch, int taps, const float* x, float* y, Py_ssize_t count) noexcept nogil:
    cdef const Tap* tap
    cdef Py_ssize_t i = 0
    cdef vec sum, values
    cdef int number
    if taps == 1:
        gather_taps(scratch.taps, 1, x, count)
    for number in range(0, taps - 3, 4):
        gather_taps(scratch.taps + number, 4, x, count)
    while i < count:
        sum = vsplat(-0.0)
        for number in range(taps):
            tap = &scratch.taps[number]
            values = vselect(vless(vsplat(0), vload(tap.inside + i)), vload(tap.values + i), vsplat(0))
            sum = vfma(values, vload(tap.weights + i), sum)
        store_some(y + i, sum, count - i)
        i += LANES


cdef void sample_block(const Job* job, const Task* task, Py_ssize_t row, Py_ssize_t column,
                       Py_ssize_t count) noexcept nogil:
    cdef GridScratch* scratch = <GridScratch*>task.scratch
    cdef const float* x = row_of(job, task, X, 0)
    cdef float* y = row_of(job, task, Y, row) + column * stride_of(job, Y, 2)
    cdef int side = job.step.options.grid.taps, tap
    cdef Grid places = Grid(pixel_of(job, task, GRID, row, column, 0), stride_of(job, GRID, 3), stride_of(job, GRID, 2))
    cdef Py_ssize_t y_stride = stride_of(job, Y, 2), channel
    cdef const float* pixels[4]
    cdef vec weights[4]
    # Knowing the sizes of these, the compiler would write the loops out for each number of taps.
    cdef const float* any_pixels[MAX_AXIS_TAPS * MAX_AXIS_TAPS]
    cdef vec any_weights[MAX_AXIS_TAPS * MAX_AXIS_TAPS]
    copy_grid(places, Grid(<char*>scratch.coordinates, GRID_BLOCK, 1), 2, count)
    find_axis_taps(job, 2, scratch.coordinates[0], count, scratch.across)
    find_axis_taps(job, 1, scratch.coordinates[1], count, scratch.down)
    for tap in range(side * side):
        cross_taps(&scratch.down[tap // side], &scratch.across[tap % side], count, &scratch.taps[tap])
    if size_of(job, Y, 3) == 1 or not stride_of(job, X, 3) == stride_of(job, Y, 3) == 1:
        for channel in range(size_of(job, Y, 3)):
            sample_plane(scratch, side * side, x, y if y_stride == 1 else scratch.sums, count)
            if y_stride != 1:
                copy_grid(Grid(<char*>scratch.sums, 0, 1), Grid(<char*>y, 0, y_stride), 1, count)
            x, y = x + stride_of(job, X, 3), y + stride_of(job, Y, 3)
    elif side == 2:
        sample_pixels(job, scratch, 4, x, y, count, pixels, weights)
    else:
        sample_pixels(job, scratch, side * side, x, y, count, <const float**>afresh(any_pixels),
                      <vec*>afresh(any_weights))


cdef void grid_sample(const Job* job, const Task* task) noexcept nogil:
    cdef GridScratch* scratch = <GridScratch*>task.scratch
    cdef Py_ssize_t channels = size_of(job, Y, 3), taps = job.step.options.grid.taps, row, column, count
    memset(scratch.coordinates, 0, sizeof(scratch.coordinates))
    memset(scratch + 1, 0, channels * sizeof(float))
    for row in range(task.rows.start, task.rows.stop):
        column = task.columns.start
        while column < task.columns.stop:
            count = min(task.columns.stop - column, <Py_ssize_t>GRID_BLOCK)
            if must_stop(task, (channels + 8.0) * count * taps):
                return
            sample_block(job, task, row, column, count)
            column += count


cdef void join_rows(Step* step) noexcept nogil:
    """Make one long row of the places, if the strides allow it, so that a narrow grid fills its blocks too."""
    cdef Tensor* y = &step.operands[Y]
    cdef Tensor* grid = &step.operands[GRID]
    cdef int64_t columns = y.shape[2], places = y.shape[1] * columns
    if columns == 1:
        y.strides[2], grid.strides[2] = y.strides[1], grid.strides[1]
    if places <= 0x7fffffff and y.strides[1] == columns * y.strides[2] and grid.strides[1] == columns * grid.strides[2]:
        y.shape[1], y.shape[2] = 1, places


cdef void prepare_grid_sample(Job* job) noexcept nogil:
    cdef Py_ssize_t channels = size_of(job, Y, 3), taps = job.step.options.grid.taps
    cdef double tap_cycles = 2 + (channels / <double>LANES if stride_of(job, X, 3) == 1 else channels)
    join_rows(&job.step)
    job.samples.extent, job.rows.extent = size_of(job, Y, 0), size_of(job, Y, 1)
    job.columns.extent, job.columns.grain = size_of(job, Y, 2), GRID_BLOCK
    job.kernel, job.stops_itself = grid_sample, True
    job.cycles = element_count(job, Y) / channels * (4 + taps * taps * tap_cycles)
    job.scratch_bytes = sizeof(GridScratch) + channels * sizeof(float)
