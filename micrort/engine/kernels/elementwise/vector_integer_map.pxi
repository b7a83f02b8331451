# Runs the simpler programs of integers and booleans on vectors. integer_map.pxi takes the others, and the tiny ones.
#
# The registers have the inputs' own type wherever that gives what int64 would, so a vector holds as many as it can.

# needs core: elements, jobs, limits, sizes, steps
# needs kernels/support: operands, scalars, walk
# needs kernels/movement: convert, copy
# needs kernels/elementwise: blocks, integer_functions

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from micrort.engine.simd.simd cimport *


cdef enum:
    MIN_VECTOR_MAP = 16  # elements
    DIVISION_CYCLES = 8


cdef int register_type(const Job* job) noexcept nogil:
    cdef const MapOptions* program = &job.step.options.map
    cdef int wide = T_UINT64 if type_of(job, X) == T_UINT64 else T_INT64, own = T_BOOL, i
    for i in range(1, MAX_OPERANDS):
        if has(job, i) and type_of(job, i) != T_BOOL:
            own = type_of(job, i) if own in (T_BOOL, type_of(job, i)) else wide
    if own == T_BOOL:
        own = T_UINT8
    for i in range(program.count):
        if not never_overflows(program.instructions[i].operation.function):
            return own if i == program.count - 1 and type_of(job, Y) == own else wide
    return own


cdef bint ends_in_flags(const Job* job) noexcept nogil:
    """Return whether a program for a boolean Y gives only 0 and 1: by a comparison, or by logic alone."""
    cdef const MapOptions* program = &job.step.options.map
    cdef int i
    if program.instructions[program.count - 1].operation.function in (F_EQUAL, F_LESS, F_LESS_EQUAL):
        return True
    for i in range(1, MAX_OPERANDS):
        if has(job, i) and type_of(job, i) != T_BOOL:
            return False
    return job.depth == T_UINT8


cdef inline void narrow_flags(const char* x, int width, char* y, Py_ssize_t count) noexcept nogil:
    """Store as bytes at least a vector of integers that are 0 or 1, and have four bytes or eight."""
    cdef Py_ssize_t done = 0, i
    while done < count:
        i = min(done, count - LANES)
        if width == 4:
            istore_bytes(<uint8_t*>y + i, iload(<const int32_t*>x + i))
        else:
            istore_bytes(<uint8_t*>y + i, ifrom_bits(vload_every_other(<const float*>x + 2 * i)))
        done += LANES


cdef outlined load_integers(Grid x, int own, char* y, int type, Py_ssize_t rows, Py_ssize_t columns) noexcept nogil:
    """Fill a register of this type. A boolean becomes 1, whatever its byte holds."""
    if own != T_BOOL or item_size(type) > 1:
        convert_grid(x, own, Grid(y, columns, 1), type, rows, columns)
        return
    if x.across != 1 or (rows > 1 and x.down != columns):
        copy_any_grid(x, Grid(y, columns, 1), rows, columns, 1)
        x.data = y
    combine_integers(IS_NONZERO, type, x.data, x.data, y, rows * columns)


cdef inline void divide_at_width(const Task* task, int function, IntegerRuns runs, Py_ssize_t count,
                                 int type) noexcept nogil:
    """Divide one by one, without a branch on the signs, and in 32 bits where that will do. Pass a constant `type`."""
    cdef int64_t a, b, y
    cdef Py_ssize_t i
    for i in range(count):
        a, b = read_integer(runs.a + i * item_size(type), type), read_integer(runs.b + i * item_size(type), type)
        if b in (0, -1):
            y = <int64_t>(0 - <uint64_t>a) if function == F_DIV and b else 0
            if b == 0:
                task.fault[0] = ZERO_DIVISOR
        else:
            y = <int32_t>a // <int32_t>b if a == <int32_t>a and b == <int32_t>b else a // b
            if function != F_DIV:
                y = a - y * b
                y += b * ((function == F_MOD) & (y != 0) & ((y ^ b) < 0))
        write_integer(runs.y + i * item_size(type), type, y)


cdef inline bint divides(int function) noexcept nogil:
    return function in (F_DIV, F_MOD, F_FMOD)


cdef outlined divide_runs(const Task* task, int function, IntegerRuns runs, Py_ssize_t count, int type) noexcept nogil:
    if type == T_INT32: divide_at_width(task, function, runs, count, T_INT32)
    else: divide_at_width(task, function, runs, count, T_INT64)


cdef void integer_block(const Job* job, const Task* task, const Plane* block, Held* held) noexcept nogil:
    cdef const MapOptions* program = &job.step.options.map
    cdef const Instruction* instruction
    cdef char* registers[<int>MAX_OPERANDS + <int>MAX_INSTRUCTIONS]
    cdef Py_ssize_t count = block.rows * block.columns
    cdef int type = job.depth, last = MAX_OPERANDS + program.count - 1, i
    cdef bint gives_flags = type_of(job, Y) == T_BOOL and item_size(type) == 1
    cdef bint in_place = is_dense(job, block, Y, T_BOOL if gives_flags else type)
    cdef IntegerRuns runs
    cdef char* result = block.data[Y] if in_place else register_in(task, last)

    for i in range(1, MAX_OPERANDS):
        if not has(job, i):
            break
        registers[i] = register_in(task, i)
        if is_dense(job, block, i, type):
            registers[i] = block.data[i]
        elif must_load(held + i, block.data[i], count):
            load_integers(grid_of(block, i), type_of(job, i), registers[i], type, block.rows, block.columns)

    for i in range(MAX_OPERANDS, last + 1):
        instruction = &program.instructions[i - MAX_OPERANDS]
        registers[i] = result if i == last else register_in(task, i)
        runs = IntegerRuns(registers[instruction.arguments[0]], registers[instruction.arguments[1]],
                           registers[instruction.arguments[2]], registers[i])
        if instruction.operation.function == F_IDENTITY:
            registers[i] = <char*>runs.a
        elif divides(instruction.operation.function):
            divide_runs(task, instruction.operation.function, runs, count, type)
        else:
            apply_to_integers(instruction.operation.function, type, runs, count)
    if gives_flags and not ends_in_flags(job):
        combine_integers(IS_NONZERO, type, registers[last], registers[last], result, count)
        registers[last] = result
    if gives_flags:
        type = T_BOOL
    if item_size(type) >= 4 and count >= LANES and is_dense(job, block, Y, T_BOOL) and ends_in_flags(job):
        narrow_flags(registers[last], item_size(type), block.data[Y], count)
    elif registers[last] != block.data[Y]:
        convert_grid(Grid(registers[last], block.columns, 1), type, grid_of(block, Y), type_of(job, Y), block.rows,
                     block.columns)


cdef void integer_blocks(const Job* job, const Task* task, const Plane* plane) noexcept nogil:
    run_blocks(job, task, plane, integer_block)


cdef void map_integer_vectors(const Job* job, const Task* task) noexcept nogil:
    walk(job, task, integer_blocks)


cdef void prepare_vector_integer_map(Job* job) noexcept nogil:
    """Give the job this kernel, if it suits. Its `depth` is the type of the registers."""
    cdef const MapOptions* program = &job.step.options.map
    cdef int type = register_type(job), divisions = 0, function, i
    if element_count(job, Y) < MIN_VECTOR_MAP:
        return
    for i in range(program.count):
        function = program.instructions[i].operation.function
        if divides(function) and type in (T_INT32, T_INT64):
            divisions += 1
        elif not has_integer_lanes(function):
            return
    job.kernel, job.depth = map_integer_vectors, type
    job.cycles = element_count(job, Y) * ((2 + program.count) * item_size(type) / 16.0 + divisions * DIVISION_CYCLES)
    prepare_blocks(job, item_size(job.depth))
