"""Reading labels that stand one to a line, with or without their class numbers."""

from __future__ import annotations

import re
from typing import NamedTuple

NUMBER = r'"?(?P<number>[0-9]{1,9})(?:\.0(?=[,;]))?"?'  # pandas may write 3 as 3.0
# Punctuation after a number says that it is a class's, unless it joins two numbers, as in "16:9".
NUMBER_AND_MARK = re.compile(rf"\s*{NUMBER}(?: *[:=,;|](?![0-9]) ?|[.)] |\t)(?P<name>.*)")
NUMBER_FIRST = re.compile(rf"\s*{NUMBER}(?: *[:=,;|] ?|[.)] | - |\s)(?P<name>.*)")
NUMBER_LAST = re.compile(rf"(?P<name>.+?)(?:[:=,;|] ?|\s){NUMBER}\s*")


class Numbered(NamedTuple):
    line: int
    number: int
    name: str


def parse_lines(text: str) -> list[str] | dict[int, str]:
    """Return the labels by class number if the lines give one, and otherwise in their order."""
    # Not splitlines(), which also breaks at characters that an OCR model's alphabet may hold.
    lines = re.split("\n|\r", re.sub("(?<!\r)\r+\n", "\n", text))
    filled = {place: line for place, line in enumerate(lines, 1) if line.strip()}
    if numbered := _numbered_lines(filled):
        return _by_number(numbered)
    is_alphabet = 2 * sum(len(line.strip()) == 1 for line in filled.values()) >= len(filled)
    names = [_trimmed(line) if is_alphabet else line.strip() for line in lines]
    while names and not names[-1]:
        names.pop()
    return names


def _numbered_lines(lines: dict[int, str]) -> list[Numbered]:
    """Return the lines with their class numbers, or none if the numbers are only part of the names."""
    lines = {place: line for place, line in lines.items() if not _is_filler(line)}
    for pattern in (NUMBER_FIRST, NUMBER_LAST):
        found = _matching(pattern, lines)
        numbers = [entry.number for entry in found]
        # In "class 0" and "class 1", only the numbers tell the names apart.
        if len({entry.name for entry in found}) < 2 or 2 * len(found) <= len(lines):
            continue
        counts_from_zero = sorted(numbers) == list(range(len(found)))
        shuffled_from_one = numbers != sorted(numbers) == list(range(1, len(found) + 1))
        marked = 2 * len(_matching(NUMBER_AND_MARK, lines)) > len(lines)
        if counts_from_zero or (pattern is NUMBER_FIRST and (marked or shuffled_from_one)):
            _require_numbers(lines, found)
            return found
    return []


def _is_filler(line: str) -> bool:
    """Tell whether a line is a comment, or a spreadsheet's empty row."""
    is_comment = line.lstrip().startswith("# ") and not line.strip("# ").isdecimal()
    return is_comment or not line.strip(",; ")


def _matching(pattern: re.Pattern[str], lines: dict[int, str]) -> list[Numbered]:
    matches = {place: pattern.fullmatch(line) for place, line in lines.items()}
    return [Numbered(place, int(match["number"]), match["name"]) for place, match in matches.items() if match]


def _require_numbers(lines: dict[int, str], found: list[Numbered]) -> None:
    """Raise for a line without a number, unless it is a heading above all those that have one."""
    numbered = {entry.line for entry in found}
    for place, line in lines.items():
        if place > found[0].line and place not in numbered:
            raise ValueError(f'line {place}, "{line.strip():.60}", has no class number, as the other lines have')


def _by_number(numbered: list[Numbered]) -> dict[int, str]:
    names: dict[int, str] = {}
    has_empty_column = all(entry.name.endswith((",", ";")) for entry in numbered)
    for line, number, name in numbered:
        if number in names:
            raise ValueError(f"line {line} gives class {number} a second label")
        names[number] = _unquoted(_trimmed(name.rstrip(",;") if has_empty_column else name))
    return names


def _trimmed(name: str) -> str:
    """Remove the spaces around a name, unless it is one itself."""
    return name.strip() or name


def _unquoted(name: str) -> str:
    match = re.fullmatch(r"""(["'])(.+)\1,?""", name)
    return match[2] if match else name
