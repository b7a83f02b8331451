# Counts the true, or lists their coordinates.
#
# Flags are read a word at a time, since most are false. Positions are listed in the last row of the result, and then
# taken apart into coordinates, an axis at a time.

# needs core: jobs, sizes, steps
# needs kernels/support: operands

from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy


cdef enum:
    FLAGS_PER_WORD = 8
    COORDINATE_CYCLES = 3


cdef inline uint64_t flags_at(const char* flags, Py_ssize_t first, Py_ssize_t length) noexcept nogil:
    """Return the next eight flags, or the last few, as bytes of 0 or 1."""
    cdef uint64_t word = 0, low_bits = 0x7f7f7f7f7f7f7f7fULL
    if first + FLAGS_PER_WORD <= length:
        memcpy(&word, flags + first, FLAGS_PER_WORD)
    else:
        memcpy(&word, flags + first, length - first)
    return ((((word & low_bits) + low_bits) | word) & ~low_bits) >> 7


cdef void count_true(const Job* job, const Task* task) noexcept nogil:
    cdef Py_ssize_t length = size_of(job, X, 0), i
    cdef int64_t count = 0
    for i in range(ceil_div(length, FLAGS_PER_WORD)):
        count += flags_at(task.data[X], i * FLAGS_PER_WORD, length) * 0x0101010101010101ULL >> 56
    (<int64_t*>task.data[Y])[0] = count


cdef void list_positions(const Job* job, const char* flags, uint64_t* positions) noexcept nogil:
    cdef Py_ssize_t length = size_of(job, X, 0), count = size_of(job, Y, 1), stride = stride_of(job, Y, 1)
    cdef Py_ssize_t found = 0, number, first, i
    cdef uint64_t word
    for number in range(ceil_div(length, FLAGS_PER_WORD)):
        first = number * FLAGS_PER_WORD
        word = flags_at(flags, first, length)
        for i in range(FLAGS_PER_WORD if word else 0):
            if found == count:
                return
            positions[found * stride] = first + i  # which the next overwrites, unless this one is true
            found += word >> 8 * i & 1
    for i in range(found, count):
        positions[i * stride] = 0


cdef void split_positions(const Job* job, uint64_t* inner, uint64_t* outer, uint64_t extent) noexcept nogil:
    """Divide rising positions by an extent. The remainders stay, and the quotients go to the axis before."""
    cdef Py_ssize_t stride = stride_of(job, Y, 1), i
    cdef uint64_t quotient = 0, position
    for i in range(size_of(job, Y, 1)):
        position = inner[i * stride]
        if position - quotient * extent >= extent:
            quotient = position // extent
        inner[i * stride], outer[i * stride] = position - quotient * extent, quotient


cdef void list_true(const Job* job, const Task* task) noexcept nogil:
    cdef const uint64_t* extents = <const uint64_t*>task.data[EXTENTS]
    cdef uint64_t* y = <uint64_t*>task.data[Y]
    cdef Py_ssize_t last = size_of(job, Y, 0) - 1, down = stride_of(job, Y, 0), axis
    list_positions(job, task.data[X], y + last * down)
    for axis in range(last, 0, -1):
        split_positions(job, y + axis * down, y + (axis - 1) * down, extents[axis] or 1)


cdef void prepare_nonzero(Job* job) noexcept nogil:
    job.kernel = list_true if has(job, EXTENTS) else count_true
    job.cycles = size_of(job, X, 0) + element_count(job, Y) * COORDINATE_CYCLES
