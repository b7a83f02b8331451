# Elementwise programs on integers and booleans, a block at a time. Overflow wraps; division by zero is reported.

cdef enum:
    INTEGER_BLOCK = 64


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


cdef void read_integers(const char* x, int type, Py_ssize_t stride, int64_t* y, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    if type == T_INT64:
        for i in range(count):
            y[i] = (<const int64_t*>x)[i * stride]
    elif type == T_INT32:
        for i in range(count):
            y[i] = (<const int32_t*>x)[i * stride]
    else:
        for i in range(count):
            y[i] = read_integer(x + i * stride, type)


cdef void write_integers(const int64_t* x, char* y, int type, Py_ssize_t stride, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t step = stride * item_size(type), i
    if type == T_BOOL:
        for i in range(count):
            y[i * step] = x[i] != 0
    else:
        for i in range(count):
            write_integer(y + i * step, type, x[i])


cdef void run_instruction(const Task* task, const Instruction* instruction, int64_t (*registers)[INTEGER_BLOCK],
                          int64_t* y, Py_ssize_t count) noexcept nogil:
    """Equality has a loop of its own, being how exporters spell a one-hot encoding."""
    cdef int function = instruction.operation.function
    cdef Py_ssize_t i
    if function == F_CONSTANT:
        for i in range(count):
            y[i] = <int64_t>instruction.operation.alpha
        return
    cdef const int64_t* a = registers[instruction.arguments[0]]
    cdef const int64_t* b = registers[instruction.arguments[1]]
    if function in (F_DIV, F_MOD, F_FMOD):
        for i in range(count):
            if b[i] == 0:
                task.fault[0] = ZERO_DIVISOR
    if function == F_EQUAL:
        for i in range(count):
            y[i] = a[i] == b[i]
    elif function == F_WHERE:
        for i in range(count):
            y[i] = b[i] if a[i] else registers[instruction.arguments[2]][i]
    else:
        for i in range(count):
            y[i] = integer_function(function, a[i], b[i])


cdef void integer_plane(const Job* job, const Task* task, const Plane* plane) noexcept nogil:
    cdef const MapOptions* program = &job.step.options.map
    cdef int64_t (*registers)[INTEGER_BLOCK]
    cdef Py_ssize_t row, column, count
    cdef int i
    registers = <int64_t (*)[INTEGER_BLOCK]>task.scratch
    for row in range(plane.rows):
        column = 0
        while column < plane.columns:
            count = min(plane.columns - column, INTEGER_BLOCK)
            for i in range(1, MAX_OPERANDS):
                if has(job, i):
                    read_integers(element_of(job, plane, i, row, column), type_of(job, i), plane.across[i],
                                  registers[i], count)
            for i in range(program.count):
                run_instruction(task, &program.instructions[i], registers, registers[MAX_OPERANDS + i], count)
            write_integers(registers[MAX_OPERANDS + program.count - 1], element_of(job, plane, Y, row, column),
                           type_of(job, Y), plane.across[Y], count)
            column += count


cdef void map_integers(const Job* job, const Task* task) noexcept nogil:
    walk(job, task, integer_plane)


cdef void prepare_integer_map(Job* job) noexcept nogil:
    job.kernel = map_integers
    job.cycles = element_count(job, Y) * (4 + 6 * job.step.options.map.count)
    job.scratch_bytes = (MAX_OPERANDS + job.step.options.map.count) * INTEGER_BLOCK * sizeof(int64_t)
    prepare_walk(job, 0)
