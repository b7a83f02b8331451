# Depthwise convolution. Vectors run along the channels; a tile of pixels along a row shares each load.
#
# Padding is skipped, and both paths add their taps in the same order, so they give the same bits. Only a set that is
# IN_ORDER multiplies zeros at the sides, where a branch would cost more. There all tasks of a step take one path.

# needs core: jobs, limits, sizes, steps
# needs kernels/support: lanes, operands, windows
# needs kernels/elementwise: functions
# needs kernels/conv: epilogue, geometry

from libc.math cimport INFINITY

from micrort.engine.simd.simd cimport *


cdef enum:
    MAX_TILE_PIXELS = 8
    MAX_WINDOW_COLUMNS = 7  # for the sliding path; the plain one takes any window
    MAX_WINDOW_ROWS = 16
    TILE_CHANNELS = LANES * (1 + IN_ORDER)
    DEPTHWISE_OVERHEAD = 6  # what starting and storing a sum costs, in taps


cdef struct DepthwiseRow:
    # One output row, or every `dilation`-th pixel of one, which is an undilated row of its own.
    const float* x[MAX_WINDOW_ROWS]  # the input rows that exist
    const float* w                   # at the first of them
    const float* ahead               # the input row that comes next, to fetch meanwhile, or NULL
    const float* bias
    const float* residual
    float* y
    Py_ssize_t rows, width, pixels, before
    Py_ssize_t x_stride, w_stride, residual_stride, y_stride
    Span channels
    float low, high
    float zeros[TILE_CHANNELS]


cdef struct Columns:
    # Of one row of X, under a tile.
    const float* next
    Py_ssize_t stride
    const float* edges[MAX_WINDOW_COLUMNS]  # those at the left and then at the right, which may be zeros instead


cdef inline void load_vecs(vec* values, const float* x, int vecs) noexcept nogil:
    cdef int v
    for v in range(vecs):
        values[v] = vload_now(x + v * LANES)


cdef inline const float* or_zeros(const DepthwiseRow* s, const float* x, bint exists) noexcept nogil:
    """Choose without a branch."""
    return <const float*>afresh(x if exists else s.zeros)


cdef inline const float* next_column(Columns* x, int j, int span, int edge) noexcept nogil:
    """Return the address of a tile's column. They must be asked for in order."""
    cdef const float* column = x.edges[j] if j < edge else x.next if j < span - edge else x.edges[j - span + 2 * edge]
    x.next += x.stride
    return column


cdef inline void add_row_in_order(vec (*acc)[2], vec (*weights)[2], Columns* x, int pixels, int taps, int stride,
                                  int vecs, int skipped) noexcept nogil:
    """Add a row of the window, loading each column two before it is used. With a stride of 1, it can skip some."""
    cdef vec values[2][2]
    cdef int span = (pixels - 1) * stride + taps, stop = span - skipped, n, phase, i, j, k, v
    for j in range(skipped, min(skipped + 2, stop)):
        load_vecs(values[j % 2], next_column(x, j, span, taps // 2), vecs)
    for n in range(skipped, pixels + (taps - 1) // stride - skipped):
        for phase in range(stride):  # With a remainder in place of this loop, GCC spills the sums.
            j = n * stride + phase
            for k in range(taps):
                i = n - k // stride
                if k % stride == phase and 0 <= i < pixels:
                    for v in range(vecs):
                        acc[i][v] = vfma_now(values[j % 2][v], weights[k][v], acc[i][v])
            if j < stop - 2:
                load_vecs(values[j % 2], next_column(x, j + 2, span, taps // 2), vecs)


cdef inline void store_in_order(float* y, Py_ssize_t y_stride, vec (*acc)[2], vec low, vec high, int pixels, int vecs,
                                bint has_high) noexcept nogil:
    cdef int i, v
    for i in range(pixels):
        y = <float*>afresh(y)
        for v in range(vecs):
            acc[i][v] = vclip(acc[i][v], low, high) if has_high else vat_least(acc[i][v], low)
        for v in range(vecs):
            vstore(y + v * LANES, acc[i][v])
        y += y_stride


cdef inline void slide_tile_in_order(const DepthwiseRow* s, Py_ssize_t first, int pixels, int taps, int stride,
                                     bint is_row) noexcept nogil:
    """Compute so many pixels, two vectors wide so that sums don't wait for each other.

    A tile that `is_row` has all the padding that it can have on both sides, and leaves that out.
    """
    cdef vec acc[MAX_TILE_PIXELS][2]
    cdef vec weights[MAX_WINDOW_COLUMNS][2]
    cdef Columns columns
    cdef int span = (pixels - 1) * stride + taps, edge = taps // 2, skipped = edge if is_row else 0
    cdef int vecs = 2 if taps <= 5 else 1, i, j, k, v
    cdef Py_ssize_t origin = -edge if is_row else first * stride - s.before, inside = s.width - origin
    cdef Py_ssize_t x_stride = s.x_stride, w_stride = s.w_stride, y_stride = s.y_stride
    cdef Py_ssize_t c = s.channels.start, stop = s.channels.stop
    cdef const float* const* rows_stop = &s.x[s.rows]
    cdef const float* const* row
    cdef const float* bias = s.bias
    cdef const float* residual = moved(s.residual, first * s.residual_stride)
    cdef float* y = s.y + first * y_stride
    cdef const float* ahead = s.ahead + first * stride * x_stride if s.ahead else y
    cdef vec low = vsplat(s.low), high = vsplat(s.high)
    cdef bint is_plain = taps == 3 and not residual and s.high == INFINITY
    cdef const float* x
    cdef const float* w
    while c < stop:
        c = min(c, stop - vecs * LANES)
        for i in range((pixels * stride * vecs * LANES + PANEL - 1) // PANEL):
            prefetch(ahead + i * PANEL)
        ahead += pixels * stride * vecs * LANES
        load_vecs(acc[0], or_zeros(s, bias + c, bias != NULL), vecs)
        for i in range(1, pixels):
            for v in range(vecs):
                acc[i][v] = acc[0][v]
        w, row = s.w + c, <const float* const*>afresh(s.x)  # or GCC unrolls the loop for as many rows as there may be
        while row < rows_stop:
            x, row = row[0] + (origin + skipped) * x_stride + c, row + 1
            columns.next, columns.stride = x, x_stride
            for j in range(skipped, edge):
                columns.edges[j] = or_zeros(s, x + j * x_stride, origin + j >= 0)
                columns.edges[edge + j] = or_zeros(s, x + (span - edge + j) * x_stride, span - edge + j < inside)
            for k in range(taps):
                load_vecs(weights[k], w, vecs)
                w += w_stride
            add_row_in_order(acc, weights, &columns, pixels, taps, stride, vecs, skipped)
        if is_plain:
            store_in_order(y + c, y_stride, acc, low, high, pixels, vecs, False)
            c += vecs * LANES
            continue
        if residual:
            x = residual + c
            for i in range(pixels):
                for v in range(vecs):
                    acc[i][v] = vadd(acc[i][v], vload(x + v * LANES))
                x = <const float*>afresh(x + s.residual_stride)
        store_in_order(y + c, y_stride, acc, low, high, pixels, vecs, True)
        c += vecs * LANES


cdef inline void slide_tile(const DepthwiseRow* s, Py_ssize_t first, int pixels, int taps, int stride) noexcept nogil:
    """Compute so many pixels. Pass constants for the last three. Only the outer `taps // 2` columns can be padding."""
    cdef vec acc[MAX_TILE_PIXELS]
    cdef vec weights[MAX_WINDOW_COLUMNS]
    cdef int span = (pixels - 1) * stride + taps, lanes = LANES, i, j, k
    cdef Py_ssize_t origin = first * stride - s.before, inside = s.width - origin
    cdef Py_ssize_t x_stride = s.x_stride, w_stride = s.w_stride, y_stride = s.y_stride
    cdef Py_ssize_t c = s.channels.start, stop = s.channels.stop, row
    cdef const float* ahead = moved(s.ahead, first * stride * x_stride)
    cdef const float* x
    cdef const float* w
    cdef float* y
    cdef vec value
    if IN_ORDER:
        slide_tile_in_order(s, first, pixels, taps, stride, False)
        return
    while c < stop:
        if CHEAP_MASKS:
            lanes = min(stop - c, LANES)
        else:
            c = min(c, stop - LANES)
        value = (vload_part(s.bias + c, lanes) if CHEAP_MASKS else vload(s.bias + c)) if s.bias else vsplat(0)
        for i in range(pixels):
            acc[i] = value
        if ahead:
            for i in range((pixels * stride * LANES + PANEL - 1) // PANEL):
                prefetch(ahead + i * PANEL)
            ahead += pixels * stride * LANES
        w = s.w + c
        for row in range(s.rows):
            for k in range(taps):
                weights[k] = vload_part(w, lanes) if CHEAP_MASKS else vload(w)
                w += w_stride
            x = s.x[row] + origin * x_stride + c
            for j in range(span):
                if not (j < taps // 2 and origin + j < 0) and not (j >= span - taps // 2 and j >= inside):
                    value = vload_part(x, lanes) if CHEAP_MASKS else vload(x)
                    for k in range(taps):
                        if k <= j and (j - k) % stride == 0 and (j - k) // stride < pixels:
                            acc[(j - k) // stride] = vfma(value, weights[k], acc[(j - k) // stride])
                x += x_stride
        if s.residual:
            x = s.residual + first * s.residual_stride + c
            for i in range(pixels):
                acc[i] = vadd(acc[i], vload_part(x, lanes) if CHEAP_MASKS else vload(x))
                x += s.residual_stride
        y = s.y + first * y_stride + c
        if s.low != -INFINITY:
            for i in range(pixels):
                acc[i] = vat_least(acc[i], vsplat(s.low))
        if s.high != INFINITY:
            for i in range(pixels):
                acc[i] = vat_most(acc[i], vsplat(s.high))
        for i in range(pixels):
            if CHEAP_MASKS:
                vstore_part(y, acc[i], lanes)
            else:
                vstore(y, acc[i])
            y += y_stride
        c += LANES


cdef inline void slide_row(const DepthwiseRow* s, int taps, int stride) noexcept nogil:
    """Compute a row tile by tile. The last two tiles share what is left, so that neither is short of sums.

    The rarer windows do without tiles of 3, 5 and 6 pixels, which would be over a third of their code. So do all tiles
    that are two vectors wide, which are less short of sums.
    """
    cdef bint has_all = not IN_ORDER and ((taps == 3 and not WIDE) or (taps == 5 and stride == 1))
    cdef bint has_long = not IN_ORDER or taps == 3 or (taps > 1 and stride == 1)
    cdef Py_ssize_t first = 0, left
    cdef int pixels
    while first < s.pixels:
        left = s.pixels - first
        pixels = 8 if left >= 16 else left if left <= 8 else (left + 1) // 2
        if IN_ORDER and has_long and left >= 8 and pixels < 7:
            pixels = 8
        elif not has_all and (pixels < 7 or not has_long):
            pixels = 4 if pixels >= 4 else min(pixels, 2)
        if pixels == 8 and has_long: slide_tile(s, first, 8, taps, stride)
        elif pixels == 7 and has_long: slide_tile(s, first, 7, taps, stride)
        elif pixels == 6 and has_all: slide_tile(s, first, 6, taps, stride)
        elif pixels == 5 and has_all: slide_tile(s, first, 5, taps, stride)
        elif pixels == 4: slide_tile(s, first, 4, taps, stride)
        elif pixels == 3 and has_all: slide_tile(s, first, 3, taps, stride)
        elif pixels == 2: slide_tile(s, first, 2, taps, stride)
        else: slide_tile(s, first, 1, taps, stride)
        first += pixels


cdef inline bint slides_short_row(const DepthwiseRow* s, int taps) noexcept nogil:
    """Compute a row of a small image as one tile, if there is one for it. Much of such a row's windows is padding."""
    if s.pixels != s.width or s.before != taps // 2: return False
    elif taps == 3 and s.pixels == 3: slide_tile_in_order(s, 0, 3, 3, 1, True)
    elif taps == 3 and s.pixels == 5: slide_tile_in_order(s, 0, 5, 3, 1, True)
    elif taps == 3 and s.pixels == 6: slide_tile_in_order(s, 0, 6, 3, 1, True)
    elif taps == 3 and s.pixels == 7: slide_tile_in_order(s, 0, 7, 3, 1, True)
    elif taps == 5 and s.pixels == 7: slide_tile_in_order(s, 0, 7, 5, 1, True)
    else: return False
    return True


cdef void slide(const DepthwiseRow* s, int taps, int stride) noexcept nogil:
    if IN_ORDER and stride == 1 and slides_short_row(s, taps): return
    elif taps == 3 and stride == 1: slide_row(s, 3, 1)
    elif taps == 3: slide_row(s, 3, 2)
    elif taps == 5 and stride == 1: slide_row(s, 5, 1)
    elif taps == 5: slide_row(s, 5, 2)
    elif taps == 7: slide_row(s, 7, 1)
    else: slide_row(s, 1, 1)


cdef bint can_slide(const Job* job, Span channels) noexcept nogil:
    cdef const Window* window = &job.step.options.conv.window
    cdef Py_ssize_t taps = window.size[1], stride = window.stride[1], dilation = window.dilation[1]
    cdef Py_ssize_t after = window_extent(window, 1, size_of(job, Y, 2)) - window.before[1] - size_of(job, X, 2)
    cdef bint has_tile = taps in (1, 3, 5, 7) if stride == 1 else taps in (3, 5) and stride == 2 and dilation == 1
    return (has_tile
            and window.size[0] <= MAX_WINDOW_ROWS
            and (CHEAP_MASKS or channels.stop - channels.start >= TILE_CHANNELS)
            and window.before[1] % dilation == 0
            and max(window.before[1], after) <= taps // 2 * dilation)


cdef DepthwiseRow* sliding_rows(const Job* job, const Task* task, DepthwiseRow* s) noexcept nogil:
    """Fill in what is the same for all rows of a task, and return that, or NULL if they can't slide."""
    if not can_slide(job, task.columns):
        return NULL
    cdef const Window* window = &job.step.options.conv.window
    cdef Py_ssize_t dilation = window.dilation[1]
    s.channels, s.low, s.high, s.bias = task.columns, low_bound(job), high_bound(job), <const float*>task.data[BIAS]
    s.x_stride, s.y_stride = stride_of(job, X, 2) * dilation, stride_of(job, Y, 2) * dilation
    s.residual_stride, s.w_stride = stride_of(job, RESIDUAL, 2) * dilation, size_of(job, Y, 3)
    s.width, s.pixels, s.before = size_of(job, X, 2), size_of(job, Y, 2), window.before[1] // dilation
    if IN_ORDER:
        fill_floats(s.zeros, 0, TILE_CHANNELS)
    return s


cdef void depthwise_sliding(const Job* job, const Task* task, DepthwiseRow* s, Py_ssize_t row, Py_ssize_t top,
                            Span ky) noexcept nogil:
    cdef const Window* window = &job.step.options.conv.window
    cdef Py_ssize_t dilation = window.dilation[1], phase, i
    s.rows, s.w = ky.stop - ky.start, weights_of(job, task) + ky.start * window.size[1] * s.w_stride
    s.y, s.residual, s.ahead = row_of(job, task, Y, row), early_residual(job, task, row), NULL
    cdef const float* sample = <const float*>task.data[X] + task.sample * stride_of(job, X, 0)
    cdef Py_ssize_t down = stride_of(job, X, 1), apart = window.dilation[0]
    for i in range(ky.stop - ky.start):
        s.x[i] = sample + stored_row(job, X, top + (ky.start + i) * apart) * down
    if dilation == 1:
        if s.rows and not job.rings[X].rows:
            s.ahead = s.x[s.rows - 1] + down * window.stride[0]
        slide(s, window.size[1], window.stride[1])
        return
    for phase in range(min(dilation, size_of(job, Y, 2))):
        s.width = ceil_div(size_of(job, X, 2) - phase, dilation)
        s.pixels = ceil_div(size_of(job, Y, 2) - phase, dilation)
        slide(s, window.size[1], window.stride[1])
        for i in range(s.rows):
            s.x[i] += stride_of(job, X, 2)
        s.y += stride_of(job, Y, 2)
        s.residual = moved(s.residual, stride_of(job, RESIDUAL, 2))


cdef inline void plain_tile(const Job* job, const Task* task, Py_ssize_t row, Span ky, Span kx, Py_ssize_t column,
                            Py_ssize_t c, int pixels, int vecs, Py_ssize_t lanes) noexcept nogil:
    """Compute several pixels or several vectors, which all have the taps `ky` × `kx`. A last vector may be short."""
    cdef const Window* window = &job.step.options.conv.window
    cdef vec acc[MAX_TILE_PIXELS]
    cdef Py_ssize_t channels = size_of(job, Y, 3), top = row * window.stride[0] - window.before[0], i, j
    cdef Py_ssize_t x_stride = stride_of(job, X, 2) * window.stride[1], tap = stride_of(job, X, 2) * window.dilation[1]
    cdef Py_ssize_t start = column * x_stride + kx.start * tap - window.before[1] * stride_of(job, X, 2) + c
    cdef const float* x
    cdef const float* w
    cdef vec weight
    cdef int n, v
    for n in range(pixels * vecs):
        acc[n] = load_or_zero(<const float*>task.data[BIAS], c + n % vecs * LANES, lanes)
    for i in range(ky.start, ky.stop):
        x = row_of(job, task, X, top + i * window.dilation[0]) + start
        w = weights_of(job, task) + i * window.size[1] * channels + c
        for j in range(kx.start, kx.stop):
            for v in range(vecs):
                weight = load_some(w + j * channels + v * LANES, lanes)
                for n in range(pixels):
                    acc[n + v] = vfma(load_some(x + n * x_stride + v * LANES, lanes), weight, acc[n + v])
            x += tap
    x = moved(early_residual(job, task, row), column * stride_of(job, RESIDUAL, 2) + c)
    cdef float* y = row_of(job, task, Y, row) + column * stride_of(job, Y, 2) + c
    for n in range(pixels * vecs):
        if x:
            acc[n] = vadd(acc[n], load_some(x + (n * LANES if vecs > 1 else n * stride_of(job, RESIDUAL, 2)), lanes))
        store_some(y + (n * LANES if vecs > 1 else n * stride_of(job, Y, 2)),
                   vclip(acc[n], vsplat(low_bound(job)), vsplat(high_bound(job))), lanes)


cdef outlined depthwise_plain(const Job* job, const Task* task, Py_ssize_t row, Span ky, Span columns) noexcept nogil:
    """Compute part of a row for any window. Pixels that have the same taps go together, and the others one by one."""
    cdef const Window* window = &job.step.options.conv.window
    cdef Py_ssize_t column = columns.start, origin, pixels, c, left
    cdef Span kx, last
    cdef double tile_cycles = <double>conv_taps(job) * (task.columns.stop - task.columns.start)
    while column < columns.stop and not must_stop(task, tile_cycles):
        origin, c, pixels = column * window.stride[1] - window.before[1], task.columns.start, MAX_TILE_PIXELS
        kx = taps_inside(window, 1, origin, size_of(job, X, 2))
        last = taps_inside(window, 1, origin + (pixels - 1) * window.stride[1], size_of(job, X, 2))
        if column + pixels > columns.stop or kx.start != last.start or kx.stop != last.stop:
            pixels = 1
        while c < task.columns.stop:
            left = task.columns.stop - c
            if pixels > 1 and left >= LANES: plain_tile(job, task, row, ky, kx, column, c, MAX_TILE_PIXELS, 1, LANES)
            elif pixels > 1: plain_tile(job, task, row, ky, kx, column, c, MAX_TILE_PIXELS, 1, left)
            elif left < 4 * LANES: plain_tile(job, task, row, ky, kx, column, c, 1, 1, left)
            else:
                plain_tile(job, task, row, ky, kx, column, c, 1, 4, LANES)
                c += 3 * LANES
            c += LANES
        column += pixels


cdef void depthwise_row(const Job* job, const Task* task, Py_ssize_t row, DepthwiseRow* sliding) noexcept nogil:
    cdef const Window* window = &job.step.options.conv.window
    cdef Py_ssize_t top = row * window.stride[0] - window.before[0]
    cdef Span ky = taps_inside(window, 0, top, size_of(job, X, 1))
    if sliding:
        depthwise_sliding(job, task, sliding, row, top, ky)
    else:
        depthwise_plain(job, task, row, ky, Span(0, size_of(job, Y, 2)))


cdef void depthwise(const Job* job, const Task* task) noexcept nogil:
    cdef DepthwiseRow s
    cdef DepthwiseRow* sliding = sliding_rows(job, task, &s)
    cdef Py_ssize_t row
    for row in range(task.rows.start, task.rows.stop):
        depthwise_row(job, task, row, sliding)
        finish(job, task, row, 0, size_of(job, Y, 2), task.columns)


cdef void prepare_depthwise(Job* job) noexcept nogil:
    cdef Py_ssize_t channels = size_of(job, Y, 3), grain = 2 * PANEL
    while IN_ORDER and not is_integer(job) and grain < channels and 0 < channels % grain < TILE_CHANNELS:
        grain += PANEL  # or the last task could be too narrow for a tile
    divide_image(job, grain)
    job.kernel, job.reach = depthwise, conv_reach
    job.cycles = element_count(job, Y) * (conv_taps(job) + DEPTHWISE_OVERHEAD) / (1.5 * LANES)
    job.columns_first = size_of(job, Y, 3) > 2 * size_of(job, Y, 1) * size_of(job, Y, 2)
