# The signals of a Fourier transform's operands, which are [..., points, parts].

# needs core: jobs, steps
# needs kernels/support: operands


cdef struct Complex:
    double re, im


cdef inline Complex complex_product(Complex a, Complex b) noexcept nogil:
    return Complex(a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re)


cdef inline int point_axis(const Job* job) noexcept nogil:
    return job.step.operands[Y].rank - 2


cdef inline bint is_real(const Job* job, int operand) noexcept nogil:
    return size_of(job, operand, point_axis(job) + 1) == 1


cdef Py_ssize_t signal_offset(const Job* job, int operand, Py_ssize_t outer, Py_ssize_t inner) noexcept nogil:
    """Find a signal, by its place on the last axis before the points and on all the earlier ones together."""
    cdef Py_ssize_t offset = inner * stride_of(job, operand, point_axis(job) - 1)
    cdef int axis
    for axis in range(point_axis(job) - 2, -1, -1):
        offset += outer % size_of(job, Y, axis) * stride_of(job, operand, axis)
        outer //= size_of(job, Y, axis)
    return offset


cdef void divide_signals(Job* job, Py_ssize_t grain) noexcept nogil:
    """Let the scheduler divide the signals. Those two places are the job's columns and its rows."""
    cdef int axis
    for axis in range(point_axis(job) - 1):
        job.rows.extent *= size_of(job, Y, axis)
    job.columns.extent, job.columns.grain = size_of(job, Y, point_axis(job) - 1), grain
