# The records of steps, as Python writes them.

# needs core: limits, steps
# needs validator: file, operands

from libc.string cimport memset


def encode_step(kind, operands, options, arena_bytes):
    """Return a step's record, as a file has it. An operand is None, or (space, ring, type, offset, shape, strides)."""
    cdef Step step
    cdef Tensor* tensor
    cdef StepHeader header = StepHeader(kind, 0, sizeof(Options), arena_bytes)
    cdef int i, axis
    memset(&step, 0, sizeof(step))
    if len(operands) > MAX_OPERANDS:
        raise ValueError("too many operands")
    for i, operand in enumerate(operands):
        if operand is None:
            continue
        tensor, header.operand_count = &step.operands[i], i + 1
        tensor.space, tensor.ring, tensor.type, tensor.offset, shape, strides = operand
        tensor.rank = len(shape)
        if tensor.rank > MAX_STEP_RANK:
            raise ValueError("too many axes")
        for axis in range(tensor.rank):
            tensor.shape[axis], tensor.strides[axis] = shape[axis], strides[axis]
    # Member by member, because converting the whole union would leave its spare bytes undefined.
    for member, fields in options.items():
        if member == "chain": step.options.chain = fields
        elif member == "conv": step.options.conv = fields
        elif member == "pool": step.options.pool = fields
        elif member == "resize": step.options.resize = fields
        elif member == "map": step.options.map = fields
        elif member == "axis": step.options.axis = fields
        elif member == "index": step.options.index = fields
        elif member == "recurrent": step.options.recurrent = fields
        elif member == "roi": step.options.roi = fields
        elif member == "suppress": step.options.suppress = fields
        elif member == "fft": step.options.fft = fields
        elif member == "grid": step.options.grid = fields
        elif member == "attention": step.options.attention = fields
        elif member == "dynamic": step.options.dynamic = fields
        elif member == "random": step.options.random = fields
        elif member == "frame": step.options.frame = fields
        else: raise KeyError(member)
    while header.option_bytes and all_zero(&step.options, header.option_bytes - 4, header.option_bytes):
        header.option_bytes -= 4
    return ((<char*>&header)[:sizeof(header)] + (<char*>step.operands)[:header.operand_count * sizeof(Tensor)]
            + (<char*>&step.options)[:header.option_bytes])


def record_layout():
    """Return where, in a step's record, lie the fields that a template may leave blank.

    Those of an operand count from its start, and those of the options from theirs. Each has its width in bytes too.
    """
    cdef StepHeader header
    cdef Tensor tensor
    cdef Options options
    cdef char* start = <char*>&options
    fields = {
        "arena_bytes": (<char*>&header.arena_bytes - <char*>&header, sizeof(header.arena_bytes)),
        "offset": (<char*>&tensor.offset - <char*>&tensor, sizeof(tensor.offset)),
        "shape": (<char*>tensor.shape - <char*>&tensor, sizeof(tensor.shape[0])),
        "strides": (<char*>tensor.strides - <char*>&tensor, sizeof(tensor.strides[0])),
        "conv.window.before": (<char*>options.conv.window.before - start, sizeof(options.conv.window.before[0])),
        "conv.window.after": (<char*>options.conv.window.after - start, sizeof(options.conv.window.after[0])),
        "pool.window.size": (<char*>options.pool.window.size - start, sizeof(options.pool.window.size[0])),
        "pool.window.before": (<char*>options.pool.window.before - start, sizeof(options.pool.window.before[0])),
        "pool.window.after": (<char*>options.pool.window.after - start, sizeof(options.pool.window.after[0])),
        "axis.scale": (<char*>&options.axis.scale - start, sizeof(options.axis.scale)),
        "index.strides": (<char*>options.index.strides - start, sizeof(options.index.strides[0])),
        "index.extents": (<char*>options.index.extents - start, sizeof(options.index.extents[0])),
        "index.index_stride": (<char*>&options.index.index_stride - start, sizeof(options.index.index_stride)),
        "fft.length": (<char*>&options.fft.length - start, sizeof(options.fft.length)),
        "frame.shown": (<char*>options.frame.shown - start, sizeof(options.frame.shown[0])),
    }
    return sizeof(StepHeader), sizeof(Tensor), fields
