# The rules for Fourier transforms, and for sampling by a grid.

# needs core: steps
# needs validator: operands

cdef void check_fft(Check* c) noexcept nogil:
    takes(c, "fft", sizeof(FftOptions))
    known(c, False, "is of a kind that this one lacks")


cdef void check_grid_sample(Check* c) noexcept nogil:
    takes(c, "grid_sample", sizeof(GridOptions))
    known(c, False, "is of a kind that this one lacks")
