/* How the Arm sets work on bytes. simd.pxd says what each name means. */
#define PACKS_BYTES 1
#define ARM_BYTES 1

#define ixor veorq_s32
#define imax_bytes(a, b) ((ivec)vmaxq_u8((uint8x16_t)(a), (uint8x16_t)(b)))
#define isplat_byte(byte) ((ivec)vdupq_n_u8(byte))

/* These emit nothing. The first stops GCC from keeping a vector's low half in a second register all through a loop.
 * The second has four values made side by side, where GCC would finish each in turn and stall a core that runs in order. */
INLINE ivec iafresh(ivec a) { __asm__("" : "+w"(a)); return a; }
#define keep_abreast(a) __asm__("" : "+w"((a)[0]), "+w"((a)[1]), "+w"((a)[2]), "+w"((a)[3]))

INLINE uint32_t load_4_bytes(const void *p) { uint32_t bytes; memcpy(&bytes, p, 4); return bytes; }

INLINE ivec load_first_lane(const void *p) {
#ifdef __aarch64__ /* GCC before 13 forgets that a load clears the other lanes. */
    ivec a;
    __asm__("ldr %s0, %1" : "=w"(a) : "m"(*(const uint32_t *)p));
    return a;
#else
    return (ivec)vcombine_u32(vcreate_u32(load_4_bytes(p)), vdup_n_u32(0));
#endif
}

INLINE ivec iload_some_bytes(const void *p, int n) {
    if (n == 16) return (ivec)vld1q_u8(p);
    if (n == 8) return (ivec)vcombine_u8(vld1_u8(p), vdup_n_u8(0));
    if (n == 4) return load_first_lane(p);
    if (n == 12) return (ivec)vcombine_u8(vld1_u8(p), vcreate_u8(load_4_bytes((const char *)p + 8)));
    uint8_t bytes[16] = {0};
    return (ivec)vld1q_u8(memcpy(bytes, p, n));
}

INLINE void istore_some_bytes(void *p, ivec a, int n) {
    uint8_t *y = p;
    if (n & 16) vst1q_u8(y, (uint8x16_t)a);
    if (n & 8) vst1_u8(y, vget_low_u8((uint8x16_t)a)), y += 8, a = vextq_s32(a, a, 2);
    uint32_t word = a[0];
    if (n & 4) memcpy(y, &word, 4), y += 4, word = a[1];
    if (n & 2) memcpy(y, &word, 2), y += 2, word >>= 16;
    if (n & 1) *y = word;
}

/* Floats from 2²³ to 2²⁴ are whole numbers that count up with their bits. So a sum that lands there is rounded, and one
 * that doesn't is far out of range on the right side. That is quicker than FCVTNS. Subtracting makes NaN the least. */
#define ROUNDER 0x1.8p23f
#define ROUNDER_BITS 0x4B400000

INLINE ivec iround_plus(vec a, ivec zero) {
    return vqsubq_s32(iadd(zero, isplat(ROUNDER_BITS)), (ivec)vsubq_f32(vdupq_n_f32(ROUNDER), (float32x4_t)a));
}

INLINE uint16x8_t words_at_most(ivec a, ivec b, ivec high) {
    return vminq_u16(vqmovun_high_s32(vqmovun_s32(a), b), (uint16x8_t)high);
}

INLINE ivec iclip_to_bytes(const ivec *a, int vecs, ivec low, ivec high) {
    uint16x8_t first = words_at_most(a[0], a[vecs > 1], high);
    uint16x8_t second = vecs > 2 ? words_at_most(a[2], a[vecs - 1], high) : first;
    return imax_bytes(vuzp1q_u8((uint8x16_t)first, (uint8x16_t)second), low);
}

INLINE uint8x16_t low_words(const float *p) {
    float32x4_t rounder = vdupq_n_f32(ROUNDER), a = vaddq_f32(vld1q_f32(p), rounder), b = vaddq_f32(vld1q_f32(p + 4), rounder);
    return (uint8x16_t)vuzp1q_u16((uint16x8_t)a, (uint16x8_t)b);
}

INLINE ivec iload_as_int8(const float *p, int vecs) { return (ivec)vuzp1q_u8(low_words(p), low_words(vecs > 2 ? p + 8 : p)); }

INLINE ivec iadd_words(ivec sums, ivec words, int half) {
    return half ? vaddw_high_s16(sums, (int16x8_t)words) : vaddw_s16(sums, vget_low_s16((int16x8_t)words));
}

INLINE vec vfrom_words(uint16x8_t words, int half) {
    return vsubq_f32((float32x4_t)iadd_words(isplat(ROUNDER_BITS), (ivec)words, half), vdupq_n_f32(ROUNDER));
}

INLINE void vload_bytes_less(const void *p, uint8_t zero, vec *y) {
    uint8x16_t bytes = vld1q_u8(p), zeros = vdupq_n_u8(zero);
    uint16x8_t low = vsubl_u8(vget_low_u8(bytes), vget_low_u8(zeros)), high = vsubl_high_u8(bytes, zeros);
    y[0] = vfrom_words(low, 0), y[1] = vfrom_words(low, 1), y[2] = vfrom_words(high, 0), y[3] = vfrom_words(high, 1);
    keep_abreast(y);
}

INLINE void iunpack_dealt(ivec a, ivec b, ivec c, ivec d, ivec *quads) {
    uint8x16x2_t ab = vzipq_u8((uint8x16_t)a, (uint8x16_t)b), cd = vzipq_u8((uint8x16_t)c, (uint8x16_t)d);
    uint16x8x2_t low = vzipq_u16((uint16x8_t)ab.val[0], (uint16x8_t)cd.val[0]);
    uint16x8x2_t high = vzipq_u16((uint16x8_t)ab.val[1], (uint16x8_t)cd.val[1]);
    quads[0] = (ivec)low.val[0], quads[1] = (ivec)low.val[1], quads[2] = (ivec)high.val[0], quads[3] = (ivec)high.val[1];
}

INLINE ivec pmul_bytes(ivec a, ivec b, int half) {
    int8x16_t x = (int8x16_t)a, w = (int8x16_t)b;
    return (ivec)(half ? vmull_high_s8(x, w) : vmull_s8(vget_low_s8(x), vget_low_s8(w)));
}

INLINE ivec pmul_add_bytes(ivec words, ivec a, ivec b, int half) {
    int8x16_t x = (int8x16_t)a, w = (int8x16_t)b;
    int16x8_t sums = (int16x8_t)words;
    return (ivec)(half ? vmlal_high_s8(sums, x, w) : vmlal_s8(sums, vget_low_s8(x), vget_low_s8(w)));
}

INLINE ivec pmul_sub_bytes(ivec words, ivec a, ivec b, int half) {
    int8x16_t x = (int8x16_t)a, w = (int8x16_t)b;
    int16x8_t sums = (int16x8_t)words;
    return (ivec)(half ? vmlsl_high_s8(sums, x, w) : vmlsl_s8(sums, vget_low_s8(x), vget_low_s8(w)));
}

#define iadd_word_pairs(sums, words) vpadalq_s16(sums, (int16x8_t)(words))
#define iadd_neighbours vpaddq_s32
#define ispread(a, half) ((ivec)((half) ? vmovl_high_u32((mask)(a)) : vmovl_u32(vget_low_u32((mask)(a)))))
#define isum_quads(sums, w) vpadalq_s16(sums, vpaddlq_s8((int8x16_t)(w)))

INLINE int are_both_least(ivec a, ivec b) {
    uint8x16_t least = vceqq_s8(vmaxq_s8((int8x16_t)a, (int8x16_t)b), vdupq_n_s8(-128));
    return vget_lane_u64((uint64x1_t)vshrn_n_u16((uint16x8_t)least, 4), 0) != 0;
}

/* Arm multiplies signed bytes by signed bytes. */
enum { INPUT_OFFSET = 128, SATURATES = 0 };

/* An intrinsic's lane must be a constant even before its caller is unrolled. */
#define BY_LANE(lane, f, ...) \
    ((lane) == 0 ? f(__VA_ARGS__, 0) : (lane) == 1 ? f(__VA_ARGS__, 1) : (lane) == 2 ? f(__VA_ARGS__, 2) : f(__VA_ARGS__, 3))
#define isplat_lane(a, lane) BY_LANE(lane, vdupq_laneq_s32, a)
