"""How the engine is compiled. setup.py and the builds without Python both take their flags from here."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from plain_c import plain_c

ROOT = Path(__file__).resolve().parent.parent
ENGINE = ROOT / "micrort" / "engine"
EMULATIONS = ROOT / "tests" / "engine"  # has the stand-ins for instructions that the CPU lacks
TRANSLATIONS = ROOT / "build" / "cython"  # The C is the same for every compiler and target, so all builds share it.
# What Cython translates. Each includes the .pxi files that it is made of.
UNITS = {"_native": "_native.pyx", "library": "api/library.pyx", "dot": "kernels/dot.pyx"}
# The plain C of those that need no Python. It lies among the headers, and is installed with them.
PLAIN_C = {"library": ENGINE / "engine.inc", "dot": ENGINE / "kernels.inc"}

DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "initializedcheck": False,
    "auto_pickle": False,
    "binding": False,
}

AVX2 = ["-mavx2", "-mfma", "-mf16c"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512dq", "-mavx512bw", "-mavx512vl"]
# By the start of the compiler's target triple. port/all_sets.h lists the same sets, with what each needs of the CPU.
# It also lists amx and avx512bf16, which are further entries to the unit of avx512, and neoni8mm, to that of neondot.
KERNEL_SETS = {
    "x86_64": {"avx512": [*AVX512, "-mavx512vnni"], "avx512bw": AVX512, "avxvnni": AVX2, "avx2": AVX2, "generic": []},
    "aarch64": {"neondot": ["-march=armv8.2-a+dotprod+fp16"], "neon": []},
    "armhf": {"neon32": ["-march=armv7-a", "-mfpu=neon-vfpv4"], "generic": []},
}
# The sets that are built from dot.pyx, and the plainer one that does the rest of each one's work.
DOT_SETS = {"avx512": "avx512bw", "avxvnni": "avx2", "neondot": "neon", "neon32": "generic"}
# The instructions of amx and avxvnni, which binutils knows from 2.36 and Clang from 12.
NEWER_X86 = 'int main(void) { __asm__("tdpbusd %tmm2, %tmm1, %tmm0; {vex} vpdpbusd %ymm2, %ymm1, %ymm0"); }'
# GCC and Clang know this from 10 and 11. Neither emits i8mm's instructions unasked, so neondot may be built with it.
I8MM = "-march=armv8.2-a+dotprod+fp16+i8mm"
NEWER_ARM = 'int main(void) { __asm__("usmmla v0.4s, v1.16b, v2.16b"); return __ARM_FEATURE_MATMUL_INT8; }'

COMMON = [
    "-DMICRORT_ALL_SETS",
    "-fPIC",
    "-ffp-contract=off",  # Results must not depend on where the compiler chooses to fuse.
    "-fno-math-errno",
    "-fno-strict-aliasing",
    "-fvisibility=hidden",
    "-ffunction-sections",
    "-fdata-sections",
    "-DNDEBUG",
    f"-I{ENGINE}",
]
COLD = ["-Os"]
NO_UNWINDING = ["-fno-asynchronous-unwind-tables", "-fno-unwind-tables"]  # Nothing unwinds through the plain C.
# Sums stay in registers only where a tile is inlined and unrolled for constant sizes.
HOT = ["-O3", "-DMICRORT_UNROLLS"]
HOT_GCC = [
    "--param=max-completely-peel-times=36",
    "--param=max-completely-peeled-insns=2000",
    "-fno-tree-vectorize",
    *("-fno-unswitch-loops", "-fno-split-loops", "-fno-split-paths"),  # They would copy each tile several times over.
    # Each of these copies or pads code, and gains no speed here.
    *("-fno-inline-functions", "-fno-ipa-cp-clone", "-fno-version-loops-for-strides", "-fno-tree-partial-pre"),
    *("-fno-predictive-commoning", "-fno-align-functions", "-fno-align-jumps", "-fno-align-labels"),
    "-fno-schedule-insns",  # On Arm it loads a whole tile's pixels early, and spills sums to make room.
]
NEON_GCC = ["--param=max-peel-branches=64"]  # or it unrolls the widest depthwise tiles too late, and spills their sums
HOT_CLANG = ["-mllvm", "-unroll-threshold=2000", "-fno-vectorize"]
# A Skylake decodes a loop anew on each pass if its jump crosses a 32-byte line, which moved a model's time by 5%.
ALIGNED_JUMPS = "-Wa,-mbranches-within-32B-boundaries"


def cython_succeeds(source: Path, target: Path, module: str) -> bool:
    """Translates a .pyx, whose includes are named from the engine's folder, and returns whether that went well."""
    from Cython.Compiler.Main import CompilationOptions, compile_single, default_options

    options = CompilationOptions(
        default_options, output_file=str(target), compiler_directives=DIRECTIVES, include_path=[str(ROOT), str(ENGINE)]
    )
    return not compile_single(str(source), options, module).num_errors


def run_cython(unit: str, target: Path) -> None:
    """Translates one .pyx of the engine. The target appears whole, since another build may be reading it."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        draft = Path(folder, target.name)
        if not cython_succeeds(ENGINE / UNITS[unit], draft, f"micrort.engine.{unit}"):
            raise SystemExit(f"Cython could not translate {UNITS[unit]}")
        draft.replace(target)


def translation(unit: str) -> str:
    """Return Cython's C for one .pyx of the engine."""
    latest = TRANSLATIONS / f"{unit}.c"
    if is_stale(latest, [*ENGINE.rglob("*.p[xy][dix]"), Path(__file__)]):
        run_cython(unit, latest)
    return latest.read_text(encoding="utf-8")


def write_plain_c() -> None:
    for unit, target in PLAIN_C.items():
        update(target, plain_c(translation(unit), version()))


def update(target: Path, text: str) -> Path:
    """Write a file whole, unless it is as it should be. Most edits leave the hot kernels alone, and those are slow."""
    if not target.exists() or target.read_text(encoding="utf-8") != text:
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_suffix(f".{os.getpid()}.tmp")
        draft.write_text(text, encoding="utf-8")
        draft.replace(target)
    return target


def version() -> str:
    return re.findall(r'__version__ = "(.+)"', (ROOT / "micrort" / "version.py").read_text())[0]


def is_stale(target: Path, sources: Sequence[Path]) -> bool:
    return not target.exists() or any(source.stat().st_mtime > target.stat().st_mtime for source in sources)


def run_compiler(command: Sequence[str]) -> None:
    """Runs a compilation, through ccache where that is installed."""
    needs_launcher = shutil.which("ccache") and Path(command[0]).name not in ("ccache", "sccache")
    launcher = ["ccache"] if needs_launcher else []
    # With paths taken relative to the sources' root, all copies of the sources share their objects.
    environment = {**os.environ, "CCACHE_BASEDIR": str(ROOT)}
    subprocess.run([*launcher, *command], check=True, env=environment)


@dataclass(frozen=True)
class Compiler:
    command: Sequence[str]
    includes: Sequence[str]
    folder: Path
    flags: Sequence[str] = ()  # for every unit
    compact_sets: Sequence[str] = ()  # built without unrolled tiles: a fifth of the size, and slower
    compact_level: str = "-O2"  # -Os takes off another third of their size, and up to a fifth of their speed

    def ask(self, *arguments: str) -> str:
        return subprocess.run([*self.command, *arguments], capture_output=True, text=True, check=True).stdout

    def accepts(self, flag: str, program: str) -> bool:
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "probe.c")
            source.write_text(program + "\n")
            probe = [*self.command, flag, str(source), "-o", str(source.with_suffix(""))]
            return subprocess.run(probe, capture_output=True).returncode == 0

    @cached_property
    def is_clang(self) -> bool:
        return "clang" in self.ask("--version")

    @cached_property
    def machine(self) -> str:
        triple = self.ask("-dumpmachine").strip()
        if re.fullmatch("arm.*-linux-.*hf", triple):
            return "armhf"
        name = triple.split("-")[0]
        return "aarch64" if name == "arm64" else name

    @cached_property
    def has_old_assembler(self) -> bool:
        """Whether the amx, avx512bf16, avxvnni and neoni8mm sets must be left out."""
        if self.machine == "aarch64":
            return not self.accepts(I8MM, NEWER_ARM)
        return self.machine == "x86_64" and not self.accepts("-c", NEWER_X86)

    @cached_property
    def kernel_sets(self) -> dict[str, list[str]]:
        sets = dict(KERNEL_SETS.get(self.machine, {"generic": []}))
        if self.has_old_assembler:
            sets.pop("avxvnni", None)
        elif "neondot" in sets:
            sets["neondot"] = [I8MM]
        if "avx512bw" in sets and self.accepts(ALIGNED_JUMPS, "int main(void) { return 0; }"):
            sets["avx512bw"] = [*sets["avx512bw"], ALIGNED_JUMPS]
        for name in sets.keys() & emulated_sets():
            sets[name] = [*(AVX2 if os.environ.get("MICRORT_SIMDE") else sets[name]), *emulation_flags()]
        return sets

    @cached_property
    def openmp_flags(self) -> list[str]:
        """Empty if OPENMP=0 or the compiler lacks it. The engine then runs on threads that are lent to it."""
        if os.environ.get("OPENMP") == "0":
            return []
        program = "#include <omp.h>\nint main(void) { return omp_get_max_threads() < 1; }"
        return ["-fopenmp"] if self.accepts("-fopenmp", program) else []

    def compile(self, source: Path, name: str, flags: Sequence[str], *included: Path) -> Path:
        """Compile, unless the object is up to date and came from the same command."""
        target, record = self.folder / f"{name}.o", self.folder / f"{name}.command"
        extra = shlex.split(os.environ.get("CFLAGS", ""))
        if self.has_old_assembler:
            extra.append("-DMICRORT_OLD_ASSEMBLER")
        includes = [f"-I{path}" for path in self.includes]
        command = [*self.command, *extra, *COMMON, *includes, *self.flags, *flags, "-c", str(source), "-o", str(target)]
        unchanged = record.exists() and record.read_text() == shlex.join(command)
        if not unchanged or is_stale(target, [source, *included, *ENGINE.rglob("*.h"), *EMULATIONS.glob("*.h")]):
            self.folder.mkdir(parents=True, exist_ok=True)
            run_compiler(command)
            record.write_text(shlex.join(command))
        return target

    def compile_extension(self) -> list[Path]:
        write_plain_c()
        source = update(self.folder / "_native.c", translation("_native"))
        return self._with_kernels(source, ["-DMICRORT_API=", f'-DMICRORT_VERSION="{version()}"'])

    def compile_library(self, *flags: str) -> list[Path]:
        write_plain_c()
        return self._with_kernels(ENGINE / "micrort.c", [*NO_UNWINDING, *flags], PLAIN_C["library"])

    def _with_kernels(self, source: Path, flags: Sequence[str], *included: Path) -> list[Path]:
        """Return the objects of a source that includes the executor, and of the hot kernels for each set."""
        jobs = [
            (ENGINE / source_of(name), f"hot_{name}", self.hot_flags(name), PLAIN_C["dot"]) for name in self.kernel_sets
        ]
        jobs.append((source, source.stem, [*COLD, *self.openmp_flags, *emulation_flags(), *flags], *included))
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            return list(pool.map(lambda job: self.compile(*job), jobs))

    def hot_flags(self, name: str) -> list[str]:
        unrolled = [*HOT, *(HOT_CLANG if self.is_clang else HOT_GCC)]
        if name == "neon" and not self.is_clang:
            unrolled += NEON_GCC
        tuning = [self.compact_level] if name in self.compact_sets else unrolled
        plain = [f"-DMICRORT_PLAIN_SET={DOT_SETS[name]}"] if name in DOT_SETS else []
        return [*tuning, *NO_UNWINDING, *self.kernel_sets[name], f"-DMICRORT_SET={name}", *plain]


def source_of(kernel_set: str) -> str:
    return "dot_kernels.c" if kernel_set in DOT_SETS else "kernels.c"


def emulated_sets() -> list[str]:
    """Return the units that a build for tests compiles with stand-ins for some instructions.

    MICRORT_EMULATE=1 replaces AMX, AVX512-BF16 and AVX-VNNI. MICRORT_SIMDE, which names SIMDe's include folder,
    replaces the rest of AVX-512 too.
    """
    if os.environ.get("MICRORT_SIMDE"):
        return ["avx512", "avx512bw", "avxvnni"]
    return ["avx512", "avxvnni"] if os.environ.get("MICRORT_EMULATE") == "1" else []


def emulation_flags() -> list[str]:
    flags = [f"-I{EMULATIONS}", "-DMICRORT_EMULATES_NEWER"] if emulated_sets() else []
    if folder := os.environ.get("MICRORT_SIMDE"):
        flags += [f"-I{folder}", "-DMICRORT_EMULATES_AVX512", "-Wno-psabi"]
    return flags
