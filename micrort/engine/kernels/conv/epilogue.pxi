# What a convolution does to its sums. Tiles add the residual and clip while the sums are in registers;
# `finish` does the rest while they are still in cache, which keeps the many tiles small.

# needs core: elements, jobs, limits, sizes, steps
# needs kernels/support: lanes, operands, scalars
# needs kernels/elementwise: apply, functions

from libc.math cimport INFINITY

from micrort.engine.simd.simd cimport *


cdef inline const float* early_residual(const Job* job, const Task* task, Py_ssize_t row) noexcept nogil:
    return NULL if job.step.options.conv.residual_last else row_of(job, task, RESIDUAL, row)


cdef inline float low_bound(const Job* job) noexcept nogil:
    cdef const Activation* f = &job.step.options.conv.activation
    return f.alpha if f.function == F_CLIP else -INFINITY


cdef inline float high_bound(const Job* job) noexcept nogil:
    cdef const Activation* f = &job.step.options.conv.activation
    return f.beta if f.function == F_CLIP else INFINITY


cdef inline bint is_denormal(float value) noexcept nogil:
    return 0 < to_bits(value) & 0x7fffffff < 0x800000


cdef bint keeps_denormals(const Job* job) noexcept nogil:
    """Return whether the activation has a denormal parameter, or makes denormals that a logarithm may wait for."""
    cdef const Activation* f = &job.step.options.conv.activation
    return is_denormal(f.alpha) or is_denormal(f.beta) or f.function in (F_EXP, F_SOFTPLUS)


cdef inline void finish_channels(const Job* job, const Task* task, float* y, const float* residual, Py_ssize_t pixels,
                                 Py_ssize_t step, Py_ssize_t c, Py_ssize_t lanes) noexcept nogil:
    """Finish one vector of channels in pixels that are `step` apart, so that its parameters are loaded once."""
    cdef const ConvOptions* options = &job.step.options.conv
    cdef const float* parameters = <const float*>task.data[EPILOGUE]
    cdef bint leaks = options.activation.function == F_PRELU, rescale = options.rescale
    cdef Py_ssize_t y_stride = step * stride_of(job, Y, 2), residual_stride = step * stride_of(job, RESIDUAL, 2), pixel
    cdef vec slope = load_or_zero(parameters, c, lanes), value
    cdef vec scale = load_or_zero(parameters, stride_of(job, EPILOGUE, 0) + c, lanes)
    cdef vec shift = load_or_zero(parameters, 2 * stride_of(job, EPILOGUE, 0) + c, lanes)
    if leaks and not rescale and not residual:
        for pixel in range(pixels):
            store_some(y + pixel * y_stride + c, vprelu(load_some(y + pixel * y_stride + c, lanes), slope), lanes)
        return
    for pixel in range(pixels):
        value = load_some(y + pixel * y_stride + c, lanes)
        if leaks:
            value = vprelu(value, slope)
        if rescale:
            value = vfma(value, scale, shift)
        if residual:
            value = vadd(value, load_some(residual + pixel * residual_stride + c, lanes))
        store_some(y + pixel * y_stride + c, value, lanes)


cdef inline void finish_last_channels(const Job* job, const Task* task, float* y, const float* residual,
                                      Py_ssize_t pixels, Py_ssize_t c, Py_ssize_t lanes) noexcept nogil:
    """Finish less than a vector of channels.

    A partial load waits for a partial store less than a vector away, so small pixels are taken in turns.
    """
    cdef Py_ssize_t turns = ceil_div(LANES, max(stride_of(job, Y, 2), 1)), turn
    for turn in range(min(turns, pixels)):
        finish_channels(job, task, y + turn * stride_of(job, Y, 2), moved(residual, turn * stride_of(job, RESIDUAL, 2)),
                        ceil_div(pixels - turn, turns), turns, c, lanes)


cdef inline bint needs_finish(const Job* job) noexcept nogil:
    cdef const ConvOptions* options = &job.step.options.conv
    return options.activation.function not in (F_IDENTITY, F_CLIP) or options.rescale or options.residual_last


cdef void finish(const Job* job, const Task* task, Py_ssize_t row, Py_ssize_t column, Py_ssize_t pixels,
                 Span channels) noexcept nogil:
    """Finish evenly spaced pixels of Y, from (row, column) on."""
    cdef const ConvOptions* options = &job.step.options.conv
    cdef int function = options.activation.function
    cdef bint activates = function not in (F_IDENTITY, F_CLIP, F_PRELU)
    cdef bint by_channel = function == F_PRELU or options.rescale or options.residual_last
    if not needs_finish(job):
        return
    cdef Py_ssize_t stride = stride_of(job, Y, 2), width = channels.stop - channels.start, c, first = 0, count
    cdef Py_ssize_t block = max(4, L1_BYTES // 4 // sizeof(float) // width) if by_channel else pixels
    cdef float* y
    cdef const float* residual = NULL
    cdef Rows rows
    while first < pixels:
        count = min(block, pixels - first)
        y = row_of(job, task, Y, row) + (column + first) * stride
        if activates:
            rows = Rows(y + channels.start, y + channels.start, y + channels.start, count, width, stride)
            if width == stride:
                rows.count, rows.length = 1, count * width
            apply(&options.activation, &rows)
        if options.residual_last:
            residual = row_of(job, task, RESIDUAL, row) + (column + first) * stride_of(job, RESIDUAL, 2)
        c = channels.start
        while by_channel and c < channels.stop:
            if c + LANES <= channels.stop:
                finish_channels(job, task, y, residual, count, 1, c, LANES)
            else:
                finish_last_channels(job, task, y, residual, count, c, channels.stop - c)
            c += LANES
        first += count
