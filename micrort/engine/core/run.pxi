# A plan as the engine has taken it, and one inference of it.

# needs core: jobs, limits, steps

from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memset

from micrort.engine.port.platform cimport *


cdef struct Payoff:
    # What a plan's other threads have been gaining, in nanoseconds. See payoff.pxi.
    double alone              # of a run on one thread, or 0 until one has been timed
    double together           # of all runs since the last such
    double balance
    Py_ssize_t runs_together
    Py_ssize_t runs_alone     # that are still to come
    Py_ssize_t backoff


cdef struct Schedule:
    Job* jobs
    Py_ssize_t count
    Py_ssize_t threads        # those worth using, which may be fewer than were offered
    Py_ssize_t arena_bytes
    Py_ssize_t scratch_bytes  # for each thread
    Py_ssize_t shared_bytes   # for the tensors within chains that are unchained
    Payoff payoff


cdef union Counter:
    Py_ssize_t value
    char own_cache_lines[128]  # CPUs fetch them in pairs


cdef struct Timing:
    int64_t finished_at  # for a job that is not in a chain
    Py_ssize_t busy      # nanoseconds in its kernel, over all threads


cdef enum RunState:
    IDLE
    RUNNING
    STOP_ASKED


cdef struct Randomness:
    # All that a run's random numbers depend on, beside its steps.
    uint64_t seed
    uint64_t entropy  # which is added to the seed for the nodes that have none of their own
    uint64_t runs     # that came before this one, since the seed was set


cdef struct Run:
    const Schedule* schedule
    Py_ssize_t threads  # the schedule's, or 1
    Payoff* payoff
    char** spaces
    FrameStrides strides
    Counter* finished   # tasks, over all jobs
    Counter* queues     # for each thread, which of its tasks are taken
    char* shared
    char* scratch
    Timing* timings     # for each job, or NULL
    Py_ssize_t fault    # the first that a step met
    Py_ssize_t faulty_step
    Py_ssize_t stopped  # whether a thread has left its work undone
    Py_ssize_t* state   # a RunState that any thread may change, or NULL
    bint (*wants_stop)(void* watcher) noexcept nogil  # asked now and then by worker 0, or NULL
    void* watcher
    Randomness randomness


cdef inline Randomness next_run(Randomness* generator) noexcept nogil:
    """Count a run, and return its randomness."""
    generator.runs += 1
    return Randomness(generator.seed, generator.entropy, generator.runs - 1)


cdef inline Py_ssize_t thread_bytes(const Schedule* schedule) noexcept nogil:
    return sizeof(Counter) + schedule.scratch_bytes


cdef inline Py_ssize_t context_bytes(const Schedule* schedule) noexcept nogil:
    """Return the size of a context: the arena, the counters, the shared bytes, and the other threads' scratch."""
    return (schedule.arena_bytes + 2 * sizeof(Counter) + schedule.shared_bytes
            + (schedule.threads - 1) * thread_bytes(schedule))


cdef inline char* scratch_of(const Run* run, const Job* job, Py_ssize_t worker) noexcept nogil:
    if worker == 0:
        return <char*>run.finished - job.scratch_bytes
    return run.scratch + (worker - 1) * run.schedule.scratch_bytes


cdef void start_run(Run* run, const Schedule* schedule, char** spaces, char* context) noexcept nogil:
    run.schedule, run.spaces, run.timings, run.fault = schedule, spaces, NULL, NO_FAULT
    run.threads, run.payoff = schedule.threads, <Payoff*>&schedule.payoff
    run.stopped, run.state, run.wants_stop = False, NULL, NULL
    run.strides = FrameStrides(NULL, False)
    spaces[<int>S_ARENA] = context
    run.finished = <Counter*>(context + schedule.arena_bytes)
    run.queues = run.finished + 1
    run.shared = <char*>(run.queues + schedule.threads)
    run.scratch = run.shared + schedule.shared_bytes
    memset(run.finished, 0, (schedule.threads + 1) * sizeof(Counter))


cdef inline void find_operands(const Run* run, const Job* job, char* rings, Task* task) noexcept nogil:
    cdef const Tensor* tensor
    cdef int operand
    for operand in range(MAX_OPERANDS):
        tensor = &job.step.operands[operand]
        if tensor.space == S_NOWHERE:
            task.data[operand] = NULL
        elif tensor.space == S_RING:
            task.data[operand] = rings + job.rings[operand].offset + tensor.offset
        else:
            task.data[operand] = run.spaces[tensor.space] + tensor.offset


cdef inline void flush_denormals(Worker* worker, bint wanted) noexcept nogil:
    """Set whether denormals count as zero. Even reading the CPU's state waits for the step before to end."""
    if worker.flushes != wanted:
        worker.flushes = wanted
        set_float_state(KERNEL_FLOAT_STATE | (FLUSH_DENORMALS if wanted else 0))


cdef inline const char* fault_text(Py_ssize_t fault) noexcept nogil:
    if fault == ZERO_DIVISOR:
        return "met an integer division by zero"
    return "met an index that is out of range"


cdef void call_kernel(Run* run, const Job* job, Task* task) noexcept nogil:
    cdef Fault fault = NO_FAULT
    cdef int64_t start = nanoseconds() if run.timings else 0
    task.fault, task.strides = &fault, &run.strides
    flush_denormals(task.worker, job.flushes)
    job.kernel(job, task)
    if fault and atomic_swap_if(&run.fault, NO_FAULT, fault):
        run.faulty_step = job - run.schedule.jobs
    if run.timings:
        atomic_add(&run.timings[job - run.schedule.jobs].busy, nanoseconds() - start)
