"""Decides which files must never be written over: ONNX models, their external data, and a model's own files.

`atomic.replacement`, through which every file is written, calls `check_overwrite`.
"""

from __future__ import annotations

import os
from pathlib import Path

from micrort.errors import InputError
from micrort.host.sources import identity_of, is_source

# How the files that micrort writes start: a .mrt file, an .npz file, a picture, a page and a trace.
OWN_FORMATS = (b"\x89MRT\r\n", b"PK\x03\x04", b"\x89PNG\r\n", b"<!doctype html", b'{"traceEvents"')


def check_overwrite(path: str | os.PathLike[str]) -> None:
    """Raise an InputError if writing to `path` would destroy a protected file."""
    if os.path.isfile(path) and (what := _protected_as(Path(os.path.realpath(path)), Path(path))):
        raise InputError(f"saving to {os.fspath(path)} would overwrite {what}. Choose another name.")


def _protected_as(real: Path, given: Path) -> str | None:
    if is_source(real):
        return "a file that the model was read from"
    with real.open("rb") as file:
        start = file.read(64)
    if not start or start.startswith(OWN_FORMATS):
        return None

    from micrort.frontend.files import data_files_of

    if _is_named_onnx(given) or data_files_of(real) is not None:
        return "an ONNX model"
    for folder in dict.fromkeys([given.parent, real.parent]):
        for model in filter(_is_named_onnx, folder.glob("*")):
            if identity_of(real) in map(identity_of, data_files_of(model) or ()):
                return f"the external data of {model}"
    return None


def _is_named_onnx(path: Path) -> bool:
    return path.suffix.lower() == ".onnx"
