"""The engine as WebAssembly and on Windows. These need other tools, so `make test-targets` asks for them."""

import functools
import http.server
import os
import re
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from builder import assert_close
from embed import samples
from embed.programs import ROOT, output_of, split

from micrort import engine
from micrort.cli import main

from .programs import compiled

pytestmark = pytest.mark.skipif(not os.environ.get("MICRORT_TEST_TARGETS"), reason="set MICRORT_TEST_TARGETS=1")

HERE = Path(__file__).parent

# Draws a 7 and then a 1, as a user would, and leaves what the page said in its title.
DRAWING = """<script>
document.addEventListener("ready", () => {
  const canvas = document.querySelector("canvas"), {left, top} = canvas.getBoundingClientRect(), said = [];
  for (const stroke of [[[70, 65], [210, 65], [120, 235]], [[145, 45], [135, 235]]]) {
    stroke.forEach(([x, y], number) => canvas.dispatchEvent(
      new PointerEvent(number ? "pointermove" : "pointerdown", {clientX: left + x, clientY: top + y, buttons: 1})));
    said.push(document.getElementById("answer").textContent);
    document.querySelector("button").click();
  }
  document.title = said.join(" ");
});
</script>"""


def assert_runs_the_samples(command, folder, isa, **options):
    """Run them all in one process, which reads and writes files, since node's pipes don't block."""
    read = {name: samples.read(name) for name in samples.NAMES}
    (folder / "in").write_bytes(b"".join(x.tobytes() for _, feeds, _ in read.values() for x in feeds.values()))
    with open(folder / "in", "rb") as stdin, open(folder / "out", "wb") as stdout:
        files = [file for file, _, _ in read.values()]
        done = subprocess.run([*command, *files], stdin=stdin, stdout=stdout, stderr=subprocess.PIPE, **options)
    assert done.returncode == 0 and done.stderr.decode().split().count(isa) == len(files), done.stderr.decode()
    expected = {f"{key} of {name}": y for name, (_, _, outputs) in read.items() for key, y in outputs.items()}
    assert_close(split((folder / "out").read_bytes(), expected), expected)


def test_the_samples_in_node(tmp_path):
    assert main(["export", "--library", "-o", str(tmp_path)]) == 0
    flags = ["--target=wasm32-wasi", "-msimd128", "-Os", f"-I{tmp_path}", HERE / "any_file.c"]
    node = ["node", "--experimental-wasi-unstable-preview1", HERE / "wasi.mjs"]
    assert_runs_the_samples([*node, compiled(tmp_path, "clang", *flags)], tmp_path, "simd128")


def test_the_page_reads_a_drawn_digit(tmp_path):
    page = shutil.copytree(ROOT / "examples" / "web", tmp_path / "web")
    settings = f"MODEL={ROOT / 'models' / 'digits.onnx'}", f"MICRORT={sys.executable} -m micrort"
    output_of("make", "--always-make", "-C", page, *settings)
    (page / "index.html").write_text((page / "index.html").read_text("utf-8") + DRAWING, "utf-8")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=page)
    flags = ["--headless", "--dump-dom", "--virtual-time-budget=60000", f"--user-data-dir={tmp_path / 'profile'}"]
    flags += ["--disable-background-networking", "--no-proxy-server", *["--no-sandbox"] * (os.getuid() == 0)]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        document = output_of("chromium", *flags, f"http://127.0.0.1:{server.server_port}/", timeout=180)
        server.shutdown()
    assert re.findall(r"It reads (\d)", re.search("<title>(.*)</title>", document)[1]) == ["7", "1"]


def test_the_dll_under_wine(tmp_path):
    compiler, prefix = "x86_64-w64-mingw32-gcc", ROOT / "build" / "windows"
    settings = os.environ | {"CC": compiler, "OPENMP": "0", "MICRORT_COMPACT": "1"}
    output_of(sys.executable, ROOT / "tools" / "build_library.py", prefix, env=settings)
    shutil.copy(prefix / "lib" / "micrort.dll", tmp_path)
    flags = [f"-I{prefix / 'include'}", prefix / "lib" / "libmicrort.dll.a"]
    program = compiled(tmp_path, compiler, *flags, sources=[HERE / "any_file.c"])
    assert "micrort.dll" in output_of("x86_64-w64-mingw32-objdump", "-p", program)
    wine = {"WINEPREFIX": str(prefix / "wine"), "WINEDEBUG": "-all", "WINEDLLOVERRIDES": "mscoree,mshtml="}
    isa = next(name for name in engine.kernel_sets() if name != "amx")  # which needs Linux
    assert_runs_the_samples(["wine", program], tmp_path, isa, env=os.environ | wine, timeout=300)
