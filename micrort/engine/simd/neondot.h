/* aarch64 with the dot-product instructions, such as the Cortex-A76 of a Raspberry Pi 5. */
#include "arm.h"

enum { ACCUMULATORS = 24, INTEGER_ACCUMULATORS = 16 };

#define QUICK_DOTS 1

/* Given the intrinsics, GCC moves the sums to other registers and back in each pass. */
INLINE ivec idot(ivec sums, ivec quads, ivec weights) {
    __asm__("sdot %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(quads), "w"(weights));
    return sums;
}

#define DOT_BY_LANE(sums, quads, weights, lane) \
    ({ ivec total = sums; __asm__("sdot %0.4s, %1.16b, %2.4b[" #lane "]" : "+w"(total) : "w"(weights), "w"(quads)); total; })
#define idot_lane(sums, quads, lane, w) BY_LANE(lane, DOT_BY_LANE, sums, quads, w)

/* Only a job of the neoni8mm set may use these. */
#ifdef __ARM_FEATURE_MATMUL_INT8
#define HAS_I8MM 1
#define izip(a, b, half) ((half) ? vzip2q_s32(a, b) : vzip1q_s32(a, b))
#define izip_halves(a, b, half) ((ivec)((half) ? vzip2q_s64((int64x2_t)(a), (int64x2_t)(b)) : vzip1q_s64((int64x2_t)(a), (int64x2_t)(b))))

INLINE ivec imatrix_product(ivec sums, ivec pixels, ivec weights) {
    __asm__("usmmla %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(pixels), "w"(weights));
    return sums;
}
#endif
