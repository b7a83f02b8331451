import pytest
from builder import KERNEL_SETS, check, run_ort

from ops.pitfalls import PITFALLS
from ops.situations import run_evaluator

# ONNX Runtime refuses the first, and saturates in the others on some CPUs.
BY_THE_EVALUATOR = {
    "same_with_dilation_and_stride",
    "a_scale_for_each_channel_with_bias",
    "extreme_inputs_times_extreme_weights",
}


@pytest.mark.parametrize("name", PITFALLS)
def test_pitfall(name):
    proto, feeds = PITFALLS[name]()
    expected = (run_evaluator if name in BY_THE_EVALUATOR else run_ort)(proto, feeds)
    check(proto, feeds, expected=expected, threads=(1,), backend="reference", sets=KERNEL_SETS[:1])
    check(proto, feeds, expected=expected, threads=(1,))
