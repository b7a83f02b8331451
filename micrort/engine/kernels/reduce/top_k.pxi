# The positions of the k greatest or least along the last axis, best first. NaN counts as greatest.
#
# A heap in scratch keeps the best so far, with the worst of them at its root.

# needs core: elements, jobs, sizes, steps
# needs kernels/support: operands, ranking, walk

from libc.stdint cimport int64_t


cdef enum:
    TOP_K_CYCLES = 6  # for each element


cdef void rank_axis(const Job* job, const char* x, int64_t* y, Ranked* heap) noexcept nogil:
    cdef const AxisOptions* options = &job.step.options.axis
    cdef int type = job.step.operands[X].type
    cdef Py_ssize_t length = axis_length(job, X), k = axis_length(job, Y), i
    cdef Py_ssize_t stride = axis_stride(job, X) * item_size(type)
    cdef int64_t flip = 0 if options.function == F_MAX else -1
    cdef Ranked entry
    for i in range(length):
        entry = Ranked(ordering_key(x + i * stride, type) ^ flip, -i if options.last_wins else i)
        if i < k:
            sink(heap, k, k - 1 - i, entry)
        elif is_worse(heap[0], entry):
            sink(heap, k, 0, entry)
    for i in range(k - 1, -1, -1):
        y[i * axis_stride(job, Y)] = -heap[0].position if options.last_wins else heap[0].position
        sink(heap, i, 0, heap[i])


cdef void top_k_plane(const Job* job, const Task* task, const Plane* plane) noexcept nogil:
    cdef Py_ssize_t row, column
    for row in range(plane.rows):
        for column in range(plane.columns):
            rank_axis(job, element_of(job, plane, X, row, column), <int64_t*>element_of(job, plane, Y, row, column),
                      <Ranked*>task.scratch)


cdef void top_k(const Job* job, const Task* task) noexcept nogil:
    walk(job, task, top_k_plane)


cdef void prepare_top_k(Job* job) noexcept nogil:
    job.kernel = top_k
    job.cycles = element_count(job, X) * TOP_K_CYCLES
    prepare_walk(job, 1)
    job.columns.grain = 1
    job.scratch_bytes = axis_length(job, Y) * sizeof(Ranked)
