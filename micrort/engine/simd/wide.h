/* What the two AVX-512 sets share: thirty-two registers of sixteen floats. simd.pxd says what each name means. */
#define WIDE 1
#include "x86.h"

typedef __m512 vec;
typedef __mmask16 mask;
enum { LANES = 16, ACCUMULATORS = 24, TILE_VECS = 4, MAX_TILE_VECS = 4, CHEAP_MASKS = 1 };

#define first_lanes(n) ((mask)((1u << (n)) - 1))

#define vload _mm512_loadu_ps
#define vstore _mm512_storeu_ps
#define vload_part(p, n) _mm512_maskz_loadu_ps(first_lanes(n), p)
#define vstore_part(p, a, n) _mm512_mask_storeu_ps(p, first_lanes(n), a)
#define vload_float16(p) _mm512_cvtph_ps(_mm256_loadu_si256((const __m256i *)(p)))
#define vload_bfloat16(p) _mm512_castsi512_ps(_mm512_slli_epi32(_mm512_cvtepu16_epi32(_mm256_loadu_si256((const __m256i *)(p))), 16))
#define vsplat _mm512_set1_ps
#define vadd _mm512_add_ps
#define vsub _mm512_sub_ps
#define vmul _mm512_mul_ps
#define vdiv _mm512_div_ps
#define vfma _mm512_fmadd_ps
#define vmin _mm512_min_ps
#define vmax _mm512_max_ps
#define vsqrt _mm512_sqrt_ps
#define vabs _mm512_abs_ps
#define vround(a) _mm512_roundscale_ps(a, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC)
#define vless(a, b) _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ)
#define vless_equal(a, b) _mm512_cmp_ps_mask(a, b, _CMP_LE_OQ)
#define vequal(a, b) _mm512_cmp_ps_mask(a, b, _CMP_EQ_OQ)
#define vselect(m, a, b) _mm512_mask_blend_ps(m, b, a)
#define vto_exponent(a) _mm512_castsi512_ps(_mm512_slli_epi32(_mm512_castps_si512(a), 23))

#define pick_lanes(a, b, ...) _mm512_permutex2var_ps(a, _mm512_setr_epi32(__VA_ARGS__), b)
#define vzip_low(a, b) pick_lanes(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23)
#define vzip_high(a, b) pick_lanes(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31)

INLINE vec vload_every_other(const float *p) {
    return pick_lanes(vload(p), vload(p + 15), 0, 2, 4, 6, 8, 10, 12, 14, 17, 19, 21, 23, 25, 27, 29, 31);
}

#define even_lanes(a, b) pick_lanes(a, b, 0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30)
#define odd_lanes(a, b) pick_lanes(a, b, 1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31)
#define vadd_pairs(a, b) vadd(even_lanes(a, b), odd_lanes(a, b))

INLINE vec vsplat_pair(const void *p) { double pair; memcpy(&pair, p, 8); return _mm512_castpd_ps(_mm512_set1_pd(pair)); }

INLINE vec vload_every_third(const float *p) {
    vec eleven = pick_lanes(vload(p), vload(p + 16), 0, 3, 6, 9, 12, 15, 18, 21, 24, 27, 30, 0, 0, 0, 0, 0);
    return pick_lanes(eleven, vload(p + 30), 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 19, 22, 25, 28, 31);
}

INLINE void vstore_halves(float *p, float *q, vec a, int n) {
    __m256 high = _mm512_extractf32x8_ps(a, 1);
    __asm__("" : "+v"(high)); /* Or GCC would extract straight to memory, which faults even on lanes that are masked off. */
    _mm256_mask_storeu_ps(p, first_lanes(n), _mm512_castps512_ps256(a));
    _mm256_mask_storeu_ps(q, first_lanes(n), high);
}

INLINE float vsum(vec a) { return sum_of_eight(_mm256_add_ps(_mm512_castps512_ps256(a), _mm512_extractf32x8_ps(a, 1))); }

typedef __m512i ivec;
enum { INTEGER_ACCUMULATORS = 24, INPUT_OFFSET = 0 };

#define iload _mm512_loadu_si512
#define istore _mm512_storeu_si512
#define isplat _mm512_set1_epi32
#define iadd _mm512_add_epi32
#define imul _mm512_mullo_epi32
#define iand(a, b) ((a) & (b))
typedef uint32_t unsigned_lanes __attribute__((vector_size(64)));
#define ishift_right(a, n) ((ivec)((unsigned_lanes)(a) >> (n)))
#define ifrom_bits _mm512_castps_si512
#define ifrom_floats _mm512_cvtps_epi32
#define vfrom_ints _mm512_cvtepi32_ps
#define iload_bytes(p) _mm512_cvtepu8_epi32(load_16_bytes(p))
#define istore_bytes(p, a) _mm_storeu_si128((__m128i *)(p), _mm512_cvtepi32_epi8(a))
#define istore_byte_pair(p, a, b) (istore_bytes(p, a), istore_bytes((p) + LANES, b))
#define iload_quad(p) isplat(load_4_bytes(p))
#define iload_weights iload

/* Packing works within each 16 bytes, and so deals bytes out four at a time. This gathers them. */
#define in_order(a) _mm512_permutexvar_epi32(_mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15), a)
#define PACKS_BYTES 1
#define first_bytes(n) (~0ull >> (64 - (n)))
#define iload_some_bytes(p, n) _mm512_maskz_loadu_epi8(first_bytes(n), p)
#define istore_some_bytes(p, a, n) _mm512_mask_storeu_epi8(p, first_bytes(n), a)
#define imax_bytes _mm512_max_epu8
#define ixor(a, b) ((a) ^ (b))

INLINE void iunpack_dealt(ivec a, ivec b, ivec c, ivec d, ivec *quads) {
    ivec ab = _mm512_unpacklo_epi8(a, b), cd = _mm512_unpacklo_epi8(c, d);
    quads[0] = _mm512_unpacklo_epi16(ab, cd), quads[1] = _mm512_unpackhi_epi16(ab, cd);
    ab = _mm512_unpackhi_epi8(a, b), cd = _mm512_unpackhi_epi8(c, d);
    quads[2] = _mm512_unpacklo_epi16(ab, cd), quads[3] = _mm512_unpackhi_epi16(ab, cd);
}

INLINE ivec ipack_saturated(const ivec *a, int vecs) {
    ivec first = _mm512_packs_epi32(a[0], a[vecs > 1]);
    return _mm512_packus_epi16(first, vecs > 2 ? _mm512_packs_epi32(a[2], a[vecs - 1]) : first);
}

INLINE ivec ipack_dealt(const ivec *a, int vecs, ivec zero, ivec low) {
    ivec first = _mm512_adds_epi16(_mm512_packs_epi32(a[0], a[vecs > 1]), zero);
    ivec second = vecs > 2 ? _mm512_adds_epi16(_mm512_packs_epi32(a[2], a[vecs - 1]), zero) : first;
    return _mm512_max_epu8(_mm512_packus_epi16(first, second), low);
}

INLINE void istore_dealt(uint8_t *p, ivec a, int vecs, int n) {
    ivec bytes = in_order(a);
    if (vecs == 1) _mm_mask_storeu_epi8(p, first_bytes(n), _mm512_castsi512_si128(bytes));
    else if (vecs == 2) _mm256_mask_storeu_epi8(p, first_bytes(n), _mm512_castsi512_si256(bytes));
    else _mm512_mask_storeu_epi8(p, first_bytes(n), bytes);
}

INLINE void istore_dealt_rows(uint8_t *p, ptrdiff_t stride, ivec a, int vecs, int n) {
    ivec bytes = in_order(a);
    if (stride == n && n == vecs * LANES) {
        istore(p, bytes);
    } else if (vecs == 2) {
        _mm256_mask_storeu_epi8(p, first_bytes(n), _mm512_castsi512_si256(bytes));
        _mm256_mask_storeu_epi8(p + stride, first_bytes(n), _mm512_extracti64x4_epi64(bytes, 1));
    } else {
        _mm_mask_storeu_epi8(p, first_bytes(n), _mm512_castsi512_si128(bytes));
        _mm_mask_storeu_epi8(p + stride, first_bytes(n), _mm512_extracti32x4_epi32(bytes, 1));
        _mm_mask_storeu_epi8(p + 2 * stride, first_bytes(n), _mm512_extracti32x4_epi32(bytes, 2));
        _mm_mask_storeu_epi8(p + 3 * stride, first_bytes(n), _mm512_extracti32x4_epi32(bytes, 3));
    }
}

#define ilane_numbers() _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15)
#define iload_bytes_where(p, wanted, others) _mm512_mask_loadu_epi8(others, wanted, p)
#define ipick(a, b, lanes) _mm512_permutex2var_epi32(a, lanes, b)
#define izip_within(a, b, half) ((half) ? _mm512_unpackhi_epi32(a, b) : _mm512_unpacklo_epi32(a, b))
#define every_other_within(a, b, order) ((ivec)_mm512_shuffle_ps((vec)(a), (vec)(b), order))
#define iadd_pairs_within(a, b) iadd(every_other_within(a, b, 0x88), every_other_within(a, b, 0xDD))

INLINE void ideal_out(const ivec *a, ivec *dealt) {
    ivec ab = _mm512_shuffle_i32x4(a[0], a[1], 0x44), cd = _mm512_shuffle_i32x4(a[2], a[3], 0x44);
    dealt[0] = _mm512_shuffle_i32x4(ab, cd, 0x88), dealt[1] = _mm512_shuffle_i32x4(ab, cd, 0xDD);
    ab = _mm512_shuffle_i32x4(a[0], a[1], 0xEE), cd = _mm512_shuffle_i32x4(a[2], a[3], 0xEE);
    dealt[2] = _mm512_shuffle_i32x4(ab, cd, 0x88), dealt[3] = _mm512_shuffle_i32x4(ab, cd, 0xDD);
}

INLINE int istore_where(int32_t *p, ivec a, ivec wanted) {
    mask lanes = _mm512_test_epi32_mask(wanted, wanted);
    istore(p, _mm512_maskz_compress_epi32(lanes, a));
    return __builtin_popcount(lanes);
}

#define iload_as_int8(p, vecs) in_order(_mm512_packs_epi16(load_as_words(p), load_as_words((p) + 2 * LANES)))
#define load_as_words(p) _mm512_packs_epi32(ifrom_floats(vload(p)), ifrom_floats(vload((p) + LANES)))

#define QUICK_PAIRS 1
#define pwiden_bytes(p) _mm512_cvtepu8_epi16(_mm256_loadu_si256((const __m256i *)(p)))
#define pwiden_weights(p, half) _mm512_srai_epi16(_mm512_shuffle_epi8(iload(p), _mm512_broadcast_i32x4(doubled_half(half))), 8)
#define pweigh(p, factors) _mm512_maddubs_epi16(factors, iload(p))
#define padd _mm512_add_epi16
#define psub _mm512_sub_epi16
#define ptimes(a, n) _mm512_mullo_epi16(a, opaque(_mm512_set1_epi16(n)))
#define isub _mm512_sub_epi32
#define ishift_left(a, n) ((ivec)((unsigned_lanes)(a) << (n)))
#define iquarter(a) _mm512_srai_epi32(a, 2)

INLINE ivec pload_bytes(const uint8_t *p) {
    const __m256i order = _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 2, 1, 3, 4, 6, 5, 7, 8, 10, 9, 11, 12, 14, 13, 15));
    return _mm512_cvtepu8_epi16(_mm256_shuffle_epi8(_mm256_loadu_si256((const __m256i *)p), order));
}

INLINE void punpack_dealt(ivec a, ivec b, ivec *pairs) {
    ivec low = _mm512_unpacklo_epi8(a, b), high = _mm512_unpackhi_epi8(a, b);
    pairs[0] = _mm512_unpacklo_epi8(low, isplat(0)), pairs[1] = _mm512_unpackhi_epi8(low, isplat(0));
    pairs[2] = _mm512_unpacklo_epi8(high, isplat(0)), pairs[3] = _mm512_unpackhi_epi8(high, isplat(0));
}

/* A permutation picks from 64 words, which are half of the table. Each word of x takes a turn for each of its bytes. */
INLINE ivec table_words(const uint8_t *table, ivec index, __mmask32 is_high) {
    return _mm512_mask_blend_epi16(is_high, _mm512_permutex2var_epi16(iload(table), index, iload(table + 64)),
                                   _mm512_permutex2var_epi16(iload(table + 128), index, iload(table + 192)));
}

INLINE ivec ilook_up(const uint8_t *table, ivec x) {
    const uint64_t odd_bytes = 0xAAAAAAAAAAAAAAAAull;
    ivec even = table_words(table, _mm512_srli_epi16(x, 1), _mm512_movepi16_mask(_mm512_slli_epi16(x, 8)));
    ivec odd = table_words(table, _mm512_srli_epi16(x, 9), _mm512_movepi16_mask(x));
    return _mm512_mask_blend_epi8(_mm512_movepi8_mask(_mm512_slli_epi16(x, 7)),
                                  _mm512_mask_blend_epi8(odd_bytes, even, _mm512_slli_epi16(odd, 8)),
                                  _mm512_mask_blend_epi8(odd_bytes, _mm512_srli_epi16(even, 8), odd));
}
