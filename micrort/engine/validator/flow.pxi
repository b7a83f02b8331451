# Reads a flow where it lies, trusting none of it.
#
# In one that passes, each number names something that is there. What a variable holds is known only while it runs, and
# is checked then. It may run for ever, as a model's loop may, and can always be stopped.

# needs core: flows, limits
# needs validator: file, problems, template

from libc.stdint cimport uint32_t, uint64_t


cdef enum:
    MAX_VARIABLES = 1 << 20


cdef struct Flow:
    const FlowHeader* header
    const Command* commands
    const BlockRecord* blocks
    const uint32_t* arguments
    size_t max_arguments  # of any block


cdef bint check_command(const Flow* flow, const Command* command, Problem* problem) noexcept nogil:
    cdef const FlowHeader* header = flow.header
    cdef bint is_valid
    if command.action == A_RUN:
        is_valid = command.a < header.block_count and not command.b
    elif command.action == A_JUMP:
        is_valid = command.a <= header.command_count and not command.b
    elif command.action == A_JUMP_UNLESS:
        is_valid = command.a <= header.command_count and command.b < header.variable_count
    elif command.action in (A_COPY, A_MOVE, A_APPEND):
        is_valid = max(command.a, command.b) < header.variable_count and command.a != command.b
    elif command.action == A_RELEASE:
        is_valid = command.a < header.variable_count and not command.b
    else:
        return fail(problem, MICRORT_UNSUPPORTED, "the file needs a newer micrort, for a command of its flow")
    return is_valid or damaged(problem, "a command names what isn't there")


cdef bint check_block(const Flow* flow, const BlockRecord* block, Bytes templates, Problem* problem) noexcept nogil:
    """Check a block's record. Its outputs must be the variables that follow one another from the first on."""
    cdef size_t i
    if block.unused:
        return fail(problem, MICRORT_UNSUPPORTED, "the file needs a newer micrort, for a block of its flow")
    if <uint64_t>block.first_argument + block.inputs + block.outputs > flow.header.argument_count:
        return damaged(problem, "a block names what isn't there")
    if block.template_offset % ALIGNMENT or not holds(templates, block.template_offset, block.template_bytes, 1):
        return damaged(problem, "a block's templates lie outside their section")
    cdef const uint32_t* inputs = flow.arguments + block.first_argument
    cdef const uint32_t* outputs = inputs + block.inputs
    for i in range(block.outputs):
        if outputs[i] != outputs[0] + i:
            return damaged(problem, "a block's outputs are not in order")
    for i in range(block.inputs if block.outputs else 0):
        if inputs[i] - outputs[0] < block.outputs:
            return damaged(problem, "a block writes one of its inputs")
    return True


cdef bint find_flow(Bytes section, Flow* flow, Problem* problem) noexcept nogil:
    cdef const FlowHeader* header = <const FlowHeader*>take_part(&section, sizeof(FlowHeader), problem).data
    if problem.status:
        return False
    cdef uint64_t command_bytes = <uint64_t>header.command_count * sizeof(Command)
    cdef uint64_t block_bytes = <uint64_t>header.block_count * sizeof(BlockRecord)
    cdef uint64_t argument_bytes = <uint64_t>header.argument_count * sizeof(uint32_t)
    flow.header, flow.max_arguments = header, 0
    flow.commands = <const Command*>take_part(&section, command_bytes, problem).data
    flow.blocks = <const BlockRecord*>take_part(&section, block_bytes, problem).data
    flow.arguments = <const uint32_t*>take_part(&section, argument_bytes, problem).data
    return not problem.status


cdef bint read_flow(const Sections* sections, Flow* flow, Problem* problem) noexcept nogil:
    """Find and check the parts of a flow, but for its templates. The model's ports have been checked."""
    cdef uint64_t arguments = 0, template_end = 0
    cdef const BlockRecord* block
    cdef size_t i
    if not find_flow(sections.flow, flow, problem):
        return False
    if max(flow.header.variable_count, flow.header.block_count, flow.header.argument_count) > MAX_VARIABLES:
        return fail(problem, MICRORT_TOO_LARGE, "the flow has too many variables or blocks")
    if flow.header.variable_count < port_count(sections.ports):
        return damaged(problem, "its flow has too few variables")
    for i in range(flow.header.argument_count):
        if flow.arguments[i] >= flow.header.variable_count:
            return damaged(problem, "a block names what isn't there")
    for i in range(flow.header.block_count):
        block = &flow.blocks[i]
        if block.first_argument != arguments or block.template_offset != template_end:
            return damaged(problem, "its blocks are out of order")
        if not check_block(flow, block, sections.templates, problem):
            return False
        arguments, template_end = arguments + block.inputs + block.outputs, template_end + block.template_bytes
        flow.max_arguments = max(flow.max_arguments, <size_t>block.inputs + block.outputs)
    for i in range(flow.header.command_count):
        check_command(flow, &flow.commands[i], problem)
    return not problem.status
