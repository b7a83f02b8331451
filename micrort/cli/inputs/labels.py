"""Reading the names of a classifier's classes, in the forms that they are published in."""

from __future__ import annotations

import ast
import json
import re
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from micrort.cli.errors import CommandError
from micrort.cli.inputs.label_lines import parse_lines

DEFAULT_ENCODING = "utf-8"


@dataclass(frozen=True)
class Labels:
    path: Path
    names: list[str]

    def for_classes(self, count: int) -> list[str] | None:
        """Return a name for each of `count` classes, or None. A blank is a class only if the count needs it."""
        without_empty = [name for name in self.names if name]
        without_spaces = [name for name in self.names if name.strip()]
        for names in (self.names, without_empty, without_spaces):
            if len(names) == count:
                return names
        return None

    def mismatch(self, output: str, count: int) -> CommandError:
        """Return the error for an output of `count` classes, with the likely cause."""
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


def read_labels(path: Path, encoding: str = DEFAULT_ENCODING) -> Labels:
    """Read one label a line, a list, or a map between indices and names."""
    try:
        text = _decode(path.read_bytes(), encoding)
        data = _parse_structure(text, required=path.suffix.lower() == ".json")
        names = _from_structure(parse_lines(text) if data is None else data)
        if not any(name.strip() for name in names):
            raise ValueError("holds no labels")
    except ValueError as error:
        raise CommandError(f"{path}: {error}") from error
    return Labels(path, names)


def _decode(raw: bytes, encoding: str) -> str:
    advice = "Give its encoding with --labels-encoding, such as gbk, cp1251, cp1252 or utf-16."
    try:
        text = raw.decode(encoding)
    except UnicodeError as error:
        raise ValueError(f"is not text in {encoding}. {advice}") from error
    if "\0" in text:
        raise ValueError(f"is not text in {encoding}. {advice}")
    # Windows starts a file with a byte order mark, and its `copy` adds an end-of-file mark.
    return text.removeprefix("\ufeff").removesuffix("\x1a")


def _parse_structure(text: str, required: bool) -> list[Any] | dict[Any, Any] | None:
    """Parse JSON, or the Python literal that ImageNet's labels are often shared as. Return None for plain lines."""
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


def _from_structure(data: list[Any] | dict[Any, Any]) -> list[str]:
    """Return the names in the order of their classes."""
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
