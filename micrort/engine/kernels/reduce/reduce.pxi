# Sums, products and extremes along the last axis, of float32.
#
# A slice is the elements behind one result. Vectors run along it if it is dense, and otherwise across its neighbours.

# needs core: elements, jobs, steps
# needs kernels/support: lanes, operands, walk
# needs kernels/movement: copy
# needs kernels/elementwise: functions

from libc.math cimport INFINITY, rint

from micrort.engine.simd.simd cimport *


cdef enum:
    # These stand in for a Function.
    SQUARED_DEVIATION = -1
    GREATEST_NUMBER = -2  # F_MAX, but quicker because it passes over NaN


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


cdef inline float reduce_along(int function, const float* x, Py_ssize_t length, float center) noexcept nogil:
    cdef vec totals[4]
    cdef float lanes[LANES]
    cdef int join = F_ADD if function == SQUARED_DEVIATION else F_MAX if function == GREATEST_NUMBER else function, v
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
        total = vselect(first_lanes_of(length - i),
                        take_in(function, total, vload_part(x + i, length - i), vsplat(center)), total)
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
                               float divisor, int vecs, Py_ssize_t lanes) noexcept nogil:
    cdef vec totals[4]
    cdef vec centers[4]
    cdef float slices[4 * LANES]
    cdef const float* x = float_of(plane, X, row, column)
    cdef Py_ssize_t stride = axis_stride(job, X), i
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


cdef inline void reduce_axis(int function, const Job* job, const Plane* plane) noexcept nogil:
    cdef Py_ssize_t length = axis_length(job, X), row, column, left
    cdef float divisor = rint(1.0 / job.step.options.axis.scale), center, result
    cdef const float* x
    for row in range(plane.rows):
        column = 0
        while column < plane.columns:
            left = plane.columns - column
            if axis_stride(job, X) == 1:
                x = float_of(plane, X, row, column)
                center = float_of(plane, CENTER, row, column)[0] if function == SQUARED_DEVIATION else 0
                result = reduce_along(function, x, length, center) / divisor
                if takes_mean(function, job, divisor):
                    result = settled_mean(result, x, 1, length)
                float_of(plane, Y, row, column)[0] = result
                column += 1
            elif plane.across[X] != 1:
                reduce_across(function, job, plane, row, column, divisor, 1, 1)
                column += 1
            elif left >= 4 * LANES:
                reduce_across(function, job, plane, row, column, divisor, 4, 4 * LANES)
                column += 4 * LANES
            elif left >= 2 * LANES and function in (F_ADD, SQUARED_DEVIATION):
                reduce_across(function, job, plane, row, column, divisor, 2, 2 * LANES)
                column += 2 * LANES
            else:
                reduce_across(function, job, plane, row, column, divisor, 1, min(left, LANES))
                column += LANES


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
