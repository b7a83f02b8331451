/* aarch64 with the dot-product instructions, such as the Cortex-A76 of a Raspberry Pi 5. */
#include "arm.h"

enum { ACCUMULATORS = 24, INTEGER_ACCUMULATORS = 24 };

#define QUICK_DOTS 1
#define idot(sums, quad, w) vdotq_s32(sums, (int8x16_t)(quad), (int8x16_t)(w))
