# The records that a flow is made of. A flow runs a model whose sizes or branches depend on its data.
#
# It is a list of commands that run blocks on variables. A block is a straight line of steps, with templates of its own.
# A variable holds a tensor or nothing. The first hold the model's inputs at the start, and the next its outputs at the
# end. These numbers are stored in saved files: add new ones at the end.

from libc.stdint cimport uint32_t, uint64_t


cpdef enum:  # the actions of commands
    A_RUN = 1          # block a
    A_JUMP = 2         # to command a
    A_JUMP_UNLESS = 3  # the same, unless variable b, which is one bool, is true
    A_COPY = 4         # variable b to variable a
    A_MOVE = 5         # the same, and b then holds nothing
    A_APPEND = 6       # variable b to variable a, along the first axis of a, which b lacks
    A_RELEASE = 7      # variable a, which then holds nothing


cdef struct Command:
    uint32_t action, a, b


cdef struct BlockRecord:
    uint32_t first_argument   # Its arguments are variables: its inputs, and then its outputs.
    uint32_t inputs, outputs
    uint32_t unused
    uint64_t template_offset, template_bytes  # in the section of templates


cdef struct FlowHeader:
    # It is followed by the commands, blocks and arguments. Each of those, and the header, is padded to a multiple of
    # ALIGNMENT.
    uint32_t command_count, block_count, argument_count, variable_count
    uint64_t typical_bytes  # of the tensors and tables of a run on ordinary data
