# The C interface: running a context, seeding it, and stopping it.

# needs core: jobs, run, steps
# needs validator: file, problems
# needs api: c_basics, c_executing, c_flows, c_ports

from libc.stdint cimport uint64_t

from micrort.engine.port.platform cimport *


cdef bint bind(Context* context, size_t index, Bytes buffer, size_t stride, Problem* problem) noexcept nogil:
    """Take the caller's buffer for a port."""
    context.spaces[S_PORTS + index] = <char*>buffer.data if buffer.size else context.run_memory
    return check_buffer(context, index, buffer, stride, problem)


cdef bint bind_output(Context* context, size_t index, Bytes buffer, const micrort_input* inputs,
                      Problem* problem) noexcept nogil:
    """Take the caller's buffer for an output, once the ports before it are bound."""
    cdef Bytes ports = context.model.sections.ports
    cdef bint clashes = overlaps_model(context, buffer)
    cdef size_t other, size
    for other in range(index):
        size = inputs[other].bytes if other < input_count(ports) else port_bytes(ports, other)
        clashes |= overlap(buffer, Bytes(context.spaces[S_PORTS + other], size))
    return bind(context, index, buffer, 0, problem) and (not clashes or refuse_overlap(context, index, problem))


cdef bint run_once(Context* context, const micrort_input* inputs, const size_t* strides, size_t input_total,
                   const micrort_output* outputs, size_t output_total, Problem* problem) noexcept nogil:
    cdef const micrort_model* model = <const micrort_model*>context.model
    cdef Run run
    cdef size_t i
    if input_total != micrort_input_count(model) or output_total != micrort_output_count(model):
        return fail(problem, MICRORT_BAD_ARGUMENT, "the model has # inputs and # outputs, and needs a buffer for each",
                    NULL, micrort_input_count(model), micrort_output_count(model))
    if (input_total and not inputs) or (output_total and not outputs):
        return misuse(problem, "the list of inputs or outputs is NULL")
    if has_flow(context.model):
        return start_flow(context, inputs, strides, problem) and go_on(context, outputs, problem)
    for i in range(input_total):
        if not bind(context, i, Bytes(<const char*>inputs[i].data, inputs[i].bytes), strides[i] if strides else 0,
                    problem):
            return False
    for i in range(output_total):
        if not bind_output(context, input_total + i, Bytes(<const char*>outputs[i].data, outputs[i].bytes), inputs,
                           problem):
            return False
    start_run(&run, &context.schedule, context.spaces, context.run_memory)
    run.state, run.randomness = &context.state, next_run(&context.generator)
    run.strides = FrameStrides(strides, True)
    return execute_for_c(context, &run, problem)


cdef bint enter(Context* context, Problem* problem) noexcept nogil:
    if not context:
        return misuse(problem, "the context is NULL")
    if not atomic_swap_if(&context.state, IDLE, RUNNING):
        return misuse(problem, "the context is running already; make one for each caller")
    return True


cdef public micrort_status micrort_run_strided(micrort_context* context, const micrort_input* inputs,
                                               const size_t* strides, size_t input_total,
                                               const micrort_output* outputs, size_t output_total,
                                               micrort_error* error) noexcept nogil:
    cdef Context* own = <Context*>context
    cdef Problem problem
    start_problem(&problem)
    if enter(own, &problem):
        run_once(own, inputs, strides, input_total, outputs, output_total, &problem)
        atomic_write(&own.state, IDLE)
    return report(&problem, error)


cdef public micrort_status micrort_run(micrort_context* context, const micrort_input* inputs, size_t input_total,
                                       const micrort_output* outputs, size_t output_total,
                                       micrort_error* error) noexcept nogil:
    return micrort_run_strided(context, inputs, NULL, input_total, outputs, output_total, error)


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
