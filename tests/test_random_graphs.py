import pytest
from flow_models import check_flow
from generators.tables import TableGraph
from random_graphs import check_seed


@pytest.mark.quick_cases(8)
@pytest.mark.parametrize("seed", range(340))
def test_both_backends_agree_with_onnx_runtime(seed):
    """The reference shares the readers and decompositions with the native backend, so it needs a check of its own."""
    check_seed(seed, with_ort=True)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(40, 46))
def test_a_saved_flow_takes_the_same_ways(seed, tmp_path):
    graph = TableGraph(seed)
    check_flow(graph.proto, graph.all_feeds, tmp_path)
