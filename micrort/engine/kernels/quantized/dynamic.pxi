# Dynamic quantization: the range of a tensor, and the product that quantizes its rows by it, a block at a time.

# needs core: elements, jobs, limits, sizes, steps
# needs kernels/support: lanes, operands
# needs kernels/elementwise: apply, functions
# needs kernels/gemm: i8mm, integer_matmul, integer_tiles, quads, tiles

from libc.math cimport NAN, rintf
from libc.stdint cimport int8_t, int32_t, uint8_t

from micrort.engine.simd.simd cimport *


cdef enum:
    MIN_RANGE_PART = 4096  # elements
    MAX_DYNAMIC_ROWS = 256
    MIN_DYNAMIC_ROWS = 32
    # The rows of a dynamic product's BIAS.
    SHIFTS_ROW = 0
    SCALES_ROW = 1
    SUMS_ROW = 2
    ZEROS_ROW = 3


cdef struct Quantization:
    float scale, zero


cdef void find_range(const float* x, Py_ssize_t count, float* y) noexcept nogil:
    cdef vec low[ABREAST]
    cdef vec high[ABREAST]
    cdef vec squares[ABREAST]  # which are NaN only if an element is
    cdef float lanes[2 * LANES]
    cdef Py_ssize_t i = 0
    cdef vec value
    cdef int v
    for v in range(ABREAST):
        low[v] = high[v] = squares[v] = vsplat(0)
    while i + ABREAST * LANES <= count:
        for v in range(ABREAST):
            value = vload(x + i + v * LANES)
            low[v], high[v], squares[v] = vmin(low[v], value), vmax(high[v], value), vfma(value, value, squares[v])
        i += ABREAST * LANES
    for v in range(1, ABREAST):
        low[0], high[0], squares[0] = vmin(low[0], low[v]), vmax(high[0], high[v]), vadd(squares[0], squares[v])
    while i < count:
        value = load_some(x + i, count - i)
        low[0], high[0], squares[0] = vmin(low[0], value), vmax(high[0], value), vfma(value, value, squares[0])
        i += LANES
    vstore(lanes, low[0])
    vstore(lanes + LANES, high[0])
    y[0] = y[1] = 0
    for v in range(LANES):
        y[0], y[1] = min(y[0], lanes[v]), max(y[1], lanes[LANES + v])
    if not vsum(squares[0]) >= 0:
        y[0] = y[1] = NAN


cdef void find_ranges(const Job* job, const Task* task) noexcept nogil:
    cdef Py_ssize_t count = size_of(job, X, 0), part, first
    cdef Py_ssize_t share = max(count // job.rows.extent + 1, MIN_RANGE_PART)
    cdef float* y
    for part in range(task.rows.start, task.rows.stop):
        y = <float*>task.data[Y] + part * stride_of(job, Y, 0)
        y[0] = y[1] = 0
        if part <= count // share:
            first = part * share
            find_range(<const float*>task.data[X] + first, min(share, count - first), y)


cdef void prepare_range(Job* job) noexcept nogil:
    job.kernel, job.rows.extent, job.cycles = find_ranges, size_of(job, Y, 0), element_count(job, X) / LANES


cdef inline Quantization spanning(float low, float high) noexcept nogil:
    cdef float scale = (high - low) / 255 if low < high else 1
    cdef float zero = rintf(-low / scale)
    return Quantization(scale, min(zero, 255) if zero > 0 else 0)


cdef Quantization quantization_for(const Job* job, const Task* task) noexcept nogil:
    cdef const float* bounds
    cdef float low = 0, high = 0
    cdef Py_ssize_t part
    for part in range(size_of(job, RANGES, 0)):
        bounds = <const float*>task.data[RANGES] + part * stride_of(job, RANGES, 0)
        if bounds[0] != bounds[0]:
            return Quantization(1, 0)
        low, high = min(low, bounds[0]), max(high, bounds[1])
    return spanning(low, high)


cdef int32_t quantize_row(const float* x, Py_ssize_t depth, Quantization by, uint8_t* y, bint sums) noexcept nogil:
    """Quantize whole vectors, padded with zeros. If asked, return the sum of the values less their zero point."""
    cdef int32_t lanes[LANES]
    cdef ivec first, second, total = isplat(0)
    cdef Py_ssize_t k = 0
    cdef int v
    while k + 2 * LANES <= depth:
        first = ifrom_floats(unary(F_QUANTIZE, vload(x + k), by.scale, by.zero))
        second = ifrom_floats(unary(F_QUANTIZE, vload(x + k + LANES), by.scale, by.zero))
        istore_byte_pair(y + k, first, second)
        total, k = iadd(total, iadd(first, second)), k + 2 * LANES
    while k < depth:
        first = ifrom_floats(unary(F_QUANTIZE, load_some(x + k, depth - k), by.scale, by.zero))
        istore_bytes(y + k, first)
        total, k = iadd(total, first), k + LANES
    if not sums:
        return 0
    istore(lanes, total)
    for v in range(1, LANES):
        lanes[0] += lanes[v]
    return lanes[0] - <int32_t>by.zero * k


cdef inline vec channel_row(const Job* job, const Task* task, int row, Py_ssize_t c) noexcept nogil:
    return vload(<const float*>task.data[BIAS] + row * stride_of(job, BIAS, 0) + c)


cdef inline void store_dequantized(const Job* job, const Task* task, const int32_t* sums, Py_ssize_t stride,
                                   const int32_t* row_sums, float x_scale, Span rows, Py_ssize_t c) noexcept nogil:
    """Store one vector of channels."""
    cdef Py_ssize_t y_stride = stride_of(job, Y, 0), residual_stride = stride_of(job, RESIDUAL, 0), row
    cdef Py_ssize_t lanes = task.columns.stop - c
    cdef float* y = <float*>task.data[Y] + rows.start * y_stride + c
    cdef const float* residual = moved(<const float*>task.data[RESIDUAL], rows.start * residual_stride + c)
    cdef vec scale = vmul(vsplat(x_scale), channel_row(job, task, SCALES_ROW, c)), value
    cdef vec shift = channel_row(job, task, SHIFTS_ROW, c)
    cdef ivec zeros = imul(ifrom_floats(channel_row(job, task, ZEROS_ROW, c)), isplat(-1)), total
    for row in range(rows.stop - rows.start):
        total = iload(sums + row * stride)
        if row_sums:
            total = iadd(total, imul(zeros, isplat(row_sums[row])))
        value = vadd(vmul(vfrom_ints(total), scale), shift)
        if residual:
            value = vadd(value, load_some(residual + row * residual_stride, lanes))
        store_some(y + row * y_stride, value, lanes)


cdef void dynamic_strip(const Job* job, const Task* part, const IntegerStrip* s, const int32_t* row_sums, float x_scale,
                        Py_ssize_t c, int vecs) noexcept nogil:
    """Compute a strip a few rows at a time, so that their stores complete while the next are multiplied."""
    cdef Span rows = Span(0, 0)
    cdef int v
    while rows.stop < s.pixels.count:
        rows = Span(rows.stop, min(rows.stop + buffered_pixels(s), s.pixels.count))
        integer_strip(s, rows, vecs)
        for v in range(vecs):
            store_dequantized(job, part, <const int32_t*>s.y + v * LANES, vecs * LANES,
                              row_sums + rows.start if row_sums else NULL, x_scale,
                              Span(part.rows.start + rows.start, part.rows.start + rows.stop), c + v * LANES)


cdef void activate_rows(const Job* job, const Task* task) noexcept nogil:
    cdef float* y = <float*>task.data[Y] + task.rows.start * stride_of(job, Y, 0) + task.columns.start
    cdef Rows rows = Rows(y, y, y, task.rows.stop - task.rows.start, task.columns.stop - task.columns.start,
                          stride_of(job, Y, 0))
    if job.step.options.dynamic.activation.function != F_IDENTITY:
        apply(&job.step.options.dynamic.activation, &rows)


cdef inline Py_ssize_t quantized_row_bytes(const Job* job) noexcept nogil:
    """Return an odd number of cache lines, so that rows don't crowd into a few of the cache's sets."""
    return (ceil_div(size_of(job, X, 1), ALIGNMENT) | 1) * ALIGNMENT


cdef void multiply_dynamic(const Job* job, const Task* task) noexcept nogil:
    cdef const DynamicOptions* options = &job.step.options.dynamic
    cdef Quantization by = quantization_for(job, task)
    cdef int32_t* sums = <int32_t*>task.scratch
    cdef int32_t* row_sums = sums + MAX_BUFFERED_SUMS
    cdef uint8_t* bytes = <uint8_t*>(row_sums + job.block_rows)
    cdef Pixels pixels = Pixels(<const char*>bytes, quantized_row_bytes(job), 1, NULL, NULL, 0, 0, 0, NULL, 0, False)
    cdef Py_ssize_t block = round_up(even_share(task.rows.stop - task.rows.start, job.block_rows), MAX_TILE_ROWS)
    cdef Py_ssize_t row, c
    cdef Task part = task[0]
    cdef IntegerStrip s
    cdef int vecs, v
    s.pixels, s.scratch, s.quads = &pixels, <char*>bytes + job.block_rows * pixels.stride, job.depth
    s.panel_stride, s.y, s.requantizes, s.has_pairs = job.depth * QUAD_BYTES, <char*>sums, False, False
    s.amx_quads, s.amx = job.amx_quads, task.worker.amx
    lend_i8mm_scratch(job, task, &s)
    part.rows.stop = task.rows.start
    while part.rows.stop < task.rows.stop:
        part.rows = Span(part.rows.stop, min(part.rows.stop + block, task.rows.stop))
        pixels.count = part.rows.stop - part.rows.start
        for row in range(pixels.count):
            row_sums[row] = quantize_row(<const float*>task.data[X] + (part.rows.start + row) * stride_of(job, X, 0),
                                         size_of(job, X, 1), by, bytes + row * pixels.stride, options.has_weight_zeros)
        if SATURATES and not options.has_small_weights:
            widen_pixels(&pixels, pixels.stride, s.scratch + quad_list_bytes(job.depth))
        c = task.columns.start
        while c < task.columns.stop:
            if must_stop(task, <double>pixels.count * job.depth * STRIP_VECS):
                return
            vecs = min(ceil_div(task.columns.stop - c, LANES), STRIP_VECS)
            start_strip(&s, <const int8_t*>task.data[W] + c // PANEL * s.panel_stride, vecs, c == task.columns.start)
            s.y_stride = vecs * sizeof(ivec)
            if SATURATES and options.has_small_weights:
                s.small, s.large.stop = QuadList(s.large.taps, s.large.taps + s.quads, s.w), s.large.taps
            for v in range(vecs):
                s.start[v] = imul(ifrom_floats(channel_row(job, task, SUMS_ROW, c + v * LANES)),
                                  isplat(INPUT_OFFSET - <int32_t>by.zero))
            dynamic_strip(job, &part, &s, row_sums if options.has_weight_zeros else NULL, by.scale, c, vecs)
            c += vecs * LANES
        job.delegate(job, &part)


cdef void prepare_dynamic_matmul(Job* job) noexcept nogil:
    """Prepare the product. It reaches its activation through the job, so that dot.pyx needs no copy of those."""
    cdef Py_ssize_t row_bytes = quantized_row_bytes(job), rows = size_of(job, Y, 0)
    job.kernel, job.delegate, job.stops_itself = multiply_dynamic, activate_rows, True
    job.rows.extent, job.rows.grain = rows, MAX_TILE_ROWS
    job.columns.extent, job.columns.grain = size_of(job, Y, 1), TILE_VECS * LANES
    job.depth = ceil_div(size_of(job, X, 1), QUAD)
    job.block_rows = round_up(min(within(L2_BYTES // 4 // row_bytes, MIN_DYNAMIC_ROWS, MAX_DYNAMIC_ROWS), rows), PANEL)
    job.cycles = element_count(job, Y) * job.depth / LANES + size_of(job, W, 0) / 6.0
    job.columns_first = job.coarse = size_of(job, Y, 1) > 4.0 * rows
    job.scratch_bytes = (MAX_BUFFERED_SUMS * sizeof(int32_t) + job.block_rows * (row_bytes + sizeof(int32_t))
                         + quad_list_bytes(job.depth) + (2 * job.block_rows * row_bytes if SATURATES else 0))
