/* What the NEON sets share: registers of four floats. simd.pxd says what each name means. */
#include <arm_neon.h>
#include <string.h>

typedef float32x4_t vec;
typedef uint32x4_t mask;
typedef int32x4_t ivec;
enum { LANES = 4, TILE_VECS = 4, MAX_TILE_VECS = 4, CHEAP_MASKS = 0 };
#define STEPS_PER_PASS 1 /* With two, GCC moves and spills the sums of a full tile. */

#define vload vld1q_f32
#define vstore vst1q_f32
#define vload_float16(p) vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(p)))
#define vload_bfloat16(p) vreinterpretq_f32_u32(vshll_n_u16(vld1_u16(p), 16))
#define vsplat vdupq_n_f32
#define vadd vaddq_f32
#define vsub vsubq_f32
#define vmul vmulq_f32
#define vdiv vdivq_f32
#define vabs vabsq_f32
#define vsqrt vsqrtq_f32
#define vround vrndnq_f32
#define vless vcltq_f32
#define vless_equal vcleq_f32
#define vequal vceqq_f32
#define vselect vbslq_f32
#define vzip_low vzip1q_f32
#define vzip_high vzip2q_f32
#define vsum vaddvq_f32
#define vto_exponent(a) vreinterpretq_f32_u32(vshlq_n_u32(vreinterpretq_u32_f32(a), 23))

INLINE vec vfma(vec a, vec b, vec c) { return vfmaq_f32(c, a, b); }

/* Neither FMIN nor FMINNM treats NaN as the kernels expect. */
INLINE vec vmin(vec a, vec b) { return vselect(vless(a, b), a, b); }
INLINE vec vmax(vec a, vec b) { return vselect(vless(b, a), a, b); }

/* FMAX and FMIN pass NaN on, so a bound that is NaN is first made infinite. */
#define vat_least(a, low) vmaxq_f32(a, vmaxnmq_f32(low, vsplat(-__builtin_inff())))
#define vat_most(a, high) vminq_f32(a, vminnmq_f32(high, vsplat(__builtin_inff())))

/* Ragged ends are many in the code and few in a run, so they share one copy. */
static __attribute__((noinline, unused)) vec vload_few(const float *p, int n) {
    if (n == 1) return vld1q_lane_f32(p, vsplat(0), 0);
    vec pair = vcombine_f32(vld1_f32(p), vdup_n_f32(0));
    return n & 1 ? vld1q_lane_f32(p + 2, pair, 2) : pair;
}

static __attribute__((noinline, unused)) void vstore_few(float *p, vec a, int n) {
    if (n & 2) vst1_f32(p, vget_low_f32(a)), p += 2, a = vextq_f32(a, a, 2);
    if (n & 1) vst1q_lane_f32(p, a, 0);
}

INLINE vec vload_part(const float *p, int n) { return n & 4 ? vload(p) : vload_few(p, n); }

INLINE void vstore_part(float *p, vec a, int n) {
    if (n & 4) vstore(p, a);
    else vstore_few(p, a, n);
}

INLINE vec vload_every_other(const float *p) {
    vec last = vload(p + 3);
    return vuzp1q_f32(vload(p), vextq_f32(last, last, 1));
}

#define iload vld1q_s32
#define istore vst1q_s32
#define isplat vdupq_n_s32
#define iadd(a, b) ((ivec)vaddq_u32((mask)(a), (mask)(b))) /* Unsigned, so that wrapping around is defined. */
#define imul(a, b) ((ivec)vmulq_u32((mask)(a), (mask)(b)))
#define iand vandq_s32
#define ishift_right(a, n) ((ivec)((mask)(a) >> (n)))
#define ifrom_bits vreinterpretq_s32_f32
#define ifrom_floats vcvtnq_s32_f32
#define vfrom_ints vcvtq_f32_s32
#define iload_weights(p) vreinterpretq_s32_s8(vld1q_s8(p))

#include "arm_bytes.h"

#ifdef __aarch64__
#define IN_ORDER 1
#define vmaximum vmaxq_f32
#define vminimum vminq_f32

/* An index beyond the table gives a byte of zeros. */
#define byte_field(a, field) ((ivec)vqtbl1q_u8((uint8x16_t)(a), (uint8x16_t)((ivec){0, 4, 8, 12} + ((field) - 256))))
#define ifield(a, field, bits) ((bits) == 8 ? byte_field(a, field) : shifted_field(a, field, bits))

/* The compiler keeps volatile assembly in order. Given intrinsics, GCC puts each load just before its use. */
#define NOW(type, value) ({ type pinned = value; __asm__ volatile("" : "+w"(pinned)); pinned; })
#define vload_now(p) NOW(vec, vload(p))
#define vload_first_now(p) ({ vec first; __asm__ volatile("ldr %s0, %1" : "=w"(first) : "m"(*(p))); first; })
#define FMA_NOW(a, b, c, part) \
    ({ vec total = c; __asm__ volatile("fmla %0.4s, %1.4s, %2." part : "+w"(total) : "w"(b), "w"(a)); total; })
#define FMA_BY_LANE(a, b, c, lane) FMA_NOW(a, b, c, "s[" #lane "]")
#define vfma_now(a, b, c) FMA_NOW(a, b, c, "4s")
#define vfma_lane_now(a, lane, b, c) BY_LANE(lane, FMA_BY_LANE, a, b, c)
#endif

INLINE uint8x8_t narrowed(ivec a, ivec b) { return vmovn_u16(vuzp1q_u16((uint16x8_t)a, (uint16x8_t)b)); }

INLINE ivec iload_bytes(const uint8_t *p) {
    return (ivec)vmovl_u16(vget_low_u16(vmovl_u8(vget_low_u8((uint8x16_t)load_first_lane(p)))));
}

INLINE void istore_bytes(uint8_t *p, ivec a) {
    uint32_t bytes = vget_lane_u32((uint32x2_t)narrowed(a, a), 0);
    memcpy(p, &bytes, 4);
}

INLINE void istore_byte_pair(uint8_t *p, ivec a, ivec b) { vst1_u8(p, narrowed(a, b)); }

INLINE void zip_three_bytes(const char *x, ptrdiff_t stride, char *y) {
    const uint8_t *bytes = (const uint8_t *)x;
    uint8x16x3_t planes = {{vld1q_u8(bytes), vld1q_u8(bytes + stride), vld1q_u8(bytes + 2 * stride)}};
    vst3q_u8((uint8_t *)y, planes);
}

#include "four_lanes.h"
