# Builds the page's reader.wasm. On Debian that takes clang, lld, wasi-libc and libclang-rt-dev-wasm32.

MODEL ?= ../../models/digits.onnx
MICRORT ?= micrort

reader.wasm: reader.c $(MODEL)
	$(MICRORT) export $(MODEL) -o digits
	clang --target=wasm32-wasi -mexec-model=reactor -O2 -msimd128 -s reader.c digits/digits*.c -o $@
