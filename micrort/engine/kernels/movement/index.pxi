# Gather and scatter. Every index is checked: one out of range is reported, and its part of the work is given up.

# needs core: elements, jobs, sizes, steps
# needs kernels/support: arithmetic, operands, scalars, walk

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memmove, memset


cdef enum:
    SCATTER_CYCLES = 4  # for each update
    GATHER_CYCLES = 3   # for each element
    INDEX_BLOCK = 256

    MIN_RUN_BYTES = 32    # that are worth a call to memmove
    MIN_ADDED_BYTES = 96  # of float32, that are worth adding on vectors


cdef struct IndexBlock:
    # Elements of the indexed operand, at offsets from evenly spaced places, and as many of the other. All in bytes.
    char* indexed
    char* plain
    Py_ssize_t indexed_step, plain_step, count
    Py_ssize_t offsets[INDEX_BLOCK]


cdef bint add_offsets(const char* index, int type, Py_ssize_t step, int64_t extent, Py_ssize_t stride,
                      Py_ssize_t* offset, Py_ssize_t count) noexcept nogil:
    """Add what one coordinate contributes to each offset, and return whether they are all in range."""
    cdef const Py_ssize_t* stop = offset + count
    cdef int64_t coordinate
    while offset < stop:
        coordinate = (<const int32_t*>index)[0] if type == T_INT32 else read_integer(index, type)
        if coordinate < 0 and type != T_UINT64:
            coordinate += extent
        if not 0 <= coordinate < extent:
            return False
        offset[0] += coordinate * stride
        index, offset = index + step, offset + 1
    return True


cdef bint set_offsets(const char* index, Py_ssize_t step, uint64_t extent, Py_ssize_t stride, Py_ssize_t* offset,
                      Py_ssize_t count) noexcept nogil:
    """Take the usual indices quickly: one int64 each, and none negative. Return whether they were such."""
    cdef const Py_ssize_t* stop = offset + count
    while (<const uint64_t*>index)[0] < extent:
        offset[0] = (<const int64_t*>index)[0] * stride
        index, offset = index + step, offset + 1
        if offset == stop:
            return True
    return False


cdef bint locate(const Job* job, const char* index, Py_ssize_t step, IndexBlock* block) noexcept nogil:
    """Work out the block's offsets in bytes, and return whether all its indices are in range."""
    cdef const IndexOptions* options = &job.step.options.index
    cdef int type = type_of(job, INDICES), axis
    cdef Py_ssize_t width = item_size(type_of(job, Y))
    if type == T_INT64 and options.depth == 1:
        if set_offsets(index, step, options.extents[0], options.strides[0] * width, block.offsets, block.count):
            return True
    memset(block.offsets, 0, block.count * sizeof(Py_ssize_t))
    for axis in range(options.depth):
        if not add_offsets(index + axis * options.index_stride * item_size(type), type, step, options.extents[axis],
                           options.strides[axis] * width, block.offsets, block.count):
            return False
    return True


cdef void gather_at_offsets(const IndexBlock* block, Py_ssize_t size) noexcept nogil:
    """Read so many bytes at each offset."""
    cdef const char* x = block.indexed
    cdef char* y = block.plain
    cdef const Py_ssize_t* offset = &block.offsets[0]
    cdef const Py_ssize_t* stop = offset + block.count
    cdef Py_ssize_t x_step = block.indexed_step, y_step = block.plain_step
    while size == 4:
        (<uint32_t*>y)[0] = (<const uint32_t*>(x + offset[0]))[0]
        x, y, offset = x + x_step, y + y_step, offset + 1
        if offset == stop:
            return
    while offset < stop:
        if size == 8:
            (<uint64_t*>y)[0] = (<const uint64_t*>(x + offset[0]))[0]
        elif size == 1:
            y[0] = x[offset[0]]
        else:
            memmove(y, x + offset[0], size)
        x, y, offset = x + x_step, y + y_step, offset + 1


cdef bint gather_words(const char* index, Py_ssize_t step, uint64_t extent, Py_ssize_t stride,
                       const IndexBlock* block) noexcept nogil:
    """Gather four-byte elements by the usual indices in one pass, and return whether they were such."""
    cdef const char* x = block.indexed
    cdef char* y = block.plain
    cdef Py_ssize_t x_step = block.indexed_step, y_step = block.plain_step, left = block.count
    cdef const uint64_t* pair = <const uint64_t*>index
    if step == 8 and stride == y_step == 4 and x_step == 0:  # All is dense, and goes two at a time.
        while left > 2 and pair[0] < extent and pair[1] < extent:
            (<uint32_t*>y)[0], (<uint32_t*>y)[1] = (<const uint32_t*>x)[pair[0]], (<const uint32_t*>x)[pair[1]]
            pair, y, left = pair + 2, y + 8, left - 2
        index = <const char*>pair
    while (<const uint64_t*>index)[0] < extent:
        (<uint32_t*>y)[0] = (<const uint32_t*>(x + (<const int64_t*>index)[0] * stride))[0]
        index, x, y, left = index + step, x + x_step, y + y_step, left - 1
        if left == 0:
            return True
    return False


cdef void update_element(int function, int type, const char* x, char* y) noexcept nogil:
    if is_floating(type):
        write_double(y, type, real_combination(function, read_double(y, type), read_double(x, type)))
    else:
        write_integer(y, type, integer_function(function, read_integer(y, type), read_integer(x, type), type))


cdef void scatter_at_offsets(const Job* job, const IndexBlock* block, Py_ssize_t size) noexcept nogil:
    """Update so many bytes at each offset, in order."""
    cdef int type = type_of(job, Y), function = job.step.options.index.function
    cdef Py_ssize_t width = item_size(type), i, j
    cdef const char* x
    cdef char* y
    cdef bint adds_floats = function == F_ADD and type == T_FLOAT32
    cdef bint uses_vectors = job.delegate != NULL and size >= (MIN_ADDED_BYTES if adds_floats else MIN_RUN_BYTES)
    cdef Task run
    if adds_floats and size == 4:
        for i in range(block.count):
            y = block.indexed + i * block.indexed_step + block.offsets[i]
            (<float*>y)[0] += (<const float*>(block.plain + i * block.plain_step))[0]
        return
    run.columns = Span(0, size // width)
    for i in range(block.count):
        x, y = block.plain + i * block.plain_step, block.indexed + i * block.indexed_step + block.offsets[i]
        if function == F_IDENTITY and size == 4:
            memmove(y, x, 4)
        elif function == F_IDENTITY:
            memmove(y, x, size)
        elif uses_vectors:
            run.data[X], run.data[Y] = <char*>x, y
            job.delegate(job, &run)
        elif adds_floats:
            for j in range(size >> 2):
                (<float*>y)[j] += (<const float*>x)[j]
        else:
            for j in range(size // width):
                update_element(function, type, x + j * width, y + j * width)


cdef bint move_blocks(const Job* job, const Task* task, const Plane* plane, const char* index, IndexBlock* block,
                      Py_ssize_t size, Py_ssize_t repeats) noexcept nogil:
    """Move a block, and those below it that have the same indices. Return whether to go on."""
    cdef const IndexOptions* options = &job.step.options.index
    cdef bint gathers = job.step.kind == K_GATHER
    cdef Py_ssize_t width = item_size(type_of(job, Y)), step = plane.across[INDICES] * item_size(type_of(job, INDICES))
    if gathers and repeats == options.depth == 1 and size == 4 and type_of(job, INDICES) == T_INT64:
        if gather_words(index, step, options.extents[0], options.strides[0] * width, block):
            return True
    if not locate(job, index, step, block):
        task.fault[0] = BAD_INDEX
        return False
    while True:
        if gathers:
            gather_at_offsets(block, size)
        elif must_stop(task, <double>block.count * (SCATTER_CYCLES + size // 4)):
            return False
        else:
            scatter_at_offsets(job, block, size)
        repeats -= 1
        if repeats == 0:
            return True
        block.indexed += plane.down[X if gathers else Y] * width
        block.plain += plane.down[Y if gathers else X] * width


cdef void index_plane(const Job* job, const Task* task, const Plane* given) noexcept nogil:
    """Move a plane in blocks along which the indices vary. Where they are the same for all rows, they are read once."""
    cdef Plane plane = given[0]
    cdef bint gathers = job.step.kind == K_GATHER
    cdef int indexed = X if gathers else Y, plain = Y if gathers else X, operand
    cdef Py_ssize_t width = item_size(type_of(job, Y)), size = width, row, column
    cdef IndexBlock block
    if plane.across[INDICES] == 0 and plane.across[Y] != 0:
        plane.rows, plane.columns = given.columns, given.rows
        for operand in range(INDICES + 1):
            plane.down[operand], plane.across[operand] = given.across[operand], given.down[operand]
    cdef Py_ssize_t repeats = plane.rows if plane.down[INDICES] == 0 else 1
    if plane.down[X] == plane.down[Y] == 1 and repeats * width >= MIN_RUN_BYTES:
        size, repeats, plane.rows = repeats * width, 1, 1
    block.indexed_step, block.plain_step = plane.across[indexed] * width, plane.across[plain] * width
    for row in range(plane.rows // repeats):
        column = 0
        while column < plane.columns:
            block.count = min(plane.columns - column, INDEX_BLOCK)
            block.indexed = element_of(job, &plane, indexed, row, column)
            block.plain = element_of(job, &plane, plain, row, column)
            if not move_blocks(job, task, &plane, element_of(job, &plane, INDICES, row, column), &block, size, repeats):
                return
            column += block.count


cdef void move_by_indices(const Job* job, const Task* task) noexcept nogil:
    walk(job, task, index_plane)


cdef void prepare_gather(Job* job) noexcept nogil:
    job.kernel = move_by_indices
    job.cycles = element_count(job, Y) * GATHER_CYCLES
    prepare_walk(job, 0)


cdef void prepare_scatter(Job* job) noexcept nogil:
    """Prepare a scatter as one task. Two updates may hit one place, so they must be made in order."""
    job.kernel = move_by_indices
    prepare_walk(job, 0)
    job.rows.grain, job.columns.grain = job.rows.extent, job.columns.extent
