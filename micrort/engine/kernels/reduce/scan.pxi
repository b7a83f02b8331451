# Running totals along the last axis. If Y's stride there is zero only the last remains, which reduces any type.
# With W, they are totals of X · W, which gives a matrix product.

# needs core: jobs, sizes, steps
# needs kernels/support: arithmetic, operands, scalars, walk

from libc.stdint cimport int64_t


cdef enum:
    SCAN_CYCLES = 8      # for each element
    SCAN_STRETCH = 4096  # elements along the axis between two chances to stop


cdef void scan_plane(const Job* job, const Task* task, const Plane* plane) noexcept nogil:
    cdef int type = job.step.operands[X].type, function = job.step.options.axis.function
    cdef Py_ssize_t x_stride = axis_stride(job, X) * item_size(type), y_stride = axis_stride(job, Y) * item_size(type)
    cdef Py_ssize_t row, column, i
    cdef const char* x
    cdef const double* w
    cdef char* y
    cdef int64_t whole = 0, integer
    cdef double real = 0, value
    for row in range(plane.rows):
        for column in range(plane.columns):
            x, y = element_of(job, plane, X, row, column), element_of(job, plane, Y, row, column)
            w = <const double*>element_of(job, plane, W, row, column) if has(job, W) else NULL
            for i in range(axis_length(job, X)):
                if i % SCAN_STRETCH == SCAN_STRETCH - 1 and must_stop(task, SCAN_STRETCH * SCAN_CYCLES):
                    return
                if is_floating(type):
                    value = read_double(x + i * x_stride, type)
                    if w:
                        value *= w[i * axis_stride(job, W)]
                    real = real_combination(function, real, value) if i else value
                    write_double(y + i * y_stride, type, real)
                else:
                    integer = read_integer(x + i * x_stride, type)
                    whole = integer_function(function, whole, integer, type) if i else integer
                    write_integer(y + i * y_stride, type, whole)


cdef void scan(const Job* job, const Task* task) noexcept nogil:
    walk(job, task, scan_plane)


cdef void prepare_scan(Job* job) noexcept nogil:
    job.kernel = scan
    job.cycles = element_count(job, X) * SCAN_CYCLES
    prepare_walk(job, 1)
