import pytest
from random_flows import check_seed


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize("seed", range(40))
def test_both_backends_agree_with_onnx_runtime(seed):
    check_seed(seed)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(40, 46))
def test_a_saved_file_takes_the_same_ways(seed):
    check_seed(seed, saved=True)
