"""The readers, a module for each family. They map a node's attributes and inputs to operators, and end its opset.

Importing a family registers its readers. Families are imported only until a node's reader is found, the usual first.
"""

from __future__ import annotations

from collections.abc import Iterator
from importlib import import_module

from micrort.frontend.reader import READERS, Reader

USUAL_FAMILIES = (
    *("products", "arithmetic", "shapes", "pooling", "constants", "movement", "indexing", "normalization"),
    *("reductions", "sampling", "quantization", "control", "recurrent"),
)


def find_reader(domain: str, operator: str) -> Reader | None:
    key = domain, operator
    if key not in READERS:
        for family in _families():
            import_module(f"{__name__}.{family}")
            if key in READERS:
                break
    return READERS.get(key)


def all_readers() -> dict[tuple[str, str], Reader]:
    """Return every reader, by its domain and operator."""
    for family in _families():
        import_module(f"{__name__}.{family}")
    return READERS


def _families() -> Iterator[str]:
    yield from USUAL_FAMILIES
    import pkgutil

    yield from (module.name for module in pkgutil.iter_modules(__path__))
