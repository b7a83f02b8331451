/* Any x86 with AVX-512 for bytes and words, such as a Skylake Xeon. Its integer products are those of avx2.h, twice as wide. */
#include "wide.h"

enum { SATURATES = 1 };

#define even_weights(w) _mm512_maddubs_epi16(_mm512_set1_epi16(1), w) /* Two shifts would queue for one port. */

INLINE ivec idot(ivec sums, ivec quad, ivec w) {
    ivec even = _mm512_madd_epi16(_mm512_and_si512(quad, _mm512_set1_epi16(0xFF)), even_weights(w));
    return iadd(iadd(sums, even), _mm512_madd_epi16(_mm512_srli_epi16(quad, 8), _mm512_srai_epi16(w, 8)));
}

#define idot_small(sums, quad, w) iadd(sums, _mm512_madd_epi16(_mm512_maddubs_epi16(quad, w), _mm512_set1_epi16(1)))
#define pair_sizes(p) _mm512_abs_epi16(_mm512_maddubs_epi16(_mm512_set1_epi8(1), iload(p)))
#define are_small(p) !_mm512_cmpgt_epi16_mask(pair_sizes(p), _mm512_set1_epi16(128))

#define QUICK_PAIRS 1
#define pload_weights(p, odd) _mm512_srai_epi16((odd) ? iload(p) : _mm512_slli_epi16(iload(p), 8), 8)
#define padd _mm512_add_epi16
#define psub _mm512_sub_epi16
#define pdot(sums, a, b) iadd(sums, _mm512_madd_epi16(a, b))
#define isub _mm512_sub_epi32
#define iquarter(a) _mm512_srai_epi32(a, 2)

INLINE ivec pload_bytes(const uint8_t *p) {
    const __m256i order = _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 2, 1, 3, 4, 6, 5, 7, 8, 10, 9, 11, 12, 14, 13, 15));
    return _mm512_cvtepu8_epi16(_mm256_shuffle_epi8(_mm256_loadu_si256((const __m256i *)p), order));
}
