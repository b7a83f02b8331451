"""Our named tuples, beside the library's."""

from __future__ import annotations

import pickle
import typing

import pytest

from micrort.host.tuples import NamedTuple


class Ours(NamedTuple):
    a: int
    b: int = 2
    c: str = "c"

    def total(self):
        return self.a + self.b


class Theirs(typing.NamedTuple):
    a: int
    b: int = 2
    c: str = "c"


@pytest.mark.parametrize(
    ("values", "named"), [((1,), {}), ((1, 5, "x"), {}), ((), {"c": "x", "a": 0}), ((1,), {"b": 3})]
)
def test_they_agree(values, named):
    ours, theirs = Ours(*values, **named), Theirs(*values, **named)
    assert (ours, hash(ours), ours._asdict()) == (theirs, hash(theirs), theirs._asdict())
    assert (ours.c, ours.total(), ours._replace(b=7)) == (theirs.c, theirs.a + theirs.b, theirs._replace(b=7))
    assert repr(ours) == repr(theirs).replace("Theirs", "Ours")
    copy = pickle.loads(pickle.dumps(ours))
    assert type(copy) is Ours and copy == ours


@pytest.mark.parametrize("kind", [Ours, Theirs])
@pytest.mark.parametrize(("values", "named"), [((), {}), ((1, 2, 3, 4), {}), ((1,), {"a": 1}), ((1,), {"d": 1})])
def test_wrong_arguments(kind, values, named):
    with pytest.raises(TypeError):
        kind(*values, **named)


def test_nothing_can_be_changed_or_added():
    for name in ("a", "other"):
        with pytest.raises(AttributeError):
            setattr(Ours(1), name, 0)
    with pytest.raises(TypeError, match="no field d"):
        Ours(1)._replace(d=1)
