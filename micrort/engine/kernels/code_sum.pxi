# The residual sum of a quantized network: dequantize two operands, add, perhaps clip, and quantize.
#
# It gives the same bits as map.pxi does for that program, in one pass where that takes eight.

cdef inline bint is_instruction(const Instruction* instruction, int function, int first, int second) noexcept nogil:
    return (instruction.operation.function == function and instruction.arguments[0] == first
            and (function != F_ADD or instruction.arguments[1] == second))


cdef inline vec dequantized(const char* codes, Activation f) noexcept nogil:
    return unary(F_DEQUANTIZE, vload_as_floats(codes, T_UINT8), f.alpha, f.beta)


cdef inline int32_t quantized(float value, Activation f) noexcept nogil:
    cdef int32_t codes[LANES]
    istore(codes, ifrom_floats(unary(F_QUANTIZE, vsplat(value), f.alpha, f.beta)))
    return codes[0]


cdef inline Activation clip_of(const MapOptions* program) noexcept nogil:
    return program.instructions[3].operation if program.count == 5 else Activation(F_CLIP, -INFINITY, INFINITY)


cdef void code_sum_plane(const Job* job, const Task* task, const Plane* plane) noexcept nogil:
    cdef const MapOptions* program = &job.step.options.map
    cdef Activation first = program.instructions[0].operation, second = program.instructions[1].operation
    cdef Activation last = program.instructions[program.count - 1].operation, clip = clip_of(program)
    cdef Coding coding = Coding(0, <int32_t>last.beta, quantized(clip.alpha, last), quantized(clip.beta, last), False)
    cdef Bounds bounds = bounds_of(&coding)
    cdef Py_ssize_t whole = plane.columns - plane.columns % (4 * LANES), row, i
    cdef Plane rest = plane[0]
    cdef const char* a
    cdef const char* b
    cdef uint8_t* y
    cdef vec totals[4]
    cdef int v
    for row in range(plane.rows):
        a, b = plane.data[1] + row * plane.down[1], plane.data[2] + row * plane.down[2]
        y, i = <uint8_t*>plane.data[Y] + row * plane.down[Y], 0
        while i < whole:
            for v in range(4):
                totals[v] = vadd(dequantized(a + i + v * LANES, first), dequantized(b + i + v * LANES, second))
                totals[v] = vdiv(totals[v], vsplat(last.alpha))
            store_rounded(y + i, totals, &bounds, 4, 4 * LANES)
            i += 4 * LANES
    if whole < plane.columns:
        rest.columns -= whole
        for v in range(3):
            rest.data[v] += whole
        map_plane(job, task, &rest)


cdef void code_sum(const Job* job, const Task* task) noexcept nogil:
    walk(job, task, code_sum_plane)


cdef inline bint is_ordinary(Activation coding) noexcept nogil:
    """Then no sum is NaN, and quantizing keeps their order, so the clip may wait until they are codes."""
    return 0 < coding.alpha < 1e30 and 0 <= coding.beta <= 255 and coding.beta == <int>coding.beta


cdef bint is_code_sum(const Job* job) noexcept nogil:
    """Of a job that is prepared as a map. An instruction's result is the register MAX_OPERANDS after its number."""
    cdef const Instruction* steps = &job.step.options.map.instructions[0]
    cdef Activation clip = clip_of(&job.step.options.map)
    cdef int count = job.step.options.map.count, across = job.walked_axes - 1, operand
    for operand in range(3):
        if not has(job, operand) or type_of(job, operand) != T_UINT8 or stride_of(job, operand, across) != 1:
            return False
    return (count in (4, 5) and not has(job, 3)
            and is_instruction(steps, F_DEQUANTIZE, 1, 0) and is_instruction(steps + 1, F_DEQUANTIZE, 2, 0)
            and is_instruction(steps + 2, F_ADD, MAX_OPERANDS, MAX_OPERANDS + 1)
            and (count == 4 or is_instruction(steps + 3, F_CLIP, MAX_OPERANDS + 2, 0))
            and is_instruction(steps + count - 1, F_QUANTIZE, MAX_OPERANDS + count - 2, 0)
            and is_ordinary(steps[0].operation) and is_ordinary(steps[1].operation)
            and is_ordinary(steps[count - 1].operation) and clip.alpha <= clip.beta)


cdef void prepare_any_map(Job* job) noexcept nogil:
    prepare_map(job)
    if is_code_sum(job):
        job.kernel = code_sum
