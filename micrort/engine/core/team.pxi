# How threads share one inference.
#
# Tasks are numbered through the whole plan, and a job may start once all tasks before it have finished.
# Each thread has a task queue: the same share of every job, so that it mostly reads what it wrote itself. Having
# drained its queue it takes from the others. So nobody waits for a thread, only for a task under way, and
# the run is right however many threads really come.

# needs core: chain, jobs, run, sanitizer, schedule, sizes, steps, stopping

from cython.parallel cimport prange
from libc.stdint cimport uint64_t

from micrort.engine.port.amx cimport *
from micrort.engine.port.platform cimport *


cdef enum:
    SPINS_BEFORE_HELPING = 8
    SPINS_BEFORE_TAKING_OVER = 256  # a job of one task is best left to the thread that has its data
    SPINS_BEFORE_YIELDING = 1024


cdef void run_task(Run* run, const Job* job, Py_ssize_t number, Worker* worker) noexcept nogil:
    cdef Task task
    cdef Span samples = part_of(&job.samples, 0)
    task.rows, task.columns = Span(0, job.rows.extent), Span(0, job.columns.extent)
    if job.tasks > 1:
        samples = part_of(&job.samples, number // job.columns.parts // job.rows.parts)
        task.rows = part_of(&job.rows, number // job.columns.parts % job.rows.parts)
        task.columns = part_of(&job.columns, number % job.columns.parts)
    task.worker, task.scratch = worker, scratch_of(run, job, worker.index)
    find_operands(run, job, NULL, &task)
    cdef Py_ssize_t sample
    for sample in range(samples.start, samples.stop):
        task.sample = sample
        if job.step.kind == K_CHAIN:
            run_chain(run, job, &task)
        else:
            call_in_pieces(run, job, &task)
        if worker.stopped:
            return


cdef inline void note_finish(Run* run, const Job* job) noexcept nogil:
    if run.timings:
        run.timings[job - run.schedule.jobs].finished_at = nanoseconds()


cdef void drain(Run* run, const Job* job, Py_ssize_t first, Py_ssize_t queue, Worker* worker) noexcept nogil:
    cdef Py_ssize_t* cursor = &run.queues[queue].value
    cdef Py_ssize_t start = first + ceil_div(queue * job.tasks, run.schedule.threads)
    cdef Py_ssize_t stop = first + ceil_div((queue + 1) * job.tasks, run.schedule.threads)
    cdef Py_ssize_t done = 0, seen, number
    while start < stop and not worker.stopped:
        seen = atomic_read(cursor)
        number = max(seen, start)
        if number >= stop:
            break
        if atomic_swap_if(cursor, seen, number + 1):
            run_task(run, job, number - first, worker)
            start, done = number + 1, done + 1
    if done and not worker.stopped and atomic_add(&run.finished.value, done) == first + job.tasks:
        note_finish(run, job)


cdef void share_job(Run* run, const Job* job, Py_ssize_t first, Worker* worker) noexcept nogil:
    cdef Py_ssize_t threads = run.schedule.threads, spins = 0, other
    cdef Py_ssize_t patience = SPINS_BEFORE_HELPING if job.tasks > 1 else SPINS_BEFORE_TAKING_OVER
    drain(run, job, first, worker.index, worker)
    while atomic_read(&run.finished.value) < first + job.tasks and not worker.stopped:
        if spins == patience:
            for other in range(1, threads):
                drain(run, job, first, (worker.index + other) % threads, worker)
        if spins < SPINS_BEFORE_YIELDING:
            spins += 1
            relax_cpu()
        elif not check_for_stop(worker):
            yield_cpu()


cdef void work(Run* run, Py_ssize_t index) noexcept nogil:
    """Do one thread's part in a run. It returns when the whole run has finished, or must stop."""
    cdef uint64_t state = float_state()
    cdef AmxLoan amx
    cdef Worker worker = Worker(run, index, state, &amx, check_for_stop, CHECK_CYCLES, False)
    cdef const Job* job = run.schedule.jobs
    cdef Py_ssize_t first = 0
    amx.quads = 0
    set_float_state(KERNEL_FLOAT_STATE)
    while job < run.schedule.jobs + run.schedule.count and not worker.stopped:
        if run.schedule.threads == 1:
            if SANITIZING:
                confine(run, job, 1 + chained_steps(job))
            run_task(run, job, 0, &worker)
            note_finish(run, job)
        else:
            share_job(run, job, first, &worker)
        first += job.tasks
        job += 1 + chained_steps(job)
    if SANITIZING:
        end_confinement(run)
    return_amx(&amx)
    set_float_state(state)


cdef void work_together(Run* run, int threads) noexcept nogil:
    cdef Py_ssize_t worker
    cdef void* pool = own_pool()
    for worker in prange(threads, num_threads=threads, schedule="static", chunksize=1):
        join_team(pool)
        work(run, worker)


cdef void execute(Run* run) noexcept nogil:
    cdef int threads = reserve_team(run.schedule.threads) if run.schedule.threads > 1 else 1
    if threads == 1:
        work(run, 0)
    else:
        work_together(run, threads)
