# The records that a template is made of. A template is a plan for many input shapes.
#
# It holds a plan with blanks, and a short program in whole numbers that works out from the input sizes what goes in
# them. Each operation writes the register of its own number, and reads only earlier ones.
# These numbers are stored in saved files: add new ones at the end.

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t


cpdef enum:  # the operators on sizes
    O_CONSTANT = 1     # b
    O_INPUT = 2        # the size of input a along axis b
    # Of registers a and b.
    O_ADD = 3
    O_MUL = 4
    O_FLOOR_DIV = 5    # by a positive number
    O_MIN = 6
    O_MAX = 7
    # Guards on register a. Where one fails, the template doesn't fit, and the text at offset b says why.
    O_ZERO = 8
    O_NONZERO = 9
    O_NONNEGATIVE = 10
    # Only in a block of a flow. A word is an element, or half of one that has eight bytes, and is read with a sign.
    O_WORD = 11        # word b of input a


cpdef enum:  # the blocks that a blank may lie in
    B_PLAN = 1
    B_TABLES = 2
    B_PORTS = 3


cpdef enum:  # the formats of blanks
    N_INT32 = 1
    N_INT64 = 2
    N_FLOAT32 = 3
    N_RECIPROCAL = 4  # in float32


cdef struct SizeOperation:
    uint32_t operator
    uint32_t a
    int64_t b


cdef struct Blank:
    # A place that a register's value goes into.
    uint32_t target
    uint32_t format
    uint32_t offset  # in bytes
    uint32_t source


cdef struct Sampling:
    # The tables of a K_RESIZE along one axis. Output i lies at (slope · i + offset) / denominator among the inputs.
    # With one tap it copies the input at or below that. With two it is linear, and with four cubic, as Keys has it.
    # All but the last three fields are registers.
    uint32_t indices, weights  # where they go in the tables, in bytes
    uint32_t inputs, outputs
    uint32_t slope, offset, denominator
    uint32_t taps
    int32_t excludes_outside   # or else a tap outside takes the nearest input
    float cubic_a


cdef struct TemplateHeader:
    # It is followed by the operations, blanks, samplings, plan, ports, texts, notes and tables. Each of those, and
    # the header, is padded to a multiple of ALIGNMENT.
    uint32_t operation_count, blank_count, sampling_count
    uint32_t table_bytes_register  # within the first MAX_PRELUDE, so that a caller can learn it with no memory
    uint64_t plan_bytes, port_bytes, text_bytes, note_bytes
    uint64_t table_bytes           # of those that it holds; the samplings' follow them
