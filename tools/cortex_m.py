"""Exports a model, runs it on Cortex-M boards in qemu, and prints its instructions and its memory.

    python tools/cortex_m.py MODEL.onnx [CPU...]

The inputs are random, and the outputs are compared with Python's.
"""

from __future__ import annotations

import struct
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import micrort
from micrort import cli

HERE = Path(__file__).resolve().parent
EXAMPLE = HERE.parent / "examples" / "cortex_m"
BOARDS = {"m3": "mps2-an385", "m4": "mps2-an386", "m7": "mps2-an500", "m55": "mps3-an547"}
FLAGS = ["-O2", "-Wall", "-Wextra", "-Werror", "--specs=nano.specs", "-nostartfiles", "-Wl,--gc-sections"]
FIGURES = struct.Struct("<QQ")

Arrays = Mapping[str, np.ndarray[Any, Any]]


class Measured(NamedTuple):
    outputs: bytes
    instructions: int
    stack: int
    ram: int  # all that is static, with the inputs and outputs
    flash: int


def build(folder: Path, cpu: str, feeds: Arrays, like: Arrays) -> Path:
    """Link a model that was exported under the name `net`."""
    sizes = [*(("input", x.nbytes) for x in feeds.values()), *(("output", y.nbytes) for y in like.values())]
    ports = " ".join(f"{side}(port{number}, {size})" for number, (side, size) in enumerate(sizes))
    target = [f"-mcpu=cortex-{cpu}", f"-mfloat-abi={'soft' if cpu == 'm3' else 'hard'}", f"-T{EXAMPLE / 'mps2.ld'}"]
    sources = [HERE / "cortex_m.c", EXAMPLE / "mps2.c", *folder.glob("net*.c")]
    options = [f"-I{folder}", f"-I{EXAMPLE}", f"-DPORTS(input, output)={ports}"]
    program = folder / f"{cpu}.elf"
    subprocess.run(["arm-none-eabi-gcc", *FLAGS, *target, *options, *sources, "-lm", "-o", program], check=True)
    return program


def measure(folder: Path, cpu: str, feeds: Arrays, like: Arrays) -> Measured:
    program = build(folder, cpu, feeds, like)
    qemu = ["qemu-system-arm", "-M", BOARDS[cpu], "-display", "none", "-semihosting", "-icount", "shift=0"]
    inputs = b"".join(x.tobytes() for x in feeds.values())
    done = subprocess.run([*qemu, "-kernel", program], input=inputs, capture_output=True, timeout=300)
    if done.returncode:
        raise RuntimeError(f"the {cpu} gave status {done.returncode}: {done.stdout + done.stderr!r}")
    instructions, stack = FIGURES.unpack(done.stdout[-FIGURES.size :])
    sizes = subprocess.run(["arm-none-eabi-size", program], capture_output=True, text=True, check=True).stdout
    text, data, bss = map(int, sizes.splitlines()[1].split()[:3])
    return Measured(done.stdout[: -FIGURES.size], instructions, stack, data + bss, text + data)


def main(path: str, *cpus: str) -> None:
    model, rng = micrort.load(path), np.random.default_rng(0)
    shapes = {info: [size if isinstance(size, int) else 1 for size in info.shape or ()] for info in model.inputs}
    feeds = {info.name: rng.integers(0, 128, shape).astype(info.dtype) for info, shape in shapes.items()}
    expected = model.run(feeds)
    with tempfile.TemporaryDirectory() as folder:
        if status := cli.main(["export", path, "--name", "net", "-o", folder]):
            raise SystemExit(status)
        for cpu in cpus or ("m4", "m55"):
            outputs, instructions, stack, ram, flash = measure(Path(folder), cpu, feeds, expected)
            is_same = outputs == b"".join(y.tobytes() for y in expected.values())
            memory = f"{ram:,} B of static RAM, {stack:,} of stack, {flash:,} of flash"
            print(
                f"{cpu}: {instructions / 1e6:.2f} M instructions; {memory}; {'the same' if is_same else 'other'} bits"
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
