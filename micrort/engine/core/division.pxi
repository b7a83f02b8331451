# Divides one job's work into tasks for so many threads.
#
# Each thread gets the same share of every job, so that it mostly reads what it wrote itself. A large share is cut
# further, so that a thread which falls behind can be helped.

# needs core: jobs, sizes, steps

from libc.stdint cimport int64_t


cdef enum:
    MAX_QUEUED = 31           # tasks of one job for one thread
    TASK_CYCLES = 4000        # a smaller share gains less than a barrier costs
    TASK_BYTES = 3072         # unless it moves this many, which would otherwise go from core to core
    FINE_TASK_CYCLES = 12000  # the least size of tasks beyond one per thread


cdef struct Division:
    Py_ssize_t samples, rows, columns  # parts of each axis
    double largest_share               # of the work, that any thread gets


cdef inline Py_ssize_t chained_steps(const Job* job) noexcept nogil:
    return job.step.options.chain.steps if job.step.kind == K_CHAIN else 0


cdef inline Py_ssize_t grains(const Axis* axis) noexcept nogil:
    return ceil_div(axis.extent, axis.grain)


cdef Py_ssize_t start_of_part(const Axis* axis, Py_ssize_t part) noexcept nogil:
    if part == 0 or part == axis.parts:
        return axis.extent if part else 0
    return (<int64_t>part * grains(axis) + axis.parts - 1) // axis.parts * axis.grain


cdef inline Span parts_of(const Axis* axis, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    return Span(start_of_part(axis, first), start_of_part(axis, last + 1))


cdef Span find_tasks(const Job* job, Span tasks, Task* task) noexcept nogil:
    """Set the rows and columns of some tasks, which differ along only one axis, and return their samples."""
    cdef Py_ssize_t first = tasks.start, last = tasks.stop - 1, across = job.columns.parts, down = job.rows.parts
    task.columns = parts_of(&job.columns, first % across, last % across)
    task.rows = parts_of(&job.rows, first // across % down, last // across % down)
    return parts_of(&job.samples, first // across // down, last // across // down)


cdef inline Span tasks_of_queue(const Job* job, Py_ssize_t queue, Py_ssize_t threads) noexcept nogil:
    return Span(ceil_div(queue * job.tasks, threads), ceil_div((queue + 1) * job.tasks, threads))


cdef double tensor_bytes(const Tensor* tensor) noexcept nogil:
    cdef double total = item_size(tensor.type)
    cdef int axis
    for axis in range(tensor.rank):
        total *= tensor.shape[axis]
    return total


cdef Py_ssize_t threads_worth_using(const Job* job, Py_ssize_t threads) noexcept nogil:
    cdef const Job* last = job + chained_steps(job)
    cdef double moved = tensor_bytes(&last.step.operands[Y])
    if job.step.kind in (K_REDUCE, K_POOL):
        moved = max(moved, tensor_bytes(&job.step.operands[X]))
    return <Py_ssize_t>min(max(job.cycles / TASK_CYCLES + 0.5, moved / TASK_BYTES), threads) or 1


cdef double largest_part(const Axis* axis, Py_ssize_t parts) noexcept nogil:
    return <double>ceil_div(grains(axis), parts) * axis.grain / axis.extent if parts > 1 else 1


cdef Division divide_sample(const Job* job, Py_ssize_t most) noexcept nogil:
    """Divide a sample into at most so many parts. The axis that the kernel prefers must be much worse to give way."""
    cdef const Axis* first = &job.columns if job.columns_first else &job.rows
    cdef const Axis* second = &job.rows if job.columns_first else &job.columns
    cdef Division best = Division(1, 1, 1, 1)
    cdef Py_ssize_t firsts, seconds
    cdef double handicap = 1, share
    for seconds in range(1, min(most, grains(second)) + 1):
        firsts = min(most // seconds, grains(first))
        share = largest_part(first, firsts) * largest_part(second, seconds) * handicap
        if share < best.largest_share:
            best = Division(1, seconds, firsts, share) if job.columns_first else Division(1, firsts, seconds, share)
        handicap = 1.2
    return best


cdef Division divide_evenly(const Job* job, Py_ssize_t threads) noexcept nogil:
    """Divide a job into few tasks, which leave little of any thread idle."""
    threads = threads_worth_using(job, threads)
    cdef Py_ssize_t samples = grains(&job.samples) or 1, parts = max(threads // samples, 1)
    cdef double least_busy_share = 0.85  # of all the threads' time
    while samples * parts < least_busy_share * round_up(samples * parts, threads):
        parts += 1
    cdef Division division = divide_sample(job, parts)
    parts = division.rows * division.columns
    division.samples = samples if parts > 1 else min(samples, threads)
    division.largest_share *= <double>ceil_div(samples * parts, threads) / samples
    return division


cdef double reread_bytes(const Job* job) noexcept nogil:
    """Return the bytes of weights that each task reads, if the rows are divided."""
    cdef double total = 0
    cdef Py_ssize_t i
    for i in range(1 + chained_steps(job)):
        if job[i].step.kind in (K_CONV, K_MATMUL):
            total += tensor_bytes(&job[i].step.operands[W]) / (job[i].step.operands[W].shape[0] or 1)
    return total


cdef inline Axis* divided_axis(Job* job) noexcept nogil:
    if job.rows.parts > 1:
        return &job.rows
    return &job.columns if job.columns.parts > 1 else &job.samples


cdef void divide(Job* job, Py_ssize_t threads) noexcept nogil:
    """Set a job's tasks. Where each thread gets one part of one axis, that part is cut further if it is large."""
    cdef Division division = divide_evenly(job, threads)
    job.samples.parts, job.rows.parts, job.columns.parts = division.samples, division.rows, division.columns
    job.tasks = division.samples * division.rows * division.columns
    cdef Axis* axis = divided_axis(job)
    cdef bint has_one_part_each = threads > 1 and job.tasks == axis.parts == threads
    if job.coarse or not has_one_part_each:
        return
    cdef double least_cycles = FINE_TASK_CYCLES + (reread_bytes(job) / 2 if division.rows > 1 else 0)
    cdef Py_ssize_t queued = <Py_ssize_t>min(job.cycles / threads / least_cycles, <int>MAX_QUEUED) or 1
    job.tasks = axis.parts = min(queued * threads, grains(axis))
