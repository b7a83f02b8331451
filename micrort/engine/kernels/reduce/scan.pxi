# Running totals along the last axis. If Y's stride there is zero only the last remains, which reduces any type.
# With W, they are sums of X · W, which gives a matrix product. Of integers, only the last sum may be asked for.

# needs core: elements, jobs, sizes, steps
# needs kernels/support: arithmetic, operands, scalars, walk

from libc.stdint cimport int64_t, uint32_t, uint64_t


cdef enum:
    SCAN_CYCLES = 4      # for each element
    SCAN_STRETCH = 4096  # elements along the axis between two chances to stop


cdef struct Scanning:
    # One slice, part of the way along. Strides are in bytes.
    const char* x
    const char* w
    char* y
    Py_ssize_t x_stride, w_stride, y_stride
    int type, function
    double real
    int64_t whole


cdef inline uint64_t integer_dot(const Scanning* s, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef uint64_t total = 0
    cdef Py_ssize_t i
    if item_size(s.type) == 4:
        for i in range(start, stop):
            total += (<const uint32_t*>(s.x + i * s.x_stride))[0] * (<const uint32_t*>(s.w + i * s.w_stride))[0]
    else:
        for i in range(start, stop):
            total += (<const uint64_t*>(s.x + i * s.x_stride))[0] * (<const uint64_t*>(s.w + i * s.w_stride))[0]
    return total


cdef void scan_stretch(Scanning* s, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    """Carry the total on over these elements. The commonest sums have loops of their own."""
    cdef const char* x = s.x
    cdef char* y = s.y
    cdef Py_ssize_t x_stride = s.x_stride, y_stride = s.y_stride, i
    cdef double real = s.real, value
    cdef int64_t whole = s.whole
    if s.w and s.type == T_FLOAT64:
        for i in range(start, stop):
            real += (<const double*>(x + i * x_stride))[0] * (<const double*>(s.w + i * s.w_stride))[0]
            (<double*>(y + i * y_stride))[0] = real
    elif s.w:
        whole = <uint64_t>whole + integer_dot(s, start, stop)
        write_integer(y, s.type, whole)
    elif s.type == T_INT64 and s.function == F_ADD:
        for i in range(start, stop):
            whole = <uint64_t>whole + (<const uint64_t*>(x + i * x_stride))[0]
            (<int64_t*>(y + i * y_stride))[0] = whole
    elif s.type == T_INT32 and s.function == F_ADD:
        for i in range(start, stop):
            whole = <uint64_t>whole + (<const uint32_t*>(x + i * x_stride))[0]
            (<uint32_t*>(y + i * y_stride))[0] = <uint32_t>whole
    elif is_floating(s.type):
        for i in range(start, stop):
            value = read_double(x + i * x_stride, s.type)
            real = real_combination(s.function, real, value) if i else value
            write_double(y + i * y_stride, s.type, real)
    else:
        for i in range(start, stop):
            whole = (integer_function(s.function, whole, read_integer(x + i * x_stride, s.type), s.type) if i
                     else read_integer(x, s.type))
            write_integer(y + i * y_stride, s.type, whole)
    s.real, s.whole = real, whole


cdef void scan_plane(const Job* job, const Task* task, const Plane* plane) noexcept nogil:
    cdef Py_ssize_t length = axis_length(job, X), width = item_size(type_of(job, X)), row, column, start, stop
    cdef Scanning s
    s.type, s.function = type_of(job, X), job.step.options.axis.function
    s.x_stride, s.y_stride = axis_stride(job, X) * width, axis_stride(job, Y) * width
    s.w, s.w_stride = NULL, axis_stride(job, W) * width
    for row in range(plane.rows):
        s.x, s.y = element_of(job, plane, X, row, 0), element_of(job, plane, Y, row, 0)
        if has(job, W):
            s.w = element_of(job, plane, W, row, 0)
        for column in range(plane.columns):
            s.real, s.whole, start = -0.0, 0, 0
            while start < length:
                stop = start + min(length - start, SCAN_STRETCH)
                scan_stretch(&s, start, stop)
                if must_stop(task, (stop - start) * SCAN_CYCLES):
                    return
                start = stop
            s.x, s.y = s.x + plane.across[X] * width, s.y + plane.across[Y] * width
            if s.w:
                s.w += plane.across[W] * width


cdef void scan(const Job* job, const Task* task) noexcept nogil:
    walk(job, task, scan_plane)


cdef void prepare_scan(Job* job) noexcept nogil:
    job.kernel = scan
    job.cycles = element_count(job, X) * SCAN_CYCLES
    prepare_walk(job, 1)
