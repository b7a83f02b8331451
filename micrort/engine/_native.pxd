# The types that every unit of the engine shares.

include "steps.pxi"
include "jobs.pxi"
