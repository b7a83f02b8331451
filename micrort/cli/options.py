"""Declaring a command, and parsers for the values of options, to use as argparse's `type=`."""

from __future__ import annotations

import math
import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace, RawDescriptionHelpFormatter, _SubParsersAction
from collections.abc import Callable
from textwrap import fill
from typing import TypeAlias

from micrort.ir.frames import FORMATS, WHITE

Commands: TypeAlias = "_SubParsersAction[ArgumentParser]"


def add_command(
    commands: Commands,
    name: str,
    run: Callable[[Namespace], int],
    summary: str,
    usage: str,
    about: str,
    epilog: str,
    needs_model: bool = True,
) -> ArgumentParser:
    """Declare a command and its first argument, the model. Return its parser, for the other arguments."""
    parser = commands.add_parser(
        name,
        help=summary,
        usage=f"%(prog)s {usage} [options]",
        description=fill(about, 78),
        epilog=epilog,
        formatter_class=RawDescriptionHelpFormatter,
        allow_abbrev=False,  # or a new option could break a script that shortens an old one
    )
    parser.set_defaults(run=run, parser=parser)
    parser.add_argument("model", metavar="MODEL", nargs=None if needs_model else "?", help="an .onnx or .mrt file")
    return parser


def positive_integer(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise ArgumentTypeError(f"expected a whole number above 0, not {text!r}")
    return int(text)


def whole_number(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"expected a whole number from 0 up, not {text!r}")
    return int(text)


def fraction(text: str) -> float:
    values = numbers(text)
    if len(values) != 1 or not 0 <= values[0] <= 1:
        raise ArgumentTypeError(f"expected a number from 0 to 1, not {text!r}")
    return values[0]


def positive_number(text: str) -> float:
    values = numbers(text)
    if len(values) != 1 or values[0] <= 0:
        raise ArgumentTypeError(f"expected a number above 0, not {text!r}")
    return values[0]


def encoding(text: str) -> str:
    try:
        "".encode(text)
    except (LookupError, ValueError):
        raise ArgumentTypeError(f"expected a text encoding, such as gbk, cp1251 or utf-16, not {text!r}") from None
    return text


def names(text: str) -> list[str]:
    return text.split(",")


def named(text: str) -> tuple[str, str]:
    """Parse `NAME=VALUE`."""
    name, equals, value = text.partition("=")
    if not (name and equals and value):
        raise ArgumentTypeError(f"expected NAME=VALUE, such as sr=16000, not {text!r}")
    return name, value


def named_shape(text: str) -> tuple[str, tuple[int, ...]]:
    """Parse `x=1,3,224,224`, or `1x3x224x224`, whose name is empty."""
    name, _, shape = text.rpartition("=")
    sizes = [size.strip() for size in re.split("[,x]", shape.strip("[](), "))]
    if not all(size.isdecimal() for size in sizes):
        raise ArgumentTypeError(f"expected whole numbers, such as input=1,3,224,224, not {text!r}")
    return name, tuple(map(int, sizes))


def numbers(text: str) -> tuple[float, ...]:
    """Parse `0.5`, `0.485,0.456,0.406` or `1/255`, with or without the brackets of the code they were copied from."""
    try:
        return tuple(_number(part) for part in text.strip("[]() ").split(","))
    except (ValueError, ZeroDivisionError):
        raise ArgumentTypeError(f"expected numbers with commas between, such as 0.5,0.5,0.5, not {text!r}") from None


def divisors(text: str) -> tuple[float, ...]:
    values = numbers(text)
    if 0 in values:
        raise ArgumentTypeError("can't divide by 0")
    return values


def levels(text: str) -> tuple[int, ...]:
    values = numbers(text)
    if not all(value in range(WHITE + 1) for value in values):
        raise ArgumentTypeError(f"expected whole numbers from 0 to {WHITE}, such as 114, not {text!r}")
    return tuple(map(int, values))


def interval(text: str) -> tuple[float, float]:
    values = numbers(text)
    if len(values) != 2 or values[0] == values[1]:
        raise ArgumentTypeError(f"expected two different numbers, such as 0,255, not {text!r}")
    return values[0], values[1]


def picture_size(text: str) -> tuple[int, int]:
    """Parse `640x480` as (640, 480), and `224` as (224, 224)."""
    match = re.fullmatch(r"([1-9]\d*)(?:[xX]([1-9]\d*))?", text)
    if not match:
        raise ArgumentTypeError(f"expected WIDTHxHEIGHT, such as 640x480, or one number for a square, not {text!r}")
    return int(match[1]), int(match[2] or match[1])


def frame(text: str) -> tuple[str, str, tuple[int, int] | None]:
    """Parse `images=nv12:1920x1080`, or `nv12`, whose name is empty and whose size is free."""
    name, _, kind = text.rpartition("=")
    format, colon, size = kind.partition(":")
    if format not in FORMATS:
        raise ArgumentTypeError(f"expected one of {', '.join(FORMATS)}, as in nv12:1920x1080, not {text!r}")
    return name, format, picture_size(size) if colon else None


def _number(text: str) -> float:
    numerator, slash, denominator = text.partition("/")
    value = float(numerator) / (float(denominator) if slash else 1)
    if not math.isfinite(value):
        raise ValueError(text)
    return value
