# Running sums and products of float32, and totals of integers where they can run on vectors. scan.pxi takes the others.
#
# Where neighbouring slices lie side by side, a whole row of totals advances at each step. A dense slice of integers
# that is only reduced is folded like that too, since the order makes no difference to them.

# needs core: elements, jobs, sizes, steps
# needs kernels/support: any_lanes, operands, walk
# needs kernels/elementwise: integer_functions

from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memmove


cdef enum:
    SCAN_COLUMNS = 1024  # totals that advance together
    MIN_SCAN_COLUMNS = 8
    SCAN_ROWS = 4        # that are taken in one pass over the totals
    FOLDED_BYTES = 1024
    MIN_FOLDED = 64      # elements of a slice


cdef inline void advance_totals(const Job* job, int function, const float* x, double* totals, float* y, int rows,
                                Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t x_stride = axis_stride(job, X), y_stride = axis_stride(job, Y), i = 0
    cdef dvec total, value
    cdef int row
    while i + DOUBLE_LANES <= count:
        total = dload(totals + i)
        for row in range(rows):
            value = dload_floats(x + row * x_stride + i)
            total = dadd(total, value) if function == F_ADD else dmul(total, value)
            dstore_floats(y + row * y_stride + i, total)
        dstore(totals + i, total)
        i += DOUBLE_LANES
    while i < count:
        totals[i] = carried_on(job, function, totals[i], x + i, y + i, rows)
        i += 1


cdef inline double carried_on(const Job* job, int function, double total, const float* x, float* y,
                              Py_ssize_t length) noexcept nogil:
    """Take so many elements of one slice into its total, and store each on the way."""
    cdef Py_ssize_t x_stride = axis_stride(job, X), y_stride = axis_stride(job, Y), i
    for i in range(length):
        total = total + x[i * x_stride] if function == F_ADD else total * x[i * x_stride]
        y[i * y_stride] = total
    return total


cdef void scan_float_rows(const Job* job, const Task* task, const float* x, float* y, Py_ssize_t count) noexcept nogil:
    cdef int function = job.step.options.axis.function, rows
    cdef Py_ssize_t left = axis_length(job, X), i
    cdef double* totals = <double*>task.scratch
    for i in range(count):
        totals[i] = -0.0 if function == F_ADD else 1
    while left and not must_stop(task, count):
        rows = SCAN_ROWS if function == F_ADD and left >= SCAN_ROWS else 1
        if rows > 1: advance_totals(job, F_ADD, x, totals, y, SCAN_ROWS, count)
        elif function == F_ADD: advance_totals(job, F_ADD, x, totals, y, 1, count)
        else: advance_totals(job, F_MUL, x, totals, y, 1, count)
        x, y, left = x + rows * axis_stride(job, X), y + rows * axis_stride(job, Y), left - rows


cdef inline void scan_float_slice(const Job* job, const Task* task, const float* x, float* y) noexcept nogil:
    cdef int function = job.step.options.axis.function
    cdef Py_ssize_t left = axis_length(job, X), length
    cdef double total = -0.0 if function == F_ADD else 1
    while left and not must_stop(task, min(left, SCAN_COLUMNS)):
        length = min(left, SCAN_COLUMNS)
        total = carried_on(job, function, total, x, y, length)
        x, y, left = x + length * axis_stride(job, X), y + length * axis_stride(job, Y), left - length


cdef void scan_integer_rows(const Job* job, const Task* task, const char* x, char* y, Py_ssize_t count) noexcept nogil:
    cdef int type = type_of(job, X), function = job.step.options.axis.function
    cdef Py_ssize_t x_step = axis_stride(job, X) * item_size(type), y_step = axis_stride(job, Y) * item_size(type), i
    for i in range(axis_length(job, X)):
        if i == 0: memmove(y, x, count * item_size(type))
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


cdef inline void multiply_columns(const Job* job, const char* x, const char* w, char* y, int width) noexcept nogil:
    """Sum a vector of columns of W, with each row times one number of X. Pass a constant `width`."""
    cdef Py_ssize_t x_step = axis_stride(job, X) * width, w_step = axis_stride(job, W) * width, k
    cdef wvec total = wsplat(0), factor
    for k in range(axis_length(job, X)):
        factor = wsplat((<const uint64_t*>x)[0] if width == 8 else (<const uint32_t*>x)[0] * ones_in_word(4))
        total = wadd(total, wmul(wload(w), factor, width), width)
        x, w = x + x_step, w + w_step
    wstore(y, total)


cdef void product_plane(const Job* job, const Task* task, const Plane* plane) noexcept nogil:
    """Take a vector of columns through all the rows, so that it stays in cache. The last overlaps its neighbour."""
    cdef Py_ssize_t lanes = VECTOR_BYTES // item_size(type_of(job, X)), block, row, column
    cdef char* x
    cdef char* w
    cdef char* y
    for block in range(ceil_div(plane.columns, lanes)):
        column = min(block * lanes, plane.columns - lanes)
        for row in range(plane.rows):
            x, w = element_of(job, plane, X, row, column), element_of(job, plane, W, row, column)
            y = element_of(job, plane, Y, row, column)
            if item_size(type_of(job, X)) == 4: multiply_columns(job, x, w, y, 4)
            else: multiply_columns(job, x, w, y, 8)
            if must_stop(task, axis_length(job, X)):
                return


cdef inline bint suits_product_plane(const Job* job) noexcept nogil:
    cdef int across = job.walked_axes - 1
    return (stride_of(job, W, across) == stride_of(job, Y, across) == 1 and stride_of(job, X, across) == 0
            and job.columns.extent * item_size(type_of(job, X)) >= VECTOR_BYTES >= item_size(type_of(job, X)))


cdef inline bint scans_rows(const Job* job) noexcept nogil:
    cdef int across = job.walked_axes - 1
    return stride_of(job, X, across) == stride_of(job, Y, across) == 1 and job.columns.extent >= MIN_SCAN_COLUMNS


cdef void vector_scan_plane(const Job* job, const Task* task, const Plane* plane) noexcept nogil:
    cdef bint by_rows = scans_rows(job), of_floats = type_of(job, X) == T_FLOAT32
    cdef Py_ssize_t row, column, count
    cdef char* x
    cdef char* y
    for row in range(plane.rows):
        column = 0
        while column < plane.columns:
            x, y = element_of(job, plane, X, row, column), element_of(job, plane, Y, row, column)
            count = min(plane.columns - column, SCAN_COLUMNS) if by_rows else 1
            if of_floats and by_rows: scan_float_rows(job, task, <const float*>x, <float*>y, count)
            elif of_floats: scan_float_slice(job, task, <const float*>x, <float*>y)
            elif by_rows: scan_integer_rows(job, task, x, y, count)
            else: fold_slice(job, task, x, y)
            column += count


cdef void vector_scan(const Job* job, const Task* task) noexcept nogil:
    walk(job, task, product_plane if has(job, W) else vector_scan_plane)


cdef void prepare_vector_scan(Job* job) noexcept nogil:
    """Give the job this kernel if it suits, and otherwise leave it as it was."""
    cdef Job walked = job[0]
    cdef bint is_whole = not is_floating(type_of(job, X))
    if not (is_whole or (type_of(job, X) == T_FLOAT32 and job.step.options.axis.function in (F_ADD, F_MUL))):
        return
    prepare_walk(&walked, 1)
    if has(job, W):
        if suits_product_plane(&walked):
            job[0] = walked
            job.kernel, job.columns.grain, job.cycles = vector_scan, job.columns.extent, element_count(job, X) / 4
        return
    cdef bint has_one_total = axis_stride(&walked, X) == 1 and axis_stride(&walked, Y) == 0
    if not is_whole or scans_rows(&walked) or (has_one_total and axis_length(&walked, X) >= MIN_FOLDED):
        job[0] = walked
        job.kernel, job.scratch_bytes = vector_scan, SCAN_COLUMNS * sizeof(double)
        job.cycles = element_count(job, X) * (0.5 if is_whole or scans_rows(job) else 2)
