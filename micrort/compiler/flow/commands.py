"""A flow's commands as the compiler holds them, and as the engine takes them. `engine/core/flows.pxi` defines them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import field
from itertools import count

from micrort.errors import Origin
from micrort.ir.frozen import mutable
from micrort.runtime.flow_code import BlockCode, Command, FlowCode


class Variable:
    """Holds a tensor from one block to another."""


class Label:
    """A place among the commands."""


@mutable
class RunBlock:
    inputs: list[Variable] = field(default_factory=list)
    outputs: list[Variable] = field(default_factory=list)


@mutable
class Jump:
    to: Label
    unless: Variable | None = None
    origin: Origin | None = None


@mutable
class Assign:
    target: Variable
    source: Variable
    appends: bool = False
    origin: Origin | None = None


Item = RunBlock | Jump | Assign | Label


def encode(items: Sequence[Item], inputs: Sequence[Variable], outputs: Sequence[Variable]) -> FlowCode:
    """Number the variables and the blocks. A variable is released, or moved, where it is read for the last time."""
    runs = [item for item in items if isinstance(item, RunBlock)]
    others = (variable for item in items for variable in (*_written(item), *_read(item)))
    listed = [*inputs, *outputs, *(variable for run in runs for variable in run.outputs), *others]
    numbers = dict(zip(dict.fromkeys(listed), count()))
    block_numbers = dict(zip(runs, count()))
    live, dead = _liveness(items, outputs)

    commands: list[Command] = []
    places: dict[Label, int] = {}
    jumps: dict[int, Label] = {}
    for position, item in enumerate(items):
        if isinstance(item, Label):
            places[item] = len(commands)
        commands += [Command("release", number) for number in sorted(map(numbers.__getitem__, dead[position]))]
        if isinstance(item, RunBlock):
            commands.append(Command("run", block_numbers[item]))
        elif isinstance(item, Jump):
            jumps[len(commands)] = item.to
            condition = numbers[item.unless] if item.unless else 0
            commands.append(Command("jump_unless" if item.unless else "jump", 0, condition, item.origin))
        elif isinstance(item, Assign):
            is_moved = not item.appends and item.source not in live[position + 1]
            action = "append" if item.appends else "move" if is_moved else "copy"
            commands.append(Command(action, numbers[item.target], numbers[item.source], item.origin))
            if is_moved:
                dead[position + 1].discard(item.source)
    for position, label in jumps.items():
        commands[position] = commands[position]._replace(a=places[label])
    blocks = [BlockCode(*(tuple(map(numbers.__getitem__, side)) for side in (run.inputs, run.outputs))) for run in runs]
    return FlowCode(tuple(commands), tuple(blocks), len(numbers))


def _liveness(items: Sequence[Item], outputs: Iterable[Variable]) -> tuple[list[set[Variable]], list[set[Variable]]]:
    """Return, for the place before each item, the variables that are still needed and those that have just died."""
    labels = {item: position for position, item in enumerate(items) if isinstance(item, Label)}
    successors = [_successors(item, position, labels) for position, item in enumerate(items)]
    live: list[set[Variable]] = [*(set() for _ in items), set(outputs)]
    has_changed = True
    while has_changed:
        has_changed = False
        for position, item in reversed(list(enumerate(items))):
            after = set().union(*(live[successor] for successor in successors[position]))
            before = after.difference(_written(item)).union(_read(item))
            has_changed |= before != live[position]
            live[position] = before
    dead: list[set[Variable]] = [set() for _ in live]
    for position, item in enumerate(items):
        for successor in successors[position]:
            dead[successor] |= live[position].union(_written(item)) - live[successor]
    return live, dead


def _successors(item: Item, position: int, labels: Mapping[Label, int]) -> list[int]:
    """Return the positions to which a run may go on from an item."""
    if not isinstance(item, Jump):
        return [position + 1]
    return [position + 1, labels[item.to]] if item.unless else [labels[item.to]]


def _read(item: Item) -> list[Variable]:
    if isinstance(item, Assign):
        return [item.source, item.target] if item.appends else [item.source]
    if isinstance(item, Jump):
        return [item.unless] if item.unless else []
    return item.inputs if isinstance(item, RunBlock) else []


def _written(item: Item) -> list[Variable]:
    if isinstance(item, Assign):
        return [item.target]
    return item.outputs if isinstance(item, RunBlock) else []
