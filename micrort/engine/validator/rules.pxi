# What each kind of step takes, as steps.pxi defines it. A rule names every operand, with its type and shape.

# needs core: limits, sizes, steps
# needs validator: file, operands, problems

from libc.stdint cimport int32_t, int64_t


cdef enum:
    LARGEST_INT32 = 0x7fffffff
    SCRATCH_PER_ELEMENT = 256  # bytes that a kernel may keep for each element along its axis


cdef inline bint is_unary(int function) noexcept nogil:
    return function == F_IDENTITY or F_CLIP <= function <= F_QUANTIZE


cdef inline bint is_combiner(int function) noexcept nogil:
    return function in (F_ADD, F_MUL, F_MIN, F_MAX)


cdef inline bint is_flag(int value) noexcept nogil:
    return value == 0 or value == 1


cdef void knows_options(Check* c, bint condition) noexcept nogil:
    known(c, condition, "has a function or an option that this one lacks")


cdef void images(Check* c, int y_type, int x_type, int x_flags) noexcept nogil:
    shaped(c, Y, y_type, DENSE | BY_ROWS, ANY, ANY, ANY, ANY)
    shaped(c, X, x_type, x_flags | BY_ROWS | MAY_BE_EMPTY, size(c, Y, 0), ANY, ANY, ANY)


cdef double check_window(Check* c, const Window* window) noexcept nogil:
    """Check a window, and return the pixels that it covers. All outside X is padding, so any size of Y will do."""
    cdef double extent, pixels = 1
    cdef int axis
    for axis in range(2):
        need(c, min(window.size[axis], window.stride[axis], window.dilation[axis]) >= 1,
             "has a window whose size, stride or dilation is below 1")
        extent = (size(c, Y, axis + 1) - 1) * window.stride[axis] + (window.size[axis] - 1.0) * window.dilation[axis]
        pixels *= extent + 1
        limit(c, extent + size(c, X, axis + 1) + window.stride[axis] + window.dilation[axis]
              + magnitude(window.before[axis]) + magnitude(window.after[axis]), LARGEST_INT32)
    limit(c, max(<double>window.stride[0] * window.stride[1] + 1, <double>window.size[0] * window.size[1]),
          LARGEST_INT32)
    return pixels


cdef void limit_widened(Check* c, double pixels) noexcept nogil:
    """Check that a kernel can hold so many quantized pixels as floats."""
    limit(c, pixels * in_panels(size(c, Y, 3)) * sizeof(float), largest_bytes())


cdef void check_float_conv(Check* c, int weight_type, double packed, int x_flags) noexcept nogil:
    cdef const ConvOptions* options = &c.step.options.conv
    cdef int function = options.activation.function
    cdef double channels = size(c, Y, 3)
    knows_options(c, (is_unary(function) or function == F_PRELU) and is_flag(options.rescale)
                  and is_flag(options.residual_last) and all_zero(&options.requantization, 0, sizeof(Requantization)))
    images(c, T_FLOAT32, T_FLOAT32, x_flags)
    shaped(c, W, weight_type, DENSE | MAY_BE_EMPTY, size(c, Y, 0), packed)
    shaped(c, BIAS, T_FLOAT32, DENSE | OPTIONAL, channels)
    like_y(c, RESIDUAL, T_FLOAT32, DENSE | OPTIONAL | BY_ROWS)
    shaped(c, EPILOGUE, T_FLOAT32, DENSE | (0 if options.rescale or function == F_PRELU else OPTIONAL), 3, channels)


cdef void check_integer_conv(Check* c, int weight_type, double packed, int x_flags) noexcept nogil:
    cdef const ConvOptions* options = &c.step.options.conv
    cdef const Requantization* requantization = &options.requantization
    knows_options(c, not (options.activation.function or options.rescale or options.residual_last)
                  and is_flag(requantization.has_weight_zeros))
    cdef int32_t all_bits = requantization.x_zero | requantization.y_zero | requantization.low | requantization.high
    need(c, 0 <= all_bits <= 255, "has a zero point or a bound beyond 0 to 255")
    images(c, T_UINT8 if present(c, EPILOGUE) else T_INT32, T_UINT8, x_flags)
    shaped(c, W, weight_type, DENSE | MAY_BE_EMPTY, size(c, Y, 0), packed)
    shaped(c, BIAS, T_INT32, DENSE, 3 * size(c, Y, 3))
    shaped(c, EPILOGUE, T_FLOAT32, DENSE | OPTIONAL, size(c, Y, 3))


cdef double packed_quads(const ConvOptions* options, double inputs, double outputs) noexcept nogil:
    """Return the bytes of L_QUADS, given the channels of one group."""
    cdef const Window* window = &options.window
    cdef double taps_per_run = window.size[1] if options.groups == window.dilation[1] == 1 else 1
    cdef double depth = <double>window.size[0] * window.size[1] / taps_per_run * rounded(taps_per_run * inputs, QUAD)
    return (options.groups * in_panels(outputs) + PANEL * (options.requantization.has_weight_zeros != 0)) * depth


cdef void check_conv(Check* c) noexcept nogil:
    cdef const ConvOptions* options = &c.step.options.conv
    cdef const Window* window = &options.window
    cdef int inputs = c.step.operands[X].shape[3], outputs = c.step.operands[Y].shape[3], groups = options.groups, axis
    cdef double taps = <double>window.size[0] * window.size[1]
    cdef int positions
    takes(c, "conv", sizeof(ConvOptions))
    limit(c, check_window(c, window) * (inputs or 1) * sizeof(float), largest_bytes())
    need(c, groups >= 1 and inputs % groups == 0 and outputs % groups == 0, "has groups that don't divide its channels")
    if c.problem.status:
        return
    if options.layout == L_PANELS:
        check_float_conv(c, FLOATS, in_panels(outputs // groups) * taps * inputs, 0)
    elif options.layout == L_QUADS:
        check_integer_conv(c, T_INT8, packed_quads(options, inputs // groups, outputs // groups), 0)
        limit(c, size(c, W, 1) * PANEL / in_panels(outputs), LARGEST_INT32)  # Offsets within a panel have 32 bits.
    elif options.layout == L_GEMV:
        need(c, groups == 1 and outputs <= MAX_GEMV_OUTPUTS, "has too many outputs or groups for its layout")
        check_float_conv(c, T_FLOAT32, outputs * taps * in_panels(inputs), DENSE)
    else:
        knows_options(c, options.layout in (L_WINOGRAD2, L_WINOGRAD4))
        for axis in range(2):
            need(c, window.size[axis] == 3 and window.stride[axis] == window.dilation[axis] == groups == 1
                 and inputs >= PANEL, "has a geometry that Winograd's method cannot take")
        positions = 4 * 4 if options.layout == L_WINOGRAD2 else 6 * 6
        check_float_conv(c, T_FLOAT32, in_panels(outputs) * positions * inputs, DENSE)


cdef void check_depthwise(Check* c) noexcept nogil:
    cdef const ConvOptions* options = &c.step.options.conv
    cdef double taps = <double>options.window.size[0] * options.window.size[1], channels = size(c, Y, 3)
    takes(c, "depthwise", sizeof(ConvOptions))
    knows_options(c, options.layout == L_PANELS)
    check_window(c, &options.window)
    need(c, options.groups == size(c, X, 3) == channels, "has not one group for each channel")
    if type_at(c, X) != T_UINT8:
        check_float_conv(c, T_FLOAT32, taps * channels, DENSE)
        return
    need(c, taps <= <int>MAX_INTEGER_TAPS, "has too many taps to be exact")
    check_integer_conv(c, T_FLOAT32, taps * channels, DENSE)
    limit_widened(c, size(c, X, 1) * size(c, X, 2) + size(c, Y, 2))


cdef void check_pool(Check* c) noexcept nogil:
    cdef const PoolOptions* options = &c.step.options.pool
    takes(c, "pool", sizeof(PoolOptions))
    knows_options(c, options.function in (F_MAX, F_ADD) and is_flag(options.count_padding))
    check_window(c, &options.window)
    if type_at(c, X) == T_UINT8:
        images(c, T_UINT8 if options.function == F_MAX else T_FLOAT32, T_UINT8, DENSE)
        limit_widened(c, size(c, X, 2) + size(c, Y, 2))
    else:
        images(c, T_FLOAT32, T_FLOAT32, DENSE)
    need(c, size(c, X, 3) == size(c, Y, 3), "changes the number of channels")


cdef void check_resize(Check* c) noexcept nogil:
    cdef const Tensor* table
    cdef double taps
    cdef int slot
    takes(c, "resize", 0)
    images(c, T_FLOAT32, T_FLOAT32, DENSE)
    need(c, size(c, X, 3) == size(c, Y, 3), "changes the number of channels")
    for slot in range(ROW_INDICES, COLUMN_WEIGHTS + 1):
        table = &c.step.operands[slot]
        taps = size(c, slot & ~1, 1)  # Each table of weights follows its indices.
        if slot in (ROW_INDICES, COLUMN_INDICES):
            shaped(c, slot, T_INT32, DENSE, size(c, Y, slot // 2), ANY if present(c, slot + 1) else 1)
            need_of(c, slot, table.space == S_TABLES, "is not among the tables")
        else:
            shaped(c, slot, T_FLOAT32, DENSE | OPTIONAL, size(c, Y, slot // 2), taps)
        need_of(c, slot, table.shape[0] <= 1 or table.strides[0] == taps, "is not dense")
    taps = size(c, ROW_INDICES, 1)
    need_of(c, ROW_INDICES, taps >= 2 or not present(c, ROW_WEIGHTS), "has weights, but only one tap")
    if present(c, ROW_WEIGHTS):
        limit(c, (taps + 1) * in_panels(size(c, Y, 2) * size(c, Y, 3)) * sizeof(float), largest_bytes())


cdef void check_resize_indices(Check* c, int slot, bint downwards) noexcept nogil:
    """Check the indices in a table that is known to lie within the file."""
    cdef const Tensor* table = &c.step.operands[slot]
    cdef const int32_t* indices = <const int32_t*>(c.sections.tables.data + table.offset)
    cdef Py_ssize_t taps = table.shape[1], extent = c.step.operands[X].shape[slot // 2], i
    for i in range(table.shape[0] * taps):
        need_of(c, slot, 0 <= indices[i] < extent, "names a pixel outside the image")
        need_of(c, slot, not downwards or i < taps or indices[i] >= indices[i - taps], "goes back up within a chain")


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
        knows_options(c, is_unary(function) or F_ADD <= function <= F_LESS_EQUAL or function == F_WHERE)
        for k in range(3):
            register = instruction.arguments[k]
            need(c, 0 < register < MAX_OPERANDS + i and (register >= MAX_OPERANDS or present(c, register)),
                 "reads a register that holds nothing")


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


cdef void check_recurrent(Check* c) noexcept nogil:
    cdef const RecurrentOptions* options = &c.step.options.recurrent
    cdef double directions = size(c, Y, 0), batch = size(c, Y, 2), hidden = size(c, Y, 3)
    cdef int gates = 1 if options.cell == C_RNN else 4 if options.cell == C_LSTM else 3, i
    takes(c, "recurrent", sizeof(RecurrentOptions))
    knows_options(c, C_RNN <= options.cell <= C_LSTM and is_flag(options.backward[0]) and is_flag(options.backward[1]))
    for i in range(6):
        knows_options(c, is_unary(options.activations[i].function))
    need(c, directions <= 2, "has more than two directions")
    shaped(c, Y, T_FLOAT32, DENSE, ANY, ANY, ANY, ANY)
    shaped(c, X, T_FLOAT32, DENSE, directions, size(c, Y, 1), batch, gates * hidden)
    shaped(c, W, T_FLOAT32, DENSE, directions, gates * in_panels(hidden) * hidden)
    shaped(c, BIAS, T_FLOAT32, DENSE | OPTIONAL, directions, (3 if options.cell == C_LSTM else 1) * hidden)
    shaped(c, STATE, T_FLOAT32, DENSE | WRITTEN, directions, 2, batch, hidden)
    shaped(c, LENGTHS, T_INT32, OPTIONAL, batch)


cdef void check_roi_align(Check* c) noexcept nogil:
    cdef const RoiOptions* options = &c.step.options.roi
    takes(c, "roi_align", sizeof(RoiOptions))
    knows_options(c, options.function in (F_MAX, F_ADD) and options.samples >= 0 and is_flag(options.half_pixel))
    if options.samples > MAX_SAMPLING_RATIO:
        refuse(c, MICRORT_TOO_LARGE, -1, "takes too many samples of each bin")
    shaped(c, Y, T_FLOAT32, DENSE, ANY, ANY, ANY, ANY)
    shaped(c, X, T_FLOAT32, DENSE | (0 if size(c, X, 0) else MAY_BE_EMPTY), ANY, ANY, ANY, size(c, Y, 3))
    shaped(c, INDICES, T_INT64, 0, size(c, Y, 0))
    shaped(c, BOXES, T_FLOAT32, DENSE, size(c, Y, 0), 4)


cdef void apply_rule(Check* c) noexcept nogil:
    cdef int64_t kind = c.step.kind
    if kind == K_CHAIN: takes(c, "chain", sizeof(ChainOptions))
    elif kind == K_CONV: check_conv(c)
    elif kind == K_DEPTHWISE: check_depthwise(c)
    elif kind == K_POOL: check_pool(c)
    elif kind == K_RESIZE: check_resize(c)
    elif kind == K_COPY: check_copy(c)
    elif kind == K_LOOKUP: check_lookup(c)
    elif kind == K_MAP: check_map(c, "map", ANY_TYPE)
    elif kind == K_INTEGER_MAP: check_map(c, "integer_map", INTEGERS)
    elif kind == K_REDUCE: check_reduce(c)
    elif kind == K_SOFTMAX: check_softmax(c)
    elif kind == K_LAYER_NORM: check_layer_norm(c)
    elif kind == K_SCAN: check_scan(c)
    elif kind == K_TOP_K: check_top_k(c)
    elif kind == K_GATHER: check_indexing(c, "gather", X)
    elif kind == K_SCATTER: check_indexing(c, "scatter", Y)
    elif kind == K_RECURRENT: check_recurrent(c)
    elif kind == K_ROI_ALIGN: check_roi_align(c)
    else: known(c, False, "is of a kind that this one lacks")
