# Runs an elementwise function over rows of floats.

# needs core: elements, steps
# needs kernels/support: lanes
# needs kernels/elementwise: elementary, functions

from micrort.engine.port.sets cimport *
from micrort.engine.simd.simd cimport *


cdef struct Rows:
    # Rows of floats to run a function over; `y` may be either argument.
    const float* a
    const float* b
    float* y
    Py_ssize_t count, length, stride


cdef inline bint is_common(int function) noexcept nogil:
    return is_gate(function) or function in (F_CLIP, F_HARD_SWISH, F_AFFINE, F_DEQUANTIZE, F_QUANTIZE, F_ADD, F_SUB,
                                             F_MUL, F_PRELU)


cdef inline void over_rows(int function, const Activation* parameters, const Rows* rows) noexcept nogil:
    cdef float alpha = parameters.alpha, beta = parameters.beta
    cdef Py_ssize_t length = rows.length, stride = rows.stride, row, i, stop
    cdef const float* a = rows.a
    cdef const float* b = rows.b
    cdef float* y = rows.y
    cdef vec x[ABREAST]
    cdef vec value
    cdef int v
    for row in range(rows.count):
        i, stop = row * stride, row * stride + length
        while is_common(function) and i + ABREAST * LANES <= stop:
            for v in range(ABREAST):
                x[v] = vload(a + i + v * LANES)
                if not is_gate(function):
                    x[v] = (unary(function, x[v], alpha, beta) if function < F_ADD
                            else binary(function, x[v], vload(b + i + v * LANES)))
            if is_gate(function):
                gate_each(function, x, alpha, ABREAST)
            for v in range(ABREAST):
                vstore(y + i + v * LANES, x[v])
            i += ABREAST * LANES
        if QUICK_PAIRS:  # GCC would copy the next loop for each vector that may be left.
            stop = unbounded(stop)
        while i < stop:
            value = load_some(a + i, stop - i)
            if function < F_ADD:
                value = unary(function, value, alpha, beta)
            else:
                value = binary(function, value, load_some(b + i, stop - i))
            store_some(y + i, value, stop - i)
            i += LANES


cdef void apply(const Activation* f, const Rows* rows) noexcept nogil:
    """Apply any function of one or two arguments. Each branch is a loop of its own."""
    cdef Py_ssize_t row, i
    if f.function == F_IDENTITY: over_rows(F_IDENTITY, f, rows)
    elif f.function == F_CLIP: over_rows(F_CLIP, f, rows)
    elif f.function == F_LEAKY_RELU: over_rows(F_LEAKY_RELU, f, rows)
    elif f.function == F_AFFINE: over_rows(F_AFFINE, f, rows)
    elif f.function == F_DEQUANTIZE: over_rows(F_DEQUANTIZE, f, rows)
    elif f.function == F_QUANTIZE: over_rows(F_QUANTIZE, f, rows)
    elif f.function == F_ADD: over_rows(F_ADD, f, rows)
    elif f.function == F_SUB: over_rows(F_SUB, f, rows)
    elif f.function == F_MUL: over_rows(F_MUL, f, rows)
    elif f.function == F_DIV: over_rows(F_DIV, f, rows)
    elif f.function == F_MIN: over_rows(F_MIN, f, rows)
    elif f.function == F_MAX: over_rows(F_MAX, f, rows)
    elif f.function == F_PRELU: over_rows(F_PRELU, f, rows)
    elif MICRORT_BASIC_FUNCTIONS: pass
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
    elif f.function == F_ABS: over_rows(F_ABS, f, rows)
    elif f.function == F_NEG: over_rows(F_NEG, f, rows)
    elif f.function == F_SIGN: over_rows(F_SIGN, f, rows)
    elif f.function == F_SQRT: over_rows(F_SQRT, f, rows)
    elif f.function == F_EXP: over_rows(F_EXP, f, rows)
    elif f.function == F_ERF: over_rows(F_ERF, f, rows)
    elif f.function == F_FLOOR: over_rows(F_FLOOR, f, rows)
    elif f.function == F_CEIL: over_rows(F_CEIL, f, rows)
    elif f.function == F_ROUND: over_rows(F_ROUND, f, rows)
    elif f.function == F_EQUAL: over_rows(F_EQUAL, f, rows)
    elif f.function == F_LESS: over_rows(F_LESS, f, rows)
    elif f.function == F_LESS_EQUAL: over_rows(F_LESS_EQUAL, f, rows)
    else:
        for row in range(rows.count):
            i = row * rows.stride
            if f.function < F_ADD:
                apply_elementary(f.function, rows.a + i, rows.y + i, rows.length)
            else:
                apply_from_libm(f.function, rows.a + i, rows.b + i, rows.y + i, rows.length)


cdef inline void apply_flat(const Activation* f, const float* a, const float* b, float* y,
                            Py_ssize_t length) noexcept nogil:
    cdef Rows rows = Rows(a, b, y, 1, length, 0)
    apply(f, &rows)


cdef inline void combine(int function, const float* a, const float* b, float* y, Py_ssize_t length) noexcept nogil:
    cdef Activation f = Activation(function, 0, 0)
    apply_flat(&f, a, b, y, length)
