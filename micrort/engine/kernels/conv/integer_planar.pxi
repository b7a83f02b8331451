# The quantized convolution of a picture's few channels to 8 or 16, with AVX-512 and VNNI. Vectors run along the pixels.
#
# Along the channels, each dot product would need a load of its own, and might fill only half a vector. Here a vector
# holds one quad of sixteen pixels, and serves all the output channels.

# needs core: elements, jobs, limits, sizes, steps
# needs kernels/support: operands
# needs kernels/gemm: quads, requantize, tiles

from libc.stdint cimport int8_t, int32_t, uint8_t

from micrort.engine.port.sets cimport *
from micrort.engine.simd.simd cimport *


cdef enum:
    PLANAR_SLACK = 2 * QUAD * LANES  # the bytes that iload_spaced_quads reads


cdef struct PlanarRun:
    # Some pixels of one row.
    ivec start
    Bounds bounds
    const float* scales
    const int8_t* w
    const int32_t* taps
    const int32_t* last_tap
    int step  # from pixel to pixel in X
    bint only_saturates


cdef inline void zip_vectors(ivec* rows, int count) noexcept nogil:
    """Interleave the lanes of two or four vectors."""
    cdef ivec zipped[4]
    cdef int turn, i
    for turn in range(count // 2):
        for i in range(count // 2):
            zipped[2 * i] = izip_low(rows[i], rows[i + count // 2])
            zipped[2 * i + 1] = izip_high(rows[i], rows[i + count // 2])
        for i in range(count):
            rows[i] = zipped[i]


cdef inline void planar_run(const PlanarRun* run, const uint8_t* x, char* y, Py_ssize_t pixels,
                            int channels) noexcept nogil:
    """Compute so many pixels. Pass a constant for the channels."""
    cdef Py_ssize_t left = pixels * channels
    cdef ivec sums[PANEL]
    cdef vec scale[QUAD]
    cdef ivec bytes[4]
    cdef ivec quads
    cdef const int32_t* tap
    cdef const int8_t* w
    cdef int step = run.step, c, i
    while left > 0:
        run = <const PlanarRun*>afresh(run)
        for c in range(channels):
            sums[c] = iown(isplat((<const int32_t*>&run.start)[c]))
        tap, w = run.taps, run.w
        while tap <= run.last_tap:
            quads = iload_spaced_quads(x + tap[0], step)
            for c in range(channels):
                sums[c] = idot_splat(sums[c], quads, w + c * QUAD)
            tap, w = tap + 1, w + QUAD_BYTES
        for c in range(channels // QUAD):
            for i in range(QUAD):
                sums[c * QUAD + i], scale[i] = iown(sums[c * QUAD + i]), vsplat(run.scales[c * QUAD + i])
            if run.only_saturates:
                bytes[c] = izip_dealt(dealt_bytes(sums + c * QUAD, scale, &run.bounds, QUAD, True))
            else:
                bytes[c] = izip_dealt(dealt_bytes(sums + c * QUAD, scale, &run.bounds, QUAD, False))
        zip_vectors(bytes, channels // QUAD)
        for c in range(channels // QUAD):
            if left >= QUAD * LANES:
                istore(<int32_t*>y, bytes[c])
            elif left > 0:
                istore_some_bytes(y, bytes[c], left)
            y, left = y + QUAD * LANES, left - QUAD * LANES
        x += step * LANES


cdef outlined multiply_along_pixels(const Job* job, const Task* task, const Pixels* pixels) noexcept nogil:
    """Compute all the channels of a block that is staged."""
    cdef const ConvOptions* options = &job.step.options.conv
    cdef Py_ssize_t columns = min(pixels.count, job.block_columns), first = 0
    cdef char* y = pixel_of(job, task, Y, pixels.row, pixels.column, 0)
    cdef const uint8_t* x
    cdef PlanarRun run
    run.start, run.scales = starting_sums(job, task, 0), <const float*>task.data[EPILOGUE]
    run.bounds, run.only_saturates = bounds_of(&options.requantization), job.only_saturates
    run.w, run.taps, run.last_tap = <const int8_t*>weights_of(job, task), pixels.taps, pixels.taps + job.depth - 1
    run.step = options.window.stride[1] * size_of(job, X, 3)
    while first < pixels.count:
        x = <const uint8_t*>pixels.x + pixels.offsets[first]
        if size_of(job, Y, 3) == PANEL: planar_run(&run, x, y + first * PANEL, columns, PANEL)
        else: planar_run(&run, x, y + first * (PANEL // 2), columns, PANEL // 2)
        first += columns


cdef inline bint runs_along_pixels(const Job* job) noexcept nogil:
    """Return whether this kernel makes the product of an integer convolution that has a window."""
    cdef const ConvOptions* options = &job.step.options.conv
    cdef Py_ssize_t step = <Py_ssize_t>options.window.stride[1] * size_of(job, X, 3), width = size_of(job, Y, 2)
    return (WIDE and QUICK_DOTS
            and step in (1, 2, 3, 4, 6, 8)
            and size_of(job, Y, 3) in (PANEL // 2, PANEL)
            and stride_of(job, Y, 2) == size_of(job, Y, 3)
            and type_of(job, Y) == T_UINT8
            and options.groups == 1
            and not options.requantization.has_weight_zeros
            and not job.amx_quads
            and not is_lean(job)
            and 3 * round_up(width, LANES) <= 4 * width)
