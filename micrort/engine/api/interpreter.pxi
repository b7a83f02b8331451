# Runs a flow's commands, on the calling thread. Other threads join in for each block that is worth it, so they never
# meet a decision.

# needs core: elements, flows, run
# needs validator: file, problems
# needs api: blocks, specialise, variables

from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

from micrort.engine.port.platform cimport *


cdef enum:
    COMMANDS_PER_CHECK = 64  # between two questions whether to stop, which a small block never asks itself


cdef void rewind_flow(const State* state) noexcept nogil:
    """Forget all that an earlier run has left, but for the blocks' plans."""
    cdef size_t variable
    for variable in range(state.flow.header.variable_count):
        release(state, variable)
    state.progress.command = 0


cdef inline uint64_t bytes_for_inputs(Bytes ports) noexcept nogil:
    """Return the most that the shapes of a model's inputs take."""
    return input_count(ports) * shape_bytes(MAX_PORT_RANK)


cdef bint give_input(const State* state, size_t number, int type, InputShape shape, Bytes elements,
                     size_t stride) noexcept nogil:
    cdef const char* callers = elements.data if elements.size else NULL
    cdef Variable like = Variable(callers, type, shape.rank, elements.size, stride)
    if not reserve(state, chunk_bytes(like)):
        return False
    cdef int64_t* sizes = declare(state, number, like)
    if shape.rank:
        memcpy(sizes, shape.sizes, shape.rank * sizeof(int64_t))
    return True


cdef bint jump_unless(const State* state, size_t target, size_t condition, size_t* next) noexcept nogil:
    if not need_set(state, condition):
        return False
    if state.variables[condition].type != T_BOOL or state.variables[condition].bytes != 1:
        return fail(state.problem, MICRORT_BAD_INPUT, "a condition must be a single bool")
    if not elements_in(state, condition)[0]:
        next[0] = target
    return True


cdef bint obey(Host* host, const State* state, const Command* command, size_t* next) noexcept nogil:
    if command.action == A_RUN: return run_block(host, state, command.a)
    if command.action == A_JUMP_UNLESS: return jump_unless(state, command.a, command.b, next)
    if command.action == A_COPY: return copy_variable(state, command.a, command.b)
    if command.action == A_MOVE: return move_variable(state, command.a, command.b)
    if command.action == A_APPEND: return append_variable(state, command.a, command.b)
    if command.action == A_JUMP:
        next[0] = command.a
    else:
        release(state, command.a)
    return True


cdef bint is_asked_to_stop(const Host* host) noexcept nogil:
    if host.run_state and atomic_read(host.run_state) == STOP_ASKED:
        return True
    return host.wants_stop and host.wants_stop(host.watcher)


cdef bint run_flow(Host* host, const State* state, Bytes ports) noexcept nogil:
    """Go on from the next command to the end, where the outputs must be as the model's ports have them."""
    cdef Progress* progress = state.progress
    cdef size_t done = 0, next, i
    host.lacks_template = False
    while progress.command < state.flow.header.command_count:
        done, next = done + 1, progress.command + 1
        if done % COMMANDS_PER_CHECK == 0 and is_asked_to_stop(host):
            return fail(state.problem, MICRORT_STOPPED, "the run was stopped by micrort_stop")
        if not obey(host, state, &state.flow.commands[progress.command], &next):
            return False
        progress.command = next
    for i in range(input_count(ports), port_count(ports)):
        if not is_set(state, i) or state.variables[i].type != port_at(ports, i).type:
            return damaged(state.problem, "its flow doesn't give all its outputs")
        if not take_in_elements(state, i):
            return False
    return True
