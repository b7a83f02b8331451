"""Printing rows in columns."""

from __future__ import annotations

import sys
import unicodedata
from collections.abc import Sequence

from micrort.cli.output.terminal import BOLD, printable, styled


def print_table(rows: Sequence[Sequence[object]], align: str, heading: bool = True) -> None:
    """Print rows in columns. `align` has a < or a > for each column. A row that is one string spans them all."""
    cells = [row if isinstance(row, str) else [printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*(row for row in cells if not isinstance(row, str)))]
    for number, row in enumerate(cells):
        line = printable(row) if isinstance(row, str) else "  ".join(map(_padded, row, widths, align)).rstrip()
        print(styled(line, BOLD, sys.stdout) if heading and not number else line)


def _padded(cell: str, width: int, side: str) -> str:
    gap = " " * (width - _width(cell))
    return cell + gap if side == "<" else gap + cell


def _width(text: str) -> int:
    """Count the columns that a text takes in a terminal: none for an accent, and two for a wide character."""
    spacing = [char for char in text if not unicodedata.combining(char)]
    wide = [char for char in spacing if unicodedata.east_asian_width(char) in ("W", "F")]
    return len(spacing) + len(wide)
