# The integer matrix product of a lean build. Its dot products run along the depth, so that a sum is one register.
#
# A few pixels at a time are staged in scratch, in the form that the CPU multiplies, and then meet all the weights.

# needs core: elements, jobs, limits, sizes, steps
# needs kernels/support: operands
# needs kernels/gemm: quads, requantize, tiles

from libc.stdint cimport int8_t, int32_t, uint8_t, uint32_t
from libc.string cimport memcpy

from micrort.engine.simd.lean cimport *


cdef enum:
    # The most that any set takes.
    MAX_DOT_QUADS = 4
    STAGED_QUAD_BYTES = 16


cdef struct LeanPanel:
    const qvec* inputs  # [steps of the depth][DOT_PIXELS]
    const int8_t* w
    const int32_t* bias
    const int32_t* weight_sums
    uint32_t offset     # that the staged inputs lack, to be those without their zero point
    Py_ssize_t quads, channels
    int32_t sums[DOT_PIXELS][PANEL]


cdef struct LeanResult:
    Clip clip
    const float* scales  # or NULL, to store the sums themselves


cdef inline void start_lean_result(const Job* job, const Task* task, LeanResult* result) noexcept nogil:
    cdef const Requantization* requantization = &job.step.options.conv.requantization
    result.clip = make_clip(requantization.y_zero, requantization.low, requantization.high)
    result.scales = <const float*>task.data[EPILOGUE] if type_of(job, Y) == T_UINT8 else NULL


cdef outlined store_last_bytes(const LeanResult* result, const int32_t* sums, const float* scales, uint8_t* y,
                               Py_ssize_t count) noexcept nogil:
    cdef int32_t own_sums[4]
    cdef float own_scales[4]
    cdef uint8_t values[4]
    cdef Py_ssize_t i
    for i in range(4):
        own_sums[i], own_scales[i] = sums[min(i, count - 1)], scales[min(i, count - 1)]
    requantize_four(values, own_sums, own_scales, result.clip)
    memcpy(y, values, count)


cdef quick store_lean(const LeanResult* result, const int32_t* sums, char* pixel, Py_ssize_t first,
                      Py_ssize_t count) noexcept nogil:
    """Store the sums of `count` channels of a pixel, from the `first` on."""
    if not result.scales:
        memcpy(<int32_t*>pixel + first, sums, count * sizeof(int32_t))
        return
    cdef const float* scales = result.scales + first
    cdef uint8_t* y = <uint8_t*>pixel + first
    cdef const uint8_t* stop = y + (count & ~3)
    cdef Clip clip = result.clip
    while y != stop:
        requantize_four(y, sums, scales, clip)
        y, sums, scales = y + 4, sums + 4, scales + 4
    if count & 3:
        store_last_bytes(result, sums, scales, y, count & 3)


cdef quick stage_lean_pixel(const char* x, const int32_t* taps, Py_ssize_t quads, qvec* staged) noexcept nogil:
    """Stage a pixel's inputs, with zeros up to a whole qvec."""
    cdef uint32_t gathered[DOT_QUADS]
    cdef Py_ssize_t k = 0
    cdef int i
    while k + DOT_QUADS <= quads and (DOT_QUADS == 1 or not taps):
        staged[0] = qload_inputs(x + (taps[k] if taps else k * QUAD))
        k, staged = k + DOT_QUADS, staged + DOT_PIXELS
    while DOT_QUADS > 1 and k < quads:
        for i in range(DOT_QUADS):
            gathered[i] = DOT_OFFSET * 0x1010101U
            if k + i < quads:
                memcpy(&gathered[i], x + (taps[k + i] if taps else (k + i) * QUAD), QUAD)
        staged[0] = qload_inputs(gathered)
        k, staged = k + DOT_QUADS, staged + DOT_PIXELS


cdef inline quick_part add_lean_step(int32_t (*acc)[DOT_CHANNELS], const qvec* x, const int8_t* w, int quads,
                                     int rows) noexcept nogil:
    cdef qvec weights
    cdef int r, c
    for c in range(DOT_CHANNELS):
        weights = qload_weights(w + c * QUAD, quads)
        for r in range(rows):
            acc[r][c] = qdot(acc[r][c], x[r], weights)


cdef inline quick_part lean_tiles(LeanPanel* p, int rows) noexcept nogil:
    """Compute a panel's sums for so many pixels, which must be a constant."""
    cdef int32_t acc[DOT_PIXELS][DOT_CHANNELS]
    cdef Py_ssize_t first = 0
    cdef const qvec* stop = p.inputs + <size_t>p.quads // DOT_QUADS * DOT_PIXELS
    cdef const qvec* x
    cdef const int8_t* w
    cdef int rest = <size_t>p.quads % DOT_QUADS, r, c
    while first < p.channels:
        for c in range(DOT_CHANNELS):
            for r in range(rows):
                acc[r][c] = p.bias[first + c] + p.weight_sums[first + c] * p.offset
        x, w = p.inputs, p.w + first * QUAD
        while x != stop:
            add_lean_step(acc, x, w, DOT_QUADS, rows)
            x, w = x + DOT_PIXELS, w + DOT_QUADS * QUAD_BYTES
        if rest:
            add_lean_step(acc, x, w, rest, rows)
        for c in range(DOT_CHANNELS):
            for r in range(rows):
                p.sums[r][first + c] = acc[r][c]
        first += DOT_CHANNELS


cdef quick lean_panel(LeanPanel* p, bint is_single) noexcept nogil:
    if is_single:
        lean_tiles(p, 1)
    else:
        lean_tiles(p, DOT_PIXELS)


cdef outlined sum_lean_windows(const Job* job, const Task* task, LeanPanel* p, Py_ssize_t rows,
                               uint32_t* sums) noexcept nogil:
    """Find the sum of each staged pixel's inputs, which the last panel gives."""
    cdef const ConvOptions* options = &job.step.options.conv
    cdef int32_t zeros[DOT_CHANNELS]
    cdef uint32_t depth = options.window.size[0] * options.window.size[1] * (size_of(job, X, 3) // options.groups)
    cdef Py_ssize_t i
    for i in range(DOT_CHANNELS):
        zeros[i] = 0
    p.w = <const int8_t*>weights_of(job, task) + size_of(job, W, 1) - p.quads * QUAD_BYTES
    p.bias, p.weight_sums, p.channels = zeros, zeros, 1
    lean_panel(p, rows == 1)
    for i in range(rows):
        sums[i] = p.sums[i][0] + depth * p.offset


cdef quick multiply_lean(const Job* job, const Task* task, const Pixels* pixels, Py_ssize_t panel,
                         Span channels) noexcept nogil:
    """Compute these channels, which are all of one group, and whose weights start at that panel."""
    cdef const Requantization* requantization = &job.step.options.conv.requantization
    cdef const int32_t* bias = <const int32_t*>task.data[BIAS]
    cdef const int8_t* w = <const int8_t*>weights_of(job, task) + panel * job.depth * QUAD_BYTES
    cdef Py_ssize_t y_stride = stride_of(job, Y, 2) * item_size(type_of(job, Y)), outputs = size_of(job, Y, 3)
    cdef char* y = pixel_of(job, task, Y, pixels.row, pixels.column, 0)
    cdef Py_ssize_t first = 0, rows, r, c, i
    cdef uint32_t window_sums[DOT_PIXELS]
    cdef LeanResult result
    cdef LeanPanel p
    start_lean_result(job, task, &result)
    p.inputs, p.quads, p.offset = <const qvec*>task.scratch, job.depth, DOT_OFFSET - requantization.x_zero
    while first < pixels.count:
        rows = DOT_PIXELS if first + DOT_PIXELS <= pixels.count else 1
        for r in range(rows):
            stage_lean_pixel(pixels.x + pixel_offset(pixels, first + r), pixels.taps, p.quads, <qvec*>task.scratch + r)
        if requantization.has_weight_zeros:
            sum_lean_windows(job, task, &p, rows, window_sums)
        c, p.w = channels.start, w
        while c < channels.stop:
            p.bias, p.weight_sums = bias + c, bias + WEIGHT_SUMS_ROW * outputs + c
            p.channels = min(channels.stop - c, <Py_ssize_t>PANEL)
            lean_panel(&p, rows == 1)
            for r in range(rows):
                for i in range(p.channels if requantization.has_weight_zeros else 0):
                    p.sums[r][i] -= window_sums[r] * bias[WEIGHT_ZEROS_ROW * outputs + c + i]
                store_lean(&result, p.sums[r], y + (first + r) * y_stride, c, p.channels)
            c, p.w = c + PANEL, p.w + p.quads * QUAD_BYTES
        first += rows


cdef inline Py_ssize_t lean_scratch_bytes(Py_ssize_t quads) noexcept nogil:
    return round_up(quads, MAX_DOT_QUADS) * STAGED_QUAD_BYTES
