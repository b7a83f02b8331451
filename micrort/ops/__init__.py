"""The operators, as plain data, each with its shape rule, its NumPy reference and its lowering. None knows of ONNX."""
