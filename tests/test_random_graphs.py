import pytest
from random_graphs import check_graph

QUICK_SEEDS = range(40)
SEEDS = [pytest.param(seed, marks=[] if seed in QUICK_SEEDS else pytest.mark.slow) for seed in range(300)]


@pytest.mark.parametrize("seed", SEEDS)
def test_both_backends_agree_with_onnx_runtime(seed):
    """The reference shares the readers and decompositions with the native backend, so it needs a check of its own."""
    check_graph(seed, with_ort=True)
