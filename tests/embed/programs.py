"""Builds libmicrort for a target, and C programs on it, and runs them."""

import fcntl
import os
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pytest

HERE = Path(__file__).parent
ROOT = HERE.parent.parent
STRICT = ["-std=c11", "-O1", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]


def need(*tools):
    if missing := [tool for tool in tools if not shutil.which(tool)]:
        pytest.skip(f"needs {', '.join(missing)}")


def output_of(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@dataclass(frozen=True)
class Library:
    prefix: Path
    compiler: tuple[str, ...]
    link_flags: tuple[str, ...]
    emulator: tuple[str, ...] = ()

    def program(self, source):
        return _program(self, source)

    def execute(
        self, file, feeds=(), isa="best", threads=1, mode="openmp", under=(), more_files=(), largest=None, context=None
    ):
        """With the `largest` feeds, which memory is set aside for, the model is specialised for the others.

        A model with blocks starts in a `context` of so many bytes.
        """
        command = [*under, *self.emulator, self.program(HERE / "runner.c"), file, isa, threads, mode, *more_files]
        data = b"".join(np.asarray(x).tobytes() for x in feeds)
        sizes = {"SIZES": _sizes(feeds), "LARGEST": _sizes(largest)} if largest else {}
        sizes |= {"CONTEXT": str(context)} if context else {}
        return subprocess.run(list(map(str, command)), input=data, env=os.environ | sizes, capture_output=True)

    def run(self, file, feeds, like, **options):
        """Outputs named, shaped and typed as in `like`. The feeds are in the model's order."""
        done = self.execute(file, feeds.values(), **options)
        assert done.returncode == 0, (done.returncode, done.stderr.decode())
        return split(done.stdout, like)


def _sizes(feeds):
    return " ".join(str(size) for x in feeds for size in x.shape)


def split(data, like):
    results, start = {}, 0
    for name, y in like.items():
        results[name], start = np.frombuffer(data[start : start + y.nbytes], y.dtype).reshape(y.shape), start + y.nbytes
    assert start == len(data)
    return results


@cache
def _program(library, source):
    target, prefix = library.prefix / f"{source.stem}.test", library.prefix
    libraries = [prefix / "lib" / "libmicrort.a", "-pthread", *library.link_flags]
    output_of(*library.compiler, *STRICT, f"-I{prefix / 'include'}", source, *libraries, "-o", target)
    return target


@cache
def build(compiler=None, openmp=True):
    """As `make lib` does, and sharing its objects, so that only what has changed is compiled."""
    pytest.importorskip("Cython")
    if sys.platform != "linux":
        pytest.skip("libmicrort is built for Linux")
    command = tuple(shlex.split(compiler or os.environ.get("CC") or "cc"))
    need(command[0])
    name = (compiler or "native") + ("" if openmp else "-no-openmp")
    prefix = ROOT / "build" / "tests" / os.environ.get("PYTEST_XDIST_WORKER", "") / name
    objects = ROOT / "build" / "objects"
    settings = {**os.environ, "CC": shlex.join(command), "CFLAGS": "", "LDFLAGS": "", "MICRORT_SIMDE": ""}
    settings |= {} if openmp else {"OPENMP": "0"}
    objects.mkdir(parents=True, exist_ok=True)
    with open(objects / f"{compiler or 'native'}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Tests may run in several processes.
        output_of(sys.executable, ROOT / "tools" / "build_library.py", prefix, "--objects", objects, env=settings)
    flags = (prefix / "lib" / "pkgconfig" / "micrort.pc").read_text().split("Libs.private:")[1].split()
    return Library(prefix, command, tuple(flags))
