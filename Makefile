# Each target sets up what it needs, in .venv. That takes only Python and a C compiler.

SYSTEM_PYTHON ?= python3
PYTHON = .venv/bin/python
INSTALL = $(PYTHON) -m pip install --quiet --disable-pip-version-check
ENGINE = $(shell find micrort/engine -name '*.p[xy][dix]' -o -name '*.h') tools/engine_build.py setup.py
# The extension is for this machine, whatever CC a cross build of the library names.
FOR_HOST = env -u CC -u OPENMP

.PHONY: demo test lint setup clean

demo: setup
	$(PYTHON) -m micrort infer models/digits.onnx models/samples/7.png --labels models/labels.txt --top 3

test: setup .venv/has-test
	$(PYTHON) -m pytest -q -n auto $(TESTS)

lint: setup .venv/has-test .venv/has-lint
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/cython-lint $(shell find micrort -name '*.p[xy][dix]' ! -name '*.pyi')
	.venv/bin/mypy

setup: .venv/has-engine

.venv/has-micrort: pyproject.toml
	$(SYSTEM_PYTHON) -m venv .venv
	$(INSTALL) 'setuptools>=77' 'Cython>=3.1' numpy onnx pillow
	$(PYTHON) -c 'import os, sysconfig; print(os.getcwd(), file=open(sysconfig.get_path("purelib") + "/micrort.pth", "w"))'
	printf '#!/bin/sh\nexec "$$(dirname "$$0")/python" -m micrort "$$@"\n' > .venv/bin/micrort && chmod +x .venv/bin/micrort
	touch $@

.venv/has-engine: .venv/has-micrort $(ENGINE)
	@echo "Compiling the engine, which takes about a minute."
	$(FOR_HOST) $(PYTHON) setup.py --quiet build_ext --inplace
	touch $@

.venv/has-test: .venv/has-micrort
	$(INSTALL) pytest pytest-xdist hypothesis onnxruntime 'dask[distributed]'
	touch $@

.venv/has-lint: .venv/has-micrort
	$(INSTALL) ruff cython-lint mypy types-protobuf
	touch $@

clean:
	rm -rf .venv build dist micrort/engine/*.so

-include lib.mk
