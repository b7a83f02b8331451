"""Translates the nodes of a graph, a branch or a function body, each only when its result is asked for.

So nodes may come in any order, and those that no output needs are never judged.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import micrort.frontend.ops  # noqa: F401
from micrort.errors import LimitError, MicrortError, ModelError, Problem, UnsupportedError
from micrort.frontend.fields import domain_of, function_key, initializers_of, opsets_of, origin_of, text_of
from micrort.frontend.protos import Message
from micrort.frontend.reader import NO_TENSOR, READERS, Call, Tensor, need_bools
from micrort.frontend.schemas import NEWEST_OPSET, check_unchanged, standard_body
from micrort.frontend.tensors import read_tensor
from micrort.ir.dtypes import FLOAT32
from micrort.ir.graph import constant, set_origins
from micrort.ir.limits import check_nesting, count_node
from micrort.ir.op import apply, failure
from micrort.ops.control.branches import Select

# By the number of an attribute's type: the field that holds its value.
ATTRIBUTE_FIELDS = {1: "f", 2: "i", 3: "s", 4: "t", 5: "g", 6: "floats", 7: "ints", 8: "strings", 11: "sparse_tensor"}


@dataclass
class Context:
    """What all the scopes of one model share."""

    folder: Path | None
    functions: dict[tuple[str, str, str], Message]
    unsupported: list[Problem] = field(default_factory=list)


@dataclass
class Scope:
    """The names of one graph, branch or function body, and the tensors that have been translated for them."""

    context: Context
    opsets: dict[str, int]
    parent: Scope | None = None  # whose names a branch can see
    arguments: dict[str, Message] = field(default_factory=dict)  # the attributes that a function was called with
    depth: int = 0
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
            elif missing := self._missing(self.producers[name]):
                if waiting.get(name) == missing:
                    raise ModelError(f"{origin_of(self.producers[name])} is part of a cycle")
                waiting[name] = missing
                stack.extend(reversed(missing))
            else:
                self._translate(self.producers[name])
        return self.tensors[wanted]

    def _missing(self, node: Message) -> list[str]:
        """List a node's inputs that are not translated yet or, after those, what its branches take from outside."""
        missing = [name for name in node.input[:] if name and name not in self.tensors]
        if missing or node.op_type != "If" or not node.input or not node.input[0]:
            return missing
        condition = self.tensors[node.input[0]].value.data
        skipped = None
        if condition is not None and condition.size == 1:
            skipped = "else_branch" if condition else "then_branch"
        graphs = [attribute.g for name, attribute in self._attributes(node).items() if name != skipped]
        names = (name for graph in graphs for name in outer_names(graph, self.depth))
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
                tensor = Tensor.of(constant(read_tensor(self.initializers[name], self.context.folder)))
            except UnsupportedError as error:
                self.context.unsupported.append(Problem(f'tensor "{name}": {error}'))
                return Tensor.of(failure(error, FLOAT32))
            except LimitError as error:
                raise error.within(f'tensor "{name}"') from None
            tensor.value.name = name
            return tensor
        if self.parent is None:
            readers = (origin_of(node) for node in self.producers.values() if name in node.input)
            user = next(readers, "an output or a branch")
            raise ModelError(f'tensor "{name}", needed by {user}, is not defined')
        return self.parent.lookup(name)

    def _translate(self, node: Message) -> None:
        """Translate a node whose inputs are ready. If it is wrong, its outputs become failures."""
        count_node()
        inputs = [self.tensors[name] if name else NO_TENSOR for name in node.input[:]]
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
                self.context.unsupported.append(Problem(str(error), origin))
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
        if self.context.functions and (body := self.context.functions.get(function_key(node, node.op_type))):
            return self._inline(body, inputs, attributes, list(node.output))
        opset = self.opsets.get(domain, 1 if domain else 0)
        if not opset:
            raise ModelError("the model does not say which opset it uses; the file may be truncated")
        reader = READERS.get((domain, node.op_type))
        if reader is None and (domain, node.op_type) != ("", "If"):
            return self._inline_standard(node, opset, inputs, attributes)
        if not domain and opset > NEWEST_OPSET:
            check_unchanged(node.op_type, NEWEST_OPSET, opset)
        values = {name: self._value_of(name, attribute) for name, attribute in attributes.items()}
        call = Call(node.op_type, opset, values, output_count, inputs)
        return reader.read(call) if reader else self.read_if(call)

    def _value_of(self, name: str, attribute: Message) -> Any:
        """Return an attribute as a Python value."""
        if attribute.type not in ATTRIBUTE_FIELDS:
            raise UnsupportedError(f'attribute "{name}"')
        kind = ATTRIBUTE_FIELDS[attribute.type]
        value = getattr(attribute, kind)
        if kind in ("t", "sparse_tensor"):
            return read_tensor(value, self.context.folder)
        if kind == "s":
            return text_of(value)
        if kind == "strings":
            return tuple(map(text_of, value))
        return tuple(value[:]) if kind in ("floats", "ints") else value

    def read_if(self, call: Call) -> Sequence[Tensor]:
        """The condition must be known while planning. Only the branch that is taken is run."""
        graphs = [call.require(name, object) for name in ("then_branch", "else_branch")]
        if len(call.inputs) != 1 or call.unread or not all(hasattr(graph, "node") for graph in graphs):
            raise ModelError("it needs one condition and two graphs")
        condition = call.inputs[0].value
        need_bools(condition)
        if condition.data is not None:
            return self._read_branch(graphs[0 if condition.item() else 1], call.output_count)
        results = []
        for then, otherwise in zip(*(self._read_branch(graph, call.output_count) for graph in graphs)):
            chosen = apply(Select(), condition, then.value, otherwise.value)
            results.append(Tensor(chosen, then.declared if then.value.dtype == chosen.dtype else otherwise.declared))
        return results

    def _read_branch(self, graph: Message, output_count: int) -> list[Tensor]:
        scope = Scope(self.context, self.opsets, self, self.arguments, self.depth + 1)
        scope.define(graph.node, initializers_of(graph))
        outputs = [scope.lookup(output.name) for output in graph.output]
        if len(outputs) < output_count or not all(tensor.value for tensor in outputs):
            raise ModelError(f"a branch does not give its {output_count} outputs")
        return outputs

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
        scope = Scope(self.context, opsets, None, arguments | attributes, self.depth + 1)
        scope.tensors.update(zip(body.input, inputs + [NO_TENSOR] * len(body.input)))
        scope.define(body.node)
        return [scope.lookup(name) if used else NO_TENSOR for name, used in zip(body.output, wanted)]

    def _inline_standard(
        self, node: Message, opset: int, inputs: list[Tensor], given: dict[str, Message]
    ) -> list[Tensor]:
        """Inline ONNX's own definition. If that needs what we lack, the user hears of the operator itself."""
        body = None if domain_of(node) else standard_body(node, given, opset, inputs)
        listed = len(self.context.unsupported)
        results = self._inline(body, inputs, given, list(node.output)) if body else []
        if body is None or len(self.context.unsupported) > listed:
            del self.context.unsupported[listed:]
            where = f" (domain {node.domain})" if domain_of(node) else ""
            raise UnsupportedError(f"the operator is not implemented{where}")
        return results


def outer_names(graph: Message, depth: int) -> list[str]:
    """List the tensors that a branch, or one inside it, reads but does not define."""
    check_nesting(depth)
    read = [output.name for output in graph.output]
    for node in graph.node:
        read += node.input
        read += (name for a in node.attribute if a.HasField("g") for name in outer_names(a.g, depth + 1))
    defined = {name for node in graph.node for name in node.output} | dict(initializers_of(graph)).keys()
    return [name for name in dict.fromkeys(read) if name not in defined]
