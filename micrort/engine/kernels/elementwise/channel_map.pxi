# Runs a map on pixels of channels, from AVX2 on: a normalisation with its activation, say, or the scales of
# squeeze-and-excite.
#
# Blocks would need copies of all that is broadcast or strided, and a pass for each instruction. Here a tile of pixels
# stays in registers from the first instruction to the last, so each must take the result of the one before.

# needs core: elements, jobs, limits, steps
# needs kernels/support: lanes, operands, walk
# needs kernels/elementwise: functions

from micrort.engine.simd.simd cimport *


cdef enum:
    MAPPED_PIXELS = 8


cdef inline int other_argument(const MapOptions* program, int i) noexcept nogil:
    """Return the register that a binary instruction reads beside the running result."""
    cdef const Instruction* instruction = &program.instructions[i]
    return instruction.arguments[0 if i and instruction.arguments[0] != MAX_OPERANDS + i - 1 else 1]


cdef inline void combine_pixels(int function, vec* values, const float* x, Py_ssize_t down, int lanes,
                                int pixels) noexcept nogil:
    cdef int n
    for n in range(pixels):
        values[n] = binary(function, values[n], load_lanes(x, lanes))
        x = <const float*>afresh(x + down)


cdef inline void map_tile(const MapOptions* program, const Plane* plane, Py_ssize_t row, Py_ssize_t c,
                          int pixels) noexcept nogil:
    """Compute one vector of channels of so many pixels. Pass a constant for those."""
    cdef int lanes = min(plane.columns - c, LANES) if CHEAP_MASKS else LANES
    cdef int operand = program.instructions[0].arguments[0], i, n
    cdef Py_ssize_t down = plane.down[operand]
    cdef float* x = <float*>plane.data[operand] + row * down + c
    cdef const Activation* f
    cdef vec values[MAPPED_PIXELS]
    for n in range(pixels):
        values[n], x = load_lanes(x, lanes), <float*>afresh(x + down)
    for i in range(program.count):
        f = &program.instructions[i].operation
        if f.function == F_CLIP:
            for n in range(pixels):
                values[n] = unary(F_CLIP, values[n], f.alpha, f.beta)
            continue
        operand = other_argument(program, i)
        down = plane.down[operand]
        x = <float*>plane.data[operand] + row * down + c
        if f.function == F_MUL: combine_pixels(F_MUL, values, x, down, lanes, pixels)
        elif f.function == F_ADD: combine_pixels(F_ADD, values, x, down, lanes, pixels)
        elif f.function == F_SUB: combine_pixels(F_SUB, values, x, down, lanes, pixels)
        else: combine_pixels(F_PRELU, values, x, down, lanes, pixels)
    down = plane.down[<int>Y]
    x = <float*>plane.data[<int>Y] + row * down + c
    for n in range(pixels):
        store_lanes(x, values[n], lanes)
        x = <float*>afresh(x + down)


cdef void map_channels_plane(const Job* job, const Task* task, const Plane* plane) noexcept nogil:
    cdef Py_ssize_t row = 0, c
    cdef bint is_whole
    while row < plane.rows:
        is_whole, c = row + MAPPED_PIXELS <= plane.rows, 0
        while c < plane.columns:
            if is_whole:
                map_tile(&job.step.options.map, plane, row, c, MAPPED_PIXELS)
            else:
                map_tile(&job.step.options.map, plane, row, c, 1)
            c += LANES
        row += MAPPED_PIXELS if is_whole else 1


cdef void map_channels(const Job* job, const Task* task) noexcept nogil:
    walk(job, task, map_channels_plane)


cdef bint continues_result(const MapOptions* program, int i) noexcept nogil:
    """Return whether a tile can do an instruction, which takes the last result and at most one operand."""
    cdef const Instruction* instruction = &program.instructions[i]
    cdef int function = instruction.operation.function, last = MAX_OPERANDS + i - 1
    cdef bint commutes = function in (F_ADD, F_MUL)
    if i and instruction.arguments[0] != last and not (commutes and instruction.arguments[1] == last):
        return False
    if commutes or function in (F_SUB, F_PRELU):
        return other_argument(program, i) < MAX_OPERANDS
    return function == F_CLIP


cdef bint suits_channel_map(const Job* job) noexcept nogil:
    """Return whether a map suits, whose walk is prepared."""
    cdef int across = job.walked_axes - 1, i
    cdef bint is_dense = True
    for i in range(MAX_OPERANDS):
        if not has(job, i):
            break
        if type_of(job, i) != T_FLOAT32 or stride_of(job, i, across) != 1:
            return False
        is_dense &= stride_of(job, i, across - 1) == size_of(job, Y, across)
    for i in range(job.step.options.map.count):
        if not continues_result(&job.step.options.map, i):
            return False
    return (not is_dense
            and (size_of(job, Y, across) >= LANES // 2 if CHEAP_MASKS else size_of(job, Y, across) % LANES == 0)
            and size_of(job, Y, across - 1) >= MAPPED_PIXELS)
