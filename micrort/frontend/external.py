"""Tensors whose data is in other files, which must lie in the model's folder."""

from __future__ import annotations

import os
import re
import stat
from pathlib import Path

from micrort.errors import ModelError
from micrort.frontend.files import GIT_LFS, LOOK_ALIKES
from micrort.frontend.protos import Message
from micrort.frontend.skimming import InFile
from micrort.ir.dtypes import Array
from micrort.ir.limits import count_stored


def folder_of_link(link: str, locations: list[Message]) -> Path:
    """Choose the folder that external data is read from, where the model is a link.

    If a model and its data are links into one other folder, it is that folder, and the locations are rewritten to
    the names there. They can then reach only what they could if the model were loaded by its real path.
    """
    path, real_folder = Path(link), Path(os.path.realpath(link)).parent
    names = {}
    for location in {str(entry.value) for entry in locations}:
        if os.path.isabs(location) or ".." in Path(location).parts:
            return path.parent
        if os.path.exists(path.parent / location):
            real = Path(os.path.realpath(path.parent / location))
            if real.parent != real_folder and real != real_folder / location:
                return path.parent
            names[location] = str(real.relative_to(real_folder))
        elif os.path.exists(real_folder / location):
            names[location] = location
    if not names or not all(name.isprintable() for name in names.values()):  # Protobuf holds only UTF-8.
        return path.parent
    for entry in locations:
        if entry.value in names:
            entry.value = names[entry.value]
    return real_folder


def external_bytes(tensor: Message, folder: str | None, size: int) -> Array:
    """Read a tensor's bytes from the file that it names."""
    entries = {entry.key: str(entry.value) for entry in tensor.external_data}
    location, offset = entries.get("location", ""), entries.get("offset", "0")
    what = f'the data of tensor "{tensor.name}"'
    if folder is None:
        raise ModelError(f'{what} is in another file, "{location}": load the model by its path')
    if "\0" in location or not _belongs_to(folder, path := Path(folder, location)):
        raise ModelError(f'{what} is said to be at "{location}", outside the model\'s folder')
    if not re.fullmatch("[0-9]{1,19}", offset) or entries.get("length", "0") not in ("0", str(size)):
        raise ModelError(f"{what} takes {size} bytes, but is said to be {entries}")
    try:
        if not stat.S_ISREG(path.stat().st_mode):  # Opening a pipe would wait for ever.
            raise ModelError(f"{what} should be in {path}, which is not a file")
        with path.open("rb") as file:
            if file.read(len(GIT_LFS)) == GIT_LFS:
                raise ModelError(f"{what} should be in {path}, but that is {LOOK_ALIKES[GIT_LFS]}")
            if int(offset) + size > os.fstat(file.fileno()).st_size:
                raise ModelError(f"{what} is cut short: {path} is truncated")
            count_stored(size)
            return InFile(file.fileno(), str(path)).read_array(int(offset), size)
    except OSError as error:
        raise ModelError(f"{what} should be in {path}, beside the model: {error.strerror}") from error


def _belongs_to(folder: str, path: Path) -> bool:
    """Tell whether a file is in the folder, or is linked from a Hugging Face snapshot to that cache's blobs."""
    real, real_folder = Path(os.path.realpath(path)), Path(os.path.realpath(folder))
    if real.is_relative_to(real_folder):
        return True
    blobs = [parent.parent / "blobs" for parent in real_folder.parents if parent.name == "snapshots"]
    return real.parent in blobs and Path(os.path.realpath(path.parent)).is_relative_to(real_folder)
