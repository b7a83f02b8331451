import os
import subprocess
import sys

import numpy as np
import pytest
from builder import Net
from frontend.graphs import parse

import micrort
from micrort import LimitError
from micrort.ir import limits

HUGE = 2**33  # floats: under the limit for one tensor, and far over that for constants


def ones(net, *shape):
    return net.Expand(1.0, list(shape))


BOMBS = {
    "a terabyte": lambda net, x: net.Expand(x, [2**19, 2**19, 1, 1]),
    "sizes that overflow": lambda net, x: net.Tile(x, [2**32] * 4),
    "an empty tensor of sizes that overflow": lambda net, x: ones(net, 0, 2**62, 2**62),
    "too many dimensions": lambda net, x: net.Unsqueeze(x, list(range(13))),
    "a shape of a billion dimensions": lambda net, x: net.Reshape(x, net.Expand(1, [2**30])),
    "a fold": lambda net, x: ones(net, HUGE) + 1,
    "a fold to one number": lambda net, x: net.ReduceSum(ones(net, HUGE)),
    "a range": lambda net, x: net.Range(0, HUGE // 2, 1),
    "pads": lambda net, x: net.Pad(net.constant([1.0]), [0, HUGE]),
    "a window": lambda net, x: net.MaxPool(
        ones(net, 1, 1, 1, 1), kernel_shape=[2**20] * 2, pads=[2**19] * 4, strides=[9, 9]
    ),
    "the positions of maxima": lambda net, x: net.MaxPool(
        net.Expand(x, [1, 1, 2**15, 2**15]), kernel_shape=[3, 3], outputs=2
    )[1],
    "a slow window": lambda net, x: net.MaxPool(ones(net, 1, 1, 3000, 3000), kernel_shape=[500, 500]),
    "a long sequence": lambda net, x: net.RNN(ones(net, 2**22, 1, 1), [[[1.0]]], [[[1.0]]]),
    "many boxes": lambda net, x: net.NonMaxSuppression(ones(net, 1, 2**18, 4), ones(net, 1, 1, 2**18), [2**18]),
    "a million slices": lambda net, x: net.Relu(net.Expand(x, [4] * 16)),
    "a scale": lambda net, x: net.Resize(x, None, [1, 1, 3e38, 1]),
    "a triangle": lambda net, x: net.Trilu(net.Expand(x, [1, 1, 2**16, 2**17])),
    "a stride": lambda net, x: net.ConvTranspose(x, ones(net, 1, 1, 1, 1), strides=[2**20, 2**20]),
    "weights": lambda net, x: net.Conv(x, ones(net, HUGE // 4, 1, 1, 1)),
}
CAPPED = """
import resource, sys, micrort
resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
for path in sys.argv[1:]:
    try:
        micrort.load(path, threads=1)
    except micrort.LimitError as error:
        assert "enough memory" not in str(error), path
    else:
        sys.exit(f"{path} was loaded")
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux" or "LD_PRELOAD" in os.environ, reason="needs a cap on the address space")
def test_small_files_that_ask_for_too_much_are_refused_before_allocating(tmp_path):
    for name, build in BOMBS.items():
        net = Net()
        (tmp_path / name).write_bytes(net.proto(build(net, net.input((1, 1, 1, 1)))).SerializeToString())
    command = [sys.executable, "-c", CAPPED, *tmp_path.iterdir()]
    subprocess.run(command, check=True, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"})


@pytest.mark.parametrize("shape", [(2**20, 2**20), ("N", 2**40), (1,) * 17])
def test_a_declared_input_that_is_too_large(shape):
    net = Net()
    with pytest.raises(LimitError, match='input "x"'):
        net.load(net.input((1,), declared=shape))


def test_folded_constants_add_up(monkeypatch):
    monkeypatch.setattr(limits, "MAX_FOLDED_BYTES", 100_000)
    net = Net()
    parts = [net.Range(0, 5000, 1) for _ in range(3)]
    net.load(*parts[:2])
    with pytest.raises(LimitError, match=r'Range "range2".*constants over their limit'):
        net.load(*parts)


def test_real_weights_allow_for_their_own_folding(monkeypatch):
    monkeypatch.setattr(limits, "MAX_FOLDED_BYTES", 0)
    net = Net()
    net.check(
        net.Conv(net.input((1, 32, 4, 4)), net.DequantizeLinear(net.random((32, 32, 3, 3), np.int8), 0.1, np.int8(3)))
    )


def test_a_large_constant_that_repeats_one_number_costs_nothing():
    net = Net()
    net.Slice(net.Transpose(ones(net, 2**16, 2**16)), [0, 0], [1, 2])
    assert net.run().tolist() == [[1, 1]]


def calls(depth, body):
    bodies = [*(body.format(f"own.f{n + 1}") for n in range(depth)), "y = Neg(x)"]
    functions = " ".join(f"def f{n} (x) => (y) {{ {text} }}" for n, text in enumerate(bodies))
    return parse("g (float[1] x) => (float[1] y) { y = own.f0(x) }" + functions)


def test_nesting():
    assert micrort.load(calls(limits.MAX_NESTING - 1, "y = {0}(x)"))([2]) == -2
    for proto in (calls(limits.MAX_NESTING, "y = {0}(x)"), calls(1, "y = own.f0(x)")):
        with pytest.raises(LimitError, match="nested"):
            micrort.load(proto)


def test_functions_that_double_at_each_level(monkeypatch):
    monkeypatch.setattr(limits, "MAX_NODES", 1000)
    with pytest.raises(LimitError, match="more than 1,000 nodes"):
        micrort.load(calls(30, "t = {0}(x) y = {0}(t)"))


def test_max_memory_stops_the_packing_of_weights_as_soon_as_it_is_passed():
    net = Net()
    y = net.input((1, 64, 2, 2))
    for _ in range(10):
        y = net.conv(y, 64)
    with pytest.raises(
        LimitError, match=f"at least {3 * 64 * 64 * 4:,} bytes for its weights, but max_memory is 40,000"
    ):
        net.load(max_memory=40_000)


@pytest.mark.parametrize("operator", ["Neg", "GatherElements"])
def test_an_axis_beyond_32_bits(operator):
    net = Net()
    x = net.input((1,), np.int8, declared=(2**31,))
    net.node(operator, x, *([[0]] if operator == "GatherElements" else []))
    with pytest.raises(LimitError, match=f"{operator} .* along one axis"):
        net.load()


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux" or "LD_PRELOAD" in os.environ, reason="needs a cap on the address space")
def test_an_output_that_the_system_refuses():
    net = Net()
    net.Expand(net.input((1,)), [2**28])
    code = """if True:
        import micrort, resource, sys
        resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
        try:
            micrort.load(sys.stdin.buffer.read(), threads=1)([1.0])
        except micrort.LimitError:
            sys.exit(7)"""
    data, env = net.proto().SerializeToString(), os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    assert subprocess.run([sys.executable, "-c", code], input=data, env=env).returncode == 7
