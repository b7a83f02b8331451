# The tile of the integer matrix product for Arm's i8mm, which multiplies two pixels by two channels, eight bytes deep.
#
# A plan is the same for every CPU, so each strip first interleaves its panel's quads in pairs, in scratch. The last
# quad of an odd run is paired with zeros. The instruction takes unsigned inputs, which therefore need no offset.

# needs core: jobs, limits, sizes
# needs kernels/gemm: lane_matmul, quads, requantize

from libc.stdint cimport int8_t, int32_t

from micrort.engine.simd.simd cimport *


cdef enum:
    I8MM_VECS = 2 * TILE_VECS  # that hold a panel's weights for a pair of quads, or its sums for a pair of pixels
    PIXEL_PAIRS = MAX_LANE_ROWS // 2
    MIN_I8MM_PIXELS = 12       # fewer don't repay interleaving the weights
    MIN_I8MM_QUADS = 4         # fewer don't repay sorting the sums into rows
    MAX_I8MM_QUADS = 2048      # which bounds the scratch


cdef struct MatrixChannels:
    # Each vector has two channels, for one pixel and again for another.
    ivec start[I8MM_VECS]
    vec scale[I8MM_VECS]


cdef struct MatrixTile:
    ivec sums[PIXEL_PAIRS][I8MM_VECS]
    const char* x[MAX_LANE_ROWS]
    const ivec* w
    const char* ahead


cdef inline ivec twice(ivec a, int half) noexcept nogil:
    return izip_halves(a, a, half)


cdef inline void interleave_pair(const int8_t* w, int quads, ivec* pair, ivec* offsets) noexcept nogil:
    """Interleave two quads, or one and zeros. Add to `offsets` their products with inputs of INPUT_OFFSET."""
    cdef int v
    for v in range(I8MM_VECS):
        pair[v] = izip(quad_weights(w, 0, v // 2), quad_weights(w, 1, v // 2) if quads == 2 else isplat(0), v % 2)
        offsets[v] = imatrix_product(offsets[v], isplat_byte(INPUT_OFFSET), pair[v])


cdef inline void interleave_weights(const IntegerStrip* s, MatrixChannels* channels) noexcept nogil:
    """Interleave the strip's weights, and arrange its starting sums and scales to match."""
    cdef const int8_t* w = s.w
    cdef const int8_t* stop = w + s.quads * QUAD_BYTES
    cdef ivec* y = s.interleaved
    cdef ivec pair[I8MM_VECS]
    cdef ivec offsets[I8MM_VECS]
    cdef Py_ssize_t left
    cdef int v
    for v in range(I8MM_VECS):
        offsets[v] = isplat(0)
    while w < stop:
        left = s.run
        while left > 0:
            if left > 1: interleave_pair(w, 2, pair, offsets)
            else: interleave_pair(w, 1, pair, offsets)
            for v in range(I8MM_VECS):
                y[v] = pair[v]
            w, y, left = w + min(left, 2) * QUAD_BYTES, y + I8MM_VECS, left - 2
    for v in range(I8MM_VECS):
        channels.start[v] = iadd(twice(s.start[v // 2], v % 2), imul(offsets[v], isplat(-1)))
        if s.requantizes:
            istore(<int32_t*>&channels.scale[v], twice(ifrom_bits(s.scale[v // 2]), v % 2))


cdef inline void add_matrices(MatrixTile* t, Py_ssize_t tap, int quads) noexcept nogil:
    """Add the products of one, two or four quads, and move on to the next weights."""
    cdef ivec x[MAX_LANE_ROWS]
    cdef ivec weights[I8MM_VECS]
    cdef ivec pixels
    cdef int pair, r, v
    for r in range(MAX_LANE_ROWS):
        x[r] = iload_some_bytes(t.x[r] + tap, quads * QUAD)
    for pair in range((quads + 1) // 2):
        for v in range(I8MM_VECS):
            weights[v] = t.w[v]
        keep_abreast(weights)
        keep_abreast(weights + TILE_VECS)
        for v in range(I8MM_VECS):
            for r in range(PIXEL_PAIRS):
                pixels = izip_halves(x[2 * r], x[2 * r + 1], pair)
                t.sums[r][v] = imatrix_product(t.sums[r][v], pixels, weights[v])
        t.w += I8MM_VECS


cdef inline void add_matrix_run(MatrixTile* t, Py_ssize_t tap, Py_ssize_t run) noexcept nogil:
    cdef Py_ssize_t stop = tap + (run & -4) * QUAD
    while tap != stop:
        add_matrices(t, tap, 4)
        prefetch(t.ahead)
        t.ahead, tap = t.ahead + QUAD_BYTES, tap + 4 * QUAD
    if run & 2:
        add_matrices(t, tap, 2)
    if run & 1:
        add_matrices(t, tap + (run & 2) * QUAD, 1)


cdef inline void store_matrix_bytes(MatrixTile* t, const vec* scale, Bounds bounds, LaneCursor* at) noexcept nogil:
    """Requantize the sums as they lie. Sorting them into rows then takes a quarter of the work."""
    cdef ivec halves[2]
    cdef int r, i
    for r in range(PIXEL_PAIRS):
        for i in range(2):
            scale_and_round(&t.sums[r][i * TILE_VECS], scale + i * TILE_VECS, &bounds, TILE_VECS)
    for r in range(PIXEL_PAIRS):
        for i in range(2):
            halves[i] = iclip_to_bytes(&t.sums[r][i * TILE_VECS], TILE_VECS, bounds.low_bytes, bounds.high_words)
        for i in range(2):
            istore_some_bytes(at.y, iunzip_words(halves[0], halves[1], i), PANEL)
            at.y += at.y_stride


cdef inline void store_matrix_sums(const MatrixTile* t, LaneCursor* at) noexcept nogil:
    cdef int r, v
    for r in range(MAX_LANE_ROWS):
        for v in range(TILE_VECS):
            istore(<int32_t*>at.y + v * LANES, izip_halves(t.sums[r // 2][2 * v], t.sums[r // 2][2 * v + 1], r % 2))
        at.y += at.y_stride


cdef inline void matrix_tile(const IntegerStrip* s, const MatrixChannels* channels, LaneCursor* at) noexcept nogil:
    cdef Py_ssize_t k = 0
    cdef MatrixTile t
    cdef int r, v
    t.w, t.ahead = s.interleaved, at.ahead
    advance_cursor(at, t.x, MAX_LANE_ROWS)
    for r in range(PIXEL_PAIRS):
        channels = <const MatrixChannels*>afresh(channels)
        for v in range(I8MM_VECS):
            t.sums[r][v] = channels.start[v]
    while True:
        add_matrix_run(&t, at.taps[k] if at.taps else 0, at.run)
        k += at.run
        if k >= at.quads:
            break
    at.ahead = min(t.ahead, at.last_quarter)
    if s.requantizes: store_matrix_bytes(&t, channels.scale, s.bounds, at)
    else: store_matrix_sums(&t, at)


cdef void i8mm_strip(const IntegerStrip* s, Span pixels) noexcept nogil:
    """Compute at least a tile's pixels for a whole panel. The last tile overlaps its neighbour."""
    cdef Py_ssize_t left = pixels.stop - pixels.start
    cdef LaneCursor at = cursor_at(s, pixels.start)
    cdef MatrixChannels channels
    interleave_weights(s, &channels)
    while left > 0:
        if left < MAX_LANE_ROWS:
            at = cursor_at(s, pixels.stop - MAX_LANE_ROWS)
            at.y += (pixels.stop - pixels.start - MAX_LANE_ROWS) * at.y_stride
        matrix_tile(s, &channels, &at)
        left -= MAX_LANE_ROWS


cdef inline bint fills_i8mm(const IntegerStrip* s, Span pixels, int vecs) noexcept nogil:
    return s.interleaved and vecs == TILE_VECS and pixels.stop - pixels.start >= MIN_I8MM_PIXELS


cdef inline void allow_i8mm(Job* job) noexcept nogil:
    """Give a prepared integer product the scratch for this tile, if its depth suits that."""
    if MIN_I8MM_QUADS <= job.depth <= MAX_I8MM_QUADS:
        job.i8mm_scratch = round_up(job.scratch_bytes, ALIGNMENT)
        job.scratch_bytes = job.i8mm_scratch + job.depth * I8MM_VECS * sizeof(ivec)


cdef inline void lend_i8mm_scratch(const Job* job, const Task* task, IntegerStrip* s) noexcept nogil:
    if HAS_I8MM:
        s.interleaved = <ivec*>(task.scratch + job.i8mm_scratch) if job.i8mm_scratch else NULL
