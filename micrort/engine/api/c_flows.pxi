# The C interface: models with a flow, whose runs may need more memory, and whose outputs have sizes of their own.

# needs core: heap, limits, run
# needs validator: file, flow, problems, template
# needs api: blocks, c_basics, c_executing, c_ports, interpreter, specialise, variables

from libc.stdint cimport SIZE_MAX, uint64_t
from libc.string cimport memcpy, memset

from micrort.engine.port.platform cimport *


cdef inline uint64_t bytes_before_state() noexcept nogil:
    return ALIGNMENT + padded(sizeof(Context))


cdef inline uint64_t least_context_bytes(const Model* model) noexcept nogil:
    return bytes_before_state() + bytes_before_heap(&model.flow) + bytes_for_inputs(model.sections.ports)


cdef uint64_t typical_context_bytes(const Model* model, size_t threads) noexcept nogil:
    """Return room for the largest plan of each block, for ordinary tensors, and for each thread's scratch."""
    cdef const Flow* flow = &model.flow
    cdef uint64_t total = least_context_bytes(model) + <uint64_t>(threads or 1) * 2 * L2_BYTES, most
    cdef Template template
    cdef Problem problem
    cdef Bytes rest
    cdef size_t block
    start_problem(&problem)
    for block in range(flow.header.block_count):
        rest = Bytes(model.sections.templates.data + flow.blocks[block].template_offset,
                     flow.blocks[block].template_bytes)
        most = 0
        while rest.size and find_template(&rest, &template, &problem):
            most = max(most, prepared_bytes(&template, template.tables.size) + register_bytes(&template))
        total += most
    return total + min(flow.header.typical_bytes, <uint64_t>min(model.max_tensor_bytes, largest_bytes()))


cdef void state_of(const Context* context, State* state, Problem* problem) noexcept nogil:
    cdef size_t size = context.memory.size - bytes_before_state()
    find_state(state, &context.model.flow, Bytes(context.run_memory, size), problem)


cdef void settle_context(Context* context, Bytes memory) noexcept nogil:
    context.memory, context.run_memory = memory, <char*>context + padded(sizeof(Context))


cdef bint execute_in_context(Host* host, const State* state, Run* run) noexcept nogil:
    return execute_for_c(<const Context*>host.user, run, state.problem)


cdef bint check_output_buffers(const Context* context, const micrort_output* outputs, Problem* problem) noexcept nogil:
    cdef Bytes ports = context.model.sections.ports, buffer
    cdef size_t first = input_count(ports), i
    for i in range(first, port_count(ports)):
        buffer = Bytes(<const char*>outputs[i - first].data, outputs[i - first].bytes)
        if buffer.data and (overlap(buffer, context.memory) or overlaps_model(context, buffer)):
            return refuse_overlap(context, i, problem)
    return True


cdef bint copy_outputs(const State* state, Bytes ports, const micrort_output* outputs) noexcept nogil:
    """Copy each output that has a buffer. One that is too small is an error, but spoils no other."""
    cdef const micrort_output* buffer
    cdef size_t i, size
    for i in range(input_count(ports), port_count(ports)):
        buffer, size = &outputs[i - input_count(ports)], state.variables[i].bytes
        if buffer.data and buffer.bytes < size:
            fail(state.problem, MICRORT_BAD_ARGUMENT, 'the buffer for "$" has # bytes, but the tensor has #',
                 port_name(ports, i), buffer.bytes, size)
        elif buffer.data:
            memcpy(buffer.data, elements_in(state, i), size)
    return not state.problem.status


cdef bint go_on(Context* context, const micrort_output* outputs, Problem* problem) noexcept nogil:
    cdef const Model* model = context.model
    cdef State state
    cdef Host host
    if not check_output_buffers(context, outputs, problem):
        return False
    memset(&host, 0, sizeof(host))
    host.weights, host.templates = model.sections.weights, model.sections.templates.data
    host.prepare, host.max_tensor_bytes = model.prepare, model.max_tensor_bytes
    host.threads = 1
    if HAS_ATOMICS and (HAS_OPENMP or context.options.dispatch):
        host.threads = context.options.threads or 1
    host.execute, host.user, host.run_state = execute_in_context, context, &context.state
    host.halves_strides = True
    state_of(context, &state, problem)
    context.has_results = run_flow(&host, &state, model.sections.ports)
    context.is_paused = problem.status == MICRORT_NEEDS_MEMORY
    return context.has_results and copy_outputs(&state, model.sections.ports, outputs)


cdef bint start_flow(Context* context, const micrort_input* inputs, const size_t* strides,
                     Problem* problem) noexcept nogil:
    """Take the caller's inputs. Where their shapes find no room, the blocks' plans give way."""
    cdef Bytes ports = context.model.sections.ports, buffer
    cdef State state
    cdef InputShape shape
    cdef size_t stride, i
    context.has_results = context.is_paused = False
    state_of(context, &state, problem)
    rewind_flow(&state)
    if not can_spare(&state.heap, bytes_for_inputs(ports)):
        clear_state(&state)
    for i in range(input_count(ports)):
        buffer = Bytes(<const char*>inputs[i].data, inputs[i].bytes)
        stride = strides[i] if strides else 0
        if not check_buffer(context, i, buffer, stride, problem):
            return False
        shape = InputShape(port_shape(ports, i), port_at(ports, i).rank)
        give_input(&state, i, port_at(ports, i).type, shape, Bytes(buffer.data, port_bytes(ports, i)), stride)
    state.progress.randomness = next_run(&context.generator)
    return True


cdef public int micrort_has_blocks(const micrort_model* model) noexcept nogil:
    return model != NULL and has_flow(<const Model*>model)


cdef public micrort_status micrort_result(const micrort_context* context, size_t index, micrort_tensor_info* info,
                                          const void** data) noexcept nogil:
    cdef const Context* own = <const Context*>context
    cdef micrort_tensor_info found
    cdef State state
    if not own or not own.has_results or index >= micrort_output_count(<const micrort_model*>own.model):
        return MICRORT_BAD_ARGUMENT
    cdef size_t variable = input_count(own.model.sections.ports) + index
    state_of(own, &state, NULL)
    found = info_of_port(own.model.sections.ports, variable)
    found.shape, found.rank = shape_in(&state, variable), state.variables[variable].rank
    found.bytes = state.variables[variable].bytes
    if data:
        data[0] = elements_in(&state, variable)
    return give_info(found, info)


cdef public size_t micrort_bytes_to_resume(const micrort_context* context) noexcept nogil:
    cdef const Context* own = <const Context*>context
    cdef State state
    if not own or not own.is_paused:
        return 0
    state_of(own, &state, NULL)
    return min(bytes_before_state() + state.progress.needed, <uint64_t>SIZE_MAX)


cdef Context* move_context(const Context* context, Bytes memory, Problem* problem) noexcept nogil:
    cdef State state
    if not context or not has_flow(context.model) or atomic_read(<Py_ssize_t*>&context.state) != IDLE:
        misuse(problem, "the context is NULL, is running, or belongs to a model without blocks")
        return NULL
    cdef Context* moved = <Context*>aligned_in(memory, context.memory.size, problem)
    if overlap(memory, context.memory) or overlaps_model(context, memory):
        misuse(problem, "the memory overlaps the context, the model or its file")
    if problem.status:
        return NULL
    state_of(context, &state, problem)
    moved[0] = context[0]
    settle_context(moved, memory)
    memcpy(moved.run_memory, context.run_memory, bytes_in_use(&state))
    return moved


cdef public micrort_status micrort_move_context(const micrort_context* context, void* memory, size_t memory_bytes,
                                                micrort_context** moved, micrort_error* error) noexcept nogil:
    cdef Problem problem
    cdef Context* made
    start_problem(&problem)
    if not moved:
        misuse(&problem, "the pointer for the result is NULL")
    else:
        made = move_context(<const Context*>context, Bytes(<const char*>memory, memory_bytes), &problem)
        if made:
            moved[0] = <micrort_context*>made
    return report(&problem, error)
