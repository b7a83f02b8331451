import pickle

import pytest
from builder import assert_same
from flow_models import MODELS, check_flow, each_flow

import micrort


@each_flow
def test_it_agrees_with_onnx_runtime(case):
    assert len(check_flow(case.proto, case.feeds).plan.blocks) >= 1


@pytest.mark.quick_cases(2)
@each_flow
def test_a_saved_file_takes_the_same_ways(case, tmp_path):
    check_flow(case.proto, case.feeds, tmp_path)


def test_a_pickle_can_still_compile():
    case = MODELS["nested"]
    model = micrort.load(case.proto)
    assert_same(pickle.loads(pickle.dumps(model)).run(case.feeds[0]), model.run(case.feeds[0]))
