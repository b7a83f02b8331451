"""Einsum, against NumPy's."""

import re

import numpy as np
import pytest
from builder import Net, kinds

from micrort import ModelError
from ops.situations import check_anywhere, check_refused, check_values
from ops.sizes import check_sizes, free


def by_numpy(equation):
    return lambda proto, feeds: {proto.graph.output[0].name: np.asarray(np.einsum(equation, *feeds.values()))}


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("i,i", [(3,), (3,)]),
        ("b a, a B", [(2, 3), (3, 4)]),
        ("i,j->ji", [(3,), (4,)]),
        (",ij->j", [(), (3, 4)]),
        ("iji->j", [(3, 2, 3)]),
        ("iii,ijj->ij", [(3, 3, 3), (3, 2, 2)]),
        ("...ij,...jk", [(2, 1, 3, 4), (5, 4, 2)]),
        ("i...j,j->...i", [(2, 3, 4, 5), (5,)]),
        ("ij,jk->ik", [(2, 1), (4, 3)]),
        ("ij,jk,kl,l->i", [(2, 3), (3, 4), (4, 5), (5,)]),
        ("bhqd,bkhd,bk->bqk", [(2, 3, 4, 5), (2, 6, 3, 5), (2, 6)]),
        ("ij,jk->ik", [(2, 0), (0, 3)]),
    ],
)
@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_equations(equation, shapes, dtype):
    net = Net()
    net.Einsum(*(net.input(shape, dtype) for shape in shapes), equation=equation)
    check_values(net, np.asarray(np.einsum(equation, *net.feeds.values())))


@pytest.mark.parametrize("seed", range(30))
def test_random_equations(seed):
    net = Net(seed=seed)
    sizes = dict(zip("abcde", net.rng.integers(1, 5, 5).tolist()))
    operands = ["".join(net.rng.choice(list(sizes), net.rng.integers(5))) for _ in range(net.rng.integers(1, 5))]
    letters = net.rng.permutation(sorted(set("".join(operands))))
    equation = ",".join(operands) + "->" + "".join(letters[: net.rng.integers(len(letters) + 1)])
    arrays = [np.abs(net.random([sizes[letter] for letter in own])) for own in operands]
    inputs = [array if number % 3 == 2 else net.input(np.asarray(array)) for number, array in enumerate(arrays)]
    net.Einsum(*inputs, equation=equation)
    check_values(net, np.asarray(np.einsum(equation, *arrays)))


def test_anywhere():
    check_anywhere(lambda net, x: net.Einsum(x, net.Relu(x), equation="bahw,bchw->bac"))


@pytest.mark.parametrize("equation", ["bthd,bshd->bhts", "bhs,bsd,bdd->h", "bsd,dth->bsth"])
def test_free_sizes(equation, folder):
    def build(net, *sizes):
        size_of = dict(zip("bst", sizes), h=3, d=4)
        operands = equation.partition("->")[0].split(",")
        inputs = [free(net, tuple(map(size_of.get, own)), re.sub("[hd]", ".", own)) for own in operands]
        return net.Einsum(*inputs, equation=equation)

    check_sizes(build, (2, 3, 5), (1, 5, 1), (3, 1, 2), oracle=by_numpy(equation), folder=folder)


@pytest.mark.parametrize("equation", ["bsd,dhk->bshk", "dhk,bsd->bshk"])
def test_weights_are_packed_at_load_though_sizes_are_free(equation):
    net = Net()
    x, w = free(net, (2, 3, 32), "BS"), net.weights(32, 4, 16)
    net.Einsum(*((x, w) if equation[0] == "b" else (w, x)), equation=equation)
    plan = net.check_with_ort()
    assert [kind for kind in kinds(plan) if kind != "copy"] in (["conv"], ["matmul"])


@pytest.mark.parametrize(
    ("equation", "words"),
    [
        ("ab.cd", "not an equation"),
        ("abcd->aa", '"a" twice'),
        ("abcd->e", "from no operand"),
        ("abc", "don't fit shape"),
        ("abcd,a", "2 operands"),
        ("abca", 'sizes for "a" differ'),
    ],
)
def test_refusals(equation, words):
    check_refused(lambda net, x: net.Einsum(x, equation=equation), ModelError, words)
