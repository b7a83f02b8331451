# The integer matrix product on AMX, whose one instruction multiplies 16 pixels by up to 16 quads of a packed panel.
#
# A block is two registers of pixels by two panels. Its sums are stored from vectors while the next is multiplied.
# A register's rows are evenly spaced in memory, so a convolution loads them straight from its input, a step for each
# piece of a row of the window. Where they run on from one row of the image to the next, those in between are wasted.

# needs core: jobs, limits, sizes
# needs kernels/gemm: quads, requantize, tiles

from libc.stdint cimport int8_t, int32_t, uint8_t, uint32_t

from micrort.engine.port.amx cimport *
from micrort.engine.simd.simd cimport *


cdef enum:
    AMX_PIXELS = 32
    ALL_AMX_ROWS = 0xFFFF
    MIN_AMX_QUADS = 16  # with fewer, storing the sums takes most of the time


cdef struct AmxPixels:
    # What one register holds.
    const char* x
    uint32_t wanted  # a bit for each row that is a pixel to compute


cdef struct Backlog:
    # The rows of a block's sums that are still to be stored.
    const ivec* sums
    uint32_t wanted
    char* y
    int first_vec, vecs


cdef struct AmxStrip:
    const IntegerStrip* strip
    const ivec* last_weights  # [vecs][AMX_ROWS] for a last step that overlaps the one before, or NULL
    const char* ahead
    int lines_ahead           # that each step fetches of each panel
    int rows_behind           # that each step stores
    bint streams              # the weights, which are too many to stay in L1 beside the pixels
    Backlog backlog


cdef inline bint fills_amx(const Pixels* pixels) noexcept nogil:
    """Return whether any of the pixels can be put in a register that lies between the first and the last."""
    if pixels.count < AMX_ROWS:
        return False
    return not pixels.offsets or pixels.offsets[pixels.count - 1] >= AMX_ROWS * pixels.stride


cdef inline AmxPixels take_pixels(const Pixels* pixels, Span* left) noexcept nogil:
    """Take as many pixels as a register can hold, and place it so that no row lies beyond the last of all."""
    if left.start == left.stop:
        return AmxPixels(NULL, 0)
    cdef Py_ssize_t stride = pixels.stride, span = (AMX_ROWS - 1) * stride, start = pixel_offset(pixels, left.start)
    cdef uint32_t wanted = 0
    cdef int row
    if left.start + AMX_ROWS <= left.stop and pixel_offset(pixels, left.start + AMX_ROWS - 1) == start + span:
        left.start += AMX_ROWS
        return AmxPixels(pixels.x + start, ALL_AMX_ROWS)
    while start + span > pixel_offset(pixels, pixels.count - 1):
        start -= stride
    for row in range(AMX_ROWS):
        if left.start < left.stop and pixel_offset(pixels, left.start) == start + row * stride:
            left.start, wanted = left.start + 1, wanted | 1U << row
    return AmxPixels(pixels.x + start, wanted)


cdef inline void store_rows(Backlog* backlog, const IntegerStrip* s, int most, int vecs,
                            bint requantizes) noexcept nogil:
    """Store some of the backlog. Pass constants for the last two."""
    cdef Bounds bounds = s.bounds
    cdef Py_ssize_t y_stride = s.y_stride
    cdef int channels = min(s.channels - backlog.first_vec * LANES, vecs * LANES), v
    cdef uint32_t wanted = backlog.wanted
    cdef const ivec* sums = backlog.sums
    cdef const ivec* row
    cdef char* y = backlog.y
    cdef vec scale[2]
    for v in range(vecs):
        scale[v] = s.scale[backlog.first_vec + v]
    while wanted and most:
        row = sums + 2 * lowest_bit(wanted)
        if requantizes:
            store_requantized(<uint8_t*>y, row, scale, &bounds, vecs, channels)
        for v in range(0 if requantizes else vecs):
            istore(<int32_t*>y + v * LANES, row[v])
        wanted, y, most = wanted & (wanted - 1), y + y_stride, most - 1
    backlog.wanted, backlog.y = wanted, y


cdef inline void store_backlog(Backlog* backlog, const IntegerStrip* s, int most) noexcept nogil:
    if not backlog.wanted: return
    elif not s.requantizes and backlog.vecs == 1: store_rows(backlog, s, most, 1, False)
    elif not s.requantizes: store_rows(backlog, s, most, 2, False)
    elif backlog.vecs == 1: store_rows(backlog, s, most, 1, True)
    else: store_rows(backlog, s, most, 2, True)


cdef inline void fetch_ahead(AmxStrip* a) noexcept nogil:
    """Fetch a step's share of the next strip's weights. From several panels at once, they come twice as fast."""
    cdef int line, panel
    for line in range(a.lines_ahead):
        for panel in range(TILE_VECS):
            prefetch(a.ahead + panel * a.strip.panel_stride)
        a.ahead += QUAD_BYTES


cdef inline void multiply_block(AmxStrip* a, const char* upper, const char* lower, int first_vec,
                                bint is_wide) noexcept nogil:
    """Leave a block's sums in the registers. It may lack its lower pixels, or its second panel."""
    cdef const IntegerStrip* s = a.strip
    cdef const int32_t* taps = s.pixels.taps
    cdef Py_ssize_t stride = s.pixels.stride, across = s.panel_stride, k = 0, tap
    cdef const int8_t* w = s.w + first_vec * s.panel_stride
    cdef int step = s.amx_quads
    amx_load(UPPER_LEFT, &s.start[first_vec], 0)
    if is_wide: amx_load(UPPER_RIGHT, &s.start[first_vec + 1], 0)
    if lower: amx_load(LOWER_LEFT, &s.start[first_vec], 0)
    if lower and is_wide: amx_load(LOWER_RIGHT, &s.start[first_vec + 1], 0)
    while k < s.quads:
        if k + step > s.quads:
            k, w, across = s.quads - step, <const int8_t*>(a.last_weights + first_vec * AMX_ROWS), step * QUAD_BYTES
        tap = taps[k] if taps else k * QUAD
        amx_load(UPPER_PIXELS, upper + tap, stride)
        amx_load_or_stream(LEFT_WEIGHTS, w, QUAD_BYTES, a.streams)
        amx_dot(UPPER_LEFT, UPPER_PIXELS, LEFT_WEIGHTS)
        if is_wide:
            amx_load_or_stream(RIGHT_WEIGHTS, w + across, QUAD_BYTES, a.streams)
            amx_dot(UPPER_RIGHT, UPPER_PIXELS, RIGHT_WEIGHTS)
        if lower:
            amx_load(LOWER_PIXELS, lower + tap, stride)
            amx_dot(LOWER_LEFT, LOWER_PIXELS, LEFT_WEIGHTS)
        if lower and is_wide:
            amx_dot(LOWER_RIGHT, LOWER_PIXELS, RIGHT_WEIGHTS)
        k, w = k + step, w + step * QUAD_BYTES
        fetch_ahead(a)
        store_backlog(&a.backlog, s, a.rows_behind)


cdef inline void copy_last_weights(const IntegerStrip* s, int vecs, ivec* y) noexcept nogil:
    """Copy the last quads of each panel, with zeros for those that the step before has taken."""
    cdef int taken = round_up(s.quads, AMX_ROWS) - s.quads, v, k
    cdef const int8_t* w
    for v in range(vecs):
        w = s.w + (v + 1) * s.panel_stride - AMX_ROWS * QUAD_BYTES
        for k in range(AMX_ROWS):
            y[v * AMX_ROWS + k] = isplat(0) if k < taken else iload_weights(w + k * QUAD_BYTES)


cdef void amx_strip(const IntegerStrip* s, Span pixels, int vecs) noexcept nogil:
    """Compute these pixels of a strip, all of whose pixels `fills_amx`."""
    cdef ivec sums[AMX_PIXELS * 2]
    cdef ivec last_weights[TILE_VECS * AMX_ROWS]
    cdef uint32_t blocks = ceil_div(s.pixels.count, AMX_PIXELS), steps = (<uint32_t>s.quads - 1) // s.amx_quads + 1
    cdef int first_vec = 0
    cdef AmxPixels upper, lower
    cdef AmxStrip a
    cdef Span left
    cdef char* y
    cdef bint is_wide
    a.strip, a.last_weights, a.backlog.wanted = s, last_weights, 0
    a.lines_ahead, a.rows_behind = (s.amx_quads - 1) // (2 * blocks) + 1, (AMX_PIXELS - 1) // steps + 1
    a.ahead = s.ahead + pixels.start // AMX_PIXELS * 2 * steps * a.lines_ahead * QUAD_BYTES
    a.streams = 2 * s.panel_stride > L1_BYTES
    if steps * s.amx_quads > s.quads:
        copy_last_weights(s, vecs, last_weights)
    borrow_amx(s.amx, s.amx_quads)
    while first_vec < vecs:
        left, is_wide = pixels, first_vec + 1 < vecs
        while left.start < left.stop:
            y = s.y + (left.start - pixels.start) * s.y_stride + first_vec * (LANES if s.requantizes else sizeof(ivec))
            upper = take_pixels(s.pixels, &left)
            lower = take_pixels(s.pixels, &left)
            multiply_block(&a, upper.x, lower.x, first_vec, is_wide)
            amx_store(UPPER_LEFT, sums, 2 * sizeof(ivec))
            if is_wide: amx_store(UPPER_RIGHT, sums + 1, 2 * sizeof(ivec))
            if lower.x: amx_store(LOWER_LEFT, sums + 2 * AMX_ROWS, 2 * sizeof(ivec))
            if lower.x and is_wide: amx_store(LOWER_RIGHT, sums + 2 * AMX_ROWS + 1, 2 * sizeof(ivec))
            a.backlog = Backlog(&sums[0], upper.wanted | lower.wanted << AMX_ROWS, y, first_vec, 1 + is_wide)
        first_vec += 2
    store_backlog(&a.backlog, s, s.pixels.count)  # With a constant, the compiler would copy the loop that often.
