"""A saved model keeps its free sizes, and its templates are trusted no more than its plan."""

import json
import pickle
from functools import cache

import numpy as np
import pytest
from builder import Net, assert_close, assert_same
from compiler.test_templates import antialiased, each_model
from embed.surgery import Sections
from free_models import MODELS
from other_shapes import check_shapes

import micrort


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    @cache
    def save(name):
        path = tmp_path_factory.mktemp("free") / "model.mrt"
        micrort.load(MODELS[name].proto).save(path)
        return path

    return lambda case: save(case.build.__name__)


@pytest.mark.quick_cases(2)
@each_model
def test_every_shape_runs_from_the_file(saved, case):
    original, model = micrort.load(case.proto), pickle.loads(pickle.dumps(micrort.load(saved(case))))
    assert (model.inputs, model.outputs) == (original.inputs, original.outputs)
    for feeds in map(case.feeds, case.taken):
        assert_same(model.run(feeds), original.run(feeds))
        assert model.plan.macs == original.plan.macs
    others = case.rare + case.refused
    assert check_shapes(model, case.reference, map(case.feeds, others)) == len(case.rare)


@pytest.mark.slow
@each_model
def test_the_file_takes_just_the_sizes_that_the_model_does(saved, case):
    rng = np.random.default_rng(0)
    all_sizes = [{name: rng.choice([0, 1, 1, 2, 3, 4, 8, 12, 19]) for name in case.taken[0]} for _ in range(40)]
    assert check_shapes(micrort.load(saved(case)), case.reference, map(case.feeds, all_sizes))


def test_axes_with_one_name_may_still_differ(saved):
    case = MODELS["attention"]
    feeds = case.feeds({"N": 3, "T": 5})
    feeds["mask"] = feeds["mask"][:1]
    assert_close(micrort.load(saved(case)).run(feeds), case.reference.run(feeds))


def test_a_refusal_names_the_input_the_node_and_what_it_needs(saved):
    case = MODELS["unet"]
    with pytest.raises(
        micrort.InputError, match=r'"x" \(1, 3, 6, 8\): Concat "concat\d+" needs 2 \* \(H // 4\) == H // 2'
    ):
        micrort.load(saved(case)).run(case.feeds({"N": 1, "H": 6, "W": 8}))


def test_shapes_can_be_fixed_as_the_file_is_loaded(saved, tmp_path):
    case = MODELS["attention"]
    assert micrort.load(saved(case), shapes={"N": 2}).inputs[0].shape == (2, "T")
    model, feeds = micrort.load(saved(case), shapes={"N": 2, "T": 5}), case.feeds({"N": 2, "T": 5})
    assert model.outputs[0].shape == (2, 5, 24) and model.plan.macs > 0
    model.save(tmp_path / "fixed.mrt")
    assert b"TMPL" not in Sections((tmp_path / "fixed.mrt").read_bytes()).sections
    assert_close(micrort.load(tmp_path / "fixed.mrt").run(feeds), case.reference.run(feeds))


def test_saving_again_gives_the_same_bytes_whatever_has_run(saved, tmp_path):
    case = MODELS["classifier"]
    for model in (micrort.load(case.proto), micrort.load(saved(case))):
        model.run(case.feeds(case.taken[2]))
        model.save(tmp_path / "again.mrt")
        assert (tmp_path / "again.mrt").read_bytes() == saved(case).read_bytes()


def test_with_only_the_batch_free_a_reader_that_knows_no_templates_gets_one_sample(saved, tmp_path):
    net = Net()
    net.conv(net.input((1, 3, 5, 5), declared=("N", 3, 5, 5)), 4, 3)
    net.load().save(tmp_path / "batch.mrt")
    for path, is_required in ((tmp_path / "batch.mrt", False), (saved(MODELS["unet"]), True)):
        file = Sections(path.read_bytes())
        file.sections[b"NEW?"] = file.sections.pop(b"TMPL")
        if is_required:
            with pytest.raises(micrort.UnsupportedError, match="needs a newer micrort"):
                micrort.load(file.bytes())
        else:
            assert_same(micrort.load(file.bytes()).run(net.feeds), net.load().run(net.feeds))


def test_sizes_whose_product_is_fixed_are_found(tmp_path):
    net = Net()
    x = net.conv(net.input((2, 20, 11, 19), declared=("N", "C", "H", "W")), 2)
    net.MatMul(net.Reshape(x, [1, -1]), net.weights(3, 2 * 2 * 11 * 19).T)
    net.load().save(tmp_path / "model.mrt")
    assert_close(micrort.load(tmp_path / "model.mrt").run(net.feeds), net.load().run(net.feeds))


def test_sizes_that_are_free_in_name_only_are_found(tmp_path):
    """As Hugging Face exports a vision transformer, whose channels, height and width all have names."""
    net = Net()
    x = net.input((1, 3, 112, 112), declared=("N", "C", "H", "W"))
    patches = net.Reshape(net.conv(x, 4, 16, strides=[16, 16]), [0, 4, -1])
    sound = net.input((2, 44_100), name="sound", declared=("M", "T"))
    proto = net.proto(net.MatMul(patches, net.weights(2, 49).T), net.MatMul(sound, net.weights(2, 44_100).T))
    micrort.load(proto).save(tmp_path / "model.mrt")
    assert_close(micrort.load(tmp_path / "model.mrt").run(net.feeds), micrort.load(proto).run(net.feeds))


def test_a_model_that_needs_a_plan_for_each_size_is_refused_by_its_node(tmp_path):
    with pytest.raises(micrort.UnsupportedError, match="shapes=") as caught:
        antialiased().load().save(tmp_path / "model.mrt")
    assert caught.value.node == ("Resize", "shrink") and not list(tmp_path.iterdir())


@pytest.mark.parametrize("shapes", [b"", b"{", b"[]", *(json.dumps([[size], None]).encode() for size in (-1, 1.5, []))])
def test_damaged_shapes_are_refused(saved, shapes):
    file = Sections(saved(MODELS["classifier"]).read_bytes())
    file.sections[b"DIMS"] = (0, bytearray(shapes))
    with pytest.raises(micrort.ModelError, match="list of shapes"):
        micrort.load(file.bytes())


@pytest.mark.slow
@pytest.mark.parametrize("name", ["resized_to_its_input", "cache"])
def test_a_damaged_template_is_refused_or_runs_safely(saved, name):
    case, rng = MODELS[name], np.random.default_rng(0)
    file, feeds, refusals = Sections(saved(case).read_bytes()), case.feeds(case.taken[1]), set()
    words = np.frombuffer(file.sections[b"TMPL"][1], "<i4")
    first = len(words) // len(case.rare) // 3
    for at in [*range(16), *rng.choice(np.flatnonzero(words[:first]), 400)]:
        before = int(words[at])
        words[at] = np.int64(rng.choice([before - 1, before + 1, 2 * before, -before, 0, 2**31 - 1])).astype(np.int32)
        try:
            assert micrort.load(file.bytes(), max_memory=1 << 24).run(feeds).keys() == case.reference.run(feeds).keys()
        except micrort.MicrortError as error:
            refusals.add(str(error))
        words[at] = before
    for reason in (
        "cut short",
        "reads what isn't there",
        "a blank lies outside",
        "the plan is invalid",
    ):
        assert any(reason in refusal for refusal in refusals), reason
