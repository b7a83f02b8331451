# The C interface: running a context, and stopping it.

# needs core: run, sizes, steps, team
# needs validator: file, problems
# needs api: c_basics, c_ports

from libc.stdint cimport uintptr_t

from micrort.engine.port.platform cimport *


cdef bint bind(Context* context, size_t index, Bytes buffer, Problem* problem) noexcept nogil:
    """Take the caller's buffer for a port, once those before it are bound."""
    cdef const Model* model = context.model
    cdef Bytes ports = model.sections.ports
    cdef const char* name = port_name(ports, index)
    cdef size_t other
    if buffer.size != port_bytes(ports, index):
        return fail(problem, MICRORT_BAD_ARGUMENT, 'the buffer for "$" has # bytes, but the tensor has #', name,
                    buffer.size, port_bytes(ports, index))
    if buffer.size and (not buffer.data or <uintptr_t>buffer.data % item_size(port_at(ports, index).type)):
        return fail(problem, MICRORT_BAD_ARGUMENT, 'the buffer for "$" is NULL or misaligned', name)
    cdef bint clashes = overlap(buffer, context.memory)
    if index >= input_count(ports):
        clashes |= overlap(buffer, model.file) or overlap(buffer, model.memory)
        for other in range(index):
            clashes |= overlap(buffer, Bytes(context.spaces[S_PORTS + other], port_bytes(ports, other)))
    if clashes:
        return fail(problem, MICRORT_BAD_ARGUMENT, 'the buffer for "$" overlaps another, the context or the model',
                    name)
    context.spaces[S_PORTS + index] = <char*>buffer.data if buffer.size else context.run_memory
    return True


cdef void lent_worker(void* run, size_t index) noexcept nogil:
    if index < <size_t>(<Run*>run).schedule.threads:
        work(<Run*>run, index)


cdef bint run_once(Context* context, const micrort_input* inputs, size_t input_total, const micrort_output* outputs,
                   size_t output_total, Problem* problem) noexcept nogil:
    cdef const micrort_model* model = <const micrort_model*>context.model
    cdef Run run
    cdef size_t i
    if input_total != micrort_input_count(model) or output_total != micrort_output_count(model):
        return fail(problem, MICRORT_BAD_ARGUMENT, "the model has # inputs and # outputs, and needs a buffer for each",
                    NULL, micrort_input_count(model), micrort_output_count(model))
    if (input_total and not inputs) or (output_total and not outputs):
        return misuse(problem, "the list of inputs or outputs is NULL")
    for i in range(input_total):
        if not bind(context, i, Bytes(<const char*>inputs[i].data, inputs[i].bytes), problem):
            return False
    for i in range(output_total):
        if not bind(context, input_total + i, Bytes(<const char*>outputs[i].data, outputs[i].bytes), problem):
            return False
    start_run(&run, &context.schedule, context.spaces, context.run_memory)
    run.state = &context.state
    if context.options.dispatch and context.schedule.threads > 1:
        context.options.dispatch(context.options.user, lent_worker, &run, context.schedule.threads)
        if not atomic_read(&run.finished.value) and not run.stopped:
            return misuse(problem, "the dispatch function returned without calling the worker")
    else:
        execute(&run)
    if run.stopped:
        return fail(problem, MICRORT_STOPPED, "the run was stopped by micrort_stop")
    return not run.fault or fail(problem, MICRORT_BAD_INPUT, "step # $", fault_text(run.fault), run.faulty_step)


cdef public micrort_status micrort_run(micrort_context* context, const micrort_input* inputs, size_t input_total,
                                       const micrort_output* outputs, size_t output_total,
                                       micrort_error* error) noexcept nogil:
    cdef Context* own = <Context*>context
    cdef Problem problem
    start_problem(&problem)
    if not own:
        misuse(&problem, "the context is NULL")
    elif not atomic_swap_if(&own.state, IDLE, RUNNING):
        misuse(&problem, "the context is running already; make one for each caller")
    else:
        run_once(own, inputs, input_total, outputs, output_total, &problem)
        atomic_write(&own.state, IDLE)
    return report(&problem, error)


cdef public int micrort_stop(micrort_context* context) noexcept nogil:
    cdef Context* own = <Context*>context
    if not own:
        return False
    return atomic_swap_if(&own.state, RUNNING, STOP_ASKED) or atomic_read(&own.state) == STOP_ASKED
