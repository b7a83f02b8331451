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


cdef inline int reduction_of(const Job* job) noexcept nogil:
    return SQUARED_DEVIATION if has(job, CENTER) else job.step.options.axis.function


cdef inline bint takes_mean(const Job* job, float divisor) noexcept nogil:
    return reduction_of(job) == F_ADD and divisor == axis_length(job, X) > 1


cdef outlined finish_totals(const Job* job, float* totals, const float* x, Py_ssize_t stride, float divisor, Grid y,
                            Py_ssize_t count) noexcept nogil:
    """Turn the totals of neighbouring slices, which are padded to whole vectors, into their results."""
    cdef bint is_mean = takes_mean(job, divisor)
    cdef Py_ssize_t first = 0, i
    cdef vec results
    while first < count:
        results = vdiv(vload(totals + first), vsplat(divisor))
        vstore(totals + first, results)
        if is_mean and may_be_unsettled(results, load_some(x + first, count - first)):
            for i in range(first, min(first + LANES, count)):
                totals[i] = settled_mean(totals[i], x + i, stride, axis_length(job, X))
        first += LANES
    copy_grid(Grid(<char*>totals, 0, 1), y, 1, count)


cdef inline void totals_across(int function, const float* x, Py_ssize_t stride, Py_ssize_t length, float* y, int vecs,
                               Py_ssize_t lanes) noexcept nogil:
    """Reduce slices that lie side by side. For SQUARED_DEVIATION, `y` starts with their centres."""
    cdef vec totals[4]
    cdef vec centers[4]
    cdef Py_ssize_t i
    cdef int v
    for v in range(vecs):
        totals[v] = vsplat(neutral(function))
        centers[v] = vload(y + v * LANES) if function == SQUARED_DEVIATION else vsplat(0)
    for i in range(length):
        for v in range(vecs):
            totals[v] = take_in(function, totals[v], load_some(x + i * stride + v * LANES, lanes), centers[v])
    for v in range(vecs):
        vstore(y + v * LANES, totals[v])


cdef outlined reduce_across(int function, const float* x, Py_ssize_t stride, Py_ssize_t length, float* y,
                            Py_ssize_t count) noexcept nogil:
    """Reduce so many slices as `slices_abreast` gives. Each branch is a loop of its own."""
    if count <= LANES:
        if function == SQUARED_DEVIATION: totals_across(SQUARED_DEVIATION, x, stride, length, y, 1, count)
        elif function == F_ADD: totals_across(F_ADD, x, stride, length, y, 1, count)
        elif function == F_MAX: totals_across(F_MAX, x, stride, length, y, 1, count)
        elif function == F_MIN: totals_across(F_MIN, x, stride, length, y, 1, count)
        else: totals_across(F_MUL, x, stride, length, y, 1, count)
    elif count == 2 * LANES and function == F_ADD: totals_across(F_ADD, x, stride, length, y, 2, LANES)
    elif count == 2 * LANES: totals_across(SQUARED_DEVIATION, x, stride, length, y, 2, LANES)
    elif function == SQUARED_DEVIATION: totals_across(SQUARED_DEVIATION, x, stride, length, y, 4, LANES)
    elif function == F_ADD: totals_across(F_ADD, x, stride, length, y, 4, LANES)
    elif function == F_MAX: totals_across(F_MAX, x, stride, length, y, 4, LANES)
    elif function == F_MIN: totals_across(F_MIN, x, stride, length, y, 4, LANES)
    else: totals_across(F_MUL, x, stride, length, y, 4, LANES)


cdef inline Py_ssize_t slices_abreast(int function, Py_ssize_t left) noexcept nogil:
    if left >= 4 * LANES:
        return 4 * LANES
    return 2 * LANES if left >= 2 * LANES and function in (F_ADD, SQUARED_DEVIATION) else min(left, LANES)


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
    cdef int function = join_of(reduction_of(job)), r, c
    cdef float turned[LANES * LANES]
    cdef float firsts[LANES]
    cdef bint is_mean = takes_mean(job, divisor)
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


cdef inline void dense_totals(int function, const float** slices, Py_ssize_t length, const float* centers, float* y,
                              Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i = 0
    while i < count:
        if length < ABREAST_VECS * LANES:
            four_lane_totals(function, slices + i, length, centers + i, y + i * LANES)
            i += 4
        else:
            vstore(y + i * LANES, lane_totals(function, slices[i], length, centers[i]))
            i += 1


cdef outlined reduce_dense(const Job* job, const float* x, Py_ssize_t across, const float* centers, float divisor,
                           Grid y, Py_ssize_t count) noexcept nogil:
    """Reduce up to LANES dense slices. The last stands in for any that are missing."""
    cdef float partial[LANES * LANES]
    cdef const float* slices[LANES]
    cdef Py_ssize_t length = axis_length(job, X), i
    cdef int function = reduction_of(job)
    for i in range(LANES):
        slices[i] = x + min(i, count - 1) * across
    if count < LANES:
        memset(partial, 0, sizeof(partial))
    if function == SQUARED_DEVIATION: dense_totals(SQUARED_DEVIATION, slices, length, centers, partial, count)
    elif function == F_ADD: dense_totals(F_ADD, slices, length, centers, partial, count)
    elif function == F_MAX: dense_totals(F_MAX, slices, length, centers, partial, count)
    elif function == F_MIN: dense_totals(F_MIN, slices, length, centers, partial, count)
    else: dense_totals(F_MUL, slices, length, centers, partial, count)
    finish_slices(job, partial, slices, divisor, <float*>y.data, y.across, count)


cdef void reduce_plane(const Job* job, const Task* task, const Plane* plane) noexcept nogil:
    cdef Py_ssize_t length = axis_length(job, X), across = plane.across[X], row, column, left, count, stride
    cdef float divisor = rint(1.0 / job.step.options.axis.scale)
    cdef bint turns = across != 1 and 0 < length <= MAX_TURNED_SLICE, is_dense = not turns and axis_stride(job, X) == 1
    cdef int function = reduction_of(job)
    cdef float turned[MAX_TURNED_SLICE][4 * LANES]
    cdef float totals[4 * LANES]
    cdef const float* x
    cdef Grid y = grid_of(plane, Y), centers = grid_of(plane, CENTER)
    memset(totals, 0, sizeof(totals))
    for row in range(plane.rows):
        column = 0
        while column < plane.columns:
            x, stride, left = float_of(plane, X, row, column), axis_stride(job, X), plane.columns - column
            y.data, y.down = <char*>float_of(plane, Y, row, column), 0
            count = min(left, LANES) if is_dense else slices_abreast(function, left) if turns or across == 1 else 1
            if function == SQUARED_DEVIATION:
                centers.data = <char*>float_of(plane, CENTER, row, column)
                copy_grid(centers, Grid(<char*>totals, 0, 1), 1, count)
            if turns:
                copy_grid(Grid(<char*>x, stride, across), Grid(<char*>turned, 4 * LANES, 1), length, count)
                x, stride = &turned[0][0], 4 * LANES
            if is_dense:
                reduce_dense(job, x, across, totals, divisor, y, count)
            else:
                reduce_across(function, x, stride, length, totals, count)
                finish_totals(job, totals, x, stride, divisor, y, count)
            column += count


cdef void reduce(const Job* job, const Task* task) noexcept nogil:
    walk(job, task, reduce_plane)


cdef void prepare_reduce(Job* job) noexcept nogil:
    job.kernel = reduce
    job.cycles = element_count(job, X) / 4
    prepare_walk(job, 1)
    if axis_stride(job, X) == 1:
        job.columns.grain = LANES
