/* x86 with AVX-512 and VNNI, such as a Zen 4 or a Xeon from Cascade Lake on. The amx set is built from it too. */
#include "../port/amx.h"
#include "wide.h"

enum { SATURATES = 0 };

#define HAS_AMX BUILDS_AMX
#define QUICK_DOTS 1
#define idot_small idot
#define are_small(p) 1

#ifdef MICRORT_EMULATES_AVX512
#define idot _mm512_dpbusd_epi32
#else
/* Given the intrinsic, GCC copies the sums to other registers and back at each step. */
INLINE ivec idot(ivec sums, ivec quad, ivec w) {
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(quad), "v"(w));
    return sums;
}
#endif

#define iload_some_bytes(p, n) _mm512_maskz_loadu_epi8(first_bytes(n), p)
#define istore_some_bytes(p, a, n) _mm512_mask_storeu_epi8(p, first_bytes(n), a)
#define imax_bytes _mm512_max_epu8
#define load_dealt_bytes(p, n) dealt(iload_some_bytes(p, n))

INLINE void interleave_bytes(const char **rows, int32_t *y, int n) {
    ivec a = load_dealt_bytes(rows[0], n), b = load_dealt_bytes(rows[1], n);
    ivec c = load_dealt_bytes(rows[2], n), d = load_dealt_bytes(rows[3], n);
    ivec ab = _mm512_unpacklo_epi8(a, b), cd = _mm512_unpacklo_epi8(c, d);
    istore(y, _mm512_unpacklo_epi16(ab, cd));
    if (n > LANES) istore(y + LANES, _mm512_unpackhi_epi16(ab, cd));
    ab = _mm512_unpackhi_epi8(a, b), cd = _mm512_unpackhi_epi8(c, d);
    if (n > 2 * LANES) istore(y + 2 * LANES, _mm512_unpacklo_epi16(ab, cd));
    if (n > 3 * LANES) istore(y + 3 * LANES, _mm512_unpackhi_epi16(ab, cd));
}
