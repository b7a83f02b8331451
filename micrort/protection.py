"""Decides which files must never be written over: ONNX models, their external data, and a model's own files.

Whatever reads a file for a model calls `note_read`. `atomic.replacement`, through which every file is written, calls
`check_overwrite`.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

from micrort.errors import InputError

# How the files that micrort writes start: a .mrt file, an .npz file, a picture, a page and a trace.
OWN_FORMATS = (b"\x89MRT\r\n", b"PK\x03\x04", b"\x89PNG\r\n", b"<!doctype html", b'{"traceEvents"')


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
    if identity := _identity(path):
        for files in _recordings.get():
            files.add(SourceFile(os.path.realpath(path), identity))


def check_overwrite(path: str | os.PathLike[str]) -> None:
    """Raise an InputError if writing to `path` would destroy a protected file."""
    if os.path.isfile(path) and (what := _protected_as(Path(os.path.realpath(path)), Path(path))):
        raise InputError(f"saving to {os.fspath(path)} would overwrite {what}. Choose another name.")


def _protected_as(real: Path, given: Path) -> str | None:
    identity = _identity(real)
    sources = [source for files in _recordings.get() for source in files]
    if any(identity in (source.identity, _identity(source.path)) for source in sources):
        return "a file that the model was read from"
    with real.open("rb") as file:
        start = file.read(64)
    if not start or start.startswith(OWN_FORMATS):
        return None

    from micrort.frontend.files import data_files_of

    if _is_named_onnx(given) or data_files_of(real) is not None:
        return "an ONNX model"
    for folder in dict.fromkeys([given.parent, real.parent]):
        for model in filter(_is_named_onnx, folder.glob("*")):
            if identity in map(_identity, data_files_of(model) or ()):
                return f"the external data of {model}"
    return None


def _is_named_onnx(path: Path) -> bool:
    return path.suffix.lower() == ".onnx"


def _identity(path: str | os.PathLike[str]) -> tuple[int, ...] | None:
    """Tell a file from all others. The size and time count because a deleted file's inode is soon used again."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns
