"""How many threads a model gets."""

from __future__ import annotations

import math
import os
from collections.abc import Collection, Iterator
from numbers import Integral

from micrort import engine
from micrort.errors import InputError
from micrort.host.cgroups import cgroup_folders, read_words
from micrort.host.topology import fast_core_count

MAX_THREADS = 256


def thread_count(requested: int | None) -> int:
    if requested is None:
        setting = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
        requested = int(setting) if setting.isdecimal() and int(setting) else available_cores()
    elif not isinstance(requested, Integral) or isinstance(requested, bool) or requested < 1:
        raise InputError(f"threads must be a whole number from 1 up, not {requested!r}")
    return min(int(requested), MAX_THREADS)


def reachable_cores() -> int:
    """Count the cores that the process may run on. More threads would only wait for one another."""
    return engine.bound_cores() or len(_allowed_cpus())


def available_cores() -> int:
    """Count the cores that are worth a thread, as far as affinity and the quotas allow."""
    cpus = _all_cpus() if engine.bound_cores() else _allowed_cpus()  # OpenMP has then pinned this thread to one.
    return max(1, min([reachable_cores(), fast_core_count(frozenset(cpus)), *map(math.ceil, cpu_quotas())]))


def _allowed_cpus() -> Collection[int]:
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else _all_cpus()


def _all_cpus() -> range:
    return range(os.cpu_count() or 1)


def cpu_quotas(root: str = "/") -> Iterator[float]:
    """Yield the quotas, in cores, of the process's cgroup and each one above it, in either version of cgroups."""
    for folder in cgroup_folders("cpu", root):
        words = read_words(folder, "cpu.max")
        words = words or read_words(folder, "cpu.cfs_quota_us") + read_words(folder, "cpu.cfs_period_us")
        if len(words) == 2 and all(word.isdecimal() and int(word) for word in words):
            yield int(words[0]) / int(words[1])
