# Runs a short program of elementwise functions over broadcast operands, a block at a time.

# needs core: elements, jobs, limits, steps
# needs kernels/support: lanes, operands, walk
# needs kernels/movement: convert, copy
# needs kernels/elementwise: apply, blocks, channel_map

from micrort.engine.simd.simd cimport *


cdef outlined choose(const float* condition, const float* a, const float* b, float* y, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i = 0, left
    while i < count:
        left = count - i
        store_some(y + i, vselect(vequal(load_some(condition + i, left), vsplat(0)),
                                  load_some(b + i, left), load_some(a + i, left)), left)
        i += LANES


cdef void map_block(const Job* job, const Task* task, const Plane* block, Held* held) noexcept nogil:
    cdef const MapOptions* program = &job.step.options.map
    cdef const Instruction* instruction
    cdef float* registers[<int>MAX_OPERANDS + <int>MAX_INSTRUCTIONS]
    cdef Py_ssize_t count = block.rows * block.columns
    cdef bint in_place = is_dense(job, block, Y, T_FLOAT32)
    cdef int last = MAX_OPERANDS + program.count - 1, i
    if in_place and program.count == 1 and program.instructions[0].operation.function == F_IDENTITY:
        i = program.instructions[0].arguments[0]
        widen_block(grid_of(block, i), type_of(job, i), <float*>block.data[Y], block.rows, block.columns)
        return

    for i in range(1, MAX_OPERANDS):
        if not has(job, i):
            break
        registers[i] = <float*>register_in(task, i)
        if is_dense(job, block, i, T_FLOAT32):
            registers[i] = <float*>block.data[i]
        elif must_load(held + i, block.data[i], count):
            widen_block(grid_of(block, i), job.step.operands[i].type, registers[i], block.rows, block.columns)

    for i in range(MAX_OPERANDS, last + 1):
        instruction = &program.instructions[i - MAX_OPERANDS]
        registers[i] = <float*>(block.data[Y] if i == last and in_place else register_in(task, i))
        if instruction.operation.function == F_CONSTANT:
            if i == last or must_load(held + i, instruction, count):
                fill_floats(registers[i], instruction.operation.alpha, count)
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
    run_blocks(job, task, plane, map_block)


cdef void map_floats(const Job* job, const Task* task) noexcept nogil:
    walk(job, task, map_plane)


cdef void prepare_map(Job* job) noexcept nogil:
    job.kernel = map_floats
    job.cycles = element_count(job, Y) * (1 + job.step.options.map.count) / 4
    prepare_blocks(job, sizeof(float))
    if WIDE and suits_channel_map(job):
        job.kernel = map_channels
