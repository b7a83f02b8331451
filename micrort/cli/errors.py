"""How a command fails: its exceptions and its exit statuses."""

from __future__ import annotations

import json
from enum import IntEnum
from pathlib import Path

from micrort import MicrortError
from micrort.cli.output import terminal
from micrort.host import interrupts


class Status(IntEnum):
    OK = 0
    CHECK_FAILED = 1
    ERROR = 2
    # What a shell reports for a program that SIGINT or SIGPIPE ended.
    INTERRUPTED = interrupts.INTERRUPTED
    PIPE_CLOSED = 141


class CommandError(Exception):
    """The command can't go on: it would fail in the same way for every input."""


class BadFileError(CommandError):
    """One input file is at fault, and the others may be fine. Whoever reports it names the file."""


# What may end the run on one file, and leave the next to succeed.
FILE_ERRORS = (BadFileError, MicrortError, MemoryError)


def explain(error: BaseException) -> str:
    """Return the message for an expected failure, without Python's decoration."""
    if isinstance(error, MemoryError):
        return "out of memory"
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error)


def report_bad_file(file: Path, error: BaseException, as_json: bool) -> None:
    """Say why one file failed, on standard error and, with --json, in the place of its result."""
    terminal.error(f"{file}: {explain(error)}")
    if as_json:
        print(json.dumps({"input": str(file), "error": explain(error)}))
