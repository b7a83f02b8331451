"""The `micrort` command: choosing a subcommand, and turning every way it can end into an exit status.

A subcommand is a module of `commands` that is listed in `COMMANDS`. Its `add_parser(commands)` declares
its arguments and sets `run`, a function from the parsed arguments to a `Status`.
"""

from __future__ import annotations

import argparse
import io
import os
import sys
from collections.abc import Sequence

import micrort
from micrort import engine
from micrort.cli.commands import bench, check, compile, export, infer, inspect, quantize
from micrort.cli.errors import CommandError, Status, explain
from micrort.cli.output import terminal
from micrort.host.interrupts import run_interruptibly
from micrort.host.sources import recording

COMMANDS = (infer, inspect, bench, check, compile, export, quantize)

EPILOG = """\
examples:
  micrort infer models/digits.onnx models/samples/7.png --labels models/labels.txt --top 3
  micrort inspect models/digits.onnx --html digits.html
  micrort bench models/digits.onnx --against onnxruntime
  micrort check models/digits.onnx models/samples
  micrort compile models/digits.onnx -o digits.mrt
  micrort export models/digits.onnx -o digits
  micrort quantize models/digits.onnx models/samples -o digits_int8.onnx
  micrort COMMAND --help

exit status:
  0  success
  1  a check failed
  2  bad usage, model or input
"""


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command line, by default the process's own, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # labels may not fit the terminal's encoding
    try:
        with recording():  # No command writes over a file that its model was read from.
            status = run_interruptibly(lambda: _dispatch(argv))
        terminal.flush()
        return status
    except KeyboardInterrupt:
        return Status.INTERRUPTED
    except BrokenPipeError:
        return Status.PIPE_CLOSED
    except (CommandError, micrort.MicrortError, OSError, MemoryError) as error:
        terminal.error(explain(error))
        return Status.ERROR
    except Exception as error:
        if os.environ.get("MICRORT_TRACEBACK"):
            raise
        terminal.error(
            f"{type(error).__name__}: {error}\nThis is a bug in micrort. Set MICRORT_TRACEBACK=1 to see where it is."
        )
        return Status.ERROR
    finally:
        _drop_unwritable_output()


def _dispatch(argv: Sequence[str] | None) -> int:
    parser = argparse.ArgumentParser(
        prog="micrort",
        description="Run ONNX models on the CPU.",
        epilog=EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=_version())
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for command in COMMANDS:
        command.add_parser(commands)

    try:
        args = _parse(parser, argv)
    except SystemExit as stop:  # after --help, --version or a usage message
        return Status.ERROR if stop.code else Status.OK
    if "run" not in args:
        parser.print_help(sys.stderr)
        return Status.ERROR
    return int(args.run(args))


def _parse(parser: argparse.ArgumentParser, argv: Sequence[str] | None) -> argparse.Namespace:
    """Parse the arguments. Inputs may follow options too, which argparse alone doesn't allow in a subcommand."""
    args, rest = parser.parse_known_args(argv)
    if unknown := [word for word in rest if word.startswith("-") or "inputs" not in args]:
        command_parser = getattr(args, "parser", parser)
        command_parser.error(terminal.printable(f"unrecognized arguments: {' '.join(unknown)}"))
    if rest:
        args.inputs = [*args.inputs, *rest]
    return args


def _version() -> str:
    return f"micrort {micrort.__version__}" + ("" if engine.OPENMP else " (built without OpenMP)")


def _drop_unwritable_output() -> None:
    """Discard what a closed pipe or a full disk won't take, or Python would complain of it as it exits."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), stream.fileno())
