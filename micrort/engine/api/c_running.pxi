# The C interface: running a context, seeding it, and stopping it.

# needs core: run, steps
# needs validator: file, problems
# needs api: c_basics, c_executing, c_flows, c_ports

from libc.stdint cimport uint64_t

from micrort.engine.port.platform cimport *


cdef bint bind(Context* context, size_t index, Bytes buffer, Problem* problem) noexcept nogil:
    """Take the caller's buffer for a port, once those before it are bound."""
    cdef Bytes ports = context.model.sections.ports
    cdef bint clashes = False
    cdef size_t other
    if not check_buffer(context, index, buffer, problem):
        return False
    if index >= input_count(ports):
        clashes = overlaps_model(context, buffer)
        for other in range(index):
            clashes |= overlap(buffer, Bytes(context.spaces[S_PORTS + other], port_bytes(ports, other)))
    context.spaces[S_PORTS + index] = <char*>buffer.data if buffer.size else context.run_memory
    return not clashes or refuse_overlap(context, index, problem)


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
    if has_flow(context.model):
        return start_flow(context, inputs, problem) and go_on(context, outputs, problem)
    for i in range(input_total):
        if not bind(context, i, Bytes(<const char*>inputs[i].data, inputs[i].bytes), problem):
            return False
    for i in range(output_total):
        if not bind(context, input_total + i, Bytes(<const char*>outputs[i].data, outputs[i].bytes), problem):
            return False
    start_run(&run, &context.schedule, context.spaces, context.run_memory)
    run.state, run.randomness = &context.state, next_run(&context.generator)
    return execute_for_c(context, &run, problem)


cdef bint enter(Context* context, Problem* problem) noexcept nogil:
    if not context:
        return misuse(problem, "the context is NULL")
    if not atomic_swap_if(&context.state, IDLE, RUNNING):
        return misuse(problem, "the context is running already; make one for each caller")
    return True


cdef public micrort_status micrort_run(micrort_context* context, const micrort_input* inputs, size_t input_total,
                                       const micrort_output* outputs, size_t output_total,
                                       micrort_error* error) noexcept nogil:
    cdef Context* own = <Context*>context
    cdef Problem problem
    start_problem(&problem)
    if enter(own, &problem):
        run_once(own, inputs, input_total, outputs, output_total, &problem)
        atomic_write(&own.state, IDLE)
    return report(&problem, error)


cdef public micrort_status micrort_resume(micrort_context* context, const micrort_output* outputs, size_t output_total,
                                          micrort_error* error) noexcept nogil:
    cdef Context* own = <Context*>context
    cdef Problem problem
    start_problem(&problem)
    if enter(own, &problem):
        if not own.is_paused:
            misuse(&problem, "the context has no run that waits for memory")
        elif output_total != micrort_output_count(<const micrort_model*>own.model) or (output_total and not outputs):
            misuse(&problem, "each of the model's outputs needs a buffer")
        else:
            go_on(own, outputs, &problem)
        atomic_write(&own.state, IDLE)
    return report(&problem, error)


cdef public micrort_status micrort_seed(micrort_context* context, uint64_t seed, micrort_error* error) noexcept nogil:
    cdef Context* own = <Context*>context
    cdef Problem problem
    start_problem(&problem)
    if enter(own, &problem):
        own.generator = Randomness(seed, 0, 0)
        atomic_write(&own.state, IDLE)
    return report(&problem, error)


cdef public int micrort_stop(micrort_context* context) noexcept nogil:
    cdef Context* own = <Context*>context
    if not own:
        return False
    return atomic_swap_if(&own.state, RUNNING, STOP_ASKED) or atomic_read(&own.state) == STOP_ASKED
