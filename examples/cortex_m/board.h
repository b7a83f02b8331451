/* All that the spotter asks of a board. mps2.c has it for qemu's. */
#pragma once
#include <stddef.h>

/* Waits for so many bytes of input, such as a microphone's samples. Returns 0 if the input ends first. */
int board_read(void *data, size_t bytes);
void board_write(const void *data, size_t bytes);
