# The residual sum of a quantized network: dequantize two operands, add, perhaps clip, and quantize.
#
# It gives the same bits as map.pxi does for that program, in one pass where that takes eight.

cdef inline bint is_instruction(const Instruction* instruction, int function, int first, int second) noexcept nogil:
    return (instruction.operation.function == function and instruction.arguments[0] == first
            and (function != F_ADD or instruction.arguments[1] == second))


cdef inline vec dequantized(const char* codes, Activation f) noexcept nogil:
    return unary(F_DEQUANTIZE, vload_as_floats(codes, T_UINT8), f.alpha, f.beta)


cdef void code_sum_plane(const Job* job, const Task* task, const Plane* plane) noexcept nogil:
    cdef const MapOptions* program = &job.step.options.map
    cdef Activation first = program.instructions[0].operation, second = program.instructions[1].operation
    cdef Activation last = program.instructions[program.count - 1].operation
    cdef Activation clip = Activation(F_CLIP, -INFINITY, INFINITY)
    cdef Py_ssize_t whole = plane.columns - plane.columns % (2 * LANES), row, i
    cdef Plane rest = plane[0]
    cdef const char* a
    cdef const char* b
    cdef uint8_t* y
    cdef ivec codes[2]
    cdef vec total
    cdef int v
    if program.count == 5:
        clip = program.instructions[3].operation
    for row in range(plane.rows):
        a, b = plane.data[1] + row * plane.down[1], plane.data[2] + row * plane.down[2]
        y, i = <uint8_t*>plane.data[Y] + row * plane.down[Y], 0
        while i < whole:
            for v in range(2):
                total = vadd(dequantized(a + i + v * LANES, first), dequantized(b + i + v * LANES, second))
                total = unary(F_CLIP, total, clip.alpha, clip.beta)
                codes[v] = ifrom_floats(unary(F_QUANTIZE, total, last.alpha, last.beta))
            istore_code_pair(y + i, codes[0], codes[1])
            i += 2 * LANES
    if whole < plane.columns:
        rest.columns -= whole
        for v in range(3):
            rest.data[v] += whole
        map_plane(job, task, &rest)


cdef void code_sum(const Job* job, const Task* task) noexcept nogil:
    walk(job, task, code_sum_plane)


cdef bint is_code_sum(const Job* job) noexcept nogil:
    """Of a job that is prepared as a map. An instruction's result is the register MAX_OPERANDS after its number."""
    cdef const Instruction* steps = &job.step.options.map.instructions[0]
    cdef int count = job.step.options.map.count, across = job.walked_axes - 1, operand
    for operand in range(3):
        if not has(job, operand) or type_of(job, operand) != T_UINT8 or stride_of(job, operand, across) != 1:
            return False
    return (count in (4, 5) and not has(job, 3)
            and is_instruction(steps, F_DEQUANTIZE, 1, 0) and is_instruction(steps + 1, F_DEQUANTIZE, 2, 0)
            and is_instruction(steps + 2, F_ADD, MAX_OPERANDS, MAX_OPERANDS + 1)
            and (count == 4 or is_instruction(steps + 3, F_CLIP, MAX_OPERANDS + 2, 0))
            and is_instruction(steps + count - 1, F_QUANTIZE, MAX_OPERANDS + count - 2, 0))


cdef void prepare_any_map(Job* job) noexcept nogil:
    prepare_map(job)
    if is_code_sum(job):
        job.kernel = code_sum
