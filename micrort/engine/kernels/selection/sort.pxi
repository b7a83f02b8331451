# Puts rows in rising order, by a merge sort that keeps equal ones in theirs. NaN is the greatest, and equals itself.
#
# Each row carries the key of its first element, so the rest are read only on a tie.

# needs core: jobs, sizes, steps
# needs kernels/support: operands, ranking

from libc.stdint cimport int64_t


cdef enum:
    COMPARISON_CYCLES = 10


cdef inline int64_t key_at(const Job* job, const Task* task, int64_t row, Py_ssize_t column) noexcept nogil:
    cdef int type = type_of(job, X)
    return ordering_key(task.data[X] + (row * stride_of(job, X, 0) + column) * item_size(type), type)


cdef bint precedes(const Job* job, const Task* task, Ranked a, Ranked b) noexcept nogil:
    cdef Py_ssize_t column = 1
    while a.key == b.key and column < size_of(job, X, 1):
        a.key, b.key = key_at(job, task, a.position, column), key_at(job, task, b.position, column)
        column += 1
    return a.key < b.key


cdef void merge_runs(const Job* job, const Task* task, const Ranked* runs, Py_ssize_t middle, Py_ssize_t end,
                     Ranked* merged) noexcept nogil:
    cdef Py_ssize_t left = 0, right = middle, i
    cdef bint takes_right
    for i in range(end):
        takes_right = left == middle or (right < end and precedes(job, task, runs[right], runs[left]))
        merged[i] = runs[right if takes_right else left]
        left, right = left + 1 - takes_right, right + takes_right


cdef void sort_rows(const Job* job, const Task* task) noexcept nogil:
    cdef Py_ssize_t count = size_of(job, Y, 1), width = 1, start, rest, i
    cdef double row_cycles = COMPARISON_CYCLES + size_of(job, X, 1)
    cdef Ranked* rows = <Ranked*>task.scratch
    cdef Ranked* spare = rows + count
    cdef int64_t* order = <int64_t*>task.data[Y]
    cdef int64_t* is_new = order + stride_of(job, Y, 0)
    for i in range(count):
        rows[i] = Ranked(key_at(job, task, i, 0) if size_of(job, X, 1) else 0, i)
    while width < count:
        start = 0
        while start < count:
            rest = count - start
            if must_stop(task, row_cycles * width):
                return
            merge_runs(job, task, rows + start, min(width, rest), min(2 * width, rest), spare + start)
            start += 2 * width
        rows, spare, width = spare, rows, 2 * width
    for i in range(count):
        order[i], is_new[i] = rows[i].position, i == 0 or precedes(job, task, rows[i - 1], rows[i])


cdef void prepare_sort(Job* job) noexcept nogil:
    job.kernel, job.stops_itself = sort_rows, True
    job.cycles = <double>size_of(job, Y, 1) * COMPARISON_CYCLES
    job.scratch_bytes = 2 * size_of(job, Y, 1) * sizeof(Ranked)
