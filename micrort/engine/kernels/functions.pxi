# The elementwise functions, on one vector and over rows of floats. NaN passes through all but F_QUANTIZE.

from libc.math cimport atanf, cosf, expf, fabsf, fmodf, log1pf, logf, powf, sinf


cdef inline vec vclip(vec x, vec low, vec high) noexcept nogil:
    return vmin(high, vmax(low, x))


cdef inline vec exp_near_zero(vec r) noexcept nogil:
    """exp(r) - 1 for |r| ≤ ln 2 / 2, from the Taylor series."""
    cdef vec p = vfma(r, vsplat(1.0 / 720), vsplat(1.0 / 120))
    p = vfma(r, p, vsplat(1.0 / 24))
    p = vfma(r, p, vsplat(1.0 / 6))
    p = vfma(r, p, vsplat(0.5))
    return vmul(r, vfma(r, p, vsplat(1)))


cdef inline vec exponent_bias() noexcept nogil:
    """Adding this rounds to a whole number n, and leaves n + 127 in the low bits."""
    return vsplat(1.5 * (1 << 23) + 127)


cdef inline vec vexp(vec x) noexcept nogil:
    """2ⁿ exp(r), with 2ⁿ applied in two halves so that results near overflow come out right."""
    x = vclip(x, vsplat(-104), vsplat(89))
    cdef vec n = vsub(vfma(x, vsplat(1.4426950408889634), exponent_bias()), exponent_bias())
    cdef vec r = vfma(n, vsplat(2.1219444005469057e-4), vfma(n, vsplat(-0.693359375), x))
    cdef vec half = vfma(n, vsplat(0.5), exponent_bias())
    cdef vec rest = vadd(vsub(n, vsub(half, exponent_bias())), exponent_bias())
    return vmul(vmul(vadd(exp_near_zero(r), vsplat(1)), vto_exponent(half)), vto_exponent(rest))


cdef inline vec plus_exp2(float start, vec x) noexcept nogil:
    """start + 2ˣ, to 2e-7, for x from -127 to 128. The power is zero at the one end and infinite at the other."""
    cdef vec n = vadd(x, exponent_bias())
    cdef vec r = vsub(x, vsub(n, exponent_bias()))
    cdef vec p = vfma(r, vsplat(1.3264727e-3), vsplat(9.6715128e-3))  # minimax on [-½, ½]
    p = vfma(r, p, vsplat(5.5507337e-2))
    p = vfma(r, p, vsplat(2.4022242e-1))
    p = vfma(r, p, vsplat(6.9314698e-1))
    return vfma(vfma(r, p, vsplat(1)), vto_exponent(n), vsplat(start))


cdef inline vec one_plus_exp(vec x, float factor) noexcept nogil:
    """The denominator of every sigmoid."""
    return plus_exp2(1, vclip(vmul(x, vsplat(factor * <float>1.4426950408889634)), vsplat(-127), vsplat(128)))


cdef inline vec exp_of_negative(vec x) noexcept nogil:
    """Quicker than vexp. Its relative error grows with -x, but only as its result stops mattering beside 1."""
    return plus_exp2(0, vmax(vsplat(-127), vmul(x, vsplat(1.4426950408889634))))


cdef inline vec with_sign_of(vec x, vec magnitude) noexcept nogil:
    return vselect(vless(x, vsplat(0)), vsub(vsplat(0), magnitude), magnitude)


cdef inline vec vtanh(vec x) noexcept nogil:
    """The series near zero, where 1 - 2 / (1 + e²ˣ) cancels."""
    cdef vec square = vmul(x, x)
    cdef vec p = vfma(square, vsplat(62.0 / 2835), vsplat(-17.0 / 315))
    p = vfma(square, p, vsplat(2.0 / 15))
    p = vfma(square, p, vsplat(-1.0 / 3))
    cdef vec far = vsub(vsplat(1), vdiv(vsplat(2), one_plus_exp(x, 2)))
    return vselect(vless(square, vsplat(0.1)), vfma(vmul(x, square), p, x), far)


cdef inline vec erfc_of_abs(vec x) noexcept nogil:
    """Abramowitz and Stegun's formula 7.1.26, good to 1.5e-7."""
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
    cdef vec near = vmul(vfma(vmul(x, square), p, x), vsplat(1.1283791670955126))
    return vselect(vless(square, vsplat(0.16)), near, with_sign_of(x, vsub(vsplat(1), erfc_of_abs(x))))


cdef inline vec vprelu(vec x, vec slope) noexcept nogil:
    return vselect(vless(x, vsplat(0)), vmul(x, slope), x)


cdef inline vec truth(mask condition) noexcept nogil:
    return vselect(condition, vsplat(1), vsplat(0))


cdef inline vec unary(int function, vec x, float alpha, float beta) noexcept nogil:
    """Pass a constant `function`, so that only its branch is compiled."""
    cdef vec t
    if function == F_CLIP:
        return vclip(x, vsplat(alpha), vsplat(beta))
    if function == F_LEAKY_RELU:
        return vprelu(x, vsplat(alpha))
    if function == F_SIGMOID:
        return vdiv(vsplat(1), one_plus_exp(x, -1))
    if function == F_SWISH:
        return vdiv(x, one_plus_exp(x, -alpha))
    if function == F_HARD_SIGMOID or function == F_HARD_SWISH:
        t = vclip(vfma(x, vsplat(alpha), vsplat(beta)), vsplat(0), vsplat(1))
        return t if function == F_HARD_SIGMOID else vmul(x, t)
    if function == F_TANH:
        return vtanh(x)
    if function == F_GELU:
        t = vmul(erfc_of_abs(vmul(x, vsplat(0.7071067811865476))), vsplat(0.5))
        return vmul(x, vselect(vless(x, vsplat(0)), t, vsub(vsplat(1), t)))
    if function == F_GELU_TANH:
        return vdiv(x, one_plus_exp(vmul(x, vfma(vmul(x, x), vsplat(0.044715), vsplat(1))), -1.5957691216057308))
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
        return vselect(vless(vsplat(0), vabs(x)), with_sign_of(x, vsplat(1)), x)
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
    if function == F_CEIL:
        return vadd(vround(x), truth(vless(vround(x), x)))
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
        return vselect(vequal(a, a), vmin(a, b), a)
    if function == F_MAX:
        return vselect(vequal(a, a), vmax(a, b), a)
    if function == F_PRELU:
        return vprelu(a, b)
    if function == F_EQUAL:
        return truth(vequal(a, b))
    return truth(vless(a, b) if function == F_LESS else vless_equal(a, b))


cdef float rare_function(int function, float a, float b) noexcept nogil:
    """Those that networks seldom spend time in come from libm."""
    if function == F_LOG:
        return logf(a)
    if function == F_SOFTPLUS:
        return (0 if a < 0 else a) + log1pf(expf(-fabsf(a)))
    if function == F_SIN:
        return sinf(a)
    if function == F_COS:
        return cosf(a)
    if function == F_ATAN:
        return atanf(a)
    if function == F_POW:
        return powf(a, b)
    a = fmodf(a, b)
    return a + b if function == F_MOD and a != 0 and (a < 0) != (b < 0) else a


cdef struct Rows:
    # Rows of floats to run a function over; `y` may be either argument.
    const float* a
    const float* b
    float* y
    Py_ssize_t count, length, stride


cdef inline void over_rows(int function, const Activation* parameters, const Rows* rows) noexcept nogil:
    cdef float alpha = parameters.alpha, beta = parameters.beta
    cdef Py_ssize_t length = rows.length, stride = rows.stride, row, i, stop
    cdef const float* a = rows.a
    cdef const float* b = rows.b
    cdef float* y = rows.y
    for row in range(rows.count):
        i, stop = row * stride, row * stride + length
        while i + LANES <= stop:
            vstore(y + i, unary(function, vload(a + i), alpha, beta) if function < F_ADD
                   else binary(function, vload(a + i), vload(b + i)))
            i += LANES
        if i < stop:
            vstore_part(y + i, unary(function, vload_part(a + i, stop - i), alpha, beta) if function < F_ADD
                        else binary(function, vload_part(a + i, stop - i), vload_part(b + i, stop - i)), stop - i)


cdef void apply(const Activation* f, const Rows* rows) noexcept nogil:
    """Any function of one or two arguments. Each branch is a loop of its own."""
    cdef Py_ssize_t row, i
    if f.function == F_IDENTITY: over_rows(F_IDENTITY, f, rows)
    elif f.function == F_CLIP: over_rows(F_CLIP, f, rows)
    elif f.function == F_LEAKY_RELU: over_rows(F_LEAKY_RELU, f, rows)
    elif f.function == F_SIGMOID: over_rows(F_SIGMOID, f, rows)
    elif f.function == F_HARD_SIGMOID: over_rows(F_HARD_SIGMOID, f, rows)
    elif f.function == F_SWISH: over_rows(F_SWISH, f, rows)
    elif f.function == F_HARD_SWISH: over_rows(F_HARD_SWISH, f, rows)
    elif f.function == F_TANH: over_rows(F_TANH, f, rows)
    elif f.function == F_GELU: over_rows(F_GELU, f, rows)
    elif f.function == F_GELU_TANH: over_rows(F_GELU_TANH, f, rows)
    elif f.function == F_MISH: over_rows(F_MISH, f, rows)
    elif f.function == F_ELU: over_rows(F_ELU, f, rows)
    elif f.function == F_SOFTSIGN: over_rows(F_SOFTSIGN, f, rows)
    elif f.function == F_AFFINE: over_rows(F_AFFINE, f, rows)
    elif f.function == F_DEQUANTIZE: over_rows(F_DEQUANTIZE, f, rows)
    elif f.function == F_QUANTIZE: over_rows(F_QUANTIZE, f, rows)
    elif f.function == F_ABS: over_rows(F_ABS, f, rows)
    elif f.function == F_NEG: over_rows(F_NEG, f, rows)
    elif f.function == F_SIGN: over_rows(F_SIGN, f, rows)
    elif f.function == F_SQRT: over_rows(F_SQRT, f, rows)
    elif f.function == F_EXP: over_rows(F_EXP, f, rows)
    elif f.function == F_ERF: over_rows(F_ERF, f, rows)
    elif f.function == F_FLOOR: over_rows(F_FLOOR, f, rows)
    elif f.function == F_CEIL: over_rows(F_CEIL, f, rows)
    elif f.function == F_ROUND: over_rows(F_ROUND, f, rows)
    elif f.function == F_ADD: over_rows(F_ADD, f, rows)
    elif f.function == F_SUB: over_rows(F_SUB, f, rows)
    elif f.function == F_MUL: over_rows(F_MUL, f, rows)
    elif f.function == F_DIV: over_rows(F_DIV, f, rows)
    elif f.function == F_MIN: over_rows(F_MIN, f, rows)
    elif f.function == F_MAX: over_rows(F_MAX, f, rows)
    elif f.function == F_PRELU: over_rows(F_PRELU, f, rows)
    elif f.function == F_EQUAL: over_rows(F_EQUAL, f, rows)
    elif f.function == F_LESS: over_rows(F_LESS, f, rows)
    elif f.function == F_LESS_EQUAL: over_rows(F_LESS_EQUAL, f, rows)
    else:
        for row in range(rows.count):
            for i in range(row * rows.stride, row * rows.stride + rows.length):
                rows.y[i] = rare_function(f.function, rows.a[i], rows.b[i])


cdef inline void apply_flat(const Activation* f, const float* a, const float* b, float* y,
                            Py_ssize_t length) noexcept nogil:
    cdef Rows rows = Rows(a, b, y, 1, length, 0)
    apply(f, &rows)


cdef inline void combine(int function, const float* a, const float* b, float* y, Py_ssize_t length) noexcept nogil:
    cdef Activation f = Activation(function, 0, 0)
    apply_flat(&f, a, b, y, length)
