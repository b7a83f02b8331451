"""Which CPUs are worth a thread: one for each physical core, and of a hybrid CPU only the fast ones."""

from __future__ import annotations

from collections.abc import Collection
from functools import cache
from os.path import join

from micrort.host.cgroups import read_words

SLOW = 2 / 3  # of the capacity of the fastest core


@cache
def fast_core_count(cpus: frozenset[int], root: str = "/") -> int:
    """Count the cores among these CPUs. Where the system says nothing of them, each is one."""
    devices = join(root, "sys/devices")
    performance_cores = _listed(devices, "cpu_core/cpus")  # Only Intel's hybrid CPUs have this.
    fast = cpus & performance_cores or _without_the_slowest(cpus, devices)
    siblings = {cpu: _listed(devices, f"system/cpu/cpu{cpu}/topology/thread_siblings_list") for cpu in fast}
    return len({own or cpu for cpu, own in siblings.items()})


def _without_the_slowest(cpus: Collection[int], devices: str) -> Collection[int]:
    """Leave out Arm's little cores. The middle ones of three kinds stay."""
    capacities = {cpu: int(word) for cpu in cpus for word in read_words(devices, f"system/cpu/cpu{cpu}/cpu_capacity")}
    least, most = min(capacities.values(), default=0), max(capacities.values(), default=0)
    return [cpu for cpu in cpus if capacities.get(cpu) != least] if least < SLOW * most else cpus


def _listed(folder: str, name: str) -> frozenset[int]:
    """Read a list of CPUs, such as 0-3,8."""
    spans = [span.split("-") for word in read_words(folder, name) for span in word.split(",")]
    return frozenset(cpu for span in spans for cpu in range(int(span[0]), int(span[-1]) + 1))
