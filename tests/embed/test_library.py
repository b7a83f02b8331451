"""libmicrort, in programs that have no Python."""

import os
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from builder import KERNEL_SETS, Net, assert_same, eager_chains, kernel_set
from onnx import helper

import micrort
from micrort.formats import mrt

from .programs import HERE, ROOT, build, need, output_of, split

pytestmark = pytest.mark.slow

DIGITS = ROOT / "models" / "digits.onnx"
EXAMPLES = ROOT / "examples" / "c"


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    """The embedded model, compiled, with feeds."""
    file = tmp_path_factory.mktemp("digits") / "digits.mrt"
    micrort.load(DIGITS, shapes={"image": (8, 1, 28, 28)}).save(file)
    return file, {"image": np.random.default_rng(0).random((8, 1, 28, 28), np.float32)}


def interface_model(file):
    net = Net()
    image, where = net.input((1, 16, 32, 32), name="image"), net.input(np.array([3, -1]), name="where")
    sums = net.conv(image, 16, 5, pads=[2, 2, 2, 2], name="sums")  # Enough work for two threads on any kernel set.
    proto = net.proto(sums, net.Gather(sums, where, axis=1, name="picked"))
    helper.set_model_props(proto, {"labels": "cat,dog"})
    micrort.load(proto).save(file)
    compiled = mrt.read(mrt.bytes_of(file))
    mrt.write(
        file, compiled._replace(inputs=(replace(compiled.inputs[0], scale=0.5, zero_point=-3), compiled.inputs[1]))
    )
    return file


def cpu_has(isa):
    """Whether Linux lists an AVX-512 set's instructions. An extension that emulates them offers the set anyway."""
    needed = {"avx512f", "avx512dq", "avx512bw", "avx512vl", *["avx512_vnni"] * (isa != "avx512bw")}
    return needed <= set(Path("/proc/cpuinfo").read_text().split())


@pytest.mark.parametrize("isa", KERNEL_SETS)
@pytest.mark.parametrize(("threads", "mode"), [(1, "openmp"), (3, "openmp"), (3, "lent")])
def test_c_gives_the_same_bits_as_python(digits, isa, threads, mode):
    file, feeds = digits
    with kernel_set(isa):
        expected = micrort.load(DIGITS).run(feeds)
    library = build()
    if isa.startswith("avx512") and not cpu_has(isa):
        pytest.skip(f"{isa} is emulated")
    assert_same(library.run(file, feeds, expected, isa=isa, threads=threads, mode=mode), expected)


@pytest.mark.parametrize("openmp", [True, False])
def test_the_interface_is_as_the_header_says(tmp_path, openmp):
    program = build(openmp=openmp).program(HERE / "interface.c")
    assert output_of(program, interface_model(tmp_path / "model.mrt")).strip() == micrort.__version__


def test_a_program_built_against_the_first_header_runs_with_this_library(tmp_path):
    """first_header/ has micrort.h as 0.1.0 shipped it. Programs built then ask the loader for libmicrort.so.0."""
    library, program = build(), tmp_path / "program"
    lib = library.prefix / "lib"
    linking = [f"-L{lib}", "-l:libmicrort.so.0", f"-Wl,-rpath,{lib}", "-pthread"]
    output_of(*library.compiler, f"-I{HERE / 'first_header'}", HERE / "interface.c", *linking, "-o", program)
    assert output_of(program, interface_model(tmp_path / "model.mrt")).strip() == micrort.__version__


@pytest.mark.parametrize("openmp", [True, False])
def test_it_takes_only_a_few_functions_from_the_system_and_shows_only_its_own(openmp):
    need("nm", "readelf")
    lib = build(openmp=openmp).prefix / "lib"
    allowed = r"mem(cmp|cpy|move|set)|str(cmp|len)"
    allowed += r"|(a?(cos|sin|tan)h?|ceil|erfc?|exp|expm1|floor|fmod|log|log1p|pow|l?rint|sincos|sqrt|trunc)f?"
    allowed += r"|clock_gettime|sched_yield|getauxval|_GLOBAL_OFFSET_TABLE_|__stack_chk_\w+|__\w+_chk|__aarch64_\w+"
    allowed += r"|micrort_prepare_\w+"
    allowed += r"|GOMP_\w+|omp_\w+|__kmpc_\w+" * openmp
    allowed += r"|pthread_\w+|getenv|getpid|syscall|strchr|(__isoc23_)?strtoul|__tls_get_addr" * openmp  # for openmp.h
    taken = re.findall(r" U (\S+)", output_of("nm", "-u", lib / "libmicrort.a"))
    assert taken and [name for name in taken if not re.fullmatch(allowed, name)] == []
    needed = re.findall(r"NEEDED.*\[(.+?)\.so", output_of("readelf", "-d", lib / "libmicrort.so"))
    assert {name for name in needed if not name.startswith("ld-")} <= {"libc", "libm", *["libgomp", "libomp"] * openmp}
    declared = re.findall(r"MICRORT_API [^(\n]*(micrort_\w+)\(", (ROOT / "micrort/engine/micrort.h").read_text())
    for library, scope in (("libmicrort.so", "-D"), ("libmicrort.a", "-g")):
        shown = re.findall(r"^\w+ [A-Z] (\S+)", output_of("nm", scope, "--defined-only", lib / library), re.MULTILINE)
        between_objects = [name for name in shown if scope == "-g" and name.startswith("micrort_prepare_")]
        assert sorted(shown) == sorted(declared + between_objects)


def undergo(folder, event, height, window):
    net = Net()
    net.conv(net.input((1, 16, height, 64)), 32, window)
    return undergo_with(net, folder, event)


def undergo_with(net, folder, event):
    net.load().save(folder / "model.mrt")
    command = [build().program(HERE / "process.c"), folder / "model.mrt", event]
    return subprocess.run(command, capture_output=True, text=True)


def test_a_thread_or_a_signal_handler_stops_a_run(tmp_path):
    done = undergo(tmp_path, "stop", 1000, 21)
    assert (done.returncode, done.stderr) == (0, "")


def test_children_and_grandchildren_run_on_threads_after_the_parent_has(tmp_path):
    done = undergo(tmp_path, "fork", 64, 5)
    assert (done.returncode, done.stderr) == (0, "")


def test_runs_take_the_threads_that_a_limit_on_processes_leaves(tmp_path):
    done = undergo(tmp_path, "limit", 64, 5)
    if done.returncode == 77:
        pytest.skip("only root can become a user that has no other processes")
    assert (done.returncode, done.stderr) == (0, "")


def test_runs_go_alone_while_the_clock_shows_that_the_other_threads_lose(tmp_path):
    done = undergo(tmp_path, "payoff", 8, 5)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("height", [12, 160])
def test_any_thread_can_do_all_of_a_chain_in_either_direction(tmp_path, height):
    """The low one is unchained for most numbers of threads."""
    net = Net()
    y = net.input((1, 16, height, 96))
    for stride in (1, 2, 1):
        y = net.conv(net.Relu(net.conv(y, 48, 3, pads=[1] * 4)), 48, 5, pads=[2] * 4, strides=[stride] * 2, group=48)
    with eager_chains():
        assert net.load().plan.steps[1].chain is not None
        done = undergo_with(net, tmp_path, "turns")
    assert (done.returncode, done.stderr) == (0, "")


def test_integer_division_by_zero_is_bad_input(tmp_path):
    net = Net()
    net.Div(net.input(np.int32([6, 6])), net.input(np.int32([3, 0])))
    net.load().save(tmp_path / "model.mrt")
    done = build().execute(tmp_path / "model.mrt", net.feeds.values())
    assert (done.returncode, done.stderr) == (5, b"step 0 met an integer division by zero")


def test_a_run_on_one_thread_makes_no_system_call(digits):
    file, feeds = digits
    done = build().execute(file, feeds.values(), mode="sealed")
    if done.returncode == 77:
        pytest.skip("seccomp's strict mode is not available")
    assert done.returncode == 0
    expected = build().run(file, feeds, micrort.load(file).run(feeds))
    assert_same(split(done.stdout, expected), expected)


def test_the_header_is_cpp_too():
    need("c++")
    output_of("c++", "-Wall", "-Wextra", "-Werror", "-fsyntax-only", "-x", "c++", ROOT / "micrort/engine/micrort.h")


def test_the_example_reads_each_digit(tmp_path):
    image = pytest.importorskip("PIL.Image")
    micrort.load(DIGITS, shapes={"image": (1, 1, 28, 28)}).save(tmp_path / "digits.mrt")
    for digit in range(10):
        image.open(ROOT / "models" / "samples" / f"{digit}.png").save(tmp_path / "digit.pgm")
        said = output_of(build().program(EXAMPLES / "classify.c"), tmp_path / "digits.mrt", tmp_path / "digit.pgm")
        assert f"shows a {digit} " in said


def test_the_benchmark_reports(digits):
    said = output_of(build().program(EXAMPLES / "bench.c"), digits[0], 2, 0.001, KERNEL_SETS[-1])
    assert f"{KERNEL_SETS[-1]}, threads: 2" in said
    assert re.search(r"median +\d+\.\d+ ms", said)


@pytest.fixture
def moved(tmp_path):
    for folder in ("lib", "include"):
        shutil.copytree(build().prefix / folder, tmp_path / "moved" / folder, symlinks=True)
    return tmp_path / "moved"


def test_pkg_config_finds_it_wherever_it_is_moved(moved, digits):
    need("pkg-config")
    settings = {**os.environ, "PKG_CONFIG_PATH": str(moved / "lib/pkgconfig"), "LD_LIBRARY_PATH": str(moved / "lib")}
    flags = output_of("pkg-config", "--cflags", "--libs", "micrort", env=settings).split()
    output_of(*build().compiler, EXAMPLES / "bench.c", *flags, "-o", moved / "bench")
    assert micrort.__version__ in output_of(moved / "bench", digits[0], 1, 0.001, env=settings)


def test_cmake_finds_both_libraries(moved, digits):
    need("cmake", "make")
    output_of("cmake", "-S", EXAMPLES, "-B", moved / "cmake", f"-DCMAKE_PREFIX_PATH={moved}")
    output_of("cmake", "--build", moved / "cmake")
    assert micrort.__version__ in output_of(moved / "cmake" / "micrort-bench", digits[0], 1, 0.001)
