# Kernels whose operands all have one shape see them a plane at a time, whatever their rank and strides.
#
# The leading `walked_axes` axes are walked; a kernel that works along an axis keeps the one after them for itself.
# The last walked axis gives the job's columns, and those before it the rows. In a chain, the job's rows are those
# of axis 1 instead, and the first two axes stay as they are. A signal's rows are single pixels, so there a plane
# spans many of them, up to where a ring wraps around.

# needs core: jobs, limits, sizes, steps
# needs kernels/support: operands

from libc.stdint cimport int64_t


cdef enum:
    SMALL_PLANE = 64  # elements; finding a smaller plane costs more than its work
    WALK_GRAIN = 64   # columns; threads divide a row at multiples of this


cdef bint continues(const Step* step, int axis) noexcept nogil:
    """Return whether every operand runs on evenly from the end of `axis + 1` into `axis`."""
    cdef const Tensor* tensor
    cdef int operand
    if <int64_t>step.operands[Y].shape[axis] * step.operands[Y].shape[axis + 1] > 0x7fffffff:
        return False
    for operand in range(MAX_OPERANDS):
        tensor = &step.operands[operand]
        if tensor.space and tensor.strides[axis] != tensor.shape[axis + 1] * tensor.strides[axis + 1]:
            return False
    return True


cdef outlined remove_axis(Step* step, int axis, bint merge) noexcept nogil:
    cdef Tensor* tensor
    cdef int operand, later
    for operand in range(MAX_OPERANDS):
        tensor = &step.operands[operand]
        if merge:
            tensor.shape[axis + 1] *= tensor.shape[axis]
        tensor.rank -= 1
        for later in range(axis, tensor.rank):
            tensor.shape[later], tensor.strides[later] = tensor.shape[later + 1], tensor.strides[later + 1]


cdef void insert_axis(Step* step, int axis) noexcept nogil:
    cdef Tensor* tensor
    cdef int operand, later
    for operand in range(MAX_OPERANDS):
        tensor = &step.operands[operand]
        for later in range(tensor.rank, axis, -1):
            tensor.shape[later], tensor.strides[later] = tensor.shape[later - 1], tensor.strides[later - 1]
        tensor.shape[axis], tensor.strides[axis] = 1, 0
        tensor.rank += 1


cdef void swap_axes(Step* step, int a, int b) noexcept nogil:
    cdef Tensor* tensor
    cdef int operand
    for operand in range(MAX_OPERANDS):
        tensor = &step.operands[operand]
        tensor.shape[a], tensor.shape[b] = tensor.shape[b], tensor.shape[a]
        tensor.strides[a], tensor.strides[b] = tensor.strides[b], tensor.strides[a]


cdef outlined prepare_walk(Job* job, int kept_axes) noexcept nogil:
    """Merge what axes can be merged, so that planes are as large as the strides allow."""
    cdef Step* step = &job.step
    cdef const Tensor* y = &step.operands[Y]
    cdef int fixed = 2 if job.chained else 0, axis
    cdef bint is_chained_signal = job.chained and y.rank == 3
    for axis in range(y.rank - kept_axes - 1, fixed - 1, -1):
        if y.shape[axis] == 1:
            remove_axis(step, axis, False)
        elif axis + 1 < y.rank - kept_axes and continues(step, axis):
            remove_axis(step, axis, True)
    while y.rank - kept_axes < (3 if is_chained_signal else fixed + 2):
        insert_axis(step, fixed)

    job.walked_axes = y.rank - kept_axes
    cdef int down = job.walked_axes - 2
    for axis in range(down - 1, fixed - 1, -1):
        if <int64_t>y.shape[down] * y.shape[down + 1] < SMALL_PLANE and y.shape[axis] > y.shape[down]:
            swap_axes(step, axis, down)
    job.columns.extent = y.shape[job.walked_axes - 1]
    job.columns.grain = WALK_GRAIN
    job.block_rows = 1
    for axis in range(fixed, job.walked_axes - 1):
        job.block_rows *= y.shape[axis]
    if job.chained:
        job.samples.extent, job.rows.extent = y.shape[0], y.shape[1]
    else:
        job.rows.extent, job.block_rows = job.block_rows, 1


cdef Py_ssize_t offset_at(const Job* job, int operand, const Py_ssize_t* position) noexcept nogil:
    cdef Py_ssize_t offset = position[0] * stride_of(job, operand, 0), axis
    offset += stored_row(job, operand, position[1]) * stride_of(job, operand, 1)
    for axis in range(2, job.walked_axes):
        offset += position[axis] * stride_of(job, operand, axis)
    return offset


cdef outlined walk(const Job* job, const Task* task, PlaneKernel kernel) noexcept nogil:
    cdef Py_ssize_t across = job.walked_axes - 1, down = across - 1, axis, offset, rest
    cdef Py_ssize_t first = task.sample * job.rows.extent
    cdef Py_ssize_t row = (first + task.rows.start) * job.block_rows, stop = (first + task.rows.stop) * job.block_rows
    cdef Py_ssize_t position[MAX_STEP_RANK]
    cdef Plane plane
    cdef int operand
    plane.columns = task.columns.stop - task.columns.start
    position[across] = task.columns.start
    while row < stop:
        rest = row
        for axis in range(down, 0, -1):
            position[axis] = rest % size_of(job, Y, axis)
            rest //= size_of(job, Y, axis)
        position[0] = rest
        plane.rows = min(stop - row, size_of(job, Y, down) - position[down])
        for operand in range(MAX_OPERANDS):
            plane.data[operand], plane.down[operand], plane.across[operand] = NULL, 0, 0
            if not has(job, operand):
                continue
            offset = offset_at(job, operand, position)
            plane.data[operand] = task.data[operand] + offset * item_size(job.step.operands[operand].type)
            if down == 1 and job.rings[operand].rows:
                plane.rows = min(plane.rows, job.rings[operand].rows - stored_row(job, operand, position[1]))
            plane.down[operand] = stride_of(job, operand, down)
            plane.across[operand] = stride_of(job, operand, across)
        kernel(job, task, &plane)
        row += plane.rows


cdef inline char* element_of(const Job* job, const Plane* plane, int operand, Py_ssize_t row,
                             Py_ssize_t column) noexcept nogil:
    cdef Py_ssize_t offset = row * plane.down[operand] + column * plane.across[operand]
    return plane.data[operand] + offset * item_size(job.step.operands[operand].type)


cdef inline float* float_of(const Plane* plane, int operand, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    return <float*>plane.data[operand] + row * plane.down[operand] + column * plane.across[operand]


cdef inline Py_ssize_t axis_length(const Job* job, int operand) noexcept nogil:
    return size_of(job, operand, job.walked_axes)


cdef inline Py_ssize_t axis_stride(const Job* job, int operand) noexcept nogil:
    return stride_of(job, operand, job.walked_axes)
