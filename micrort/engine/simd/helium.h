/* A Cortex-M with Helium's vectors of integers and floats: the M55 and M85. */
#include <arm_mve.h>
#include <math.h>

#include "vectors.h"

INLINE vec vmin(vec a, vec b) { return (vec)vpselq_f32((float32x4_t)a, (float32x4_t)b, vcmpgtq_f32((float32x4_t)b, (float32x4_t)a)); }
INLINE vec vmax(vec a, vec b) { return (vec)vpselq_f32((float32x4_t)a, (float32x4_t)b, vcmpgtq_f32((float32x4_t)a, (float32x4_t)b)); }
INLINE vec vsqrt(vec a) { return (vec){sqrtf(a[0]), sqrtf(a[1]), sqrtf(a[2]), sqrtf(a[3])}; }
#define vround(a) ((vec)vrndnq_f32((float32x4_t)(a)))
#define ifrom_floats(a) ((ivec)vcvtnq_s32_f32((float32x4_t)(a)))
#define iload_bytes(p) ((ivec)vldrbq_u32(p))
#define istore_bytes(p, a) vstrbq_u32(p, (uint32x4_t)(a))
#define istore_byte_pair(p, a, b) (istore_bytes(p, a), istore_bytes((p) + LANES, b))

INLINE int32x4_t pair_products(uint16x8_t x, int16x8_t w) {
    return vaddq_s32(vmullbq_int_s16((int16x8_t)x, w), vmulltq_int_s16((int16x8_t)x, w));
}

INLINE ivec idot(ivec sums, ivec quad, ivec w) {
    int32x4_t even = pair_products(vmovlbq_u8((uint8x16_t)quad), vmovlbq_s8((int8x16_t)w));
    return iadd(sums, iadd(even, pair_products(vmovltq_u8((uint8x16_t)quad), vmovltq_s8((int8x16_t)w))));
}

#define HAS_LEAN_OPERATIONS

/* One instruction adds up sixteen products of signed bytes. A channel's quads are gathered, once for four pixels. */
typedef int8x16_t qvec;
enum { DOT_QUADS = 4, DOT_PIXELS = 4, DOT_CHANNELS = 1, DOT_OFFSET = 128 };

#define qload_inputs(p) ((qvec)veorq_u8(vldrbq_u8((const uint8_t *)(p)), vdupq_n_u8(DOT_OFFSET)))
#define qdot vmladavaq_s8

INLINE qvec qload_weights(const int8_t *p, int quads) {
    uint32x4_t offsets = {0, 64, 128, 192};
    if (quads < DOT_QUADS) offsets = vminq_u32(offsets, vdupq_n_u32(64 * (quads - 1)));
    return (qvec)vldrwq_gather_offset_s32((const int32_t *)p, offsets);
}

typedef int32x4_t Sums;

#define load_four vldrwq_s32
#define store_four vstrwq_s32

INLINE Sums add_four_products(Sums s, const uint8_t *x, int32_t zero, const int16_t *w) {
    return vaddq_s32(s, vmulq_s32(vsubq_n_s32((int32x4_t)vldrbq_u32(x), zero), vldrhq_s32(w)));
}

typedef struct { float low, high; int32_t zero; } Clip;

INLINE Clip make_clip(int32_t zero, int32_t low, int32_t high) { return (Clip){low - zero, high - zero, zero}; }

INLINE void requantize_four(uint8_t *y, const int32_t *sums, const float *scales, Clip clip) {
    float32x4_t values = vmulq_f32(vcvtq_f32_s32(vldrwq_s32(sums)), vldrwq_f32(scales));
    values = vminnmq_f32(vmaxnmq_f32(values, vdupq_n_f32(clip.low)), vdupq_n_f32(clip.high));
    vstrbq_u32(y, (uint32x4_t)vaddq_n_s32(vcvtnq_s32_f32(values), clip.zero));
}
