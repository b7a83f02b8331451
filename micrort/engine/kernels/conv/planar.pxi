# Convolution of a picture into a few channels, on CPUs whose vectors those would not fill.
#
# Vectors run along the pixels of a row, and are transposed to channels-last as they are stored. Scratch holds a table
# of the taps in one row of the window, and a ring of input rows with a padded plane for each channel. For a stride of
# two a row is split into its even and odd pixels, by way of one more row at the start.

# needs core: elements, jobs, limits, sizes, steps
# needs kernels/support: lanes, operands, windows
# needs kernels/movement: copy
# needs kernels/elementwise: functions
# needs kernels/conv: epilogue, geometry

from libc.stdint cimport int32_t, uint32_t
from libc.string cimport memcpy

from micrort.engine.simd.simd cimport *


cdef enum:
    PLANAR_OUTPUTS = 4 + 20 * WIDE
    PLANAR_TAPS = 16  # each way
    PLANAR_VECS = 3
    PLANAR_GROUP = 4 + 4 * WIDE  # output channels
    PLANAR_OVERHEAD = 8  # what transposing and storing a sum costs, in steps of the depth


cdef struct RowsAhead:
    # The input rows that come next, to fetch meanwhile.
    const float* x
    Py_ssize_t planes, apart
    Py_ssize_t step  # the floats of each plane, for a pixel of Y


cdef struct PlanarRow:
    const float* x[PLANAR_TAPS]  # the input rows that exist
    const int32_t* taps
    Py_ssize_t rows, depth       # the latter of one row
    const float* w               # at the first of them, and the first channel of a group
    const float* bias
    float* y
    Py_ssize_t y_stride, pixels
    int channels
    float low, high
    RowsAhead ahead


cdef inline RowsAhead rows_ahead(const Job* job, const Task* task, Py_ssize_t row) noexcept nogil:
    """Return the rows of X, from this one on, that the next row of Y adds to those of the last."""
    cdef const Window* window = &job.step.options.conv.window
    cdef Py_ssize_t planes = size_of(job, X, 3) if stride_of(job, X, 2) == 1 else 1
    return RowsAhead(row_of(job, task, X, row), planes, stride_of(job, X, 3),
                     min(window.stride[0], window.size[0]) * window.stride[1] * stride_of(job, X, 2))


cdef inline void fetch_rows(const RowsAhead* ahead, Py_ssize_t first, Py_ssize_t pixels) noexcept nogil:
    """Fetch the share of so many pixels of Y."""
    cdef Py_ssize_t plane, i
    for plane in range(ahead.planes):
        for i in range(ceil_div(pixels * ahead.step, PANEL)):
            prefetch_to_l1(ahead.x + plane * ahead.apart + first * ahead.step + i * PANEL)


cdef inline void store_transposed(const PlanarRow* p, vec* planes, float* y) noexcept nogil:
    """Store channels-last a vector of pixels for each channel. Three rounds of zips leave two pixels in each."""
    cdef vec zipped[PLANAR_GROUP]
    cdef Py_ssize_t y_stride = p.y_stride
    cdef int channels = p.channels, turn, i
    for turn in range(3):
        for i in range(PLANAR_GROUP // 2):
            zipped[2 * i] = vzip_low(planes[i], planes[i + PLANAR_GROUP // 2])
            zipped[2 * i + 1] = vzip_high(planes[i], planes[i + PLANAR_GROUP // 2])
        for i in range(PLANAR_GROUP):
            planes[i] = zipped[i]
    for i in range(PLANAR_GROUP):
        vstore_halves(y, y + y_stride, planes[i], channels)
        y += 2 * y_stride


cdef inline void store_by_fours(const PlanarRow* p, const vec* planes, float* y) noexcept nogil:
    """Do the same on AVX2, where a partial store is slow. Fewer than four channels go through a buffer."""
    cdef float buffer[PLANAR_GROUP * LANES]
    cdef bint is_whole = p.channels == PLANAR_GROUP
    vstore_fours(y if is_whole else &buffer[0], p.y_stride if is_whole else PLANAR_GROUP, planes)
    if not is_whole:
        store_few_channels(buffer, y, p.y_stride, p.channels)


cdef outlined store_few_channels(const float* x, float* y, Py_ssize_t y_stride, int channels) noexcept nogil:
    cdef Py_ssize_t pixel
    if channels & 2:
        for pixel in range(LANES):
            memcpy(y + pixel * y_stride, x + pixel * PLANAR_GROUP, 2 * sizeof(float))
    if channels & 1:
        for pixel in range(LANES):
            y[pixel * y_stride + channels - 1] = x[pixel * PLANAR_GROUP + channels - 1]


cdef inline void planar_tile(const PlanarRow* p, Py_ssize_t first, int vecs, int group) noexcept nogil:
    """Compute one tile. Pass constants for the last two. At the row's end, the last vector overlaps its neighbour."""
    cdef vec acc[PLANAR_VECS][PLANAR_GROUP]
    cdef vec pixels[PLANAR_VECS]
    cdef Py_ssize_t last = min((vecs - 1) * LANES, p.pixels - LANES - first), row, k
    cdef const float* w = p.w
    cdef const float* x
    cdef float* y
    cdef int v, n
    for n in range(PLANAR_GROUP):
        for v in range(vecs):
            acc[v][n] = vsplat(p.bias[n] if n < group else 0)
    for row in range(p.rows):
        for k in range(p.depth):
            x = p.x[row] + first + p.taps[k]
            for v in range(vecs):
                pixels[v] = vload(x + (last if v == vecs - 1 else v * LANES))
            for n in range(group):
                for v in range(vecs):
                    acc[v][n] = vaccumulate(pixels[v], vsplat(w[n]), acc[v][n])
            w += PANEL
    p = <const PlanarRow*>afresh(p)
    for v in range(vecs):
        for n in range(group):
            acc[v][n] = vclip(acc[v][n], vsplat(p.low), vsplat(p.high))
        y = p.y + (first + (last if v == vecs - 1 else v * LANES)) * p.y_stride
        if WIDE: store_transposed(p, acc[v], y)
        else: store_by_fours(p, acc[v], y)


cdef inline void planar_tiles(const PlanarRow* p, int group) noexcept nogil:
    cdef Py_ssize_t first = 0, left
    cdef int vecs
    while first < p.pixels:
        left = ceil_div(p.pixels - first, LANES)
        vecs = 2 if left == 4 else min(left, PLANAR_VECS)
        fetch_rows(&p.ahead, first, vecs * LANES)
        if vecs == 3: planar_tile(p, first, 3, group)
        elif vecs == 2: planar_tile(p, first, 2, group)
        else: planar_tile(p, first, 1, group)
        first += vecs * LANES


cdef inline Py_ssize_t plane_pitch(const Job* job) noexcept nogil:
    """Return the floats in a row of one plane, or in its even or odd pixels if they are split."""
    cdef const Window* window = &job.step.options.conv.window
    return round_up(ceil_div(window_extent(window, 1, size_of(job, Y, 2)), window.stride[1]), LANES)


cdef inline Py_ssize_t planar_row_floats(const Job* job) noexcept nogil:
    return size_of(job, X, 3) * job.step.options.conv.window.stride[1] * plane_pitch(job)


cdef void stage_planes(const Job* job, const Task* task, Py_ssize_t row, float* spare, float* y) noexcept nogil:
    """Copy a row of X into planes in scratch. The padding is zero already, and stays so."""
    cdef const Window* window = &job.step.options.conv.window
    cdef Py_ssize_t channels = size_of(job, X, 3), width = job.block_columns * window.stride[1]
    cdef Py_ssize_t count = min(size_of(job, X, 2), width - window.before[1])
    cdef float* planes = spare if window.stride[1] == 2 else y
    copy_grid(Grid(pixel_of(job, task, X, row, 0, 0), stride_of(job, X, 3), stride_of(job, X, 2)),
              Grid(<char*>(planes + window.before[1]), width, 1), channels, count)
    if window.stride[1] == 2:
        unzip_floats(planes, y, channels * job.block_columns, 2)
        unzip_floats(planes + 1, y + channels * job.block_columns, channels * job.block_columns, 2)


cdef void convolve_planar_row(const Job* job, const Task* task, PlanarRow* p, Py_ssize_t row,
                              const float* w) noexcept nogil:
    cdef Py_ssize_t c = task.columns.start
    cdef float bias[LANES]
    cdef float* y = row_of(job, task, Y, row)
    while c < task.columns.stop:
        p.channels = min(task.columns.stop - c, PLANAR_GROUP)
        vstore(bias, load_or_zero(<const float*>task.data[BIAS], c, p.channels))
        p.w, p.bias, p.y = w + c // PANEL * job.depth * PANEL + c % PANEL, bias, y + c
        if p.channels > PLANAR_GROUP // 2:
            planar_tiles(p, PLANAR_GROUP)
        else:
            planar_tiles(p, PLANAR_GROUP // 2)
        c, p.ahead.planes = c + PLANAR_GROUP, 0
    finish(job, task, row, 0, p.pixels, task.columns)


cdef void convolve_planar(const Job* job, const Task* task) noexcept nogil:
    cdef const Window* window = &job.step.options.conv.window
    cdef Py_ssize_t channels = size_of(job, X, 3), row_floats = planar_row_floats(job), across = window.stride[1]
    cdef Py_ssize_t staged = 0, row, top, kx, c, i
    cdef int32_t* taps = <int32_t*>task.scratch
    cdef float* spare = <float*>task.scratch + PLANAR_TAPS * MAX_PLANAR_CHANNELS
    cdef float* slot
    cdef PlanarRow p
    cdef Span ky
    p.taps, p.depth, p.y_stride, p.pixels = taps, window.size[1] * channels, stride_of(job, Y, 2), size_of(job, Y, 2)
    p.low, p.high = low_bound(job), high_bound(job)
    for kx in range(window.size[1]):
        for c in range(channels):
            taps[kx * channels + c] = (kx % across * channels + c) * job.block_columns + kx // across
    fill_floats(spare, 0, (1 + (window.size[0] if across == 1 else 0)) * row_floats)
    for row in range(task.rows.start, task.rows.stop):
        top = row * window.stride[0] - window.before[0]
        ky = taps_inside(window, 0, top, size_of(job, X, 1))
        for i in range(top + ky.start, top + ky.stop):
            p.x[i - top - ky.start] = slot = spare + (1 + <uint32_t>i % <uint32_t>window.size[0]) * row_floats
            if i >= staged:
                stage_planes(job, task, i, spare, slot)
                staged = i + 1
        p.ahead, p.rows = rows_ahead(job, task, staged), ky.stop - ky.start
        convolve_planar_row(job, task, &p, row, weights_of(job, task) + ky.start * p.depth * PANEL)


cdef bint suits_planar(const Job* job) noexcept nogil:
    cdef const ConvOptions* options = &job.step.options.conv
    cdef const Window* window = &options.window
    return (options.layout == L_PANELS
            and type_of(job, W) == T_FLOAT32
            and options.groups == 1
            and (options.residual_last or not has(job, RESIDUAL))
            and 0 < size_of(job, X, 3) <= MAX_PLANAR_CHANNELS
            and size_of(job, Y, 3) <= PLANAR_OUTPUTS
            and 0 < stride_of(job, X, 2) <= 3
            and LANES <= size_of(job, Y, 2) <= size_of(job, X, 2) + PLANAR_TAPS
            and max(window.size[0], window.size[1]) <= PLANAR_TAPS
            and 0 <= window.before[1] < window.size[1]
            and window.dilation[0] == window.dilation[1] == 1
            and window.stride[1] <= 2
            and size_of(job, X, 2) > 0)


cdef void prepare_planar(Job* job) noexcept nogil:
    divide_image(job, size_of(job, Y, 3))
    job.kernel, job.reach = convolve_planar, conv_reach
    job.depth, job.block_columns = conv_depth(job), plane_pitch(job)
    job.cycles = element_count(job, Y) * (job.depth + PLANAR_OVERHEAD) / (2 * LANES)
    job.scratch_bytes = sizeof(float) * (PLANAR_TAPS * MAX_PLANAR_CHANNELS
                                         + (1 + job.step.options.conv.window.size[0]) * planar_row_floats(job))
