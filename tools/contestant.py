"""The process being measured: Python, NumPy and one runtime, answering pickled requests on standard input.

Any other import here would flatter a runtime that needs it too, and burden the rest. That is why the outputs
are judged by the parent, and why there is no `multiprocessing` or `statistics`.
"""

from __future__ import annotations

import os
import pickle
import sys
import time

from peers import RUNTIMES, Run

TURN_SECONDS = 0.12
RUNS_TO_PEAK = 3  # ONNX Runtime, for one, allocates its planned buffer on the second run


def median_seconds(run: Run) -> float:
    run()
    times: list[float] = []
    deadline = time.perf_counter() + TURN_SECONDS
    while len(times) < 3 or time.perf_counter() < deadline:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return sorted(times)[len(times) // 2]


def peak_resident_bytes() -> int:
    if sys.platform == "linux":
        # Linux carries getrusage's peak over an exec, so that would be the parent's.
        with open("/proc/self/status", "rb") as status:
            return next(int(line.split()[1]) * 1024 for line in status if line.startswith(b"VmHWM:"))
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def serve(runtime: str) -> None:
    requests, answers = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # several runtimes print from native code, which would corrupt the answers

    def answer(value: object) -> None:
        pickle.dump(value, answers)
        answers.flush()

    job = pickle.load(requests)
    baseline = peak_resident_bytes()
    run = RUNTIMES[runtime].load(job)
    run()
    answer("ready")
    while True:
        match pickle.load(requests):
            case "latency":
                answer(median_seconds(run))
            case "memory":
                for _ in range(RUNS_TO_PEAK):
                    run()
                answer(peak_resident_bytes() - baseline)
            case "outputs":
                answer(run())


if __name__ == "__main__":
    try:
        serve(sys.argv[1])
    except Exception as error:
        sys.exit(f"\n{error!r}")  # the parent reports the last line
