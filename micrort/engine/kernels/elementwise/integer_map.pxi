# Elementwise programs on integers and booleans, a block at a time. Overflow wraps; division by zero is reported.

# needs core: elements, jobs, limits, sizes, steps
# needs kernels/support: arithmetic, operands, scalars, walk

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t


cdef enum:
    INTEGER_BLOCK = 64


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
            y[i] = read_integer(x + i * stride * item_size(type), type)


cdef void write_integers(const int64_t* x, char* y, int type, Py_ssize_t stride, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t step = stride * item_size(type), i
    if type == T_BOOL:
        for i in range(count):
            y[i * step] = x[i] != 0
    elif type == T_INT64:
        for i in range(count):
            (<int64_t*>y)[i * stride] = x[i]
    elif type == T_INT32:
        for i in range(count):
            (<uint32_t*>y)[i * stride] = <uint32_t>x[i]
    else:
        for i in range(count):
            write_integer(y + i * step, type, x[i])


cdef void run_instruction(const Task* task, const Instruction* instruction, int64_t (*registers)[INTEGER_BLOCK],
                          int64_t* y, Py_ssize_t count, int type) noexcept nogil:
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
                y[i] = 0
            elif <uint64_t>(a[i] | b[i]) >> 32:
                y[i] = integer_function(function, a[i], b[i], type)
            else:  # Sizes and indices are such, and they have one quick rule.
                y[i] = <uint32_t>a[i] // <uint32_t>b[i] if function == F_DIV else <uint32_t>a[i] % <uint32_t>b[i]
    elif function == F_WHERE:
        for i in range(count):
            y[i] = b[i] if a[i] else registers[instruction.arguments[2]][i]
    else:
        for i in range(count):
            y[i] = integer_function(function, a[i], b[i], type)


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
                run_instruction(task, &program.instructions[i], registers, registers[MAX_OPERANDS + i], count,
                                type_of(job, X))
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
