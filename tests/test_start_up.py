"""A load imports only what its model needs."""

import os
import subprocess
import sys
from pathlib import Path

from builder import Net

import micrort

UNNEEDED = (
    *("onnx", "json", "fractions", "pkgutil", "micrort.frontend.ops.attention", "micrort.ops.nn.resize"),
    *("micrort.compiler.passes.qdq", "micrort.compiler.passes.attention", "micrort.compiler.plan.template"),
    *("pathlib", "zlib", "micrort.formats.mrt", "micrort.runtime.templates", "micrort.ir.trace"),
    *("micrort.ops.quantized", "micrort.ops.signal", "micrort.ops.tensor.indexing", "micrort.ops.nn.conv_transpose"),
)


def test_a_plain_network_leaves_out_the_rest(tmp_path):
    net = Net()
    y = net.GlobalAveragePool(net.Relu(net.conv(net.input((1, 3, 8, 8)), 16)))
    (path := tmp_path / "model.onnx").write_bytes(net.proto(y).SerializeToString())
    script = "import sys, numpy; old = {*sys.modules}\n"
    script += "import micrort; micrort.load(sys.argv[1]); print(*{*sys.modules} - old)"
    environment = {**os.environ, "PYTHONPATH": str(Path(micrort.__file__).parent.parent)}
    imported = subprocess.check_output([sys.executable, "-c", script, path], env=environment, text=True).split()
    assert "micrort.ops.nn.conv" in imported and not set(UNNEEDED) & set(imported)
