"""From a file to a model. A load is one descent from here."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING, Any, Literal

from micrort import engine
from micrort.errors import InputError, LimitError, ModelError, UnsupportedError
from micrort.formats import is_compiled
from micrort.host.collector import collector_paused
from micrort.host.sources import recording
from micrort.host.threads import thread_count
from micrort.ir.boxes import BOXES_KEY, Boxes
from micrort.ir.dim import ShapeError
from micrort.ir.dtypes import dtype_named
from micrort.ir.frames import Frame
from micrort.ir.limits import budget
from micrort.model import Description, Model, Settings
from micrort.runtime.contents import Contents, Flow, OnePlan, ReferenceGraph, Templates
from micrort.runtime.frames import FRAME_KEY
from micrort.runtime.records import decode_ports
from micrort.runtime.signature import check_names, fix_shapes, has_free_sizes, with_frames

if TYPE_CHECKING:
    from micrort.frontend.files import Source
    from micrort.ir.graph import Graph

OWN_KEYS = (FRAME_KEY, BOXES_KEY)  # of the metadata, which only `frames` and `boxes` may set
CHOICES = {
    "layout": ("nhwc", None),
    "weights": ("float16", "bfloat16", None),
    "arithmetic": ("float16", "bfloat16", None),
    "backend": ("native", "reference"),
}


def load(
    source: Source,
    *,
    threads: int | None = None,
    shapes: Mapping[str, Sequence[int] | int] | None = None,
    constants: Mapping[str, Any] | None = None,
    layout: Literal["nhwc"] | None = None,
    outputs: Sequence[str] | None = None,
    frames: Mapping[str, Frame] | None = None,
    boxes: Boxes | None = None,
    weights: Literal["float16", "bfloat16"] | None = None,
    arithmetic: Literal["float16", "bfloat16"] | None = None,
    backend: Literal["native", "reference"] = "native",
    max_memory: int | None = None,
    mmap: bool = False,
) -> Model:
    """Load an ONNX model or a .mrt file, from a path, bytes or an `onnx.ModelProto`.

    threads: by default OMP_NUM_THREADS, else the fast physical cores that affinity and the cgroup's quota allow.
        Never more than affinity allows are used.
    shapes: fixes free dimensions: a shape by an input's name, or a size by a dimension's.
    constants: fixes the values of inputs, which are then inputs no more.
    layout: "nhwc" makes the images that go in and come out channels-last, which saves transposing them.
    outputs: other tensors to return, inner ones too. What they don't need is dropped.
    frames: makes inputs, by name, take a camera's frames in place of the pictures that the file describes.
    boxes: makes a detector give boxes, scores and classes in place of its own outputs.
    weights: "float16" or "bfloat16" holds float32 weights in half the memory. The arithmetic stays float32.
    arithmetic: "float16" (Arm) or "bfloat16" (x86) lets convolutions and matrix products round what they multiply,
        where that is quicker on this CPU. A saved file keeps it.
    backend: "reference" computes with NumPy on the unoptimised graph, accumulating in float64.
    max_memory: bytes for the weights and one context; by default what the machine or its cgroup has.
    mmap: maps a .mrt file in place of reading it, so that processes share its weights. Nothing may write into the
        file while the model lives.

    A .mrt file was planned when it was saved, so it takes only `threads`, `shapes`, `max_memory` and `mmap`.
    """
    thread_count(threads)
    _check_max_memory(max_memory)
    _check_choices(layout=layout, weights=weights, arithmetic=arithmetic, backend=backend)
    _check_transforms(outputs, shapes, constants, frames, boxes)
    if mmap and not isinstance(source, str | os.PathLike):
        raise InputError(f"mmap=True takes the path of a .mrt file, not {type(source).__name__}")

    settings = Settings(threads, layout, max_memory)
    if is_compiled(source):
        planning: dict[str, Any] = {"constants": constants, "layout": layout, "outputs": outputs, "weights": weights}
        planning |= {"frames": frames, "boxes": boxes, "arithmetic": arithmetic, "backend": backend != "native"}
        return _load_compiled(source, mmap, shapes or {}, planning, settings)
    if mmap and os.path.exists(source):
        raise InputError(f"mmap=True takes a .mrt file, which {os.fsdecode(source)} is not; Model.save makes one")

    with collector_paused(), budget(max_memory), recording() as sources:
        graph, description = _read_onnx(source, shapes or {}, constants or {}, layout, outputs, frames or {}, boxes)
        del source  # A parsed file holds all the weights, which compiling would keep alive.
        contents = _compile(graph, description, weights, arithmetic) if backend == "native" else ReferenceGraph(graph)
    model = Model(contents, description, settings, sources)
    del graph, contents
    engine.release_free_memory()
    return model


def _check_max_memory(max_memory: Any) -> None:
    if max_memory is not None and (not isinstance(max_memory, Integral) or max_memory is True or max_memory < 1):
        raise InputError(f"max_memory must be a whole number of bytes from 1 up, not {max_memory!r}")


def _check_choices(**options: Any) -> None:
    for name, given in options.items():
        if given not in CHOICES[name]:
            *others, last = (f'"{choice}"' if choice else "None" for choice in CHOICES[name])
            raise InputError(f"{name} must be {', '.join(others)} or {last}, not {given!r}")


def _check_transforms(outputs: Any, shapes: Any, constants: Any, frames: Any, boxes: Any) -> None:
    if outputs is not None and not _is_list_of_names(outputs):
        raise InputError(f"outputs must be a list of tensor names, not {outputs!r}")
    for name, option in (("shapes", shapes), ("constants", constants), ("frames", frames)):
        if option is not None and not isinstance(option, Mapping):
            raise InputError(f"{name} must be a dict by input name, not {option!r:.60}")
    if frames and not all(isinstance(frame, Frame) for frame in frames.values()):
        raise InputError(f"frames must have a micrort.Frame for each input's name, not {frames!r:.60}")
    if boxes is not None and not isinstance(boxes, Boxes):
        raise InputError(f'boxes must be a micrort.Boxes, such as Boxes("yolov8"), not {boxes!r:.60}')


def _read_onnx(
    source: Source,
    shapes: Mapping[str, Sequence[int] | int],
    constants: Mapping[str, Any],
    layout: str | None,
    outputs: Sequence[str] | None,
    frames: Mapping[str, Frame],
    boxes: Boxes | None,
) -> tuple[Graph, Description]:
    """Read a file into a canonical graph. What that takes is imported only now, since a .mrt file needs none of it."""
    from micrort import compiler, frontend, transforms

    imported = None
    try:
        imported = frontend.read_model(source, outputs)
        bound = transforms.bind(imported.graph, imported.shapes, shapes, constants, layout)
        metadata = {key: text for key, text in imported.metadata.items() if not key.startswith(OWN_KEYS)}
        if frames or boxes:
            from micrort.transforms.vision import add_frames_and_boxes

            bound, added = add_frames_and_boxes(bound, frames, boxes)
            metadata |= added
        compiler.canonicalise(bound.graph)
    except ShapeError as error:
        if imported and (shapes or constants):
            raise error.within("the model cannot run with these shapes and constants", InputError) from None
        raise error.within(None, ModelError) from None
    inputs, by_name = compiler.describe_signature(*bound)
    listed = tuple(by_name[name] for name in (by_name if boxes else imported.listed_outputs))
    return bound.graph, Description(with_frames(inputs.values(), metadata), listed, metadata, imported.header)


def _compile(graph: Graph, description: Description, weights: str | None, arithmetic: str | None) -> Contents:
    from micrort.compiler import Precision, compile_graph

    shapes = {info.name: info.shape for info in description.inputs}
    return compile_graph(graph, shapes, Precision(dtype_named(weights or "float32"), arithmetic or "float32"))


def _is_list_of_names(names: Any) -> bool:
    listed = isinstance(names, Collection) and not isinstance(names, str) and len(names) > 0
    return listed and all(isinstance(name, str) for name in names)


def _load_compiled(
    source: Source, mmap: bool, shapes: Mapping[str, Sequence[int] | int], planning: dict[str, Any], settings: Settings
) -> Model:
    from micrort.formats import mrt

    with recording() as sources:
        file = mrt.bytes_of(source, mmap, settings.max_memory)
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else "the model"
    if given := [option for option, value in planning.items() if value]:
        raise InputError(f"{name} is compiled already, so {given[0]} cannot be chosen; give it with the ONNX file")
    try:
        saved, inputs, outputs, metadata = mrt.read(file)
        description = Description(inputs, outputs, metadata)
        if isinstance(saved, Templates | Flow):
            return Model(*_with_shapes(saved, description, shapes), settings, sources)
        model = Model(OnePlan(saved), description, settings, sources)
    except (ModelError, UnsupportedError, LimitError) as error:
        raise error.within(f"cannot load {name}") from None
    check_names(shapes, [info.name for info in inputs], "input")
    for info in inputs:
        wanted = shapes.get(info.name, info.shape)
        if not isinstance(wanted, Sequence) or tuple(wanted) != info.shape:
            raise InputError(f'{name} was compiled for shape {info.shape} of input "{info.name}", not {wanted}')
    return model


def _with_shapes(
    saved: Templates | Flow, description: Description, shapes: Mapping[str, Any]
) -> tuple[Contents, Description]:
    """Fix some of a saved model's free sizes. With all of them fixed, one without a flow needs only one plan."""
    if not shapes:
        return saved, description
    fixed: dict[str, Any] = fix_shapes(description.inputs, shapes, None)
    description = description._replace(inputs=tuple(replace(own, shape=fixed[own.name]) for own in description.inputs))
    if isinstance(saved, Flow):
        return saved, description
    if any(map(has_free_sizes, fixed.values())):
        return saved._replace(default=None), description
    plan = saved.specialise(fixed).saved()
    found = {port.name: port.shape for port in decode_ports(plan.records.ports)[1]}
    outputs = tuple(replace(own, shape=found.get(own.name)) for own in description.outputs)
    return OnePlan(plan), description._replace(outputs=outputs)
