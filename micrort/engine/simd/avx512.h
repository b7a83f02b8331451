/* x86 with AVX-512 and VNNI: thirty-two registers of sixteen floats. simd.pxd says what each name means. */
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

INLINE float vsum(vec a) { return sum_of_eight(_mm256_add_ps(_mm512_castps512_ps256(a), _mm512_extractf32x8_ps(a, 1))); }

typedef __m512i ivec;
enum { INTEGER_ACCUMULATORS = 24, CODE_OFFSET = 0, SATURATES = 0 };

#define iload _mm512_loadu_si512
#define istore _mm512_storeu_si512
#define isplat _mm512_set1_epi32
#define iadd _mm512_add_epi32
#define imul _mm512_mullo_epi32
#define ifrom_bits _mm512_castps_si512
#define ifrom_floats _mm512_cvtps_epi32
#define vfrom_ints _mm512_cvtepi32_ps
#define iload_codes(p) _mm512_cvtepu8_epi32(load_16_bytes(p))
#define istore_codes(p, a) _mm_storeu_si128((__m128i *)(p), _mm512_cvtepi32_epi8(a))
#define istore_code_pair(p, a, b) (istore_codes(p, a), istore_codes((p) + LANES, b))
#define iload_quad(p) isplat(load_4_bytes(p))
#define iload_weights iload
#define idot _mm512_dpbusd_epi32
#define idot_small idot
#define are_small(p) 1
