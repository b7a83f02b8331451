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

#define PACKS_BYTES 1
#define first_quads(n) _mm256_cmpgt_epi32(isplat(n), _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28))

/* Masks go no finer than four bytes. */
static __attribute__((noinline, unused)) void store_odd_bytes(void *p, ivec a, int n) { memcpy(p, &a, n); }
static __attribute__((noinline, unused)) ivec load_odd_bytes(const char *p, int n) { ivec a = {0}; memcpy(&a, p, n); return a; }

INLINE ivec iload_some_bytes(const char *p, int n) {
    return n == 32 ? iload(p) : n % 4 == 0 ? _mm256_maskload_epi32((const int *)p, first_quads(n)) : load_odd_bytes(p, n);
}

INLINE void istore_some_bytes(void *p, ivec a, int n) {
    if (n == 32) istore(p, a);
    else if (n % 4 == 0) _mm256_maskstore_epi32(p, first_quads(n), a);
    else store_odd_bytes(p, a, n);
}

#define imax_bytes _mm256_max_epu8

INLINE void istore_packed(uint8_t *p, const ivec *a, int vecs, int n, ivec zero, ivec low) {
    ivec first = _mm256_adds_epi16(_mm256_packs_epi32(a[0], a[vecs > 1]), zero);
    ivec second = vecs > 2 ? _mm256_adds_epi16(_mm256_packs_epi32(a[2], a[vecs - 1]), zero) : first;
    ivec bytes = _mm256_max_epu8(_mm256_packus_epi16(first, second), low);
    bytes = _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
    if (vecs == 2 && n == 16) _mm_storeu_si128((__m128i *)p, _mm256_castsi256_si128(bytes));
    else istore_some_bytes(p, bytes, n);
}

/* Unpacking works within each 16 bytes. This deals bytes out to those, four at a time. */
#define load_dealt_bytes(p, n) _mm256_permutevar8x32_epi32(iload_some_bytes(p, n), _mm256_setr_epi32(0, 2, 4, 6, 1, 3, 5, 7))

INLINE void interleave_bytes(const char **rows, int32_t *y, int n) {
    ivec a = load_dealt_bytes(rows[0], n), b = load_dealt_bytes(rows[1], n);
    ivec c = load_dealt_bytes(rows[2], n), d = load_dealt_bytes(rows[3], n);
    ivec ab = _mm256_unpacklo_epi8(a, b), cd = _mm256_unpacklo_epi8(c, d);
    istore(y, _mm256_unpacklo_epi16(ab, cd));
    if (n > LANES) istore(y + LANES, _mm256_unpackhi_epi16(ab, cd));
    ab = _mm256_unpackhi_epi8(a, b), cd = _mm256_unpackhi_epi8(c, d);
    if (n > 2 * LANES) istore(y + 2 * LANES, _mm256_unpacklo_epi16(ab, cd));
    if (n > 3 * LANES) istore(y + 3 * LANES, _mm256_unpackhi_epi16(ab, cd));
}
