# How a schedule divides its work, for tools and tests that count it.

# needs core: division, jobs, run, schedule, steps, stopping, unchaining


cdef double queue_cycles(const Job* job, Span tasks) noexcept nogil:
    cdef double cycles = 0
    cdef Py_ssize_t first = tasks.start, stop, samples
    cdef Span span
    cdef Task task
    while first < tasks.stop:
        stop = first + 1
        if job.step.kind == K_CHAIN:  # The strips of one sample make one.
            stop = min((first // job.rows.parts + 1) * job.rows.parts, tasks.stop)
        span = find_tasks(job, Span(first, stop), &task)
        samples, first = span.stop - span.start, stop
        if job.step.kind == K_CHAIN:
            cycles += samples * strip_cycles(job, task.rows)
        else:
            cycles += samples * cycles_of(job, &task)
    return cycles


cdef list workloads_of(const Schedule* schedule):
    """Return, for each stretch between two barriers, its tasks and the rough cycles that fall to each thread."""
    cdef const Job* job = schedule.jobs
    workloads = []
    while job < schedule.jobs + schedule.count:
        if not is_unchained(job):
            cycles = [queue_cycles(job, tasks_of_queue(job, i, schedule.threads)) for i in range(schedule.threads)]
            workloads.append((job.tasks, cycles))
        job = job_after(job)
    return workloads
