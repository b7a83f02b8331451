"""Pickling models, and max_memory."""

import copy
import multiprocessing
import pickle
import tracemalloc

import numpy as np
import pytest
from builder import Net, assert_same
from generators.layers import RandomGraph

import micrort


def again(model):
    return pickle.loads(pickle.dumps(model))


def convolutions(declared=...):
    net = Net()
    net.Relu(net.conv(net.conv(net.input((2, 64, 6, 6), declared=declared), 256), 256))
    return net


def call(model, feeds):
    return model.run(feeds)


@pytest.mark.parametrize("options", [{}, {"backend": "reference"}, {"layout": "nhwc"}, {"outputs": ["conv0"]}], ids=str)
@pytest.mark.parametrize("declared", [..., ("N", 64, None, None)], ids=["fixed", "free"])
def test_a_model_comes_back_with_its_options(declared, options):
    net = convolutions(declared)
    feeds = {"x": net.feeds["x"].transpose(0, 2, 3, 1)} if "layout" in options else net.feeds
    model = net.load(threads=1, max_memory=1 << 24, **options)
    twin = again(again(model))
    assert (twin.inputs, twin.outputs, twin._settings) == (model.inputs, model.outputs, model._settings)
    assert_same(twin.run(feeds), model.run(feeds))
    assert twin.plan == model.plan


@pytest.mark.parametrize("declared", [..., ("N", 64, 6, 6)], ids=["fixed", "free"])
def test_the_weights_are_in_a_pickle_once(declared):
    net = convolutions(declared)
    twin = again(net.load())
    twin.run(net.feeds)
    assert len(pickle.dumps(twin)) < 1.05 * twin.plan.weight_bytes < 1.1 * 4 * 256 * (64 + 256)


@pytest.mark.slow
@pytest.mark.parametrize("suffix", [".onnx", ".mrt"])
def test_another_process_needs_no_file(tmp_path, suffix):
    net, path = convolutions(), tmp_path / f"model{suffix}"
    if suffix == ".mrt":
        net.load().save(path)
    else:
        path.write_bytes(net.proto().SerializeToString())
    model = micrort.load(path)
    path.unlink()
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert_same(pool.apply(call, (model, net.feeds)), model.run(net.feeds))


@pytest.mark.parametrize("declared", [..., (None,)], ids=["fixed", "free"])
def test_a_flow_comes_too(declared):
    net = Net()
    model = net.load(net.NonZero(net.Relu(net.input((9,), declared=declared))) + np.arange(1))
    assert_same(again(model).run(net.feeds), model.run(net.feeds))


@pytest.mark.slow
def test_a_deep_graph_needs_no_deep_recursion():
    net = Net()
    y = net.input((2, 3), declared=(None, 3))
    for _ in range(1200):
        y = net.Softmax(y)
    model = net.load(y)
    assert_same(again(model).run(net.feeds), model.run(net.feeds))


def test_a_broadcast_constant_stays_small():
    net = Net()
    model = net.load(net.input((1000, 1000)) + net.Expand(net.random(1000), [1000, 1000]), backend="reference")
    assert len(pickle.dumps(model)) < 20_000


@pytest.mark.quick_cases(6)
@pytest.mark.parametrize("seed", range(40))
def test_random_graphs_come_back(seed):
    graph = RandomGraph(seed)
    proto, feeds = graph.proto, graph.net.feeds
    for backend in ("native", "reference"):
        model = micrort.load(proto, backend=backend)
        assert_same(again(model).run(feeds), model.run(feeds))


def test_another_version_refuses_a_pickle(monkeypatch):
    pickled = pickle.dumps(convolutions().load())
    monkeypatch.setattr("micrort.formats.pickling.__version__", "99.0")
    with pytest.raises(micrort.UnsupportedError, match=r"but this is 99\.0\. .* Model\.save"):
        pickle.loads(pickled)


def test_copies_share_the_model():
    model = convolutions().load()
    assert copy.deepcopy({"model": model})["model"] is copy.copy(model) is model


def test_max_memory_counts_the_weights_and_one_context(tmp_path):
    net = convolutions()
    net.load().save(tmp_path / "model.mrt")
    plan = net.load().plan
    needed = plan.weight_bytes + plan.arena_bytes
    for source in (net.proto(), tmp_path / "model.mrt"):
        micrort.load(source, threads=1, max_memory=needed).run(net.feeds)
        with pytest.raises(micrort.LimitError, match=f"{plan.arena_bytes:,} to run, but max_memory is {needed - 1:,}"):
            micrort.load(source, threads=1, max_memory=needed - 1)


def test_max_memory_holds_for_each_new_shape():
    net = convolutions(("N", 64, None, None))
    with pytest.raises(micrort.LimitError, match="for its weights, but"):
        net.load(max_memory=1000)
    model = net.load(max_memory=1 << 20, threads=1)
    with pytest.raises(micrort.LimitError):
        model(np.zeros((1, 64, 100, 100), np.float32))
    assert_same(model.run(net.feeds), net.load().run(net.feeds))


@pytest.mark.parametrize("inner", [False, True])
def test_by_default_what_the_machine_lacks_is_refused_before_it_is_allocated(monkeypatch, inner):
    for module in ("micrort.host.memory", "micrort.ir.limits"):
        monkeypatch.setattr(f"{module}.machine_memory", lambda: 1 << 30)
    net = Net()
    y = net.Softmax(net.input((50_000, 1)) + net.input((1, 50_000)))
    proto = net.proto(net.ReduceMax(y, [1]) if inner else y)
    tracemalloc.start()
    with pytest.raises(micrort.LimitError, match="over the limit"):
        micrort.load(proto)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50 << 20


@pytest.mark.parametrize("value", [0, -1, True, 1.5, "1G"])
def test_max_memory_is_a_number_of_bytes(value):
    with pytest.raises(micrort.InputError, match="max_memory"):
        convolutions().load(max_memory=value)
