"""How a command fails: its exceptions and its exit statuses."""

from __future__ import annotations

from enum import IntEnum


class Status(IntEnum):
    OK = 0
    CHECK_FAILED = 1
    ERROR = 2
    # What a shell reports for a program that SIGINT or SIGPIPE ended.
    INTERRUPTED = 130
    PIPE_CLOSED = 141


class CommandError(Exception):
    """The command can't go on: it would fail in the same way for every input."""


class BadFileError(CommandError):
    """One input file is at fault, and the others may be fine. Whoever reports it names the file."""


def explain(error: BaseException) -> str:
    """The message for an expected failure, without Python's decoration."""
    if isinstance(error, MemoryError):
        return "out of memory"
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error)
