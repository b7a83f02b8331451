# Divides each job's work into tasks for so many threads.

# needs core: jobs, run, sizes, steps

from libc.stdint cimport int64_t


cdef enum:
    TASKS_PER_THREAD = 4        # enough for a thread that falls behind to be helped out
    TASK_CYCLES = 6000          # a smaller task loses more in moving its data between cores than it gains
    FINE_TASK_CYCLES = 60000    # the least size of tasks beyond one per thread
    THREAD_CYCLES = 60000       # the shared work that repays waking one more thread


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
        wanted = take_parts(&job.columns, wanted, threads)
        take_parts(&job.rows, wanted, threads)
    else:
        wanted = take_parts(&job.rows, wanted, threads)
        take_parts(&job.columns, wanted, threads)
    job.tasks = job.samples.parts * job.rows.parts * job.columns.parts


cdef void divide_jobs(Schedule* schedule, Py_ssize_t threads) noexcept nogil:
    cdef double shareable = 0
    cdef Py_ssize_t i
    for i in range(schedule.count):
        if schedule.jobs[i].cycles > 2 * TASK_CYCLES and not schedule.jobs[i].chained:
            shareable += schedule.jobs[i].cycles
    schedule.threads = <Py_ssize_t>min(threads, 1 + shareable / THREAD_CYCLES)
    for i in range(schedule.count):
        divide(&schedule.jobs[i], schedule.threads)
