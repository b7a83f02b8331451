# Runs a short program of elementwise functions over broadcast operands, a block at a time.

# needs core: elements, jobs, limits, steps
# needs kernels/support: lanes, operands, walk
# needs kernels/movement: convert, copy
# needs kernels/elementwise: apply, blocks, byte_ends, channel_map

from micrort.engine.simd.simd cimport *


cdef outlined choose(const float* condition, const float* a, const float* b, float* y, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i = 0, left
    while i < count:
        left = count - i
        store_some(y + i, vselect(vequal(load_some(condition + i, left), vsplat(0)),
                                  load_some(b + i, left), load_some(a + i, left)), left)
        i += LANES


cdef struct Registers:
    # Those of one block. An operand's is NULL until an instruction needs it.
    float* data[<int>MAX_OPERANDS + <int>MAX_INSTRUCTIONS]
    Held* held


cdef inline float* argument(const Job* job, const Task* task, const Plane* block, Registers* registers,
                            int number) noexcept nogil:
    if registers.data[number]:
        return registers.data[number]
    registers.data[number] = <float*>register_in(task, number)
    if is_dense(job, block, number, T_FLOAT32):
        registers.data[number] = <float*>block.data[number]
    elif must_load(registers.held + number, block.data[number], block.rows * block.columns):
        widen_block(grid_of(block, number), type_of(job, number), registers.data[number], block.rows, block.columns)
    return registers.data[number]


cdef inline Py_ssize_t byte_run(const Job* job, const Plane* block, int number) noexcept nogil:
    """Return how many of an operand's bytes lie side by side, or 0 if it has too few for byte_ends.pxi."""
    if not QUICK_PAIRS or number >= MAX_OPERANDS or type_of(job, number) != T_UINT8 or block.across[number] != 1:
        return 0
    cdef Py_ssize_t run = block.columns * (block.rows if block.down[number] == block.columns else 1)
    return run if run >= PANEL else 0


cdef void map_block(const Job* job, const Task* task, const Plane* block, Held* held) noexcept nogil:
    cdef const MapOptions* program = &job.step.options.map
    cdef const Instruction* instruction = program.instructions
    cdef Py_ssize_t count = block.rows * block.columns, run
    cdef bint in_place = is_dense(job, block, Y, T_FLOAT32)
    cdef int last = MAX_OPERANDS + program.count - 1, function = instruction.operation.function, first, i
    cdef Registers registers
    cdef float* x
    cdef float* y = NULL
    if in_place and program.count == 1 and function == F_IDENTITY:
        i = instruction.arguments[0]
        widen_block(grid_of(block, i), type_of(job, i), <float*>block.data[Y], block.rows, block.columns)
        return

    registers.held = held
    for i in range(MAX_OPERANDS):
        registers.data[i] = NULL
    for i in range(MAX_OPERANDS, last + 1):
        instruction = &program.instructions[i - MAX_OPERANDS]
        function, first = instruction.operation.function, instruction.arguments[0]
        y = registers.data[i] = <float*>(block.data[Y] if i == last and in_place else register_in(task, i))
        if function == F_CONSTANT:
            if i == last or must_load(held + i, instruction, count):
                fill_floats(y, instruction.operation.alpha, count)
            continue
        run = byte_run(job, block, first) if function == F_DEQUANTIZE else 0
        if run:
            if i == last or must_load(held + i, block.data[first], count):
                dequantize_rows(block, first, &instruction.operation, y, run, run)
            continue
        x = argument(job, task, block, &registers, first)
        run = byte_run(job, block, Y) if i == last and function == F_QUANTIZE else 0
        if run and is_ordinary(instruction.operation):
            quantize_rows(x, run, 1, &instruction.operation, block, run)
            return
        if function == F_IDENTITY and i < last:
            registers.data[i] = x
        elif function == F_WHERE:
            choose(x, argument(job, task, block, &registers, instruction.arguments[1]),
                   argument(job, task, block, &registers, instruction.arguments[2]), y, count)
        elif function < F_ADD:
            apply_flat(&instruction.operation, x, x, y, count)
        else:
            apply_flat(&instruction.operation, x, argument(job, task, block, &registers, instruction.arguments[1]), y,
                       count)
    if function == F_QUANTIZE and type_of(job, Y) == T_UINT8:
        floats_to_bytes(y, grid_of(block, Y), block.rows, block.columns)
    elif not in_place:
        floats_to_block(y, grid_of(block, Y), job.step.operands[Y].type, block.rows, block.columns)


cdef void map_plane(const Job* job, const Task* task, const Plane* plane) noexcept nogil:
    run_blocks(job, task, plane, map_block)


cdef void map_floats(const Job* job, const Task* task) noexcept nogil:
    walk(job, task, map_plane)


cdef void prepare_map(Job* job) noexcept nogil:
    job.kernel = map_floats
    job.cycles = element_count(job, Y) * (1 + job.step.options.map.count) / 4
    prepare_blocks(job, sizeof(float))
    if LANES >= 8 and suits_channel_map(job):
        job.kernel = map_channels
