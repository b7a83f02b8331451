"""A batch of no samples passes through every operator that has a batch."""

import pytest

import micrort
from ops.samples import IMAGE, IN_THIS_ONNX, SAMPLES, sample, versions

# Their samples tie other inputs to a batch of two.
TIED = {"Reshape", "GatherND", "GridSample", "DeformConv", "RoiAlign"}
BATCHED = [
    name for name in IN_THIS_ONNX if name not in TIED and any(value is IMAGE for value in SAMPLES[name].values())
]


@pytest.mark.parametrize("operator", BATCHED)
def test_no_samples(operator):
    opset, schema = versions(operator)[-1]
    net = sample(schema, opset)
    proto, whole = net.proto(), net.load().run(net.feeds)
    for value in proto.graph.input:
        value.type.tensor_type.shape.dim[0].dim_param = "N"
    feeds = {name: array[:0] if array.shape == IMAGE else array for name, array in net.feeds.items()}
    results = [micrort.load(proto, backend=backend).run(feeds) for backend in ("native", "reference")]
    for name, array in whole.items():
        assert results[0][name].tolist() == results[1][name].tolist()
        assert (results[0][name].shape, results[0][name].dtype) == (results[1][name].shape, array.dtype)
        assert results[0][name].size == 0 or operator in ("Shape", "Size")
