# Counts the true, or lists their coordinates.

# needs core: jobs

cdef void prepare_nonzero(Job* job) noexcept nogil:
    job.kernel = NULL
