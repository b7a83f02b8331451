# The C interface: the caller's buffers and threads, as both a plan and a flow take them.

# needs core: payoff, run, sizes, team
# needs validator: file, problems
# needs api: c_basics, c_ports, stepwise

from libc.stdint cimport int64_t, uintptr_t

from micrort.engine.port.platform cimport *
from micrort.engine.port.sets cimport *


cdef bint refuse_overlap(const Context* context, size_t index, Problem* problem) noexcept nogil:
    return fail(problem, MICRORT_BAD_ARGUMENT, 'the buffer for "$" overlaps another, the context or the model',
                port_name(context.model.sections.ports, index))


cdef bint check_stride(const Model* model, size_t index, size_t size, size_t stride, Problem* problem) noexcept nogil:
    cdef Bytes ports = model.sections.ports
    cdef const char* name = port_name(ports, index)
    cdef size_t dense_size = port_bytes(ports, index)
    if not (micrort_frame_format(<const micrort_model*>model, index) and port_at(ports, index).rank and dense_size):
        return fail(problem, MICRORT_BAD_ARGUMENT, '"$" has a stride, but is not a frame', name)
    cdef size_t rows = port_shape(ports, index)[0]
    if stride < dense_size // rows:
        return fail(problem, MICRORT_BAD_ARGUMENT, 'the stride for "$" is #, but a row has # bytes', name, stride,
                    dense_size // rows)
    if size % rows or size // rows != stride:
        return fail(problem, MICRORT_BAD_ARGUMENT, 'the buffer for "$" has # bytes, which is not # times its stride',
                    name, size, rows)
    return True


cdef bint check_buffer(const Context* context, size_t index, Bytes buffer, size_t stride,
                       Problem* problem) noexcept nogil:
    cdef Bytes ports = context.model.sections.ports
    cdef const char* name = port_name(ports, index)
    if stride and not check_stride(context.model, index, buffer.size, stride, problem):
        return False
    if not stride and buffer.size != port_bytes(ports, index):
        return fail(problem, MICRORT_BAD_ARGUMENT, 'the buffer for "$" has # bytes, but the tensor has #', name,
                    buffer.size, port_bytes(ports, index))
    if buffer.size and (not buffer.data or <uintptr_t>buffer.data % item_size(port_at(ports, index).type)):
        return fail(problem, MICRORT_BAD_ARGUMENT, 'the buffer for "$" is NULL or misaligned', name)
    return not overlap(buffer, context.memory) or refuse_overlap(context, index, problem)


cdef inline bint overlaps_model(const Context* context, Bytes buffer) noexcept nogil:
    return overlap(buffer, context.model.file) or overlap(buffer, context.model.memory)


cdef void lent_worker(void* run, size_t index) noexcept nogil:
    if index < <size_t>(<Run*>run).threads:
        work(<Run*>run, index, NULL)


cdef bint execute_in_team(const Context* context, Run* run, Problem* problem) noexcept nogil:
    cdef int64_t start = choose_threads(run)
    if run.threads == 1:
        work_alone(run)
    elif context.options.dispatch:
        context.options.dispatch(context.options.user, lent_worker, run, run.threads)
        if not atomic_read(&run.finished.value) and not run.stopped:
            return misuse(problem, "the dispatch function returned without calling the worker")
    else:
        execute_on_openmp(run)
    count_run(run, start)
    return True


cdef bint execute_for_c(const Context* context, Run* run, Problem* problem) noexcept nogil:
    if IS_STEPWISE:
        if not execute_stepwise(run, &context.model.sections, context.model.prepare, problem):
            return False
    elif not execute_in_team(context, run, problem):
        return False
    if run.stopped:
        return fail(problem, MICRORT_STOPPED, "the run was stopped by micrort_stop")
    return not run.fault or fail(problem, MICRORT_BAD_INPUT, "step # $", fault_text(run.fault), run.faulty_step)
