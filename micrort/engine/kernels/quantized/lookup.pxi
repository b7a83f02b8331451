# Any function from bytes to bytes, by its table.

# needs core: jobs, sizes, steps
# needs kernels/support: operands, walk

from libc.stdint cimport int32_t, uint8_t, uint64_t
from libc.string cimport memcpy

from micrort.engine.simd.simd cimport *


cdef void lookup_plane(const Job* job, const Task* task, const Plane* plane) noexcept nogil:
    cdef const uint8_t* table = <const uint8_t*>task.data[TABLE]
    cdef const uint8_t* x
    cdef uint8_t* y
    cdef Py_ssize_t x_stride = plane.across[X], y_stride = plane.across[Y], columns = plane.columns, row, column
    for row in range(plane.rows):
        x, y = <uint8_t*>plane.data[X] + row * plane.down[X], <uint8_t*>plane.data[Y] + row * plane.down[Y]
        for column in range(columns):
            y[column * y_stride] = table[x[column * x_stride]]


cdef inline void shift_vector(const char* x, char* y, Py_ssize_t at) noexcept nogil:
    istore(<int32_t*>(y + at), ixor(iload(<const int32_t*>(x + at)), isplat(<int32_t>0x80808080U)))


cdef inline void shift_bytes(const char* x, char* y, Py_ssize_t count) noexcept nogil:
    """Flip the top bits of at least eight bytes. The last vector or word overlaps its neighbour."""
    cdef Py_ssize_t size = sizeof(ivec), i = 0
    cdef uint64_t eight
    if PACKS_BYTES and count >= size:
        while i < count - 2 * size:
            shift_vector(x, y, i)
            shift_vector(x, y, i + size)
            i += 2 * size
        shift_vector(x, y, min(i, count - size))
        shift_vector(x, y, count - size)
        return
    for i in range(ceil_div(count, 8)):
        memcpy(&eight, x + min(8 * i, count - 8), 8)
        eight ^= 0x8080808080808080ULL
        memcpy(y + min(8 * i, count - 8), &eight, 8)


cdef void shift_plane(const Job* job, const Task* task, const Plane* plane) noexcept nogil:
    """Convert between int8 and uint8, as a signed model does for its every input and output."""
    cdef Py_ssize_t columns = plane.columns, row
    if plane.across[X] != 1 or plane.across[Y] != 1 or columns < 8:
        lookup_plane(job, task, plane)
        return
    for row in range(plane.rows):
        shift_bytes(plane.data[X] + row * plane.down[X], plane.data[Y] + row * plane.down[Y], columns)


cdef bint only_shifts(const Job* job) noexcept nogil:
    cdef const Tensor* table = &job.step.operands[<int>TABLE]
    cdef int value
    for value in range(256):
        if table.space != S_TABLES or <uint8_t>job.tables[table.offset + value] != value ^ 0x80:
            return False
    return True


cdef void shift(const Job* job, const Task* task) noexcept nogil:
    walk(job, task, shift_plane)


cdef void lookup(const Job* job, const Task* task) noexcept nogil:
    walk(job, task, lookup_plane)


cdef void prepare_lookup(Job* job) noexcept nogil:
    job.kernel, job.cycles = lookup, element_count(job, Y)
    if only_shifts(job):
        job.kernel, job.cycles = shift, job.cycles / 6
    prepare_walk(job, 0)
