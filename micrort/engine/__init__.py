"""The native engine. It knows steps, and nothing of graphs or ONNX.

This is the only importer of the compiled module. The numbers that planner and engine must agree on are declared in the
engine, and the planner reads them here.
"""

from __future__ import annotations

import os
from functools import cache
from importlib.util import find_spec

from micrort.errors import UnsupportedError

# After a run, libgomp's workers spin for about ten milliseconds. This is a tenth or two of one: enough to bridge runs
# that follow at once. It reads its settings as it loads, and the user's own take precedence.
_ours = {} if {"GOMP_SPINCOUNT", "OMP_WAIT_POLICY"} & set(os.environ) else {"GOMP_SPINCOUNT": "4000"}
os.environ.update(_ours)
try:
    from micrort.engine import _native  # noqa: TID251
except ImportError:
    if find_spec(f"{__name__}._native"):
        raise
    raise ImportError(
        f"the engine in {os.path.dirname(__file__)} has not been compiled for this Python. "
        "In a clone, Python finds the source before an installed micrort: "
        "run `pip install -e .` there, or work in another folder."
    ) from None
finally:
    for _name in _ours:
        del os.environ[_name]

os.register_at_fork(before=_native.before_fork, after_in_child=_native.after_fork)
os.register_at_fork(after_in_child=_native.renew_entropy)

OPENMP = _native.OPENMP
FILE_VERSION = _native.FILE_VERSION
MAX_REGISTER = _native.MAX_REGISTER
STEP_HEADER_BYTES, OPERAND_BYTES, RECORD_FIELDS = _native.record_layout()
Program = _native.Program
Pool = _native.Pool
Shortcut = _native.Shortcut
Runnable = _native.Runnable
Generator = _native.Generator
CheckedTemplate = _native.CheckedTemplate
Interpreter = _native.Interpreter
NeedsMemory = _native.NeedsMemory
NeedsTemplate = _native.NeedsTemplate
BlockFailed = _native.BlockFailed
BadInput = _native.BadInput
StepTooLarge = _native.StepTooLarge
stop_check = _native.stop_check
kernel_sets = _native.kernel_sets
preparer_of = _native.preparer_of
bound_cores = _native.bound_cores
release_free_memory = _native.release_free_memory
ring_budget = _native.ring_budget
has_padded_rows = _native.has_padded_rows
encode_step = _native.encode_step
checksum_of = _native.checksum_of
check_flow = _native.check_flow
kernels_needed = _native.kernels_needed
memory_needed = _native.memory_needed
lean_memory_needed = _native.lean_memory_needed
split_file = _native.split_file
decode_ports = _native.decode_ports
decode_metadata = _native.decode_metadata


ALIGNMENT = _native.ALIGNMENT
PANEL = _native.PANEL
QUAD = _native.QUAD
HEAD_AXES = _native.HEAD_AXES
MAX_MASKS = _native.MAX_MASKS
LEVELS = _native.LEVELS
MAX_HEAD_SIZES = _native.MAX_HEAD_SIZES
MAX_DYNAMIC_DEPTH = _native.MAX_DYNAMIC_DEPTH
RING_BYTES = _native.RING_BYTES
MAX_STEP_RANK = _native.MAX_STEP_RANK
MAX_OPERANDS = _native.MAX_OPERANDS
MAX_INSTRUCTIONS = _native.MAX_INSTRUCTIONS
MAX_PRELUDE = _native.MAX_PRELUDE
MAX_CHAIN = _native.MAX_CHAIN
MAX_GEMV_OUTPUTS = _native.MAX_GEMV_OUTPUTS
MAX_INTEGER_TAPS = _native.MAX_INTEGER_TAPS
MAX_PLANAR_CHANNELS = _native.MAX_PLANAR_CHANNELS
MAX_BIN_SAMPLES = _native.MAX_BIN_SAMPLES
MAX_SAMPLING_RATIO = _native.MAX_SAMPLING_RATIO


def _numbers(prefix: str) -> dict[str, int]:
    """Name an enum's members as Python does: in lower case, and without their prefix."""
    return {name[len(prefix) :].lower(): number for name, number in vars(_native).items() if name.startswith(prefix)}


KINDS = _numbers("K_")
SPACES = _numbers("S_")
TYPE_NUMBERS = _numbers("T_")
FUNCTION_NUMBERS = _numbers("F_")
WEIGHT_LAYOUTS = _numbers("L_")
ARITHMETICS = _numbers("M_")
CELLS = _numbers("C_")
PIXEL_LAYOUTS = _numbers("P_")
SIZE_OPERATORS = _numbers("O_")
BLANK_TARGETS = _numbers("B_")
BLANK_FORMATS = _numbers("N_")
ACTIONS = _numbers("A_")
KIND_NAMES = {number: name for name, number in KINDS.items()}
TYPE_NAMES = {number: name for name, number in TYPE_NUMBERS.items()}


@cache
def isa() -> str:
    """Return the kernel set in use: the best that the CPU can run, unless MICRORT_ISA names another."""
    wanted = os.environ.get("MICRORT_ISA", "")
    if found := _native.find_kernel_set(os.fsencode(wanted)):
        return found
    raise UnsupportedError(f"MICRORT_ISA is {wanted!r}, but this CPU and build offer only {', '.join(kernel_sets())}")
