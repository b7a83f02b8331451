# Sums, products and extremes along the last axis, of float32.
#
# A slice is the elements behind one result. Vectors run along it if it is dense, and not tiny, and otherwise across
# its neighbours.

# needs core: elements, jobs, steps
# needs kernels/support: lanes, operands, walk
# needs kernels/movement: copy
# needs kernels/elementwise: functions

from libc.math cimport INFINITY, rint
from libc.string cimport memset

from micrort.engine.simd.simd cimport *


cdef enum:
    # These stand in for a Function.
    SQUARED_DEVIATION = -1
    GREATEST_NUMBER = -2  # F_MAX, but quicker because it passes over NaN

    MAX_TURNED_SLICE = 6  # elements; such short slices are transposed, so that vectors can run across them
    ABREAST_VECS = 16     # dense slices that fill fewer vectors are taken four at a time


cdef inline float neutral(int function) noexcept nogil:
    if function in (F_MAX, GREATEST_NUMBER):
        return -INFINITY
    return INFINITY if function == F_MIN else 1 if function == F_MUL else 0


cdef inline vec take_in(int function, vec total, vec x, vec center) noexcept nogil:
    if function == SQUARED_DEVIATION:
        return vfma(vsub(x, center), vsub(x, center), total)
    return vmax(x, total) if function == GREATEST_NUMBER else binary(function, total, x)


cdef inline mask first_lanes_of(Py_ssize_t count) noexcept nogil:
    cdef float numbers[LANES]
    cdef int i
    for i in range(LANES):
        numbers[i] = i
    return vless(vload(numbers), vsplat(count))


cdef inline vec take_end(int function, vec total, const float* x, Py_ssize_t left, float center) noexcept nogil:
    return vselect(first_lanes_of(left), take_in(function, total, vload_part(x, left), vsplat(center)), total)


cdef inline int join_of(int function) noexcept nogil:
    """Return the function that makes one total of two."""
    return F_ADD if function == SQUARED_DEVIATION else F_MAX if function == GREATEST_NUMBER else function


cdef inline vec lane_totals(int function, const float* x, Py_ssize_t length, float center) noexcept nogil:
    """Reduce a dense slice as far as one vector."""
    cdef vec totals[4]
    cdef int join = join_of(function), v
    cdef Py_ssize_t i = 0
    for v in range(4):
        totals[v] = vsplat(neutral(function))
    while i + 4 * LANES <= length:
        for v in range(4):
            totals[v] = take_in(function, totals[v], vload(x + i + v * LANES), vsplat(center))
        i += 4 * LANES
    cdef vec total = totals[0]
    if i:
        total = binary(join, binary(join, totals[0], totals[1]), binary(join, totals[2], totals[3]))
    while i + LANES <= length:
        total = take_in(function, total, vload(x + i), vsplat(center))
        i += LANES
    if i < length:
        total = take_end(function, total, x + i, length - i, center)
    return total


cdef inline float reduce_along(int function, const float* x, Py_ssize_t length, float center) noexcept nogil:
    cdef vec total = lane_totals(function, x, length, center)
    cdef float lanes[LANES]
    cdef int join = join_of(function), v
    if join == F_ADD:
        return vsum(total)
    vstore(lanes, total)
    for v in range(1, LANES):
        if join == F_MUL:
            lanes[0] *= lanes[v]
        elif function == GREATEST_NUMBER:
            lanes[0] = max(lanes[0], lanes[v])
        elif lanes[v] != lanes[v] or (lanes[v] > lanes[0] if join == F_MAX else lanes[v] < lanes[0]):
            lanes[0] = lanes[v]
    return lanes[0]


cdef float settled_mean(float mean, const float* x, Py_ssize_t stride, Py_ssize_t length) noexcept nogil:
    """Return the mean or, if all elements are equal, their value.

    However their sum was rounded, they then normalise to zero.
    """
    cdef Py_ssize_t i
    for i in range(1, length if mean != x[0] else 0):
        if x[i * stride] != x[0]:
            return mean
    return x[0]


cdef inline bint may_be_unsettled(vec means, vec firsts) noexcept nogil:
    """Return whether any mean is just beside the first of its elements."""
    cdef vec gap = vabs(vsub(means, firsts))
    return vsum(vselect(vless(gap, vmul(vabs(firsts), vsplat(0.01))), gap, vsplat(0))) > 0


cdef inline bint takes_mean(int function, const Job* job, float divisor) noexcept nogil:
    return function == F_ADD and divisor == axis_length(job, X) > 1


cdef inline void reduce_across(int function, const Job* job, const Plane* plane, Py_ssize_t row, Py_ssize_t column,
                               const float* x, Py_ssize_t stride, float divisor, int vecs,
                               Py_ssize_t lanes) noexcept nogil:
    cdef vec totals[4]
    cdef vec centers[4]
    cdef float slices[4 * LANES]
    cdef Py_ssize_t i
    cdef int v
    if function == SQUARED_DEVIATION:
        for i in range(vecs * LANES):
            slices[i] = float_of(plane, CENTER, row, column + min(i, lanes - 1))[0]
    for v in range(vecs):
        totals[v] = vsplat(neutral(function))
        centers[v] = vload(slices + v * LANES) if function == SQUARED_DEVIATION else vsplat(0)
    for i in range(axis_length(job, X)):
        for v in range(vecs):
            totals[v] = take_in(function, totals[v], load_some(x + i * stride + v * LANES, lanes), centers[v])
    for v in range(vecs):
        totals[v] = vdiv(totals[v], vsplat(divisor))
        vstore(slices + v * LANES, totals[v])
        if takes_mean(function, job, divisor) and may_be_unsettled(totals[v], load_some(x + v * LANES, lanes)):
            for i in range(v * LANES, min((v + 1) * LANES, lanes)):
                slices[i] = settled_mean(slices[i], x + i, stride, axis_length(job, X))
    copy_grid(Grid(<char*>slices, 0, 1), Grid(<char*>float_of(plane, Y, row, column), 0, plane.across[Y]), 1, lanes)


cdef inline void four_lane_totals(int function, const float** slices, Py_ssize_t length, const float* centers,
                                  float* y) noexcept nogil:
    """Reduce four short dense slices abreast, as far as one vector each."""
    cdef vec totals[4]
    cdef Py_ssize_t i = 0
    cdef int v
    for v in range(4):
        totals[v] = vsplat(neutral(function))
    while i + LANES <= length:
        for v in range(4):
            totals[v] = take_in(function, totals[v], vload(slices[v] + i), vsplat(centers[v]))
        i += LANES
    for v in range(4):
        if i < length:
            totals[v] = take_end(function, totals[v], slices[v] + i, length - i, centers[v])
        vstore(y + v * LANES, totals[v])


cdef inline vec joined_rows(int function, const float* rows) noexcept nogil:
    cdef vec even = vload(rows), odd = vload(rows + LANES)
    cdef int i
    for i in range(1, LANES // 2):
        even = binary(function, even, vload(rows + 2 * i * LANES))
        odd = binary(function, odd, vload(rows + (2 * i + 1) * LANES))
    return binary(function, even, odd)


cdef outlined finish_slices(const Job* job, const float* partial, const float** slices, float divisor, float* y,
                            Py_ssize_t y_stride, Py_ssize_t count) noexcept nogil:
    """Turn a vector for each of up to LANES dense slices into their results, by transposing those."""
    cdef int function = F_ADD if has(job, CENTER) else job.step.options.axis.function, r, c
    cdef float turned[LANES * LANES]
    cdef float firsts[LANES]
    cdef bint is_mean = not has(job, CENTER) and takes_mean(function, job, divisor)
    cdef Py_ssize_t i
    cdef vec total
    for i in range(LANES if is_mean else 0):
        firsts[i] = slices[i][0]
    for r in range(LANES // SQUARE):
        for c in range(LANES // SQUARE):
            transpose_square(partial + (c * LANES + r) * SQUARE, LANES, turned + (r * LANES + c) * SQUARE, LANES)
    if function == F_ADD: total = joined_rows(F_ADD, turned)
    elif function == F_MAX: total = joined_rows(F_MAX, turned)
    elif function == F_MIN: total = joined_rows(F_MIN, turned)
    else: total = joined_rows(F_MUL, turned)
    total = vdiv(total, vsplat(divisor))
    is_mean = is_mean and may_be_unsettled(total, vload(firsts))
    if y_stride == 1 and not is_mean:
        store_some(y, total, count)
        return
    vstore(turned, total)
    while count:
        count -= 1
        if is_mean:
            turned[count] = settled_mean(turned[count], slices[count], 1, axis_length(job, X))
        y[count * y_stride] = turned[count]


cdef inline void reduce_dense(int function, const Job* job, const Plane* plane, Py_ssize_t row, Py_ssize_t column,
                              float divisor, Py_ssize_t count) noexcept nogil:
    """Reduce up to LANES dense slices. The last stands in for any that are missing."""
    cdef float partial[LANES * LANES]
    cdef float centers[LANES]
    cdef const float* slices[LANES]
    cdef const float* x = float_of(plane, X, row, column)
    cdef Py_ssize_t length = axis_length(job, X), across = plane.across[X], i
    for i in range(LANES):
        slices[i] = x + min(i, count - 1) * across
        centers[i] = float_of(plane, CENTER, row, column + min(i, count - 1))[0] if function == SQUARED_DEVIATION else 0
    i = 0
    while i < count:
        if length < ABREAST_VECS * LANES:
            four_lane_totals(function, slices + i, length, centers + i, partial + i * LANES)
            i += 4
        else:
            vstore(partial + i * LANES, lane_totals(function, slices[i], length, centers[i]))
            i += 1
    if i < LANES:
        memset(partial + i * LANES, 0, (LANES - i) * LANES * sizeof(float))
    finish_slices(job, partial, slices, divisor, float_of(plane, Y, row, column), plane.across[Y], count)


cdef inline void reduce_axis(int function, const Job* job, const Plane* plane) noexcept nogil:
    cdef Py_ssize_t length = axis_length(job, X), row, column, left, stride
    cdef float divisor = rint(1.0 / job.step.options.axis.scale)
    cdef float turned[MAX_TURNED_SLICE][4 * LANES]
    cdef const float* x
    for row in range(plane.rows):
        column = 0
        while column < plane.columns:
            x, stride, left = float_of(plane, X, row, column), axis_stride(job, X), plane.columns - column
            if plane.across[X] != 1 and 0 < length <= MAX_TURNED_SLICE:
                copy_grid(Grid(<char*>x, stride, plane.across[X]), Grid(<char*>turned, 4 * LANES, 1), length,
                          min(left, 4 * LANES))
                x, stride = &turned[0][0], 4 * LANES
            elif stride == 1:
                reduce_dense(function, job, plane, row, column, divisor, min(left, LANES))
                column += LANES
                continue
            elif plane.across[X] != 1:
                left = 1
            if left >= 4 * LANES:
                reduce_across(function, job, plane, row, column, x, stride, divisor, 4, 4 * LANES)
                column += 4 * LANES
            elif left >= 2 * LANES and function in (F_ADD, SQUARED_DEVIATION):
                reduce_across(function, job, plane, row, column, x, stride, divisor, 2, 2 * LANES)
                column += 2 * LANES
            else:
                reduce_across(function, job, plane, row, column, x, stride, divisor, 1, min(left, LANES))
                column += min(left, LANES)


cdef void reduce_plane(const Job* job, const Task* task, const Plane* plane) noexcept nogil:
    cdef int function = job.step.options.axis.function
    if has(job, CENTER): reduce_axis(SQUARED_DEVIATION, job, plane)
    elif function == F_ADD: reduce_axis(F_ADD, job, plane)
    elif function == F_MAX: reduce_axis(F_MAX, job, plane)
    elif function == F_MIN: reduce_axis(F_MIN, job, plane)
    else: reduce_axis(F_MUL, job, plane)


cdef void reduce(const Job* job, const Task* task) noexcept nogil:
    walk(job, task, reduce_plane)


cdef void prepare_reduce(Job* job) noexcept nogil:
    job.kernel = reduce
    job.cycles = element_count(job, X) / 4
    prepare_walk(job, 1)
    if axis_stride(job, X) == 1:
        job.columns.grain = LANES
