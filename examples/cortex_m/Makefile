# make run MODEL=kws.onnx < audio.raw    builds the spotter for a Cortex-M4, and runs it in qemu
# CPU=cortex-m55 BOARD=mps3-an547        does so for Helium
CPU = cortex-m4
BOARD = mps2-an386
BUILD = build
MICRORT = micrort

run: $(BUILD)/$(CPU).elf
	@qemu-system-arm -M $(BOARD) -display none -semihosting -kernel $<

$(BUILD)/$(CPU).elf: spotter.c mfcc.c mps2.c mps2.ld $(BUILD)/kws.c
	arm-none-eabi-gcc -O2 -mcpu=$(CPU) -mfloat-abi=hard --specs=nano.specs -nostartfiles -Wl,--gc-sections -T mps2.ld \
	    -I$(BUILD) spotter.c mfcc.c mps2.c $(BUILD)/kws*.c -lm -o $@

$(BUILD)/kws.c: $(MODEL)
	$(if $(MODEL),,$(error Give MODEL=, the ONNX file of the keyword model))
	$(MICRORT) export $(MODEL) --name kws -o $(BUILD) >&2

.PHONY: run
