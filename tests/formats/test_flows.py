"""Files with a flow whose checksums are right, but whose commands are not."""

import struct

import numpy as np
import pytest
from embed.surgery import Sections
from embed.test_free_sizes import KEPT_FLOWS, samples_of
from flow_models import floats
from frontend.graphs import parse

import micrort
from micrort.engine import ACTIONS

HEADER_BYTES = 64
LOOPS = next(file for file in KEPT_FLOWS if file.stem == "nested")


def with_command(*command):
    """Return the file with this in place of its first command."""
    file = Sections(LOOPS.read_bytes())
    struct.pack_into("<3I", file.sections[b"FLOW"][1], HEADER_BYTES, *command)
    return file.bytes()


@pytest.mark.parametrize(
    "command",
    [("run", 999, 0), ("run", 0, 1), ("jump", 9999, 0), ("jump_unless", 0, 9999), ("copy", 1, 1), ("release", 9999, 0)],
)
def test_a_command_that_names_nothing_is_refused_at_load(command):
    with pytest.raises(micrort.ModelError, match="names what isn't there"):
        micrort.load(with_command(ACTIONS[command[0]], *command[1:]))


def test_an_unknown_command_needs_a_newer_micrort():
    with pytest.raises(micrort.UnsupportedError, match="newer micrort"):
        micrort.load(with_command(99, 0, 0))


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (("release", 0, 0), "holds nothing"),
        (("append", 0, 1), "no stack"),
        (("jump_unless", 1, 0), "single bool"),
    ],
)
def test_what_a_variable_holds_is_checked_as_it_runs(command, words):
    model = micrort.load(with_command(ACTIONS[command[0]], *command[1:]))
    with pytest.raises(micrort.MicrortError, match=words):
        model.run(next(samples_of(LOOPS))[0])


def test_a_reader_that_knows_no_flows_refuses_the_file():
    file = Sections(LOOPS.read_bytes())
    file.sections[b"NEW?"] = file.sections.pop(b"FLOW")
    with pytest.raises(micrort.UnsupportedError, match="needs a newer micrort"):
        micrort.load(file.bytes())


def test_a_float_that_decides_a_shape_runs_but_is_not_saved(tmp_path):
    model = micrort.load(parse('g (float[1, 1, 2, 2] x, float[4] s) => (float[] y) { [up] y = Resize(x, "", s) }'))
    assert model(floats(1, 1, 2, 2), [1, 1, 2, 3]).shape == (1, 1, 4, 6)
    with pytest.raises(micrort.UnsupportedError, match=r'Resize "up".*constants='):
        model.save(tmp_path / "model.mrt")


@pytest.mark.slow
@pytest.mark.parametrize("tag", [b"FLOW", b"TMPL"])
def test_a_damaged_flow_is_refused_or_runs_safely(tag):
    """This model has no loop, and no change here makes a jump lead back."""
    path, rng = next(file for file in KEPT_FLOWS if file.stem == "detector"), np.random.default_rng(0)
    file, (feeds, expected), ran = Sections(path.read_bytes()), next(samples_of(path)), 0
    words = np.frombuffer(file.sections[tag][1], "<i4")
    for at in rng.choice(np.flatnonzero(words), 300):
        before = int(words[at])
        words[at] = np.int64(rng.choice([before - 1, before + 4, -before, 0, 2**31 - 1])).astype(np.int32)
        try:
            if tag != b"FLOW" or words[at] not in (ACTIONS["jump"], ACTIONS["jump_unless"]):
                assert micrort.load(file.bytes(), max_memory=1 << 24).run(feeds).keys() == expected.keys()
                ran += 1
        except micrort.MicrortError:
            pass
        words[at] = before
    assert 0 < ran < 300
