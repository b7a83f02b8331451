# A table of bytes by shuffles, for rows that are dense. A row too short for a vector shares one with those below it.

# needs core: jobs, sizes, steps
# needs kernels/support: walk
# needs kernels/quantized: lookup

from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcpy

from micrort.engine.simd.simd cimport *


cdef enum:
    TABLE_BYTES = 256
    PIECE = 16          # bytes: a row of the table, and the shortest part of a row of X that is worth gathering
    GATHERED_PIECES = 32


cdef outlined look_up_vectors(const uint8_t* table, const char* x, char* y, Py_ssize_t count) noexcept nogil:
    """Look up a whole number of vectors."""
    cdef Py_ssize_t i = 0
    while i < count:
        istore(<int32_t*>(y + i), ilook_up(table, iload(<const int32_t*>(x + i))))
        i += sizeof(ivec)


cdef void look_up_pieces(const uint8_t* table, const Plane* plane, Py_ssize_t column) noexcept nogil:
    """Look up one piece of every row."""
    cdef char gathered[GATHERED_PIECES * PIECE]
    cdef const char* x = plane.data[X] + column
    cdef char* y = plane.data[Y] + column
    cdef Py_ssize_t x_stride = plane.down[X], y_stride = plane.down[Y], left = plane.rows, count, row
    while left:
        count = unbounded(min(left, GATHERED_PIECES))
        for row in range(count):
            memcpy(gathered + row * PIECE, x + row * x_stride, PIECE)
        look_up_vectors(table, gathered, gathered, round_up(count * PIECE, sizeof(ivec)))
        for row in range(count):
            memcpy(y + row * y_stride, gathered + row * PIECE, PIECE)
        x, y, left = x + count * x_stride, y + count * y_stride, left - count


cdef inline void take_differences(const uint8_t* table, uint8_t* y) noexcept nogil:
    cdef const uint8_t* x = table + PIECE
    while x < table + TABLE_BYTES:
        x = min(x, table + TABLE_BYTES - sizeof(ivec))
        istore(<int32_t*>(y + (x - table)), ixor(iload(<const int32_t*>x), iload(<const int32_t*>(x - PIECE))))
        x += sizeof(ivec)
    memcpy(y, table, PIECE)
    memcpy(y + TABLE_BYTES // 2, table + TABLE_BYTES // 2, PIECE)


cdef void vector_lookup_plane(const Job* job, const Task* task, const Plane* plane) noexcept nogil:
    cdef const uint8_t* table = <const uint8_t*>task.data[TABLE]
    cdef uint8_t differences[TABLE_BYTES]
    cdef Py_ssize_t done = plane.columns - plane.columns % <Py_ssize_t>sizeof(ivec), row
    cdef Plane rest = plane[0]
    if plane.across[X] != 1 or plane.across[Y] != 1 or plane.rows * plane.columns < TABLE_BYTES:
        lookup_plane(job, task, plane)
        return
    if not WIDE:
        take_differences(table, differences)
        table = differences
    for row in range(plane.rows if done else 0):
        look_up_vectors(table, plane.data[X] + row * plane.down[X], plane.data[Y] + row * plane.down[Y], done)
    while done + PIECE <= plane.columns:
        look_up_pieces(table, plane, done)
        done += PIECE
    if done < plane.columns:
        rest.data[X], rest.data[Y], rest.columns = plane.data[X] + done, plane.data[Y] + done, plane.columns - done
        lookup_plane(job, task, &rest)


cdef void vector_lookup(const Job* job, const Task* task) noexcept nogil:
    walk(job, task, vector_lookup_plane)


cdef void prepare_any_lookup(Job* job) noexcept nogil:
    prepare_lookup(job)
    if QUICK_TABLES and not only_shifts(job):
        job.kernel = vector_lookup
