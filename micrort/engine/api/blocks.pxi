# Runs one block of a flow: it finds a plan for what the block's inputs hold, and gives its outputs their room.
#
# The latest plan of each block stays in the heap, from one turn of a loop to the next and from one run to the next.

# needs core: flows, heap, jobs, run, schedule, steps
# needs validator: file, flow, problems, template
# needs api: specialise, variables

from libc.stdint cimport int64_t, uint32_t, uint64_t, uintptr_t
from libc.string cimport memcmp, memcpy

from micrort.engine.port.platform cimport *


cdef struct Host:
    # What a flow takes from its model and its caller.
    Bytes weights
    const char* templates         # of the file
    const Bytes* newer_templates  # for each block, in place of those; or NULL
    JobPreparer prepare
    double max_tensor_bytes
    Py_ssize_t threads
    bint (*execute)(Host*, const State*, Run*) noexcept nogil
    void* user
    bint halves_strides    # see FrameStrides
    Py_ssize_t* run_state  # as a Run has these three
    bint (*wants_stop)(void* watcher) noexcept nogil
    void* watcher
    # What it says in return.
    size_t block           # the latest that it tried to run
    bint lacks_template


cdef struct Prepared:
    # A block's plan. Its registers follow it, and then what `take_specialised` lays out.
    Schedule schedule
    Sections sections
    uintptr_t address        # at which its pointers are right
    size_t template_offset   # among the block's


cdef inline Bytes templates_of(const Host* host, const Flow* flow, size_t block) noexcept nogil:
    if host.newer_templates:
        return host.newer_templates[block]
    return Bytes(host.templates + flow.blocks[block].template_offset, flow.blocks[block].template_bytes)


cdef inline const uint32_t* arguments_of(const Flow* flow, size_t block) noexcept nogil:
    return flow.arguments + flow.blocks[block].first_argument


cdef inline int64_t* registers_in(const Prepared* prepared) noexcept nogil:
    return <int64_t*>(<char*>prepared + padded(sizeof(Prepared)))


cdef inline uint64_t prepared_bytes(const Template* template, uint64_t table_bytes) noexcept nogil:
    return padded(sizeof(Prepared)) + register_bytes(template) + specialised_bytes(template, table_bytes)


cdef Prepared* prepared_for(const State* state, size_t block) noexcept nogil:
    """Return a block's latest plan, if it has one. If that has moved, its pointers are put right."""
    if not is_held(&state.heap, block_chunk(state.flow, block)):
        return NULL
    cdef Prepared* prepared = <Prepared*>address_of(&state.heap, block_chunk(state.flow, block))
    cdef uintptr_t shift = <uintptr_t>prepared - prepared.address
    cdef Py_ssize_t i
    if shift:
        prepared.address = <uintptr_t>prepared
        prepared.schedule.jobs = <Job*>(<uintptr_t>prepared.schedule.jobs + shift)
        prepared.sections.ports.data = <const char*>(<uintptr_t>prepared.sections.ports.data + shift)
        prepared.sections.tables.data = <const char*>(<uintptr_t>prepared.sections.tables.data + shift)
        for i in range(prepared.schedule.count):
            prepared.schedule.jobs[i].tables = prepared.sections.tables.data
    return prepared


cdef Inputs inputs_of(const State* state, size_t block) noexcept nogil:
    """Return a block's inputs as they lie now."""
    cdef const uint32_t* variables = arguments_of(state.flow, block)
    cdef size_t count = state.flow.blocks[block].inputs, i
    for i in range(count):
        state.shapes[i] = InputShape(shape_in(state, variables[i]), state.variables[variables[i]].rank)
        state.contents[i] = Bytes(elements_in(state, variables[i]), state.variables[variables[i]].bytes)
    return Inputs(state.shapes, count, state.contents)


cdef bint takes_inputs(const State* state, size_t block, Bytes ports) noexcept nogil:
    """Tell whether a plan's ports are the block's, with the types and shapes that its inputs have now."""
    cdef const BlockRecord* record = &state.flow.blocks[block]
    cdef const uint32_t* variables = arguments_of(state.flow, block)
    cdef const Variable* variable
    cdef size_t i
    if input_count(ports) != record.inputs or port_count(ports) != record.inputs + record.outputs:
        return False
    for i in range(record.inputs):
        variable = &state.variables[variables[i]]
        if (variable.type != port_at(ports, i).type or <size_t>variable.rank != port_at(ports, i).rank
                or memcmp(shape_in(state, variables[i]), port_shape(ports, i), variable.rank * sizeof(int64_t))):
            return False
    return True


cdef bint is_prepared(const Host* host, const State* state, size_t block) noexcept nogil:
    cdef const Prepared* prepared = prepared_for(state, block)
    cdef Bytes all = templates_of(host, state.flow, block)
    cdef Template template
    if not prepared or not takes_inputs(state, block, prepared.sections.ports):
        return False
    cdef Bytes rest = Bytes(all.data + prepared.template_offset, all.size - prepared.template_offset)
    find_template(&rest, &template, state.problem)
    return reads_the_same(&template, inputs_of(state, block), registers_in(prepared))


cdef bint take_block_plan(const Host* host, const State* state, size_t block, const Template* template) noexcept nogil:
    """Make a block's plan from a template whose registers are in the work chunk."""
    cdef const int64_t* registers = <const int64_t*>address_of(&state.heap, WORK_CHUNK)
    cdef size_t table_bytes = table_bytes_for(template, registers, host.max_tensor_bytes, state.problem)
    cdef uint64_t size = prepared_bytes(template, table_bytes)
    if state.problem.status or not reserve(state, size):
        return False
    cdef Prepared* prepared = <Prepared*>take_chunk(&state.heap, block_chunk(state.flow, block), size)
    registers = <int64_t*>memcpy(registers_in(prepared), address_of(&state.heap, WORK_CHUNK), register_bytes(template))
    prepared.address, prepared.sections.weights = <uintptr_t>prepared, host.weights
    prepared.template_offset = <const char*>template.header - templates_of(host, state.flow, block).data
    if not take_specialised(template, registers, <char*>registers + register_bytes(template), host.max_tensor_bytes,
                            host.prepare, &prepared.sections, &prepared.schedule, state.problem):
        return False
    divide_jobs(&prepared.schedule, host.threads)
    if not takes_inputs(state, block, prepared.sections.ports):
        return damaged(state.problem, "a template makes a plan for other inputs or outputs")
    return True


cdef bint prepare_block(Host* host, const State* state, size_t block) noexcept nogil:
    """Make a block's plan from the first of its templates that fits."""
    cdef Bytes rest = templates_of(host, state.flow, block)
    cdef Misfit nearest = Misfit(-1, "it has no plan for this branch"), misfit
    cdef Template template
    cdef int64_t* registers
    while rest.size and find_template(&rest, &template, state.problem):
        give_back(&state.heap, WORK_CHUNK)
        if not reserve(state, register_bytes(&template)):
            return False
        registers = <int64_t*>take_chunk(&state.heap, WORK_CHUNK, register_bytes(&template))
        if evaluate(&template, inputs_of(state, block), template.header.operation_count, registers, &misfit):
            return take_block_plan(host, state, block, &template)
        if misfit.progress > nearest.progress:
            nearest = misfit
    host.lacks_template = True
    return fail(state.problem, MICRORT_BAD_INPUT, "the model cannot run on these inputs: $", nearest.reason)


cdef inline Variable variable_for(Bytes ports, size_t index) noexcept nogil:
    return Variable(NULL, port_at(ports, index).type, port_at(ports, index).rank, port_bytes(ports, index), 0)


cdef bint make_room_to_run(const State* state, size_t block) noexcept nogil:
    """Give a prepared block's outputs their chunks, and the work chunk to its arena and scratch."""
    cdef const BlockRecord* record = &state.flow.blocks[block]
    cdef const uint32_t* variables = arguments_of(state.flow, block)
    cdef const Prepared* prepared = prepared_for(state, block)
    cdef uint64_t work_bytes = padded(context_bytes(&prepared.schedule))
    cdef double total = work_bytes
    cdef int64_t* shape
    cdef size_t i
    for i in range(record.inputs, record.inputs + record.outputs):
        release(state, variables[i])
        total += chunk_bytes(variable_for(prepared.sections.ports, i))
    if total > largest_bytes():
        return fail(state.problem, MICRORT_TOO_LARGE, "the model's inner tensors are too large to address")
    if not reserve(state, <uint64_t>total):
        return False
    for i in range(record.inputs, record.inputs + record.outputs):
        shape = declare(state, variables[i], variable_for(prepared.sections.ports, i))
        prepared = prepared_for(state, block)
        memcpy(shape, port_shape(prepared.sections.ports, i), state.variables[variables[i]].rank * sizeof(int64_t))
    take_chunk(&state.heap, WORK_CHUNK, work_bytes)
    return True


cdef bint execute_block(Host* host, const State* state, size_t block) noexcept nogil:
    cdef const Prepared* prepared = prepared_for(state, block)
    cdef const uint32_t* variables = arguments_of(state.flow, block)
    cdef Run run
    cdef size_t i
    state.spaces[<int>S_WEIGHTS] = <char*>host.weights.data
    state.spaces[<int>S_TABLES] = <char*>prepared.sections.tables.data
    for i in range(port_count(prepared.sections.ports)):
        state.spaces[S_PORTS + i] = elements_in(state, variables[i])
        state.strides[i] = state.variables[variables[i]].stride
    start_run(&run, &prepared.schedule, state.spaces, address_of(&state.heap, WORK_CHUNK))
    run.strides = FrameStrides(state.strides, host.halves_strides)
    run.state, run.wants_stop, run.watcher = host.run_state, host.wants_stop, host.watcher
    run.randomness = state.progress.randomness
    return host.execute(host, state, &run)


cdef bint run_block(Host* host, const State* state, size_t block) noexcept nogil:
    cdef size_t i
    host.block = block
    for i in range(state.flow.blocks[block].inputs):
        if not need_set(state, arguments_of(state.flow, block)[i]):
            return False
    if not is_prepared(host, state, block):
        give_back(&state.heap, block_chunk(state.flow, block))
        if not prepare_block(host, state, block):
            give_back(&state.heap, block_chunk(state.flow, block))
        give_back(&state.heap, WORK_CHUNK)
    cdef bint ran = not state.problem.status and make_room_to_run(state, block) and execute_block(host, state, block)
    give_back(&state.heap, WORK_CHUNK)
    return ran
