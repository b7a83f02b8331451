"""Writing for people: safe text, colour, messages and a progress bar."""

from __future__ import annotations

import os
import shutil
import sys
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TextIO

BOLD, RED, YELLOW = "1", "1;31", "1;33"

# Controls, format characters (which can reverse the text's direction), surrogates and line breaks.
_UNSAFE_CATEGORIES = {"Cc", "Cf", "Cs", "Zl", "Zp"}
_JOINERS = "\u200c\u200d"  # format characters too, but Persian, Indic scripts and emoji are spelled with them


def printable(text: str) -> str:
    """Spell out what a terminal would obey rather than show: names in models and files can hold anything."""
    return "".join(
        ascii(char)[1:-1] if unicodedata.category(char) in _UNSAFE_CATEGORIES and char not in _JOINERS else char
        for char in text
    )


def styled(text: str, style: str, stream: TextIO | None) -> str:
    return f"\x1b[{style}m{text}\x1b[0m" if _is_terminal(stream) and not os.environ.get("NO_COLOR") else text


def error(message: str) -> None:
    _tell(styled("error", RED, sys.stderr), message)


def note(message: str) -> None:
    _tell(styled("note", YELLOW, sys.stderr), message)


def flush() -> None:
    print(end="", flush=True)  # unlike sys.stdout.flush(), this allows for a process with no standard output


@contextmanager
def progress(done: int, total: int, stage: str = "") -> Iterator[None]:
    """Show a bar on standard error while the block runs, and wipe it so that results start on a clean line."""
    if total < 2 or not _is_terminal(sys.stderr):
        yield
        return
    count = f"{done}/{total} {stage}".rstrip()
    width = max(0, min(30, shutil.get_terminal_size().columns - len(count) - 4))
    bar = "#" * (width * done // total)
    try:
        print(f"\r[{bar:-<{width}}] {count}", end="", file=sys.stderr, flush=True)
        yield
    finally:
        print("\r\x1b[K", end="", file=sys.stderr, flush=True)


def _tell(kind: str, message: str) -> None:
    # Later lines are indented, so a name with a line break in it can't pass for a message of its own.
    text = "\n  ".join(printable(line) for line in message.split("\n"))
    wipe = "\r\x1b[K" if _is_terminal(sys.stderr) else ""  # any progress bar
    if sys.stderr:
        with suppress(OSError):  # A log that is full or closed must change neither the results nor the exit status.
            print(f"{wipe}micrort: {kind}: {text}", file=sys.stderr)


def _is_terminal(stream: TextIO | None) -> bool:
    return stream is not None and stream.isatty() and os.environ.get("TERM") != "dumb"
