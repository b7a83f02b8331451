import copy
import pickle
from dataclasses import FrozenInstanceError, asdict, dataclass, field, replace
from functools import partial

import pytest

from micrort.ir.frozen import by_keywords, frozen


@pytest.fixture(params=[frozen, partial(dataclass, frozen=True)], ids=["ours", "the library's"])
def kinds(request):
    @request.param
    class Base:
        hidden: tuple = field(default_factory=tuple, kw_only=True, repr=False)

        def __post_init__(self):
            if self.hidden is None:
                raise ValueError("checked")

    @request.param
    class Heir(Base):
        size: int
        name: str = "x"

    @dataclass(frozen=True)
    class Other(Heir):
        pass

    return Heir, Other


def test_it_behaves_as_the_librarys(kinds):
    Heir, Other = kinds
    made = Heir(1)
    assert vars(made) == {"hidden": (), "size": 1, "name": "x"}
    assert repr(made).endswith("Heir(size=1, name='x')")
    assert made == copy.copy(made) == Heir(name="x", size=1) and hash(made) == hash(Heir(1))
    assert made not in (Heir(2), Heir(1, hidden=(1,)), Other(1), 1)
    assert replace(made, name="y") == Heir(1, "y")
    for change in (partial(setattr, made, "size", 2), partial(delattr, made, "size")):
        with pytest.raises(FrozenInstanceError):
            change()
    for arguments in ((), (1, "x", ())):
        with pytest.raises(TypeError, match=r"Heir\.__init__"):
            Heir(*arguments)
    for named in ({"size": 2}, {"colour": 2}):
        with pytest.raises(TypeError, match=r"Heir\.__init__"):
            Heir(1, **named)
    assert Heir.__match_args__ == ("size", "name") and asdict(made) == vars(made)
    with pytest.raises(ValueError, match="checked"):
        Heir(1, hidden=None)


@frozen
class Point:
    x: int = 0


def test_it_pickles():
    assert pickle.loads(pickle.dumps(Point(3))) == Point(3) != Point()


def test_by_keywords():
    @by_keywords
    class Base:
        method: str = ""

    @by_keywords
    class Heir(Base):
        size: int

    heir = Heir(size=2)
    heir.method = "copy"
    assert repr(replace(heir, size=3)).endswith("Heir(method='copy', size=3)") and heir != replace(heir)
    with pytest.raises(TypeError, match="positional"):
        Heir("copy", size=2)
