# Takes a plan: finds each step's kernel, and divides its work into tasks for so many threads.

cdef enum:
    TASKS_PER_THREAD = 4        # enough for a thread that falls behind to be helped out
    TASK_CYCLES = 6000          # a smaller task loses more in moving its data between cores than it gains
    FINE_TASK_CYCLES = 60000    # the least size of tasks beyond one per thread
    THREAD_CYCLES = 60000       # the shared work that repays waking one more thread


cdef bint prepare_cold(Job* job) noexcept nogil:
    cdef int64_t kind = job.step.kind
    if kind == K_INTEGER_MAP: prepare_integer_map(job)
    elif kind == K_SCAN: prepare_scan(job)
    elif kind == K_TOP_K: prepare_top_k(job)
    elif kind == K_GATHER: prepare_gather(job)
    elif kind == K_SCATTER: prepare_scatter(job)
    elif kind == K_ROI_ALIGN: prepare_roi_align(job)
    return job.kernel != NULL


cdef inline Py_ssize_t chained_steps(const Job* job) noexcept nogil:
    return job.step.options.chain.steps if job.step.kind == K_CHAIN else 0


cdef inline Py_ssize_t grains(const Axis* axis) noexcept nogil:
    return ceil_div(axis.extent, axis.grain)


cdef inline Span part_of(const Axis* axis, Py_ssize_t part) noexcept nogil:
    if axis.parts == 1:
        return Span(0, axis.extent)
    return Span(<int64_t>part * grains(axis) // axis.parts * axis.grain,
                min(<int64_t>(part + 1) * grains(axis) // axis.parts * axis.grain, axis.extent))


cdef Py_ssize_t take_parts(Axis* axis, Py_ssize_t wanted, Py_ssize_t threads) noexcept nogil:
    """Divide the axis as far as it goes, and return into how many each part must still be divided."""
    axis.parts = min(wanted, grains(axis))
    return 1 if axis.parts >= threads else ceil_div(min(wanted, threads), axis.parts)


cdef void divide(Job* job, Py_ssize_t threads) noexcept nogil:
    cdef Py_ssize_t wanted = 1
    if threads > 1:
        wanted = <Py_ssize_t>min(job.cycles / TASK_CYCLES + 0.5, threads) or 1
        if wanted == threads and not job.coarse:
            wanted *= <Py_ssize_t>min(job.cycles / FINE_TASK_CYCLES / threads, TASKS_PER_THREAD) or 1
    wanted = take_parts(&job.samples, wanted, threads)
    if job.columns_first:
        take_parts(&job.rows, take_parts(&job.columns, wanted, threads), threads)
    else:
        take_parts(&job.columns, take_parts(&job.rows, wanted, threads), threads)
    job.tasks = job.samples.parts * job.rows.parts * job.columns.parts


cdef Py_ssize_t prepare_jobs(Schedule* schedule, const char* tables, JobPreparer prepare_hot) noexcept nogil:
    """Given jobs that hold only their steps. Returns the number of a step that has no kernel, or -1."""
    cdef Job* job
    cdef Py_ssize_t chain_end = -1, i
    for i in range(schedule.count):
        job = &schedule.jobs[i]
        job.tables, job.chained = tables, i <= chain_end
        job.samples = job.rows = job.columns = Axis(1, 1, 1)
        if job.step.kind == K_CHAIN:
            chain_end = i + chained_steps(job)
        elif not (prepare_hot(job) or prepare_cold(job)):
            return i
    schedule.scratch_bytes = 0
    for i in range(schedule.count):
        job = &schedule.jobs[i]
        if job.step.kind == K_CHAIN:
            prepare_chain(job)
        job.cell_cycles = job.cycles / max(<double>job.samples.extent * job.rows.extent * job.columns.extent, 1)
        if not job.chained:
            job.scratch_bytes = round_up(job.scratch_bytes, ALIGNMENT)
            schedule.scratch_bytes = max(schedule.scratch_bytes, job.scratch_bytes)
    return -1


cdef void make_room_for_scratch(Schedule* schedule) noexcept nogil:
    """The first thread's is at the end of the arena, which most steps leave unused."""
    cdef const Job* job
    cdef Py_ssize_t i
    for i in range(schedule.count):
        job = &schedule.jobs[i]
        schedule.arena_bytes = max(schedule.arena_bytes, round_up(job.step.arena_bytes, ALIGNMENT) + job.scratch_bytes)


cdef void divide_jobs(Schedule* schedule, Py_ssize_t threads) noexcept nogil:
    cdef double shareable = 0
    cdef Py_ssize_t i
    for i in range(schedule.count):
        if schedule.jobs[i].cycles > 2 * TASK_CYCLES and not schedule.jobs[i].chained:
            shareable += schedule.jobs[i].cycles
    schedule.threads = <Py_ssize_t>min(threads, 1 + shareable / THREAD_CYCLES)
    for i in range(schedule.count):
        divide(&schedule.jobs[i], schedule.threads)
