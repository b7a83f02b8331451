# Logarithms, and the circular and hyperbolic functions, on vectors.
#
# These formulas are good to a few units in the last place for ordinary arguments. For any other they give NaN or an
# infinity, and that element is then asked of libm. So the special values are libm's, and cost no instructions here.

# needs core: elements
# needs kernels/support: lanes
# needs kernels/elementwise: functions

from libc cimport math
from libc.math cimport INFINITY, NAN

from micrort.engine.simd.simd cimport *


cdef enum:
    ELEMENTARY_BLOCK = 64  # floats whose results are checked together


cdef inline vec nearest_whole(vec x) noexcept nogil:
    """Round a number below 2²² in size. Unlike vround, this never gives -0."""
    return vsub(vadd(x, exponent_bias()), exponent_bias())


cdef inline vec horner(vec x, const float* coefficients, int count) noexcept nogil:
    cdef vec total = vsplat(coefficients[0])
    cdef int i
    for i in range(1, count):
        total = vfma(total, x, vsplat(coefficients[i]))
    return total


cdef inline vec if_below(vec a, vec b, vec result) noexcept nogil:
    return vselect(vless(a, b), result, vsplat(NAN))


cdef vec vlog(vec x) noexcept nogil:
    """Return n log 2 + log(1 + f), where 1 + f is within √2 of 1. The bits of x, as a number, give n."""
    cdef float[4] series = [2.0 / 9, 2.0 / 7, 2.0 / 5, 2.0 / 3]  # of 2 atanh(s)
    cdef vec n = nearest_whole(vfma(vfrom_ints(ifrom_bits(x)), vsplat(2.0 ** -23), vsplat(-126.914)))
    cdef vec f = vsub(vmul(x, vto_exponent(vsub(exponent_bias(), n))), vsplat(1))
    cdef vec s = vdiv(f, vadd(f, vsplat(2))), square = vmul(s, s)
    cdef vec rest = vfma(s, vsub(vmul(square, horner(square, series, 4)), f), vmul(n, vsplat(-2.1219444005469057e-4)))
    return if_below(vabs(n), vsplat(126), vfma(n, vsplat(0.693359375), vadd(f, rest)))


cdef vec vlog1p(vec x) noexcept nogil:
    """Return log(1 + x), with a correction for what the sum has lost."""
    cdef vec total = vadd(x, vsplat(1)), lost = vsub(x, vsub(total, vsplat(1)))
    return vselect(vequal(total, vsplat(1)), x, vadd(vlog(total), vdiv(lost, total)))


cdef vec vexpm1(vec x) noexcept nogil:
    return vselect(vless(vabs(x), vsplat(0.3)), exp_near_zero(x), vsub(vexp(x), vsplat(1)))


cdef vec vsine(vec x, float phase) noexcept nogil:
    """Return sin(x + phase · π), for a phase of 0 or ½. π is taken off in parts whose multiples are exact."""
    cdef float[4] parts = [3.140625, 9.670257568359375e-4, 6.2771141529083252e-7, 1.2154201256553421e-10]
    cdef float[5] coefficients = [2.6049794e-6, -1.980926e-4, 8.3330619e-3, -0.16666659, 1]  # minimax up to π / 2
    cdef vec n = nearest_whole(vfma(x, vsplat(0.3183098861837907), vsplat(phase)))
    cdef vec turns = vsub(n, vsplat(phase)), r = x
    cdef int i
    for i in range(4):
        r = vfma(turns, vsplat(-parts[i]), r)
    cdef vec is_odd = vabs(vfma(nearest_whole(vmul(n, vsplat(0.5))), vsplat(-2), n))
    cdef vec sine = vclip(vmul(r, horner(vmul(r, r), coefficients, 5)), vsplat(-1), vsplat(1))
    return if_below(vabs(x), vsplat(6000), vmul(sine, vfma(is_odd, vsplat(-2), vsplat(1))))


cdef vec angle_of(vec rise, vec run) noexcept nogil:
    """Return atan(rise / run), where neither is negative."""
    cdef float[9] coefficients = [2.9206887e-3, -1.6367914e-2, 4.3211838e-2, -7.5522123e-2, 0.10666004, -0.14211055,
                                  0.19993773, -0.33333153, 1]  # minimax up to 1
    cdef mask is_steep = vless(run, rise)
    cdef vec slope = vdiv(vselect(is_steep, run, rise), vselect(is_steep, rise, run))
    cdef vec angle = vmul(slope, horner(vmul(slope, slope), coefficients, 9))
    return vselect(is_steep, vsub(vsplat(1.5707963267948966), angle), angle)


cdef inline vec odd_function(vec x, vec of_magnitude) noexcept nogil:
    return vselect(vequal(x, vsplat(0)), x, with_sign_of(x, of_magnitude))


cdef inline vec elementary(int function, vec x) noexcept nogil:
    cdef vec one = vsplat(1), half = vsplat(0.5), a = vabs(x), t
    if function == F_LOG: return vlog(x)
    if function == F_SIN: return vsine(x, 0)
    if function == F_COS: return vsine(x, 0.5)
    if function == F_TAN: return vdiv(vsine(x, 0), vsine(x, 0.5))
    if function == F_LOG1P: return vlog1p(x)
    if function == F_EXPM1: return vexpm1(x)
    if function == F_SOFTPLUS: return vadd(vmax(vsplat(0), x), vlog1p(vexp(vsub(vsplat(0), a))))
    if function == F_ATAN: return odd_function(x, angle_of(a, one))
    if function == F_ASIN: return odd_function(x, angle_of(a, vsqrt(vmul(vsub(one, a), vadd(one, a)))))
    if function == F_ACOS: return vmul(vsplat(2), angle_of(vsqrt(vsub(one, x)), vsqrt(vadd(one, x))))
    if function == F_ATANH: return odd_function(x, vmul(half, vlog1p(vdiv(vadd(a, a), vsub(one, a)))))
    if function == F_ASINH:
        t = vmul(a, a)
        return odd_function(x, vlog1p(vadd(a, vdiv(t, vadd(one, vsqrt(vadd(one, t)))))))
    if function == F_ACOSH:
        t = vsub(x, one)
        return vlog1p(vfma(vsqrt(t), vsqrt(vadd(x, one)), t))
    t = vexpm1(a)
    a = vdiv(t, vadd(t, one))  # which is 1 - exp(-|x|)
    return odd_function(x, vmul(half, vadd(t, a))) if function == F_SINH else vfma(vmul(half, t), a, one)


cdef float from_libm(int function, float x) noexcept nogil:
    if function == F_LOG: return math.logf(x)
    if function == F_SIN: return math.sinf(x)
    if function == F_COS: return math.cosf(x)
    if function == F_TAN: return math.tanf(x)
    if function == F_LOG1P: return math.log1pf(x)
    if function == F_EXPM1: return math.expm1f(x)
    if function == F_ATANH: return math.atanhf(x)
    if function == F_ASINH: return math.asinhf(x)
    if function == F_ACOSH: return math.acoshf(x)
    if function == F_SINH: return math.sinhf(x)
    if function == F_COSH: return math.coshf(x)
    return x if function == F_SOFTPLUS else NAN  # The other formulas hold wherever their functions are defined.


cdef void apply_elementary(int function, const float* x, float* y, Py_ssize_t count) noexcept nogil:
    """Apply one of these functions to dense floats. `y` may be `x`."""
    cdef float results[ELEMENTARY_BLOCK]
    cdef Py_ssize_t length, i
    cdef vec result, check
    while count > 0:
        length, i, check = min(count, ELEMENTARY_BLOCK), 0, vsplat(0)
        while i < length:
            result = elementary(function, load_some(x + i, length - i))
            vstore(results + i, result)
            check, i = vfma(result, vsplat(0), check), i + LANES
        if vsum(check) != 0:
            for i in range(length):
                if not math.fabsf(results[i]) < INFINITY:
                    results[i] = from_libm(function, x[i])
        copy_floats(results, y, length)
        x, y, count = x + length, y + length, count - length


cdef void apply_from_libm(int function, const float* a, const float* b, float* y, Py_ssize_t count) noexcept nogil:
    """Take powers or remainders, which float32 vectors would not give to the last place."""
    cdef Py_ssize_t i
    cdef float rest
    for i in range(count):
        if function == F_POW:  # A square root is quicker, but differs at -0 and at -infinity.
            y[i] = math.fabsf(math.sqrtf(a[i])) if b[i] == 0.5 and a[i] != -INFINITY else math.powf(a[i], b[i])
        elif function == F_FMOD:
            y[i] = math.fmodf(a[i], b[i])
        else:
            rest = math.fmodf(a[i], b[i])
            y[i] = math.copysignf(rest + b[i] if rest != 0 and (rest < 0) != (b[i] < 0) else rest, b[i])
