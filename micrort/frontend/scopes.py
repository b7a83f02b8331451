"""Translates the nodes of a graph, a branch or a function body, each only when its result is asked for.

So nodes may come in any order, and those that no output needs are never judged.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import field
from functools import partial
from typing import Any

from micrort.errors import LimitError, MicrortError, ModelError, Problem, UnsupportedError
from micrort.frontend.fields import (
    declared_shape,
    domain_of,
    function_key,
    initializers_of,
    opsets_of,
    origin_of,
    text_of,
)
from micrort.frontend.ops import find_reader
from micrort.frontend.protos import Message
from micrort.frontend.reader import NO_TENSOR, Call, Capture, Draw, Subgraph, Tensor
from micrort.frontend.schemas import NEWEST_OPSET, check_unchanged, standard_body
from micrort.frontend.sequences import with_each
from micrort.frontend.tensors import read_tensor
from micrort.ir.dtypes import FLOAT32
from micrort.ir.frozen import mutable
from micrort.ir.graph import Value, constant, set_origins
from micrort.ir.limits import check_nesting, count_node
from micrort.ir.op import failure

# By the number of an attribute's type: the field that holds its value.
ATTRIBUTE_FIELDS = {1: "f", 2: "i", 3: "s", 4: "t", 5: "g", 6: "floats", 7: "ints", 8: "strings", 11: "sparse_tensor"}
WITH_GRAPHS = ("If", "Loop", "Scan", "SequenceMap")


@mutable
class Reading:
    """What all the scopes of one model share."""

    folder: str | None
    functions: dict[tuple[str, str, str], Message]
    unsupported: list[Problem] = field(default_factory=list)
    draws: Counter[int] = field(default_factory=Counter)  # by the checksum of a random node's first output name


@mutable
class Scope:
    """The names of one graph, branch or function body, and the tensors that have been translated for them."""

    reading: Reading
    opsets: dict[str, int]
    parent: Scope | None = None  # whose names a branch can see
    arguments: dict[str, Message] = field(default_factory=dict)  # the attributes that a function was called with
    depth: int = 0
    capture: Capture | None = None  # by which a loop's body sees the values of its parent
    turns: Callable[[], Sequence[Value]] = tuple  # gives the counters of the loops around it
    tensors: dict[str, Tensor] = field(default_factory=dict)
    initializers: dict[str, Message] = field(default_factory=dict)
    producers: dict[str, Message] = field(default_factory=dict)

    def define(self, nodes: Iterable[Message], initializers: Iterable[tuple[str, Message]] = ()) -> Scope:
        """Record what produces each name, without translating anything yet."""
        check_nesting(self.depth)
        for name, tensor in initializers:
            # Some exporters write one twice, which is harmless.
            if name in self.initializers and self.initializers[name] != tensor:
                raise ModelError(f'tensor "{name}" has two different initializers')
            self.initializers[name] = tensor
        for node in nodes:
            for name in filter(None, node.output[:]):
                if name in self.producers or name in self.initializers or name in self.tensors:
                    raise ModelError(f'{origin_of(node)} defines tensor "{name}" a second time')
                self.producers[name] = node
        return self

    def knows(self, name: str) -> bool:
        return name in self.tensors or name in self.producers or name in self.initializers

    def lookup(self, wanted: str) -> Tensor:
        """Translate what a tensor needs, without recursion, since a graph may be many thousands of nodes deep.

        Here and below, a repeated field is sliced before it is walked, which protobuf does far sooner than iterate.
        """
        stack, waiting = [wanted], dict[str, list[str]]()
        while stack:
            name = stack[-1]
            if name in self.tensors:
                stack.pop()
            elif name not in self.producers:
                self.tensors[name] = self._leaf(name)
            elif missing := self._missing(node := self.producers[name], sources := node.input[:]):
                if waiting.get(name) == missing:
                    raise ModelError(f"{origin_of(node)} is part of a cycle")
                waiting[name] = missing
                stack.extend(reversed(missing))
            else:
                self._translate(node, sources)
        return self.tensors[wanted]

    def _missing(self, node: Message, sources: list[str]) -> list[str]:
        """List a node's inputs that are not translated yet or, after those, what its graphs take from outside."""
        missing = [name for name in sources if name and name not in self.tensors]
        if missing or node.op_type not in WITH_GRAPHS:
            return missing
        attributes = self._attributes(node)
        condition = self.tensors[node.input[0]].value.data if node.input and node.input[0] else None
        if condition is not None and condition.size == 1:
            attributes.pop("else_branch" if condition else "then_branch", None)
        names = (name for attribute in attributes.values() for name in outer_names(attribute.g, self.depth))
        return [name for name in names if name in self.producers and name not in self.tensors]

    def _attributes(self, node: Message) -> dict[str, Message]:
        """Return a node's attributes by name, with references to a function's arguments resolved."""
        if not node.attribute:
            return {}
        given = {a.name: self.arguments.get(a.ref_attr_name) if a.ref_attr_name else a for a in node.attribute[:]}
        return {name: attribute for name, attribute in given.items() if attribute is not None}

    def _leaf(self, name: str) -> Tensor:
        """Return a tensor that no node here produces: an initializer, or one of an outer graph."""
        if name in self.initializers:
            try:
                tensor = Tensor.of(constant(read_tensor(self.initializers[name], self.reading.folder)))
            except UnsupportedError as error:
                self.reading.unsupported.append(Problem(f'tensor "{name}": {error}'))
                return Tensor.of(failure(error, FLOAT32))
            except LimitError as error:
                raise error.within(f'tensor "{name}"') from None
            tensor.value.name = name
            return tensor
        if self.parent is None:
            readers = (origin_of(node) for node in self.producers.values() if name in node.input)
            user = next(readers, "an output or a branch")
            raise ModelError(f'tensor "{name}", needed by {user}, is not defined')
        return with_each(self.capture, self.parent.lookup(name)) if self.capture else self.parent.lookup(name)

    def _translate(self, node: Message, sources: list[str]) -> None:
        """Translate a node whose inputs are ready. If it is wrong, its outputs become failures."""
        count_node()
        inputs = [self.tensors[name] if name else NO_TENSOR for name in sources]
        while inputs and not inputs[-1].value:
            inputs.pop()
        names, origin = node.output[:], origin_of(node)
        while not names[-1]:
            names.pop()
        try:
            results = self._read(node, inputs, len(names))
            if len(results) < len(names):
                raise ModelError(f"it has {len(names)} outputs, but the operator gives {len(results)}")
        except MicrortError as error:
            if isinstance(error, UnsupportedError):
                self.reading.unsupported.append(Problem(str(error), origin))
            elif isinstance(error, LimitError) and self.depth:
                raise
            dtype, declared = (inputs[0].value.dtype, inputs[0].declared) if inputs else (FLOAT32, FLOAT32)
            results = [Tensor(failure(error.at(origin), dtype), declared)] * len(names)
        for name, result in zip(names, results):
            set_origins(result.value, (origin,))
            if result.value and not result.value.name:
                result.value.name = text_of(name)
            self.tensors[name] = result

    def _read(self, node: Message, inputs: list[Tensor], output_count: int) -> Sequence[Tensor]:
        """Return a node's outputs, from the model's own function, a reader, or ONNX's function body."""
        domain, attributes = domain_of(node), self._attributes(node)
        if len(attributes) < len(node.attribute) > len({attribute.name for attribute in node.attribute}):
            raise ModelError("it has two attributes of one name")
        if self.reading.functions and (body := self.reading.functions.get(function_key(node, node.op_type))):
            return self._inline(body, inputs, attributes, list(node.output))
        opset = self.opsets.get(domain, 1 if domain else 0)
        if not opset:
            raise ModelError("the model does not say which opset it uses; the file may be truncated")
        reader = find_reader(domain, node.op_type)
        if reader is None:
            return self._inline_standard(node, opset, inputs, attributes)
        if not domain and opset > NEWEST_OPSET:
            check_unchanged(node.op_type, NEWEST_OPSET, opset)
        values = {name: self._value_of(name, attribute) for name, attribute in attributes.items()}
        return reader.read(Call(node.op_type, opset, values, output_count, inputs, partial(self._next_draw, node)))

    def _next_draw(self, node: Message) -> Draw:
        """Tell a draw by its tensor's name, so that it is the same whichever of the model's outputs are read."""
        from zlib import crc32

        checksum = crc32(text_of(node.output[0]).encode())
        self.reading.draws[checksum] += 1
        return Draw((checksum, self.reading.draws[checksum]), self.turns())

    def _value_of(self, name: str, attribute: Message) -> Any:
        """Return an attribute as a Python value."""
        if attribute.type not in ATTRIBUTE_FIELDS:
            raise UnsupportedError(f'attribute "{name}"')
        kind = ATTRIBUTE_FIELDS[attribute.type]
        value = getattr(attribute, kind)
        if kind in ("t", "sparse_tensor"):
            return read_tensor(value, self.reading.folder)
        if kind == "g":
            return InnerGraph(value, self)
        if kind == "s":
            return text_of(value)
        if kind == "strings":
            return tuple(map(text_of, value))
        return tuple(value[:]) if kind in ("floats", "ints") else value

    def _inline(
        self, body: Message, inputs: list[Tensor], attributes: dict[str, Message], wanted: list[str]
    ) -> list[Tensor]:
        """Translate a function's body on these inputs, for the outputs that `wanted` gives a name."""
        arguments = {attribute.name: attribute for attribute in body.attribute_proto}
        if unknown := set(attributes) - set(arguments) - set(body.attribute):
            raise UnsupportedError(f'attribute "{min(map(str, unknown))}"')
        if len(inputs) > len(body.input):
            raise ModelError(f"it has {len(inputs)} inputs, but the function takes {len(body.input)}")
        opsets = self.opsets | opsets_of(body)
        scope = Scope(self.reading, opsets, None, arguments | attributes, self.depth + 1, turns=self.turns)
        scope.tensors.update(zip(body.input, inputs + [NO_TENSOR] * len(body.input)))
        scope.define(body.node)
        return [scope.lookup(name) if used else NO_TENSOR for name, used in zip(body.output, wanted)]

    def _inline_standard(
        self, node: Message, opset: int, inputs: list[Tensor], given: dict[str, Message]
    ) -> list[Tensor]:
        """Inline ONNX's own definition. If that needs what we lack, the user hears of the operator itself."""
        body = None if domain_of(node) else standard_body(node, given, opset, inputs)
        listed = len(self.reading.unsupported)
        results = self._inline(body, inputs, given, list(node.output)) if body else []
        if body is None or len(self.reading.unsupported) > listed:
            del self.reading.unsupported[listed:]
            where = f" (domain {node.domain})" if domain_of(node) else ""
            raise UnsupportedError(f"the operator is not implemented{where}")
        return results


class InnerGraph(Subgraph):
    def __init__(self, graph: Message, parent: Scope) -> None:
        self._graph, self._parent = graph, parent
        self._initializers = initializers_of(graph)
        self._constants: dict[str, Tensor] = {}  # which each reading shares with the next
        given = dict(self._initializers)
        self._inputs = [info for info in graph.input if info.name not in given]
        self.input_ranks = [len(declared_shape(info) or ()) for info in self._inputs]
        self.node_count, self.output_count = len(graph.node), len(graph.output)

    def read(
        self, inputs: Sequence[Tensor], output_count: int, capture: Capture | None = None, turns: Sequence[Value] = ()
    ) -> list[Tensor]:
        parent, reading = self._parent, self._parent.reading
        if len(inputs) != len(self._inputs):
            raise ModelError(f"its graph takes {len(self._inputs)} inputs, but is given {len(inputs)}")
        scope = Scope(reading, parent.opsets, parent, parent.arguments, parent.depth + 1, capture)
        scope.turns = lambda: [*(map(capture, parent.turns()) if capture else parent.turns()), *turns]
        scope.tensors.update(zip((info.name for info in self._inputs), inputs))
        scope.define(self._graph.node[:], self._initializers)
        scope.tensors.update(self._constants)
        listed = len(reading.unsupported)
        outputs = [scope.lookup(output.name) for output in self._graph.output[:output_count]]
        known = set(reading.unsupported[:listed])
        reading.unsupported[listed:] = [problem for problem in reading.unsupported[listed:] if problem not in known]
        if len(outputs) < output_count or not all(tensor.value for tensor in outputs):
            raise ModelError(f"its graph does not give its {output_count} outputs")
        stored = [name for name, node in scope.producers.items() if node.op_type == "Constant"]
        self._constants = {
            name: scope.tensors[name] for name in (*scope.initializers, *stored) if name in scope.tensors
        }
        return outputs


def outer_names(graph: Message, depth: int) -> list[str]:
    """List the tensors that a graph, or one inside it, reads but does not define."""
    check_nesting(depth)
    read, nodes = [output.name for output in graph.output], graph.node[:]
    for node in nodes:
        read += node.input[:]
        if node.op_type in WITH_GRAPHS:
            read += (name for a in node.attribute if a.HasField("g") for name in outer_names(a.g, depth + 1))
    defined = {name for node in nodes for name in node.output[:]} | dict(initializers_of(graph)).keys()
    defined.update(info.name for info in graph.input)
    return [name for name in dict.fromkeys(read) if name not in defined]
