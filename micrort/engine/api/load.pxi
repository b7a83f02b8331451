# The one way into the engine, for a file's plan and for one just made: nothing is prepared until all is checked.

# needs core: chain, division, jobs, limits, run, schedule, sizes, steps
# needs kernels: cold
# needs validator: file, plan, problems

from libc.stdint cimport uint64_t
from libc.string cimport memset

from micrort.engine.port.platform cimport *
from micrort.engine.port.sets cimport *


cdef void do_nothing(const Job* job, const Task* task) noexcept nogil:
    pass


cdef Py_ssize_t prepare_jobs(Schedule* schedule, const char* tables, JobPreparer prepare_hot) noexcept nogil:
    """Prepare jobs that hold only their steps. Return the number of a step that has no kernel, or -1."""
    cdef Job* job
    cdef Py_ssize_t chain_end = -1, i
    for i in range(schedule.count):
        job = &schedule.jobs[i]
        job.tables, job.chained = tables, i <= chain_end
        job.samples = job.rows = job.columns = Axis(1, 1, 1)
        job.tasks = 1
        if job.step.kind == K_CHAIN:
            chain_end = i + chained_steps(job)
        elif is_idle(&job.step):
            memset(job.step.operands, 0, sizeof(job.step.operands))
            job.kernel = do_nothing
        elif not (prepare_hot(job) or prepare_cold(job)):
            return i
    schedule.scratch_bytes = 0
    for i in range(schedule.count):
        job = &schedule.jobs[i]
        if job.step.kind == K_CHAIN:
            prepare_chain(job)
        job.cell_cycles = job.cycles / max(<double>job.samples.extent * job.rows.extent * job.columns.extent, 1)
        if not job.chained:
            job.scratch_bytes = round_up(job.scratch_bytes, ALIGNMENT)
            schedule.scratch_bytes = max(schedule.scratch_bytes, job.scratch_bytes)
    return -1


cdef bint check_scratch(const Schedule* schedule, Problem* problem) noexcept nogil:
    """Check each step's scratch, through which kernels find their way by 32-bit offsets."""
    cdef Py_ssize_t i
    for i in range(schedule.count):
        if not 0 <= schedule.jobs[i].scratch_bytes <= min(largest_bytes(), LARGEST_INT32):
            problem.step = i
            return fail(problem, MICRORT_TOO_LARGE, "a step needs more scratch memory than it can address")
    return True


cdef void make_room_for_scratch(Schedule* schedule) noexcept nogil:
    """Grow the arena to hold the first thread's scratch at its end, which most steps leave unused."""
    cdef const Job* job
    cdef Py_ssize_t i
    for i in range(schedule.count):
        job = &schedule.jobs[i]
        schedule.arena_bytes = max(schedule.arena_bytes, round_up(job.step.arena_bytes, ALIGNMENT) + job.scratch_bytes)


cdef void park_empty_operands(Step* step) noexcept nogil:
    """Move empty operands, which have no bounds to keep to, to where even a stray read would do no harm."""
    cdef Tensor* tensor
    cdef int slot, axis
    for slot in range(MAX_OPERANDS):
        tensor = &step.operands[slot]
        for axis in range(tensor.rank):
            if tensor.shape[axis] == 0:
                tensor.space, tensor.offset = S_ARENA, 0
                memset(tensor.strides, 0, sizeof(tensor.strides))


cdef bint take_plan(const Sections* sections, double max_tensor_bytes, JobPreparer prepare, Schedule* schedule,
                    Problem* problem) noexcept nogil:
    """Fill a schedule for one thread. It comes with as many jobs, all zeros, as count_steps gave."""
    cdef Bytes rest = Bytes(sections.plan.data + sizeof(PlanHeader), sections.plan.size - sizeof(PlanHeader))
    cdef double arena_bytes = (<const PlanHeader*>sections.plan.data).arena_bytes, tensor_bytes = arena_bytes
    cdef Py_ssize_t i
    if not check_ports(sections.ports, False, problem):
        return False
    for i in range(input_count(sections.ports), port_count(sections.ports)):
        tensor_bytes += port_bytes(sections.ports, i)
    if arena_bytes > largest_bytes():
        return fail(problem, MICRORT_TOO_LARGE, "the model's inner tensors are too large to address")
    if tensor_bytes > max_tensor_bytes:
        return fail(problem, MICRORT_TOO_LARGE, "the model's outputs and inner tensors need # bytes, over the limit "
                    "of #", NULL, <uint64_t>min(tensor_bytes, 1e19), <uint64_t>max_tensor_bytes)
    schedule.arena_bytes = round_up(<Py_ssize_t>arena_bytes, ALIGNMENT)
    for i in range(schedule.count):
        if not read_step(&rest, &schedule.jobs[i].step, problem):
            return False
    if rest.size:
        return damaged(problem, "its plan goes on after its last step")
    if not (MICRORT_TRUSTED or check_steps(sections, schedule, max_tensor_bytes, problem)):
        return False

    for i in range(schedule.count):
        park_empty_operands(&schedule.jobs[i].step)
    i = prepare_jobs(schedule, sections.tables.data, prepare)
    if i >= 0:
        return fail(problem, MICRORT_UNSUPPORTED, "step # has no kernel", NULL, i)
    if not check_scratch(schedule, problem):
        return False
    make_room_for_scratch(schedule)
    leave_undivided(schedule)
    return True
