"""Models whose outputs are plain to see. Each is saved in the current folder, and its file's name returned."""

import numpy as np
import onnx
from builder import Net
from onnx import helper


def save_model(nodes, inputs, outputs, dtype=np.float32):
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    declared = [
        [helper.make_tensor_value_info(name, element, shape) for name, shape in tensors.items()]
        for tensors in (inputs, outputs)
    ]
    graph = helper.make_graph(nodes, "tiny", *declared)
    onnx.save(helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)]), "model.onnx")
    return "model.onnx"


def identity(shape, dtype=np.float32, output="y"):
    return save_model([helper.make_node("Identity", ["x"], [output])], {"x": shape}, {output: shape}, dtype)


def sum_and_product(shape, first="a", second="b"):
    nodes = [helper.make_node("Add", [first, second], ["sum"]), helper.make_node("Mul", [first, second], ["product"])]
    return save_model(nodes, {first: shape, second: shape}, {"sum": shape, "product": shape})


def save_array(path, values, dtype=np.float32):
    np.save(path, np.array(values, dtype))
    return path


def saved(net, *outputs):
    onnx.save(net.proto(*outputs), "model.onnx")
    return "model.onnx"


def classifier(declared=("N", 3, 16, 16), name="first"):
    """Two branches, so that several tensors are alive at once."""
    net = Net()
    x = net.input((1, 3, 16, 16), declared=declared)
    x = net.Relu(net.conv(x, 8, 3, pads=[1, 1, 1, 1], name=name), name="relu")
    side = net.conv(x, 8, 1, name="side")
    pooled = net.AveragePool(x, kernel_shape=[3, 3], pads=[1, 1, 1, 1], name="smooth")
    x = net.conv(side * pooled, 5, 1, name="last")
    return saved(net, net.Flatten(net.GlobalAveragePool(x), name="scores"))


def reshaper():
    """The value of one input decides the shape of the output."""
    net = Net()
    x, sizes = net.input((2, 3)), net.input(np.array([3, 2]), name="sizes")
    return saved(net, net.Reshape(net.Neg(x), sizes, name="y"))
