"""Keeps Python's cycle collector out of a compilation.

Importing and compiling make many objects, of which hardly any are garbage in a cycle. Searching them again and again
would take a tenth of a load, and more in a program that holds many objects of its own.
"""

from __future__ import annotations

import contextlib
import gc
import os
import sys
from collections.abc import Iterator

_is_paused = False


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Put collections off until the end. A collector that is off already is left to whoever turned it off."""
    global _is_paused
    if not gc.isenabled():
        yield
        return
    module_count = len(sys.modules)
    try:
        _is_paused = True
        gc.disable()
        yield
    finally:
        if len(sys.modules) > module_count:
            _age()
        _resume()


def _age() -> None:
    """Move all objects to the oldest generation, as suits those of modules, unless the program has frozen some."""
    if not gc.get_freeze_count():
        gc.freeze()
        gc.unfreeze()


def _resume() -> None:
    global _is_paused
    if _is_paused:
        _is_paused = False
        gc.enable()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_resume)  # The thread that paused it may not exist in the child.
