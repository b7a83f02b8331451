# RoiAlign: each box is cut into bins, and each bin pools a grid of bilinear samples.
#
# A mean is summed in double and divided once. A bin may have millions of samples, and a float would lose most of each.

# needs core: elements, jobs, limits, steps
# needs kernels/support: any_lanes, operands

from libc.math cimport INFINITY, ceilf
from libc.stdint cimport int64_t


cdef enum:
    BIN_CYCLES = 8     # for each channel of a bin
    BIN_CHANNELS = 64  # that are pooled at once, on the stack
    BIN_COLUMNS = 16   # of samples, whose neighbours are found once for all their rows


cdef struct Bins:
    # A box along one axis.
    float start, size
    Py_ssize_t samples, extent


cdef struct Neighbours:
    Py_ssize_t index[2]
    double weight[2]


cdef Bins bins_of(const Job* job, float low, float high, int axis) noexcept nogil:
    cdef const RoiOptions* options = &job.step.options.roi
    cdef float start = low * options.scale - (<float>0.5 if options.half_pixel else 0)
    cdef float size = high * options.scale - (<float>0.5 if options.half_pixel else 0) - start
    if size < 1 and not options.half_pixel:
        size = 1
    size /= size_of(job, Y, axis)
    cdef Py_ssize_t samples = 0
    if size > <int>MAX_BIN_SAMPLES:
        samples = MAX_BIN_SAMPLES
    elif size > 0:
        samples = <Py_ssize_t>ceilf(size)
    return Bins(start, size, options.samples or samples, size_of(job, X, axis))


cdef Neighbours neighbours_of(const Bins* bins, Py_ssize_t bin, Py_ssize_t sample) noexcept nogil:
    """Return the two pixels around a sample. One that is more than a pixel outside the image has no weight."""
    cdef float at = bins.start + bin * bins.size + (sample + <float>0.5) * bins.size / bins.samples
    cdef Neighbours around
    around.index[0] = around.index[1] = 0
    around.weight[0] = around.weight[1] = 0
    if -1 <= at <= bins.extent:
        at = min(max(at, 0), bins.extent - 1)
        around.index[0] = min(<Py_ssize_t>at, bins.extent - 1)
        around.index[1] = min(around.index[0] + 1, bins.extent - 1)
        around.weight[1] = at - around.index[0]
        around.weight[0] = 1 - around.weight[1]
    return around


cdef inline bint is_outside(const Neighbours* around) noexcept nogil:
    return around.weight[0] == around.weight[1] == 0


cdef inline dvec weighted(const float* x, double weight) noexcept nogil:
    return dmul(dload_floats(x), dsplat(weight))


cdef outlined take_sample(const Job* job, const float* x, const Neighbours* rows, const Neighbours* columns,
                          Py_ssize_t channels, double* pooled) noexcept nogil:
    """Add one sample to its bin.

    As ONNX defines it, the maximum is over each weighted corner and not over their sum.
    """
    cdef const float* upper = x + rows.index[0] * stride_of(job, X, 1)
    cdef const float* lower = x + rows.index[1] * stride_of(job, X, 1)
    cdef Py_ssize_t left = columns.index[0] * stride_of(job, X, 2), right = columns.index[1] * stride_of(job, X, 2), c
    cdef double upper_left = rows.weight[0] * columns.weight[0], upper_right = rows.weight[0] * columns.weight[1]
    cdef double lower_left = rows.weight[1] * columns.weight[0], lower_right = rows.weight[1] * columns.weight[1]
    cdef Py_ssize_t at
    cdef dvec above, below
    if job.step.options.roi.function == F_ADD:
        for c in range(channels // DOUBLE_LANES):
            at = c * DOUBLE_LANES
            above = dadd(weighted(upper + left + at, upper_left), weighted(upper + right + at, upper_right))
            below = dadd(weighted(lower + left + at, lower_left), weighted(lower + right + at, lower_right))
            dstore(pooled + at, dadd(dload(pooled + at), dadd(above, below)))
        for c in range(channels - channels % DOUBLE_LANES, channels):
            pooled[c] += ((upper_left * upper[left + c] + upper_right * upper[right + c])
                          + (lower_left * lower[left + c] + lower_right * lower[right + c]))
    else:
        for c in range(channels):
            pooled[c] = max(pooled[c], upper_left * upper[left + c], upper_right * upper[right + c],
                            lower_left * lower[left + c], lower_right * lower[right + c])


cdef void pool_bin(const Job* job, const Task* task, const float* x, const Bins* down, const Bins* across,
                   Py_ssize_t row, Py_ssize_t column, Py_ssize_t channels, float* y) noexcept nogil:
    """Pool up to BIN_CHANNELS channels of one bin.

    Samples outside the image count as zero but cost next to nothing, since a wild box has millions.
    """
    cdef Py_ssize_t count = down.samples * across.samples, taken = 0, sample = 0, found, i, j, c
    cdef bint averages = job.step.options.roi.function == F_ADD
    cdef Neighbours rows
    cdef Neighbours columns[BIN_COLUMNS]
    cdef double pooled[BIN_CHANNELS]
    for c in range(channels):
        pooled[c] = 0 if averages or count == 0 else -INFINITY
    while sample < across.samples:
        found = 0
        while sample < across.samples and found < BIN_COLUMNS:
            columns[found] = neighbours_of(across, column, sample)
            found += not is_outside(&columns[found])
            sample += 1
        if must_stop(task, 8.0 * across.samples + 4.0 * down.samples * found * (channels + 8)):
            return
        for i in range(down.samples if found else 0):
            rows = neighbours_of(down, row, i)
            for j in range(0 if is_outside(&rows) else found):
                take_sample(job, x, &rows, &columns[j], channels, pooled)
                taken += 1
    for c in range(channels):
        if averages:
            y[c] = <float>(pooled[c] / max(count, 1))
        else:
            y[c] = <float>(max(pooled[c], 0) if taken < count else pooled[c])


cdef void roi_align(const Job* job, const Task* task) noexcept nogil:
    cdef const float* box = <const float*>task.data[BOXES] + task.sample * stride_of(job, BOXES, 0)
    cdef int64_t image = (<const int64_t*>task.data[INDICES])[task.sample * stride_of(job, INDICES, 0)]
    cdef Bins down = bins_of(job, box[1], box[3], 1), across = bins_of(job, box[0], box[2], 2)
    cdef Py_ssize_t channels = size_of(job, Y, 3), row, column, first, count
    cdef float* y
    if not 0 <= image < size_of(job, X, 0):
        task.fault[0] = BAD_INDEX
        return
    cdef const float* x = <const float*>task.data[X] + image * stride_of(job, X, 0)
    for row in range(task.rows.start, task.rows.stop):
        for column in range(size_of(job, Y, 2)):
            y = row_of(job, task, Y, row) + column * stride_of(job, Y, 2)
            first = 0
            while first < channels:
                if task.worker.stopped:
                    return
                count = min(channels - first, <Py_ssize_t>BIN_CHANNELS)
                pool_bin(job, task, x + first, &down, &across, row, column, count, y + first)
                first += count


cdef void prepare_roi_align(Job* job) noexcept nogil:
    divide_image(job, size_of(job, Y, 3))
    job.kernel = roi_align
    job.cycles = element_count(job, Y) * BIN_CYCLES
