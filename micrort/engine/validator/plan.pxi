# Checks every step of a plan, alone and as part of its chain.
#
# A plan that passes touches no memory but its own and the caller's buffers, and writes no constant and no input.
# Whether it computes anything sensible is its author's business.

# needs core: limits, run, steps
# needs validator: file, layer_rules, operands, problems, rules

from libc.stdint cimport uint64_t
from libc.string cimport memset


cdef struct RingUse:
    double rows, row_bytes
    bint written, read


cdef struct ChainCheck:
    const Tensor* result  # of its last step
    Py_ssize_t last
    double ring_bytes
    RingUse rings[MAX_CHAIN]


cdef void check_ring(Check* c, ChainCheck* chain, int slot) noexcept nogil:
    cdef RingUse* ring = &chain.rings[c.step.operands[slot].ring]
    cdef double rows = size(c, slot, 1), row_bytes = room_for(c, slot)
    if slot == Y and not ring.written:
        ring[0] = RingUse(rows, row_bytes, True, False)
        chain.ring_bytes += rows * row_bytes
        limit(c, chain.ring_bytes, largest_bytes())
    need_of(c, slot, ring.written, "reads a ring before it is written")
    need_of(c, slot, ring.rows == rows and ring.row_bytes == row_bytes, "sees its ring in another shape")
    need_of(c, slot, slot != Y or not ring.read, "writes a ring after it is read")
    ring.read |= slot != Y


cdef void check_link(Check* c, ChainCheck* chain) noexcept nogil:
    """Check a step as part of its chain."""
    cdef const Tensor* y = &c.step.operands[Y]
    cdef int slot
    need(c, c.uses[<int>Y] > 0 and c.uses[<int>Y] & BY_ROWS and y.rank >= 3, "cannot run in a chain")
    need_of(c, Y, y.shape[0] == chain.result.shape[0] and (y.space == S_RING or y.shape[1] == chain.result.shape[1]),
            "has other samples or rows than its chain")
    need_of(c, Y, y.space != S_RING or c.number < chain.last, "is a ring, but ends its chain")
    for slot in range(MAX_OPERANDS - 1, -1, -1):
        if c.step.operands[slot].space == S_RING:
            check_ring(c, chain, slot)


cdef bint is_idle(const Step* step) noexcept nogil:
    """Tell whether a step's result is empty, as a template's may be for some sizes. It is then never run."""
    cdef int axis
    for axis in range(step.operands[Y].rank if <int>K_CONV <= step.kind <= LAST_KIND else 0):
        if step.operands[Y].shape[axis] == 0:
            return True
    return False


cdef void check_step(Check* c, bint chained) noexcept nogil:
    cdef int slot
    c.name = NULL
    for slot in range(MAX_OPERANDS):
        c.uses[slot], c.indexed[slot] = -1, Extent(0, 0, False)
        check_record(c, slot)
        need_of(c, slot, chained or c.step.operands[slot].space != S_RING, "is a ring outside a chain")
    if not c.problem.status and not chained and is_idle(c.step):
        return
    if not c.problem.status:
        apply_rule(c)
    for slot in range(MAX_OPERANDS):
        if present(c, slot) and not c.problem.status:
            check_bounds(c, slot)
    if c.step.kind == K_RESIZE and not c.problem.status:
        check_resize_indices(c, ROW_INDICES, chained)
        check_resize_indices(c, COLUMN_INDICES, False)


cdef bint check_steps(const Sections* sections, const Schedule* schedule, double max_tensor_bytes,
                      Problem* problem) noexcept nogil:
    cdef Check c
    cdef ChainCheck chain
    cdef Py_ssize_t i, steps
    c.sections, c.max_tensor_bytes, c.problem, chain.last = sections, max_tensor_bytes, problem, -1
    for i in range(schedule.count):
        c.step, c.number = &schedule.jobs[i].step, i
        if i > chain.last:
            c.arena_bytes = min(c.step.arena_bytes, <uint64_t>schedule.arena_bytes)
        check_step(&c, i <= chain.last)
        need(&c, c.step.arena_bytes == c.arena_bytes, "claims more of the arena than it can have")
        if i <= chain.last and not problem.status:
            check_link(&c, &chain)
        elif c.step.kind == K_CHAIN:
            steps = c.step.options.chain.steps
            need(&c, 1 <= steps <= MAX_CHAIN and steps < schedule.count - i, "has too few or too many steps")
            if not problem.status:
                memset(&chain, 0, sizeof(chain))
                chain.last, chain.result = i + steps, &schedule.jobs[i + steps].step.operands[Y]
        if problem.status:
            return False
    return True
