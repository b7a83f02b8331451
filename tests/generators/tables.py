"""Nests branches, loops and selections that the data itself decides.

Every tensor is a table of three columns with any number of rows. It holds small whole numbers, so no sum rounds, and
all runtimes take the same ways.
"""

import random
from itertools import count

import numpy as np
from frontend.graphs import parse

MAX_DEPTH = 2
CONSTANTS = """float zero = {0}, float low = {-4}, float high = {4}, int64 first = {0}, int64 four = {4},
    int64[1] rows = {0}, int64[1] columns = {1}, int64[1] one = {1}, int64[1] five = {5}, int64[1] twelve = {12},
    float[1, 3] row = {1, -2, 3}, float[3, 3] w = {1, 0, -1, 1, 1, 0, 0, -1, 1}"""


class Scope:
    """The nodes of a graph or a body, with the tables that they can read."""

    def __init__(self, dice, numbers, tables, depth=0):
        self.dice, self.numbers, self.tables, self.depth, self.lines = dice, numbers, list(tables), depth, []

    def name(self):
        return f"v{next(self.numbers)}"

    def node(self, call):
        self.lines.append(f"{(name := self.name())} = {call}")
        return name

    def table(self):
        return self.tables[-1] if self.dice.random() < 0.5 else self.dice.choice(self.tables)

    def fill(self, most):
        plain = [self.mapped, self.product, self.offset, self.compressed, self.joined, self.head, self.best]
        plain += [self.distinct, self.repeated]
        nested = [self.branch, self.branch, self.loop, self.loop, self.scan] * (self.depth < MAX_DEPTH)
        for _ in range(self.dice.randint(0, most)):
            self.tables.append(self.dice.choice(plain + nested)(self.table()))
        return self

    def body(self, *tables):
        return Scope(self.dice, self.numbers, [*self.tables, *tables], self.depth + 1).fill(3)

    def text(self, inputs, outputs):
        """Write it as a graph. Its outputs are (type, value), and are copied, since some may be outer values."""
        named = [f"{kind} {self.node(f'Identity({value})')}" for kind, value in outputs]
        return f"{self.name()} ({', '.join(inputs)}) => ({', '.join(named)}) {{ {' '.join(self.lines)} }}"

    def clipped(self, call):
        return self.node(f"Clip({self.node(call)}, low, high)")

    def sums(self, x):
        return self.clipped(f"ReduceSum({self.node(f'Concat <axis = 0> ({x}, row)')}, rows)")

    def number(self):
        """Make a scalar from 0 to 3, by the data of a table or by its length."""
        if self.dice.random() < 0.3:
            return self.node(f"Mod({self.node(f'Size({self.table()})')}, four)")
        total = self.node(f"ReduceSum <keepdims = 0> ({self.sums(self.table())})")
        return self.node(f"Mod({self.node(f'Cast <to = 7> ({total})')}, four)")

    def flag(self):
        return self.node(f"Greater({self.number()}, first)")

    def mapped(self, x):
        return self.node(f"{self.dice.choice(['Neg', 'Abs', 'Relu', 'Identity'])}({x})")

    def product(self, x):
        return self.clipped(f"MatMul({x}, w)")

    def offset(self, x):
        return self.clipped(f"Sub({x}, {self.sums(self.table())})")

    def compressed(self, x):
        flags = self.node(f"Greater({self.node(f'Gather <axis = 1> ({x}, first)')}, zero)")
        return self.node(f"Compress <axis = 0> ({x}, {flags})")

    def joined(self, x):
        return self.node(f"Slice({self.node(f'Concat <axis = 0> ({x}, {self.table()})')}, rows, twelve, rows)")

    def head(self, x):
        return self.node(f"Slice({x}, {self.node(f'Unsqueeze({self.number()}, rows)')}, five, rows)")

    def best(self, x):
        longer = self.node(f"Concat <axis = 0> ({x}, row, row, row)")
        k, values = self.node(f"Unsqueeze({self.number()}, rows)"), self.name()
        self.lines.append(f"{values}, {self.name()} = TopK <axis = 0> ({longer}, {k})")
        return values

    def distinct(self, x):
        return self.node(f"Unique <axis = 0> ({self.node(f'Concat <axis = 0> (row, {x})')})")

    def repeated(self, x):
        shape = self.node(f"Concat <axis = 0> ({self.node(f'Unsqueeze({self.number()}, rows)')}, one)")
        return self.node(f"Tile({self.sums(x)}, {shape})")

    def branch(self, x):
        then, otherwise = (own.text([], [("float[?, 3]", own.table())]) for own in (self.body(x), self.body()))
        return self.node(f"If({self.flag()}) <then_branch = {then}, else_branch = {otherwise}>")

    def loop(self, x):
        trips, going = self.dice.choice([self.number(), "four", "twelve"]), self.dice.choice(["", self.flag()])
        number, condition, carried, last, stack = (self.name() for _ in range(5))
        body = self.body(carried)
        goes_on = body.flag() if self.dice.random() < 0.4 else condition
        item = body.node(f"Squeeze({body.sums(body.table())}, rows)")
        inputs = [f"int64 {number}", f"bool {condition}", f"float[?, 3] {carried}"]
        text = body.text(inputs, [("bool", goes_on), ("float[?, 3]", body.table()), ("float[3]", item)])
        self.lines.append(f"{last}, {stack} = Loop({trips}, {going}, {x}) <body = {text}>")
        return self.dice.choice([last, last, stack])

    def scan(self, x):
        state, item, last, stack = (self.name() for _ in range(4))
        body = self.body(state)
        total = body.clipped(f"Add({body.sums(body.table())}, {item})")
        outputs = [("float[1, 3]", total), ("float[3]", body.node(f"Squeeze({total}, rows)"))]
        text = body.text([f"float[1, 3] {state}", f"float[3] {item}"], outputs)
        scanned = self.node(f"Concat <axis = 0> ({x}, row)")  # ONNX Runtime can't scan nothing.
        ways = f"scan_input_directions = [{self.dice.randint(0, 1)}], num_scan_inputs = 1"
        self.lines.append(f"{last}, {stack} = Scan(row, {scanned}) <{ways}, body = {text}>")
        return self.dice.choice([last, stack])


def text_of(seed):
    dice = random.Random(seed)
    scope = Scope(dice, count(), ["x"]).fill(5)
    scope.tables.append(dice.choice([scope.branch, scope.loop, scope.scan])(scope.table()))
    outputs = [("float[?, 3]", table) for table in dict.fromkeys([scope.tables[-1], scope.table()])]
    text = scope.text([f"float[{dice.choice(['N', 'N', 5])}, 3] x"], outputs)
    return text.replace(" {", f" <{CONSTANTS}> {{", 1)


class TableGraph:
    def __init__(self, seed):
        self.proto, rng = parse(text_of(seed)), np.random.default_rng(seed)
        is_free = self.proto.graph.input[0].type.tensor_type.shape.dim[0].dim_param
        lengths = (5, 1, 9, 0, 2) if is_free else (5,) * 5
        self.all_feeds = [{"x": rng.integers(-3, 4, (length, 3)).astype(np.float32)} for length in lengths]
