"""Files made here run on Arm, under qemu. The cross builds take minutes, so `make test-arm` asks for them."""

import os
import signal
import subprocess
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from builder import Net, assert_close, assert_same
from export.programs import compiled, export, raw, results
from generators.layers import RandomGraph
from generators.quantized import QuantizedGraph
from random_graphs import assert_agree, graph_of

import micrort

from . import float_layers, samples
from .integer_layers import layer_of
from .programs import HERE, ROOT, build, need, output_of
from .test_free_sizes import KEPT, KEPT_FLOWS, samples_of
from .test_library import DIGITS, interface_model

pytestmark = pytest.mark.skipif(not os.environ.get("MICRORT_TEST_ARM"), reason="set MICRORT_TEST_ARM=1")

# The target, the emulator with its CPU, and the kernel set that should be chosen there.
BOARDS = {
    "cortex-a72": ("aarch64-linux-gnu", "qemu-aarch64", "neon"),
    "cortex-a76": ("aarch64-linux-gnu", "qemu-aarch64", "neondot"),
    "max": ("aarch64-linux-gnu", "qemu-aarch64", "neoni8mm"),
    "cortex-a7": ("arm-linux-gnueabihf", "qemu-arm", "neon32"),
}
DISTINCT_BOARDS = [cpu for cpu in BOARDS if cpu != "cortex-a76"]  # "max" runs all its code but a few integer tiles.
on_every_board = pytest.mark.parametrize("board", BOARDS, indirect=True)
GRAPHS = range(int(os.environ.get("ARM_GRAPHS", "200")))


@cache
def board_with(cpu):
    target, emulator, _ = BOARDS[cpu]
    need(f"{target}-gcc", emulator)
    return replace(build(f"{target}-gcc"), emulator=(emulator, "-L", f"/usr/{target}", "-cpu", cpu))


@pytest.fixture(params=DISTINCT_BOARDS)
def board(request):
    return board_with(request.param)


@on_every_board
def test_the_best_kernel_set_is_chosen(board):
    said = output_of(*board.emulator, board.program(ROOT / "examples/c/bench.c"), samples.read("types")[0], 1, 0.001)
    assert f", {BOARDS[board.emulator[-1]][2]}, " in said


def test_the_interface(board, tmp_path):
    assert output_of(*board.emulator, board.program(HERE / "interface.c"), interface_model(tmp_path / "model.mrt"))


@pytest.mark.parametrize("name", samples.NAMES)
def test_samples(board, name):
    file, feeds, expected = samples.read(name)
    assert_close(alone := board.run(file, feeds, expected, mode="stack"), expected)
    assert_same(board.run(file, feeds, expected, threads=3), alone)


@pytest.mark.parametrize("file", KEPT + KEPT_FLOWS, ids=lambda file: file.stem)
def test_free_sizes_and_flows(board, file):
    for feeds, expected in samples_of(file):
        assert_close(board.run(file, feeds, expected, mode="stack", largest=feeds.values()), expected, least_scale=1)


def test_the_embedded_model(board, tmp_path):
    feeds = {"image": np.random.default_rng(0).random((2, 1, 28, 28), np.float32)}
    micrort.load(DIGITS, shapes={"image": (2, 1, 28, 28)}).save(tmp_path / "digits.mrt")
    expected = micrort.load(DIGITS, backend="reference").run(feeds)
    assert_close(board.run(tmp_path / "digits.mrt", feeds, expected, threads=2, mode="lent"), expected)


@pytest.mark.parametrize("seeds", [GRAPHS[first : first + 100] for first in GRAPHS[::100]], ids=str)
def test_random_graphs(seeds, tmp_path):
    files, feeds, expected = [tmp_path / f"{seed}.mrt" for seed in seeds], {}, {}
    for seed, file in zip(seeds, files):
        graph = graph_of(seed, [RandomGraph, RandomGraph, QuantizedGraph])
        proto, inputs = graph.proto, graph.net.feeds
        micrort.load(proto, shapes={name: x.shape for name, x in inputs.items()}).save(file)
        feeds |= {f"{name} of {seed}": x for name, x in inputs.items()}
        outputs = micrort.load(proto, backend="reference").run(inputs)
        expected |= {f"{name} of {seed}": y for name, y in outputs.items()}
    for cpu in DISTINCT_BOARDS:
        assert_agree(board_with(cpu).run(files[0], feeds, expected, more_files=files[1:]), expected, cpu)


@cache
def integer_layers(folder):
    """Return the layers' files, their feeds, and their results on this machine."""
    files, feeds, expected = [folder / f"layer-{seed}.mrt" for seed in range(225)], {}, {}
    for seed, file in enumerate(files):
        proto, inputs = layer_of(seed)
        (model := micrort.load(proto)).save(file)
        feeds |= {f"{name} of {seed}": x for name, x in inputs.items()}
        expected |= {f"{name} of {seed}": y for name, y in model.run(inputs).items()}
    return files, feeds, expected


@on_every_board
@pytest.mark.parametrize("threads", [1, 3])
def test_integer_layers_give_the_same_bits_as_here(board, threads, tmp_path_factory):
    files, feeds, expected = integer_layers(tmp_path_factory.getbasetemp())
    assert_same(board.run(files[0], feeds, expected, threads=threads, mode="lent", more_files=files[1:]), expected)


def test_an_export_takes_i8mm_from_its_target(tmp_path, capsys):
    need("qemu-aarch64")
    net = Net()
    proto = net.proto(net.MatMulInteger(net.input(net.random((30, 44), np.uint8)), net.random((44, 20), np.int8)))
    expected = micrort.load(proto).run(net.feeds)
    export(proto, tmp_path / "out", capsys=capsys)
    program = compiled(tmp_path / "out", "aarch64-linux-gnu-gcc", "-Os", "-static", "-march=armv8.2-a+dotprod+i8mm")
    assert_same(results(["qemu-aarch64", "-cpu", "max", program], net.feeds, expected), expected)
    older = ["qemu-aarch64", "-cpu", "cortex-a76", program]
    assert subprocess.run(older, input=raw(net.feeds), capture_output=True, cwd=tmp_path).returncode == -signal.SIGILL


@cache
def saved_float_layers(folder, arithmetic):
    """Return the layers' files, their feeds, and their reference results."""
    files, feeds, expected = [folder / f"{arithmetic}-{seed}.mrt" for seed in range(200)], {}, {}
    for seed, file in enumerate(files):
        proto, inputs = float_layers.layer_of(seed)
        micrort.load(proto, arithmetic=arithmetic, weights="float16" if seed % 10 == 0 else None).save(file)
        feeds |= {f"{name} of {seed}": x for name, x in inputs.items()}
        expected |= {f"{name} of {seed}": y for name, y in micrort.load(proto).run(inputs).items()}
    return files, feeds, expected


@pytest.mark.parametrize("arithmetic", [None, "float16"])
def test_float_layers(board, arithmetic, tmp_path_factory):
    files, feeds, expected = saved_float_layers(tmp_path_factory.getbasetemp(), arithmetic)
    assert_close(alone := board.run(files[0], feeds, expected, more_files=files[1:]), expected, least_scale=1)
    assert_same(board.run(files[0], feeds, expected, threads=3, mode="lent", more_files=files[1:]), alone)


def product_in_float16(cpu, x, w, folder, **options):
    net = Net()
    net.MatMul(net.input(x), w)
    net.load(arithmetic="float16").save(folder / "model.mrt")
    like = {"y": np.empty((len(x), w.shape[1]), np.float32)}
    return board_with(cpu).run(folder / "model.mrt", net.feeds, like, **options)["y"]


@pytest.mark.parametrize(("cpu", "least", "most"), [("max", 1e-4, 3e-3), ("cortex-a72", 0, 1e-5)])
def test_float16_is_used_only_where_the_cpu_has_it(cpu, least, most, tmp_path):
    x, w = Net().random((100, 700)), Net(seed=1).weights(700, 112)
    y, exact = product_in_float16(cpu, x, w, tmp_path), x.astype(np.float64) @ w
    assert least <= np.abs(y - exact).max() / np.abs(exact).max() <= most
    np.testing.assert_array_equal(product_in_float16(cpu, x, w, tmp_path, threads=3, mode="lent"), y)


def test_a_long_sum_in_float16_keeps_its_small_terms(tmp_path):
    """Taken in order, it would stop at 2048."""
    y = product_in_float16("max", np.ones((16, 8000), np.float32), np.ones((8000, 32), np.float32), tmp_path)
    assert (y == 8000).all()


def test_what_overflows_float16_is_made_in_float32(tmp_path):
    x, w = np.ones((20, 100), np.float32), np.ones((100, 72), np.float32)
    x[1], x[2, 7], x[3, 0], x[4, 99], w[5, 40] = 1000, 1e6, np.nan, np.inf, -1e5
    x[5, :2] = 1e5, -1e5
    np.testing.assert_array_equal(product_in_float16("max", x, w, tmp_path), (x.astype(np.float64) @ w).astype("f4"))


@pytest.mark.parametrize(("tools", "kilobytes"), [("aarch64-linux-gnu-", 400), ("", 1100)])
def test_the_shared_library_is_within_its_budget(tools, kilobytes, tmp_path):
    """Here and not in the usual suite, since sizes depend on the compiler."""
    need(f"{tools}strip")
    shared = build(f"{tools}gcc" if tools else None).prefix / "lib" / "libmicrort.so"
    output_of(f"{tools}strip", "-o", tmp_path / "stripped", shared)
    assert (tmp_path / "stripped").stat().st_size <= kilobytes * 1024
