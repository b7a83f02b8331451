"""Where results go, and writing them so that a file is either complete or untouched."""

from __future__ import annotations

import os
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np

from micrort.cli.errors import CommandError
from micrort.formats.atomic import replacement
from micrort.formats.protection import check_overwrite
from micrort.host.sources import identity_of
from micrort.ir.dtypes import Array

FILE_FORMATS = ("npz", "png")


def destination(output: str, default_name: str) -> Path:
    """Return the file that -o names or, if it names a folder, the one of this name in it."""
    return Path(output, default_name) if _names_a_folder(output) else Path(output)


def destinations(output: str, file_format: str | None, files: Sequence[Path], many: bool) -> dict[Path, Path]:
    """Return the file that each input's results go to."""
    path = Path(output)
    named_format = path.suffix.lower().removeprefix(".")
    if _names_a_folder(output) or (many and named_format not in FILE_FORMATS):
        if path.exists() and not path.is_dir():
            raise CommandError(f"with many inputs -o names a folder, but {output} is a file")
        return {file: path / f"{stem}.{file_format or 'npz'}" for file, stem in _distinct_stems(files).items()}
    if many:
        raise CommandError(f"with many inputs -o names a folder: try -o {path.with_suffix('')} --format {named_format}")
    if named_format not in FILE_FORMATS:
        raise CommandError(f"-o {output} must end in .npz or .png, or in / for a folder")
    if file_format not in (None, named_format):
        raise CommandError(f"-o {output} and --format {file_format} disagree")
    return {files[0]: path}


def refuse_overwriting(targets: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Raise if a target is one of the inputs, by any name, or a protected file. Commands ask before they run."""
    originals = {_file_key(path) for path in inputs}
    for target in targets:
        if _file_key(target) in originals:
            raise CommandError(f"saving to {target} would overwrite an input. Choose another name.")
        check_overwrite(target)


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    """Make the folder for `path`, and name it in any failure of the block."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise CommandError(f"can't write {path}: {error.strerror or error}") from error


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Open a file to write, which takes the place of `path` only once the block has succeeded."""
    with writing_to(path), replacement(path) as file:
        yield file


def write_npz(arrays: dict[str, Array], file: BinaryIO) -> None:
    """Write each array under its name."""
    # numpy.savez takes the names as keyword arguments, so it can't save an output called "file".
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                # The format has no bfloat16, which would come back as raw bytes.
                stored = array.astype(np.float32) if array.dtype.name == "bfloat16" else array
                np.save(member, stored, allow_pickle=False)


def _names_a_folder(output: str) -> bool:
    return output.endswith(("/", os.sep)) or os.path.isdir(output)


def _file_key(path: Path) -> tuple[int, ...] | str:
    """Return what all the names of one file share, whether or not it exists yet."""
    real = os.path.realpath(path)
    return identity_of(real) or real


def _distinct_stems(files: Sequence[Path]) -> dict[Path, Path]:
    """Return each file's path below their common folder, less its extension unless two would then collide."""
    absolute = {file: Path(os.path.abspath(file)) for file in files}
    shared = os.path.commonpath([path.parent for path in absolute.values()])
    relative = {file: path.relative_to(shared) for file, path in absolute.items()}

    def key(path: Path) -> str:
        return str(path).casefold()  # many file systems ignore case

    # Whole names count too: cat.png.jpg must not take the name that cat.png keeps beside cat.jpg.
    uses = Counter(name for path in set(relative.values()) for name in {key(path), key(path.with_suffix(""))})
    stems = {file: path.with_suffix("") for file, path in relative.items()}
    return {file: stem if uses[key(stem)] == 1 else relative[file] for file, stem in stems.items()}
