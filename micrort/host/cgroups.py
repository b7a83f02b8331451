"""Finds the folders that hold the limits of the process's cgroup, in either version of cgroups."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from functools import cache
from os.path import exists, isdir, join

from micrort.host.tuples import NamedTuple

Group = list[str]  # the names on the way to a cgroup. pathlib would take 3 ms to import.


class Mount(NamedTuple):
    folder: str
    group: Group  # the cgroup that the folder shows; in a container, seldom the topmost
    controllers: list[str]  # [""] in version 2, as /proc/self/cgroup has it


def cgroup_folders(controller: str, root: str = "/") -> Iterator[str]:
    """Yield the folder of the process's cgroup, and of each one above it that is mounted."""
    for line in read_words(root, "proc/self/cgroup", "\n"):
        _, controllers, group = [*line.split(":", 2), "", ""][:3]
        if controllers and controller not in controllers.split(","):
            continue
        wanted = controller if controllers else ""
        mounts = [mount for mount in _mounts(root) if wanted in mount.controllers]
        top, own = _locate(_group_at(group), mounts or [_usual_mount(controller, controllers, root)])
        yield from (join(top, *own[:depth]) for depth in range(len(own), -1, -1))


def read_words(folder: str, name: str, separator: str | None = None) -> list[str]:
    """Split a file of the kernel's into words. One that can't be read has none."""
    try:
        with open(join(folder, name), "rb") as file:
            return os.fsdecode(file.read()).strip().split(separator)
    except OSError:
        return []


def _group_at(path: str) -> Group:
    return [name for name in path.split("/") if name]


def _locate(group: Group, mounts: list[Mount]) -> tuple[str, Group]:
    """Return the folder of the mount that shows a cgroup, and the cgroup's path below it."""
    top = mounts[-1].folder
    if ".." in group:  # The process is outside its cgroup namespace.
        return top, []
    for folder, shown, _ in sorted(mounts, key=lambda mount: len(mount.group)):
        if group[: len(shown)] == shown and isdir(join(folder, *group[len(shown) :])):
            return folder, group[len(shown) :]
    # The mount doesn't say where in the path it starts, so the longest end of the path that is there is taken.
    ends = (group[start:] for start in range(len(group)))
    return top, next((end for end in ends if isdir(join(top, *end))), group)


@cache
def _mounts(root: str) -> list[Mount]:
    """List the mounts of cgroups, without those that a later mount on the same folder hides."""
    mounts = {}
    for line in read_words(root, "proc/self/mountinfo", "\n"):
        place, system = (part.split(" ") for part in line.partition(" - ")[::2])
        if system[0] in ("cgroup", "cgroup2") and len(place) > 4:
            group, folder = map(_unescaped, place[3:5])
            controllers = system[-1].split(",") if system[0] == "cgroup" else [""]
            mounts[folder] = Mount(join(root, folder.lstrip("/")), _group_at(group), controllers)
    return list(mounts.values())


def _unescaped(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), field)


def _usual_mount(controller: str, controllers: str, root: str) -> Mount:
    # Version 1 may list two controllers in another order than their mount's name, which each has a link to.
    folder = join(root, "sys/fs/cgroup", controllers)
    return Mount(folder if exists(folder) else join(root, "sys/fs/cgroup", controller), [], controllers.split(","))
