# Elementwise programs in float64, an element at a time. They are for precision, not for speed.

# needs core: elements, jobs, limits, steps
# needs kernels/support: arithmetic, operands, scalars, walk

from libc cimport math


cdef enum:
    FLOAT64_CYCLES = 20  # for each instruction


cdef double clipped(double x, double low, double high) noexcept nogil:
    return real_combination(F_MIN, real_combination(F_MAX, x, low), high)


cdef double logistic(double x) noexcept nogil:
    return 1 / (1 + math.exp(-x))


cdef double softplus(double x) noexcept nogil:
    return (0 if x < 0 else x) + math.log1p(math.exp(-math.fabs(x)))


cdef double float64_unary(int function, double x, double alpha, double beta) noexcept nogil:
    if function == F_CLIP: return clipped(x, alpha, beta)
    if function == F_LEAKY_RELU: return alpha * x if x < 0 else x
    if function == F_SIGMOID: return logistic(x)
    if function == F_HARD_SIGMOID: return clipped(alpha * x + beta, 0, 1)
    if function == F_SWISH: return x * logistic(alpha * x)
    if function == F_HARD_SWISH: return x * clipped(alpha * x + beta, 0, 1)
    if function == F_TANH: return math.tanh(x)
    if function == F_GELU: return x / 2 * math.erfc(x * -0.7071067811865476)
    if function == F_GELU_TANH: return x * logistic(1.5957691216057308 * (x + 0.044715 * x * x * x))
    if function == F_MISH: return x * math.tanh(softplus(x))
    if function == F_ELU: return x if x > 0 else alpha * math.expm1(beta * x)
    if function == F_SOFTPLUS: return softplus(x)
    if function == F_SOFTSIGN: return x / (1 + math.fabs(x))
    if function == F_AFFINE: return alpha * x + beta
    if function == F_ABS: return math.fabs(x)
    if function == F_NEG: return -x
    if function == F_SIGN: return 1 if x > 0 else -1 if x < 0 else math.fabs(x)
    if function == F_SQRT: return math.sqrt(x)
    if function == F_EXP: return math.exp(x)
    if function == F_LOG: return math.log(x)
    if function == F_ERF: return math.erf(x)
    if function == F_SIN: return math.sin(x)
    if function == F_COS: return math.cos(x)
    if function == F_ATAN: return math.atan(x)
    if function == F_FLOOR: return math.floor(x)
    if function == F_CEIL: return math.ceil(x)
    if function == F_ROUND: return math.rint(x)
    if function == F_TAN: return math.tan(x)
    if function == F_ASIN: return math.asin(x)
    if function == F_ACOS: return math.acos(x)
    if function == F_SINH: return math.sinh(x)
    if function == F_COSH: return math.cosh(x)
    if function == F_ASINH: return math.asinh(x)
    if function == F_ACOSH: return math.acosh(x)
    if function == F_ATANH: return math.atanh(x)
    if function == F_EXPM1: return math.expm1(x)
    if function == F_LOG1P: return math.log1p(x)
    return x


cdef double float64_binary(int function, double a, double b) noexcept nogil:
    if function == F_SUB: return a - b
    if function == F_DIV: return a / b
    if function == F_POW: return math.pow(a, b)
    if function == F_FMOD: return math.fmod(a, b)
    if function == F_PRELU: return a * b if a < 0 else a
    if function == F_EQUAL: return a == b
    if function == F_LESS: return a < b
    if function == F_LESS_EQUAL: return a <= b
    if function == F_MOD:
        a = math.fmod(a, b)
        return math.copysign(a + b if a != 0 and (a < 0) != (b < 0) else a, b)
    return real_combination(function, a, b)


cdef double float64_result(const Instruction* instruction, const double* registers) noexcept nogil:
    cdef const Activation* f = &instruction.operation
    if f.function == F_CONSTANT:
        return f.alpha
    cdef double first = registers[instruction.arguments[0]]
    if f.function < F_ADD:
        return float64_unary(f.function, first, f.alpha, f.beta)
    if f.function == F_WHERE:
        return registers[instruction.arguments[1 if first else 2]]
    return float64_binary(f.function, first, registers[instruction.arguments[1]])


cdef void float64_plane(const Job* job, const Task* task, const Plane* plane) noexcept nogil:
    cdef const MapOptions* program = &job.step.options.map
    cdef double registers[<int>MAX_OPERANDS + <int>MAX_INSTRUCTIONS]
    cdef double result = 0
    cdef Py_ssize_t row, column
    cdef int i
    for row in range(plane.rows):
        for column in range(plane.columns):
            for i in range(1, MAX_OPERANDS):
                if not has(job, i):
                    break
                registers[i] = read_double(element_of(job, plane, i, row, column), type_of(job, i))
            for i in range(program.count):
                result = float64_result(&program.instructions[i], registers)
                registers[MAX_OPERANDS + i] = result
            write_double(element_of(job, plane, Y, row, column), type_of(job, Y), result)


cdef void map_float64(const Job* job, const Task* task) noexcept nogil:
    walk(job, task, float64_plane)


cdef void prepare_float64_map(Job* job) noexcept nogil:
    job.kernel = map_float64
    job.cycles = element_count(job, Y) * (1 + job.step.options.map.count) * FLOAT64_CYCLES
    prepare_walk(job, 0)
