# Fourier transforms, from the butterflies up.

include "kernels/sampling/butterflies.pxi"
include "kernels/sampling/fourier.pxi"
