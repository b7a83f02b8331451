# Non-maximum suppression.

# needs core: jobs

cdef void prepare_suppress(Job* job) noexcept nogil:
    job.kernel = NULL
