"""Divides a model's nodes into units, each of which can be one integer step, with no Q or DQ inside."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass, field
from enum import Enum, auto

from onnx import ModelProto, NodeProto

from micrort.frontend.fields import origin_of
from micrort.frontend.model import read_inner_tensors
from micrort.ir.dtypes import FLOAT32
from micrort.quantizer.layers import Layer, folded, read_layer
from micrort.quantizer.nodes import attribute, names_in, needed_nodes, operator_of, reads_of


class Kind(Enum):
    LAYER = auto()  # with what is folded into it, and its Relu or Clip
    FUNCTION = auto()  # of one tensor, element by element, in any number of nodes
    ARITHMETIC = auto()  # of two tensors, with its Relu or Clip
    MEAN = auto()
    MOVE = auto()  # whose result has the scale of its input
    CONCAT = auto()
    FLOAT = auto()  # for which micrort has no integer step


CLIPS = {"Relu", "Clip"}
ARITHMETIC = {"Add", "Sub", "Mul", "Sum", "Max", "Min"}
FUNCTIONS = {
    *CLIPS,
    *ARITHMETIC,
    *("Div", "Abs", "Neg", "Erf", "Tanh", "Sigmoid", "HardSigmoid", "HardSwish", "Swish", "Mish", "Gelu"),
    *("LeakyRelu", "PRelu", "Elu", "Selu", "Celu", "Softplus", "Softsign", "BatchNormalization"),
}
MOVES = {
    *("Identity", "Dropout", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Slice", "Split", "Gather"),
    *("DepthToSpace", "SpaceToDepth", "Pad", "MaxPool", "Resize"),
}
MEANS = {"AveragePool", "GlobalAveragePool", "ReduceMean"}
MAX_SMALL_WINDOW = 16  # whose means spread nearly as widely as its input, and so can have the same scale


@dataclass(eq=False)
class Unit:
    kind: Kind
    nodes: list[NodeProto]  # as the file has them
    inputs: list[str]  # the float tensors that it would take as integers
    outputs: list[str] = field(default_factory=list)  # that something else reads
    layer: Layer | None = None  # which stands for the nodes up to the one that makes its output

    @property
    def name(self) -> str:
        return origin_of(self.nodes[0]).name

    @property
    def operator(self) -> str:
        return self.nodes[0].op_type

    def answers_to(self, name: str) -> bool:
        """Tell whether one of its nodes has this name or output, or the first has this operator."""
        return name == self.operator or any(name in (node.name, *node.output) for node in self.nodes)


class Network:
    """A model as units, each after those that make its inputs."""

    def __init__(self, model: ModelProto) -> None:
        self.model = model
        self.names = names_in(model.graph)
        self.outputs = [value.name for value in model.graph.output]
        self.values = {
            name: tensor.value
            for name, tensor in read_inner_tensors(model).items()
            if tensor.declared == tensor.value.dtype  # which leaves out 16-bit floats
        }
        self.nodes = needed_nodes(model.graph.node, self.outputs)
        self._readers: dict[str, list[NodeProto]] = defaultdict(list)
        for node in self.nodes:
            for name in dict.fromkeys(reads_of(node)):
                self._readers[name].append(node)
        self.units: list[Unit] = []
        self.makers: dict[str, Unit] = {}  # by tensor
        self._functions: dict[str, Unit] = {}  # by their input
        for node in self.nodes:
            if not any(name in self.makers for name in node.output):
                self._add(node)
        for unit in self.units:
            made = (name for node in unit.nodes for name in node.output if self.is_activation(name))
            unit.outputs = [name for name in made if name in self.outputs or set(self.readers(name)) - {unit}]

    def is_activation(self, name: str) -> bool:
        """Tell whether a tensor is float32, and computed at run time."""
        return name in self.values and self.values[name].dtype == FLOAT32 and self.values[name].data is None

    def readers(self, name: str) -> list[Unit]:
        return list(dict.fromkeys(self.makers[next(filter(None, node.output))] for node in self._readers[name]))

    def after_layers(self) -> set[str]:
        """Return the tensors that depend on a layer's result."""
        names = {name for unit in self.units if unit.layer for name in unit.outputs}
        for node in self.nodes:
            if not names.isdisjoint(reads_of(node)):
                names.update(node.output)
        return names

    def _add(self, node: NodeProto) -> None:
        """Start a unit with this node, or add it to the function of the same tensor."""
        inputs = list(dict.fromkeys(filter(self.is_activation, node.input)))
        if layer := read_layer(node, self.values):
            unit = self._layer_unit(node, layer)
        elif operator_of(node) in FUNCTIONS and (origin := self._sole_origin(node, inputs)):
            unit = self._functions.setdefault(origin, Unit(Kind.FUNCTION, [], [origin]))
            unit.nodes.append(node)
        else:
            kind = self._kind_of(node, inputs)
            unit = Unit(kind, [node], [] if kind == Kind.FLOAT else inputs)
            if kind == Kind.ARITHMETIC:
                self._absorb_clips(unit)
        if unit.nodes[0] is node:
            self.units.append(unit)
        self.makers.update({name: unit for own in unit.nodes for name in own.output if name})

    def _layer_unit(self, node: NodeProto, layer: Layer) -> Unit:
        nodes = [node]
        while (reader := self._sole_reader(layer.output)) and (longer := folded(layer, reader, self.values)):
            layer = longer
            nodes.append(reader)
        unit = Unit(Kind.LAYER, nodes, [layer.input], layer=layer)
        self._absorb_clips(unit)
        return unit

    def _absorb_clips(self, unit: Unit) -> None:
        while (reader := self._sole_reader(unit.nodes[-1].output[0])) and operator_of(reader) in CLIPS:
            if not self._are_constants(reader.input[1:]):
                return
            unit.nodes.append(reader)

    def _sole_reader(self, name: str) -> NodeProto | None:
        readers = self._readers[name]
        return readers[0] if len(readers) == 1 and name not in self.outputs else None

    def _sole_origin(self, node: NodeProto, inputs: list[str]) -> str | None:
        """Return the one tensor that all the node's inputs are functions of, if there is one."""
        if not self._are_constants([name for name in node.input if name not in inputs]):
            return None
        makers = ((name, self.makers.get(name)) for name in inputs)
        origins = {maker.inputs[0] if maker and maker.kind == Kind.FUNCTION else name for name, maker in makers}
        return origins.pop() if len(origins) == 1 else None

    def _are_constants(self, names: list[str]) -> bool:
        return all(name in self.values and self.values[name].data is not None for name in names if name)

    def _kind_of(self, node: NodeProto, inputs: list[str]) -> Kind:
        operator = operator_of(node)
        if not inputs or not all(self.is_activation(name) for name in node.output if self._readers[name]):
            return Kind.FLOAT
        if operator == "Concat" and set(inputs) == set(node.input):
            return Kind.CONCAT
        if operator in ARITHMETIC and len(inputs) == len(node.input) == 2:
            return Kind.ARITHMETIC
        if inputs != node.input[:1]:
            return Kind.FLOAT
        if operator == "AveragePool" and math.prod(attribute(node, "kernel_shape", ())) <= MAX_SMALL_WINDOW:
            return Kind.MOVE
        if operator in MEANS:
            return Kind.MEAN
        return Kind.MOVE if operator in MOVES and self._stays_in_range(node) else Kind.FLOAT

    def _stays_in_range(self, node: NodeProto) -> bool:
        """Tell whether a move gives nothing but its input's elements, values between those, and zeros."""
        if node.op_type == "Pad":
            fill = [name for name in node.input[2:3] if name]
            return self._are_constants(fill) and not any(self.values[name].array.any() for name in fill)
        if node.op_type == "Resize":
            is_crop = attribute(node, "coordinate_transformation_mode", b"") == b"tf_crop_and_resize"
            return not is_crop and attribute(node, "mode", b"nearest") != b"cubic"
        return True
