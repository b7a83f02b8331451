# Softmax and its logarithm along the last axis.
#
# Long dense lines are taken one at a time. Others are turned on their side in scratch, a vector's worth
# of lines in each row, so that two classes or a strided axis cost no more per element.

cdef enum:
    SOFTMAX_LINES = 64


cdef inline bint softmax_runs_along(const Job* job) noexcept nogil:
    return line_stride(job, X) == line_stride(job, Y) == 1 and line_length(job, X) > 4 * LANES


cdef void softmax_along(const float* x, float* y, Py_ssize_t length, bint logarithm) noexcept nogil:
    cdef vec greatest = vsplat(reduce_along(GREATEST_NUMBER, x, length, 0)), total = vsplat(0), value, power
    cdef Py_ssize_t i = 0
    cdef vec powers[ABREAST]
    cdef int v
    while i + ABREAST * LANES <= length and not logarithm:
        for v in range(ABREAST):
            powers[v] = negative_in_base_two(vsub(vload(x + i + v * LANES), greatest))
        plus_exp2_each(0, powers, ABREAST)
        for v in range(ABREAST):
            vstore(y + i, powers[v])
            total, i = vadd(total, powers[v]), i + LANES
    while i < length:
        value = vsub(load_some(x + i, length - i), greatest)
        power = exp_of_negative(value)
        store_some(y + i, value if logarithm else power, length - i)
        total = vadd(total, power if i + LANES <= length else vselect(first_lanes_of(length - i), power, vsplat(0)))
        i += LANES
    cdef Activation last = Activation(F_AFFINE, 1 / vsum(total), 0)
    if logarithm:
        last = Activation(F_AFFINE, 1, -logf(vsum(total)))
    apply_flat(&last, y, y, y, length)


cdef void softmax_across(float* x, Py_ssize_t length, bint logarithm) noexcept nogil:
    """One vector of lines, in place, with their elements SOFTMAX_LINES apart."""
    cdef float totals[LANES]
    cdef vec greatest = vload(x), total = vsplat(0), value, power
    cdef Py_ssize_t i
    for i in range(1, length):
        greatest = vmax(greatest, vload(x + i * SOFTMAX_LINES))
    for i in range(length):
        value = vsub(vload(x + i * SOFTMAX_LINES), greatest)
        power = exp_of_negative(value)
        total = vadd(total, power)
        vstore(x + i * SOFTMAX_LINES, value if logarithm else power)
    if logarithm:
        vstore(totals, total)
        for i in range(LANES):
            totals[i] = logf(totals[i])
    total = vload(totals) if logarithm else vdiv(vsplat(1), total)
    for i in range(length):
        value = vload(x + i * SOFTMAX_LINES)
        vstore(x + i * SOFTMAX_LINES, vsub(value, total) if logarithm else vmul(value, total))


cdef void softmax_plane(const Job* job, const Task* task, const Plane* plane) noexcept nogil:
    cdef bint logarithm = job.step.options.line.function == F_LOG
    cdef Py_ssize_t length = line_length(job, X), row, column, count, v
    cdef Grid turned_lines = Grid(task.scratch, SOFTMAX_LINES, 1)
    for row in range(plane.rows):
        column = 0
        while column < plane.columns:
            if softmax_runs_along(job):
                softmax_along(float_of(plane, X, row, column), float_of(plane, Y, row, column), length, logarithm)
                column += 1
                continue
            count = min(plane.columns - column, SOFTMAX_LINES)
            if count % LANES:
                memset(task.scratch, 0, job.scratch_bytes)
            copy_grid(Grid(<char*>float_of(plane, X, row, column), line_stride(job, X), plane.across[X]),
                      turned_lines, length, count)
            for v in range(ceil_div(count, LANES)):
                softmax_across(<float*>task.scratch + v * LANES, length, logarithm)
            copy_grid(turned_lines, Grid(<char*>float_of(plane, Y, row, column), line_stride(job, Y), plane.across[Y]),
                      length, count)
            column += count


cdef void softmax(const Job* job, const Task* task) noexcept nogil:
    walk(job, task, softmax_plane)


cdef void prepare_softmax(Job* job) noexcept nogil:
    job.kernel = softmax
    job.cycles = element_count(job, X) * 16 / LANES
    prepare_walk(job, 1)
    if softmax_runs_along(job):
        job.columns.grain = 1
    else:
        job.scratch_bytes = line_length(job, X) * SOFTMAX_LINES * sizeof(float)
