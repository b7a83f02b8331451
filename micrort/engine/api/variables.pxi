# The state of a flow, and what its commands do to variables.
#
# All of it lies in one stretch of memory: the Progress, the chunks, the variables, room for a block's arguments, and
# the heap. Each variable has a chunk, with its shape and then its elements. So has each block, for its latest plan.
# A command that is short of memory changes nothing, and can be done again once the state has moved to more.

# needs core: heap, limits, run, steps
# needs validator: file, flow, problems
# needs api: specialise

from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcmp, memcpy, memset


cdef enum:
    WORK_CHUNK = 1  # for the block that is running, or for a variable that is growing
    FIRST_VARIABLE_CHUNK = 2


cdef struct Progress:
    size_t command   # the next
    size_t used      # bytes of the heap
    uint64_t needed  # bytes in all, when it is short of memory
    Randomness randomness


cdef struct Variable:
    const char* callers  # the elements of one of the model's inputs, which stay where they are; or NULL
    int32_t type, rank
    size_t bytes
    size_t stride        # of the caller's rows, if they are a frame's and have padding; or 0


cdef struct State:
    # Where the parts lie. This itself is not in that memory.
    const Flow* flow
    Progress* progress
    Variable* variables
    char** spaces
    size_t* strides
    InputShape* shapes
    Bytes* contents
    Heap heap
    Problem* problem


cdef inline size_t chunk_count(const Flow* flow) noexcept nogil:
    return FIRST_VARIABLE_CHUNK + flow.header.variable_count + flow.header.block_count


cdef inline size_t block_chunk(const Flow* flow, size_t block) noexcept nogil:
    return FIRST_VARIABLE_CHUNK + flow.header.variable_count + block


cdef size_t bytes_before_heap(const Flow* flow) noexcept nogil:
    cdef size_t each_argument = sizeof(char*) + sizeof(size_t) + sizeof(InputShape) + sizeof(Bytes)
    return padded(sizeof(Progress) + chunk_count(flow) * sizeof(Chunk) + flow.header.variable_count * sizeof(Variable)
                  + S_PORTS * sizeof(char*) + flow.max_arguments * each_argument)


cdef void find_state(State* state, const Flow* flow, Bytes memory, Problem* problem) noexcept nogil:
    """Find the parts in aligned memory that holds at least all but the heap."""
    state.flow, state.problem, state.progress = flow, problem, <Progress*>memory.data
    state.heap.chunks = <Chunk*>(state.progress + 1)
    state.variables = <Variable*>(state.heap.chunks + chunk_count(flow))
    state.spaces = <char**>(state.variables + flow.header.variable_count)
    state.strides = <size_t*>(state.spaces + S_PORTS + flow.max_arguments)
    state.shapes = <InputShape*>(state.strides + flow.max_arguments)
    state.contents = <Bytes*>(state.shapes + flow.max_arguments)
    state.heap.data, state.heap.used = <char*>memory.data + bytes_before_heap(flow), &state.progress.used
    state.heap.size = (memory.size - bytes_before_heap(flow)) // ALIGNMENT * ALIGNMENT


cdef void clear_state(const State* state) noexcept nogil:
    memset(state.progress, 0, sizeof(Progress))
    clear_heap(&state.heap, chunk_count(state.flow))


cdef inline size_t bytes_in_use(const State* state) noexcept nogil:
    """Return how much of the memory's start must be copied, to move the state."""
    return bytes_before_heap(state.flow) + top_of(&state.heap)


cdef bint reserve(const State* state, uint64_t size) noexcept nogil:
    """Tell whether the heap has so many bytes to spare, or else note what the whole state needs."""
    if can_spare(&state.heap, size):
        return True
    state.progress.needed = bytes_before_heap(state.flow) + state.progress.used + size
    return fail(state.problem, MICRORT_NEEDS_MEMORY, "the run needs a context of more memory to go on")


cdef inline bint is_set(const State* state, size_t variable) noexcept nogil:
    return is_held(&state.heap, FIRST_VARIABLE_CHUNK + variable)


cdef inline bint need_set(const State* state, size_t variable) noexcept nogil:
    return is_set(state, variable) or damaged(state.problem, "its flow reads a variable that holds nothing")


cdef inline int64_t* shape_in(const State* state, size_t variable) noexcept nogil:
    return <int64_t*>address_of(&state.heap, FIRST_VARIABLE_CHUNK + variable)


cdef inline uint64_t shape_bytes(size_t rank) noexcept nogil:
    return padded((rank or 1) * sizeof(int64_t))


cdef inline char* elements_in(const State* state, size_t variable) noexcept nogil:
    cdef const Variable* own = &state.variables[variable]
    return <char*>own.callers if own.callers else <char*>shape_in(state, variable) + shape_bytes(own.rank)


cdef inline uint64_t chunk_bytes(Variable variable) noexcept nogil:
    return shape_bytes(variable.rank) + (0 if variable.callers else padded(variable.bytes))


cdef inline void release(const State* state, size_t variable) noexcept nogil:
    give_back(&state.heap, FIRST_VARIABLE_CHUNK + variable)


cdef int64_t* declare(const State* state, size_t variable, Variable like) noexcept nogil:
    """Give a variable room that has been reserved, and return where its shape goes."""
    state.variables[variable] = like
    return <int64_t*>take_chunk(&state.heap, FIRST_VARIABLE_CHUNK + variable, chunk_bytes(like))


cdef bint copy_variable(const State* state, size_t target, size_t source) noexcept nogil:
    release(state, target)
    if not (need_set(state, source) and reserve(state, chunk_bytes(state.variables[source]))):
        return False
    cdef int64_t* copy = declare(state, target, state.variables[source])
    memcpy(copy, shape_in(state, source), chunk_bytes(state.variables[source]))
    return True


cdef bint move_variable(const State* state, size_t target, size_t source) noexcept nogil:
    if not need_set(state, source):
        return False
    state.variables[target] = state.variables[source]
    hand_over(&state.heap, FIRST_VARIABLE_CHUNK + target, FIRST_VARIABLE_CHUNK + source)
    return True


cdef bint regrow(const State* state, size_t variable, uint64_t size, size_t kept_bytes) noexcept nogil:
    """Give a variable a chunk of this size, which begins as its old one does."""
    if not reserve(state, size):
        return False
    cdef char* larger = take_chunk(&state.heap, WORK_CHUNK, size)
    memcpy(larger, shape_in(state, variable), kept_bytes)
    hand_over(&state.heap, FIRST_VARIABLE_CHUNK + variable, WORK_CHUNK)
    return True


cdef bint take_in_elements(const State* state, size_t variable) noexcept nogil:
    """Copy a variable's elements into the heap, if they are still the caller's."""
    cdef Variable* own = &state.variables[variable]
    cdef const char* callers = own.callers
    if not callers:
        return True
    if not regrow(state, variable, chunk_bytes(own[0]) + padded(own.bytes), chunk_bytes(own[0])):
        return False
    own.callers, own.stride = NULL, 0
    memcpy(elements_in(state, variable), callers, own.bytes)
    return True


cdef bint start_stack(const State* state, size_t stack, size_t item) noexcept nogil:
    """Make a variable an empty stack of tensors that are shaped as the item is."""
    cdef Variable like = Variable(NULL, state.variables[item].type, state.variables[item].rank + 1, 0, 0)
    if like.rank > MAX_PORT_RANK:
        return fail(state.problem, MICRORT_TOO_LARGE, "a loop's output has too many dimensions")
    if not reserve(state, chunk_bytes(like)):
        return False
    cdef int64_t* shape = declare(state, stack, like)
    shape[0] = 0
    memcpy(shape + 1, shape_in(state, item), (like.rank - 1) * sizeof(int64_t))
    return True


cdef bint append_variable(const State* state, size_t stack, size_t item) noexcept nogil:
    """Add an item to a stack, whose room doubles when it is full. An empty stack takes an item of any shape."""
    cdef Variable* whole = &state.variables[stack]
    cdef const Variable* part = &state.variables[item]
    if not (need_set(state, stack) and need_set(state, item)):
        return False
    if not whole.rank or whole.callers:
        return damaged(state.problem, "its flow appends to what is no stack")
    if not shape_in(state, stack)[0] and not start_stack(state, stack, item):
        return False
    if (whole.type != part.type or whole.rank != part.rank + 1
            or memcmp(shape_in(state, stack) + 1, shape_in(state, item), part.rank * sizeof(int64_t))):
        return fail(state.problem, MICRORT_BAD_INPUT, "a scan output changes its shape from one turn to the next")
    if <double>whole.bytes + part.bytes > largest_bytes() or shape_in(state, stack)[0] >= LARGEST_INT32:
        return fail(state.problem, MICRORT_TOO_LARGE, "a loop's output is too large to address")
    cdef uint64_t filled = shape_bytes(whole.rank) + whole.bytes
    if filled + part.bytes > state.heap.chunks[FIRST_VARIABLE_CHUNK + stack].size:
        if not regrow(state, stack, padded(filled + whole.bytes + part.bytes), filled):
            return False
    memcpy(elements_in(state, stack) + whole.bytes, elements_in(state, item), part.bytes)
    whole.bytes += part.bytes
    shape_in(state, stack)[0] += 1
    return True
