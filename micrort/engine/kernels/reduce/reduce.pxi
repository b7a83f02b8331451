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
    # These stand in for an elementwise function.
    SQUARED_DEVIATION = -1
    GREATEST_NUMBER = -2  # F_MAX, but quicker because it passes over NaN
    FIRST_LANE = -3

    MAX_TRANSPOSED_SLICE = 6  # elements; vectors then run across such short slices
    SUMMED_RUN = 256          # elements of a strided slice that are summed apart, so that a long sum stays accurate
    ABREAST_VECS = 16         # dense slices that fill fewer vectors are taken LANES at a time


cdef struct Slices:
    # Neighbouring slices: at most LANES of them, or else a multiple of that.
    const float* x
    Py_ssize_t count, across, length, stride
    const Py_ssize_t* offsets  # of the first LANES, if vectors run along the slices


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
    if function == F_ADD:
        return vadd(total, vload_part(x, left))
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


cdef inline void totals_across(int function, const float* x, Py_ssize_t stride, Py_ssize_t length, float* y, int vecs,
                               Py_ssize_t lanes) noexcept nogil:
    """Reduce slices that lie side by side. For SQUARED_DEVIATION, `y` starts with their centres."""
    cdef vec totals[4]
    cdef vec centers[4]
    cdef bint is_sum = join_of(function) == F_ADD
    cdef Py_ssize_t first = 0, stop, i
    cdef int v
    for v in range(vecs):
        centers[v] = vload(y + v * LANES) if function == SQUARED_DEVIATION else vsplat(0)
        vstore(y + v * LANES, vsplat(neutral(function)))
    while first < length:
        stop = min(first + SUMMED_RUN, length) if is_sum else length
        for v in range(vecs):
            totals[v] = vsplat(neutral(function))
        for i in range(first, stop):
            for v in range(vecs):
                totals[v] = take_in(function, totals[v], load_some(x + i * stride + v * LANES, lanes), centers[v])
        for v in range(vecs):
            vstore(y + v * LANES, vadd(vload(y + v * LANES), totals[v]) if is_sum else totals[v])
        first = stop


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


cdef inline vec joined_lanes(int function, vec* totals) noexcept nogil:
    """Reduce each of LANES vectors to one lane. Each round zips them in pairs, and so halves their number."""
    cdef vec low, high
    cdef int turn, half, i
    for turn in range(1, 5):
        half = LANES >> turn
        for i in range(LANES // 2):  # Only with a constant bound do the totals stay in registers.
            if i < half:
                low, high = vzip_low(totals[i], totals[i + half]), vzip_high(totals[i], totals[i + half])
                totals[i] = low if function == FIRST_LANE else binary(function, low, high)
    return totals[0]


cdef inline void totals_abreast(int function, const Slices* s, float* y) noexcept nogil:
    """Reduce dense slices, LANES at a time. For SQUARED_DEVIATION, `y` starts with their centres."""
    cdef vec totals[LANES]
    cdef Py_ssize_t first = 0, left
    cdef const float* x
    cdef int v
    while first < s.count:
        x, left = s.x + first * s.across, s.length
        for v in range(LANES):
            totals[v] = vsplat(neutral(function))
        while left >= LANES:
            for v in range(LANES):
                totals[v] = take_in(function, totals[v], vload(x + s.offsets[v]), vsplat(y[first + v]))
            x, left = x + LANES, left - LANES
        if left:
            for v in range(LANES):
                totals[v] = take_end(function, totals[v], x + s.offsets[v], left, y[first + v])
        vstore(y + first, joined_lanes(join_of(function), totals))
        first += LANES


cdef outlined reduce_abreast(int function, const Slices* s, float* y) noexcept nogil:
    if function == SQUARED_DEVIATION: totals_abreast(SQUARED_DEVIATION, s, y)
    elif function == F_ADD: totals_abreast(F_ADD, s, y)
    elif function == F_MAX: totals_abreast(F_MAX, s, y)
    elif function == F_MIN: totals_abreast(F_MIN, s, y)
    else: totals_abreast(F_MUL, s, y)


cdef outlined reduce_to_vector(int function, const float* x, Py_ssize_t length, float center, float* y) noexcept nogil:
    if function == SQUARED_DEVIATION: vstore(y, lane_totals(SQUARED_DEVIATION, x, length, center))
    elif function == F_ADD: vstore(y, lane_totals(F_ADD, x, length, center))
    elif function == F_MAX: vstore(y, lane_totals(F_MAX, x, length, center))
    elif function == F_MIN: vstore(y, lane_totals(F_MIN, x, length, center))
    else: vstore(y, lane_totals(F_MUL, x, length, center))


cdef outlined list_offsets(Py_ssize_t* offsets, Py_ssize_t stride, Py_ssize_t count) noexcept nogil:
    """Give LANES offsets, in which the last of `count` stands in for any that are missing."""
    cdef Py_ssize_t i
    for i in range(LANES):
        offsets[i] = min(i, count - 1) * stride


cdef outlined reduce_long(int function, const Slices* s, float* y) noexcept nogil:
    """Reduce up to LANES dense slices as far as a vector each, and then all those together."""
    cdef float partial[LANES * LANES]
    cdef Py_ssize_t offsets[LANES]
    cdef Slices vectors = Slices(&partial[0], s.count, LANES, LANES, 1, &offsets[0])
    cdef Py_ssize_t i
    list_offsets(offsets, LANES, s.count)
    for i in range(s.count):
        reduce_to_vector(function, s.x + i * s.across, s.length, y[i], partial + i * LANES)
    reduce_abreast(join_of(function), &vectors, y)


cdef inline vec first_elements(const Slices* s, Py_ssize_t first) noexcept nogil:
    cdef const float* x = s.x + first * s.across
    cdef vec firsts[LANES]
    cdef int v
    if not s.offsets:
        return load_some(x, s.count - first)
    for v in range(LANES):
        firsts[v] = vsplat(x[s.offsets[v]])
    return joined_lanes(FIRST_LANE, firsts)


cdef outlined finish_totals(const Job* job, const Slices* s, float* totals, float divisor) noexcept nogil:
    """Turn the totals of the slices, which are padded to whole vectors, into their results."""
    cdef bint is_mean = takes_mean(job, divisor)
    cdef Py_ssize_t first = 0, i
    cdef vec results
    while first < s.count:
        results = vdiv(vload(totals + first), vsplat(divisor))
        vstore(totals + first, results)
        if is_mean and may_be_unsettled(results, first_elements(s, first)):
            for i in range(first, min(first + LANES, s.count)):
                totals[i] = settled_mean(totals[i], s.x + i * s.across, s.stride, s.length)
        first += LANES


cdef void reduce_plane(const Job* job, const Task* task, const Plane* plane) noexcept nogil:
    cdef Py_ssize_t length = axis_length(job, X), across = plane.across[X], listed = 0, row, column, left
    cdef float divisor = rint(1.0 / job.step.options.axis.scale)
    cdef bint transposes = across != 1 and 0 < length <= MAX_TRANSPOSED_SLICE
    cdef bint is_dense = not transposes and axis_stride(job, X) == 1
    cdef bint is_long = length >= ABREAST_VECS * LANES
    cdef int function = reduction_of(job)
    cdef float staged[MAX_TRANSPOSED_SLICE][4 * LANES]
    cdef float totals[4 * LANES]
    cdef Py_ssize_t offsets[LANES]
    cdef Grid y = Grid(NULL, 0, plane.across[Y]), centers = grid_of(plane, CENTER)
    cdef Slices s
    memset(totals, 0, sizeof(totals))
    for row in range(plane.rows):
        column = 0
        while column < plane.columns:
            s = Slices(float_of(plane, X, row, column), 1, across, length, axis_stride(job, X), NULL)
            left = plane.columns - column
            if is_dense and is_long:
                s.count = min(left, LANES)
            elif is_dense or transposes or across == 1:
                s.count = slices_abreast(function, left)
            if function == SQUARED_DEVIATION:
                centers.data = <char*>float_of(plane, CENTER, row, column)
                copy_grid(centers, Grid(<char*>totals, 0, 1), 1, s.count)
            if transposes:
                copy_grid(Grid(<char*>s.x, s.stride, across), Grid(<char*>staged, 4 * LANES, 1), length, s.count)
                s.x, s.across, s.stride = &staged[0][0], 1, 4 * LANES
            if is_dense:
                if s.count != listed:
                    list_offsets(offsets, across, s.count)
                s.offsets, listed = offsets, s.count
            if not is_dense: reduce_across(function, s.x, s.stride, length, totals, s.count)
            elif is_long: reduce_long(function, &s, totals)
            else: reduce_abreast(function, &s, totals)
            finish_totals(job, &s, totals, divisor)
            y.data = <char*>float_of(plane, Y, row, column)
            copy_grid(Grid(<char*>totals, 0, 1), y, 1, s.count)
            column += s.count


cdef void reduce(const Job* job, const Task* task) noexcept nogil:
    walk(job, task, reduce_plane)


cdef void prepare_reduce(Job* job) noexcept nogil:
    job.kernel = reduce
    job.cycles = element_count(job, X) / 4
    prepare_walk(job, 1)
    if axis_stride(job, X) == 1:
        job.columns.grain = LANES
