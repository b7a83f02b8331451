import pytest
from random_graphs import check_graph


@pytest.mark.quick_cases(6)
@pytest.mark.parametrize("seed", range(300))
def test_both_backends_agree_with_onnx_runtime(seed):
    """The reference shares the readers and decompositions with the native backend, so it needs a check of its own."""
    check_graph(seed, with_ort=True)
