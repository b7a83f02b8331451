"""Models whose outputs are plain to see. Each is saved in the current folder, and its file's name returned."""

import numpy as np
import onnx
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
