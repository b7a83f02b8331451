# Sums, products and extremes along the last axis, of float32.
#
# Vectors run along the line if it is dense, and otherwise across neighbouring lines, which must then be.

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


cdef inline void reduce_across(int function, const Job* job, const Plane* plane, Py_ssize_t row, Py_ssize_t column,
                               int vecs, Py_ssize_t lanes) noexcept nogil:
    cdef vec totals[4]
    cdef vec centers[4]
    cdef float lines[4 * LANES]
    cdef const float* x = float_of(plane, X, row, column)
    cdef Py_ssize_t stride = line_stride(job, X), i
    cdef int v
    if function == SQUARED_DEVIATION:
        for i in range(vecs * LANES):
            lines[i] = float_of(plane, CENTER, row, column + min(i, lanes - 1))[0]
    for v in range(vecs):
        totals[v] = vsplat(neutral(function))
        centers[v] = vload(lines + v * LANES) if function == SQUARED_DEVIATION else vsplat(0)
    for i in range(line_length(job, X)):
        for v in range(vecs):
            totals[v] = take_in(function, totals[v], load_some(x + i * stride + v * LANES, lanes), centers[v])
    for v in range(vecs):
        vstore(lines + v * LANES, vmul(totals[v], vsplat(job.step.options.line.scale)))
    copy_grid(Grid(<char*>lines, 0, 1), Grid(<char*>float_of(plane, Y, row, column), 0, plane.across[Y]), 1, lanes)


cdef inline void reduce_lines(int function, const Job* job, const Plane* plane) noexcept nogil:
    cdef Py_ssize_t row, column, left
    for row in range(plane.rows):
        column = 0
        while column < plane.columns:
            left = plane.columns - column
            if line_stride(job, X) == 1:
                float_of(plane, Y, row, column)[0] = job.step.options.line.scale * reduce_along(
                    function, float_of(plane, X, row, column), line_length(job, X),
                    float_of(plane, CENTER, row, column)[0] if function == SQUARED_DEVIATION else 0)
                column += 1
            elif plane.across[X] != 1:
                reduce_across(function, job, plane, row, column, 1, 1)
                column += 1
            elif left >= 4 * LANES:
                reduce_across(function, job, plane, row, column, 4, 4 * LANES)
                column += 4 * LANES
            elif left >= 2 * LANES and function in (F_ADD, SQUARED_DEVIATION):
                reduce_across(function, job, plane, row, column, 2, 2 * LANES)
                column += 2 * LANES
            else:
                reduce_across(function, job, plane, row, column, 1, min(left, LANES))
                column += LANES


cdef void reduce_plane(const Job* job, const Task* task, const Plane* plane) noexcept nogil:
    cdef int function = job.step.options.line.function
    if has(job, CENTER): reduce_lines(SQUARED_DEVIATION, job, plane)
    elif function == F_ADD: reduce_lines(F_ADD, job, plane)
    elif function == F_MAX: reduce_lines(F_MAX, job, plane)
    elif function == F_MIN: reduce_lines(F_MIN, job, plane)
    else: reduce_lines(F_MUL, job, plane)


cdef void reduce(const Job* job, const Task* task) noexcept nogil:
    walk(job, task, reduce_plane)


cdef void prepare_reduce(Job* job) noexcept nogil:
    job.kernel = reduce
    job.cycles = element_count(job, X) / 4
    prepare_walk(job, 1)
