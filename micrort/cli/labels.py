"""Reading the names of a classifier's classes, in the forms that they are published in."""

from __future__ import annotations

import ast
import codecs
import json
import re
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from micrort.cli.errors import CommandError

# UTF-32 is first because its little-endian mark starts with UTF-16's.
_MARKED_ENCODINGS = {
    "utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),
    "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
}


@dataclass(frozen=True)
class Labels:
    path: Path
    names: list[str]

    def for_classes(self, count: int) -> list[str] | None:
        """A name for each of `count` classes, or None. A blank is a class only if the count needs it."""
        for names in (self.names, [name for name in self.names if name]):
            if len(names) == count:
                return names
        return None

    def mismatch(self, output: str, count: int) -> CommandError:
        found = len(self.names)
        if found == count + 1:
            cause = f'If the first, "{self.names[0]}", is a heading or a background class that it lacks, remove that.'
        elif found == count - 1:
            cause = "If the model's class 0 is a background class, add a first label for it."
        elif found == 1:
            cause = "Put each label on a line of its own, or use a JSON list."
        else:
            cause = "Are they another model's?"
        labels = "1 label" if found == 1 else f"{found:,} labels"
        return CommandError(f'{self.path} has {labels}, but the model\'s "{output}" has {count:,} classes.\n{cause}')


def read_labels(path: Path) -> Labels:
    """Read one label a line, a list, or a map between indices and names."""
    try:
        text = _decode(path.read_bytes())
        data = _parse_structure(text, required=path.suffix.lower() == ".json")
        names = _from_lines(text) if data is None else _from_structure(data)
        if not names:
            raise ValueError("holds no labels")
    except ValueError as error:
        raise CommandError(f"{path}: {error}") from error
    return Labels(path, names)


def _decode(raw: bytes) -> str:
    encoding = next((name for name, marks in _MARKED_ENCODINGS.items() if raw.startswith(marks)), "utf-8-sig")
    try:
        text = raw.decode(encoding)
    except UnicodeDecodeError:
        text = raw.decode("cp1252", errors="replace")  # what Windows calls ANSI, in the West
    if "\0" in text:
        raise ValueError("is not text. Labels go one to a line, or in JSON, saved as UTF-8.")
    return text.removesuffix("\x1a")  # the end-of-file mark that `copy` adds on Windows


def _parse_structure(text: str, required: bool) -> list[Any] | dict[Any, Any] | None:
    """JSON, or the Python literal that ImageNet's labels are often shared as. None for plain lines."""
    text = text.strip()
    if not text or not (required or text.startswith(("[", "{"))):
        return None
    try:
        data = json.loads(text)
    except (ValueError, RecursionError) as json_error:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                data = ast.literal_eval(text)
        except (ValueError, SyntaxError, TypeError, RecursionError):
            # Plain labels may start with a bracket, as in "[blank]", but hardly with a bracket and a quote.
            if required or re.match(r"""[\[{]\s*["']""", text):
                raise ValueError(f"is not valid JSON ({json_error})") from None
            return None
    return data if isinstance(data, list | dict) else None


def _from_lines(text: str) -> list[str]:
    # Not splitlines(), which also breaks at characters that an OCR model's alphabet may hold.
    return [line.strip() for line in re.split(r"\r*\n|\r", text.rstrip())] if text.strip() else []


def _from_structure(data: list[Any] | dict[Any, Any]) -> list[str]:
    if isinstance(data, list):
        return [_name(entry) for entry in data]
    if isinstance(data.get("id2label"), dict):  # a Hugging Face config.json
        return _from_structure(data["id2label"])

    if all(str(key).isdecimal() for key in data):
        by_index = {int(key): entry for key, entry in data.items()}
    elif all(isinstance(index, int) for index in data.values()):
        by_index = {index: name for name, index in data.items()}
    else:
        raise ValueError('is not a list of names, nor a map such as {"0": "cat"} or {"cat": 0}')
    for index in range(len(data)):
        if index not in by_index:
            raise ValueError(f"has no label for class {index}. Classes count from 0, with no gaps.")
    return [_name(by_index[index]) for index in range(len(data))]


def _name(entry: object) -> str:
    if isinstance(entry, list) and entry:  # Keras has ["n01440764", "tench"]
        entry = entry[-1]
    if not isinstance(entry, str | int | float):
        raise ValueError(f"has {entry!r:.60} where a label should be")
    return str(entry)
