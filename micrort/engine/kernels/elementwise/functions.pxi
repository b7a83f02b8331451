# The elementwise functions, on vectors. NaN passes through all but F_QUANTIZE.

# needs core: elements

from micrort.engine.simd.simd cimport *


cdef enum:
    ABREAST = 4


cdef inline vec vclip(vec x, vec low, vec high) noexcept nogil:
    return vat_most(vat_least(x, low), high)


cdef inline vec exp_near_zero(vec r) noexcept nogil:
    """Return exp(r) - 1 for |r| ≤ ln 2 / 2, from the Taylor series."""
    cdef vec p = vfma(r, vsplat(1.0 / 720), vsplat(1.0 / 120))
    p = vfma(r, p, vsplat(1.0 / 24))
    p = vfma(r, p, vsplat(1.0 / 6))
    p = vfma(r, p, vsplat(0.5))
    return vmul(r, vfma(r, p, vsplat(1)))


cdef inline vec exponent_bias() noexcept nogil:
    """Return the number whose addition rounds to a whole number n, and leaves n + 127 in the low bits."""
    return vsplat(1.5 * (1 << 23) + 127)


cdef inline vec vexp(vec x) noexcept nogil:
    """Return exp(x) as 2ⁿ exp(r), with 2ⁿ applied in two halves so that results near overflow come out right."""
    x = vclip(x, vsplat(-104), vsplat(89))
    cdef vec n = vsub(vfma(x, vsplat(1.4426950408889634), exponent_bias()), exponent_bias())
    cdef vec r = vfma(n, vsplat(2.1219444005469057e-4), vfma(n, vsplat(-0.693359375), x))
    cdef vec half = vfma(n, vsplat(0.5), exponent_bias())
    cdef vec rest = vadd(vsub(n, vsub(half, exponent_bias())), exponent_bias())
    return vmul(vmul(vadd(exp_near_zero(r), vsplat(1)), vto_exponent(half)), vto_exponent(rest))


cdef inline void plus_exp2_each(float start, vec* x, int count) noexcept nogil:
    """Replace each x from -127 to 128 by start + 2ˣ, to 2e-7. The power is zero at one end and infinite at the other.

    Each operation waits for the one before, so a CPU keeps its units busy only if several vectors go abreast.
    """
    cdef float[5] coefficients = [9.6715128e-3, 5.5507337e-2, 2.4022242e-1, 6.9314698e-1, 1]  # minimax on [-½, ½]
    cdef vec n[ABREAST]
    cdef vec p[ABREAST]
    cdef int v, term
    for v in range(count):
        n[v], p[v] = vadd(x[v], exponent_bias()), vsplat(1.3264727e-3)
    for v in range(count):
        x[v] = vsub(x[v], vsub(n[v], exponent_bias()))
    for term in range(5):
        for v in range(count):
            p[v] = vfma(x[v], p[v], vsplat(coefficients[term]))
    for v in range(count):
        x[v] = vfma(p[v], vto_exponent(n[v]), vsplat(start))


cdef inline vec plus_exp2(float start, vec x) noexcept nogil:
    plus_exp2_each(start, &x, 1)
    return x


cdef inline vec in_base_two(vec x, float factor) noexcept nogil:
    return vclip(vmul(x, vsplat(factor * <float>1.4426950408889634)), vsplat(-127), vsplat(128))


cdef inline vec negative_in_base_two(vec x) noexcept nogil:
    return vmax(vsplat(-127), vmul(x, vsplat(1.4426950408889634)))


cdef inline vec exp_of_negative(vec x) noexcept nogil:
    """Return exp(x) more quickly than vexp.

    Its relative error grows with -x, but only as its result stops mattering beside 1.
    """
    return plus_exp2(0, negative_in_base_two(x))


cdef inline vec log2_of_normal_tail(vec x) noexcept nogil:
    """Return log₂ of the chance that a standard normal exceeds |x|.

    It is fitted so that x times that chance is good to 1e-7.
    """
    cdef vec a = vabs(x), p = vfma(a, vsplat(3.08019898e-5), vsplat(-7.46442755e-4))
    p = vfma(a, p, vsplat(7.99462183e-3))
    p = vfma(a, p, vsplat(-5.32566944e-2))
    p = vfma(a, p, vsplat(-4.58908474e-1))
    p = vfma(a, p, vsplat(-1.15114748))
    return vselect(vless(a, vsplat(6)), vfma(a, p, vsplat(-1)), vsplat(-127))


cdef inline bint is_gate(int function) noexcept nogil:
    return function in (F_SIGMOID, F_SWISH, F_GELU, F_GELU_TANH)


cdef inline void gate_each(int function, vec* x, float alpha, int count) noexcept nogil:
    """Apply one of the activations that networks spend time in, which each take one power of two."""
    cdef vec t[ABREAST]
    cdef int v
    for v in range(count):
        if function == F_GELU:
            t[v] = log2_of_normal_tail(x[v])
        elif function == F_GELU_TANH:
            t[v] = in_base_two(vmul(x[v], vfma(vmul(x[v], x[v]), vsplat(0.044715), vsplat(1))), -1.5957691216057308)
        else:
            t[v] = in_base_two(x[v], -alpha if function == F_SWISH else -1)
    plus_exp2_each(function != F_GELU, t, count)
    for v in range(count):
        if function == F_GELU:
            x[v] = vmul(x[v], vselect(vless(x[v], vsplat(0)), t[v], vsub(vsplat(1), t[v])))
        else:
            x[v] = vdiv(vsplat(1) if function == F_SIGMOID else x[v], t[v])


cdef inline vec with_sign_of(vec x, vec magnitude) noexcept nogil:
    return vselect(vless(x, vsplat(0)), vsub(vsplat(0), magnitude), magnitude)


cdef inline vec vtanh(vec x) noexcept nogil:
    """Return tanh(x). Near zero, where 1 - 2 / (1 + e²ˣ) cancels, it takes the series."""
    cdef vec square = vmul(x, x)
    cdef vec p = vfma(square, vsplat(62.0 / 2835), vsplat(-17.0 / 315))
    p = vfma(square, p, vsplat(2.0 / 15))
    p = vfma(square, p, vsplat(-1.0 / 3))
    cdef vec far = vsub(vsplat(1), vdiv(vsplat(2), plus_exp2(1, in_base_two(x, 2))))
    return vselect(vless(square, vsplat(0.1)), vmul(x, vfma(square, p, vsplat(1))), far)


cdef inline vec erfc_of_abs(vec x) noexcept nogil:
    """Return erfc(|x|) by Abramowitz and Stegun's formula 7.1.26, which is good to 1.5e-7."""
    cdef vec t = vdiv(vsplat(1), vfma(vabs(x), vsplat(0.3275911), vsplat(1)))
    cdef vec p = vfma(t, vsplat(1.061405429), vsplat(-1.453152027))
    p = vfma(t, p, vsplat(1.421413741))
    p = vfma(t, p, vsplat(-0.284496736))
    p = vfma(t, p, vsplat(0.254829592))
    return vmul(vmul(t, p), exp_of_negative(vmul(x, vsub(vsplat(0), x))))


cdef inline vec verf(vec x) noexcept nogil:
    cdef vec square = vmul(x, x)
    cdef vec p = vfma(square, vsplat(1.0 / 216), vsplat(-1.0 / 42))
    p = vfma(square, p, vsplat(1.0 / 10))
    p = vfma(square, p, vsplat(-1.0 / 3))
    cdef vec near = vmul(vmul(x, vfma(square, p, vsplat(1))), vsplat(1.1283791670955126))
    return vselect(vless(square, vsplat(0.16)), near, with_sign_of(x, vsub(vsplat(1), erfc_of_abs(x))))


cdef inline vec vprelu(vec x, vec slope) noexcept nogil:
    return vselect(vless(x, vsplat(0)), vmul(x, slope), x)


cdef inline vec truth(mask condition) noexcept nogil:
    return vselect(condition, vsplat(1), vsplat(0))


cdef inline vec unary(int function, vec x, float alpha, float beta) noexcept nogil:
    """Apply a function of one argument. Pass a constant `function`, so that only its branch is compiled."""
    cdef vec t
    if function == F_CLIP:
        return vclip(x, vsplat(alpha), vsplat(beta))
    if function == F_LEAKY_RELU:
        return vprelu(x, vsplat(alpha))
    if is_gate(function):
        gate_each(function, &x, alpha, 1)
        return x
    if function == F_HARD_SIGMOID or function == F_HARD_SWISH:
        t = vclip(vfma(x, vsplat(alpha), vsplat(beta)), vsplat(0), vsplat(1))
        return t if function == F_HARD_SIGMOID else vmul(x, t)
    if function == F_TANH:
        return vtanh(x)
    if function == F_MISH:  # tanh(log(1 + e)) = n / (n + 2), where n = e (e + 2)
        t = vexp(vmin(vsplat(20), x))
        t = vmul(t, vadd(t, vsplat(2)))
        return vmul(x, vdiv(t, vadd(t, vsplat(2))))
    if function == F_ELU:
        t = vmul(x, vsplat(beta))
        t = vselect(vless(vabs(t), vsplat(0.3)), exp_near_zero(t), vsub(vexp(t), vsplat(1)))
        return vselect(vless(vsplat(0), x), x, vmul(t, vsplat(alpha)))
    if function == F_SOFTSIGN:
        return vdiv(x, vadd(vabs(x), vsplat(1)))
    if function == F_AFFINE:
        return vfma(x, vsplat(alpha), vsplat(beta))
    if function == F_DEQUANTIZE:
        return vmul(vsub(x, vsplat(beta)), vsplat(alpha))
    if function == F_QUANTIZE:
        return vmin(vmax(vadd(vround(vdiv(x, vsplat(alpha))), vsplat(beta)), vsplat(0)), vsplat(255))
    if function == F_ABS:
        return vabs(x)
    if function == F_NEG:
        return vmul(x, vsplat(-1))
    if function == F_SIGN:
        return vselect(vless(vsplat(0), vabs(x)), with_sign_of(x, vsplat(1)), vabs(x))
    if function == F_SQRT:
        return vsqrt(x)
    if function == F_EXP:
        return vexp(x)
    if function == F_ERF:
        return verf(x)
    if function == F_ROUND:
        return vround(x)
    if function == F_FLOOR:
        return vsub(vround(x), truth(vless(x, vround(x))))
    if function == F_CEIL:  # As -floor(-x), since -1 + 1 would give a zero of the wrong sign.
        t = vmul(vround(x), vsplat(-1))
        return vmul(vsub(t, truth(vless(vround(x), x))), vsplat(-1))
    return x


cdef inline vec binary(int function, vec a, vec b) noexcept nogil:
    if function == F_ADD:
        return vadd(a, b)
    if function == F_SUB:
        return vsub(a, b)
    if function == F_MUL:
        return vmul(a, b)
    if function == F_DIV:
        return vdiv(a, b)
    if function == F_MIN:
        return vminimum(a, b)
    if function == F_MAX:
        return vmaximum(a, b)
    if function == F_PRELU:
        return vprelu(a, b)
    if function == F_EQUAL:
        return truth(vequal(a, b))
    return truth(vless(a, b) if function == F_LESS else vless_equal(a, b))
