/* x86 with AVX2, FMA and F16C: sixteen registers of eight floats. simd.pxd says what each name means. */
#include "x86.h"

typedef __m256 vec;
typedef __m256 mask;
enum { LANES = 8, ACCUMULATORS = 12, TILE_VECS = 2, MAX_TILE_VECS = 3, CHEAP_MASKS = 0 };

#define vload _mm256_loadu_ps
#define vstore _mm256_storeu_ps
#define vload_float16(p) _mm256_cvtph_ps(load_16_bytes(p))
#define vload_bfloat16(p) _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(load_16_bytes(p)), 16))
#define vsplat _mm256_set1_ps
#define vadd _mm256_add_ps
#define vsub _mm256_sub_ps
#define vmul _mm256_mul_ps
#define vdiv _mm256_div_ps
#define vfma _mm256_fmadd_ps
#define vmin _mm256_min_ps
#define vmax _mm256_max_ps
#define vsqrt _mm256_sqrt_ps
#define vabs(a) _mm256_andnot_ps(vsplat(-0.0f), a)
#define vround(a) _mm256_round_ps(a, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC)
#define vless(a, b) _mm256_cmp_ps(a, b, _CMP_LT_OQ)
#define vless_equal(a, b) _mm256_cmp_ps(a, b, _CMP_LE_OQ)
#define vequal(a, b) _mm256_cmp_ps(a, b, _CMP_EQ_OQ)
#define vselect(m, a, b) _mm256_blendv_ps(b, a, m)
#define vto_exponent(a) _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_castps_si256(a), 23))
#define vsum sum_of_eight

#define SWEEPS 1

/* Given the intrinsic, GCC moves a tile's sums about, and then loads each weight again for want of registers. */
INLINE vec vaccumulate(vec a, vec b, vec sums) {
    __asm__("vfmadd231ps %2, %1, %0" : "+x"(sums) : "x"(a), "x"(b));
    return sums;
}

INLINE vec vload_part(const float *p, int n) {
    return _mm256_maskload_ps(p, _mm256_cmpgt_epi32(_mm256_set1_epi32(n), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7)));
}

/* In pieces, because a masked store takes some twenty cycles on AMD. */
INLINE void vstore_part(float *p, vec a, int n) {
    __m128 rest = _mm256_castps256_ps128(a);
    if (n & 8) vstore(p, a);
    if (n & 4) _mm_storeu_ps(p, rest), p += 4, rest = _mm256_extractf128_ps(a, 1);
    if (n & 2) _mm_storeu_si64(p, _mm_castps_si128(rest)), p += 2, rest = _mm_movehl_ps(rest, rest);
    if (n & 1) _mm_store_ss(p, rest);
}

INLINE vec vzip_low(vec a, vec b) { return _mm256_permute2f128_ps(_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b), 0x20); }
INLINE vec vzip_high(vec a, vec b) { return _mm256_permute2f128_ps(_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b), 0x31); }

INLINE void vstore_fours(float *p, ptrdiff_t stride, const vec *a) {
    vec low = _mm256_unpacklo_ps(a[0], a[2]), high = _mm256_unpackhi_ps(a[0], a[2]);
    vec other_low = _mm256_unpacklo_ps(a[1], a[3]), other_high = _mm256_unpackhi_ps(a[1], a[3]);
    vec fours[4] = {_mm256_unpacklo_ps(low, other_low), _mm256_unpackhi_ps(low, other_low),
                    _mm256_unpacklo_ps(high, other_high), _mm256_unpackhi_ps(high, other_high)};
    for (int i = 0; i < 8; i++, p = (float *)afresh(p + stride))
        _mm_storeu_ps(p, i < 4 ? _mm256_castps256_ps128(fours[i]) : _mm256_extractf128_ps(fours[i - 4], 1));
}

INLINE vec vload_every_other(const float *p) {
    vec pairs = _mm256_shuffle_ps(vload(p), vload(p + 7), _MM_SHUFFLE(3, 1, 2, 0));
    return _mm256_castpd_ps(_mm256_permute4x64_pd(_mm256_castps_pd(pairs), _MM_SHUFFLE(3, 1, 2, 0)));
}

typedef __m256i ivec;
enum { INTEGER_ACCUMULATORS = 12, INPUT_OFFSET = 0 };

#define iload(p) _mm256_loadu_si256((const ivec *)(p))
#define istore(p, a) _mm256_storeu_si256((ivec *)(p), a)
#define isplat _mm256_set1_epi32
#define iadd _mm256_add_epi32
#define imul _mm256_mullo_epi32
#define iand _mm256_and_si256
#define ishift_right _mm256_srli_epi32
#define ifrom_bits _mm256_castps_si256
#define ifrom_floats _mm256_cvtps_epi32
#define vfrom_ints _mm256_cvtepi32_ps
#define iload_bytes(p) _mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)(p)))
#define iload_quad(p) isplat(load_4_bytes(p))
#define iload_weights iload

INLINE void istore_bytes(uint8_t *p, ivec a) {
    __m128i words = _mm_packs_epi32(_mm256_castsi256_si128(a), _mm256_extracti128_si256(a, 1));
    _mm_storel_epi64((__m128i *)p, _mm_packus_epi16(words, words));
}

INLINE void istore_byte_pair(uint8_t *p, ivec a, ivec b) {
    ivec words = _mm256_packs_epi32(a, b);
    __m128i bytes = _mm_packus_epi16(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1));
    _mm_storeu_si128((__m128i *)p, _mm_shuffle_epi32(bytes, _MM_SHUFFLE(3, 1, 2, 0)));
}

/* Four lanes at a time, each of whose sixteen patterns has its numbers in a table. */
INLINE int list_lanes(uint16_t *list, uint64_t first, ivec a) {
    static const uint64_t numbers[16] = {0, 0, 1, 0x10000, 2, 0x20000, 0x20001, 0x200010000, 3, 0x30000, 0x30001,
                                         0x300010000, 0x30002, 0x300020000, 0x300020001, 0x3000200010000};
    unsigned lanes = 255 ^ _mm256_movemask_ps(_mm256_castsi256_ps(_mm256_cmpeq_epi32(a, isplat(0))));
    uint64_t low = numbers[lanes & 15] + first * 0x1000100010001, high = numbers[lanes >> 4] + (first + 4) * 0x1000100010001;
    memcpy(list, &low, 8);
    memcpy(list + __builtin_popcount(lanes & 15), &high, 8);
    return __builtin_popcount(lanes);
}

#define PACKS_BYTES 1
#define imax_bytes _mm256_max_epu8
#define ixor _mm256_xor_si256
#define first_quads(n) _mm256_cmpgt_epi32(isplat(n), _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28))

/* Masks go no finer than four bytes. */
static __attribute__((noinline, unused)) void store_odd_bytes(void *p, ivec a, int n) { memcpy(p, &a, n); }
static __attribute__((noinline, unused)) ivec load_odd_bytes(const char *p, int n) { ivec a = {0}; memcpy(&a, p, n); return a; }

INLINE ivec iload_some_bytes(const char *p, int n) {
    if (n == 16) return _mm256_set_m128i(_mm_setzero_si128(), load_16_bytes(p));
    return n == 32 ? iload(p) : n % 4 == 0 ? _mm256_maskload_epi32((const int *)p, first_quads(n)) : load_odd_bytes(p, n);
}

/* In pieces, as vstore_part is. */
INLINE void istore_some_bytes(void *address, ivec a, int n) {
    char *p = address;
    __m128i rest = _mm256_castsi256_si128(a);
    if (n == 32) {
        istore(p, a);
    } else if (n % 4) {
        store_odd_bytes(p, a, n);
    } else {
        if (n & 16) _mm_storeu_si128((__m128i *)p, rest), p += 16, rest = _mm256_extracti128_si256(a, 1);
        if (n & 8) _mm_storel_epi64((__m128i *)p, rest), p += 8, rest = _mm_unpackhi_epi64(rest, rest);
        if (n & 4) _mm_store_ss((float *)p, _mm_castsi128_ps(rest));
    }
}

INLINE ivec ipack_saturated(const ivec *a, int vecs) {
    ivec first = _mm256_packs_epi32(a[0], a[vecs > 1]);
    return _mm256_packus_epi16(first, vecs > 2 ? _mm256_packs_epi32(a[2], a[vecs - 1]) : first);
}

INLINE ivec ipack_dealt(const ivec *a, int vecs, ivec zero, ivec low) {
    ivec first = _mm256_adds_epi16(_mm256_packs_epi32(a[0], a[vecs > 1]), zero);
    ivec second = vecs > 2 ? _mm256_adds_epi16(_mm256_packs_epi32(a[2], a[vecs - 1]), zero) : first;
    return _mm256_max_epu8(_mm256_packus_epi16(first, second), low);
}

#define in_order(a) _mm256_permutevar8x32_epi32(a, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7))
#define iload_as_int8(p, vecs) in_order(_mm256_packs_epi16(load_as_words(p), load_as_words((p) + 2 * LANES)))
#define load_as_words(p) _mm256_packs_epi32(ifrom_floats(vload(p)), ifrom_floats(vload((p) + LANES)))
#define istore_dealt(p, a, vecs, n) istore_some_bytes(p, in_order(a), n)

INLINE void istore_dealt_rows(uint8_t *p, ptrdiff_t stride, ivec a, int vecs, int n) {
    ivec bytes = in_order(a);
    __m128i halves[2] = {_mm256_castsi256_si128(bytes), _mm256_extracti128_si256(bytes, 1)};
    for (int i = 0; i < 2; i++) {
        if (vecs == 2) _mm_storeu_si128((__m128i *)(p + i * stride), halves[i]);
        if (vecs == 1) _mm_storel_epi64((__m128i *)(p + 2 * i * stride), halves[i]);
        if (vecs == 1) _mm_storeh_pi((__m64 *)(p + (2 * i + 1) * stride), _mm_castsi128_ps(halves[i]));
    }
}

INLINE void iunpack_dealt(ivec a, ivec b, ivec c, ivec d, ivec *quads) {
    ivec ab = _mm256_unpacklo_epi8(a, b), cd = _mm256_unpacklo_epi8(c, d);
    quads[0] = _mm256_unpacklo_epi16(ab, cd), quads[1] = _mm256_unpackhi_epi16(ab, cd);
    ab = _mm256_unpackhi_epi8(a, b), cd = _mm256_unpackhi_epi8(c, d);
    quads[2] = _mm256_unpacklo_epi16(ab, cd), quads[3] = _mm256_unpackhi_epi16(ab, cd);
}

/* The even and the odd bytes as 16-bit numbers. Each is split once for a whole tile. */
INLINE ivec dot_in_words(ivec sums, ivec quad, ivec w) {
    ivec even = _mm256_madd_epi16(_mm256_and_si256(quad, _mm256_set1_epi16(0xFF)), _mm256_srai_epi16(_mm256_slli_epi16(w, 8), 8));
    return iadd(iadd(sums, even), _mm256_madd_epi16(_mm256_srli_epi16(quad, 8), _mm256_srai_epi16(w, 8)));
}

/* A shuffle picks from sixteen bytes, and gives 0 for a negative index. So each half of a table is eight shuffles, by
   indices that fall by 16 each time, and the differences between its rows cancel all but the last that gave a byte. */
INLINE ivec ilook_up(const uint8_t *differences, ivec x) {
    ivec low = {0}, high = {0}, index = x & _mm256_set1_epi8(0x7F);
    _Pragma("GCC unroll 8") for (int row = 0; row < 8; row++) {
        low ^= _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(load_16_bytes(differences + 16 * row)), index);
        high ^= _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(load_16_bytes(differences + 16 * row + 128)), index);
        index = _mm256_sub_epi8(index, _mm256_set1_epi8(16));
    }
    return _mm256_blendv_epi8(low, high, x);
}

#define QUICK_PAIRS 1
#define pwiden_bytes(p) _mm256_cvtepu8_epi16(load_16_bytes(p))
#define pwiden_weights(p, half) _mm256_srai_epi16(_mm256_shuffle_epi8(iload(p), _mm256_broadcastsi128_si256(doubled_half(half))), 8)
#define pweigh(p, factors) _mm256_maddubs_epi16(factors, iload(p))
#define padd _mm256_add_epi16
#define psub _mm256_sub_epi16
#define ptimes(a, n) _mm256_mullo_epi16(a, opaque(_mm256_set1_epi16(n)))
#define isub _mm256_sub_epi32
#define ishift_left _mm256_slli_epi32
#define iquarter(a) _mm256_srai_epi32(a, 2)

INLINE ivec pload_bytes(const uint8_t *p) {
    const ivec order = _mm256_setr_epi8(0, -1, 2, -1, 1, -1, 3, -1, 4, -1, 6, -1, 5, -1, 7, -1,
                                        8, -1, 10, -1, 9, -1, 11, -1, 12, -1, 14, -1, 13, -1, 15, -1);
    return _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(load_16_bytes(p)), order);
}

INLINE void punpack_dealt(ivec a, ivec b, ivec *pairs) {
    ivec low = _mm256_unpacklo_epi8(a, b), high = _mm256_unpackhi_epi8(a, b);
    pairs[0] = _mm256_unpacklo_epi8(low, isplat(0)), pairs[1] = _mm256_unpackhi_epi8(low, isplat(0));
    pairs[2] = _mm256_unpacklo_epi8(high, isplat(0)), pairs[3] = _mm256_unpackhi_epi8(high, isplat(0));
}

#ifndef QUICK_DOTS /* avxvnni.h has products of its own. */
enum { SATURATES = 1 };

/* Given the intrinsic, GCC puts off a tile's additions until it has run out of registers. */
INLINE ivec add_at_once(ivec sums, ivec a) {
    __asm__("vpaddd %1, %0, %0" : "+x"(sums) : "x"(a));
    return sums;
}

#define idot dot_in_words
#define pdot(sums, a, b) add_at_once(sums, _mm256_madd_epi16(a, b))

/* vpmaddubsw saturates each sum of two products at 16 bits, which 255 times a pair that adds up to 128 stays within. */
#define idot_small(sums, quad, w) pdot(sums, _mm256_maddubs_epi16(quad, w), _mm256_set1_epi16(1))
#define pair_sizes(p) _mm256_abs_epi16(pweigh(p, _mm256_set1_epi8(1)))
#define are_small(p) !_mm256_movemask_epi8(_mm256_cmpgt_epi16(_mm256_max_epi16(pair_sizes(p), pair_sizes((p) + 32)), _mm256_set1_epi16(128)))

/* So does any weight times a pair of inputs that adds up to 256. */
#define are_small_pairs(p) !_mm256_movemask_epi8(_mm256_cmpgt_epi16(_mm256_maddubs_epi16(iload(p), _mm256_set1_epi8(1)), _mm256_set1_epi16(256)))
#endif
