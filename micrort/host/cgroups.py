"""Finds the folders that hold the limits of the process's cgroup, in either version of cgroups."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path, PurePosixPath

from micrort.host.tuples import NamedTuple


class Mount(NamedTuple):
    folder: Path
    group: PurePosixPath  # the cgroup that the folder shows; in a container, seldom the topmost
    controllers: list[str]  # [""] in version 2, as /proc/self/cgroup has it


def cgroup_folders(controller: str, root: Path = Path("/")) -> Iterator[Path]:
    """Yield the folder of the process's cgroup, and of each one above it that is mounted."""
    for line in read_words(root / "proc/self/cgroup", "\n"):
        _, controllers, group = [*line.split(":", 2), "", ""][:3]
        if controllers and controller not in controllers.split(","):
            continue
        wanted = controller if controllers else ""
        mounts = [mount for mount in _mounts(root) if wanted in mount.controllers]
        top, own = _locate(PurePosixPath("/", group), mounts or [_usual_mount(controller, controllers, root)])
        yield from (top / folder for folder in (own, *own.parents))


def read_words(path: Path, separator: str | None = None) -> list[str]:
    """Split a file of the kernel's into words. One that can't be read has none."""
    try:
        return os.fsdecode(path.read_bytes()).strip().split(separator)
    except OSError:
        return []


def _locate(group: PurePosixPath, mounts: list[Mount]) -> tuple[Path, PurePosixPath]:
    """Return the folder of the mount that shows a cgroup, and the cgroup's path below it."""
    if ".." in group.parts:  # The process is outside its cgroup namespace.
        return mounts[-1].folder, PurePosixPath()
    for mount in sorted(mounts, key=lambda mount: len(mount.group.parts)):
        if group.is_relative_to(mount.group) and os.path.isdir(mount.folder / group.relative_to(mount.group)):
            return mount.folder, group.relative_to(mount.group)
    # The mount doesn't say where in the path it starts, so the longest end of the path that is there is taken.
    top = mounts[-1].folder
    ends = [PurePosixPath(*group.parts[start:]) for start in range(1, len(group.parts))]
    return top, next((end for end in ends if os.path.isdir(top / end)), group.relative_to(group.anchor))


@cache
def _mounts(root: Path) -> list[Mount]:
    """List the mounts of cgroups, without those that a later mount on the same folder hides."""
    mounts = {}
    for line in read_words(root / "proc/self/mountinfo", "\n"):
        if match := re.fullmatch(r"(?:\S+ ){3}(\S+) /(\S*) .* - (cgroup2?) \S* (\S+)", line):
            group, folder, kind, options = map(_unescaped, match.groups())
            controllers = options.split(",") if kind == "cgroup" else [""]
            mounts[folder] = Mount(root / folder, PurePosixPath(group), controllers)
    return list(mounts.values())


def _unescaped(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), field)


def _usual_mount(controller: str, controllers: str, root: Path) -> Mount:
    # Version 1 may list two controllers in another order than their mount's name, which each has a link to.
    folder = root / "sys/fs/cgroup" / controllers
    if not os.path.exists(folder):
        folder = root / "sys/fs/cgroup" / controller
    return Mount(folder, PurePosixPath("/"), controllers.split(","))
