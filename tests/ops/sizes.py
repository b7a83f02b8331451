"""Checks an operator whose inputs must fit each other, so that one axis cannot simply be made longer."""

from builder import TOLERANCE, Net, assert_close, run_ort

import micrort


def free(net, shape, names, dtype="float32"):
    """An input, or one with these elements, whose axes are free where `names` has a letter for them, and not a dot."""
    sizes = getattr(shape, "shape", shape)
    declared = [size if name == "." else name for name, size in zip(names.ljust(len(sizes), "."), sizes)]
    return net.input(shape, dtype, declared=declared)


def fixed(proto, feeds):
    """Returns a copy of a model that takes only the shapes of these feeds."""
    copy = type(proto).FromString(proto.SerializeToString())
    for value in copy.graph.input:
        for dim, size in zip(value.type.tensor_type.shape.dim, feeds[value.name].shape):
            dim.dim_value = size
    return copy


def check_sizes(build, *all_sizes, opset=20, oracle=run_ort, folder=None, tolerance=TOLERANCE):
    """The model of `build(net, *sizes)` for the first sizes agrees with the oracle on the feeds for each.

    It runs with fixed sizes, with free ones, on the reference and, given a folder, from a file.
    """
    nets = [Net(opset) for _ in all_sizes]
    outputs, *_ = [build(net, *sizes) for net, sizes in zip(nets, all_sizes)]
    proto = nets[0].proto(*(outputs if isinstance(outputs, list) else [outputs]))
    models = {backend: micrort.load(proto, backend=backend) for backend in ("native", "reference")}
    if folder:
        micrort.load(proto).save(folder / "model.mrt")
        models["saved"] = micrort.load(folder / "model.mrt")
    for net, sizes in zip(nets, all_sizes):
        expected = oracle(proto, net.feeds)
        own = {"fixed": micrort.load(fixed(proto, net.feeds))} if net is nets[0] else {}
        for name, model in (models | own).items():
            assert_close(model.run(net.feeds), expected, tolerance, f"{name}, {sizes}")
