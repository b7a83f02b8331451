# Fourier transforms.

# needs core: jobs

cdef void prepare_fft(Job* job) noexcept nogil:
    job.kernel = NULL
