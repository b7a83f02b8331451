"""Exported models build with a bare compiler, and give Python's answers."""

import subprocess

import numpy as np
import pytest
from builder import assert_close
from embed import samples
from embed.programs import ROOT, Library, need, output_of
from frontend.graphs import parse

import micrort
from micrort.cli import main

from .programs import compiled, export, raw, results

DIGITS = ROOT / "models" / "digits.onnx"
IMAGE = {"image": np.random.default_rng(0).random((1, 1, 28, 28), np.float32)}


@pytest.mark.slow
@pytest.mark.parametrize("command", [("cc", "-O2"), ("clang", "-Os", "-march=native")], ids=" ".join)
def test_the_embedded_model(command, tmp_path, capsys):
    export(DIGITS, folder := tmp_path / "out", capsys=capsys)
    program, expected = compiled(folder, *command), micrort.load(DIGITS).run(IMAGE)
    assert_close(results([program], IMAGE, expected), expected)
    twice = subprocess.run([program], input=2 * raw(IMAGE) + b"1", capture_output=True)
    assert (twice.returncode, len(twice.stdout)) == (2, 80) and b"take 3136 bytes, but there are 1" in twice.stderr
    if command[0] == "cc":
        functions = output_of("nm", program)
        assert "f_convolve" in functions and "recurrent" not in functions and "f_check_step" not in functions


@pytest.mark.slow
def test_two_models_link_into_one_program_whatever_their_names_hold(tmp_path, capsys):
    adder = parse("g (float[2] a, float[2] b) => (float[2] y) { y = Add(a, b) }")
    for value, node, name in zip(adder.graph.input, range(2), ['x"); */ ??/\n#error \\', "X#error"]):
        value.name = adder.graph.node[0].input[node] = name
    finder = parse("g (float[2] x) => (int64[1, K] places) { places = NonZero(x) }")
    export(adder, tmp_path / "adder", capsys=capsys)
    export(finder, tmp_path / "finder", capsys=capsys)
    (tmp_path / "app.c").write_text("""
        #include <stdio.h>
        #include "adder/adder.h"
        #include "finder/finder.h"
        int main(void) {
            float sums[ADDER_OUT_Y_COUNT];
            micrort_tensor_info info = {.size = sizeof info};
            const void *places;
            if (adder_run((float[]){1, 2}, (float[]){-1, 2}, sums, NULL) || finder_run(sums, NULL)) return 1;
            if (finder_result(FINDER_OUT_PLACES_INDEX, &info, &places)) return 1;
            return printf("%s|%d %d", ADDER_IN_X_ERROR_NAME, (int)info.shape[1], (int)*(const int64_t *)places) < 0;
        }""")
    sources = [path for pattern in ("app.c", "*/adder*.c", "*/finder*.c") for path in tmp_path.glob(pattern)]
    assert output_of(compiled(tmp_path, sources=sources)) == adder.graph.input[0].name + "|1 1"


@pytest.mark.slow
def test_cmake_builds_it_for_several_threads(tmp_path, capsys):
    need("cmake")
    file, feeds, expected = samples.read("chain")
    export(file, folder := tmp_path / "out", "--threads", "2", "--name", "net", capsys=capsys)
    output_of("cmake", "-S", folder, "-B", tmp_path / "build", "-DCMAKE_BUILD_TYPE=MinSizeRel")
    output_of("cmake", "--build", tmp_path / "build")
    program = tmp_path / "build" / "run_net"
    assert "GOMP_parallel" in output_of("nm", program)
    assert_close(results([program], feeds, expected), expected)


@pytest.mark.slow
@pytest.mark.parametrize("is_lean", [0, 1])
def test_the_library_runs_any_file(is_lean, tmp_path):
    need("cmake")
    folder = tmp_path / "out"
    assert main(["export", "--library", "-o", str(folder)]) == 0
    options = ["-DCMAKE_BUILD_TYPE=MinSizeRel", f"-DCMAKE_C_FLAGS=-DMICRORT_LEAN={is_lean}"]
    output_of("cmake", "-S", folder, "-B", tmp_path / "lib", *options)
    output_of("cmake", "--build", tmp_path / "lib")
    library = Library(tmp_path, ("cc", f"-I{folder}"), ("-lm",))
    for name in samples.NAMES:
        file, feeds, expected = samples.read(name)
        assert_close(library.run(file, feeds, expected, threads=2, mode="lent"), expected)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "either a model or --library"),
        (["MODEL", "--library"], "either a model or --library"),
        (["--library", "--full-range"], "--full-range is for a model"),
        (["--library", "--name", "net"], "--name is for a model"),
        (["MODEL", "--frame", "nv12"], "as in --frame nv12:1280x720"),
        (["MODEL"], "Fix it with --shape x=1,SIZE"),
        (["MODEL", "--name", "my net"], "try --name my_net"),
    ],
)
def test_refusals_write_nothing(arguments, words, tmp_path, capsys):
    (model := tmp_path / "m.onnx").write_bytes(
        parse("g (float[N, T] x) => (float[N, T] y) { y = Relu(x) }").SerializeToString()
    )
    assert (
        main(["export", *(str(model) if own == "MODEL" else own for own in arguments), "-o", str(tmp_path / "out")])
        == 2
    )
    assert words in capsys.readouterr().err and not (tmp_path / "out").exists()
