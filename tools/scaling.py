#!/usr/bin/env python3
"""How well models divide among more threads than this machine may have, by counting, as a Markdown table.

    python tools/scaling.py MODELS --threads 4 8 16

MODELS are ONNX files, or folders as for benchmark.py. Nothing is timed. Work is in the engine's own rough cycles, and
each thread does only its own share. So the counts leave out what barriers and caches cost, and what helping gains.

    repeated   work beyond that of one thread, which is the halos of chains
    idle       the part of the threads' time that they wait at barriers
    speed-up   one thread's work over the longest path, which takes the largest share between each two barriers
"""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
import onnx
from workloads import Shapes, find_models, name_of

import micrort
from micrort import engine
from micrort.runtime import executable


class Count(NamedTuple):
    """The work of a plan, with a row for each barrier."""

    tasks: tuple[int, ...]
    shares: np.ndarray  # the cycles that fall to each thread

    @property
    def work(self) -> float:
        return float(self.shares.sum())

    @property
    def longest_path(self) -> float:
        return float(self.shares.max(1).sum())

    @property
    def idle_at_barriers(self) -> np.ndarray:
        """The part of all the threads' time that is lost at each."""
        waits = self.shares.max(1) - self.shares.mean(1)
        return waits / self.longest_path


def count(source: Path | onnx.ModelProto, threads: int, shapes: Shapes | None = None) -> Count:
    programs, make = [], engine.Program

    def record(*arguments: object) -> engine.Program:
        programs.append(make(*arguments))
        return programs[-1]

    with (
        mock.patch.object(executable, "reachable_cores", lambda: threads),
        mock.patch.object(engine, "Program", record),
    ):
        micrort.load(source, threads=threads, shapes=shapes)
    if len(programs) != 1:
        raise SystemExit("the model has no single plan, since its sizes are free or depend on data")
    tasks, shares = zip(*programs[0].workloads(), strict=True)
    return Count(tasks, np.array(shares))


def sample_shapes(path: Path) -> Shapes | None:
    sample = path.with_name("input.npz")
    return {name: array.shape for name, array in np.load(sample).items()} if sample.exists() else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--threads", nargs="+", type=int, default=[4, 8, 16])
    options = parser.parse_args()
    print("| Model | Threads | Barriers | Repeated | Idle | Idle at the worst | Speed-up |\n|---|" + "--:|" * 6)
    for path in find_models(options.models):
        shapes = sample_shapes(path)
        alone = count(path, 1, shapes).work
        for threads in options.threads:
            own = count(path, threads, shapes)
            idle = own.idle_at_barriers
            print(
                f"| `{name_of(path)}` | {own.shares.shape[1]} | {len(idle)} | {own.work / alone - 1:.0%} "
                f"| {idle.sum():.0%} | {idle.max():.0%} | {alone / own.longest_path:.1f} |"
            )


if __name__ == "__main__":
    main()
