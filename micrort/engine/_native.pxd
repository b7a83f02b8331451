# The types that every unit of the engine shares.

include "core/limits.pxi"
include "core/elements.pxi"
include "core/steps.pxi"
include "core/templates.pxi"
include "core/flows.pxi"
include "core/jobs.pxi"
