# The rules for attention and for dynamic quantization.

# needs core: elements, limits, steps
# needs validator: operands, walk_rules


cdef void matrices(Check* c, int slot, int type, int flags, double rows, double columns) noexcept nogil:
    """Declare an operand that has a matrix for each head."""
    cdef int axis
    if operand(c, slot, type, flags):
        need_of(c, slot, c.step.operands[slot].rank == HEAD_AXES + 2, "has the wrong rank")
        for axis in range(HEAD_AXES):
            need_of(c, slot, size(c, slot, axis) == size(c, Y, axis), "has the wrong shape")
        need_of(c, slot, size(c, slot, HEAD_AXES) == rows and size(c, slot, HEAD_AXES + 1) == columns,
                "has the wrong shape")


cdef void check_attention(Check* c) noexcept nogil:
    cdef const AttentionOptions* options = &c.step.options.attention
    cdef double queries = size(c, Y, HEAD_AXES), keys = size(c, KEYS, HEAD_AXES)
    cdef double depth = size(c, X, HEAD_AXES + 1), width = size(c, Y, HEAD_AXES + 1)
    cdef int slot
    takes(c, "attention", sizeof(AttentionOptions))
    knows_options(c, is_flag(options.zeroes_nan))
    matrices(c, Y, T_FLOAT32, 0, queries, width)
    matrices(c, X, T_FLOAT32, 0, queries, depth)
    matrices(c, KEYS, T_FLOAT32, 0, keys, depth)
    matrices(c, VALUES, T_FLOAT32, 0, keys, width)
    for slot in range(MASKS, MASKS + MAX_MASKS):
        knows_options(c, is_flag(options.fills_where_true[slot - MASKS]))
        matrices(c, slot, T_BOOL if type_at(c, slot) == T_BOOL else T_FLOAT32, OPTIONAL, queries, keys)
    limit(c, depth + width, <int>MAX_HEAD_SIZES)


cdef void check_range(Check* c) noexcept nogil:
    takes(c, "range", 0)
    shaped(c, Y, T_FLOAT32, DENSE, ANY, 2)
    shaped(c, X, T_FLOAT32, DENSE | MAY_BE_EMPTY, ANY)


cdef void check_dynamic_matmul(Check* c) noexcept nogil:
    cdef const DynamicOptions* options = &c.step.options.dynamic
    cdef double channels = in_panels(size(c, Y, 1))
    takes(c, "dynamic_matmul", sizeof(DynamicOptions))
    knows_options(c, is_unary(options.activation.function) and is_flag(options.has_weight_zeros)
                  and is_flag(options.has_small_weights))
    shaped(c, Y, T_FLOAT32, DENSE, ANY, ANY)
    shaped(c, X, T_FLOAT32, DENSE, size(c, Y, 0), ANY)
    shaped(c, W, T_INT8, DENSE, channels * rounded(size(c, X, 1), QUAD))
    shaped(c, BIAS, T_FLOAT32, DENSE, 4, channels)
    like_y(c, RESIDUAL, T_FLOAT32, DENSE | OPTIONAL)
    shaped(c, RANGES, T_FLOAT32, DENSE, ANY, 2)
    limit(c, size(c, X, 1), <int>MAX_DYNAMIC_DEPTH)
