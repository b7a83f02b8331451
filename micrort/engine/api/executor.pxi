# The engine proper, with the kernels that are compiled only once.
#
# It also runs in programs that have no Python, where no module's initialisation ever runs. So nothing here
# may use a Python object, a memoryview, a module-level variable or a cimported function that isn't inline.

include "core/sizes.pxi"
include "core/run.pxi"
include "core/stopping.pxi"
include "core/chain.pxi"
include "core/division.pxi"
include "core/unchaining.pxi"
include "core/schedule.pxi"
include "core/queues.pxi"
include "core/payoff.pxi"
include "core/sanitizer.pxi"
include "core/team.pxi"
include "core/heap.pxi"

include "kernels/all_cold.pxi"

include "validator/problems.pxi"
include "validator/file.pxi"
include "validator/operands.pxi"
include "validator/walk_rules.pxi"
include "validator/layer_rules.pxi"
include "validator/selection_rules.pxi"
include "validator/product_rules.pxi"
include "validator/sampling_rules.pxi"
include "validator/rules.pxi"
include "validator/plan.pxi"
include "validator/template.pxi"
include "validator/flow.pxi"

include "api/load.pxi"
include "api/stepwise.pxi"
include "api/sampling.pxi"
include "api/specialise.pxi"
include "api/variables.pxi"
include "api/blocks.pxi"
include "api/interpreter.pxi"

# Python too sets up C models, to find the memory that an export needs.
include "api/c_basics.pxi"
include "api/c_models.pxi"
include "api/c_ports.pxi"
include "api/c_executing.pxi"
include "api/c_flows.pxi"
include "api/c_contexts.pxi"
