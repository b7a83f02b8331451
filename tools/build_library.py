"""Builds libmicrort, static and shared, with its header, pkg-config file and CMake config.

CC, CFLAGS, LDFLAGS, OPENMP=0 and FAST_GENERIC=1 are taken from the environment.
It needs Cython, and an ELF toolchain with objcopy.
"""

from __future__ import annotations

import argparse
import os
import re
import shlex
import shutil
import subprocess
import sysconfig
from pathlib import Path

from engine_build import ENGINE, ROOT, Compiler, never_imported

SONAME = "libmicrort.so.0"
FREESTANDING = ENGINE / "port" / "freestanding"
# Nothing unwinds through the engine.
SMALL = ["-fno-asynchronous-unwind-tables", "-fno-unwind-tables"]


def version() -> str:
    return re.findall(r'__version__ = "(.+)"', (ROOT / "micrort" / "version.py").read_text())[0]


def public_functions() -> list[str]:
    return re.findall(r"^MICRORT_API [^(]*\b(micrort_\w+)\(", (ENGINE / "micrort.h").read_text(), re.MULTILINE)


def python_headers(folder: Path) -> Path:
    """Python's headers, with a pyconfig.h that suits any target."""
    shutil.copytree(sysconfig.get_path("include"), folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
    shutil.copyfile(FREESTANDING / "pyconfig.h", folder / "pyconfig.h")
    return folder


def engine_objects(compiler: Compiler) -> list[Path]:
    return compiler.compile_engine("library", f'-DMICRORT_VERSION="{version()}"', *never_imported("library", "library"))


def compiler_for(objects: Path, flags: list[str], compact_sets: list[str]) -> Compiler:
    return Compiler(
        shlex.split(os.environ.get("CC") or "cc"),
        [str(python_headers(objects / "python"))],
        objects,
        flags,
        compact_sets,
    )


def run(*command: object) -> None:
    subprocess.run(list(map(str, command)), check=True)


def merge(compiler: Compiler, objects: list[Path]) -> Path:
    """One object that holds only what the public functions reach, and shows only their names."""
    merged, public = compiler.folder / "micrort.o", public_functions()
    roots = [f"-Wl,-u,{name}" for name in public]
    run(*compiler.command, "-r", "-nostdlib", "-Wl,--gc-sections", *roots, *objects, "-o", merged)
    objcopy = compiler.ask("-print-prog-name=objcopy").strip()
    run(objcopy, *(f"--keep-global-symbol={name}" for name in public), merged)
    listed = subprocess.check_output([compiler.ask("-print-prog-name=nm").strip(), merged], text=True)
    if variables := re.findall(r" [bB] (__pyx\w+)", listed):
        raise SystemExit(f"the engine reads {', '.join(variables)}, which only importing a module would set")
    # What was dropped leaves its undefined symbols behind.
    run(objcopy, *(f"--strip-symbol={name}" for name in re.findall(r" U (_*Py\w+)", listed)), merged)
    return merged


def link(compiler: Compiler, merged: Path, lib: Path) -> None:
    static, shared = lib / "libmicrort.a", lib / "libmicrort.so"
    static.unlink(missing_ok=True)
    run(compiler.ask("-print-prog-name=ar").strip(), "rcsD", static, merged)
    # With -z defs, anything that still needs Python stops the build here, not a program later.
    options = ["-shared", f"-Wl,-soname,{SONAME},-z,defs,--gc-sections,--as-needed"]
    extra = shlex.split(os.environ.get("LDFLAGS", ""))
    run(*compiler.command, *options, *extra, merged, *compiler.openmp_flags, "-lm", "-o", lib / SONAME)
    shared.unlink(missing_ok=True)
    shared.symlink_to(SONAME)


def describe(compiler: Compiler, lib: Path) -> None:
    """These find the library by their own place, so the folder can be moved."""
    values = {"VERSION": version(), "SONAME": SONAME, "OPENMP": " ".join(compiler.openmp_flags)}
    for template in (ROOT / "tools" / "library").glob("*.in"):
        folder = lib / ("pkgconfig" if template.name.endswith(".pc.in") else "cmake/micrort")
        folder.mkdir(parents=True, exist_ok=True)
        (folder / template.stem).write_text(re.sub(r"@(\w+)@", lambda match: values[match[1]], template.read_text()))


def build(prefix: Path, objects: Path | None = None) -> None:
    target = Compiler(shlex.split(os.environ.get("CC") or "cc"), [], prefix).ask("-dumpmachine").strip()
    # Few x86 CPUs lack AVX2, and their set at full size would add a third to the library.
    compact_sets = ["generic"] if target.startswith("x86_64") and os.environ.get("FAST_GENERIC") != "1" else []
    compiler = compiler_for((objects or prefix / "objects").resolve() / target, SMALL, compact_sets)
    lib, include = prefix / "lib", prefix / "include"
    for folder in (lib, include):
        folder.mkdir(parents=True, exist_ok=True)
    link(compiler, merge(compiler, engine_objects(compiler)), lib)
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
