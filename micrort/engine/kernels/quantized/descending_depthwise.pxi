# Quantized 3×3 depthwise convolution of at most 32 channels, with AVX-512 and VNNI.
#
# A vector holds as many pixels of a row as fit, and goes down the image. A quad is one channel of a row of the window.
# Each row of X is unpacked once, as sliding_depthwise.pxi does with each column. Masks give the padding at the sides,
# so nothing is staged.

# needs core: elements, jobs, limits, steps
# needs kernels/support: operands
# needs kernels/gemm: requantize
# needs kernels/quantized: depthwise_blocks, sliding_depthwise

from libc.stdint cimport uint64_t

from micrort.engine.simd.simd cimport *


cdef struct Descent:
    # The way of one vector down X and Y.
    const DepthwiseBlock* block
    RowFinder x, y
    Py_ssize_t row, height  # of X
    Py_ssize_t across       # from one tap to the next
    uint64_t inside[4]      # the bytes of each load that are not padding
    int count               # of the bytes to store
    bint only_saturates     # the job's
    ivec padding
    ivec evens, odds        # the lanes of those pixels, among two vectors
    ivec weights[SIDE][QUAD]
    ivec whole[QUAD]        # sums, which are stored a row later so that the CPU has other work while it waits for them
    char* target


cdef inline int loads_per_row(int stride) noexcept nogil:
    return SIDE if stride == 1 else 4


cdef inline Py_ssize_t place_of_load(const Descent* d, int i, int stride) noexcept nogil:
    """At stride 2, the first two taps are picked from one pair of vectors, and the third from another."""
    return i * d.across if stride == 1 else i // 2 * 2 * d.across + i % 2 * QUAD_BLOCK


cdef inline uint64_t bytes_between(Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef uint64_t every = <uint64_t>-1
    start, stop = max(start, 0), min(stop, 64)
    return every >> (64 - (stop - start)) << start if start < stop else 0


cdef inline void take_row(Descent* d, ivec* quads, int stride) noexcept nogil:
    cdef const char* x
    cdef ivec bytes[4]
    cdef int i
    if <size_t>d.row < <size_t>d.height:
        x = find_row(&d.x, d.row)
        for i in range(loads_per_row(stride)):
            bytes[i] = iload_bytes_where(x + place_of_load(d, i, stride), d.inside[i], d.padding)
        if stride == 2:
            bytes[2] = ipick(bytes[2], bytes[3], d.evens)
            bytes[0], bytes[1] = ipick(bytes[0], bytes[1], d.evens), ipick(bytes[0], bytes[1], d.odds)
        iunpack_dealt(bytes[0], bytes[1], bytes[2], bytes[2], quads)
    else:
        for i in range(QUAD):
            quads[i] = d.padding
    d.row += 1


cdef inline const DepthwiseBlock* block_of(const Descent* d) noexcept nogil:
    """Return the block in a way that keeps its vectors in memory, since the registers are full."""
    return <const DepthwiseBlock*>afresh(d.block)


cdef inline void store_whole(const Descent* d, const Bounds* bounds, bint only_saturates) noexcept nogil:
    bounds = <const Bounds*>afresh(bounds)
    istore_some_bytes(d.target, dealt_bytes(d.whole, block_of(d).scale, bounds, QUAD, only_saturates), d.count)


cdef inline void finish_row(Descent* d, const Bounds* bounds, const ivec* quads, ivec* sums, ivec* next_sums,
                            Py_ssize_t row) noexcept nogil:
    """Do for a row of Y what finish_pixel does for a pixel."""
    if d.only_saturates: store_whole(d, bounds, True)
    else: store_whole(d, bounds, False)
    d.target = find_row(&d.y, row)
    add_column(d.whole, sums, quads, d.weights[2])
    if next_sums:
        add_column(next_sums, next_sums, quads, d.weights[1])
    add_column(sums, block_of(d).start, quads, d.weights[0])


cdef inline void descend(Descent* d, const Bounds* bounds, Span rows, int stride) noexcept nogil:
    """Compute these rows of one vector. What the first stores for the one before is written over by the second."""
    cdef Py_ssize_t row = rows.start
    cdef ivec quads[QUAD]
    cdef ivec even[QUAD]
    cdef ivec odd[QUAD]
    d.target = find_row(&d.y, row)
    d.whole[0] = d.whole[1] = d.whole[2] = d.whole[3] = d.padding
    take_row(d, quads, stride)
    add_column(even, block_of(d).start, quads, d.weights[0])
    if stride == 1:
        take_row(d, quads, stride)
        add_column(even, even, quads, d.weights[1])
        add_column(odd, block_of(d).start, quads, d.weights[0])
    while row < rows.stop:
        take_row(d, quads, stride)
        if stride == 2:
            add_column(even, even, quads, d.weights[1])
            take_row(d, quads, stride)
            finish_row(d, bounds, quads, even, NULL, row)
        else:
            finish_row(d, bounds, quads, even, odd, row)
            row += 1
            if row == rows.stop:
                break
            take_row(d, quads, stride)
            finish_row(d, bounds, quads, odd, even, row)
        row += 1
    store_whole(d, bounds, False)


cdef inline void descend_all(const Job* job, const Task* task, const DepthwiseBlock* block, int stride) noexcept nogil:
    """Pass a constant stride."""
    cdef const ConvOptions* options = &job.step.options.conv
    cdef Bounds bounds = bounds_of(&options.requantization)
    cdef Py_ssize_t top = task.rows.start * stride - options.window.before[0], width = block.width
    cdef Py_ssize_t start = -options.window.before[1] * width, left = size_of(job, Y, 2) * width, first
    cdef Descent d
    cdef int i
    for i in range(SIDE * QUAD):
        d.weights[i // QUAD][i % QUAD] = iown(block.weights[i])
    d.block, d.only_saturates, d.across, d.height = block, job.only_saturates, width, size_of(job, X, 1)
    d.x, d.y = rows_from(job, task, X, max(top, 0), start), rows_from(job, task, Y, task.rows.start, 0)
    d.padding = padding_bytes(job)
    d.evens = iadd(ilane_numbers(), imul(pixels_of(ilane_numbers(), width // 4), isplat(width // 4)))
    d.odds = iadd(d.evens, isplat(width // 4))
    while left:
        for i in range(loads_per_row(stride)):
            first = start + place_of_load(&d, i, stride)
            d.inside[i] = bytes_between(-first, size_of(job, X, 2) * width - first)
        d.row, d.count = top, min(left, block.fold * width)
        descend(&d, &bounds, task.rows, stride)
        d.x.data, d.y.data = d.x.data + stride * d.count, d.y.data + d.count
        start, left = start + stride * d.count, left - d.count


cdef void descending_depthwise(const Job* job, const Task* task) noexcept nogil:
    cdef ivec weights[SIDE * QUAD]
    cdef DepthwiseBlock block
    block.weights, block.channels.stop = weights, 0
    if not take_next_block(job, task, &block, SIDE): return
    elif job.step.options.conv.window.stride[0] == 1: descend_all(job, task, &block, 1)
    else: descend_all(job, task, &block, 2)


cdef inline bint suits_descending_depthwise(const Job* job) noexcept nogil:
    cdef const Window* window = &job.step.options.conv.window
    cdef Py_ssize_t channels = size_of(job, Y, 3)
    return (WIDE and QUICK_DOTS
            and type_of(job, Y) == T_UINT8
            and window.size[0] == window.size[1] == SIDE
            and window.stride[0] == window.stride[1] <= 2
            and window.dilation[0] == window.dilation[1] == 1
            and channels <= QUAD_BLOCK // 2
            and channels % 4 == 0
            and stride_of(job, X, 2) == stride_of(job, Y, 2) == channels
            and (window.stride[0] == 2 or not job.chained))  # A chain's bands are too low to repay the first two rows.


cdef inline void prepare_descending_depthwise(Job* job) noexcept nogil:
    """Give this kernel to a job that is prepared as an integer depthwise."""
    job.kernel, job.columns.grain = descending_depthwise, QUAD_BLOCK
