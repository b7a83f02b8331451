# A quantized layer on a single pixel, such as a dense layer on one sample, where a panel is one vector.
#
# It waits for its weights, and the cache delivers those quickest in one stream. So it takes a panel at a time.

# needs core: elements, jobs, limits, steps
# needs kernels/support: operands
# needs kernels/gemm: integer_tiles, quads, requantize
# needs kernels/conv: direct

from libc.stdint cimport int8_t, uint8_t

from micrort.engine.simd.simd cimport *


cdef void integer_gemv(const Job* job, const Task* task) noexcept nogil:
    cdef Bounds bounds = bounds_of(&job.step.options.conv.requantization)
    cdef const uint8_t* x = <const uint8_t*>task.data[X] + task.sample * stride_of(job, X, 0)
    cdef uint8_t* y = <uint8_t*>task.data[Y] + task.sample * stride_of(job, Y, 0)
    cdef Py_ssize_t quads = job.depth, c = task.columns.start, stop = task.columns.stop
    cdef const int8_t* w = <const int8_t*>weights_of(job, task) + c * quads * QUAD
    cdef ivec sums
    cdef vec scale
    while c < stop:
        sums, scale = starting_sums(job, task, c), scales_of(job, task, c)
        add_quads_of_one(&sums, x, w, quads, 1)
        store_requantized(y + c, &sums, &scale, &bounds, 1, min(stop - c, PANEL))
        c, w = c + PANEL, w + quads * QUAD_BYTES


cdef inline bint suits_integer_gemv(const Job* job) noexcept nogil:
    cdef const ConvOptions* options = &job.step.options.conv
    return (is_pointwise(job)
            and size_of(job, Y, 1) == size_of(job, Y, 2) == options.groups == 1
            and type_of(job, Y) == T_UINT8
            and not options.requantization.has_weight_zeros)
