# The maps at the borders between integer and float steps: quantizing, dequantizing, and scaling a layer's sums.
#
# Each gives the same bits as map.pxi does for its program, in one pass where that takes two to five.

# needs core: elements, jobs, limits, steps
# needs kernels/support: lanes, operands, walk
# needs kernels/elementwise: apply, byte_ends, functions, map
# needs kernels/quantized: add

from libc.math cimport INFINITY

from micrort.engine.simd.simd cimport *


cdef enum:
    SCALED_ROWS = 32  # that are taken at a time, so that an activation finds them in L1


cdef void quantize_plane(const Job* job, const Task* task, const Plane* plane) noexcept nogil:
    cdef const Activation* f = &job.step.options.map.instructions[0].operation
    if plane.columns < LANES:
        map_plane(job, task, plane)
    else:
        quantize_rows(<const float*>plane.data[1], plane.down[1], plane.across[1], f, plane, plane.columns)


cdef void dequantize_plane(const Job* job, const Task* task, const Plane* plane) noexcept nogil:
    cdef const Activation* f = &job.step.options.map.instructions[0].operation
    if plane.columns < PANEL:
        map_plane(job, task, plane)
    else:
        dequantize_rows(plane, 1, f, <float*>plane.data[Y], plane.down[Y], plane.columns)


cdef inline void scale_sums(const float* sums, const float* scale, const float* shift, Activation clip, float* y,
                            Py_ssize_t lanes) noexcept nogil:
    cdef vec value = vmul(vfrom_ints(ifrom_bits(load_some(sums, lanes))), load_some(scale, lanes))
    store_some(y, unary(F_CLIP, vadd(value, load_some(shift, lanes)), clip.alpha, clip.beta), lanes)


cdef void scaled_sums_plane(const Job* job, const Task* task, const Plane* plane) noexcept nogil:
    """Multiply by one operand and add another, which are the same in each row, and then apply any activation."""
    cdef const MapOptions* program = &job.step.options.map
    cdef const Activation* last = &program.instructions[program.count - 1].operation
    cdef Activation clip = last[0] if last.function == F_CLIP else Activation(F_CLIP, -INFINITY, INFINITY)
    cdef const float* scale = <const float*>plane.data[2]
    cdef const float* shift = <const float*>plane.data[3]
    cdef Py_ssize_t columns = plane.columns, x_stride = plane.down[1], y_stride = plane.down[Y], first = 0, row, i
    cdef const float* x
    cdef float* y
    cdef Rows rows
    while first < plane.rows:
        x, y = float_of(plane, 1, first, 0), float_of(plane, Y, first, 0)
        rows = Rows(y, y, y, min(plane.rows - first, SCALED_ROWS), columns, y_stride)
        for row in range(rows.count):
            i = 0
            while i + LANES <= columns:
                scale_sums(x + i, scale + i, shift + i, clip, y + i, LANES)
                i += LANES
            if i < columns:
                scale_sums(x + i, scale + i, shift + i, clip, y + i, columns - i)
            x, y = x + x_stride, y + y_stride
        if y_stride == columns:
            rows.count, rows.length = 1, rows.count * columns
        if last.function not in (F_ADD, F_CLIP):
            apply(last, &rows)
        first += SCALED_ROWS


cdef void convert_quantized(const Job* job, const Task* task) noexcept nogil:
    cdef int source = type_of(job, 1)
    if source == T_INT32: walk(job, task, scaled_sums_plane)
    elif source == T_UINT8: walk(job, task, dequantize_plane)
    else: walk(job, task, quantize_plane)


cdef inline bint is_walked_as(const Job* job, int operand, int type, Py_ssize_t most_step) noexcept nogil:
    return (has(job, operand) and type_of(job, operand) == type
            and 1 <= stride_of(job, operand, job.walked_axes - 1) <= most_step)


cdef inline bint is_by_column(const Job* job, int operand) noexcept nogil:
    return is_walked_as(job, operand, T_FLOAT32, 1) and stride_of(job, operand, job.walked_axes - 2) == 0


cdef inline bint is_scaling_of_sums(const Job* job) noexcept nogil:
    cdef const Instruction* steps = &job.step.options.map.instructions[0]
    cdef int count = job.step.options.map.count, last = steps[count - 1].operation.function
    return (count in (3, 4)
            and is_walked_as(job, Y, T_FLOAT32, 1)
            and is_walked_as(job, 1, T_INT32, 1)
            and is_by_column(job, 2)
            and is_by_column(job, 3)
            and size_of(job, Y, job.walked_axes - 1) >= LANES
            and is_instruction(steps, F_IDENTITY, 1, 0)
            and is_instruction(steps + 1, F_MUL, MAX_OPERANDS, 2)
            and is_instruction(steps + 2, F_ADD, MAX_OPERANDS + 1, 3)
            and (count == 3 or (last > F_CONSTANT and last < F_ADD and steps[3].arguments[0] == MAX_OPERANDS + 2)))


cdef bint is_conversion(const Job* job) noexcept nogil:
    """Return whether a job that is prepared as a map holds one of these programs.

    The first two may also take every other element, as after a channel shuffle.
    """
    cdef const Instruction* first = &job.step.options.map.instructions[0]
    if job.step.options.map.count > 1:
        return is_scaling_of_sums(job)
    if is_instruction(first, F_QUANTIZE, 1, 0) and is_ordinary(first.operation):
        return is_walked_as(job, Y, T_UINT8, 1) and is_walked_as(job, 1, T_FLOAT32, 2)
    return (is_instruction(first, F_DEQUANTIZE, 1, 0)
            and is_walked_as(job, Y, T_FLOAT32, 1)
            and is_walked_as(job, 1, T_UINT8, 2))
