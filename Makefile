# Each target sets up what it needs, in .venv. That takes only Python and a C compiler.

SYSTEM_PYTHON ?= python3
PYTHON = .venv/bin/python
INSTALL = $(PYTHON) -m pip install --quiet --disable-pip-version-check
ENGINE = $(shell find micrort/engine -name '*.p[xy][dix]' -o -name '*.h') tools/engine_build.py setup.py
# The extension is for this machine, whatever CC a cross build of the library names.
FOR_HOST = env -u CC -u CFLAGS -u LDFLAGS -u OPENMP

.PHONY: demo test lint setup clean

demo: setup
	$(PYTHON) -m micrort infer models/digits.onnx models/samples/7.png --labels models/labels.txt --top 3

test: .venv/has-test
	$(PYTHON) -m pytest -q -n auto $(TESTS)

lint: .venv/has-test .venv/has-lint
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/cython-lint $(shell find micrort -name '*.p[xy][dix]' ! -name '*.pyi')
	.venv/bin/mypy

setup: .venv/has-images

.venv/pyvenv.cfg:
	$(SYSTEM_PYTHON) -m venv .venv

# micrort in place, with that extra. Only what has changed is compiled again.
.venv/has-%: .venv/pyvenv.cfg pyproject.toml $(ENGINE)
	@echo "Installing micrort[$*]. Compiling the engine takes about a minute."
	$(INSTALL) 'setuptools>=77' 'Cython>=3.1' numpy
	$(FOR_HOST) $(INSTALL) --no-build-isolation --editable '.[$*]'
	touch $@

clean:
	rm -rf .venv build dist micrort/engine/*.so

-include lib.mk
