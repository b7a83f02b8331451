# Elementwise programs on integers and booleans, an element at a time. Overflow wraps; division by zero gives 0.

cdef int64_t integer_power(int64_t base, int64_t exponent) noexcept nogil:
    cdef uint64_t power = 1, square = base
    if exponent < 0:
        return (base if exponent & 1 else 1) if base in (1, -1) else 0
    while exponent:
        if exponent & 1:
            power *= square
        square, exponent = square * square, exponent >> 1
    return power


cdef int64_t integer_function(int function, int64_t a, int64_t b) noexcept nogil:
    if function == F_ADD:
        return <uint64_t>a + <uint64_t>b
    if function == F_SUB:
        return <uint64_t>a - <uint64_t>b
    if function == F_MUL or (function == F_PRELU and a < 0):
        return <uint64_t>a * <uint64_t>b
    if function == F_NEG or (function == F_ABS and a < 0) or (function == F_DIV and b == -1):
        return <uint64_t>0 - <uint64_t>a
    if function == F_DIV:
        return a // b if b else 0
    if function in (F_MOD, F_FMOD):
        a = a % b if b not in (0, -1) else 0
        return a + b if function == F_MOD and a and (a < 0) != (b < 0) else a
    if function == F_POW:
        return integer_power(a, b)
    if function == F_MIN:
        return min(a, b)
    if function == F_MAX:
        return max(a, b)
    if function == F_SIGN:
        return (a > 0) - (a < 0)
    if function == F_EQUAL:
        return a == b
    if function == F_LESS:
        return a < b
    return a <= b if function == F_LESS_EQUAL else a


cdef void integer_plane(const Job* job, const Task* task, const Plane* plane) noexcept nogil:
    cdef const MapOptions* program = &job.step.options.map
    cdef const Instruction* instruction
    cdef int64_t registers[<int>MAX_OPERANDS + <int>MAX_INSTRUCTIONS]
    cdef int64_t a, b, result = 0
    cdef Py_ssize_t row, column
    cdef int i
    for row in range(plane.rows):
        for column in range(plane.columns):
            for i in range(1, MAX_OPERANDS):
                if has(job, i):
                    registers[i] = read_integer(element_of(job, plane, i, row, column), job.step.operands[i].type)
            for i in range(program.count):
                instruction = &program.instructions[i]
                if instruction.operation.function == F_CONSTANT:
                    result = <int64_t>instruction.operation.alpha
                else:
                    a, b = registers[instruction.arguments[0]], registers[instruction.arguments[1]]
                    if instruction.operation.function == F_WHERE:
                        result = b if a else registers[instruction.arguments[2]]
                    else:
                        result = integer_function(instruction.operation.function, a, b)
                registers[MAX_OPERANDS + i] = result
            write_integer(element_of(job, plane, Y, row, column), job.step.operands[Y].type, result)


cdef void map_integers(const Job* job, const Task* task) noexcept nogil:
    walk(job, task, integer_plane)


cdef void prepare_integer_map(Job* job) noexcept nogil:
    job.kernel = map_integers
    job.cycles = element_count(job, Y) * (16 + 8 * job.step.options.map.count)
    prepare_walk(job, 0)
