/* Any aarch64 CPU, such as the Cortex-A72 of a Raspberry Pi 4. */
#include "arm.h"

/* A float tile is six pixels by sixteen channels: 24 sums, 4 vectors of weights, and 4 registers for the pixels. */
enum { ACCUMULATORS = 24, INTEGER_ACCUMULATORS = 16 };
