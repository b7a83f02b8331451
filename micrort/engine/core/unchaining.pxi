# A plan's chains are chosen for two threads. Among many, the strips get so low that the halos outweigh what the rings
# save, or there are fewer rows than threads. Such a chain is unchained: its steps run as jobs of their own, and its
# rings become whole tensors that all threads share.

# needs core: chain, division, jobs, limits, sizes, steps, stopping

cdef enum:
    BARRIER_CYCLES = 3000
    BYTES_PER_CYCLE = 16         # by which a whole tensor is slower than a ring
    FOREIGN_BYTES_PER_CYCLE = 4  # of rows that another core wrote
    TOO_MANY_BYTES = 1000000000  # for any team's caches; a larger size counts as this, so that it fits 32 bits


cdef inline bint is_unchained(const Job* job) noexcept nogil:
    return job.tasks == 0


cdef double strip_cycles(const Job* chain, Span rows) noexcept nogil:
    """Return the cost of some rows of one sample, with their halos."""
    cdef Span made[MAX_CHAIN]
    cdef Span held[MAX_CHAIN]
    cdef const Job* job
    cdef double cycles = 0
    cdef int i
    rows_needed(chain, rows, made, held)
    for i in range(chained_steps(chain)):
        job = chain + 1 + i
        cycles += max(made[i].stop - made[i].start, 0) * job.cell_cycles * job.columns.extent
    return cycles


cdef double foreign_bytes(const Job* job) noexcept nogil:
    """Return how much of a ring a step's windows take beyond a thread's own rows."""
    cdef const Tensor* x = &job.step.operands[X]
    if x.space != S_RING or not job.reach:
        return 0
    cdef Py_ssize_t middle = middle_of(Span(0, job.rows.extent), job.rows.grain)
    cdef Span read = job.reach(job, Span(middle, min(middle + job.rows.grain, job.rows.extent)))
    cdef double share = <double>(read.stop - read.start) / x.shape[1] - <double>job.rows.grain / job.rows.extent
    return max(share, 0) * sample_bytes(x)


cdef double cycles_apart(const Job* job, Py_ssize_t threads) noexcept nogil:
    """Return the time that a chain's step would take as a job of its own."""
    cdef const Tensor* y = &job.step.operands[Y]
    cdef double cycles = job.cycles + (tensor_bytes(y) / BYTES_PER_CYCLE if y.space == S_RING else 0)
    cycles *= divide_evenly(job, threads).largest_share
    return cycles + foreign_bytes(job) / FOREIGN_BYTES_PER_CYCLE + BARRIER_CYCLES


cdef bint is_quicker_unchained(const Job* chain, Py_ssize_t threads) noexcept nogil:
    cdef Axis rows = Axis(chain.rows.extent, chain.rows.grain, divide_evenly(chain, threads).rows)
    cdef Py_ssize_t strips = ceil_div(chain.samples.extent * rows.parts, threads)  # of the busiest thread
    cdef Py_ssize_t middle = (rows.parts - 1) // 2, i
    cdef Span strip = parts_of(&rows, middle, middle)
    cdef double apart = 0
    cdef double margin = 0.95  # since a run that goes alone is quicker chained
    for i in range(1, chained_steps(chain) + 1):
        apart += cycles_apart(chain + i, threads)
    return apart < margin * strips * strip_cycles(chain, strip)


cdef double place_whole_rings(const Job* chain, double* starts) noexcept nogil:
    """Give each ring the lowest offset that is clear of those still in use, and return the bytes that all take."""
    cdef double stops[MAX_CHAIN]
    cdef Py_ssize_t last_uses[MAX_CHAIN]
    cdef const Tensor* tensor
    cdef Py_ssize_t i, operand, ring, other
    cdef double total = 0, size
    for ring in range(MAX_CHAIN):
        starts[ring] = stops[ring] = last_uses[ring] = 0
    for i in range(1, chained_steps(chain) + 1):
        for operand in range(MAX_OPERANDS):
            if chain[i].step.operands[operand].space == S_RING:
                last_uses[chain[i].step.operands[operand].ring] = i
    for i in range(1, chained_steps(chain) + 1):
        tensor = &chain[i].step.operands[Y]
        if tensor.space != S_RING or stops[tensor.ring]:
            continue
        ring, size = tensor.ring, tensor.shape[0] * sample_bytes(tensor)
        other = 0
        while other < MAX_CHAIN:
            if last_uses[other] >= i and starts[other] < starts[ring] + size and starts[ring] < stops[other]:
                starts[ring], other = stops[other], 0
            else:
                other += 1
        stops[ring] = starts[ring] + round_up(<Py_ssize_t>min(size, <int>TOO_MANY_BYTES), ALIGNMENT)
        total = max(total, stops[ring])
    return total


cdef Py_ssize_t bytes_to_unchain(const Job* job, Py_ssize_t threads) noexcept nogil:
    """Return the shared bytes that a job takes once it is unchained, or 0 if it should stay as it is."""
    cdef double starts[MAX_CHAIN]
    if threads == 1 or job.step.kind != K_CHAIN or not is_quicker_unchained(job, threads):
        return 0
    cdef double total = place_whole_rings(job, starts)
    return <Py_ssize_t>total if total <= threads * L2_BYTES else 0


cdef void unchain(Job* chain) noexcept nogil:
    cdef double starts[MAX_CHAIN]
    cdef Tensor* tensor
    cdef Py_ssize_t i, operand
    place_whole_rings(chain, starts)
    chain.tasks = 0
    for i in range(1, chained_steps(chain) + 1):
        chain[i].scratch_bytes = round_up(chain[i].scratch_bytes, ALIGNMENT)
        for operand in range(MAX_OPERANDS):
            tensor = &chain[i].step.operands[operand]
            if tensor.space == S_RING:
                tensor.strides[0] = tensor.shape[1] * tensor.strides[1]
                chain[i].rings[operand] = Ring(<Py_ssize_t>starts[tensor.ring], 0)
