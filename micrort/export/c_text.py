"""Names and bytes as C spells them. Whatever they hold, they stay one identifier or one string."""

from __future__ import annotations

import re
import string
from collections.abc import Iterable, Iterator
from itertools import count

PLAIN = set(string.ascii_letters + string.digits + " !#%&'()+,-.:;<=>[]^_{|}~")  # no trigraph and no comment
ESCAPES = [chr(byte) if chr(byte) in PLAIN else f"\\{byte:03o}" for byte in range(256)]
LINE_BYTES = 512
MAX_IDENTIFIER = 40

# A model's header must not hide one of these, nor its functions one of the engine's.
TAKEN = {
    *("main", "micrort"),
    *("assert", "complex", "ctype", "errno", "features", "fenv", "float", "inttypes", "io", "limits"),
    *("locale", "malloc", "math", "memory", "omp", "pthread", "sched", "signal", "stdarg", "stdbool", "stddef"),
    *("stdint", "stdio", "stdlib", "string", "strings", "time", "unistd", "wchar", "alloca", "endian", "fcntl"),
    *string.ascii_lowercase,
}


def literal(data: bytes) -> str:
    return f'"{data.decode("latin-1").translate(ESCAPES)}"'


def literal_lines(data: memoryview) -> Iterator[str]:
    """Spell bytes as one long string, which compilers read many times faster than a list of numbers."""
    for start in range(0, len(data), LINE_BYTES):
        yield literal(data[start : start + LINE_BYTES].tobytes()) + "\n"


def words_of(name: str) -> str:
    return "_".join(re.findall(r"[a-z0-9]+", name.lower()))[:MAX_IDENTIFIER].rstrip("_")


def model_identifier(name: str) -> str:
    words = words_of(name)
    is_usable = words[:1].isalpha() and words not in TAKEN and not words.startswith("micrort_")
    return words if is_usable else f"model_{words}".rstrip("_")


def distinct_identifiers(prefix: str, names: Iterable[str]) -> list[str]:
    found: dict[str, None] = {}
    for name in names:
        stem = f"{prefix}_{words_of(name)}".rstrip("_")
        candidates = (stem if number == 1 else f"{stem}_{number}" for number in count(1))
        found[next(own for own in candidates if own not in found)] = None
    return list(found)
