#!/usr/bin/env python3
"""How micrort bears large graphs, large inputs, long runs and a crowded machine. It needs Linux and 6 GB of memory.

    python tools/endurance.py [growth] [memory] [crowding] [huge]

Run it with nothing else running, on two cores. The networks are made here, with seeded weights.
"""

from __future__ import annotations

import argparse
import multiprocessing
import os
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import micrort

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from builder import Net

ROUNDS = 5
CROWDED_SECONDS = 1.5


def network(side: int, free: bool = False) -> Net:
    """Inverted residual blocks, as in MobileNetV2."""
    net = Net()
    x = net.input((1, 3, side, side), declared=("N", 3, "H", "W") if free else ...)
    y = net.Relu(net.conv(x, 16, 3, strides=[2, 2], pads=[1] * 4))
    for channels, stride in [(24, 2), (24, 1), (32, 2), (32, 1), (64, 2), (64, 1), (96, 1)]:
        wide = net.Relu(net.conv(y, 4 * channels))
        wide = net.Relu(net.conv(wide, 4 * channels, 3, group=4 * channels, strides=[stride] * 2, pads=[1] * 4))
        y = net.conv(wide, channels)
    net.GlobalAveragePool(y)
    return net


def chain(nodes: int) -> bytes:
    net = Net()
    y = net.input((1, 8, 8, 8))
    for _ in range(nodes // 2):
        y = net.Relu(net.conv(y, 8))
    return net.proto().SerializeToString()


def wide(nodes: int) -> bytes:
    net = Net()
    x = net.input((1, 8, 8, 8))
    net.Sum(*(net.GlobalMaxPool(branch) for branch in [net.conv(x, 8) for _ in range(nodes // 2)]))
    return net.proto().SerializeToString()


def best_seconds(*jobs: Callable[[], Any]) -> list[float]:
    """Run the jobs in turns, and return the least time of each."""

    def seconds(job: Callable[[], Any]) -> float:
        start = time.perf_counter()
        job()
        return time.perf_counter() - start

    return np.min([[seconds(job) for job in jobs] for _ in range(ROUNDS)], axis=0).tolist()


def growth() -> None:
    for make in (chain, wide):
        small, large = best_seconds(*(partial(micrort.load, make(nodes)) for nodes in (1_000, 10_000)))
        print(f"Loading 1,000 and 10,000 nodes, {make.__name__}: {small:.2f} s and {large:.2f} s, {large / small:.1f}×")
    model = network(224, free=True).load(threads=1)
    inputs = [np.ones(shape, np.float32) for shape in [(1, 3, 224, 224), (10, 3, 224, 224), (1, 3, 708, 708)]]
    usual, batch, area = best_seconds(*(partial(model, x) for x in inputs))
    print(f"Ten times the batch: {batch / usual:.1f}× the time. Ten times the area: {area / usual:.1f}×")


def resident_kb() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") // 1024


def memory() -> None:
    net = network(48)
    data, model = net.proto().SerializeToString(), net.load(threads=2)
    jobs = {
        "runs": (100_000, lambda: model.run(net.feeds)),
        "loads and releases": (1_000, lambda: micrort.load(data, threads=2).run(net.feeds)),
    }
    for name, (count, job) in jobs.items():
        sizes = []
        for repeats in (count // 10, count):
            for _ in range(repeats):
                job()
            sizes.append(resident_kb())
        print(f"{count:,} {name}, after a tenth as many: {sizes[1] - sizes[0]:+,} KB on {sizes[0]:,}")


def runs_per_second(side: int, threads: int, callers: int, start: float) -> float:
    """Count runs from a moment that several processes can agree on."""
    net = network(side)
    model = net.load(threads=threads)

    def count(_: int) -> int:
        runs = 0
        while (now := time.monotonic()) < start + CROWDED_SECONDS:
            model.run(net.feeds)
            runs += now > start
        return runs

    with ThreadPoolExecutor(callers) as pool:
        return sum(pool.map(count, range(callers))) / CROWDED_SECONDS


def crowding() -> None:
    """Time crowds of threads, callers and processes against the fair time: that of one caller with two threads."""
    crowds = {
        "8 threads": (1, 8, 1),
        "8 callers of 2 threads": (1, 2, 8),
        "2 processes of 2 threads": (2, 2, 1),
    }
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:

        def throughput(side: int, processes: int, threads: int, callers: int) -> float:
            job = partial(runs_per_second, side, threads, callers)
            return sum(pool.map(job, [time.monotonic() + 0.5] * processes))

        throughput(64, 2, 1, 1)  # which starts both processes
        for side in (64, 224):
            fair = throughput(side, 1, 2, 1)
            for name, crowd in crowds.items():
                print(f"A run of {1e3 / fair:.2f} ms, {name}: {fair / throughput(side, *crowd):.2f}× the fair time")


def huge() -> None:
    """Check a run in which only the last rows hold anything, and those lie beyond 2³¹ bytes."""
    net, rows = Net(), 33_000
    x = net.input((1, 8, 8, 1024), declared=(1, 8, "H", 1024))
    y = net.Relu(net.conv(net.conv(x, 16, 3, pads=[1] * 4), 16, 3, group=16, pads=[1] * 4))
    net.MaxPool(y - net.GlobalMaxPool(y) * 0.5, kernel_shape=[2, 2], strides=[2, 2])
    net.feeds["x"][:, :, :4] = 0
    tall = np.zeros((1, 8, rows, 1024), np.float32)
    tall[:, :, -8:] = net.feeds["x"]
    model = net.load()
    gap = np.abs(model(tall)[:, :, -3:] - net.run(backend="reference")[:, :, -3:]).max()
    print(f"With tensors of {16 * rows * 1024 * 4:,} bytes, the last rows are within {gap:.1g} of the reference")


def main() -> None:
    trials = {trial.__name__: trial for trial in (growth, memory, crowding, huge)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("trials", nargs="*", choices=[[], *trials], metavar="TRIAL")
    for name in parser.parse_args().trials or trials:
        trials[name]()


if __name__ == "__main__":
    main()
