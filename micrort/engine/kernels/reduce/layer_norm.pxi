# Layer and RMS normalisation along the last axis, which is dense in every operand.

# needs core: elements, jobs, steps
# needs kernels/support: lanes, operands, walk
# needs kernels/reduce: reduce

from libc.math cimport sqrtf

from micrort.engine.simd.simd cimport *


cdef enum:
    LAYER_NORM_CYCLES = 6  # for each vector


cdef void layer_norm_plane(const Job* job, const Task* task, const Plane* plane) noexcept nogil:
    cdef Py_ssize_t length = axis_length(job, X), row, column, i, left
    cdef const float* x
    cdef const float* w
    cdef const float* bias
    cdef float* y
    cdef float mean = 0, variance
    cdef vec scale
    for row in range(plane.rows):
        for column in range(plane.columns):
            x, y = float_of(plane, X, row, column), float_of(plane, Y, row, column)
            w, bias = float_of(plane, W, row, column), float_of(plane, BIAS, row, column)
            if job.step.options.axis.function == F_SUB:
                mean = settled_mean(reduce_along(F_ADD, x, length, 0) / length, x, 1, length)
            variance = reduce_along(SQUARED_DEVIATION, x, length, mean) / length
            scale, i = vsplat(1 / sqrtf(variance + job.step.options.axis.scale)), 0
            while i < length:
                left = length - i
                store_some(y + i, vfma(vmul(vsub(load_some(x + i, left), vsplat(mean)), scale),
                                       load_some(w + i, left), load_or_zero(bias, i, left)), left)
                i += LANES


cdef void layer_norm(const Job* job, const Task* task) noexcept nogil:
    walk(job, task, layer_norm_plane)


cdef void prepare_layer_norm(Job* job) noexcept nogil:
    job.kernel = layer_norm
    job.cycles = element_count(job, X) * LAYER_NORM_CYCLES / LANES
    prepare_walk(job, 1)
    job.columns.grain = 1
