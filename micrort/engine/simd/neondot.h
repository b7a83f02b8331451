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
#define SHUFFLE(first, second, lanes, a, b, which) ((ivec)((which) ? second((lanes)(a), (lanes)(b)) : first((lanes)(a), (lanes)(b))))
#define izip(a, b, half) SHUFFLE(vzip1q_s32, vzip2q_s32, ivec, a, b, half)
#define izip_halves(a, b, half) SHUFFLE(vzip1q_s64, vzip2q_s64, int64x2_t, a, b, half)
#define iunzip_words(a, b, odd) SHUFFLE(vuzp1q_s16, vuzp2q_s16, int16x8_t, a, b, odd)

INLINE ivec imatrix_product(ivec sums, ivec pixels, ivec weights) {
    __asm__("usmmla %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(pixels), "w"(weights));
    return sums;
}
#endif

/* An export has no room in its scratch for these. */
#if defined(__ARM_FEATURE_FP16_VECTOR_ARITHMETIC) && defined(MICRORT_ALL_SETS)
#define HAS_FLOAT16 1
#define hload_now(p) NOW(ivec, iload(p))
#define hfrom_floats(a, b) ((ivec)vcvt_high_f16_f32(vcvt_f16_f32(a), b))
#define vfrom_float16(a, half) ((half) ? vcvt_high_f32_f16((float16x8_t)(a)) : vcvt_f32_f16(vget_low_f16((float16x8_t)(a))))
#define vstore_rounded(p, a) vst1_u16(p, (uint16x4_t)vcvt_f16_f32(a))
#define hadd(a, b) ((ivec)vaddq_f16((float16x8_t)(a), (float16x8_t)(b)))

/* Only the first sixteen registers can give a lane of that width. */
#define HFMA_NOW(a, b, c, lane) \
    ({ ivec total = c; __asm__ volatile("fmla %0.8h, %1.8h, %2.h[" #lane "]" : "+w"(total) : "w"(b), "x"(a)); total; })
#define HFMA_UPPER(a, b, c, lane) HFMA_NOW(a, b, c, 4 + lane)
#define hfma_lane_now(a, lane, b, c) ((lane) < 4 ? BY_LANE(lane, HFMA_NOW, a, b, c) : BY_LANE((lane) - 4, HFMA_UPPER, a, b, c))
#endif
