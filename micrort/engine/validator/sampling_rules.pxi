# The rules for Fourier transforms, for sampling by a grid, for random numbers, and for frames.

# needs core: elements, limits, sizes, steps
# needs validator: file, operands

cdef enum:
    FFT_BYTES_PER_POINT = 128  # more than the scratch that a long transform takes, by Bluestein's method
    FRAME_BYTES_PER_COLUMN = 512  # more than a frame's scratch takes for each of its own columns and its picture's


cdef void check_fft(Check* c) noexcept nogil:
    """Check a transform. Y has over half of the bins, which keeps the work and the scratch in proportion to it."""
    cdef const FftOptions* options = &c.step.options.fft
    cdef int rank = c.step.operands[Y].rank, axis
    cdef int type = T_FLOAT64 if c.step.operands[Y].type == T_FLOAT64 else T_FLOAT32
    takes(c, "fft", sizeof(FftOptions))
    knows_options(c, is_flag(options.inverse))
    operand(c, Y, type, 0)
    operand(c, X, type, MAY_BE_EMPTY)
    if not options.inverse:
        shaped(c, W, type, DENSE | OPTIONAL, max(options.length, 0))
    need_of(c, X, c.step.operands[X].rank == rank >= 3, "has the wrong rank")
    if c.problem.status:
        return
    for axis in range(rank - 2):
        need_of(c, X, size(c, X, axis) == size(c, Y, axis), "has the wrong shape")
    need_of(c, X, 1 <= size(c, X, -1) <= 2, "is neither real nor complex")
    need_of(c, Y, 2 - options.inverse <= size(c, Y, -1) <= 2, "has the wrong number of parts")
    need_of(c, Y, options.length // 2 < size(c, Y, rank - 2) <= options.length, "has too few or too many bins")
    limit(c, <double>options.length * <int>FFT_BYTES_PER_POINT, largest_bytes())


cdef void check_grid_sample(Check* c) noexcept nogil:
    cdef const GridOptions* options = &c.step.options.grid
    cdef const Tensor* x = &c.step.operands[X]
    takes(c, "grid_sample", sizeof(GridOptions))
    knows_options(c, options.taps in (1, 2, 4) and 0 <= options.padding <= 2 and is_flag(options.align_corners))
    shaped(c, Y, T_FLOAT32, 0, ANY, ANY, ANY, ANY)
    shaped(c, X, T_FLOAT32, 0, size(c, Y, 0), ANY, ANY, size(c, Y, 3))
    shaped(c, GRID, T_FLOAT32, 0, size(c, Y, 0), size(c, Y, 1), size(c, Y, 2), 2)
    # Offsets within an image have 32 bits.
    limit(c, (x.shape[1] - 1.0) * magnitude(x.strides[1]) + (x.shape[2] - 1.0) * magnitude(x.strides[2]), LARGEST_INT32)


cdef void check_random(Check* c) noexcept nogil:
    takes(c, "random", sizeof(RandomOptions))
    knows_options(c, is_flag(c.step.options.random.is_seeded))
    shaped(c, Y, T_FLOAT64 if type_at(c, Y) == T_FLOAT64 else T_FLOAT32, DENSE, ANY)
    shaped(c, X, T_INT64, DENSE, ANY)


cdef bint is_whole_input(const Check* c, int slot) noexcept nogil:
    """Tell whether a matrix of bytes is all of an input, row for row, so that it can take that one's stride.

    Its bounds, which are checked later, then leave it no offset.
    """
    cdef const Tensor* tensor = &c.step.operands[slot]
    cdef Bytes ports = c.sections.ports
    cdef size_t port = tensor.space - S_PORTS
    return (port < input_count(ports) and port_at(ports, port).rank > 0
            and port_shape(ports, port)[0] == tensor.shape[0]
            and (tensor.shape[0] == 1 or tensor.strides[0] == tensor.shape[1])
            and port_bytes(ports, port) == size(c, slot, 0) * size(c, slot, 1))


cdef void check_frame(Check* c) noexcept nogil:
    cdef const FrameOptions* options = &c.step.options.frame
    cdef const Tensor* y = &c.step.operands[Y]
    cdef const Tensor* x = &c.step.operands[X]
    cdef int layout = options.layout, axis
    takes(c, "frame", sizeof(FrameOptions))
    knows_options(c, 0 <= layout <= <int>P_I420 and is_flag(options.crops) and is_flag(options.antialias))
    shaped(c, Y, BYTES if present(c, TABLE) else T_FLOAT32, DENSE | BY_ROWS, 1, ANY, ANY, ANY)
    shaped(c, X, T_UINT8, DENSE, ANY, ANY)
    shaped(c, TABLE, BYTES, DENSE | OPTIONAL, size(c, Y, 3), <int>LEVELS)
    if c.problem.status:
        return
    need_of(c, Y, y.shape[3] in (1, 3) and (y.shape[2] == 1 or y.strides[2] == y.shape[3]), "is no dense picture")
    need_of(c, X, is_whole_input(c, X), "is not the whole of an input")
    need_of(c, X, x.shape[1] % (pixel_bytes(layout) * (2 if layout >= P_YUYV else 1)) == 0
            and (layout < P_NV12 or x.shape[0] % 3 == 0), "doesn't hold whole pixels")
    for axis in range(2):
        need(c, 1 <= options.shown[axis] <= size(c, Y, 1 + axis), "shows its frame in too few or too many pixels")
    cdef double width = x.shape[1] // pixel_bytes(layout)
    limit(c, max(size(c, X, 0), width), <int>MAX_FRAME_SIDE)
    limit(c, (width + size(c, Y, 2)) * <int>FRAME_BYTES_PER_COLUMN, largest_bytes())
