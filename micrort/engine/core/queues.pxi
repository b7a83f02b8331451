# Each thread's queue of the tasks of one job. Its owner takes them from one end, and other threads from the other.
#
# Threads are paired. The first of a pair goes forwards and the second backwards, so they work towards each other, and
# the quicker simply carries on past the middle. What each has done is then all of a piece, and no halo is repeated.

# needs core: division, jobs, run, sizes

from micrort.engine.port.platform cimport *


cdef enum:
    # A queue's counter holds the number of a job, and then how many tasks are taken from the back and from the front.
    BACK = MAX_QUEUED + 1
    JOB = BACK * BACK
    MAX_CLAIM_CYCLES = 1000000  # after which a thread should be free to rest


cdef inline bint goes_backwards(Py_ssize_t thread, Py_ssize_t queue) noexcept nogil:
    return (queue & 1) == (thread == queue)


cdef inline Py_ssize_t tasks_to_claim(const Job* job, Py_ssize_t left) noexcept nogil:
    """Take half of what is left, so that calls are few, and yet the last are short."""
    if left == 1 or max(job.samples.parts, job.rows.parts, job.columns.parts) < job.tasks:
        return 1
    return <Py_ssize_t>min(ceil_div(left, 2), <int>MAX_CLAIM_CYCLES / job.cycles * job.tasks) or 1


cdef Span claim(const Run* run, const Job* job, Py_ssize_t queue, bint backwards) noexcept nogil:
    """Take some of a queue's tasks, which can run as one. The span is empty if none is left."""
    cdef Py_ssize_t* counter = &run.queues[queue].value
    cdef Py_ssize_t fresh = (job - run.schedule.jobs) * JOB, seen, state, count
    cdef Span tasks = tasks_of_queue(job, queue, run.threads), left
    while tasks.start < tasks.stop:
        seen = atomic_read(counter)
        state = max(seen, fresh)
        left = Span(tasks.start + state % BACK, tasks.stop - state % JOB // BACK)
        if state >= fresh + JOB or left.start == left.stop:
            break
        count = tasks_to_claim(job, left.stop - left.start)
        if atomic_swap_if(counter, seen, state + (count * BACK if backwards else count)):
            return Span(left.stop - count, left.stop) if backwards else Span(left.start, left.start + count)
    return Span(0, 0)
