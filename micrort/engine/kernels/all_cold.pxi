# The kernels that are compiled only once, for size.

include "kernels/support/operands.pxi"
include "kernels/support/walk.pxi"
include "kernels/support/scalars.pxi"
include "kernels/support/arithmetic.pxi"
include "kernels/support/ranking.pxi"
include "kernels/support/signals.pxi"

include "kernels/movement/index.pxi"

include "kernels/elementwise/integer_map.pxi"
include "kernels/elementwise/float64_map.pxi"

include "kernels/reduce/scan.pxi"

include "kernels/sampling/float64_fourier.pxi"

include "kernels/selection/nonzero.pxi"
include "kernels/selection/sort.pxi"

include "kernels/sampling/random.pxi"

include "kernels/cold.pxi"
