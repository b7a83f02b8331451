# The hot kernels that take no sums of products, and what all kernels build on.

include "kernels/support/operands.pxi"
include "kernels/support/windows.pxi"
include "kernels/support/walk.pxi"
include "kernels/support/scalars.pxi"
include "kernels/support/lanes.pxi"
include "kernels/support/any_lanes.pxi"
include "kernels/support/ranking.pxi"

include "kernels/movement/copy.pxi"
include "kernels/movement/convert.pxi"
include "kernels/movement/resize.pxi"
include "kernels/movement/roi_align.pxi"

include "kernels/elementwise/functions.pxi"
include "kernels/elementwise/elementary.pxi"
include "kernels/elementwise/apply.pxi"
include "kernels/elementwise/blocks.pxi"
include "kernels/elementwise/byte_ends.pxi"
include "kernels/elementwise/channel_map.pxi"
include "kernels/elementwise/map.pxi"
include "kernels/elementwise/integer_functions.pxi"
include "kernels/elementwise/vector_integer_map.pxi"
include "kernels/elementwise/scatter_runs.pxi"

include "kernels/reduce/reduce.pxi"
include "kernels/reduce/softmax.pxi"
include "kernels/reduce/layer_norm.pxi"
include "kernels/reduce/pool.pxi"
include "kernels/reduce/top_k.pxi"
include "kernels/reduce/vector_scan.pxi"

include "kernels/walks.pxi"
