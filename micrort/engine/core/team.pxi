# How threads share one inference.
#
# Tasks are counted through the whole plan, and a job may start once all tasks before it have finished. A thread drains
# its own queue, and then takes from the others. So nobody waits for a thread, only for a task under way, and the run is
# right however many threads really come.

# needs core: chain, division, jobs, queues, run, sanitizer, schedule, steps, stopping, unchaining

from cython.parallel cimport prange
from libc.stdint cimport int64_t

from micrort.engine.port.amx cimport *
from micrort.engine.port.platform cimport *


cdef enum:
    SPINS_BEFORE_HELPING = 48       # a look at another's queue delays its owner
    SPINS_BEFORE_TAKING_OVER = 256  # a job of one task is best left to the thread that has its data
    SPINS_BEFORE_YIELDING = 1024

    NANOSECONDS_BETWEEN_RESTS = 1000000  # With one claim more, that is within the shortest usual time slice.


cdef struct Rests:
    # If the system took a thread's core in the middle of a task, all the others would wait until it got one again.
    # So each but the caller offers its core between tasks, before its time slice is up.
    int64_t due
    Py_ssize_t callers_core              # Where no core is idle, the system may well put a worker there too.
    bint (*take)(Rests*) noexcept nogil  # returns False if the run ended meanwhile, and may no longer be touched


cdef struct Member:
    # One thread of a team.
    Worker worker
    AmxLoan amx
    RingContents kept
    Rests* rests          # or NULL
    bint is_short_handed  # it lately had to do another's share


cdef void start_work(Member* member, Run* run, Py_ssize_t index, Rests* rests) noexcept nogil:
    member.worker = Worker(run, index, float_state(), &member.amx, check_for_stop, CHECK_CYCLES, False, False)
    member.amx.quads, member.rests, member.is_short_handed = 0, rests, False
    set_float_state(KERNEL_FLOAT_STATE)


cdef void end_work(Member* member) noexcept nogil:
    return_amx(&member.amx)
    set_float_state(member.worker.callers_float_state)


cdef void run_tasks(Run* run, const Job* job, Span tasks, bint backwards, Member* member) noexcept nogil:
    cdef Task task
    cdef Span samples = Span(0, job.samples.extent)
    task.rows, task.columns = Span(0, job.rows.extent), Span(0, job.columns.extent)
    if tasks.stop - tasks.start < job.tasks:
        samples = find_tasks(job, tasks, &task)
    task.worker, task.scratch = &member.worker, scratch_of(run, job, member.worker.index)
    find_operands(run, job, run.shared, &task)
    cdef Py_ssize_t sample
    for sample in range(samples.start, samples.stop):
        task.sample = sample
        if job.step.kind == K_CHAIN:
            run_chain(run, job, &task, &member.kept, backwards)
        else:
            call_in_pieces(run, job, &task)
        if member.worker.stopped:
            return


cdef inline void note_finish(Run* run, const Job* job) noexcept nogil:
    if run.timings:
        run.timings[job - run.schedule.jobs].finished_at = nanoseconds()


cdef void work_alone(Run* run) noexcept nogil:
    cdef const Job* job = run.schedule.jobs
    cdef Member member
    start_work(&member, run, 0, NULL)
    while job < run.schedule.jobs + run.schedule.count and not member.worker.stopped:
        if SANITIZING:
            confine(run, job, job_after(job) - job)
        if not is_unchained(job):
            member.kept.sample = -1
            run_tasks(run, job, Span(0, job.tasks), False, &member)
            note_finish(run, job)
        job = job_after(job)
    if SANITIZING:
        end_confinement(run)
    end_work(&member)


cdef inline void note_new_slice(Rests* rests) noexcept nogil:
    rests.due = nanoseconds() + NANOSECONDS_BETWEEN_RESTS


cdef void rest(Member* member) noexcept nogil:
    if member.rests:
        member.worker.stopped = not member.rests.take(member.rests)
    else:
        yield_cpu()


cdef inline void report_tasks(Run* run, const Job* job, Py_ssize_t count, Py_ssize_t goal) noexcept nogil:
    if count and atomic_add(&run.finished.value, count) == goal:
        note_finish(run, job)


cdef bint drain(Run* run, const Job* job, Py_ssize_t goal, Py_ssize_t queue, Member* member) noexcept nogil:
    """Run what is left in a queue, and return whether there was any. The job is done when `goal` tasks are."""
    cdef bint backwards = goes_backwards(member.worker.index, queue), found = False
    cdef Py_ssize_t unreported = 0
    cdef Span tasks
    while not member.worker.stopped:
        tasks = claim(run, job, queue, backwards)
        if tasks.start == tasks.stop:
            report_tasks(run, job, unreported, goal)
            break
        run_tasks(run, job, tasks, backwards, member)
        unreported, found = unreported + tasks.stop - tasks.start, True
        if member.rests and not member.worker.stopped and nanoseconds() > member.rests.due:
            report_tasks(run, job, unreported, goal)
            unreported = 0
            rest(member)
    return found


cdef void share_job(Run* run, const Job* job, Py_ssize_t goal, Member* member) noexcept nogil:
    cdef Py_ssize_t threads = run.threads, own = member.worker.index, spins = 0, other
    cdef Py_ssize_t patience = SPINS_BEFORE_TAKING_OVER
    cdef bint helps_partner = job.tasks > threads and own ^ 1 < threads
    if job.tasks > 1:
        patience = 0 if member.is_short_handed else SPINS_BEFORE_HELPING
    member.kept.sample = -1
    drain(run, job, goal, own, member)
    if helps_partner:
        drain(run, job, goal, own ^ 1, member)
    while not member.worker.stopped and atomic_read(&run.finished.value) < goal:
        if spins == patience:
            member.is_short_handed = False
            for other in range(1, threads):
                member.is_short_handed |= drain(run, job, goal, (own + other) % threads, member)
        if spins < SPINS_BEFORE_YIELDING:
            spins += 1
            relax_cpu()
        elif not check_for_stop(&member.worker):
            rest(member)


cdef void work(Run* run, Py_ssize_t index, Rests* rests) noexcept nogil:
    """Do one thread's part in a run. It returns when the whole run has finished, or must stop."""
    cdef const Job* job = run.schedule.jobs
    cdef const Job* end = job + run.schedule.count
    cdef Py_ssize_t goal = 0
    cdef Member member
    start_work(&member, run, index, rests)
    while job < end:
        goal += job.tasks
        share_job(run, job, goal, &member)
        job = end if member.worker.stopped else job_after(job)
    end_work(&member)


cdef bint offer_core(Rests* rests) noexcept nogil:
    if not leave_core(atomic_read(&rests.callers_core)):
        yield_cpu()
    note_new_slice(rests)
    return True


cdef void work_in_region(Run* run, Py_ssize_t index, int callers_core) noexcept nogil:
    cdef Rests rests = Rests(0, callers_core, offer_core)
    if index:
        leave_core(callers_core)
    note_new_slice(&rests)
    work(run, index, &rests if index else NULL)


cdef void work_together(Run* run, int threads) noexcept nogil:
    cdef Py_ssize_t worker
    cdef void* pool = own_pool()
    cdef int core = current_core()
    for worker in prange(threads, num_threads=threads, schedule="static", chunksize=1):
        join_team(pool)
        work_in_region(run, worker, core)


cdef void execute_on_openmp(Run* run) noexcept nogil:
    cdef int threads = reserve_team(run.threads)
    if threads == 1:
        work_alone(run)
    else:
        work_together(run, threads)
