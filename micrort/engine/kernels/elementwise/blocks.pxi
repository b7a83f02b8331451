# Cuts a plane into the blocks that a map's program runs on.
#
# Each register is a dense block. It is the operand itself where that is dense and of the registers' type, and otherwise
# a copy in scratch, so the functions never see a stride or a type.

# needs core: jobs, limits
# needs kernels/support: operands, walk

from libc.string cimport memset

from micrort.engine.port.sets cimport *


cdef enum:
    LEAN_REGISTER_BYTES = 256
    REGISTER_BYTES = MICRORT_LEAN * LEAN_REGISTER_BYTES + (1 - MICRORT_LEAN) * 2048


cdef struct Held:
    # What a register has a copy of, so that a broadcast operand is copied once.
    const void* source
    Py_ssize_t count


ctypedef void (*MapKernel)(const Job*, const Task*, const Plane*, Held*) noexcept nogil


cdef inline bint is_dense(const Job* job, const Plane* block, int operand, int type) noexcept nogil:
    return (type_of(job, operand) == type and block.across[operand] == 1
            and (block.rows == 1 or block.down[operand] == block.columns))


cdef inline char* register_in(const Task* task, int number) noexcept nogil:
    return task.scratch + number * REGISTER_BYTES


cdef inline bint must_load(Held* held, const void* source, Py_ssize_t count) noexcept nogil:
    """Return whether a register lacks these elements, and note that it is about to get them."""
    if held.source == source and count <= held.count:
        return False
    held.source, held.count = source, count
    return True


cdef outlined run_blocks(const Job* job, const Task* task, const Plane* plane, MapKernel kernel) noexcept nogil:
    """Go along the rows if an operand has one element for each, and otherwise down, which keeps most copies in use."""
    cdef Held held[<int>MAX_OPERANDS + <int>MAX_INSTRUCTIONS]
    cdef Plane block = plane[0]
    cdef Py_ssize_t width = job.block_columns, height = max(1, width // plane.columns), row = 0, column = 0
    cdef bint goes_along = False
    cdef int operand
    memset(held, 0, sizeof(held))
    for operand in range(MAX_OPERANDS):
        goes_along |= plane.across[operand] == 0 and plane.down[operand] != 0
    while row < plane.rows and column < plane.columns:
        block.rows, block.columns = min(plane.rows - row, height), min(plane.columns - column, width)
        for operand in range(MAX_OPERANDS):
            if not has(job, operand):
                break
            block.data[operand] = element_of(job, plane, operand, row, column)
        kernel(job, task, &block, held)
        if goes_along:
            column += width
            if column >= plane.columns:
                row, column = row + height, 0
        else:
            row += height
            if row >= plane.rows:
                row, column = 0, column + width


cdef inline void prepare_blocks(Job* job, Py_ssize_t register_width) noexcept nogil:
    cdef Py_ssize_t register_bytes = LEAN_REGISTER_BYTES if is_lean(job) else REGISTER_BYTES
    job.block_columns = register_bytes // register_width
    job.scratch_bytes = (MAX_OPERANDS + job.step.options.map.count) * register_bytes
    prepare_walk(job, 0)
