# A chain runs its steps band by band, so that what passes between them never leaves the cache.
#
# Each intermediate is a ring of a few rows in the thread's scratch. To finish a band of the last step, the
# chain works out backwards which rows each step must have made, then lets each make those it still lacks.
# A task is a strip of such bands, taken downwards or upwards. The rings outlast it, so a thread that goes on to the
# next strip repeats nothing. One that starts elsewhere repeats a halo: the rows that its windows share with another's.

# needs core: jobs, limits, run, sizes, steps, stopping

from libc.stdint cimport int64_t
from libc.string cimport memset

from micrort.engine.port.sets cimport *


cdef enum:
    TRIAL_BANDS = 4  # by which a height is judged, since the later ones need about the same


cdef struct RingContents:
    # What one thread's rings hold.
    Py_ssize_t sample     # or -1, for nothing
    Span rows[MAX_CHAIN]  # that each step made for the last band


cdef inline Span joined(Span a, Span b) noexcept nogil:
    if a.start >= a.stop:
        return b
    return a if b.start >= b.stop else Span(min(a.start, b.start), max(a.stop, b.stop))


cdef void rows_needed(const Job* chain, Span band, Span* made, Span* held) noexcept nogil:
    """Find, for a band of the result, the rows that each step must have `made`, and that each ring has then `held`."""
    cdef const Job* job
    cdef const Tensor* tensor
    cdef Span rows
    cdef int i, operand
    memset(held, 0, MAX_CHAIN * sizeof(Span))
    for i in range(chain.step.options.chain.steps - 1, -1, -1):
        job, rows = chain + 1 + i, band
        tensor = &job.step.operands[Y]
        if tensor.space == S_RING:
            rows = held[tensor.ring]
        made[i] = rows
        if rows.start >= rows.stop:
            continue
        if job.rows.grain > 1 and tensor.space == S_RING:
            rows = Span(rows.start // job.rows.grain * job.rows.grain,
                        min(round_up(rows.stop, job.rows.grain), job.rows.extent))
            made[i] = held[tensor.ring] = rows
        for operand in range(1, MAX_OPERANDS):
            tensor = &job.step.operands[operand]
            if tensor.space == S_RING:
                held[tensor.ring] = joined(held[tensor.ring],
                                           job.reach(job, rows) if operand == X and job.reach else rows)


cdef Py_ssize_t place_rings(Job* chain, Py_ssize_t band, Py_ssize_t stop) noexcept nogil:
    """Size the rings for bands of this height, down to a row. Lay them out in scratch, and return their bytes."""
    cdef Span made[MAX_CHAIN]
    cdef Span held[MAX_CHAIN]
    cdef Ring rings[MAX_CHAIN]
    cdef const Tensor* tensor
    cdef Py_ssize_t top = 0, total = 0
    cdef int i, operand
    for i in range(MAX_CHAIN):
        rings[i] = Ring(-1, 1)
    while top < stop:
        rows_needed(chain, Span(top, min(top + band, chain.rows.extent)), made, held)
        for i in range(MAX_CHAIN):
            rings[i].rows = max(rings[i].rows, held[i].stop - held[i].start)
        top += band
    for i in range(1, chain.step.options.chain.steps + 1):
        for operand in range(MAX_OPERANDS):
            tensor = &chain[i].step.operands[operand]
            if tensor.space != S_RING:
                continue
            if rings[tensor.ring].offset < 0:
                rings[tensor.ring].offset = total
                total += round_up(rings[tensor.ring].rows * tensor.strides[1] * item_size(tensor.type), ALIGNMENT)
            chain[i].rings[operand] = rings[tensor.ring]
    return total


cdef inline double budget_for_rings(double tensor_bytes, Py_ssize_t item_bytes) noexcept nogil:
    """Return the bytes that a chain's rings may take, given those of one sample of a tensor that passes through."""
    cdef double still_saving = tensor_bytes / 1.5  # Rings that hold most of a tensor would save no memory.
    cdef double share_of_cache = 0.6 if item_bytes == 1 else 1  # Bytes make high enough bands in less.
    return min(still_saving, RING_BYTES * share_of_cache)


cdef inline double sample_bytes(const Tensor* tensor) noexcept nogil:
    return <double>tensor.shape[1] * tensor.strides[1] * item_size(tensor.type)


cdef void prepare_chain(Job* chain) noexcept nogil:
    """Prepare a chain whose steps are prepared.

    Bands are as high as the cache allows, since each costs a call per step. A lean build takes the lowest.
    """
    cdef int steps = chain.step.options.chain.steps, i
    cdef Py_ssize_t scratch_bytes = 0, band, higher
    cdef const Tensor* result
    cdef double budget = 0
    chain.samples.extent, chain.rows.extent = chain[steps].samples.extent, chain[steps].rows.extent
    for i in range(1, steps + 1):
        chain.cycles += chain[i].cycles
        scratch_bytes = max(scratch_bytes, chain[i].scratch_bytes)
        result = &chain[i].step.operands[Y]
        if result.space != S_RING:
            chain.rows.grain = max(chain.rows.grain, chain[i].rows.grain)
        else:
            budget = max(budget, budget_for_rings(sample_bytes(result), item_size(result.type)))
    band = chain.rows.grain
    while band < chain.rows.extent and not is_lean(chain):
        higher = band + round_up(band // 4 + 1, chain.rows.grain)
        if place_rings(chain, higher, min(TRIAL_BANDS * <int64_t>higher, chain.rows.extent)) > budget:
            break
        band = higher
    chain.block_rows = band
    chain.block_columns = place_rings(chain, band, chain.rows.extent)
    chain.scratch_bytes = chain.block_columns + scratch_bytes


cdef inline Span lacking(Span needed, Span kept) noexcept nogil:
    if kept.start <= needed.start < kept.stop:
        return Span(kept.stop, needed.stop)
    return Span(needed.start, kept.start) if kept.start < needed.stop <= kept.stop else needed


cdef void run_chain(Run* run, const Job* chain, const Task* strip, RingContents* kept, bint upwards) noexcept nogil:
    cdef Span made[MAX_CHAIN]
    cdef Span held[MAX_CHAIN]
    cdef Py_ssize_t height = chain.block_rows
    cdef Span rest = strip.rows, band
    cdef const Job* job
    cdef Task task = strip[0]
    cdef int i
    if kept.sample != strip.sample:
        memset(kept, 0, sizeof(RingContents))
        kept.sample = strip.sample
    task.scratch = strip.scratch + chain.block_columns
    while rest.start < rest.stop and not strip.worker.stopped:
        band = rest
        if upwards:
            band.start = rest.stop = max((rest.stop - 1) // height * height, rest.start)
        else:
            band.stop = rest.start = min((rest.start // height + 1) * height, rest.stop)
        rows_needed(chain, band, made, held)
        for i in range(chain.step.options.chain.steps):
            job = chain + 1 + i
            task.rows, task.columns = lacking(made[i], kept.rows[i]), Span(0, job.columns.extent)
            if task.rows.start < task.rows.stop:
                find_operands(run, job, strip.scratch, &task)
                call_in_pieces(run, job, &task)
                kept.rows[i] = made[i]
