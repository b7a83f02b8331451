"""Makes Ctrl-C end the command line quietly, from the first line of micrort that it runs.

Both `micrort` and `python -m micrort` import the package, and NumPy with it, before anything of the command's own. So
the package imports this module first. In any other program, importing it changes nothing.
"""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Callable

INTERRUPTED = 130  # what a shell reports for a program that SIGINT ended


def run_interruptibly(command: Callable[[], int]) -> int:
    """Run a command in which Ctrl-C raises KeyboardInterrupt, so that it can remove what it has half written."""
    if signal.getsignal(signal.SIGINT) is not _exit_at_once:
        return command()
    pressed = False

    def interrupt(*_: object) -> None:
        nonlocal pressed
        pressed = True
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)
    try:
        return command()
    except Exception:
        if pressed:  # An import that is interrupted may fail with an error of another kind.
            raise KeyboardInterrupt from None
        raise
    finally:
        signal.signal(signal.SIGINT, _exit_at_once)


def _exit_at_once(*_: object) -> None:
    os._exit(INTERRUPTED)


def _is_the_command_line() -> bool:
    program = sys.argv[0] if sys.argv else ""
    if program == "-m":  # as it is while Python imports the package of the module that it was asked to run
        name = sys.orig_argv[-len(sys.argv) :][0]
        return (name.partition("m")[2] if name.startswith("-") else name) == "micrort"  # It may be joined to -m.
    return os.path.basename(program) == "micrort"


def _quieten() -> None:
    report_uncaught, report_ignored = sys.excepthook, sys.unraisablehook
    sys.excepthook = lambda kind, *rest: (_exit_at_once if kind is KeyboardInterrupt else report_uncaught)(kind, *rest)
    # Python prints an exception in a finalizer, of which every import runs one, and then goes on.
    sys.unraisablehook = lambda it: (_exit_at_once if it.exc_type is KeyboardInterrupt else report_ignored)(it)
    signal.signal(signal.SIGINT, _exit_at_once)


if _is_the_command_line() and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
    _quieten()
