"""Builds the one extension module. tools/engine_build.py holds the flags."""

import os
import shlex
import shutil
import sys
import sysconfig
from dataclasses import replace
from pathlib import Path

import numpy
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

sys.path.insert(0, str(Path(__file__).resolve().parent / "tools"))
from engine_build import PLAIN_C, Compiler, emulated_sets


class BuildEngine(build_ext):
    def build_extension(self, extension: Extension) -> None:
        command = shlex.split(os.environ.get("CC") or sysconfig.get_config_var("CC") or "cc")
        includes = [sysconfig.get_path("include"), sysconfig.get_path("platinclude"), numpy.get_include()]
        # Not build_temp, which an editable install makes anew each time.
        compiler = Compiler(command, includes, Path("build", "extension"))
        # Builds for tests would take minutes to compile with their tiles unrolled.
        if os.environ.get("MICRORT_COMPACT") == "1":
            compiler = replace(compiler, compact_sets=list(compiler.kernel_sets))
        else:
            compiler = replace(compiler, compact_sets=emulated_sets())
        drop_unused = "-Wl,-dead_strip" if sys.platform == "darwin" else "-Wl,--gc-sections"
        self.compiler.link_shared_object(
            [str(path) for path in compiler.compile_extension()],
            self.get_ext_fullpath(extension.name),
            libraries=["m"],
            extra_postargs=[*compiler.openmp_flags, drop_unused],
        )
        for path in PLAIN_C.values():  # for `micrort export`
            shutil.copy(path, Path(self.get_ext_fullpath(extension.name)).parent)


setup(ext_modules=[Extension("micrort.engine._native", sources=[])], cmdclass={"build_ext": BuildEngine})
