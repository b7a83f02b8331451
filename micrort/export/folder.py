"""Writes a folder of files, and replaces none but those that it wrote itself and nobody has changed."""

from __future__ import annotations

import hashlib
import json
import os
import tempfile
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from micrort.errors import InputError

RECORD = ".micrort-export.json"  # the digest of each file as it was written

Files = Mapping[str, Iterable[str]]  # the text of each, in pieces, by its path in the folder


def write_folder(folder: Path, files: Files, examples: Collection[str]) -> list[str]:
    """Write all the files or none. Those of the `examples` that the user has since edited are kept, and returned."""
    written = _read_record(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".micrort-", suffix=".tmp", dir=folder) as temporary:
        drafts = Path(temporary)
        for name, pieces in files.items():
            _write(drafts / name, pieces)
        digests = {name: _digest(drafts / name) for name in files}
        others = [name for name in files if _is_anothers(folder, name, (digests[name], written.get(name)))]
        kept = [name for name in others if name in examples and name in written]
        if in_the_way := [name for name in others if name not in kept]:
            reason = "was not written by micrort, or has been changed since"
            raise InputError(f"{folder / in_the_way[0]} {reason}. Move it away, or choose another folder.")
        digests = {name: digest for name, digest in digests.items() if name not in kept}
        _write(drafts / RECORD, [json.dumps(written | digests, indent=1), "\n"])
        for name in [*digests, RECORD]:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            os.replace(drafts / name, folder / name)
    return kept


def _read_record(folder: Path) -> dict[str, str]:
    try:
        return dict(json.loads((folder / RECORD).read_bytes()))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (ValueError, TypeError):
        raise InputError(f"{folder / RECORD} is damaged. Move it away, or choose another folder.") from None


def _write(path: Path, pieces: Iterable[str]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "w", encoding="utf-8", newline="\n") as file:
        file.writelines(pieces)


def _digest(path: Path) -> str:
    """Hash a file's text, so that a checkout which has changed its line ends is still known."""
    digest = hashlib.sha256()
    with open(path, encoding="latin-1") as file:
        for line in file:
            digest.update(line.encode("latin-1"))
    return digest.hexdigest()


def _is_anothers(folder: Path, name: str, own_digests: Collection[str | None]) -> bool:
    path = folder / name
    parents = [folder / parent for parent in Path(name).parents]
    if any(os.path.lexists(parent) and not parent.is_dir() for parent in parents):
        return True
    return os.path.lexists(path) and (path.is_symlink() or not path.is_file() or _digest(path) not in own_digests)
