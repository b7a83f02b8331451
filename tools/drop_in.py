"""Runs RapidOCR and Magika, unchanged, on micrort and on ONNX Runtime, and compares their answers and times.

    pip install rapidocr-onnxruntime magika pillow
    python tools/drop_in.py --pages 30 --threads 1

The pages all differ in size and text, so RapidOCR brings new input shapes throughout, and micrort's time includes
its planning. Each runtime has a process of its own. The exit status is 1 if any answer differs.
"""

from __future__ import annotations

import argparse
import json
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
RUNTIMES = ("onnxruntime", "micrort")
SCORE_TOLERANCE = 1e-3


def draw_pages(count: int, folder: Path) -> None:
    from PIL import Image, ImageDraw, ImageFont

    words = (ROOT / "LICENSE").read_text().split()
    for number in range(count):
        rng = random.Random(number)
        page = Image.new("RGB", (rng.randrange(600, 1100), rng.randrange(500, 1200)), "white")
        top = 20
        while top < page.height - 60:
            size, first = rng.randrange(18, 34), rng.randrange(len(words) - 10)
            text = " ".join(words[first : first + rng.randrange(1, 9)])
            ImageDraw.Draw(page).text((rng.randrange(20, 120), top), text, "black", ImageFont.load_default(size))
            top += size + rng.randrange(20, 60)
        page.save(folder / f"page{number:03}.png")


def read_pages(folder: Path, threads: int) -> dict[str, Any]:
    from rapidocr_onnxruntime import RapidOCR

    start = time.perf_counter()
    ocr = RapidOCR(intra_op_num_threads=threads)
    loaded = time.perf_counter()
    pages = [ocr(path) for path in sorted(folder.iterdir())]
    return {
        "answers": [[[box, text], float(score)] for lines, _ in pages for box, text, score in lines or ()],
        "seconds": {
            "load": loaded - start,
            "run": time.perf_counter() - loaded,
            **dict(zip(("detect", "turn", "read"), map(sum, zip(*(stages for _, stages in pages if stages))))),
        },
    }


def identify_files(folder: Path) -> dict[str, Any]:
    from magika import Magika

    files = [*sorted(folder.iterdir())[:3], *sorted(ROOT.glob("*.*"))]
    files += [path for name in ("docs", "examples", "models", "tools") for path in sorted((ROOT / name).rglob("*.*"))]
    files = [path for path in files if path.is_file() and path.suffix != ".pyc"]
    start = time.perf_counter()
    magika = Magika()
    loaded = time.perf_counter()
    results = magika.identify_paths(files)
    return {
        "answers": [[[path.name, str(result.output.label)], result.score] for path, result in zip(files, results)],
        "seconds": {"load": loaded - start, "run": time.perf_counter() - loaded},
    }


def work(runtime: str, package: str, folder: Path, threads: int) -> None:
    if runtime == "micrort":
        import micrort

        micrort.install_as_onnxruntime()
    report = read_pages(folder, threads) if package == "rapidocr" else identify_files(folder)
    assert sys.modules["onnxruntime"].InferenceSession.__module__.startswith(runtime)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(json.dumps({**report, "peak": peak}))


def compare(package: str, folder: Path, threads: int) -> bool:
    answers = []
    for runtime in RUNTIMES:
        command = [sys.executable, __file__, "--threads", str(threads), "--work", runtime, package, str(folder)]
        output = subprocess.check_output(command, env={**os.environ, "ORT_DISABLE_TELEMETRY": "1"})
        report = json.loads(output.splitlines()[-1])
        answers.append(report["answers"])
        times = "  ".join(f"{stage} {seconds:.2f} s" for stage, seconds in report["seconds"].items())
        print(f"{package} on {runtime:<11}  {times}  peak {report['peak'] / 1e6:.0f} MB", flush=True)
    differing = [(a, b) for a, b in zip(*answers) if a[0] != b[0] or abs(a[1] - b[1]) > SCORE_TOLERANCE]
    for pair in differing[:10]:
        print(*(f"  {runtime}: {answer}" for runtime, answer in zip(RUNTIMES, pair)), sep="\n")
    print(f"{package}: {len(answers[0])} and {len(answers[1])} answers, of which {len(differing)} differ")
    return not differing and len(answers[0]) == len(answers[1]) > 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--pages", type=int, default=30)
    parser.add_argument("--threads", type=int, default=-1, help="for RapidOCR (default: each runtime's own choice)")
    parser.add_argument("--only", choices=("rapidocr", "magika"))
    parser.add_argument("--work", nargs=3, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.work:
        work(args.work[0], args.work[1], Path(args.work[2]), args.threads)
        return 0
    with tempfile.TemporaryDirectory() as folder:
        draw_pages(args.pages, Path(folder))
        packages = [args.only] if args.only else ["rapidocr", "magika"]
        agreed = [compare(package, Path(folder), args.threads) for package in packages]
    return 0 if all(agreed) else 1


if __name__ == "__main__":
    sys.exit(main())
