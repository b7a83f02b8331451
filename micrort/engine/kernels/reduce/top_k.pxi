# The positions of the k greatest or least along the last axis, best first. NaN counts as greatest.
#
# A heap in scratch keeps the best so far, with the worst of them at its root. Few elements beat that, so floats are
# first compared with it in bulk. If the last of equals wins, the axis is read from its end.

# needs core: elements, jobs, sizes, steps
# needs kernels/support: operands, ranking, walk
# needs kernels/movement: convert, copy

from libc.stdint cimport INT64_MAX, int64_t, uint64_t
from libc.string cimport memcpy, memset

from micrort.engine.simd.simd cimport *


cdef enum:
    TOP_K_CYCLES = 2        # for each element
    SINK_CYCLES = 20        # and more for each result
    MIN_RADIX_SORT = 200    # results, from which the heap is not what puts them in order
    MAX_SPARSENESS = 16     # elements for each result, beyond which that would not repay reading them again
    SAMPLE_STEP = 8         # between the elements from which a bar for many results is guessed
    SKIPPED_VECS = 4        # that are compared with the root at once
    RANKED_SLICES = 64      # that go abreast to find the best of each
    RANKED_DEPTH = 32       # the elements of each that scratch holds at a time
    MAX_SHORT_SLICE = 256   # A longer one that is dense is quicker on its own.


cdef struct Ranking:
    const char* x
    Py_ssize_t stride, length  # the stride is in elements
    int type
    float sign  # that makes the best the greatest


cdef inline bint any_exceeds(const float* x, float sign, float bar) noexcept nogil:
    cdef vec count = vsplat(0)
    cdef int v
    for v in range(SKIPPED_VECS):
        count = vselect(vless_equal(vmul(vload(x + v * LANES), vsplat(sign)), vsplat(bar)), count, vsplat(1))
    return vsum(count) != 0


cdef Py_ssize_t next_contender(const Ranking* r, Py_ssize_t i, Py_ssize_t root) noexcept nogil:
    """Return the first position from `i` on whose float32 may be better than that at `root`, or else the length."""
    cdef const float* x = <const float*>r.x
    cdef float sign = r.sign, bar = x[root * r.stride] * sign
    cdef Py_ssize_t stride = r.stride, length = r.length
    while stride == 1 and i + SKIPPED_VECS * LANES <= length and not any_exceeds(x + i, sign, bar):
        i += SKIPPED_VECS * LANES
    while i < length and x[i * stride] * sign <= bar:
        i += 1
    return i


cdef inline Py_ssize_t next_integer_contender(const Ranking* r, Py_ssize_t i, int64_t bar, int type) noexcept nogil:
    cdef int64_t flip = -(r.sign < 0)
    while i < r.length and ordering_key(r.x + i * r.stride * item_size(type), type) ^ flip <= bar:
        i += 1
    return i


cdef inline Ranked entry_at(const Ranking* r, Py_ssize_t i) noexcept nogil:
    return Ranked(ordering_key(r.x + i * r.stride * item_size(r.type), r.type) ^ -(r.sign < 0), i)


cdef outlined fill_heap(const Ranking* r, Ranked* heap, Py_ssize_t k, bint in_order) noexcept nogil:
    """Gather the best in a heap. Or, given that heap, replace it by the same entries in order of position."""
    cdef Py_ssize_t i = 0, count = 0
    cdef Ranked entry, worst = heap[0] if in_order else Ranked(0, 0)
    while i < r.length:
        entry = entry_at(r, i)
        i += 1
        if in_order:
            heap[count] = entry
            count += not is_worse(entry, worst)
            continue
        if i <= k:
            sink(heap, k, k - i, entry)
        elif entry.key > heap[0].key:
            sink(heap, k, 0, entry)
        if i < k: continue
        elif r.type == T_FLOAT32: i = next_contender(r, i, heap[0].position)
        elif r.type == T_INT32: i = next_integer_contender(r, i, heap[0].key, T_INT32)
        elif r.type == T_INT64: i = next_integer_contender(r, i, heap[0].key, T_INT64)


cdef inline int digit_of(Ranked entry, int shift) noexcept nogil:
    """Return a byte of a number that is least for the best."""
    return <uint64_t>(entry.key ^ INT64_MAX) >> shift & 0xff


cdef outlined sort_by_digits(Ranked* entries, Py_ssize_t count) noexcept nogil:
    """Put the best first, and keep the order of equals. There is room for as many again after them."""
    cdef int starts[256]
    cdef Ranked* source = entries
    cdef Ranked* target = entries + count
    cdef Py_ssize_t i
    cdef int shift = 0, total, digit
    while shift < 64:
        memset(starts, 0, sizeof(starts))
        for i in range(count):
            starts[digit_of(source[i], shift)] += 1
        if starts[digit_of(source[0], shift)] < count:
            total = 0
            for digit in range(256):
                starts[digit], total = total, total + starts[digit]
            for i in range(count):
                digit = digit_of(source[i], shift)
                target[starts[digit]] = source[i]
                starts[digit] += 1
            source, target = target, source
        shift += 8
    if source != entries:
        memcpy(entries, source, count * sizeof(Ranked))


cdef inline bint guesses_bar(Py_ssize_t length, Py_ssize_t k) noexcept nogil:
    return k >= MIN_RADIX_SORT and length // SAMPLE_STEP >= k


cdef bint rank_above_guess(const Ranking* r, Ranked* entries, Py_ssize_t k) noexcept nogil:
    """Guess from a sample a bar that 1.5 k elements beat, and sort those. Return whether from k to 2 k did."""
    cdef Ranking sample = Ranking(r.x, r.stride * SAMPLE_STEP, r.length // SAMPLE_STEP, r.type, r.sign)
    cdef Py_ssize_t i = 0, count = 0
    fill_heap(&sample, entries, 3 * k // (2 * SAMPLE_STEP), False)
    cdef Ranked bar = entries[0]
    while i < r.length and count <= 2 * k:
        entries[count] = entry_at(r, i)
        count += entries[count].key > bar.key
        i = next_contender(r, i + 1, bar.position * SAMPLE_STEP) if r.type == T_FLOAT32 else i + 1
    if not k <= count <= 2 * k:
        return False
    sort_by_digits(entries, count)
    return True


cdef outlined rank_slice(const Ranking* r, Ranked* heap, Py_ssize_t k) noexcept nogil:
    """Leave the best in the heap, in order."""
    cdef Py_ssize_t i
    cdef Ranked entry
    if guesses_bar(r.length, k) and rank_above_guess(r, heap, k):
        return
    fill_heap(r, heap, k, False)
    if k >= MIN_RADIX_SORT and r.length // k < MAX_SPARSENESS:
        fill_heap(r, heap, k, True)
        sort_by_digits(heap, k)
        return
    for i in range(k - 1, 0, -1):
        entry, heap[i] = heap[i], heap[0]
        sink(heap, i, 0, entry)


cdef outlined take_rows(const float* rows, Py_ssize_t stride, Py_ssize_t first, Py_ssize_t depth, float* bests,
                        float* places, bint greatest) noexcept nogil:
    """Update the best element, and its position, for a vector's worth of slices."""
    cdef vec best = vload(bests), place = vload(places), here = vsplat(first), x
    cdef mask is_open
    cdef Py_ssize_t i
    for i in range(depth):
        x = vload(rows + i * stride)
        if greatest:
            is_open = vequal(best, best)
            place = vselect(is_open, vselect(vless_equal(x, best), place, here), place)
            best = vselect(is_open, vmax(best, x), best)
        else:
            is_open = vequal(x, x)
            place = vselect(is_open, vselect(vless_equal(best, x), place, here), place)
            best = vselect(is_open, vmin(best, x), best)
        here = vadd(here, vsplat(1))
    vstore(bests, best)
    vstore(places, place)


cdef outlined best_of_each(const Ranking* r, Py_ssize_t across, Py_ssize_t count, float* rows,
                           float* places) noexcept nogil:
    """Find the best of several slices, with one in each lane. The first element of each is the one to beat."""
    cdef float bests[RANKED_SLICES]
    cdef Py_ssize_t start = 0, depth, lane
    cdef Grid x = Grid(NULL, r.stride, across)
    memset(places, 0, RANKED_SLICES * sizeof(float))
    while start < r.length:
        depth, x.data = min(r.length - start, RANKED_DEPTH), <char*>r.x + start * r.stride * item_size(r.type)
        widen_block(x, r.type, rows, depth, count)
        memset(rows + depth * count, 0, LANES * sizeof(float))  # The last vector may reach past the last row.
        if start == 0:
            memcpy(bests, rows, round_up(count, LANES) * sizeof(float))
        lane = 0
        while lane < count:
            take_rows(rows + lane, count, start, depth, bests + lane, places + lane, r.sign > 0)
            lane += LANES
        start += depth


cdef inline bint ranks_abreast(const Job* job) noexcept nogil:
    """Return whether only the best is wanted, of enough slices, and float32 holds their elements and positions."""
    cdef Py_ssize_t length = axis_length(job, X)
    if type_of(job, X) == T_FLOAT32 and axis_stride(job, X) == 1 and length > MAX_SHORT_SLICE:
        return False
    return (axis_length(job, Y) == 1 and job.columns.extent >= 4 and length <= 1 << 24
            and (type_of(job, X) == T_FLOAT32 or item_size(type_of(job, X)) <= 2))


cdef void top_k_plane(const Job* job, const Task* task, const Plane* plane) noexcept nogil:
    cdef const AxisOptions* options = &job.step.options.axis
    cdef Ranking r = Ranking(NULL, axis_stride(job, X), axis_length(job, X), type_of(job, X),
                             1 if options.function == F_MAX else -1)
    cdef Py_ssize_t k = axis_length(job, Y), first = 0, direction = 1, row, column, count, i
    cdef Ranked* heap = <Ranked*>task.scratch
    cdef float places[RANKED_SLICES]
    cdef int64_t* y
    if options.last_wins:
        first, direction, r.stride = r.length - 1, -1, -r.stride
    for row in range(plane.rows):
        column = 0
        while column < plane.columns:
            r.x = element_of(job, plane, X, row, column) - first * r.stride * item_size(r.type)
            y = <int64_t*>element_of(job, plane, Y, row, column)
            if ranks_abreast(job):
                count = min(plane.columns - column, RANKED_SLICES)
                best_of_each(&r, plane.across[X], count, <float*>task.scratch, places)
                for i in range(count):
                    y[i * plane.across[Y]] = first + direction * <int>places[i]
                column += count
            else:
                rank_slice(&r, heap, k)
                for i in range(k):
                    y[i * axis_stride(job, Y)] = first + direction * heap[i].position
                column += 1


cdef void top_k(const Job* job, const Task* task) noexcept nogil:
    walk(job, task, top_k_plane)


cdef void prepare_top_k(Job* job) noexcept nogil:
    job.kernel = top_k
    job.cycles = element_count(job, X) * TOP_K_CYCLES + element_count(job, Y) * SINK_CYCLES
    prepare_walk(job, 1)
    if ranks_abreast(job):
        job.scratch_bytes = (RANKED_DEPTH * RANKED_SLICES + LANES) * sizeof(float)
    else:
        job.columns.grain = 1
        job.scratch_bytes = 2 * axis_length(job, Y) * sizeof(Ranked)
        if guesses_bar(axis_length(job, X), axis_length(job, Y)):
            job.scratch_bytes *= 2
