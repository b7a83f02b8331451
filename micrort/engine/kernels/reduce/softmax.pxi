# Softmax and its logarithm along the last axis.
#
# Long dense slices are taken one at a time. Others are transposed in scratch, a vector's worth
# of slices in each row, so that two classes or a strided axis cost no more per element.

# needs core: elements, jobs, sizes, steps
# needs kernels/support: lanes, operands, walk
# needs kernels/movement: copy
# needs kernels/elementwise: apply, functions
# needs kernels/reduce: reduce

from libc.math cimport INFINITY, logf
from libc.string cimport memset

from micrort.engine.simd.simd cimport *


cdef enum:
    SOFTMAX_SLICES = 64
    SOFTMAX_DEPTH = 512  # the elements of each that scratch holds at a time
    SOFTMAX_CYCLES = 16  # for each vector


cdef inline bint softmax_runs_along(const Job* job) noexcept nogil:
    return axis_stride(job, X) == axis_stride(job, Y) == 1 and axis_length(job, X) > 4 * LANES


cdef void softmax_along(const float* x, float* y, Py_ssize_t length, bint logarithm) noexcept nogil:
    cdef vec greatest = vsplat(reduce_along(GREATEST_NUMBER, x, length, 0)), total = vsplat(0), value, power
    cdef Py_ssize_t i = 0
    cdef vec powers[ABREAST]
    cdef double earlier = 0  # A float32 sum of millions of terms would stop growing.
    cdef int v
    while i + ABREAST * LANES <= length:
        for v in range(ABREAST):
            value = vsub(vload(x + i + v * LANES), greatest)
            powers[v] = negative_in_base_two(value)
            if logarithm:
                vstore(y + i + v * LANES, value)
        plus_exp2_each(0, powers, ABREAST)
        for v in range(ABREAST):
            if not logarithm:
                vstore(y + i, powers[v])
            total, i = vadd(total, powers[v]), i + LANES
        if i % (SOFTMAX_DEPTH * LANES) == 0:
            earlier, total = earlier + vsum(total), vsplat(0)
    while i < length:
        value = vsub(load_some(x + i, length - i), greatest)
        power = exp_of_negative(value)
        store_some(y + i, value if logarithm else power, length - i)
        total = vadd(total, power if i + LANES <= length else vselect(first_lanes_of(length - i), power, vsplat(0)))
        i += LANES
        if i % (SOFTMAX_DEPTH * LANES) == 0:
            earlier, total = earlier + vsum(total), vsplat(0)
    cdef float whole = earlier + vsum(total)
    cdef Activation last = Activation(F_AFFINE, 1 / whole, 0)
    if logarithm:
        last = Activation(F_AFFINE, 1, -logf(whole))
    apply_flat(&last, y, y, y, length)


cdef struct TransposedSlices:
    # Up to SOFTMAX_SLICES slices of X and Y, and a stretch of them in scratch, with one element of each in a row.
    Grid x, y
    float* rows
    Py_ssize_t count, length
    bint logarithm
    float greatest[SOFTMAX_SLICES]
    float totals[SOFTMAX_SLICES]


cdef inline Grid stretch_of(Grid slices, Py_ssize_t start) noexcept nogil:
    return Grid(<char*>(<float*>slices.data + start * slices.down), slices.down, slices.across)


cdef inline void find_greatest(TransposedSlices* t, Py_ssize_t lane, Py_ssize_t depth) noexcept nogil:
    cdef vec greatest = vload(t.greatest + lane)
    cdef Py_ssize_t i
    for i in range(depth):
        greatest = vmax(greatest, vload(t.rows + i * SOFTMAX_SLICES + lane))
    vstore(t.greatest + lane, greatest)


cdef inline void add_powers(TransposedSlices* t, Py_ssize_t lane, Py_ssize_t depth) noexcept nogil:
    cdef vec greatest = vload(t.greatest + lane), total = vsplat(0), value, power
    cdef bint logarithm = t.logarithm
    cdef float* x = t.rows + lane
    cdef Py_ssize_t i
    for i in range(depth):
        value = vsub(vload(x + i * SOFTMAX_SLICES), greatest)
        power = exp_of_negative(value)
        total = vadd(total, power)
        vstore(x + i * SOFTMAX_SLICES, value if logarithm else power)
    vstore(t.totals + lane, vadd(vload(t.totals + lane), total))


cdef inline void normalize_powers(TransposedSlices* t, Py_ssize_t lane, Py_ssize_t depth) noexcept nogil:
    cdef float logarithms[LANES]
    cdef bint logarithm = t.logarithm
    cdef float* x = t.rows + lane
    cdef Py_ssize_t i
    for i in range(LANES if logarithm else 0):
        logarithms[i] = logf(t.totals[lane + i])
    cdef vec term = vload(logarithms) if logarithm else vdiv(vsplat(1), vload(t.totals + lane)), value
    for i in range(depth):
        value = vload(x + i * SOFTMAX_SLICES)
        vstore(x + i * SOFTMAX_SLICES, vsub(value, term) if logarithm else vmul(value, term))


cdef void softmax_across(TransposedSlices* t) noexcept nogil:
    """Take the slices through three passes. Slices that fit in scratch stay there throughout, and others wait in Y."""
    cdef Grid rows = Grid(<char*>t.rows, SOFTMAX_SLICES, 1)
    cdef bint fits = t.length <= SOFTMAX_DEPTH
    cdef Py_ssize_t start, depth, v
    cdef int number
    fill_floats(t.greatest, -INFINITY, SOFTMAX_SLICES)
    fill_floats(t.totals, 0, SOFTMAX_SLICES)
    for number in range(3):
        start = 0
        while start < t.length:
            depth = min(t.length - start, SOFTMAX_DEPTH)
            if number == 0 or not fits:
                copy_grid(stretch_of(t.y if number == 2 else t.x, start), rows, depth, t.count)
            for v in range(ceil_div(t.count, LANES)):
                if number == 0: find_greatest(t, v * LANES, depth)
                elif number == 1: add_powers(t, v * LANES, depth)
                else: normalize_powers(t, v * LANES, depth)
            if number == 2 or (number == 1 and not fits):
                copy_grid(rows, stretch_of(t.y, start), depth, t.count)
            start += depth


cdef void softmax_plane(const Job* job, const Task* task, const Plane* plane) noexcept nogil:
    cdef Py_ssize_t row, column
    cdef TransposedSlices t
    t.rows, t.length, t.logarithm = <float*>task.scratch, axis_length(job, X), job.step.options.axis.function == F_LOG
    for row in range(plane.rows):
        column = 0
        while column < plane.columns:
            t.x = Grid(<char*>float_of(plane, X, row, column), axis_stride(job, X), plane.across[X])
            t.y = Grid(<char*>float_of(plane, Y, row, column), axis_stride(job, Y), plane.across[Y])
            if softmax_runs_along(job):
                softmax_along(<float*>t.x.data, <float*>t.y.data, t.length, t.logarithm)
                column += 1
                continue
            t.count = min(plane.columns - column, SOFTMAX_SLICES)
            if t.count % LANES:
                memset(task.scratch, 0, job.scratch_bytes)
            softmax_across(&t)
            column += t.count


cdef void softmax(const Job* job, const Task* task) noexcept nogil:
    walk(job, task, softmax_plane)


cdef void prepare_softmax(Job* job) noexcept nogil:
    job.kernel = softmax
    job.cycles = element_count(job, X) * SOFTMAX_CYCLES / LANES
    prepare_walk(job, 1)
    if softmax_runs_along(job):
        job.columns.grain = 1
    else:
        job.scratch_bytes = min(axis_length(job, X), SOFTMAX_DEPTH) * SOFTMAX_SLICES * sizeof(float)
