"""Checks the native backend against the reference, on the models of `generators/`.

The suite tries the first few hundred seeds. To try more, or to see the graph of one that fails:

    python tests/random_graphs.py 0 20000
    python tests/random_graphs.py 1234 --show
"""

import argparse
import sys
import tempfile
import traceback
from pathlib import Path

import onnx
from arena_check import assert_allocations_keep_clear, assert_arena_is_sound
from builder import (
    KERNEL_SETS,
    MANY_CORES,
    assert_close,
    assert_same,
    cores,
    kernel_set,
    recorded_plans,
    restarted,
    run_guarded,
    run_ort,
)
from flow_models import check_flow
from generators.flows import FlowGraph
from generators.frames import FrameGraph
from generators.layers import RandomGraph
from generators.quantized import QuantizedGraph
from generators.tables import TableGraph
from other_shapes import check_shapes, variations

import micrort
from micrort.compiler.plan.plan import Plan

TOLERANCE = 1e-4
GENERATORS = [*[RandomGraph] * 4, *[QuantizedGraph] * 2, *[FlowGraph] * 2, TableGraph, FrameGraph]


def graph_of(seed, generators=GENERATORS):
    return generators[seed % len(generators)](seed)


def check_seed(seed, with_ort=False, folder=None):
    """Check a seed's model. With a folder, one that has free sizes or a flow also runs from a file there."""
    match graph := graph_of(seed):
        case TableGraph():
            check_flow(graph.proto, graph.all_feeds, folder)
        case FrameGraph():
            check_frame(graph, seed, with_ort)
        case _:
            check_graph(graph, seed, with_ort, folder)


def check_graph(graph, seed, with_ort, folder):
    proto, feeds = graph.proto, graph.net.feeds
    reference = micrort.load(proto, backend="reference")
    expected = reference.run(feeds)
    if with_ort:
        assert_agree(expected, run_ort(proto, feeds), "ONNX Runtime")
    with recorded_plans() as plans:
        model = micrort.load(proto, threads=1)
        assert_agree(model.run(feeds), expected, "the default set")
    for name in KERNEL_SETS:
        with kernel_set(name):
            check_threads(model, feeds, expected, seed, name)
    others = list(variations(model, feeds)) if graph.form != "fixed" else []
    others = [others[number] for number in graph.net.rng.permutation(len(others))[:4]]
    if isinstance(graph, FlowGraph):
        others = [own for own in [*others, feeds | graph.deciders] if not is_wrong_beside_its_path(graph, model, own)]
    else:
        check_arena(model, plans[0])
    check_shapes(model, reference, others)
    if folder and others and graph.form != "unknown rank":
        model.save(folder / "model.mrt")
        check_shapes(micrort.load(folder / "model.mrt"), reference, [feeds, *others])
    if graph.form != "unknown rank" and not isinstance(graph, FlowGraph):
        check_channels_last(proto, model, feeds, expected)


def is_wrong_beside_its_path(graph, model, feeds):
    """The reference overlooks a wrong node that only an untaken branch reads. The engine and ONNX Runtime refuse it."""
    try:
        model.run(feeds)
    except micrort.InputError as error:
        try:
            run_ort(graph.proto, feeds)
        except Exception as refusal:
            return bool(error.node) and f"'{error.node.name}'" in str(refusal)
    return False


def check_threads(model, feeds, expected, seed, label):
    with cores(MANY_CORES):
        assert_agree(results := restarted(model, threads=1).run(feeds), expected, label)
        shared = restarted(model, threads=2 + seed % 3)
        assert_same(run_guarded(shared, feeds, results, seed % 4 < 2), results, f"{label} on threads")


def check_frame(graph, seed, with_ort):
    """A pixel that lies between two levels may round either way, so the layers are checked on the native picture."""
    proto, frames, feeds = graph.proto, {"x": graph.frame}, graph.net.feeds | {"x": graph.pixels}
    showing = graph.net.proto(graph.picture)
    with kernel_set(name := graph.pick(KERNEL_SETS)):
        picture = micrort.load(showing, frames=frames).run(feeds)
        exact = micrort.load(showing, frames=frames, backend="reference").run(feeds)
        assert_close(picture, exact, 1.01 / 255, "the picture", least_scale=1)
        expected = micrort.load(proto, backend="reference").run(feeds | picture)
        if with_ort:
            assert_agree(expected, run_ort(proto, feeds | picture), "ONNX Runtime")
        check_threads(micrort.load(proto, frames=frames), feeds, expected, seed, name)


def check_channels_last(proto, plain, feeds, expected):
    if any(x.ndim == 4 and len(set(x.shape[1:])) == 1 for x in [*feeds.values(), *expected.values()]):
        return  # Its shape would not show whether it was transposed.
    with recorded_plans() as plans:
        model = micrort.load(proto, layout="nhwc")
        transposed = {new.name for new, old in zip(model.inputs, plain.inputs) if new != old}
        results = model.run({name: x.transpose(0, 2, 3, 1) if name in transposed else x for name, x in feeds.items()})
    results = {name: y if y.shape == expected[name].shape else y.transpose(0, 3, 1, 2) for name, y in results.items()}
    assert_agree(results, expected, "channels-last")
    check_arena(model, plans[0])


def check_arena(model, plan):
    if isinstance(plan, Plan):
        assert_arena_is_sound(plan.schedule)
    assert_allocations_keep_clear(model.plan)


def assert_agree(results, expected, label):
    assert_close(results, expected, TOLERANCE, label, least_scale=1)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("count", type=int, nargs="?", default=1, help="how many to try")
    parser.add_argument("--show", action="store_true", help="print each graph, and the whole of each failure")
    parser.add_argument("--ort", action="store_true", help="check the reference against ONNX Runtime too")
    parser.add_argument("--saved", action="store_true", help="run those with free sizes or flows from a file too")
    arguments, failures = parser.parse_args(), 0
    for seed in range(arguments.first, arguments.first + arguments.count):
        if arguments.show:
            print(onnx.printer.to_text(graph_of(seed).proto))
        try:
            with tempfile.TemporaryDirectory() as folder:
                check_seed(seed, arguments.ort, Path(folder) if arguments.saved else None)
        except Exception as error:
            failures += 1
            print(f"seed {seed}: {type(error).__name__}: {' '.join(str(error).split()):.200}", flush=True)
            if arguments.show:
                traceback.print_exc()
    print(f"{failures} of {arguments.count} graphs failed, on {', '.join(KERNEL_SETS)}")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
