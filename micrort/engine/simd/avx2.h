/* x86 with AVX2, FMA and F16C: sixteen registers of eight floats. simd.pxd says what each name means. */
#include "x86.h"

typedef __m256 vec;
typedef __m256 mask;
enum { LANES = 8, ACCUMULATORS = 12, TILE_VECS = 2, MAX_TILE_VECS = 3, CHEAP_MASKS = 0 };

#define vload _mm256_loadu_ps
#define vstore _mm256_storeu_ps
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

INLINE vec vload_every_other(const float *p) {
    vec pairs = _mm256_shuffle_ps(vload(p), vload(p + 7), _MM_SHUFFLE(3, 1, 2, 0));
    return _mm256_castpd_ps(_mm256_permute4x64_pd(_mm256_castps_pd(pairs), _MM_SHUFFLE(3, 1, 2, 0)));
}
