"""Saving and loading .mrt files."""

import os
import signal
import struct
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from builder import Net, assert_same
from onnx import helper

import micrort
from micrort import engine
from micrort.formats import mrt
from micrort.runtime.contents import weights_of

from .programs import ROOT
from .surgery import File

DIGITS = ROOT / "models" / "digits.onnx"
FIXED = {"image": (2, 1, 28, 28)}
FEEDS = {"image": np.random.default_rng(0).random(FIXED["image"], np.float32)}


@pytest.fixture
def path(tmp_path):
    micrort.load(DIGITS, shapes=FIXED).save(tmp_path / "digits.mrt")
    return tmp_path / "digits.mrt"


@pytest.fixture
def small(tmp_path):
    net = Net()
    net.load(net.conv(net.input((1, 2, 3, 3)), 2)).save(tmp_path / "small.mrt")
    return (tmp_path / "small.mrt").read_bytes()


def python(code, *arguments, **settings):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=True, env=os.environ | settings).stdout


@pytest.mark.parametrize("given", [str, lambda path: path, lambda path: path.read_bytes()])
def test_a_loaded_file_is_the_same_model(path, given):
    original, loaded = micrort.load(DIGITS, shapes=FIXED), micrort.load(given(path), threads=2)
    assert (loaded.inputs, loaded.outputs, loaded.plan) == (original.inputs, original.outputs, original.plan)
    assert_same(loaded.run(FEEDS), original.run(FEEDS))
    assert [step.name for step in loaded.profile(FEEDS)] == [step.name for step in original.plan.steps]


def test_bytes_may_be_misaligned_and_may_change_afterwards(path):
    data = bytearray(b"?" + path.read_bytes())
    model = micrort.load(memoryview(data)[1:])
    data[:] = bytes(len(data))
    assert_same(model.run(FEEDS), micrort.load(path).run(FEEDS))


def test_names_metadata_and_odd_tensors_survive(tmp_path):
    net = Net()
    inputs = [net.input((), np.int64, name="скаляр"), net.input((0, 3), name="empty"), net.input((1,) * 7 + (2,), bool)]
    proto = net.proto(inputs[0] + 1, inputs[1], net.Not(inputs[2]))
    helper.set_model_props(proto, metadata := {"": "", "labels": "猫\n犬", "nul": "a\0b"})
    micrort.load(proto).save(tmp_path / "odd.mrt")
    model = micrort.load(tmp_path / "odd.mrt")
    assert model.metadata == metadata
    assert_same(model.run(net.feeds), micrort.load(proto).run(net.feeds))


def test_scales_and_zero_points_survive(path):
    compiled = mrt.read(mrt.bytes_of(path))
    outputs = (replace(compiled.outputs[0], scale=float(np.float32(0.1)), zero_point=-128),)
    mrt.write(path, compiled._replace(outputs=outputs))
    assert (micrort.load(path).inputs, micrort.load(path).outputs) == (compiled.inputs, outputs)


def test_a_bad_index_still_names_its_node(tmp_path):
    net = Net()
    net.load(net.Gather(net.input((4, 3)), net.input(np.array([9])), name="lookup")).save(tmp_path / "gather.mrt")
    with pytest.raises(micrort.InputError, match='Gather "lookup" met an index'):
        micrort.load(tmp_path / "gather.mrt").run(net.feeds)


def test_loading_imports_nothing_of_onnx_or_the_planner(path):
    code = (
        "import micrort, numpy, sys; micrort.load(sys.argv[1])(numpy.zeros((2, 1, 28, 28), 'f')); print(*sys.modules)"
    )
    unwanted = ("onnx", "ml_dtypes", "google.protobuf", "micrort.ops", "micrort.compiler", "micrort.ir.graph")
    assert [name for name in python(code, path).split() if name.startswith(unwanted)] == []


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_weights_are_used_where_the_file_is_mapped(path):
    model = micrort.load(path, mmap=True)
    with open("/proc/self/maps") as maps:
        [span] = [line.split()[0] for line in maps if str(path) in line]
    start, stop = (int(address, 16) for address in span.split("-"))
    _, (wrapper, *_) = model.__reduce__()
    assert start < weights_of(wrapper.contents).ctypes.data < stop


@pytest.mark.slow
@pytest.mark.parametrize("load", ["micrort.load", "micrort.InferenceSession"])
def test_a_loaded_model_outlives_whatever_happens_to_its_file(path, load):
    code = f"""if True:
        import micrort, numpy, os, sys
        model, feeds = {load}(sys.argv[1]), dict(image=numpy.ones((2, 1, 28, 28), "f"))
        def answer():
            return model(feeds["image"]) if callable(model) else model.run(None, feeds)[0]
        before = answer()
        with open(sys.argv[1], "r+b") as file:
            file.write(bytes(os.path.getsize(sys.argv[1])))
        print((answer() == before).all())
        os.truncate(sys.argv[1], 0)
        print((answer() == before).all())"""
    assert python(code, path).split() == ["True", "True"]


@pytest.mark.parametrize("source", [DIGITS, DIGITS.read_bytes()], ids=["path", "bytes"])
def test_only_a_compiled_file_can_be_mapped(source):
    with pytest.raises(micrort.InputError, match=r"mmap=True takes .*\.mrt file"):
        micrort.load(source, mmap=True)


def test_what_follows_a_file_is_not_read(path):
    size = path.stat().st_size
    os.truncate(path, size + 2**24)
    assert mrt.bytes_of(path).size == size


def test_weights_over_the_limit_are_not_read(path, monkeypatch):
    monkeypatch.setattr(mrt, "allocate", lambda size: pytest.fail("it allocated"))
    with pytest.raises(micrort.LimitError, match=r"digits\.mrt: .* max_memory is 1,000"):
        micrort.load(path, max_memory=1000)


@pytest.mark.slow
def test_a_damaged_table_or_a_cut_is_found_in_a_file_on_disk(small, tmp_path):
    flipped = [small[:at] + bytes([small[at] ^ 1 << at % 8]) + small[at + 1 :] for at in range(256)]
    for data in flipped + [small[:size] for size in range(4, len(small), 13)]:
        (tmp_path / "bad.mrt").write_bytes(data)
        with pytest.raises((micrort.ModelError, micrort.UnsupportedError)):
            micrort.load(tmp_path / "bad.mrt")


@pytest.mark.slow
def test_the_bytes_depend_on_the_model_alone(path, tmp_path):
    code = f"import micrort, sys; micrort.load(sys.argv[1], shapes={FIXED}, threads=3).save(sys.argv[2])"
    python(code, DIGITS, tmp_path / "other.mrt", PYTHONHASHSEED="7", MICRORT_ISA=engine.kernel_sets()[-1])
    model = micrort.load(path)
    model.run(FEEDS)
    model.save(tmp_path / "again.mrt")
    assert path.read_bytes() == (tmp_path / "other.mrt").read_bytes() == (tmp_path / "again.mrt").read_bytes()


def test_saving_over_a_mapped_file_leaves_its_model_whole(path):
    model = micrort.load(path, mmap=True)
    expected = model.run(FEEDS)
    path.chmod(0o640)
    (path.parent / "link.mrt").symlink_to(path)
    micrort.load(DIGITS, shapes={"image": (1, 1, 28, 28)}).save(path.parent / "link.mrt")
    assert_same(model.run(FEEDS), expected)
    assert micrort.load(path).inputs[0].shape[0] == 1
    assert path.stat().st_mode & 0o777 == 0o640


@pytest.mark.slow
def test_a_save_that_runs_out_of_room_leaves_the_old_file_and_nothing_else(path):
    before = path.read_bytes()
    code = """if True:
        import micrort, resource, sys
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
        try:
            micrort.load(open(sys.argv[1], 'rb').read()).save(sys.argv[1])
        except OSError as error:
            print(error)"""
    assert f"File too large: '{path}'" in python(code, path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.slow
def test_a_save_that_is_killed_leaves_the_old_file(path):
    before = path.read_bytes()
    code = """if True:
        import micrort, resource, signal, sys
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)  # Writing past the limit now kills it.
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
        micrort.load(open(sys.argv[1], 'rb').read()).save(sys.argv[1])"""
    assert subprocess.run([sys.executable, "-B", "-c", code, path]).returncode == -signal.SIGXFSZ
    assert path.read_bytes() == before


def test_a_folder_or_a_missing_one_is_named(path):
    for target in (path.parent, path.parent / "missing" / "a.mrt"):
        with pytest.raises(OSError, match=str(target)):
            micrort.load(path).save(target)


def test_saving_is_refused_with_the_option_that_would_mend_it(tmp_path):
    def refused(model, words):
        with pytest.raises(micrort.UnsupportedError, match=words):
            model.save(tmp_path / "model.mrt")
        assert not list(tmp_path.iterdir())

    net = Net()
    refused(net.load(net.Neg(net.input((2,), declared=None))), '"x" has no stated rank.*shapes=')
    refused(micrort.load(DIGITS, shapes=FIXED, backend="reference"), "backend=")
    net = Net()
    scales = net.input(np.float32([1, 1, 2, 2]), name="scales")
    refused(net.load(net.Resize(net.input((1, 1, 2, 6)), None, scales, name="up")), 'Resize "up": "scales".*constants=')


@pytest.mark.parametrize(
    "option",
    [
        {"layout": "nhwc"},
        {"outputs": ["y"]},
        {"constants": {"image": 0}},
        {"backend": "reference"},
        {"weights": "float16"},
    ],
    ids=lambda option: next(iter(option)),
)
def test_options_that_shape_a_plan_come_too_late(path, option):
    with pytest.raises(micrort.InputError, match=f"compiled already, so {next(iter(option))}"):
        micrort.load(path, **option)


def test_shapes_may_be_repeated_but_not_changed(path):
    assert micrort.load(path, shapes=FIXED).inputs[0].shape == FIXED["image"]
    with pytest.raises(micrort.InputError, match=r"compiled for shape \(2, 1, 28, 28\)"):
        micrort.load(path, shapes={"image": (1, 1, 28, 28)})


@pytest.mark.slow
def test_damage_to_any_byte_is_found(small):
    for at in range(len(small)):
        with pytest.raises(micrort.MicrortError):
            micrort.load(small[:at] + bytes([small[at] ^ 1 << at % 8]) + small[at + 1 :])


def test_a_file_cut_anywhere_is_said_to_be(small):
    for size in range(8, len(small), 7):
        with pytest.raises(micrort.ModelError, match="truncated"):
            micrort.load(small[:size])


def test_a_newer_version_is_refused_as_such(small):
    with pytest.raises(micrort.UnsupportedError, match="format version 2, but this micrort reads up to 1"):
        micrort.load(small[:8] + struct.pack("<I", 2) + small[12:])


def test_an_unknown_section_is_skipped_unless_it_is_required(small):
    file = File(small)
    file.sections[b"PLN2"] = (False, b"later")
    assert micrort.load(file.bytes()).plan == micrort.load(small).plan
    file.sections[b"PLN2"] = (True, b"later")
    with pytest.raises(micrort.UnsupportedError, match="newer micrort, for its section PLN2"):
        micrort.load(file.bytes())


@pytest.mark.parametrize(
    "notes", [None, b"\xff", b"[]", b"[" * 10**5, b'[{"macs": "many", "shape": [[]]}, 1, 2]'], ids=range(5)
)
def test_notes_and_metadata_are_optional(small, notes):
    file = File(small)
    del file.sections[b"META"], file.sections[b"NOTE"]
    file.sections |= {b"NOTE": (False, notes)} if notes else {}
    model = micrort.load(file.bytes())
    assert [step.kind for step in model.plan.steps] == [step.kind for step in micrort.load(small).plan.steps]
    assert (model.plan.macs, model.metadata) == (0, {})


@pytest.mark.parametrize("tag", [b"PLAN", b"PORT", b"TABL", b"WGHT"])
def test_the_other_sections_are_not(small, tag):
    file = File(small)
    del file.sections[tag]
    with pytest.raises(micrort.ModelError, match="lacks one of the sections"):
        micrort.load(file.bytes())


@pytest.mark.parametrize(
    ("size", "expected"), [(0, 0xEF46DB3751D8E999), (32, 0xCBF59C5116FF32B4), (4096, 0x0F6E64BE186AF6A4)]
)
def test_the_checksum_is_xxh64(size, expected):
    assert engine.checksum_of(mrt.aligned_copy(np.arange(size).astype(np.uint8))) == expected
