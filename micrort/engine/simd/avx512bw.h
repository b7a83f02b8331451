/* Any x86 with AVX-512 for bytes and words, such as a Skylake Xeon. Its integer products are those of avx2.h, twice as wide. */
#include "wide.h"

enum { SATURATES = 1 };

#define even_weights(w) _mm512_maddubs_epi16(_mm512_set1_epi16(1), w) /* Two shifts would queue for one port. */

INLINE ivec idot(ivec sums, ivec quad, ivec w) {
    ivec even = _mm512_madd_epi16(_mm512_and_si512(quad, _mm512_set1_epi16(0xFF)), even_weights(w));
    return iadd(iadd(sums, even), _mm512_madd_epi16(_mm512_srli_epi16(quad, 8), _mm512_srai_epi16(w, 8)));
}

#define pdot(sums, a, b) iadd(sums, _mm512_madd_epi16(a, b))
#define idot_small(sums, quad, w) pdot(sums, _mm512_maddubs_epi16(quad, w), _mm512_set1_epi16(1))
#define pair_sizes(p) _mm512_abs_epi16(pweigh(p, _mm512_set1_epi8(1)))
#define are_small(p) !_mm512_cmpgt_epi16_mask(pair_sizes(p), _mm512_set1_epi16(128))
#define are_small_pairs(p) !_mm512_cmpgt_epi16_mask(_mm512_maddubs_epi16(iload(p), _mm512_set1_epi8(1)), _mm512_set1_epi16(256))
