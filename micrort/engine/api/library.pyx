# The engine as C sees it: the functions of micrort.h. This unit is never imported.

from micrort.engine._native cimport *

include "api/executor.pxi"
include "api/c_free_sizes.pxi"
include "api/c_running.pxi"
