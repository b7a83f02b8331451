# The rules for steps that walk operands of one shape: copies, maps, steps along an axis, gathers and scatters.

# needs core: elements, limits, sizes, steps
# needs validator: file, operands

from libc.stdint cimport int64_t


cdef enum:
    SCRATCH_PER_ELEMENT = 256  # bytes that a kernel may keep for each element along its axis


cdef inline bint is_unary(int function) noexcept nogil:
    return function == F_IDENTITY or <int>F_CLIP <= function <= F_LOG1P


cdef inline bint is_combiner(int function) noexcept nogil:
    return function in (F_ADD, F_MUL, F_MIN, F_MAX)


cdef bint is_function_of(int64_t kind, int function) noexcept nogil:
    """Return whether a kind of map has this function."""
    if function in (F_DEQUANTIZE, F_QUANTIZE):
        return kind == K_MAP
    if <int>F_SHIFT_LEFT <= function <= F_BITWISE_XOR:
        return kind == K_INTEGER_MAP
    return is_unary(function) or <int>F_ADD <= function <= F_LESS_EQUAL or function == F_WHERE


cdef void check_copy(Check* c) noexcept nogil:
    takes(c, "copy", 0)
    operand(c, Y, ANY_TYPE, BY_ROWS)
    like_y(c, X, ANY_TYPE, BY_ROWS)
    need_of(c, X, item_size(type_at(c, X)) == item_size(type_at(c, Y)), "has the wrong type")


cdef void check_lookup(Check* c) noexcept nogil:
    takes(c, "lookup", 0)
    operand(c, Y, BYTES, BY_ROWS)
    like_y(c, X, BYTES, BY_ROWS)
    like_y(c, TABLE, BYTES, 0)
    extend(&c.indexed[<int>TABLE], 256, 1)


cdef void check_map(Check* c, const char* name, int type) noexcept nogil:
    cdef const MapOptions* program = &c.step.options.map
    cdef const Instruction* instruction
    cdef int i, k, function, register
    takes(c, name, sizeof(MapOptions))
    operand(c, Y, type, BY_ROWS)
    for i in range(1, MAX_OPERANDS):
        like_y(c, i, type, BY_ROWS | OPTIONAL)
        need_of(c, i, present(c, i - 1) or not present(c, i), "follows an absent one")
    need(c, 1 <= program.count <= MAX_INSTRUCTIONS, "has too few or too many instructions")
    for i in range(min(program.count, MAX_INSTRUCTIONS)):
        instruction = &program.instructions[i]
        function = instruction.operation.function
        if function == F_CONSTANT:
            need(c, type != INTEGERS or -2.0 ** 63 <= instruction.operation.alpha < 2.0 ** 63,
                 "has a constant that no integer holds")
            continue
        knows_options(c, is_function_of(c.step.kind, function))
        for k in range(3):
            register = instruction.arguments[k]
            need(c, 0 < register < MAX_OPERANDS + i and (register >= MAX_OPERANDS or present(c, register)),
                 "reads a register that holds nothing")


cdef void check_float64_map(Check* c) noexcept nogil:
    check_map(c, "float64_map", ANY_TYPE)


cdef void takes_axis(Check* c, const char* name, bint known_function) noexcept nogil:
    takes(c, name, sizeof(AxisOptions))
    knows_options(c, known_function and is_flag(c.step.options.axis.last_wins))
    need_of(c, Y, c.step.operands[Y].rank >= 1, "has the wrong rank")


cdef void check_reduce(Check* c) noexcept nogil:
    cdef int function = c.step.options.axis.function
    takes_axis(c, "reduce", function == F_ADD if present(c, CENTER) else is_combiner(function))
    operand(c, Y, T_FLOAT32, 0)
    need_of(c, Y, size(c, Y, -1) == 1, "has the wrong shape")
    like_y(c, X, T_FLOAT32, MAY_BE_EMPTY, True)
    like_y(c, CENTER, T_FLOAT32, OPTIONAL)


cdef void check_softmax(Check* c) noexcept nogil:
    takes_axis(c, "softmax", c.step.options.axis.function in (F_IDENTITY, F_LOG))
    operand(c, Y, T_FLOAT32, 0)
    like_y(c, X, T_FLOAT32, 0)


cdef void check_layer_norm(Check* c) noexcept nogil:
    takes_axis(c, "layer_norm", c.step.options.axis.function in (F_IDENTITY, F_SUB))
    operand(c, Y, T_FLOAT32, DENSE)
    like_y(c, X, T_FLOAT32, DENSE)
    like_y(c, W, T_FLOAT32, DENSE)
    like_y(c, BIAS, T_FLOAT32, DENSE | OPTIONAL)


cdef void check_scan(Check* c) noexcept nogil:
    cdef const Tensor* y = &c.step.operands[Y]
    takes_axis(c, "scan", is_combiner(c.step.options.axis.function))
    operand(c, Y, ANY_TYPE, 0)
    like_y(c, X, y.type, 0, y.rank and size(c, Y, -1) == 1 and y.strides[y.rank - 1] == 0)
    like_y(c, W, y.type, OPTIONAL, True)
    if present(c, W):
        knows_options(c, c.step.options.axis.function == F_ADD)
        knows_options(c, y.type == T_FLOAT64 or (y.type in (T_INT32, T_UINT32, T_INT64, T_UINT64)
                                                 and size(c, Y, -1) == 1))
        need_of(c, W, size(c, W, -1) == size(c, X, -1), "has the wrong shape")


cdef void check_top_k(Check* c) noexcept nogil:
    takes_axis(c, "top_k", c.step.options.axis.function in (F_MAX, F_MIN))
    operand(c, Y, T_INT64, 0)
    like_y(c, X, ANY_TYPE, 0, True)
    need(c, size(c, Y, -1) <= size(c, X, -1), "picks more elements than there are")
    limit(c, size(c, Y, -1) * SCRATCH_PER_ELEMENT, largest_bytes())


cdef void check_indexing(Check* c, const char* name, int indexed) noexcept nogil:
    cdef const IndexOptions* options = &c.step.options.index
    cdef int axis
    takes(c, name, sizeof(IndexOptions))
    knows_options(c, options.function == F_IDENTITY or (indexed == Y and is_combiner(options.function)))
    operand(c, Y, ANY_TYPE, 0)
    like_y(c, X, type_at(c, Y), 0)
    like_y(c, INDICES, INTEGERS, 0)
    need(c, 0 <= options.depth <= MAX_STEP_RANK, "has too many coordinates")
    extend(&c.indexed[<int>INDICES], options.depth, options.index_stride)
    limit(c, magnitude(options.index_stride), largest_bytes())
    for axis in range(min(options.depth, MAX_STEP_RANK)):
        need(c, options.extents[axis] >= 0, "has a negative extent")
        extend(&c.indexed[indexed], options.extents[axis], options.strides[axis])
        limit(c, magnitude(options.strides[axis]) * options.extents[axis], largest_bytes())
