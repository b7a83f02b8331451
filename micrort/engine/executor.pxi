# The engine proper, with the kernels that are compiled only once.
#
# It also runs in programs that have no Python, where no module's initialisation ever runs. So nothing here
# may use a Python object, a memoryview, a module-level variable or a cimported function that isn't inline.

from libc.string cimport memcmp, strlen

from micrort.engine.platform cimport *

include "kernels/common.pxi"
include "kernels/walk.pxi"
include "kernels/scalars.pxi"
include "kernels/integer_map.pxi"
include "kernels/scan.pxi"
include "kernels/top_k.pxi"
include "kernels/index.pxi"
include "kernels/roi_align.pxi"
include "run.pxi"
include "stopping.pxi"
include "chain.pxi"
include "schedule.pxi"
include "team.pxi"
include "problems.pxi"
include "file.pxi"
include "validator/operands.pxi"
include "validator/rules.pxi"
include "validator/plan.pxi"
