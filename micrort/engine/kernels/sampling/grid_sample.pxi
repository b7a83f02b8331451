# Samples an image at the places that a grid gives.

# needs core: jobs

cdef void prepare_grid_sample(Job* job) noexcept nogil:
    job.kernel = NULL
