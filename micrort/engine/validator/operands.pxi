# The words that the rules for each kind of step are written in, and the bounds of each operand.
#
# Sizes are multiplied in double, which cannot overflow and is exact well beyond the largest that is allowed.
# Checks go on after one has failed, so a rule may follow a pointer or divide only if nothing has.

# needs core: limits, sizes, steps
# needs validator: file, problems

from libc.stdint cimport int64_t
from libc.string cimport memcmp


cdef enum:
    ANY = -1        # size
    ANY_TYPE = -1
    INTEGERS = -2   # or booleans
    FLOATS = -3
    BYTES = -4

    OPTIONAL = 1
    DENSE = 2       # along its last axis
    BY_ROWS = 4     # may be a ring
    MAY_BE_EMPTY = 8
    WRITTEN = 16


cdef struct Extent:
    # In elements, below and above an operand's offset.
    double below, above
    bint unread


cdef struct Check:
    const Sections* sections
    double arena_bytes, max_tensor_bytes
    Problem* problem
    # The step at hand.
    const Step* step
    Py_ssize_t number
    const char* name
    int uses[MAX_OPERANDS]  # the flags of each operand, or -1 for one that the step doesn't take
    Extent indexed[MAX_OPERANDS]  # how much further indices can move it


cdef void refuse(Check* c, int status, int slot, const char* text) noexcept nogil:
    if not c.problem.status:
        fail(c.problem, status, "the file needs a newer micrort: " if status == MICRORT_UNSUPPORTED
             else "the plan is invalid: " if status == MICRORT_BAD_FILE else "")
        add_text(c.problem, "step # " if slot < 0 else "operand # of step # ", NULL, c.number if slot < 0 else slot,
                 c.number)
        add_text(c.problem, "($) " if c.name else "", c.name, 0, 0)
        add_text(c.problem, text, NULL, 0, 0)


cdef inline void need(Check* c, bint condition, const char* otherwise) noexcept nogil:
    if not condition:
        refuse(c, MICRORT_BAD_FILE, -1, otherwise)


cdef inline void need_of(Check* c, int slot, bint condition, const char* otherwise) noexcept nogil:
    if not condition:
        refuse(c, MICRORT_BAD_FILE, slot, otherwise)


cdef void known(Check* c, bint condition, const char* otherwise) noexcept nogil:
    if not condition:
        refuse(c, MICRORT_UNSUPPORTED, -1, otherwise)


cdef inline bint is_flag(int value) noexcept nogil:
    return value == 0 or value == 1


cdef void knows_options(Check* c, bint condition) noexcept nogil:
    known(c, condition, "has a function or an option that this one lacks")


cdef void limit(Check* c, double size, double most) noexcept nogil:
    if size > most:
        refuse(c, MICRORT_TOO_LARGE, -1, "is too large to address")


cdef inline bint present(const Check* c, int slot) noexcept nogil:
    return c.step.operands[slot].space != S_NOWHERE


cdef inline int type_at(const Check* c, int slot) noexcept nogil:
    return c.step.operands[slot].type


cdef double size(const Check* c, int slot, int axis) noexcept nogil:
    """Return the size of an operand along an axis, of which -1 is the last."""
    cdef const Tensor* tensor = &c.step.operands[slot]
    return tensor.shape[axis if axis >= 0 else max(tensor.rank - 1, 0)]


cdef inline double magnitude(double value) noexcept nogil:
    return max(value, -value)


cdef double rounded(double count, int multiple) noexcept nogil:
    return <double><int64_t>((count + multiple - 1) / multiple) * multiple


cdef inline double in_panels(double count) noexcept nogil:
    return rounded(count, PANEL)


cdef bint all_zero(const void* data, size_t start, size_t stop) noexcept nogil:
    cdef const char* first = <const char*>data + start
    return start == stop or not (first[0] or memcmp(first, first + 1, stop - start - 1))


cdef void takes(Check* c, const char* name, size_t option_bytes) noexcept nogil:
    """Name the kind of step, and refuse options beyond its own. Every rule begins so."""
    c.name = name
    known(c, all_zero(&c.step.options, option_bytes, sizeof(Options)), "has options that this one lacks")


cdef bint operand(Check* c, int slot, int type, int flags) noexcept nogil:
    """Declare that the step takes this operand, in any shape, and return whether it is there."""
    cdef const Tensor* tensor = &c.step.operands[slot]
    c.uses[slot] = flags | WRITTEN if slot == Y else flags
    if not present(c, slot):
        need_of(c, slot, flags & OPTIONAL, "is missing")
        return False
    need_of(c, slot, type in (ANY_TYPE, tensor.type, FLOATS if is_floating(tensor.type) else INTEGERS)
            or (type == BYTES and item_size(tensor.type) == 1), "has the wrong type")
    if flags & DENSE:
        need_of(c, slot, tensor.rank and (size(c, slot, -1) <= 1 or tensor.strides[tensor.rank - 1] == 1),
                "is not dense along its last axis")
    return True


cdef void shaped(Check* c, int slot, int type, int flags, double a, double b=-2, double d=-2,
                 double e=-2) noexcept nogil:
    """Declare an operand that has as many axes as sizes are given.

    Only a literal can be a default: a name would need initialising.
    """
    cdef double sizes[4]
    cdef int rank = 1 + (b >= ANY) + (d >= ANY) + (e >= ANY), axis
    sizes[0], sizes[1], sizes[2], sizes[3] = a, b, d, e
    if operand(c, slot, type, flags):
        need_of(c, slot, c.step.operands[slot].rank == rank, "has the wrong rank")
        for axis in range(rank):
            need_of(c, slot, sizes[axis] == ANY or sizes[axis] == size(c, slot, axis), "has the wrong shape")


cdef void like_y(Check* c, int slot, int type, int flags, bint but_last=False) noexcept nogil:
    cdef int rank = c.step.operands[Y].rank, axis
    if operand(c, slot, type, flags):
        need_of(c, slot, c.step.operands[slot].rank == rank >= but_last, "has the wrong rank")
        for axis in range(rank - but_last):
            need_of(c, slot, size(c, slot, axis) == size(c, Y, axis), "has the wrong shape")


cdef void extend(Extent* extent, double count, double stride) noexcept nogil:
    if count < 1:
        extent.unread = True
    elif stride < 0:
        extent.below -= (count - 1) * stride
    else:
        extent.above += (count - 1) * stride


cdef void check_record(Check* c, int slot) noexcept nogil:
    """Check what must hold before a rule may look at an operand."""
    cdef const Tensor* tensor = &c.step.operands[slot]
    cdef int axis
    if not present(c, slot):
        need_of(c, slot, all_zero(tensor, 0, sizeof(Tensor)), "is absent, but not blank")
        return
    known(c, is_type(tensor.type), "has a type that this one lacks")
    need_of(c, slot, 0 <= tensor.rank <= MAX_STEP_RANK, "has the wrong rank")
    need_of(c, slot, 0 < tensor.space < S_PORTS + <int64_t>port_count(c.sections.ports), "lies in no known space")
    need_of(c, slot, 0 <= tensor.ring < (MAX_CHAIN if tensor.space == S_RING else 1), "lies in no known ring")
    for axis in range(MAX_STEP_RANK):
        need_of(c, slot, tensor.shape[axis] >= 0 if axis < tensor.rank
                else tensor.shape[axis] == 0 and tensor.strides[axis] == 0, "has the wrong shape")
        limit(c, magnitude(tensor.strides[axis]), largest_bytes())


cdef double room_for(Check* c, int slot) noexcept nogil:
    """Return the bytes of the operand's space, or of one row of its ring."""
    cdef const Tensor* tensor = &c.step.operands[slot]
    cdef Bytes ports = c.sections.ports
    if tensor.space == S_ARENA:
        return c.arena_bytes
    if tensor.space == S_RING:
        need_of(c, slot, c.uses[slot] & BY_ROWS and tensor.rank >= 3 and tensor.strides[0] == 0, "cannot be a ring")
        return <double>tensor.strides[1] * item_size(tensor.type)
    need_of(c, slot, not c.uses[slot] & WRITTEN or tensor.space >= S_PORTS + <int64_t>input_count(ports),
            "is written, but is a constant or an input")
    if tensor.space < S_PORTS:
        return c.sections.weights.size if tensor.space == S_WEIGHTS else c.sections.tables.size
    need_of(c, slot, item_size(tensor.type) <= item_size(port_at(ports, tensor.space - S_PORTS).type), "is misaligned")
    return port_bytes(ports, tensor.space - S_PORTS)


cdef void check_bounds(Check* c, int slot) noexcept nogil:
    cdef const Tensor* tensor = &c.step.operands[slot]
    if c.uses[slot] < 0:
        refuse(c, MICRORT_UNSUPPORTED, slot, "means nothing to this one")
        return
    cdef Extent extent = c.indexed[slot]
    cdef double width = item_size(tensor.type), room = room_for(c, slot), whole = width, stored = 1
    cdef int axis
    for axis in range(tensor.rank):
        need_of(c, slot, tensor.shape[axis] or c.uses[slot] & MAY_BE_EMPTY, "is empty")
        whole *= tensor.shape[axis] or 1
        if axis >= 2 or tensor.space != S_RING:
            extend(&extent, tensor.shape[axis], tensor.strides[axis])
            stored *= tensor.shape[axis]
    limit(c, whole, largest_bytes())
    need_of(c, slot, tensor.offset % item_size(tensor.type) == 0, "is misaligned")
    need_of(c, slot, 0 <= tensor.offset <= room if extent.unread
            else tensor.offset >= extent.below * width and tensor.offset + (extent.above + 1) * width <= room,
            "reaches outside its memory")
    # These keep the count of results, and of the elements that go into few results, in proportion to the memory.
    if slot == X and c.step.kind in (K_SCATTER, K_REDUCE, K_SCAN, K_TOP_K) and stored > max(room, c.max_tensor_bytes):
        refuse(c, MICRORT_TOO_LARGE, slot, "repeats its elements beyond the limit for a tensor")
    if c.uses[slot] & WRITTEN and c.step.kind != K_SCATTER:
        need_of(c, slot, stored <= extent.below + extent.above + 1, "is written, but overlaps itself")
