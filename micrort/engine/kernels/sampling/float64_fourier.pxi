# Fourier transforms in float64, a signal at a time. They are for precision, not for speed.
#
# This is Stockham's method with each prime factor's butterfly as a plain sum, so a prime length takes its square.

# needs core: jobs, steps
# needs kernels/support: operands, signals

from libc.math cimport M_PI, cos, sin


cdef enum:
    TERM_CYCLES = 12


cdef void float64_pass(const Task* task, const Complex* x, Complex* y, const Complex* roots, Py_ssize_t radix,
                       Py_ssize_t groups, Py_ssize_t width) noexcept nogil:
    """Turn [radix][groups][width] into [groups][radix][width], which leaves transforms of `groups` points to do."""
    cdef Py_ssize_t apart = groups * width, i, j, k, turn
    cdef Complex total, term
    for i in range(apart):
        for k in range(radix):
            if must_stop(task, <double>radix * <int>TERM_CYCLES):
                return
            total, turn = x[i], 0
            for j in range(1, radix):
                turn += k if turn + k < radix else k - radix
                term = complex_product(x[j * apart + i], roots[turn * apart])
                total = Complex(total.re + term.re, total.im + term.im)
            y[(i // width * radix + k) * width + i % width] = complex_product(total, roots[i // width * k * width])


cdef Complex float64_point(const Job* job, const Task* task, const double* signal, Py_ssize_t k) noexcept nogil:
    """Return a point of X as the transform takes it: padded, weighted by the window, or mirrored."""
    cdef int axis = point_axis(job)
    cdef Py_ssize_t length = job.step.options.fft.length, source = min(k, length - k) if is_real(job, Y) else k
    cdef double weight = (<const double*>task.data[W])[k] if has(job, W) else 1
    if source >= size_of(job, X, axis):
        return Complex(0, 0)
    signal += source * stride_of(job, X, axis)
    if is_real(job, X) or (is_real(job, Y) and 2 * k in (0, length)):
        return Complex(signal[0] * weight, 0)
    return Complex(signal[0] * weight, signal[stride_of(job, X, axis + 1)] * (weight if source == k else -weight))


cdef void float64_transform(const Job* job, const Task* task, const double* signal, double* result) noexcept nogil:
    cdef int axis = point_axis(job)
    cdef Py_ssize_t length = job.step.options.fft.length, left = length, radix = 2, k
    cdef double divisor = length if job.step.options.fft.inverse else 1
    cdef Complex* roots = <Complex*>task.scratch
    cdef Complex* x = roots + length
    cdef Complex* spare = x + length
    for k in range(length):
        x[k] = float64_point(job, task, signal, k)
    while left > 1:
        if left % radix:
            radix += 1
        else:
            float64_pass(task, x, spare, roots, radix, left // radix, length // left)
            x, spare, left = spare, x, left // radix
    for k in range(size_of(job, Y, axis)):
        if is_real(job, X) and 2 * k in (0, length):
            x[k].im = 0
        result[k * stride_of(job, Y, axis)] = x[k].re / divisor
        if not is_real(job, Y):
            result[k * stride_of(job, Y, axis) + stride_of(job, Y, axis + 1)] = x[k].im / divisor


cdef void float64_fft(const Job* job, const Task* task) noexcept nogil:
    cdef Py_ssize_t length = job.step.options.fft.length, outer, inner, k
    cdef double angle = (2 if job.step.options.fft.inverse else -2) * M_PI / length
    cdef Complex* roots = <Complex*>task.scratch
    for k in range(length):
        roots[k] = Complex(cos(k * angle), sin(k * angle))
    for outer in range(task.rows.start, task.rows.stop):
        for inner in range(task.columns.start, task.columns.stop):
            if must_stop(task, <double>length * <int>TERM_CYCLES):
                return
            float64_transform(job, task, <const double*>task.data[X] + signal_offset(job, X, outer, inner),
                              <double*>task.data[Y] + signal_offset(job, Y, outer, inner))


cdef void prepare_float64_fft(Job* job) noexcept nogil:
    divide_signals(job, 1)
    job.kernel, job.stops_itself = float64_fft, True
    job.cycles = 16 * element_count(job, Y) * <int>TERM_CYCLES
    job.scratch_bytes = 3 * sizeof(Complex) * job.step.options.fft.length
