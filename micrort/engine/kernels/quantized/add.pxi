# The residual sum of a quantized network: dequantize two operands, add, perhaps clip, and quantize.
#
# It gives the same bits as map.pxi does for that program, in one pass where that takes eight.

# needs core: elements, jobs, limits, steps
# needs kernels/support: operands, walk
# needs kernels/elementwise: byte_ends, functions, map
# needs kernels/gemm: requantize

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint8_t

from micrort.engine.simd.simd cimport *


cdef inline bint is_instruction(const Instruction* instruction, int function, int first, int second) noexcept nogil:
    return (instruction.operation.function == function and instruction.arguments[0] == first
            and (function not in (F_ADD, F_MUL) or instruction.arguments[1] == second))


cdef inline int32_t quantized(float value, Activation f) noexcept nogil:
    cdef int32_t lanes[LANES]
    istore(lanes, ifrom_floats(unary(F_QUANTIZE, vsplat(value), f.alpha, f.beta)))
    return lanes[0]


cdef inline Activation clip_of(const MapOptions* program) noexcept nogil:
    return program.instructions[3].operation if program.count == 5 else Activation(F_CLIP, -INFINITY, INFINITY)


cdef inline vec scaled_sum(const char* a, const char* b, Activation first, Activation second,
                           float scale) noexcept nogil:
    return vdiv(vadd(dequantized(a, first), dequantized(b, second)), vsplat(scale))


cdef inline void sum_without_dividing(const char* a, const char* b, Activation first, Activation second, float divisor,
                                      vec* totals) noexcept nogil:
    cdef vec others[4]
    cdef int v
    vload_bytes_less(a, <uint8_t>first.beta, totals)
    vload_bytes_less(b, <uint8_t>second.beta, others)
    for v in range(4):
        totals[v] = quotient(vadd(vmul(totals[v], vsplat(first.alpha)), vmul(others[v], vsplat(second.alpha))), divisor)


cdef void quantized_add_plane(const Job* job, const Task* task, const Plane* plane) noexcept nogil:
    """A row's last vector may overlap the one before. It is read first, since Y may be one of the operands."""
    if plane.columns < LANES:
        map_plane(job, task, plane)
        return
    cdef const MapOptions* program = &job.step.options.map
    cdef Activation first = program.instructions[0].operation, second = program.instructions[1].operation
    cdef Activation last = program.instructions[program.count - 1].operation, clip = clip_of(program)
    cdef int32_t low = quantized(clip.alpha, last), high = quantized(clip.beta, last)
    cdef Requantization requantization = Requantization(0, <int32_t>last.beta, low, high, False)
    cdef Bounds bounds = bounds_of(&requantization)
    cdef Py_ssize_t columns = plane.columns, row, i
    cdef const char* a
    cdef const char* b
    cdef uint8_t* y
    cdef vec totals[4]
    cdef vec ending
    cdef int v
    for row in range(plane.rows):
        a, b = plane.data[1] + row * plane.down[1], plane.data[2] + row * plane.down[2]
        y, i = <uint8_t*>plane.data[Y] + row * plane.down[Y], 0
        ending = scaled_sum(a + columns - LANES, b + columns - LANES, first, second, last.alpha)
        while i + 4 * LANES <= columns:
            if ARM_BYTES:
                sum_without_dividing(a + i, b + i, first, second, last.alpha, totals)
            for v in range(0 if ARM_BYTES else 4):
                totals[v] = scaled_sum(a + i + v * LANES, b + i + v * LANES, first, second, last.alpha)
            store_rounded(y + i, totals, &bounds, 4, 4 * LANES)
            i += 4 * LANES
        while i + LANES < columns:
            totals[0] = scaled_sum(a + i, b + i, first, second, last.alpha)
            store_rounded(y + i, totals, &bounds, 1, LANES)
            i += LANES
        if i < columns:
            store_rounded(y + columns - LANES, &ending, &bounds, 1, LANES)


cdef void quantized_add(const Job* job, const Task* task) noexcept nogil:
    walk(job, task, quantized_add_plane)


cdef bint is_quantized_add(const Job* job) noexcept nogil:
    """Return whether a job that is prepared as a map holds this program.

    An instruction's result is the register MAX_OPERANDS after its number.
    """
    cdef const Instruction* steps = &job.step.options.map.instructions[0]
    cdef Activation clip = clip_of(&job.step.options.map)
    cdef int count = job.step.options.map.count, across = job.walked_axes - 1, operand
    for operand in range(3):
        if not has(job, operand) or type_of(job, operand) != T_UINT8 or stride_of(job, operand, across) != 1:
            return False
    return (count in (4, 5)
            and not has(job, 3)
            and is_instruction(steps, F_DEQUANTIZE, 1, 0)
            and is_instruction(steps + 1, F_DEQUANTIZE, 2, 0)
            and is_instruction(steps + 2, F_ADD, MAX_OPERANDS, MAX_OPERANDS + 1)
            and (count == 4 or is_instruction(steps + 3, F_CLIP, MAX_OPERANDS + 2, 0))
            and is_instruction(steps + count - 1, F_QUANTIZE, MAX_OPERANDS + count - 2, 0)
            and is_ordinary(steps[0].operation)
            and is_ordinary(steps[1].operation)
            and is_ordinary(steps[count - 1].operation)
            and clip.alpha <= clip.beta)
