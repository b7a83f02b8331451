# Running totals on vectors, where the strides allow it. scan.pxi takes the others, and gives the same bits.
#
# Where neighbouring slices lie side by side, a whole row of totals advances at each step. A dense slice of integers
# that is only reduced is folded like that too, since the order makes no difference to them.

# needs core: elements, jobs, sizes, steps
# needs kernels/support: any_lanes, operands, walk
# needs kernels/elementwise: integer_functions

from libc.string cimport memmove


cdef enum:
    SCAN_COLUMNS = 1024  # totals that advance together
    MIN_SCAN_COLUMNS = 8
    FOLDED_BYTES = 1024
    MIN_FOLDED = 64      # elements of a slice


cdef inline void advance_totals(int function, const float* x, double* totals, float* y,
                                Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i = 0
    cdef dvec total
    while i + DOUBLE_LANES <= count:
        if function == F_ADD:
            total = dadd(dload(totals + i), dload_floats(x + i))
        else:
            total = dmul(dload(totals + i), dload_floats(x + i))
        dstore(totals + i, total)
        dstore_floats(y + i, total)
        i += DOUBLE_LANES
    while i < count:
        totals[i] = totals[i] + x[i] if function == F_ADD else totals[i] * x[i]
        y[i], i = totals[i], i + 1


cdef void scan_rows(const Job* job, const Task* task, const char* x, char* y, Py_ssize_t count) noexcept nogil:
    cdef int type = type_of(job, X), function = job.step.options.axis.function
    cdef Py_ssize_t x_step = axis_stride(job, X) * item_size(type), y_step = axis_stride(job, Y) * item_size(type), i
    cdef double* totals = <double*>task.scratch
    for i in range(count if type == T_FLOAT32 else 0):
        totals[i] = -0.0 if function == F_ADD else 1
    for i in range(axis_length(job, X)):
        if type == T_FLOAT32 and function == F_ADD: advance_totals(F_ADD, <const float*>x, totals, <float*>y, count)
        elif type == T_FLOAT32: advance_totals(F_MUL, <const float*>x, totals, <float*>y, count)
        elif i == 0: memmove(y, x, count * item_size(type))
        else: combine_integers(function, type, y - y_step, x, y, count)
        if must_stop(task, count):
            return
        x, y = x + x_step, y + y_step


cdef void fold_slice(const Job* job, const Task* task, const char* x, char* y) noexcept nogil:
    """Reduce dense integers: into a block of totals, and then by halving that."""
    cdef int type = type_of(job, X), function = job.step.options.axis.function
    cdef Py_ssize_t width = item_size(type), length = axis_length(job, X), count = min(length, FOLDED_BYTES // width)
    cdef Py_ssize_t done = count, half
    cdef char* totals = task.scratch
    memmove(totals, x, count * width)
    while done < length and not must_stop(task, count):
        combine_integers(function, type, totals, x + done * width, totals, min(count, length - done))
        done += count
    while count > 1:
        half = count // 2
        count -= half
        combine_integers(function, type, totals, totals + count * width, totals, half)
    memmove(y, totals, width)


cdef inline bint scans_rows(const Job* job) noexcept nogil:
    cdef int across = job.walked_axes - 1
    return stride_of(job, X, across) == stride_of(job, Y, across) == 1 and job.columns.extent >= MIN_SCAN_COLUMNS


cdef void vector_scan_plane(const Job* job, const Task* task, const Plane* plane) noexcept nogil:
    cdef Py_ssize_t row, column
    cdef char* x
    cdef char* y
    for row in range(plane.rows):
        column = 0
        while column < plane.columns:
            x, y = element_of(job, plane, X, row, column), element_of(job, plane, Y, row, column)
            if scans_rows(job):
                scan_rows(job, task, x, y, min(plane.columns - column, SCAN_COLUMNS))
                column += SCAN_COLUMNS
            else:
                fold_slice(job, task, x, y)
                column += 1


cdef void vector_scan(const Job* job, const Task* task) noexcept nogil:
    walk(job, task, vector_scan_plane)


cdef void prepare_vector_scan(Job* job) noexcept nogil:
    """Give the job this kernel if it suits, and otherwise leave it as it was."""
    cdef Job walked = job[0]
    cdef bint is_whole = not is_floating(type_of(job, X))
    if not (is_whole or (type_of(job, X) == T_FLOAT32 and job.step.options.axis.function in (F_ADD, F_MUL))):
        return
    prepare_walk(&walked, 1)
    if scans_rows(&walked) or (is_whole and axis_stride(&walked, X) == 1 and axis_stride(&walked, Y) == 0
                               and axis_length(&walked, X) >= MIN_FOLDED):
        job[0] = walked
        job.kernel, job.scratch_bytes = vector_scan, SCAN_COLUMNS * sizeof(double)
        job.cycles = element_count(job, X) / 2
