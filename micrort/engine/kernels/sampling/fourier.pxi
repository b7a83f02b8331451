# Discrete Fourier transforms of any length, a block of signals at a time.
#
# A real signal of even length is transformed as a complex one of half the length. No two signals share a transform,
# so a loud one or a NaN can't reach its neighbour. A length with a large prime factor becomes a convolution with a
# chirp, by Bluestein's method. An inverse is the same transform with the real and imaginary parts exchanged.
#
# Each call works out its roots of unity, which costs about as much as one signal. So the length may be a free size.

# needs core: elements, jobs, limits, sizes, steps
# needs kernels/support: operands, signals
# needs kernels/movement: copy
# needs kernels/sampling: butterflies

from libc.string cimport memcpy, memset

from micrort.engine.simd.simd cimport *


cdef enum:
    MAX_BLOCK_SIGNALS = 64
    POINT_BYTES = 16   # of one signal, in the two pairs of planes
    POINT_CYCLES = 8
    PLANE_MARGIN = 80  # floats that are spare. They also keep the planes out of each other's sets of the cache


cdef struct Fourier:
    Py_ssize_t length
    bint is_halved
    Py_ssize_t points   # of the complex transform
    Py_ssize_t padded   # those of the FFT, which are more for Bluestein's method
    Py_ssize_t block    # the most signals that are taken at a time
    # In floats: the size of a plane, where each table follows the four planes in scratch, and the size of all.
    Py_ssize_t plane, roots, half_roots, chirp, chirp_spectrum, floats


cdef Py_ssize_t convolution_length(Py_ssize_t least) noexcept nogil:
    """Return the first length from `least` on that is 4, 5 or 6 times a power of two."""
    cdef Py_ssize_t power = 1
    while 6 * power < least:
        power *= 2
    return max(ceil_div(least, power), 4) * power


cdef void plan_fourier(const Job* job, Fourier* f) noexcept nogil:
    f.length = job.step.options.fft.length
    f.is_halved = f.length % 2 == 0 and is_real(job, Y if job.step.options.fft.inverse else X)
    f.points = f.length // 2 if f.is_halved else f.length
    f.padded = f.points if has_only_small_factors(f.points) else convolution_length(2 * f.points - 1)
    cdef Py_ssize_t signal_bytes = f.padded * POINT_BYTES
    f.block = within(L1_BYTES // 2 // signal_bytes // LANES * LANES, LANES, MAX_BLOCK_SIGNALS)
    if signal_bytes > L2_BYTES // LANES:
        f.block = 1
    f.block = min(f.block, size_of(job, Y, point_axis(job) - 1))
    f.plane = round_up((f.padded + 1) * f.block, PANEL) + PLANE_MARGIN
    f.roots = 4 * f.plane
    f.half_roots = f.roots + 2 * f.padded
    f.chirp = f.half_roots + (2 * (f.points + 1) if f.is_halved else 0)
    f.chirp_spectrum = f.chirp + 2 * f.points
    f.floats = f.chirp_spectrum + 2 * f.padded if f.padded > f.points else f.chirp


cdef inline Signals planes_at(const Fourier* f, float* start, Py_ssize_t width) noexcept nogil:
    return Signals(start, start + f.plane, width)


cdef inline Signals interleaved(Signals planes) noexcept nogil:
    """Return the memory of two planes as [points][2][width], which is how the operands have their parts."""
    cdef float* start = planes.re if planes.re < planes.im else planes.im
    return Signals(start, start + planes.step, 2 * planes.step)


cdef inline Signals exchanged(Signals x) noexcept nogil:
    return Signals(x.im, x.re, x.step)


cdef inline Signals from_point(Signals x, Py_ssize_t point, int direction) noexcept nogil:
    return Signals(x.re + point * x.step, x.im + point * x.step, direction * x.step)


cdef inline void clear_floats(float* y, Py_ssize_t count) noexcept nogil:
    memset(y, 0, count * sizeof(float))


cdef void scale_points(Signals x, Signals y, Py_ssize_t points, Py_ssize_t width, Signals factors) noexcept nogil:
    """Multiply the real and the imaginary parts of each point, each by a factor of its own."""
    cdef Py_ssize_t k, done, at
    cdef ComplexVec a
    cdef vec re_factor, im_factor
    for k in range(points):
        re_factor, im_factor, done = vsplat(factors.re[k * factors.step]), vsplat(factors.im[k * factors.step]), 0
        while done < width:
            at = vector_start(done, width)
            a = load_complex(x, k * x.step + at)
            store_complex(y, k * y.step + at, ComplexVec(vmul(a.re, re_factor), vmul(a.im, im_factor)))
            done += LANES


cdef void scale_evenly(Signals x, Signals y, Py_ssize_t points, Py_ssize_t width, float re, float im) noexcept nogil:
    scale_points(x, y, points, width, Signals(&re, &im, 0))


cdef void rotate_points(Signals x, Signals y, Py_ssize_t points, const float* factors) noexcept nogil:
    """Multiply each point by a complex number."""
    cdef Py_ssize_t k, done, at
    for k in range(points):
        done = 0
        while done < x.step:
            at = k * x.step + vector_start(done, x.step)
            store_complex(y, at, rotated(load_complex(x, at), factors[2 * k], factors[2 * k + 1]))
            done += LANES


cdef void untangle(Signals x, Signals y, Py_ssize_t half, Py_ssize_t width, const float* roots,
                   bint inverse) noexcept nogil:
    """Turn the spectrum of a halved signal into that of the real one, or back. It reads `half` + 1 points."""
    cdef vec scale = vsplat(<float>(0.5 / half if inverse else 0.5))
    cdef Py_ssize_t k, done, at
    cdef ComplexVec a, b, even, odd
    cdef float re, im
    for k in range(half + (not inverse)):
        re, im, done = roots[2 * k + 1], roots[2 * k] if inverse else -roots[2 * k], 0
        while done < width:
            at = vector_start(done, width)
            a, b = load_complex(x, k * x.step + at), load_complex(x, (half - k) * x.step + at)
            even = ComplexVec(vadd(a.re, b.re), vsub(a.im, b.im))
            odd = ComplexVec(vsub(a.re, b.re), vadd(a.im, b.im))
            a = complex_sum(even, rotated(odd, re, im))
            store_complex(y, k * y.step + at, ComplexVec(vmul(a.re, scale), vmul(a.im, scale)))
            done += LANES


cdef void mirror_spectrum(Signals x, Py_ssize_t length, Py_ssize_t bins, Py_ssize_t width) noexcept nogil:
    """Complete the first half of a real signal's spectrum, up to so many bins."""
    cdef Py_ssize_t known = length // 2 + 1
    clear_floats(x.im, width)
    if length % 2 == 0:
        clear_floats(x.im + length // 2 * x.step, width)
    scale_evenly(from_point(x, length - known, -1), from_point(x, known, 1), bins - known, width, 1, -1)


cdef void fill_chirp(const Task* task, const Fourier* f) noexcept nogil:
    """Write exp(-πik² / points), and the spectrum of its conjugate as a circular filter."""
    cdef float* scratch = <float*>task.scratch
    cdef float* chirp = scratch + f.chirp
    cdef Signals x = planes_at(f, scratch, 1), spare = planes_at(f, scratch + 2 * f.plane, 1)
    cdef Py_ssize_t order = 2 * f.points, square = 0, k
    fill_roots(scratch, order, order)
    for k in range(f.points):
        chirp[2 * k], chirp[2 * k + 1] = scratch[2 * square], scratch[2 * square + 1]
        square += 2 * k + 1
        square -= order if square >= order else 0
    clear_floats(scratch, 2 * f.plane)
    for k in range(f.points):
        x.re[k] = x.re[f.padded - k] = chirp[2 * k]
        x.im[k] = x.im[f.padded - k] = -chirp[2 * k + 1]
    stockham(task, &x, &spare, f.padded, scratch + f.roots)
    for k in range(f.padded):
        scratch[f.chirp_spectrum + 2 * k] = x.re[k] / f.padded
        scratch[f.chirp_spectrum + 2 * k + 1] = x.im[k] / f.padded


cdef void transform_points(const Task* task, const Fourier* f, Signals* x, Signals* spare) noexcept nogil:
    """Transform complex signals of any length. `x` and `spare` may trade places."""
    cdef const float* scratch = <const float*>task.scratch
    if f.padded == f.points:
        stockham(task, x, spare, f.points, scratch + f.roots)
        return
    rotate_points(x[0], spare[0], f.points, scratch + f.chirp)
    clear_floats(spare.re + f.points * x.step, (f.padded - f.points) * x.step)
    clear_floats(spare.im + f.points * x.step, (f.padded - f.points) * x.step)
    stockham(task, spare, x, f.padded, scratch + f.roots)
    rotate_points(spare[0], exchanged(x[0]), f.padded, scratch + f.chirp_spectrum)
    stockham(task, x, spare, f.padded, scratch + f.roots)
    rotate_points(exchanged(x[0]), spare[0], f.points, scratch + f.chirp)
    x[0], spare[0] = spare[0], x[0]


cdef void move_signals(const Job* job, int operand, float* first, float* rows, Py_ssize_t step, Py_ssize_t points,
                       Py_ssize_t width) noexcept nogil:
    """Copy signals from X to rows whose points are `step` apart, or from such rows to Y."""
    cdef int axis = point_axis(job)
    cdef Py_ssize_t parts = size_of(job, operand, axis + 1), between_parts = stride_of(job, operand, axis + 1), part
    cdef Py_ssize_t between_points = stride_of(job, operand, axis)
    cdef Grid outer, inner
    if parts == 2 and between_points == 2 * between_parts:
        parts, points, step, between_points = 1, 2 * points, width, between_parts
    for part in range(parts):
        outer = Grid(<char*>(first + part * between_parts), between_points, stride_of(job, operand, axis - 1))
        inner = Grid(<char*>(rows + part * width), step, 1)
        if operand == X:
            copy_grid(outer, inner, points, width)
        else:
            copy_grid(inner, outer, points, width)


cdef void read_signals(const Job* job, float* first, float* rows, Py_ssize_t parts, Py_ssize_t points,
                       Py_ssize_t width) noexcept nogil:
    """Fill [points][parts][width] from X, with zeros for what that lacks."""
    cdef Py_ssize_t step = parts * width, given = min(points, size_of(job, X, point_axis(job)))
    cdef Py_ssize_t whole = 0 if parts == 2 and is_real(job, X) else given
    clear_floats(rows + whole * step, (points - whole) * step)
    if given:
        move_signals(job, X, first, rows, step, given, width)


cdef void forward_block(const Job* job, const Task* task, const Fourier* f, float* x, float* y,
                        Py_ssize_t width) noexcept nogil:
    cdef float* scratch = <float*>task.scratch
    cdef float* window = <float*>task.data[W]
    cdef Signals z = planes_at(f, scratch, width), spare = planes_at(f, scratch + 2 * f.plane, width)
    cdef Py_ssize_t bins = size_of(job, Y, point_axis(job))
    read_signals(job, x, spare.re, 1 if f.is_halved else 2, f.length, width)
    if has(job, W):
        scale_points(interleaved(spare), z, f.points, width, Signals(window, window + f.is_halved, 1 + f.is_halved))
    else:
        scale_evenly(interleaved(spare), z, f.points, width, 1, 1)
    transform_points(task, f, &z, &spare)
    cdef Signals spectrum = interleaved(spare), mirrored = interleaved(z)
    if f.is_halved:
        memcpy(z.re + f.points * width, z.re, width * sizeof(float))
        memcpy(z.im + f.points * width, z.im, width * sizeof(float))
        untangle(z, spectrum, f.points, width, scratch + f.half_roots, False)
        clear_floats(spectrum.im + f.points * spectrum.step, width)
    else:
        scale_evenly(z, spectrum, bins, width, 1, 1)
    if is_real(job, X):
        clear_floats(spectrum.im, width)
    cdef Py_ssize_t direct = min(bins, f.points + f.is_halved)
    move_signals(job, Y, y, spectrum.re, spectrum.step, direct, width)
    if direct < bins:
        scale_evenly(from_point(spectrum, f.points - 1, -1), mirrored, bins - direct, width, 1, -1)
        move_signals(job, Y, y + direct * stride_of(job, Y, point_axis(job)), mirrored.re, mirrored.step,
                     bins - direct, width)


cdef void inverse_block(const Job* job, const Task* task, const Fourier* f, float* x, float* y,
                        Py_ssize_t width) noexcept nogil:
    cdef float* scratch = <float*>task.scratch
    cdef Signals z = planes_at(f, scratch, width), spare = planes_at(f, scratch + 2 * f.plane, width)
    cdef Signals spectrum = interleaved(spare)
    cdef float scale = <float>(1.0 / f.length)
    read_signals(job, x, spectrum.re, 2, f.length // 2 + 1 if is_real(job, Y) else f.length, width)
    if is_real(job, Y):
        mirror_spectrum(spectrum, f.length, f.points, width)
    if f.is_halved:
        untangle(spectrum, exchanged(z), f.points, width, scratch + f.half_roots, True)
    else:
        scale_evenly(spectrum, exchanged(z), f.points, width, scale, scale)
    transform_points(task, f, &z, &spare)
    cdef Signals signal = interleaved(spare)
    scale_evenly(exchanged(z), signal, f.points, width, 1, 1)
    move_signals(job, Y, y, signal.re, width if f.is_halved else signal.step, size_of(job, Y, point_axis(job)), width)


cdef void fft(const Job* job, const Task* task) noexcept nogil:
    cdef float* scratch = <float*>task.scratch
    cdef Py_ssize_t outer, first, width
    cdef float* x
    cdef float* y
    cdef Fourier f
    plan_fourier(job, &f)
    fill_roots(scratch + f.roots, f.padded, f.padded)
    if f.is_halved:
        fill_roots(scratch + f.half_roots, f.points + 1, f.length)
    if f.padded > f.points:
        fill_chirp(task, &f)
    for outer in range(task.rows.start, task.rows.stop):
        first = task.columns.start
        while first < task.columns.stop:
            width = min(f.block, task.columns.stop - first)
            if must_stop(task, <double>f.padded * width * POINT_CYCLES):
                return
            x = <float*>task.data[X] + signal_offset(job, X, outer, first)
            y = <float*>task.data[Y] + signal_offset(job, Y, outer, first)
            if job.step.options.fft.inverse:
                inverse_block(job, task, &f, x, y, width)
            else:
                forward_block(job, task, &f, x, y, width)
            first += width


cdef void prepare_fft(Job* job) noexcept nogil:
    cdef Fourier f
    if type_of(job, Y) == T_FLOAT64:  # cold.pxi has the kernel for that.
        return
    plan_fourier(job, &f)
    divide_signals(job, f.block)
    job.kernel, job.stops_itself = fft, True
    job.cycles = <double>job.rows.extent * job.columns.extent * f.padded * POINT_CYCLES
    job.scratch_bytes = f.floats * sizeof(float)
