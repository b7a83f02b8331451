"""Plans that are wrong, in files whose checksums are right."""

import struct

import numpy as np
import pytest
from builder import Net, assert_close, machine_memory, run_guarded
from onnx import helper

import micrort
from micrort.engine import KINDS, SPACES, TYPE_NUMBERS

from . import samples
from .surgery import File

Y, X, W, BIAS, STATE, TERMS = range(6)


def opened(name):
    return File(samples.read(name)[0].read_bytes())


def refused(file, words, error=micrort.MicrortError):
    with pytest.raises(error, match=words):
        micrort.load(file.bytes())


@pytest.mark.parametrize("name", samples.NAMES)
def test_the_document_describes_the_files(name):
    _, feeds, expected = samples.read(name)
    assert_close(micrort.load(opened(name).bytes()).run(feeds), expected)


@pytest.mark.slow
@pytest.mark.parametrize("name", samples.NAMES)
def test_no_operand_may_leave_its_memory(name):
    file = opened(name)
    for number, step in enumerate(file.steps):
        for slot in np.flatnonzero(step.operands.space):
            offset = step.operands.offset[slot]
            for step.operands.offset[slot] in (-8, 1 << 24, 2**63 - 8, -(2**63)):
                refused(file, f"operand {slot} of step {number} .* reaches outside", micrort.ModelError)
            step.operands.offset[slot] = offset


@pytest.mark.parametrize("name", samples.NAMES)
def test_bounds_are_exact(name):
    for tag in (b"WGHT", b"TABL"):
        file = opened(name)
        flags, data = file.sections[tag]
        if used := len(data.rstrip(b"\0")):
            file.sections[tag] = flags, data[: used - 1]
            refused(file, "reaches outside")
    file = opened(name)
    if file.arena_bytes:
        file.arena_bytes -= 64
        refused(file, "reaches outside|claims more of the arena")
        for step in file.steps:
            step.arena_bytes = min(step.arena_bytes, file.arena_bytes)
        refused(file, "reaches outside")


@pytest.mark.parametrize(
    ("name", "kind", "slot", "field", "value", "words"),
    [
        ("convolutions", "conv", Y, "space", SPACES["weights"], "is a constant or an input"),
        ("convolutions", "conv", Y, "space", SPACES["ports"], "is a constant or an input"),
        ("convolutions", "conv", Y, "space", SPACES["ring"], "ring outside a chain"),
        ("convolutions", "conv", X, "space", 99, "no known space"),
        ("convolutions", "conv", X, "space", 0, "absent, but not blank"),
        ("convolutions", "conv", W, "type", TYPE_NUMBERS["int32"], "wrong type"),
        ("convolutions", "conv", W, "type", 0x77, "newer micrort.*type"),
        ("convolutions", "conv", W, "offset", 2, "misaligned"),
        ("convolutions", "conv", W, "rank", 7, "wrong rank"),
        ("convolutions", "conv", W, "shape", [2, 100, 0, 0, 0, 0], "wrong shape"),
        ("convolutions", "conv", BIAS, "strides", [2, 0, 0, 0, 0, 0], "not dense"),
        ("convolutions", "conv", Y, "strides", [0, 0, 0, 1, 0, 0], "overlaps itself"),
        ("convolutions", "conv", Y, "strides", [2**63 - 1, 0, 0, 1, 0, 0], "too large"),
        ("recurrent", "recurrent", STATE, "space", SPACES["tables"], "is a constant or an input"),
        ("resampling", "resize", W, "space", SPACES["arena"], "not among the tables"),
        ("chain", "depthwise", X, "ring", 23, "before it is written"),
        ("chain", "depthwise", X, "ring", 24, "no known ring"),
        ("chain", "depthwise", W, "space", SPACES["ring"], "cannot be a ring"),
    ],
)
def test_a_wrong_operand_is_named(name, kind, slot, field, value, words):
    file = opened(name)
    file.first(kind).operands[field][slot] = value
    refused(file, words)


@pytest.mark.parametrize(
    ("name", "kind", "word", "value", "words"),
    [
        ("convolutions", "conv", 2, 0, "stride or dilation is below 1"),
        ("convolutions", "conv", 4, 2**31 - 1, "too large"),
        ("convolutions", "conv", 6, -(2**31), "too large"),
        ("convolutions", "conv", 10, 0, "groups"),
        ("convolutions", "conv", 10, 2, "groups"),
        ("convolutions", "conv", 11, 1, "Winograd"),
        ("convolutions", "conv", 11, 99, "newer micrort"),
        ("convolutions", "conv", 12, 64, "newer micrort"),
        ("convolutions", "conv", 12, -1, "newer micrort"),
        ("functions", "map", 1, -1, "newer micrort"),
        ("recurrent", "recurrent", 0, -1, "newer micrort"),
        ("convolutions", "conv", 15, 1, "operand 5 .* is missing"),
        ("convolutions", "conv", 60, 1, "newer micrort.*options"),
        ("convolutions", "conv", 100, 1, "newer micrort.*options"),
        ("functions", "map", 0, 13, "too many instructions"),
        ("functions", "map", 4, 6, "register that holds nothing"),
        ("indexing", "gather", 14, 6, "reaches outside"),
        ("indexing", "gather", 20, 7, "too many coordinates"),
        ("indexing", "scatter", 15, 6, "reaches outside"),
        ("chain", "chain", 0, 0, "too few or too many steps"),
        ("chain", "chain", 0, 24, "too few or too many steps"),
        ("chain", "chain", 0, 1, "ends its chain"),
    ],
)
def test_a_wrong_option_is_named(name, kind, word, value, words):
    file = opened(name)
    file.first(kind).options[word] = value
    refused(file, words)


def test_an_unknown_kind_or_operand_asks_for_a_newer_micrort():
    file = opened("lines")
    step = file.first("softmax")
    step.operands[W] = step.operands[X]
    refused(file, "newer micrort: operand 2", micrort.UnsupportedError)
    step.kind = 999
    refused(file, "newer micrort.*kind", micrort.UnsupportedError)


def test_only_steps_that_work_by_rows_are_chained():
    file = opened("lines")
    chain = opened("chain").first("chain")
    chain.options[0], chain.arena_bytes = 1, file.first("softmax").arena_bytes
    file.steps.insert([step.kind for step in file.steps].index(KINDS["softmax"]), chain)
    refused(file, "cannot run in a chain")


@pytest.mark.parametrize("index", [-1, 6])
def test_a_resize_table_stays_inside_the_image(index):
    file = opened("resampling")
    struct.pack_into("<i", file.sections[b"TABL"][1], file.first("resize").operands.offset[W], index)
    refused(file, "outside the image")


@pytest.mark.parametrize("arena_bytes", [2**45, 2**64 - 1])
def test_an_absurd_arena_is_refused_at_once(arena_bytes):
    file = opened("lines")
    file.arena_bytes = arena_bytes
    refused(file, "inner tensors", micrort.LimitError)


WRONG_WORD = 0xFFFFFFF8  # a huge count or offset, and the high half of a NaN or of a negative size


def words_of_text(section, at):
    """Returns the offsets of the words that place a text, and of the one that holds its final zero."""
    start, length = struct.unpack_from("<II", section, at)
    return {at, at + 4, (start + length) // 4 * 4}


def checked_words_of_ports(section):
    """Returns all offsets but those of letters, padding, zero points, and the low halves of scales and sizes."""
    words = {0, 4}
    for number in range(sum(struct.unpack_from("<II", section))):
        record = 8 + 32 * number
        rank, shape = struct.unpack_from("<II", section, record + 12)
        words |= words_of_text(section, record)
        words |= {record + 8, record + 12, record + 16, record + 28}  # type, rank, shape, and the scale's high half
        words |= {shape + 8 * axis + 4 for axis in range(rank)}
    return words


def checked_words_of_metadata(section):
    """Returns all offsets but those of letters and padding."""
    (count,) = struct.unpack_from("<Q", section)
    return {0, 4}.union(*(words_of_text(section, 8 + 8 * number) for number in range(2 * count)))


@pytest.mark.parametrize(
    ("tag", "checked_words"), [(b"PORT", checked_words_of_ports), (b"META", checked_words_of_metadata)]
)
def test_each_wrong_word_of_the_lists_is_refused(tmp_path, tag, checked_words):
    net = Net()
    total = net.input((2, 3), name="first") + net.input((3,), name="the second")
    proto = net.proto(total, net.Relu(total))
    helper.set_model_props(proto, {"labels": "cat,dog", "author": "nobody at all"})
    micrort.load(proto).save(tmp_path / "model.mrt")
    data = (tmp_path / "model.mrt").read_bytes()
    section = File(data).sections[tag][1]

    refusals = set()
    for at in range(0, len(section) - 3, 4):
        file = File(data)
        struct.pack_into("<I", file.sections[tag][1], at, WRONG_WORD)
        try:
            micrort.load(file.bytes())
        except micrort.MicrortError:
            refusals.add(at)
    assert checked_words(section) - refusals == set()


@pytest.mark.slow
@pytest.mark.parametrize("name", samples.NAMES)
def test_a_changed_plan_that_passes_stays_within_its_memory(name):
    (_, feeds, expected), rng, ran = samples.read(name), np.random.default_rng(0), 0
    file = opened(name)
    for _ in range(150):
        step = file.steps[rng.integers(len(file.steps))]
        words = step.options if rng.random() < 0.4 else step.operands.view(np.ndarray).view("<i4")
        at = rng.integers(max(len(np.trim_zeros(words, "b")), 1))
        before = int(words[at])
        words[at] = np.int64(rng.choice([before - 1, before + 1, before * 2, -before, 0])).astype(np.int32)
        try:
            run_guarded(micrort.load(file.bytes(), threads=2), feeds, expected, ran % 2)
            ran += 1
        except micrort.MicrortError:
            pass
        words[at] = before
    assert 0 < ran < 150


@pytest.mark.parametrize(
    "make",
    [
        lambda net: net.MatMul(net.input((3, 0)), net.input((0, 4))),
        lambda net: net.MatMul(net.input((3, 0)), net.weights(0, 4)),
        lambda net: net.Gemm(net.input((3, 0)), net.weights(0, 4), net.weights(4)),
        lambda net: net.conv(net.input((1, 2, 0, 4)), 3, 1, pads=[1] * 4),
        lambda net: net.conv(net.input((1, 2, 4, 0)), 2, 1, pads=[1] * 4, group=2),
        lambda net: net.ConvTranspose(net.input((1, 2, 4, 4)), net.weights(2, 2, 1, 1), strides=[3, 3]),
        lambda net: net.MaxPool(net.input((1, 2, 0, 4)), kernel_shape=[2, 2], pads=[1] * 4),
        lambda net: net.ReduceSum(net.input((3, 0)), [1]),
        lambda net: net.ReduceSum(net.input((3, 0), np.int32), [1]),
        lambda net: net.ReduceMax(net.input((0, 2, 0)), [0, 2]),
        lambda net: net.Pad(net.input((0, 3)), [1, 0, 1, 0]),
        lambda net: net.Concat(net.input((0, 3)), net.input((2, 3)), axis=0),
        lambda net: net.ScatterND(net.input((2, 3)), net.input((0, 1), np.int64), net.input((0, 3))),
        lambda net: net.LSTM(net.input((3, 2, 0)), net.weights(1, 8, 0), net.weights(1, 8, 2), hidden_size=2),
    ],
)
def test_an_empty_operand_is_no_reason_to_refuse(make):
    net = Net()
    net.check(make(net), threads=(1, 2))


@pytest.mark.parametrize("shift", [0, 1, 3, 8])
def test_a_copy_may_overlap_itself(tmp_path, shift):
    """No planner writes one, and its result is undefined. The sanitizers check that it does no harm."""
    net = Net()
    net.Tile(net.input((4, 40), np.uint8), [1, 2])
    net.load().save(tmp_path / "copy.mrt")
    file = File((tmp_path / "copy.mrt").read_bytes())
    operands = file.first("copy").operands
    operands[X] = operands[Y]
    operands.space[[Y, X]], operands.offset[X] = SPACES["arena"], shift
    file.arena_bytes = file.first("copy").arena_bytes = 1024
    assert micrort.load(file.bytes())(net.feeds["x"]).shape == (4, 80)


@pytest.mark.parametrize(("name", "kind", "slots"), [("indexing", "scatter", [Y, X, W]), ("lines", "reduce", [X])])
def test_a_step_may_not_repeat_one_element_for_ever(name, kind, slots):
    file = opened(name)
    operands = file.first(kind).operands
    last = operands["rank"][X] - 1
    operands["shape"][slots, last], operands["strides"][slots, last] = 2**31 - 1, 0
    with machine_memory(2**24):
        refused(file, "repeats its elements", micrort.LimitError)
