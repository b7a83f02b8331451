import numpy as np
import pytest
from builder import Net, kinds
from onnx import TensorProto

INDICES = np.int32([[0, 4, 5, -1], [2, -7, 99, 3]])


def spelled(net, indices, places=range(5)):
    return net.Cast(net.Equal(indices, np.int32(places)), to=TensorProto.FLOAT)


def is_looked_up(net, rows, table=None):
    found = kinds(net.check_with_ort(net.MatMul(rows, net.weights(5, 6) if table is None else table)))
    return "gather" in found and "matmul" not in found


@pytest.mark.parametrize("declared", [(2, 4), ("N", 4)])
def test_a_product_with_one_hot_rows_is_a_gather(declared):
    net = Net()
    indices = net.input(INDICES, declared=declared)
    column = net.Unsqueeze(indices, [-1])
    assert is_looked_up(net, spelled(net, column))
    assert is_looked_up(net, spelled(net, net.Expand(column, net.Shape(column))))
    assert is_looked_up(net, net.OneHot(net.Cast(indices, to=TensorProto.INT64), 5, [0.0, 1.0]))


def test_other_products_stay():
    net = Net()
    column = net.input(INDICES[..., None])
    assert not is_looked_up(net, spelled(net, column, [0, 1, 2, 2, 4]))
    assert not is_looked_up(net, spelled(net, net.input(np.int32([[0, 1, 2, 0, 0]]))))
    assert not is_looked_up(net, net.OneHot(net.input(np.int64([1, 2])), 5, [0.1, 0.9]))
    assert not is_looked_up(net, spelled(net, column), np.float32([[np.inf] * 6, *np.ones((4, 6))]))
