# Non-maximum suppression. Each class of each image is a task.
#
# The candidates wait in a heap, so only as many are put in order as are looked at. Those that are kept lie a vector's
# worth to a group, side by side, and the next candidate is held against a whole group at once.

# needs core: elements, jobs, limits, sizes, steps
# needs kernels/support: operands, ranking

from libc.math cimport INFINITY, NAN
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from micrort.engine.simd.simd cimport *


cdef enum:
    # What is known of a box: its two low sides, its two high sides, and then its area.
    LOW_SIDES = 0
    HIGH_SIDES = 2
    AREA = 4
    BOX_FIELDS = 5

    GROUPS_AT_ONCE = 4    # that are looked at before asking whether one has suppressed the candidate
    SCORE_CYCLES = 4
    OVERLAP_CYCLES = 8    # for a group


cdef void read_box(const Job* job, const Task* task, int64_t number, float* box) noexcept nogil:
    cdef const float* given = <const float*>task.data[BOXES]
    cdef Py_ssize_t across = stride_of(job, BOXES, 2)
    cdef float a, b
    cdef int axis
    given += task.sample * stride_of(job, BOXES, 0) + number * stride_of(job, BOXES, 1)
    box[AREA] = 1
    for axis in range(2):
        a, b = given[axis * across], given[(2 + axis) * across]
        if job.step.options.suppress.centered:
            a, b = a - b / 2, a + b / 2
        box[LOW_SIDES + axis], box[HIGH_SIDES + axis] = a if a < b else b, b if a < b else a
        box[AREA] *= box[HIGH_SIDES + axis] - box[LOW_SIDES + axis]


cdef inline vec shared_length(const float* group, const float* box, int axis) noexcept nogil:
    cdef vec low = vmax(vload(group + (LOW_SIDES + axis) * LANES), vsplat(box[LOW_SIDES + axis]))
    cdef vec high = vmin(vload(group + (HIGH_SIDES + axis) * LANES), vsplat(box[HIGH_SIDES + axis]))
    return vmax(vsub(high, low), vsplat(0))


cdef bint is_suppressed(const float* kept, Py_ssize_t groups, const float* box, float max_overlap) noexcept nogil:
    """Tell whether a box overlaps a kept one too much. An unused lane has an area of NaN, and overlaps nothing."""
    cdef vec hits = vsplat(0), shared, united
    cdef Py_ssize_t group
    for group in range(groups):
        shared = vmul(shared_length(kept, box, 0), shared_length(kept, box, 1))
        united = vsub(vadd(vload(kept + AREA * LANES), vsplat(box[AREA])), shared)
        hits = vselect(vless(vsplat(max_overlap), vdiv(shared, united)), vsplat(1), hits)
        if group % GROUPS_AT_ONCE == 0 and vsum(hits):
            return True
        kept += BOX_FIELDS * LANES
    return vsum(hits) != 0


cdef void keep_box(float* kept, Py_ssize_t place, const float* box) noexcept nogil:
    cdef float* group = kept + place // LANES * BOX_FIELDS * LANES
    cdef int field
    for field in range(BOX_FIELDS):
        if place % LANES == 0:
            vstore(group + field * LANES, vsplat(NAN))
        group[field * LANES + place % LANES] = box[field]


cdef Py_ssize_t gather_candidates(const Job* job, const Task* task, Py_ssize_t label, Ranked* heap) noexcept nogil:
    """Make a heap of the boxes whose scores are high enough, with the best at its root. Return how many there are."""
    cdef const float* scores = <const float*>task.data[X]
    cdef bint has_min_score = size_of(job, THRESHOLDS, 0) > 1
    cdef float min_score = (<const float*>task.data[THRESHOLDS])[1] if has_min_score else -INFINITY
    cdef Py_ssize_t stride = stride_of(job, X, 2), count = 0, i
    scores += task.sample * stride_of(job, X, 0) + label * stride_of(job, X, 1)
    for i in range(size_of(job, X, 2)):
        if scores[i * stride] >= min_score and (scores[i * stride] > min_score or not has_min_score):
            heap[count] = Ranked(-ordering_key(<const char*>&scores[i * stride], T_FLOAT32), -i)
            count += 1
    for i in range(count // 2 - 1, -1, -1):
        sink(heap, count, i, heap[i])
    return count


cdef Py_ssize_t suppress_class(const Job* job, const Task* task, Py_ssize_t label, int32_t* numbers) noexcept nogil:
    """List the boxes of one class that are kept, and return how many they are."""
    cdef Ranked* heap = <Ranked*>task.scratch
    cdef float* kept = <float*>(task.scratch + round_up(size_of(job, X, 2) * sizeof(Ranked), ALIGNMENT))
    cdef int64_t places = min(<int64_t>size_of(job, Y, 2), (<const int64_t*>task.data[MAX_COUNT])[0]), number
    cdef float max_overlap = (<const float*>task.data[THRESHOLDS])[0]
    cdef Py_ssize_t waiting = gather_candidates(job, task, label, heap), count = 0
    cdef float box[BOX_FIELDS]
    while waiting and count < places and not must_stop(task, (1 + count // LANES) * OVERLAP_CYCLES):
        number, waiting = -heap[0].position, waiting - 1
        sink(heap, waiting, 0, heap[waiting])
        read_box(job, task, number, box)
        if not is_suppressed(kept, ceil_div(count, LANES), box, max_overlap):
            keep_box(kept, count, box)
            numbers[count] = <int32_t>number
            count += 1
    return count


cdef void suppress(const Job* job, const Task* task) noexcept nogil:
    cdef Py_ssize_t label, count
    cdef char* filled
    for label in range(task.rows.start, task.rows.stop):
        if must_stop(task, job.cell_cycles):
            return
        count = suppress_class(job, task, label, <int32_t*>task.data[Y] + row_offset(job, task, Y, label))
        filled = task.data[FILLED] + row_offset(job, task, FILLED, label)
        memset(filled, True, count)
        memset(filled + count, False, size_of(job, Y, 2) - count)


cdef void prepare_suppress(Job* job) noexcept nogil:
    job.kernel, job.stops_itself = suppress, True
    job.samples.extent, job.rows.extent = size_of(job, Y, 0), size_of(job, Y, 1)
    job.cycles = element_count(job, X) * SCORE_CYCLES
    job.scratch_bytes = round_up(size_of(job, X, 2) * sizeof(Ranked), ALIGNMENT)
    job.scratch_bytes += round_up(size_of(job, Y, 2), LANES) * BOX_FIELDS * sizeof(float)
