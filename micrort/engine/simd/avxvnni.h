/* x86 with AVX2 and the 256-bit VNNI, such as an Alder Lake, an N100 or a Core Ultra. */
#define QUICK_DOTS 1
#include "avx2.h"

enum { INTEGER_ACCUMULATORS = 12, SATURATES = 0 };

#define idot_small idot
#define are_small(p) 1

INLINE ivec idot(ivec sums, ivec quad, ivec w) {
#ifdef MICRORT_EMULATES_NEWER
    return dot_in_words(sums, quad, w);
#else
    __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(quad), "x"(w));
    return sums;
#endif
}

/* Unpacking works within each 16 bytes. This deals bytes out to those, four at a time. */
#define dealt(a) _mm256_permutevar8x32_epi32(a, _mm256_setr_epi32(0, 2, 4, 6, 1, 3, 5, 7))
