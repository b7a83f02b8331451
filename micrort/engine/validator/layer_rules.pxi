# The rules for a network's layers: convolutions, pools, resizes and recurrent cells.

# needs core: elements, limits, steps
# needs validator: file, operands, problems, walk_rules

from libc.stdint cimport int32_t, int64_t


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
    knows_options(c, options.arithmetic in (M_FLOAT32, M_BFLOAT16, M_FLOAT16) and is_flag(options.may_skip_zeros))
    images(c, T_FLOAT32, T_FLOAT32, x_flags)
    if options.layout == L_STRIDED:
        shaped(c, W, weight_type, 0, size(c, Y, 0), size(c, X, 3), channels)
    else:
        shaped(c, W, weight_type, DENSE | MAY_BE_EMPTY, size(c, Y, 0), packed)
    shaped(c, BIAS, T_FLOAT32, DENSE | OPTIONAL, channels)
    like_y(c, RESIDUAL, T_FLOAT32, DENSE | OPTIONAL | BY_ROWS)
    shaped(c, EPILOGUE, T_FLOAT32, DENSE | (0 if options.rescale or function == F_PRELU else OPTIONAL), 3, channels)


cdef void check_integer_conv(Check* c, int weight_type, double packed, int x_flags) noexcept nogil:
    cdef const ConvOptions* options = &c.step.options.conv
    cdef const Requantization* requantization = &options.requantization
    knows_options(c, not (options.activation.function or options.rescale or options.residual_last)
                  and options.arithmetic == M_FLOAT32 and not options.may_skip_zeros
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


cdef void check_narrow_conv(Check* c, double depth, double panels) noexcept nogil:
    cdef const ConvOptions* options = &c.step.options.conv
    cdef int fields = 8 if options.layout == L_NIBBLES else 4
    need(c, depth >= 1 and options.block >= 1 and options.block % fields == 0 and options.block < depth + fields,
         "has blocks that are not whole words of its weights")
    if not c.problem.status:
        check_float_conv(c, T_INT32, panels * (rounded(depth, options.block) / options.block * <int>BLOCK_WORDS
                                               + rounded(depth, fields) / fields * <int>PANEL), 0)


cdef void check_conv(Check* c) noexcept nogil:
    cdef const ConvOptions* options = &c.step.options.conv
    cdef const Window* window = &options.window
    cdef int inputs = c.step.operands[X].shape[3], outputs = c.step.operands[Y].shape[3], groups = options.groups, axis
    cdef double taps = <double>window.size[0] * window.size[1]
    cdef int positions
    if c.step.kind == K_MATMUL:
        takes(c, "matmul", sizeof(ConvOptions))
        need(c, groups == taps == 1, "has more than one tap or group")
    else:
        takes(c, "conv", sizeof(ConvOptions))
    limit(c, check_window(c, window) * (inputs or 1) * sizeof(float), largest_bytes())
    need(c, groups >= 1 and inputs % groups == 0 and outputs % groups == 0, "has groups that don't divide its channels")
    if c.problem.status:
        return
    knows_options(c, options.layout in (L_BYTES, L_NIBBLES) or not options.block)
    if options.layout in (L_STRIDED, L_BYTES, L_NIBBLES):
        limit(c, taps * inputs * <int>PANEL * sizeof(float), largest_bytes())  # Scratch holds a few pixels.
    if options.layout == L_PANELS:
        check_float_conv(c, FLOATS, in_panels(outputs // groups) * taps * inputs, 0)
    elif options.layout == L_STRIDED:
        need(c, groups == taps == 1, "has too many taps or groups for its layout")
        check_float_conv(c, T_FLOAT32, 0, DENSE)
        limit(c, magnitude(c.step.operands[W].strides[2]) * <int>PANEL * sizeof(float), largest_bytes())
    elif options.layout in (L_BYTES, L_NIBBLES):
        check_narrow_conv(c, taps * (inputs // groups), groups * in_panels(outputs // groups) / <int>PANEL)
    elif options.layout == L_QUADS:
        check_integer_conv(c, T_INT8, packed_quads(options, inputs // groups, outputs // groups), 0)
        limit(c, size(c, W, 1) * PANEL / in_panels(outputs), LARGEST_INT32)  # Offsets within a panel have 32 bits.
    elif options.layout == L_GEMV:
        need(c, groups == 1 and outputs <= MAX_GEMV_OUTPUTS, "has too many outputs or groups for its layout")
        check_float_conv(c, T_FLOAT32, outputs * taps * in_panels(inputs), DENSE)
    else:
        knows_options(c, options.layout in (L_WINOGRAD2, L_WINOGRAD4, L_WINOGRAD_TAPS))
        for axis in range(2):
            need(c, window.size[axis] == 3 and window.stride[axis] == window.dilation[axis] == groups == 1
                 and inputs >= PANEL, "has a geometry that Winograd's method cannot take")
        positions = 4 * 4 if options.layout == L_WINOGRAD2 else 6 * 6
        if options.layout == L_WINOGRAD_TAPS:
            check_float_conv(c, FLOATS, in_panels(outputs) * taps * inputs, DENSE)
        else:
            check_float_conv(c, T_FLOAT32, in_panels(outputs) * positions * inputs, DENSE)


cdef void check_depthwise(Check* c) noexcept nogil:
    cdef const ConvOptions* options = &c.step.options.conv
    cdef double taps = <double>options.window.size[0] * options.window.size[1], channels = size(c, Y, 3)
    takes(c, "depthwise", sizeof(ConvOptions))
    knows_options(c, options.layout == L_PANELS and not options.block)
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
    knows_options(c, 0 <= options.zero_point <= 255)
    check_window(c, &options.window)
    if type_at(c, X) == T_UINT8:
        images(c, T_UINT8 if options.function == F_MAX or type_at(c, Y) == T_UINT8 else T_FLOAT32, T_UINT8, DENSE)
        limit_widened(c, size(c, X, 2) + size(c, Y, 2))
    else:
        images(c, T_FLOAT32, T_FLOAT32, DENSE)
    need(c, size(c, X, 3) == size(c, Y, 3), "changes the number of channels")


cdef void check_resize(Check* c) noexcept nogil:
    cdef const Tensor* table
    cdef double taps
    cdef int slot
    takes(c, "resize", sizeof(ResizeOptions))
    knows_options(c, 0 <= c.step.options.resize.zero_point <= 255)
    if type_at(c, X) == T_UINT8:
        images(c, T_UINT8, T_UINT8, DENSE)
        limit_widened(c, size(c, X, 2) + size(c, Y, 2))
    else:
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


cdef void check_recurrent(Check* c) noexcept nogil:
    cdef const RecurrentOptions* options = &c.step.options.recurrent
    cdef double directions = size(c, Y, 0), batch = size(c, Y, 2), hidden = size(c, Y, 3)
    cdef int gates = 1 if options.cell == C_RNN else 4 if options.cell == C_LSTM else 3, i
    takes(c, "recurrent", sizeof(RecurrentOptions))
    knows_options(c, <int>C_RNN <= options.cell <= C_LSTM)
    knows_options(c, is_flag(options.backward[0]) and is_flag(options.backward[1]))
    for i in range(6):
        knows_options(c, is_unary(options.activations[i].function))
    need(c, directions <= 2, "has more than two directions")
    shaped(c, Y, T_FLOAT32, DENSE, ANY, ANY, ANY, ANY)
    shaped(c, X, T_FLOAT32, DENSE, directions, size(c, Y, 1), batch, gates * hidden)
    if c.step.kind == K_DYNAMIC_RECURRENT:
        knows_options(c, options.cell == C_LSTM)
        shaped(c, W, T_INT32, DENSE, directions, gates * in_panels(hidden) * (3 + (<int64_t>hidden + QUAD - 1) // QUAD))
    else:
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
