# The tiles that slide along one row of a depthwise convolution. Their pixels share each load.

# needs core: jobs, limits
# needs kernels/support: operands
# needs kernels/elementwise: functions

from libc.math cimport INFINITY

from micrort.engine.simd.simd cimport *


cdef enum:
    MAX_TILE_PIXELS = 8
    MAX_WINDOW_COLUMNS = 7  # for the sliding path; the plain one takes any window
    MAX_WINDOW_ROWS = 16
    TILE_CHANNELS = LANES * (1 + IN_ORDER)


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
    cdef const float* const* x_rows = &s.x[0]
    cdef const float* x
    cdef const float* w
    cdef float* y
    cdef vec value
    if IN_ORDER:
        slide_tile_in_order(s, first, pixels, taps, stride, False)
        return
    if taps == 1:  # or GCC unrolls the loop for as many rows as there may be
        x_rows = <const float* const*>afresh(x_rows)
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
            x = x_rows[row] + origin * x_stride + c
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
