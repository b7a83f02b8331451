# Stockham's FFT, for lengths with only small factors, of several signals side by side.
#
# Real and imaginary parts lie in two planes of [points][width], where `width` counts the signals. Each pass takes one
# factor off the length and multiplies the width by it, so even a lone signal soon fills the vectors. Every lane does
# the same arithmetic, and so a signal's result doesn't depend on the width.
#
# A row that is narrower than a vector is stored whole all the same. Rows are written in rising order, so the next one
# mends the excess. No pass works in place, and every plane has a vector to spare at its end.

# needs core: jobs
# needs kernels/support: signals

from micrort.engine.simd.simd cimport *


cdef enum:
    MAX_RADIX = 13
    FINE_ROOTS = 16    # that are found from each root of a recurrence, which is too slow to give them all
    TAYLOR_TERMS = 24  # give a root of unity to the last bits of a double, up to a quarter turn


cdef struct ComplexVec:
    vec re, im


cdef struct Signals:
    float* re
    float* im
    Py_ssize_t step  # from one point to the next


cdef void fill_roots(float* roots, Py_ssize_t count, Py_ssize_t order) noexcept nogil:
    """Write exp(-2πik / order) for each k below `count`, as pairs of floats."""
    cdef Complex fine[FINE_ROOTS]
    cdef Complex step = Complex(1, 0), coarse = Complex(1, 0), root
    cdef double quarter = -1.5707963267948966 / order
    cdef Py_ssize_t k
    for k in range(TAYLOR_TERMS, 0, -1):
        step = Complex(1 - step.im * (quarter / k), step.re * (quarter / k))
    step = complex_product(step, step)
    step = complex_product(step, step)
    for k in range(FINE_ROOTS):
        fine[k], coarse = coarse, complex_product(coarse, step)
    step, coarse = coarse, Complex(1, 0)
    for k in range(count):
        root = complex_product(coarse, fine[k & (FINE_ROOTS - 1)])
        roots[2 * k], roots[2 * k + 1] = <float>root.re, <float>root.im
        if (k + 1) & (FINE_ROOTS - 1) == 0:
            coarse = complex_product(coarse, step)


cdef inline ComplexVec load_complex(Signals x, Py_ssize_t at) noexcept nogil:
    return ComplexVec(vload(x.re + at), vload(x.im + at))


cdef inline void store_complex(Signals y, Py_ssize_t at, ComplexVec a) noexcept nogil:
    vstore(y.re + at, a.re)
    vstore(y.im + at, a.im)


cdef inline ComplexVec complex_sum(ComplexVec a, ComplexVec b) noexcept nogil:
    return ComplexVec(vadd(a.re, b.re), vadd(a.im, b.im))


cdef inline ComplexVec complex_difference(ComplexVec a, ComplexVec b) noexcept nogil:
    return ComplexVec(vsub(a.re, b.re), vsub(a.im, b.im))


cdef inline ComplexVec plus_i_times(ComplexVec a, ComplexVec b) noexcept nogil:
    return ComplexVec(vsub(a.re, b.im), vadd(a.im, b.re))


cdef inline ComplexVec minus_i_times(ComplexVec a, ComplexVec b) noexcept nogil:
    return ComplexVec(vadd(a.re, b.im), vsub(a.im, b.re))


cdef inline ComplexVec plus_scaled(ComplexVec a, ComplexVec b, float factor) noexcept nogil:
    return ComplexVec(vfma(b.re, vsplat(factor), a.re), vfma(b.im, vsplat(factor), a.im))


cdef inline ComplexVec rotated(ComplexVec a, float re, float im) noexcept nogil:
    return ComplexVec(vfma(a.im, vsplat(-im), vmul(a.re, vsplat(re))), vfma(a.re, vsplat(im), vmul(a.im, vsplat(re))))


cdef inline Py_ssize_t vector_start(Py_ssize_t done, Py_ssize_t width) noexcept nogil:
    """Return where a row's next vector starts. The last overlaps the one before, if there is one."""
    return min(done, max(width - LANES, 0))


cdef inline void butterfly_of_four(const ComplexVec* a, ComplexVec* b) noexcept nogil:
    cdef ComplexVec even_sum = complex_sum(a[0], a[2]), even_difference = complex_difference(a[0], a[2])
    cdef ComplexVec odd_sum = complex_sum(a[1], a[3]), odd_difference = complex_difference(a[1], a[3])
    b[0], b[2] = complex_sum(even_sum, odd_sum), complex_difference(even_sum, odd_sum)
    b[1], b[3] = minus_i_times(even_difference, odd_difference), plus_i_times(even_difference, odd_difference)


cdef inline void odd_butterfly(ComplexVec* a, ComplexVec* b, int radix, const float* roots) noexcept nogil:
    """Transform an odd number of points, which it overwrites. Opposite ones share their cosines and sines."""
    cdef ComplexVec cosines, sines
    cdef int j, k, turn
    b[0] = a[0]
    for k in range(1, radix // 2 + 1):
        a[k], a[radix - k] = complex_sum(a[k], a[radix - k]), complex_difference(a[k], a[radix - k])
        b[0] = complex_sum(b[0], a[k])
    for j in range(1, radix // 2 + 1):
        cosines, sines, turn = a[0], ComplexVec(vsplat(0), vsplat(0)), 0
        for k in range(1, radix // 2 + 1):
            turn += j if turn + j < radix else j - radix
            cosines = plus_scaled(cosines, a[k], roots[2 * turn])
            sines = plus_scaled(sines, a[radix - k], roots[2 * turn + 1])
        b[j], b[radix - j] = plus_i_times(cosines, sines), minus_i_times(cosines, sines)


cdef inline void radix_pass(Signals x, Signals y, int radix, Py_ssize_t groups, Py_ssize_t width, const float* roots,
                            Py_ssize_t root_step, bint is_rare) noexcept nogil:
    """Turn [radix][groups][width] into [groups][radix][width], which leaves transforms of `groups` points to do."""
    cdef ComplexVec points[2 * MAX_RADIX]
    cdef float held_roots[2 * MAX_RADIX]
    # Knowing the arrays' sizes or the radix's range, the compiler would write the loops out for each rare radix.
    cdef ComplexVec* a = <ComplexVec*>afresh(points) if is_rare else &points[0]
    cdef ComplexVec* b = a + <int>MAX_RADIX
    cdef float* own_roots = <float*>afresh(held_roots) if is_rare else &held_roots[0]
    cdef const float* twiddle
    cdef Py_ssize_t group, done, at
    cdef int k
    for k in range(radix):
        twiddle = roots + k * groups * root_step
        own_roots[2 * k], own_roots[2 * k + 1] = twiddle[0], twiddle[1]
    for group in range(groups):
        done = 0
        while done < width:
            at = vector_start(done, width)
            for k in range(radix):
                a[k] = load_complex(x, (k * groups + group) * width + at)
            if radix == 2 and not is_rare:
                b[0], b[1] = complex_sum(a[0], a[1]), complex_difference(a[0], a[1])
            elif radix == 4 and not is_rare:
                butterfly_of_four(a, b)
            else:
                odd_butterfly(a, b, radix, own_roots)
            store_complex(y, group * radix * width + at, b[0])
            for k in range(1, radix):
                twiddle = roots + k * group * root_step
                store_complex(y, (group * radix + k) * width + at, rotated(b[k], twiddle[0], twiddle[1]))
            done += LANES


cdef int radix_of(Py_ssize_t points) noexcept nogil:
    """Return the factor that the next pass takes off a length, or 0 if it has no small one."""
    cdef int radix
    if points % 4 == 0:
        return 4
    for radix in range(2, MAX_RADIX + 1):
        if points % radix == 0:
            return radix
    return 0


cdef bint has_only_small_factors(Py_ssize_t points) noexcept nogil:
    while radix_of(points):
        points //= radix_of(points)
    return points == 1


cdef void stockham(const Task* task, Signals* x, Signals* spare, Py_ssize_t points, const float* roots) noexcept nogil:
    """Transform the signals, given all the roots of that order. `x` and `spare` trade places at each pass."""
    cdef Py_ssize_t width = x.step, root_step = 2
    cdef int radix
    while points > 1 and not must_stop(task, <double>points * width):
        radix = radix_of(points)
        points //= radix
        if radix == 4: radix_pass(x[0], spare[0], 4, points, width, roots, root_step, False)
        elif radix == 2: radix_pass(x[0], spare[0], 2, points, width, roots, root_step, False)
        elif radix == 3: radix_pass(x[0], spare[0], 3, points, width, roots, root_step, False)
        elif radix == 5: radix_pass(x[0], spare[0], 5, points, width, roots, root_step, False)
        else: radix_pass(x[0], spare[0], (<const int*>afresh(&radix))[0], points, width, roots, root_step, True)
        x[0], spare[0] = spare[0], x[0]
        width, root_step = width * radix, root_step * radix
