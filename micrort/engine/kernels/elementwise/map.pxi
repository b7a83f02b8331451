# Runs a short program of elementwise functions over broadcast operands, a block at a time.
#
# Each register is a dense block of floats. It is the operand itself where that is dense, and otherwise a
# copy in scratch, so the functions never see a stride or a type.

# needs core: elements, jobs, limits, steps
# needs kernels/support: lanes, operands, walk
# needs kernels/movement: convert, copy
# needs kernels/elementwise: apply

from libc.string cimport memset

from micrort.engine.simd.simd cimport *


cdef enum:
    MAP_BLOCK = 512


cdef inline bint is_dense(const Job* job, const Plane* plane, int operand, Py_ssize_t rows,
                          Py_ssize_t columns) noexcept nogil:
    return (job.step.operands[operand].type == T_FLOAT32 and plane.across[operand] == 1
            and (rows == 1 or plane.down[operand] == columns))


cdef void choose(const float* condition, const float* a, const float* b, float* y, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i = 0, left
    while i < count:
        left = count - i
        store_some(y + i, vselect(vequal(load_some(condition + i, left), vsplat(0)),
                                  load_some(b + i, left), load_some(a + i, left)), left)
        i += LANES


cdef void map_block(const Job* job, const Task* task, const Plane* block, const char** held) noexcept nogil:
    """Run the program on one block.

    `held` says where each register's copy came from, so that a broadcast operand is copied once.
    """
    cdef const MapOptions* program = &job.step.options.map
    cdef const Instruction* instruction
    cdef float* registers[<int>MAX_OPERANDS + <int>MAX_INSTRUCTIONS]
    cdef Py_ssize_t count = block.rows * block.columns
    cdef bint in_place = is_dense(job, block, Y, block.rows, block.columns)
    cdef int last = MAX_OPERANDS + program.count - 1, i
    for i in range(1, last + 1):
        registers[i] = <float*>task.scratch + i * MAP_BLOCK
    if in_place:
        registers[last] = <float*>block.data[Y]

    for i in range(1, MAX_OPERANDS):
        if not has(job, i):
            break
        if is_dense(job, block, i, block.rows, block.columns):
            registers[i] = <float*>block.data[i]
        elif held[i] != block.data[i]:
            widen_block(grid_of(block, i), job.step.operands[i].type, registers[i], block.rows, block.columns)
            held[i] = block.data[i]

    for i in range(MAX_OPERANDS, last + 1):
        instruction = &program.instructions[i - MAX_OPERANDS]
        if instruction.operation.function == F_CONSTANT:
            if i == last or not held[i]:
                fill_floats(registers[i], instruction.operation.alpha, count)
                held[i] = <const char*>instruction
        elif instruction.operation.function == F_WHERE:
            choose(registers[instruction.arguments[0]], registers[instruction.arguments[1]],
                   registers[instruction.arguments[2]], registers[i], count)
        else:
            apply_flat(&instruction.operation, registers[instruction.arguments[0]],
                       registers[instruction.arguments[1]], registers[i], count)
    if program.instructions[program.count - 1].operation.function == F_QUANTIZE and type_of(job, Y) == T_UINT8:
        floats_to_bytes(registers[last], grid_of(block, Y), block.rows, block.columns)
    elif not in_place:
        floats_to_block(registers[last], grid_of(block, Y), job.step.operands[Y].type, block.rows, block.columns)


cdef void map_plane(const Job* job, const Task* task, const Plane* plane) noexcept nogil:
    cdef const char* held[<int>MAX_OPERANDS + <int>MAX_INSTRUCTIONS]
    cdef Plane block = plane[0]
    cdef Py_ssize_t height = max(1, MAP_BLOCK // plane.columns), row, column = 0
    cdef int operand
    while column < plane.columns:
        block.columns = min(plane.columns - column, MAP_BLOCK)
        if column == 0 or block.columns < MAP_BLOCK:
            memset(held, 0, sizeof(held))
        row = 0
        while row < plane.rows:
            block.rows = min(plane.rows - row, height)
            for operand in range(MAX_OPERANDS):
                if has(job, operand):
                    block.data[operand] = element_of(job, plane, operand, row, column)
            map_block(job, task, &block, held)
            row += height
        column += MAP_BLOCK


cdef void map_floats(const Job* job, const Task* task) noexcept nogil:
    walk(job, task, map_plane)


cdef void prepare_map(Job* job) noexcept nogil:
    job.kernel = map_floats
    job.cycles = element_count(job, Y) * (1 + job.step.options.map.count) / 4
    job.scratch_bytes = (MAX_OPERANDS + job.step.options.map.count) * MAP_BLOCK * sizeof(float)
    prepare_walk(job, 0)
