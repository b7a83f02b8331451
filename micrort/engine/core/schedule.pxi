# Fits a plan's jobs to so many threads.

# needs core: division, jobs, run, unchaining

from libc.string cimport memset


cdef enum:
    SECOND_THREAD_CYCLES = 24000  # the shared work that can repay a second thread. The clock shows whether it does.
    THREAD_CYCLES = 60000         # and each further one


cdef inline const Job* job_after(const Job* job) noexcept nogil:
    """Return the next job that threads take as such, and not as a step of a chain."""
    return job + 1 if is_unchained(job) else job + 1 + chained_steps(job)


cdef Py_ssize_t team_size(const Schedule* schedule, Py_ssize_t threads) noexcept nogil:
    cdef double shareable = 0
    cdef Py_ssize_t i
    for i in range(schedule.count):
        if not schedule.jobs[i].chained and threads_worth_using(&schedule.jobs[i], threads) > 1:
            shareable += schedule.jobs[i].cycles
    return <Py_ssize_t>min(threads, 2 + (shareable - SECOND_THREAD_CYCLES) / THREAD_CYCLES)


cdef Py_ssize_t shared_bytes_for(const Schedule* schedule, Py_ssize_t threads) noexcept nogil:
    """Return the shared bytes that a schedule for one thread would need, if it were divided among so many."""
    cdef Py_ssize_t most = 0, i
    threads = team_size(schedule, threads)
    for i in range(schedule.count):
        most = max(most, bytes_to_unchain(&schedule.jobs[i], threads))
    return most


cdef void divide_jobs(Schedule* schedule, Py_ssize_t threads) noexcept nogil:
    """Divide the jobs of a schedule that is for one thread."""
    cdef Py_ssize_t shared_bytes, i
    cdef Job* job
    schedule.threads = team_size(schedule, threads)
    for i in range(schedule.count if schedule.threads > 1 else 0):
        job = &schedule.jobs[i]
        divide(job, schedule.threads)
        shared_bytes = bytes_to_unchain(job, schedule.threads)
        if shared_bytes:
            unchain(job)
            schedule.shared_bytes = max(schedule.shared_bytes, shared_bytes)


cdef inline void leave_undivided(Schedule* schedule) noexcept nogil:
    schedule.threads, schedule.shared_bytes = 1, 0
    memset(&schedule.payoff, 0, sizeof(Payoff))
