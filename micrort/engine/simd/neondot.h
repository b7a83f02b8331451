/* aarch64 with the dot-product instructions, such as the Cortex-A76 of a Raspberry Pi 5. */
#include "arm.h"

enum { ACCUMULATORS = 24, INTEGER_ACCUMULATORS = 16 };

#define QUICK_DOTS 1
#define idot(sums, quad, w) vdotq_s32(sums, (int8x16_t)(quad), (int8x16_t)(w))

/* Given the intrinsic, GCC moves the sums to other registers and back in each pass. */
#define DOT_BY_LANE(sums, quads, weights, lane) \
    ({ ivec total = sums; __asm__("sdot %0.4s, %1.16b, %2.4b[" #lane "]" : "+w"(total) : "w"(weights), "w"(quads)); total; })
#define idot_lane(sums, quads, lane, w) BY_LANE(lane, DOT_BY_LANE, sums, quads, w)
