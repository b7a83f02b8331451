"""Cross-builds the wheel for Linux on aarch64, and runs a model from it under qemu.

This needs aarch64-linux-gnu-gcc, qemu-user, a package index, and micromamba to fetch a Python for aarch64.
"""

from __future__ import annotations

import argparse
import json
import shutil
import sys
import tempfile
from pathlib import Path

from check_packages import MAX_WHEEL_BYTES, MODELS, ROOT, Sandbox, require

TARGET = "aarch64-linux-gnu"
SYSTEM = Path("/usr", TARGET)  # its C library and libgomp
VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"  # The wheel is for the Python that builds it.
PLATFORMS = ["manylinux_2_28_aarch64", "manylinux_2_27_aarch64", "manylinux2014_aarch64"]
CPUS = {"cortex-a72": "neon", "cortex-a76": "neondot", "max": "neoni8mm"}  # with the kernel set that each should take


def fetch_python(box: Sandbox) -> Path:
    prefix = box.folder / "python"
    options = ["--yes", "--no-pyc", "--channel", "conda-forge", "--platform", "linux-aarch64"]
    box.run("micromamba", "create", *options, "--prefix", prefix, f"python={VERSION}", "libstdcxx")
    return prefix


def install(box: Sandbox, package: str, folder: str, *platforms: str) -> Path:
    """Install a package for aarch64 into a new folder, with what it needs."""
    options = ["--no-compile", "--only-binary=:all:", *(f"--platform={name}" for name in (*platforms, *PLATFORMS))]
    box.run("pip", "install", *options, "--target", folder, package)
    return box.folder / folder


def build_wheel(box: Sandbox, python: Path) -> Path:
    """Build with this machine's Python, but against the target's headers."""
    numpy = install(box, "numpy>=2", "numpy-for-arm")
    box.run("python", "-m", "build", "--sdist", "--outdir", "sdist", ROOT)
    cross = {
        "CC": f"{TARGET}-gcc",
        "CFLAGS": f"-I{python}/include/python{VERSION} -I{numpy}/numpy/_core/include",
        "LDSHARED": f"{TARGET}-gcc -shared",
        "SETUPTOOLS_EXT_SUFFIX": f".cpython-{VERSION.replace('.', '')}-{TARGET}.so",
    }
    for_arm = "--config-settings=--build-option=--plat-name=linux_aarch64"
    box.run("pip", "wheel", "--no-deps", "--no-cache-dir", for_arm, "-w", "built", box.only("sdist/*.tar.gz"), **cross)
    box.run(
        "auditwheel", "repair", "-w", "repaired", box.only("built/*.whl"), AUDITWHEEL_LD_LIBRARY_PATH=f"{SYSTEM}/lib"
    )
    return box.only("repaired/*.whl")


def try_out(box: Sandbox, python: Path, packages: Path, cpu: str) -> None:
    emulator = ["qemu-aarch64", "-L", str(SYSTEM), "-cpu", cpu]
    emulator += ["-E", f"PYTHONPATH={packages}", "-E", f"LD_LIBRARY_PATH={python / 'lib'}"]
    guest = [*emulator, str(python / "bin" / f"python{VERSION}"), "-s"]
    isa = box.run(*guest, "-c", "import micrort; print(micrort.isa())").strip()
    require(isa == CPUS[cpu], f"on {cpu} it took the {isa} kernels")
    said = box.run(*guest, "-m", "micrort", "infer", MODELS / "digits.onnx", MODELS / "samples", "--json")
    digits = [json.loads(line)["outputs"]["probabilities"]["top"][0][0]["index"] for line in said.splitlines()]
    require(digits == list(range(10)), f"on {cpu} it read the samples as {digits}")
    print(f"ok: {cpu}, {isa}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--python", metavar="PREFIX", type=Path, help=f"a Python {VERSION} for aarch64, with headers")
    parser.add_argument("--keep", metavar="FOLDER", type=Path, help="copy the repaired wheel here")
    args = parser.parse_args()
    for tool in (f"{TARGET}-gcc", "qemu-aarch64", *([] if args.python else ["micromamba"])):
        require(bool(shutil.which(tool)), f"{tool} is not installed")

    with tempfile.TemporaryDirectory() as folder:
        box = Sandbox(Path(folder))
        box.run("pip", "install", "--no-compile", "build", "auditwheel>=6.4", "patchelf")
        python = args.python.resolve() if args.python else fetch_python(box)
        wheel = build_wheel(box, python)
        size = wheel.stat().st_size
        require(size <= MAX_WHEEL_BYTES, f"the wheel has {size:,} bytes, over the limit of {MAX_WHEEL_BYTES:,}")
        print(f"ok: {wheel.name} ({size:,} bytes)", flush=True)
        if args.keep:
            args.keep.mkdir(parents=True, exist_ok=True)
            shutil.copy(wheel, args.keep)
        packages = install(box, f"{wheel}[images]", "packages", *wheel.stem.rpartition("-")[2].split("."))
        for cpu in CPUS:
            try_out(box, python, packages, cpu)


if __name__ == "__main__":
    main()
