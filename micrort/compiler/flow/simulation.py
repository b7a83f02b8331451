"""Finds the templates that a saved flow needs, by running it on shapes alone.

Many runs go through the commands together. Each knows the shapes of its variables, and draws at random whatever data
decides a size. They take both ways at every branch. A block is traced for the first run that none of its traces
accounts for, and a run that it refuses ends there. So a block meets only shapes that fit together as they
really can.
"""

from __future__ import annotations

import math
import random
from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from micrort.compiler.attempts import Attempt, Attempts, cannot_save, takes_no_sizes
from micrort.compiler.block import Block, Traced
from micrort.compiler.candidates import LARGE_SIZES, MAX_COMMON_SIZE, ORDINARY_SIZES, Candidates
from micrort.compiler.plan.program import words_of
from micrort.errors import Problem
from micrort.host.tuples import NamedTuple
from micrort.ir.dim import DeclaredShape, Shape
from micrort.ir.dtypes import INT32, INT64, Array
from micrort.ir.limits import MAX_SHAPE_INPUT_SIZE
from micrort.runtime.flow_code import BlockCode, Command, FlowCode
from micrort.runtime.templates import Template

MAX_ROUNDS = 8  # each from the neighbours of the input sizes that went furthest
MAX_TURNS = 40  # of a loop
FULL_TURNS = 2  # after which only a few runs go round again
FEW_RUNS = 64
MAX_RUNS, MIN_RUNS, MAX_COMMANDS_RUN = 3000, 200, 60_000
MAX_TOO_LARGE = 4  # traces of a block that fail for their size, after which no larger sizes are traced
INPUT_SIZES = [*ORDINARY_SIZES, *range(1, 41), *range(41, MAX_COMMON_SIZE, 83), *LARGE_SIZES[::7], 0]


class FakeTensor(NamedTuple):
    """What a simulated run knows of a tensor."""

    shape: Shape
    elements: tuple[int, ...] | None = None  # once they have been drawn


class Run(NamedTuple):
    sizes: tuple[int, ...]  # of the model's free axes
    variables: dict[int, FakeTensor]


class Simulation:
    def __init__(self, code: FlowCode, blocks: Sequence[Block], declared: Mapping[str, DeclaredShape]) -> None:
        self._code, self._declared = code, declared
        self._attempts = list(map(Attempts, blocks))
        self._random = random.Random(0)
        self._max_runs = max(MIN_RUNS, min(MAX_RUNS, MAX_COMMANDS_RUN // (len(code.commands) or 1)))
        self._named_sizes: set[int] = set()  # by the guards
        if problems := [problem for block in blocks for problem in _unsaveable(block)]:
            raise cannot_save(*problems)

    def run(self) -> tuple[tuple[Template, ...], ...]:
        """Return the templates of each block, or refuse a model that would need too many."""
        candidates = Candidates(self._declared, INPUT_SIZES)
        seeds: list[tuple[int, ...]] = []
        has_finished = False
        for _ in range(MAX_ROUNDS):
            known = sum(len(attempts.kept) for attempts in self._attempts)
            furthest, finishes = self._simulate([self._start(candidates, row) for row in candidates.pop_all()])
            is_settled = has_finished and known == sum(len(attempts.kept) for attempts in self._attempts)
            has_finished |= finishes
            if is_settled or not furthest:
                break
            unseen = sorted({run.sizes for run in furthest}.difference(seeds), key=_oddness)
            seeds.append(unseen[0] if unseen else seeds[0])
            candidates.add_neighbours(list(seeds[-1]), [], sorted(self._named_sizes))
        if not has_finished:
            raise takes_no_sizes()
        return tuple(tuple(attempts.templates) for attempts in self._attempts)

    def typical_bytes(self) -> int:
        """Return the memory that ordinary data takes: the largest block's, and twice all that blocks give."""
        firsts = [attempts.traced[0] for attempts in self._attempts if attempts.traced]
        return max((own.work_bytes for own in firsts), default=0) + 2 * sum(own.output_bytes for own in firsts)

    @staticmethod
    def _start(candidates: Candidates, row: Sequence[int]) -> Run:
        return Run(tuple(row), dict(enumerate(map(FakeTensor, candidates.shapes(row).values()))))

    def _simulate(self, runs: list[Run]) -> tuple[list[Run], bool]:
        """Return the runs that came furthest, and whether that was the end."""
        commands = self._code.commands
        waiting: dict[int, list[Run]] = defaultdict(list, {0: runs})
        turns = Counter[int]()
        furthest, last = runs, 0
        while waiting:
            position = min(waiting)
            runs = waiting.pop(position)
            if position >= last:
                furthest, last = runs, position
            if position == len(commands):
                continue
            command, following = commands[position], [position + 1]
            if command.action == "run":
                runs = self._run_block(self._attempts[command.a], self._code.blocks[command.a], runs)
            elif command.action == "jump_unless":
                following.append(command.a)
            elif command.action == "jump":
                following = [command.a]
                turns[position] += command.a < position
                runs = self._going_round(runs, turns[position])
            else:
                runs = [done for run in runs if (done := _obeyed(command, run))]
            for successor in following if runs else ():
                waiting[successor] += runs
        return furthest, last == len(commands)

    def _going_round(self, runs: list[Run], turns: int) -> list[Run]:
        """Return the runs that take another turn of a loop."""
        if turns < FULL_TURNS:
            return runs
        return self._sample(runs, FEW_RUNS) if turns < MAX_TURNS else []

    def _sample(self, runs: list[Run], most: int) -> list[Run]:
        """Return distinct runs. If there are too many, half are the smallest, which alone reach the end of a loop."""
        runs = list({(run.sizes, frozenset(run.variables.items())): run for run in runs}.values())
        if len(runs) <= most:
            return runs
        runs.sort(key=lambda run: sum(run.sizes))
        return runs[: most // 2] + self._random.sample(runs[most // 2 :], most - most // 2)

    def _run_block(self, attempts: Attempts, code: BlockCode, runs: list[Run]) -> list[Run]:
        block = attempts.block
        variables = dict(zip(block.input_shapes, code.inputs))
        shape_inputs = {variables[name]: block.graph.inputs[name].dtype for name in block.shape_inputs}
        runs = self._sample(runs, self._max_runs)
        if shape_inputs and runs:
            repeated = runs * (self._max_runs // len(runs))
            named = sorted(self._named_sizes) or [1]
            runs = [drawn for run in repeated if (drawn := self._with_elements(run, code, shape_inputs, named))]
        alike: dict[Any, dict[tuple[FakeTensor, ...], list[Run]]] = defaultdict(lambda: defaultdict(list))
        for run in runs:
            inputs = _block_inputs(run, code, shape_inputs)
            kind = tuple([len(x.shape) if x.elements is None else x.shape for x in inputs])
            alike[kind][inputs].append(run)
        results = []
        for cases in alike.values():
            for inputs, tensors in self._outputs(attempts, sorted(cases, key=lambda own: _oddness(_numbers(own)))):
                outputs = dict(zip(code.outputs, tensors))
                results += [Run(run.sizes, run.variables | outputs) for run in cases[inputs]]
        return results

    def _with_elements(
        self, run: Run, code: BlockCode, shape_inputs: Mapping[int, Any], named: list[int]
    ) -> Run | None:
        """Draw the elements that a block needs, unless an earlier one has."""
        at_hand = [size for own in code.inputs for size in run.variables[own].shape] or [1]
        variables = dict(run.variables)
        for own, dtype in shape_inputs.items():
            shape, elements = variables[own]
            if (count := math.prod(shape)) > MAX_SHAPE_INPUT_SIZE:
                return None
            if elements is None and self._random.random() < 1 / 100:
                variables[own] = FakeTensor(shape, (int(np.iinfo(dtype).max),) * count)  # as a slice's "to the end" is
            elif elements is None:
                variables[own] = FakeTensor(shape, tuple(self._draw(at_hand, named) for _ in range(count)))
        return Run(run.sizes, variables)

    def _draw(self, at_hand: Sequence[int], named: Sequence[int]) -> int:
        draw = self._random
        known = draw.choice(at_hand)
        in_a_guard = draw.choice(named)
        choices = 0, 1, 2, -1, known, known, draw.randint(0, known), draw.randint(0, known), in_a_guard
        return draw.choice([*choices, draw.randint(-4, 20), draw.randint(0, MAX_COMMON_SIZE - 1)])

    def _outputs(
        self, attempts: Attempts, cases: list[tuple[FakeTensor, ...]]
    ) -> Iterator[tuple[tuple[FakeTensor, ...], Sequence[FakeTensor]]]:
        """Yield each case that the block takes, with its outputs. The cases have the same ranks."""
        table = _Table(attempts.block, cases)
        is_open = np.ones(len(cases), bool)
        unused, too_large = list(attempts.kept), 0
        while is_open.any() and too_large < MAX_TOO_LARGE:
            if not unused:
                if attempts.are_too_many:
                    raise attempts.refusal()
                unused = attempts.add(*table.example(first := int(is_open.argmax())))
                self._named_sizes.update(size for attempt in unused for size in attempt.named_sizes())
                if not unused[0].is_telling:
                    is_open[first], too_large = False, too_large + 1
            if (attempt := unused.pop(0)).is_telling and table.has_ranks_of(attempt):
                rows, outputs = table.evaluate(attempt, np.flatnonzero(is_open))
                if isinstance(attempt.outcome, Traced):
                    yield from ((cases[row], [own[place] for own in outputs]) for place, row in enumerate(rows))
                is_open[rows] = False


class _Table:
    """Cases of a block's inputs, with a column for each size and each word."""

    def __init__(self, block: Block, cases: Sequence[tuple[FakeTensor, ...]]) -> None:
        self._names, self._cases = list(block.input_shapes), cases
        columns = dict(zip(self._names, zip(*cases)))
        self._shapes = [np.array([x.shape for x in own], np.float64).T for own in columns.values()]
        self._elements = {
            name: np.array([x.elements for x in columns[name]], block.graph.inputs[name].dtype)
            for name in block.shape_inputs
        }
        self._words = {self._names.index(name): words_of(own).T for name, own in self._elements.items()}

    def example(self, row: int) -> tuple[dict[str, Shape], dict[str, Array]]:
        shapes = {name: x.shape for name, x in zip(self._names, self._cases[row])}
        return shapes, {name: own[row].reshape(shapes[name]) for name, own in self._elements.items()}

    def has_ranks_of(self, attempt: Attempt) -> bool:
        own, traced = self.example(0)[0], attempt.inputs.shapes
        return all(
            own[name] == traced[name] if name in self._elements else len(own[name]) == len(traced[name]) for name in own
        )

    def evaluate(self, attempt: Attempt, rows: Array) -> tuple[list[int], list[list[FakeTensor]]]:
        """Return those of these cases that pass an attempt's guards, and each output in each of them."""
        shapes = attempt.outcome.output_shapes if isinstance(attempt.outcome, Traced) else []
        wanted = [tuple(map(attempt.guards.register, shape)) for shape in shapes]
        words = {number: own[:, rows] for number, own in self._words.items()}
        passed, registers = attempt.guards.run([own[:, rows] for own in self._shapes], words)
        passed = np.broadcast_to(passed, len(rows))

        @cache
        def tensors(numbers: tuple[int, ...]) -> list[FakeTensor]:
            columns = (np.broadcast_to(registers[number], len(rows))[passed].astype(np.int64) for number in numbers)
            return list(map(FakeTensor, zip(*map(np.ndarray.tolist, columns)))) or [FakeTensor(())] * int(passed.sum())

        return rows[passed].tolist(), list(map(tensors, wanted))


def _block_inputs(run: Run, code: BlockCode, shape_inputs: Container[int]) -> tuple[FakeTensor, ...]:
    """Return what a block sees of a run: the shapes of its inputs, and the elements of its shape inputs alone."""
    inputs = []
    for variable in code.inputs:
        x = run.variables[variable]
        inputs.append(x if x.elements is None or variable in shape_inputs else FakeTensor(x.shape))
    return tuple(inputs)


def _obeyed(command: Command, run: Run) -> Run | None:
    """Do a command on variables. Return None if it fails."""
    variables = dict(run.variables)
    if command.action == "release":
        variables.pop(command.a, None)
    elif command.action == "append":
        (length, *stacked), item = variables[command.a].shape, variables[command.b].shape
        if length and tuple(stacked) != item:
            return None
        variables[command.a] = FakeTensor((length + 1, *item))
    else:
        variables[command.a] = variables.pop(command.b) if command.action == "move" else variables[command.b]
    return Run(run.sizes, variables)


def _numbers(inputs: Sequence[FakeTensor]) -> list[int]:
    return [number for x in inputs for number in (x.shape if x.elements is None else x.elements)]


def _oddness(sizes: Sequence[int]) -> tuple[int, ...]:
    """Order sizes so that ordinary ones come first, for which the quickest template is made, and huge ones last."""
    largest = max(sizes, default=0)
    degenerate = sum(size <= 0 for size in sizes)
    return largest >= MAX_COMMON_SIZE, degenerate, -len(set(sizes) - {1}), abs(largest - ORDINARY_SIZES[0])


def _unsaveable(block: Block) -> Iterator[Problem]:
    for name, node in block.shape_inputs.items():
        if (dtype := block.graph.inputs[name].dtype) not in (INT32, INT64):
            remedy = "fix the input that it comes from with constants=… (--constant)"
            yield Problem(f'"{name}" is {dtype}, and needs a plan for each value; {remedy}', node)
