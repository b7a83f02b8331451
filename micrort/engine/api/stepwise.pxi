# How a lean build runs the plan that it was exported with. A job takes over a kilobyte, so the steps stay in flash,
# and each run reads and prepares them as it comes to them. It has jobs for only one item: a step, or a whole chain.

# needs core: division, jobs, limits, run, schedule, sizes, steps, team
# needs validator: file, problems
# needs api: load

from libc.string cimport memset

from micrort.engine.port.platform cimport *


cdef inline Bytes steps_of(Bytes plan) noexcept nogil:
    return Bytes(plan.data + sizeof(PlanHeader), plan.size - sizeof(PlanHeader))


cdef Py_ssize_t longest_item(Bytes plan, Problem* problem) noexcept nogil:
    """Return how many jobs a plan needs at once."""
    cdef Bytes rest = steps_of(plan)
    cdef Py_ssize_t longest = 1
    cdef Step step
    while rest.size and read_step(&rest, <Step*>memset(&step, 0, sizeof(step)), problem):
        if step.kind == K_CHAIN:
            longest = max(longest, 1 + step.options.chain.steps)
    return longest


cdef bint take_item(Bytes* rest, const char* tables, JobPreparer prepare, Schedule* item,
                    Problem* problem) noexcept nogil:
    """Read the next item into a schedule's jobs, and prepare them."""
    cdef Job* job = item.jobs
    item.count = 1
    while job < item.jobs + item.count:
        memset(job, 0, sizeof(Job))
        if not read_step(rest, &job.step, problem):
            return False
        park_empty_operands(&job.step)
        job.measures_lean = True
        item.count += chained_steps(job)
        job += 1
    return prepare_jobs(item, tables, prepare) < 0 or fail(problem, MICRORT_UNSUPPORTED, "a step has no kernel")


cdef bint measure_items(const Sections* sections, JobPreparer prepare, Schedule* schedule,
                        Problem* problem) noexcept nogil:
    """Find the arena of a schedule that comes with the jobs for its longest item."""
    cdef Bytes rest = steps_of(sections.plan)
    leave_undivided(schedule)
    schedule.arena_bytes = round_up((<const PlanHeader*>sections.plan.data).arena_bytes, ALIGNMENT)
    while rest.size and take_item(&rest, sections.tables.data, prepare, schedule, problem):
        make_room_for_scratch(schedule)
    schedule.count = schedule.scratch_bytes = 0
    return not problem.status


cdef bint execute_stepwise(Run* run, const Sections* sections, JobPreparer prepare, Problem* problem) noexcept nogil:
    cdef const Schedule* whole = run.schedule
    cdef Schedule item = whole[0]
    cdef Bytes rest = steps_of(sections.plan)
    cdef Py_ssize_t done = 0
    run.schedule = &item
    while rest.size and not run.fault and take_item(&rest, sections.tables.data, prepare, &item, problem):
        work_alone(run)
        if run.fault:
            run.faulty_step += done
        done += item.count
    run.schedule = whole
    return not problem.status
