/* 32-bit Arm with NEON and VFPv4, such as the Cortex-A7 of a Raspberry Pi 2. Its vectors always take denormals for zero,
 * so this set has only the jobs that may.
 *
 * This spells the intrinsics that only aarch64 has, and the rest is as there. */
#include <arm_neon.h>
#include <math.h>

enum { ACCUMULATORS = 12, INTEGER_ACCUMULATORS = 8 };
#define ALWAYS_FLUSHES 1

#define vzip1q_f32(a, b) vzipq_f32(a, b).val[0]
#define vzip2q_f32(a, b) vzipq_f32(a, b).val[1]
#define vuzp1q_f32(a, b) vuzpq_f32(a, b).val[0]
#define vuzp1q_u16(a, b) vuzpq_u16(a, b).val[0]
#define vuzp1q_u8(a, b) vuzpq_u8(a, b).val[0]
#define vdupq_laneq_s32(a, lane) vdupq_lane_s32((lane) < 2 ? vget_low_s32(a) : vget_high_s32(a), (lane) % 2)

#define vmull_high_s8(a, b) vmull_s8(vget_high_s8(a), vget_high_s8(b))
#define vmlal_high_s8(sums, a, b) vmlal_s8(sums, vget_high_s8(a), vget_high_s8(b))
#define vmlsl_high_s8(sums, a, b) vmlsl_s8(sums, vget_high_s8(a), vget_high_s8(b))
#define vaddw_high_s16(sums, a) vaddw_s16(sums, vget_high_s16(a))
#define vsubl_high_u8(a, b) vsubl_u8(vget_high_u8(a), vget_high_u8(b))
#define vmovl_high_u32(a) vmovl_u32(vget_high_u32(a))
#define vqmovun_high_s32(low, a) vcombine_u16(low, vqmovun_s32(a))
#define vpaddq_s32(a, b) \
    vcombine_s32(vpadd_s32(vget_low_s32(a), vget_high_s32(a)), vpadd_s32(vget_low_s32(b), vget_high_s32(b)))

INLINE float32x4_t quotients(float32x4_t a, float32x4_t b) { return a / b; }
INLINE float32x4_t roots(float32x4_t a) { return (float32x4_t){sqrtf(a[0]), sqrtf(a[1]), sqrtf(a[2]), sqrtf(a[3])}; }
INLINE float sum_of_lanes(float32x4_t a) { return (a[0] + a[1]) + (a[2] + a[3]); }
INLINE float32x4_t unless_nan(float32x4_t a, float32x4_t other) { return vbslq_f32(vceqq_f32(a, a), a, other); }

/* Adding 2²³ leaves no room for a fraction, and a number that large has none. */
INLINE float32x4_t nearest_whole(float32x4_t a) {
    float32x4_t large = vdupq_n_f32(0x1p23f), size = vabsq_f32(a), whole = vsubq_f32(vaddq_f32(size, large), large);
    return vbslq_f32(vshrq_n_u32(vcltq_f32(size, large), 1), whole, a);
}

/* GCC offers the intrinsic only under an option that changes the language. */
INLINE float32x4_t from_halves(uint16x4_t halves) {
    float32x4_t floats;
    __asm__("vcvt.f32.f16 %q0, %P1" : "=w"(floats) : "w"(halves));
    return floats;
}

#define vdivq_f32 quotients
#define vsqrtq_f32 roots
#define vaddvq_f32 sum_of_lanes
#define vrndnq_f32 nearest_whole
#define vcvtnq_s32_f32(a) vcvtq_s32_f32(nearest_whole(a))
#define vmaxnmq_f32(a, number) vmaxq_f32(unless_nan(a, number), number)
#define vminnmq_f32(a, number) vminq_f32(unless_nan(a, number), number)
#define vreinterpret_f16_u16(a) (a)
#define vcvt_f32_f16 from_halves

#include "arm.h"
