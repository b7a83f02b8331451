# Gather and scatter. Every index is checked: one out of range is reported, and reads or writes nothing.

# needs core: elements, jobs, sizes, steps
# needs kernels/support: arithmetic, operands, scalars, walk

from libc.stdint cimport int64_t
from libc.string cimport memmove, memset


cdef enum:
    SCATTER_CYCLES = 16  # for each update
    GATHER_CYCLES = 4  # for each element


cdef inline bint locate(const Job* job, const char* index, Py_ssize_t* offset) noexcept nogil:
    cdef const IndexOptions* options = &job.step.options.index
    cdef int type = job.step.operands[INDICES].type, axis
    cdef int64_t coordinate
    offset[0] = 0
    for axis in range(options.depth):
        coordinate = read_integer(index + axis * options.index_stride * item_size(type), type)
        if coordinate < 0 and type != T_UINT64:
            coordinate += options.extents[axis]
        if not 0 <= coordinate < options.extents[axis]:
            return False
        offset[0] += coordinate * options.strides[axis]
    return True


cdef inline void move_element(const char* x, char* y, Py_ssize_t width) noexcept nogil:
    if width == 4:
        memmove(y, x, 4)
    else:
        memmove(y, x, width)


cdef void gather_plane(const Job* job, const Task* task, const Plane* plane) noexcept nogil:
    cdef Py_ssize_t width = item_size(job.step.operands[Y].type), row, column, offset
    cdef bint whole_rows = plane.across[INDICES] == 0 and plane.across[X] == plane.across[Y] == 1
    cdef Py_ssize_t run = plane.columns if whole_rows else 1
    cdef char* y
    for row in range(plane.rows):
        for column in range(plane.columns // run):
            y = element_of(job, plane, Y, row, column)
            if locate(job, element_of(job, plane, INDICES, row, column), &offset):
                move_element(element_of(job, plane, X, row, column) + offset * width, y, run * width)
            else:
                task.fault[0] = BAD_INDEX
                memset(y, 0, run * width)


cdef void scatter_plane(const Job* job, const Task* task, const Plane* plane) noexcept nogil:
    cdef int type = job.step.operands[Y].type, function = job.step.options.index.function
    cdef Py_ssize_t row, column, offset
    cdef const char* x
    cdef char* y
    for row in range(plane.rows):
        for column in range(plane.columns):
            if must_stop(task, SCATTER_CYCLES):
                return
            if not locate(job, element_of(job, plane, INDICES, row, column), &offset):
                task.fault[0] = BAD_INDEX
                continue
            x, y = element_of(job, plane, X, row, column), element_of(job, plane, Y, row, column)
            y += offset * item_size(type)
            if function == F_IDENTITY:
                move_element(x, y, item_size(type))
            elif is_floating(type):
                write_double(y, type, real_combination(function, read_double(y, type), read_double(x, type)))
            else:
                write_integer(y, type, integer_function(function, read_integer(y, type), read_integer(x, type), type))


cdef void gather(const Job* job, const Task* task) noexcept nogil:
    walk(job, task, gather_plane)


cdef void scatter(const Job* job, const Task* task) noexcept nogil:
    walk(job, task, scatter_plane)


cdef void prepare_gather(Job* job) noexcept nogil:
    job.kernel = gather
    job.cycles = element_count(job, Y) * GATHER_CYCLES
    prepare_walk(job, 0)


cdef void prepare_scatter(Job* job) noexcept nogil:
    """Prepare a scatter as one task. Two updates may hit one place, so they must be made in order."""
    job.kernel = scatter
    prepare_walk(job, 0)
    job.rows.grain, job.columns.grain = job.rows.extent, job.columns.extent
