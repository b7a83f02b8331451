"""Fuzzes the .mrt reader, the validator and the engine under AddressSanitizer and UBSan. It needs clang with libFuzzer.

The corpus and any findings stay in build/fuzz-mrt. Other arguments go to libFuzzer: give a finding's path to run it
again. MICRORT_ISA picks the kernel set.
"""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
from pathlib import Path

from build_library import compiler_for, run
from engine_build import ENGINE, KERNEL_SETS, ROOT

import micrort

FOLDER = ROOT / "build" / "fuzz-mrt"
# The validator bounds what is read and written, but not an address that is worked out and never used.
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize=pointer-overflow", "-fno-sanitize-recover=all", "-g1"]


def build() -> Path:
    os.environ |= {"CC": os.environ.get("FUZZ_CC", "clang"), "OPENMP": "0"}
    # Unrolled tiles would take very long to instrument, and touch the same memory.
    compact = ["generic", *(name for sets in KERNEL_SETS.values() for name in sets)]
    compiler = compiler_for(FOLDER, [*SANITIZERS, "-fsanitize=fuzzer-no-link"], compact)
    harness = compiler.compile(
        ROOT / "tests" / "embed" / "fuzz.c", "harness", ["-O2", "-fno-sanitize=all", f"-I{ENGINE}"]
    )
    run(
        *compiler.command,
        "-fsanitize=fuzzer",
        *SANITIZERS,
        harness,
        *compiler.compile_library(),
        "-lm",
        "-o",
        FOLDER / "fuzz",
    )
    return FOLDER / "fuzz"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=60)
    arguments, rest = parser.parse_known_args()
    os.environ["MICRORT_ISA"] = micrort.isa()  # Under a wrong name every file would be refused, and nothing tried.
    program, corpus = build(), FOLDER / "corpus"
    corpus.mkdir(exist_ok=True)
    for seed in (ROOT / "tests" / "embed").glob("*/*.mrt"):
        shutil.copyfile(seed, corpus / seed.name)
    findings = [argument for argument in rest if not argument.startswith("-")]
    options = [
        f"-max_total_time={arguments.seconds}",
        "-timeout=60",
        f"-artifact_prefix={FOLDER}/",
        "-print_final_stats=1",
    ]
    return subprocess.run([program, *options, *rest, *([] if findings else [corpus])]).returncode


if __name__ == "__main__":
    raise SystemExit(main())
