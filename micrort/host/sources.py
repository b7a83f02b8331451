"""Remembers which files a model was read from, so that nothing is ever saved over them."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Iterator
from contextvars import ContextVar

from micrort.host.tuples import NamedTuple


class SourceFile(NamedTuple):
    """A file that a model was read from."""

    path: str  # absolute, with its links followed
    identity: tuple[int, ...]  # which finds it under any other name, also once it has been moved


_recordings: ContextVar[tuple[set[SourceFile], ...]] = ContextVar("recordings", default=())


@contextlib.contextmanager
def recording(known: Iterable[SourceFile] = ()) -> Iterator[set[SourceFile]]:
    """Collect the files that are read inside the block. Until it ends, they and the `known` ones are protected."""
    files = set(known)
    token = _recordings.set((*_recordings.get(), files))
    try:
        yield files
    finally:
        _recordings.reset(token)


def note_read(path: str | os.PathLike[str]) -> None:
    """Add a file to every recording that is under way."""
    if identity := identity_of(path):
        for files in _recordings.get():
            files.add(SourceFile(os.path.realpath(path), identity))


def identity_of(path: str | os.PathLike[str]) -> tuple[int, ...] | None:
    """Tell a file from all others. The size and time count because a deleted file's inode is soon used again."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


def is_source(path: str | os.PathLike[str]) -> bool:
    """Tell whether a file is among those of the recordings that are under way, by any name."""
    identity = identity_of(path)
    return any(identity in (file.identity, identity_of(file.path)) for files in _recordings.get() for file in files)
