#!/usr/bin/env python3
"""How time and memory grow when an operator's job is ten times as large.

    python tools/growth.py [PATTERN]

Time is one thread's CPU time for a run. Memory is the peak that loading and running once allocate.
"""

from __future__ import annotations

import argparse
import mmap
import re
import sys
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import micrort

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from builder import Net
from frontend.graphs import parse

ROUNDS = 5

# Each builds its job, at so many times the usual size. It may return options for `load`.
Job = Callable[[Net, int], Any]


def boxes(net: Net, count: int) -> Any:
    """Scatter small boxes at a density that doesn't depend on their number."""
    corners = net.rng.uniform(0, count**0.5, (1, count, 2))
    return np.concatenate([corners, corners + 2], -1).astype(np.float32)


def positions(net: Net, size: int, *shape: int) -> Any:
    return net.input(net.rng.integers(0, size, shape))


def attention(net: Net, times: int) -> None:
    net.Attention(net.input((1, 4, 64, 64)), *(net.input((1, 4, 500 * times, 64)) for _ in range(2)))


def suppression(net: Net, times: int) -> None:
    count = 5_000 * times
    net.NonMaxSuppression(net.input(boxes(net, count)), net.input((1, 1, count)), [300], [0.5])


def regions(net: Net, times: int) -> None:
    count = 30 * times
    corners = net.input(boxes(net, count)[0] * 2)
    net.RoiAlign(net.input((1, 32, 50, 50)), corners, positions(net, 1, count), output_height=7, output_width=7)


def scan(net: Net, times: int) -> None:
    body = parse("b (float[64] h, float[64] x) => (float[64] next, float[64] y) { next = Add(h, x) y = Tanh(next) }")
    net.Scan(net.input((64,)), net.input((500 * times, 64)), num_scan_inputs=1, body=body.graph, outputs=2)


def loop(net: Net, times: int) -> None:
    text = """b (int64 i, bool c, float[64] h) => (bool d, float[64] next, float[64] y) {
        d = Identity(c) next = Tanh(h) y = Neg(next)
    }"""
    net.Loop(net.input(np.array(500 * times)), None, net.input((64,)), body=parse(text).graph, outputs=2)


def frame(net: Net, times: int) -> dict[str, Any]:
    net.Relu(net.input((1, 3, 224, 224)))
    net.feeds["x"] = net.random((360 * 3 // 2 * times, 640), np.uint8)
    return {"frames": {"x": micrort.Frame("nv12", antialias=True)}}


JOBS: dict[str, Job] = {
    "Attention, keys": attention,
    "Compress": lambda net, n: net.Compress(net.input((100_000 * n,)), net.input((100_000 * n,), bool)),
    "CumSum": lambda net, n: net.CumSum(net.input((4, 50_000 * n)), 1),
    "DFT, length": lambda net, n: net.DFT(net.input((8, 20_000 * n, 2))),
    "DFT, a prime length": lambda net, n: net.DFT(net.input((8, {1: 2_003, 10: 20_011}[n], 2))),
    "Frame, area": frame,
    "GatherElements": lambda net, n: net.GatherElements(net.input((1_000 * n, 64)), positions(net, 900, 1_000 * n, 64)),
    "GridSample": lambda net, n: net.GridSample(net.input((1, 16, 64, 64)), net.input((1, 64 * n, 64, 2))),
    "Loop, turns": loop,
    "Multinomial": lambda net, n: net.Multinomial(net.input((4, 5_000 * n)), sample_size=500 * n),
    "NonMaxSuppression": suppression,
    "NonZero": lambda net, n: net.NonZero(net.input((100 * n, 1_000), bool)),
    "RandomNormalLike": lambda net, n: net.RandomNormalLike(net.input((100_000 * n,))),
    "RoiAlign, regions": regions,
    "Scan, length": scan,
    "ScatterND": lambda net, n: net.ScatterND(
        net.input((5_000 * n, 16)), positions(net, 5_000 * n, 2_000 * n, 1), net.input((2_000 * n, 16)), reduction="add"
    ),
    "STFT of 30 s": lambda net, n: net.STFT(net.input((1, 480_000 * n, 1)), 160, net.random((400,))),
    "TopK of a tenth": lambda net, n: net.TopK(net.input((4, 10_000 * n)), [1_000 * n], outputs=2),
    "Unique": lambda net, n: net.Unique(positions(net, 10_000 * n, 20_000 * n), outputs=4),
}


def measure(job: Job, times: int) -> tuple[float, int]:
    """Return the seconds of a run, and the peak bytes."""
    net = Net(opset=23)
    options = job(net, times)
    data = net.proto().SerializeToString()
    tracemalloc.start()
    with mock.patch("mmap.mmap", wraps=mmap.mmap) as mapping:  # Large contexts are mapped, and so not traced.
        model = micrort.load(data, threads=1, **options if isinstance(options, dict) else {})
        model.run(net.feeds)
    peak = tracemalloc.get_traced_memory()[1] + max((call.args[1] for call in mapping.call_args_list), default=0)
    tracemalloc.stop()
    seconds = []
    for _ in range(ROUNDS):
        start = time.thread_time()
        model.run(net.feeds)
        seconds.append(time.thread_time() - start)
    return min(seconds), peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pattern", nargs="?", default="", help="only the jobs whose names match")
    pattern = parser.parse_args().pattern
    print(f"{'':22} {'usual ms':>9} {'time':>7} {'memory':>7}")
    for name in filter(re.compile(pattern).search, JOBS):
        measure(JOBS[name], 1)  # which imports all that it needs
        (seconds, peak), (more_seconds, higher_peak) = (measure(JOBS[name], times) for times in (1, 10))
        print(f"{name:22} {1e3 * seconds:9.2f} {more_seconds / seconds:6.1f}× {higher_peak / peak:6.1f}×", flush=True)


if __name__ == "__main__":
    main()
