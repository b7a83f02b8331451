/* x86 with AVX2 and the 256-bit VNNI, such as an Alder Lake, an N100 or a Core Ultra. */
#define QUICK_DOTS 1
#include "avx2.h"

enum { SATURATES = 0 };

#define idot_small idot
#define are_small(p) 1
#define pdot(sums, a, b) iadd(sums, _mm256_madd_epi16(a, b))

INLINE ivec idot(ivec sums, ivec quad, ivec w) {
#ifdef MICRORT_EMULATES_NEWER
    return dot_in_words(sums, quad, w);
#else
    __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(quad), "x"(w));
    return sums;
#endif
}
