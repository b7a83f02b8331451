"""Installs micrort in each way that users do, and runs it from outside the checkout.

The engine is built twice: by the default compiler, from the sdist, into the wheel that auditwheel then repairs; and
by clang without OpenMP, through `pip install git+file://…`. This needs Linux, git, clang and a package index.
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
MODELS = ROOT / "models"
MAX_WHEEL_BYTES = 3_000_000
NO_OPENMP = "without OpenMP"

PROBE = """
import pathlib, sys, micrort
package = pathlib.Path(micrort.__file__).parent
assert package.is_relative_to(sys.prefix), package
assert (package / "py.typed").exists() and (package / "engine" / "_native.pyi").exists()
assert micrort.nn.max_pool2d([[[[1], [2]]]], (1, 2)).item() == 2
assert micrort.InferenceSession(sys.argv[1]).get_inputs()[0].name == "image"
"""

# Several callers share the threads, and so does a forked child.
THREADS = """
import concurrent.futures, os, sys, numpy as np, micrort
images = np.random.default_rng(0).random((16, 1, 28, 28), np.float32)
expected, model = micrort.load(sys.argv[1], threads=1)(images), micrort.load(sys.argv[1], threads=2)
before = len(os.listdir("/proc/self/task"))
assert np.array_equal(model(images), expected)
assert len(os.listdir("/proc/self/task")) - before == min(len(os.sched_getaffinity(0)), 2) - 1
with concurrent.futures.ThreadPoolExecutor(4) as callers:
    assert all(np.array_equal(found, expected) for found in callers.map(model, [images] * 200))
if not os.fork():
    os._exit(not np.array_equal(model(images), expected))
assert os.wait()[1] == 0
"""


class Sandbox:
    """A new virtual environment, in a folder from which the checkout can't be imported."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        venv.create(folder / "venv", with_pip=True)
        self._environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
        self._environment["PATH"] = f"{folder / 'venv' / 'bin'}{os.pathsep}{os.environ['PATH']}"

    def run(self, *command: str | Path, **environment: str) -> str:
        result = subprocess.run(
            command, cwd=self.folder, env=self._environment | environment, capture_output=True, text=True
        )
        if result.returncode:
            sys.exit(f"{result.stdout}{result.stderr}\nfailed: {' '.join(map(str, command))}")
        return result.stdout

    def install(self, package: str, **environment: str) -> None:
        self.run("pip", "uninstall", "--yes", "micrort")
        self.run("pip", "install", "--no-compile", package, **environment)

    def only(self, pattern: str) -> Path:
        (path,) = self.folder.glob(pattern)
        return path


def require(holds: bool, failure: str) -> None:
    if not holds:
        sys.exit(f"failed: {failure}")


def try_out(box: Sandbox, title: str, has_openmp: bool) -> None:
    version = box.run("micrort", "--version").strip()
    require((NO_OPENMP not in version) == has_openmp, f"{title} calls itself {version}")
    box.run("python", "-c", PROBE, MODELS / "digits.onnx")
    box.run("python", "-c", THREADS, MODELS / "digits.onnx")
    box.run("micrort", "check", MODELS / "digits.onnx", MODELS / "samples", "--threads", "2")
    box.run("micrort", "inspect", MODELS / "digits.onnx", "--html", "digits.html")
    box.run("micrort", "compile", MODELS / "digits.onnx", "-o", "digits.mrt")
    for model in (MODELS / "digits.onnx", "digits.mrt"):
        records = map(json.loads, box.run("micrort", "infer", model, MODELS / "samples", "--json").splitlines())
        digits = [record["outputs"]["probabilities"]["top"][0][0]["index"] for record in records]
        require(digits == list(range(10)), f"{title} read the samples as {digits}")
    timing = json.loads(box.run("micrort", "bench", "digits.mrt", "--threads", "2", "--runs", "1", "--json"))
    require(timing["threads"] == 2, f"{title} ran on {timing['threads']} threads")
    print(f"ok: {title}: {version}", flush=True)


def repository(box: Sandbox, sdist: Path) -> Path:
    """Return the checkout, or if it has no history, a repository with the same sources."""
    if (ROOT / ".git").exists():
        return ROOT
    shutil.unpack_archive(sdist, box.folder / "source")
    source = box.only("source/*")
    for command in (["init"], ["add", "."], ["commit", "--message", "Sources"]):
        box.run("git", "-C", source, "-c", "user.name=check", "-c", "user.email=check@example.invalid", *command)
    return source


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--keep", metavar="FOLDER", type=Path, help="copy the sdist and the repaired wheel here")
    args = parser.parse_args()
    for tool in ("git", "clang"):
        require(bool(shutil.which(tool)), f"{tool} is not installed")

    with tempfile.TemporaryDirectory() as folder:
        box = Sandbox(Path(folder))
        box.run("pip", "install", "--no-compile", "build", "auditwheel", "patchelf")
        box.run("python", "-m", "build", "--sdist", "--outdir", "sdist", ROOT)
        sdist = box.only("sdist/*.tar.gz")
        # The two halves of `pip install SDIST`, so that the wheel between them can be repaired.
        box.run("pip", "wheel", "--no-deps", "--no-cache-dir", "--wheel-dir", "built", sdist)
        built = box.only("built/*.whl")
        box.install(f"{built}[images]")
        try_out(box, sdist.name, has_openmp=True)

        box.run("auditwheel", "repair", "--wheel-dir", "repaired", built)
        wheel = box.only("repaired/*.whl")
        size = wheel.stat().st_size
        require(size <= MAX_WHEEL_BYTES, f"the wheel has {size:,} bytes, over the limit of {MAX_WHEEL_BYTES:,}")
        box.install(str(wheel))
        box.run("micrort", "export", MODELS / "digits.onnx", "-o", "exported")
        box.run("cc", *sorted(box.folder.glob("exported/*.c")), "-fsyntax-only")
        try_out(box, f"{wheel.name} ({size:,} bytes)", has_openmp=True)

        by_clang = {"CC": "clang", "OPENMP": "0", "MICRORT_COMPACT": "1", "PIP_NO_CACHE_DIR": "1"}
        box.install(f"git+{repository(box, sdist).as_uri()}", **by_clang)
        try_out(box, "git+file, by clang", has_openmp=False)
        if args.keep:
            args.keep.mkdir(parents=True, exist_ok=True)
            for package in (sdist, wheel):
                shutil.copy(package, args.keep)


if __name__ == "__main__":
    main()
