# Each target sets up what it needs, in .venv. That takes only Python and a C compiler.

SYSTEM_PYTHON ?= python3
PYTHON = .venv/bin/python
INSTALL = $(PYTHON) -m pip install --quiet --disable-pip-version-check
ENGINE = $(shell find micrort/engine -name '*.p[xy][dix]' -o -name '*.[ch]') tools/engine_build.py tools/plain_c.py setup.py
# The extension is for this machine, whatever CC a cross build of the library names.
FOR_HOST = env -u CC -u CFLAGS -u LDFLAGS -u OPENMP

# Copies the sources to build/$(1), with their translations to C, and goes there.
COPY = mkdir -p build/$(1)/build build/cython && cp -Rp build/cython build/$(1)/build \
	&& rm -rf $(addprefix build/$(1)/,$(SOURCES)) && cp -Rp $(SOURCES) build/$(1) \
	&& cd build/$(1) && rm -f micrort/engine/*.so
SOURCES = micrort docs examples models tests tools setup.py pyproject.toml $(wildcard *.md) LICENSE
# Builds the extension in such a copy, with the variables $(2).
BUILD_COPY = $(call COPY,$(1)) && $(2) $(CURDIR)/$(PYTHON) setup.py --quiet build_ext --inplace
CYTHON = $(shell find micrort -name '*.pyx' -o -name '*.px[di]')
PYTEST = -m pytest -q -n auto --dist worksteal
SANITIZED = cd build/sanitized && PYTHONPATH=$$PWD ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
	LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so.6)" $(CURDIR)/$(PYTHON)
SANITIZED_TESTS ?= tests/engine tests/ops tests/compiler tests/embed/test_validator.py \
	tests/runtime/test_bad_values.py tests/test_random_graphs.py tests/test_model.py tests/test_nn.py
SAMPLES ?= $(abspath $(wildcard ../shared/zoo ../shared/cases ../shared/faults))

# Without cached bytecode, each worker and each process that a test starts would compile all of micrort again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo quick test test-lowest test-amx test-avx512 sanitize fuzz lint setup clean

demo: setup
	$(PYTHON) -m micrort infer models/digits.onnx models/samples/7.png --labels models/labels.txt --top 3

quick: lint
	$(PYTHON) $(PYTEST) -m "not slow" $(TESTS)

test: .venv/has-test
	$(PYTHON) $(PYTEST) $(TESTS)

# The quick tests, on the lowest Python and the lowest versions of the dependencies that pyproject.toml allows.
LOWEST_PYTHON ?= python$(shell $(PYTHON) tools/lowest_versions.py --python)
test-lowest: .venv/has-test
	$(LOWEST_PYTHON) -m venv build/lowest/.venv
	$(PYTHON) tools/lowest_versions.py > build/lowest/constraints.txt
	$(call COPY,lowest) && .venv/bin/pip install --quiet --disable-pip-version-check \
		--no-compile --constraint constraints.txt --editable '.[test]'
	cd build/lowest && .venv/bin/python $(PYTEST) -m "not slow" $(TESTS)

# The sets that differ from a plainer one only in products of integers or bfloat16, and the tests of those.
TEST_NEWER_SETS = cd build/emulated && MICRORT_TEST_SETS=amx,avx512bf16,avxvnni $(CURDIR)/$(PYTHON) $(PYTEST) \
	tests/engine/test_integer.py tests/engine/test_bfloat16.py tests/compiler/passes/test_dynamic.py

# On an x86 CPU that has AVX-512 and VNNI, but lacks AMX or AVX-VNNI.
test-amx: .venv/has-test
	$(call BUILD_COPY,emulated,MICRORT_EMULATE=1)
	$(TEST_NEWER_SETS)

# On any other with AVX2. SIMDE names the include folder of SIMDe 0.8.2 or later.
test-avx512: .venv/has-test
	$(call BUILD_COPY,emulated,MICRORT_SIMDE=$(abspath $(SIMDE)))
	cd build/emulated && MICRORT_TEST_SETS=avx512,avx512bw $(CURDIR)/$(PYTHON) $(PYTEST) tests/engine
	$(TEST_NEWER_SETS)

sanitize: .venv/has-test
	$(call BUILD_COPY,sanitized,MICRORT_COMPACT=1 CC="gcc -g1 -fsanitize=address -fsanitize=undefined -fno-sanitize-recover=all")
	$(SANITIZED) $(PYTEST) --capture=sys $(SANITIZED_TESTS)
	$(if $(SAMPLES),$(SANITIZED) $(abspath ../shared/bin/check.py) $(SAMPLES))

fuzz: fuzz-mrt .venv/has-test
	rm -rf build/fuzz-seeds && mkdir -p build/fuzz-seeds
	$(PYTHON) $(PYTEST) -m "not slow" tests/ops tests/compiler --keep-models build/fuzz-seeds
	$(PYTHON) tools/fuzz_onnx.py --seconds $(FUZZ_SECONDS) --seeds build/fuzz-seeds/*

lint: .venv/has-test .venv/has-lint build/cython-linted
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	$(PYTHON) tools/lint_engine.py
	.venv/bin/lint-imports --cache-dir build/import-linter
	.venv/bin/mypy

# cython-lint is slow, so it gets only the files that have changed, unless it or its settings have.
build/cython-linted: .venv/has-lint $(CYTHON)
	PATH=".venv/bin:$$PATH" cython-lint $(if $(filter .venv/has-lint,$?),$(CYTHON),$?)
	mkdir -p build && touch $@

setup: .venv/has-images

.venv/pyvenv.cfg:
	$(SYSTEM_PYTHON) -m venv .venv

# micrort in place, with that extra and Pillow. Only what has changed is compiled again.
.venv/has-%: .venv/pyvenv.cfg pyproject.toml $(ENGINE)
	@echo "Installing micrort[$*]. Compiling the engine takes about a minute."
	$(INSTALL) 'setuptools>=77' 'Cython>=3.3' numpy
	$(FOR_HOST) $(INSTALL) --no-build-isolation --editable '.[$*]'
	touch $@ .venv/has-images

# The linters needn't be installed again when the engine changes.
.venv/has-lint: pyproject.toml | .venv/has-test
	$(FOR_HOST) $(INSTALL) --no-build-isolation --editable '.[lint]'
	touch $@

clean:
	rm -rf .venv build dist micrort/engine/*.so micrort/engine/*.inc

-include lib.mk
