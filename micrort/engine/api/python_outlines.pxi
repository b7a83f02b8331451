# A schedule's steps, as Python numbers and describes them.

# needs core: jobs, run, steps


cdef arithmetic_of(const Job* job):
    """Return the type in which a job multiplies, or None unless its step leaves a choice."""
    if job.step.kind not in (K_CONV, K_MATMUL) or job.step.options.conv.arithmetic == M_FLOAT32:
        return None
    if not job.multiply_rounded:
        return "float32"
    return "float16" if job.step.options.conv.arithmetic == M_FLOAT16 else "bfloat16"


cdef list outline_of(const Schedule* schedule):
    """Return the kind of each step but the chain steps, with the number of its chain or None, and its arithmetic."""
    cdef const Job* job
    cdef Py_ssize_t chain = -1, i
    steps = []
    for i in range(schedule.count):
        job = &schedule.jobs[i]
        if job.step.kind == K_CHAIN:
            chain += 1
        else:
            steps.append((job.step.kind, chain if job.chained else None, arithmetic_of(job)))
    return steps


cdef Py_ssize_t step_number(const Schedule* schedule, Py_ssize_t job) noexcept nogil:
    """Return a job's number among the steps that are not chains."""
    cdef Py_ssize_t number = 0, i
    for i in range(job):
        number += schedule.jobs[i].step.kind != K_CHAIN
    return number
