# Fourier transforms, from the butterflies up.

include "kernels/support/signals.pxi"
include "kernels/sampling/butterflies.pxi"
include "kernels/sampling/fourier.pxi"
