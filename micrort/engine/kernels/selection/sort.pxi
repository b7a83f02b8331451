# Sorts rows.

# needs core: jobs

cdef void prepare_sort(Job* job) noexcept nogil:
    job.kernel = NULL
