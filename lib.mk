# The C library and its programs. CC picks the target, OPENMP=0 leaves OpenMP out, and BUILD is where they go.

BUILD ?= build
FUZZ_SECONDS ?= 60
BUILD_LIBRARY = CC="$(CC)" OPENMP="$(OPENMP)" $(PYTHON) tools/build_library.py
# Statically, so that a program can be copied to a board alone.
LINK_PROGRAM = $(CC) -O2 $(CFLAGS) -I$(BUILD)/include $(1) $(BUILD)/lib/libmicrort.a $(LDFLAGS) $(LDFLAGS_PROGRAMS) \
	$$(sed -n 's/^Libs.private://p' $(BUILD)/lib/pkgconfig/micrort.pc) -o $(BUILD)/bin/$(2)

.PHONY: lib example test-arm test-arm-wheel test-targets fuzz-mrt

lib: setup
	$(BUILD_LIBRARY) $(BUILD)
	@mkdir -p $(BUILD)/bin
	$(call LINK_PROGRAM,examples/c/bench.c,micrort-bench)
	$(call LINK_PROGRAM,examples/c/classify.c,classify)
	$(call LINK_PROGRAM,examples/c/any_size.c,any-size)
	$(call LINK_PROGRAM,examples/c/detect.c,detect)

example: lib
	$(PYTHON) -m micrort compile models/digits.onnx -o $(BUILD)/digits.mrt
	$(PYTHON) -c 'from PIL import Image; Image.open("models/samples/7.png").save("$(BUILD)/7.pgm")'
	$(BUILD)/bin/classify $(BUILD)/digits.mrt $(BUILD)/7.pgm
	$(BUILD)/bin/any-size $(BUILD)/digits.mrt 8,1,28,28 1,1,28,28 5,1,28,28

# Needs aarch64-linux-gnu-gcc, arm-linux-gnueabihf-gcc and qemu-user. ARM_GRAPHS is how many random graphs to try.
test-arm: .venv/has-test
	MICRORT_TEST_ARM=1 $(PYTHON) $(PYTEST) tests/embed/test_arm.py

# Needs aarch64-linux-gnu-gcc, qemu-user and micromamba. It leaves the wheel in dist/.
test-arm-wheel:
	$(SYSTEM_PYTHON) tools/check_arm_wheel.py --keep dist

# Needs clang for WebAssembly, node, Chromium, MinGW and Wine: see .ci/run.
test-targets: .venv/has-test
	MICRORT_TEST_TARGETS=1 $(PYTHON) $(PYTEST) tests/export/test_targets.py

fuzz-mrt: setup
	$(PYTHON) tools/fuzz_mrt.py --seconds $(FUZZ_SECONDS)
