import os
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from google.protobuf.message import DecodeError
from onnx import helper, numpy_helper

import micrort
from micrort import ModelError
from micrort.frontend import parse
from micrort.frontend.files import whole_model
from micrort.frontend.outline import with_outputs
from micrort.frontend.skimming import PLACE, InMemory

from . import graphs

SIZE = 20_000
A, B, C, D = np.random.default_rng(0).integers(-99, 99, (4, SIZE)).astype(np.float32)
X = np.ones(SIZE, np.float32)


@pytest.fixture
def proto():
    """A model with a large tensor in each place where one can be, and enough nodes to fill several windows."""
    proto = graphs.parse(f"""g (float[{SIZE}] x) => (float[{SIZE}] y) <bool yes = {{1}}> {{
        b = Constant <value = float {{0}}> ()
        c = If (yes) <then_branch = t () => (float[N] r) {{ r = Neg(inner) }},
                      else_branch = e () => (float[N] r) {{ r = Neg(x) }}>
        y = Sum(x, a, b, c, d)
    }}""")
    constant, branching, _ = proto.graph.node
    constant.attribute[0].t.CopyFrom(numpy_helper.from_array(B))
    branching.attribute[0].g.initializer.append(numpy_helper.from_array(C, "inner"))
    proto.graph.initializer.extend([numpy_helper.from_array(A, "a"), numpy_helper.from_array(D, "d")])
    proto.graph.node.extend(helper.make_node("Elu", ["x"], [f"unused{n}"], alpha=0.5) for n in range(1000))
    return proto


@pytest.fixture
def path(proto, tmp_path):
    (path := tmp_path / "model.onnx").write_bytes(proto.SerializeToString())
    return path


def is_right(source):
    return np.array_equal(micrort.load(source)(X), X + A + B - C + D)


def test_large_tensors_are_left_in_the_file_until_they_are_needed(proto, path):
    for source in (path, path.read_bytes()):
        file = parse(source)
        assert file.model.ByteSize() < proto.ByteSize() - 4 * A.nbytes + 1000
        assert is_right(file) and is_right(file)
        assert whole_model(file) == proto


def test_another_runtime_is_given_the_whole_model(proto, path):
    assert onnx.load_from_string(with_outputs(path, ["y"])[0]).graph.initializer == proto.graph.initializer


def test_an_initializer_that_is_written_twice(proto):
    proto.graph.initializer.append(numpy_helper.from_array(A, "a"))
    assert is_right(proto.SerializeToString())
    proto.graph.initializer.append(numpy_helper.from_array(B, "a"))
    with pytest.raises(ModelError, match="two different initializers"):
        micrort.load(proto.SerializeToString())


@pytest.mark.parametrize("size", [100, 10**6], ids=["truncated", "grown"])
def test_a_file_that_changes_during_a_load_is_refused(path, size):
    file = parse(path)
    os.truncate(path, size)
    with pytest.raises(ModelError, match="changed while it was being loaded"):
        micrort.load(file)


def test_a_file_that_is_written_over_during_a_load_is_refused(path):
    os.utime(path, (0, 0))
    file = parse(path)
    path.write_bytes(path.read_bytes().replace(A.tobytes(), B.tobytes()))
    with pytest.raises(ModelError, match="changed while it was being loaded"):
        micrort.load(file)


def test_a_file_that_is_replaced_during_a_load_is_read_as_it_was(path):
    file = parse(path)
    (newer := path.with_name("newer")).write_bytes(b"newer")
    newer.replace(path)
    assert is_right(file)


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="needs /proc")
def test_a_loaded_model_holds_nothing_of_its_file(path):
    model = micrort.load(path)
    assert str(path) not in {os.path.realpath(link) for link in Path("/proc/self/fd").iterdir()}
    assert str(path) not in Path("/proc/self/maps").read_text()
    os.truncate(path, 0)
    assert np.array_equal(model(X), X + A + B - C + D)


@pytest.mark.parametrize("place", ["0 9999999999", "9999999999 80000", "-1 80000", "0 4"])
def test_a_note_that_the_file_itself_brings(proto, place):
    tensor = proto.graph.initializer[-1]
    tensor.raw_data = b""
    tensor.external_data.add(key=PLACE, value=place)
    for source in (proto, proto.SerializeToString()):
        with pytest.raises(ModelError):
            micrort.load(source)


def test_damaged_files_mean_what_they_mean_to_protobuf(proto):
    def parsed(data):
        try:
            return onnx.ModelProto.FromString(data)
        except DecodeError:
            return None

    del proto.graph.node[3:]
    clean, rng = proto.SerializeToString(), random.Random(0)
    starts = [clean.index(array.tobytes()) for array in (A, B, C, D)]
    outcomes = set()
    for _ in range(400):
        data = bytearray(clean)
        data[rng.choice([40, *starts]) - rng.randrange(1, 40)] = rng.randrange(256)
        data = bytes(data[: rng.randrange(len(data))] if rng.random() < 0.1 else data)
        source = InMemory(data, "the model")
        skimmed, expected = parsed(source.skim()), parsed(data)
        assert (skimmed and whole_model(micrort.frontend.OnnxFile(skimmed, source=source))) == expected
        outcomes.add(expected is None)
    assert outcomes == {True, False}


@pytest.mark.slow
@pytest.mark.skipif(not os.path.isdir("/proc/self"), reason="needs /proc")
def test_a_load_holds_little_more_than_the_weights_once(tmp_path):
    layers = 32
    products = " ".join(f"x{n + 1} = MatMul(x{n}, w{n})" for n in range(layers))
    proto = graphs.parse(f"g (float[N, 1024] x0) => (float[N, 1024] x{layers}) {{ {products} }}")
    proto.graph.initializer.extend(numpy_helper.from_array(np.eye(1024, dtype="f"), f"w{n}") for n in range(layers))
    onnx.save(proto, path := tmp_path / "model.onnx")
    script = """
import re, sys, micrort, micrort.compiler, micrort.frontend
peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
before = peak()
micrort.load(sys.argv[1])
print(peak() - before)
"""
    assert int(subprocess.check_output([sys.executable, "-c", script, path])) < 1.25 * path.stat().st_size
