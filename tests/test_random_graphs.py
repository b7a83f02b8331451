import pytest
from random_graphs import check_graph


@pytest.mark.parametrize("seed", range(300))
def test_the_native_backend_agrees_with_the_reference(seed):
    check_graph(seed)
