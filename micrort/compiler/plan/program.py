"""Translates expressions of sizes into a template's program. `engine/core/templates.pxi` defines the operations."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from micrort.compiler.symbols import SymbolicInputs
from micrort.engine import MAX_REGISTER, SIZE_OPERATORS
from micrort.ir.dim import Undecided, is_symbolic
from micrort.ir.dtypes import Array
from micrort.ir.expr import Atom, Dim, Expr, Monomial
from micrort.ir.trace import MAX_SYMBOL, Relation, Trace, format_guard, format_size

Operation = tuple[int, int, int]  # the operator, and its two arguments

WORD_BYTES = 4
MAX_REASON = 200  # characters of what a failed guard says
OPERATOR_NAMES = {number: name for name, number in SIZE_OPERATORS.items()}
RELATIONS = {"zero": np.equal, "nonzero": np.not_equal, "nonnegative": np.greater_equal}
ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "add": np.add,
    "mul": np.multiply,
    "floor_div": lambda a, b: a // np.maximum(b, 1),  # An earlier guard fails where it is less.
    "min": np.minimum,
    "max": np.maximum,
}


class SizeProgram:
    """Each operation is there once, and its number is that of the register that holds its result."""

    def __init__(self, trace: Trace, inputs: SymbolicInputs) -> None:
        self.operations: dict[Operation, int] = {}
        self.texts = bytearray()
        self._trace, self._inputs = trace, inputs
        numbers = {name: number for number, name in enumerate(inputs.shapes)}
        self._symbols = {symbol: ("input", numbers[name], axis) for symbol, (name, axis) in inputs.axes.items()}
        for symbol, (name, index) in inputs.indices.items():
            self._symbols[symbol] = "word", numbers[name], index * inputs.itemsizes[name] // WORD_BYTES
        self._registers: dict[Expr, int] = {}
        self._atoms: dict[int, int] = {}
        self.constant(0)  # so that a register that is left blank reads as zero

    def register(self, size: Dim) -> int:
        """Return the register that holds a size, wherever the guards have passed."""
        return self.evaluate(size) if isinstance(size, Expr) and is_symbolic(size) else self.constant(int(size))

    def evaluate(self, size: Dim) -> int:
        """Return the register that holds a size as its formula gives it, even if a guard has fixed its value."""
        if not isinstance(size, Expr):
            return self.constant(size)
        if size not in self._registers:
            terms = [self._term(monomial, coefficient) for monomial, coefficient in sorted(size.terms.items())]
            self._registers[size] = reduce(partial(self.apply, "add"), terms)
        return self._registers[size]

    def constant(self, number: int) -> int:
        if abs(number) > MAX_REGISTER:
            raise Undecided
        return self.apply("constant", 0, number)

    def apply(self, operator: str, a: int, b: int) -> int:
        return self.operations.setdefault((SIZE_OPERATORS[operator], a, b), len(self.operations))

    def add_guards(self) -> None:
        """Check first that each axis is what the trace took it for, and then all that the nodes have needed."""
        measured = set(self._inputs.axes.values())
        for number, (name, shape) in enumerate(self._inputs.shapes.items()):
            for axis, size in enumerate(shape):
                given, label = self.apply("input", number, axis), f'axis {axis} of "{name}"'
                if (name, axis) in measured:
                    least = self.constant(0 if (name, axis) in self._inputs.may_be_empty else 1)
                    self._guard(self._difference(given, least), "nonnegative", f"{label} is empty")
                    self._guard(
                        self._difference(self.constant(MAX_SYMBOL), given), "nonnegative", f"{label} is too long"
                    )
                else:
                    reason = f"{label} must be {format_size(size)}"
                    self._guard(self._difference(given, self.evaluate(size)), "zero", reason)
            if name in self._inputs.elements:
                self._guard_elements(number, name)
        for guard in self._trace.guards:
            reason = f"{guard.node or 'the plan'} needs {format_guard(guard)}"
            self._guard(self.evaluate(guard.size), guard.relation, reason)

    def _guard_elements(self, number: int, name: str) -> None:
        """Check that each element of an input is the number that it was or, if it has a symbol, fits in a word."""
        elements, itemsize = self._inputs.elements[name].ravel(), self._inputs.itemsizes[name]
        count = max(itemsize // WORD_BYTES, 1)
        for index, element in enumerate(elements):
            words = [self.apply("word", number, index * count + part) for part in range(count)]
            if isinstance(element, Expr):
                wanted = [words[0], self.apply("floor_div", words[0], self.constant(2 ** (8 * WORD_BYTES)))]
            else:
                exact = elements[index : index + 1] if elements.dtype != object else np.array([element], f"i{itemsize}")
                wanted = list(map(self.constant, words_of(exact).tolist()))
            for word, expected in zip(words, wanted):
                if word != expected:
                    self._guard(self._difference(word, expected), "zero", f'"{name}" holds a number that has no plan')

    def passes(self, shapes: Sequence[Sequence[Any]]) -> Array:
        return self.run(shapes, {})[0]

    def run(self, shapes: Sequence[Any], words: Mapping[int, Array]) -> tuple[Array, list[Any]]:
        """Run for many inputs at once, each size or word an array. Return which pass the guards, and the registers."""
        registers: list[Any] = []
        passed = np.array(True)
        for number, a, b in self.operations:
            operator = OPERATOR_NAMES[number]
            if operator in RELATIONS:
                passed = passed & RELATIONS[operator](registers[a], 0)
                registers.append(0)
            elif operator in ARITHMETIC:
                registers.append(ARITHMETIC[operator](registers[a], registers[b]))
            else:
                given = b if operator == "constant" else shapes[a][b] if operator == "input" else words[a][b]
                registers.append(np.asarray(given, np.float64))
        return passed, registers

    def _guard(self, register: int, relation: Relation, reason: str) -> None:
        self.apply(relation, register, len(self.texts))
        self.texts += reason[:MAX_REASON].replace("\0", " ").encode(errors="replace") + b"\0"

    def _difference(self, a: int, b: int) -> int:
        return self.apply("add", a, self.apply("mul", b, self.constant(-1)))

    def _term(self, monomial: Monomial, coefficient: int) -> int:
        factors = [self._atom(number) for number in monomial]
        if coefficient != 1 or not factors:
            factors.append(self.constant(coefficient))
        return reduce(partial(self.apply, "mul"), factors)

    def _atom(self, wanted: int) -> int:
        """Return an atom's register. They nest as deeply as a network does, so this keeps a stack of its own."""
        stack = [wanted]
        while stack:
            atom = self._trace.atoms[stack[-1]]
            if stack[-1] in self._atoms:
                stack.pop()
            elif missing := [number for number in _atoms_in(atom) if number not in self._atoms]:
                stack += missing
            elif atom.operation == "symbol":
                self._atoms[stack.pop()] = self.apply(*self._symbols[atom.name])
            else:
                arguments = map(self.evaluate, atom.arguments)
                self._atoms[stack.pop()] = reduce(partial(self.apply, atom.operation), arguments)
        return self._atoms[wanted]


def guard_program(trace: Trace, inputs: SymbolicInputs) -> SizeProgram:
    program = SizeProgram(trace, inputs)
    program.add_guards()
    return program


def words_of(elements: Array) -> Array:
    """View elements as the engine's words, along the last axis."""
    return elements.view(f"i{min(elements.itemsize, WORD_BYTES)}")


def _atoms_in(atom: Atom) -> list[int]:
    exprs = [size for size in atom.arguments if isinstance(size, Expr)]
    return [number for expr in exprs for monomial in expr.terms for number in monomial]
