/* aarch64 with the dot-product instructions, such as the Cortex-A76 of a Raspberry Pi 5. */
#include "arm.h"

/* Float tiles never run in this set (see dot.pyx), so they are made as small as they can be. */
enum { ACCUMULATORS = 8, INTEGER_ACCUMULATORS = 24 };

#define idot(sums, quad, w) vdotq_s32(sums, (int8x16_t)(quad), (int8x16_t)(w))
