"""Builds libmicrort, static and shared, with its header, pkg-config file and CMake config.

CC, CFLAGS, LDFLAGS, OPENMP=0, SHARED=0, FAST_GENERIC=1 and MICRORT_COMPACT=1 are taken from the environment.
It needs Cython.
"""

from __future__ import annotations

import argparse
import os
import re
import shlex
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

from engine_build import ENGINE, ROOT, Compiler, version

SONAME = "libmicrort.so.0"


def compiler_for(objects: Path, flags: list[str], compact_sets: list[str]) -> Compiler:
    return Compiler(shlex.split(os.environ.get("CC") or "cc"), [], objects, flags, compact_sets)


def run(*command: object) -> None:
    subprocess.run(list(map(str, command)), check=True)


def archive(compiler: Compiler, objects: list[Path], lib: Path) -> None:
    static = lib / "libmicrort.a"
    static.unlink(missing_ok=True)
    run(compiler.ask("-print-prog-name=ar").strip(), "rcsD", static, *objects)


def link(compiler: Compiler, objects: list[Path], target: Path, options: str) -> None:
    extra = shlex.split(os.environ.get("LDFLAGS", ""))
    run(*compiler.command, "-shared", f"-Wl,{options}", *extra, *objects, *compiler.openmp_flags, "-lm", "-o", target)


def link_elf(compiler: Compiler, objects: list[Path], lib: Path) -> None:
    link(compiler, objects, lib / SONAME, f"-soname,{SONAME},-z,defs,--gc-sections,--as-needed")
    (lib / "libmicrort.so").unlink(missing_ok=True)
    (lib / "libmicrort.so").symlink_to(SONAME)


def link_dll(compiler: Compiler, lib: Path) -> None:
    objects = compiler.compile_library("-DMICRORT_API=__declspec(dllexport)")
    link(compiler, objects, lib / "micrort.dll", f"--gc-sections,--out-implib,{lib / 'libmicrort.dll.a'}")


def describe(compiler: Compiler, lib: Path) -> None:
    """Write pkg-config's and CMake's files. They find the library by their own place, so the folder can be moved."""
    values = {"VERSION": version(), "SONAME": SONAME, "OPENMP": " ".join(compiler.openmp_flags)}
    for template in (ROOT / "tools" / "library").glob("*.in"):
        folder = lib / ("pkgconfig" if template.name.endswith(".pc.in") else "cmake/micrort")
        folder.mkdir(parents=True, exist_ok=True)
        (folder / template.stem).write_text(re.sub(r"@(\w+)@", lambda match: values[match[1]], template.read_text()))


def build(prefix: Path, objects: Path | None = None) -> None:
    target = Compiler(shlex.split(os.environ.get("CC") or "cc"), [], prefix).ask("-dumpmachine").strip()
    # Few x86 CPUs lack AVX2, and their set at full size would add a third to the library.
    compact_sets = ["generic"] if target.startswith("x86_64") and os.environ.get("FAST_GENERIC") != "1" else []
    compiler = compiler_for((objects or prefix / "objects").resolve() / target, [], compact_sets)
    compiler = replace(compiler, compact_level="-Os")
    if os.environ.get("MICRORT_COMPACT") == "1":
        compiler = replace(compiler, compact_sets=list(compiler.kernel_sets))
    lib, include = prefix / "lib", prefix / "include"
    for folder in (lib, include):
        folder.mkdir(parents=True, exist_ok=True)
    compiled = compiler.compile_library()
    archive(compiler, compiled, lib)
    if os.environ.get("SHARED") != "0":
        if re.search("mingw|windows", target):
            link_dll(compiler, lib)
        else:
            link_elf(compiler, compiled, lib)
    shutil.copyfile(ENGINE / "micrort.h", include / "micrort.h")
    describe(compiler, lib)
    threads = "with OpenMP" if compiler.openmp_flags else "without OpenMP"
    print(f"{lib}: libmicrort {version()} for {target} ({', '.join(compiler.kernel_sets)}), {threads}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", nargs="?", type=Path, default=ROOT / "build", help="gets lib/ and include/")
    parser.add_argument("--objects", type=Path, help="where to keep the objects (default: PREFIX/objects)")
    arguments = parser.parse_args()
    try:
        build(arguments.prefix, arguments.objects)
    except (subprocess.CalledProcessError, FileNotFoundError) as error:
        raise SystemExit(f"cannot build libmicrort: {error}") from None
