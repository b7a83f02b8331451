/* x86 with AVX-512 and VNNI, such as a Xeon from Cascade Lake on. amx and avx512bf16 are built from it too. */
#include "../port/amx.h"
#include "wide.h"

enum { SATURATES = 0 };

#define HAS_AMX BUILDS_AMX
#define QUICK_DOTS 1
#define idot_small idot
#define are_small(p) 1

#ifdef MICRORT_EMULATES_AVX512
#define idot _mm512_dpbusd_epi32
#define idot_splat(sums, quads, p) idot(sums, quads, iload_quad(p))
#define pdot(sums, a, b) iadd(sums, _mm512_madd_epi16(a, b))
#else
/* Given the intrinsic, GCC copies the sums to other registers and back at each step. */
INLINE ivec idot(ivec sums, ivec quad, ivec w) {
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(quad), "v"(w));
    return sums;
}

INLINE ivec idot_splat(ivec sums, ivec quads, const int8_t *p) {
    __asm__("vpdpbusd %2%{1to16%}, %1, %0" : "+v"(sums) : "v"(quads), "m"(*(const int32_t *)p));
    return sums;
}

INLINE ivec pdot(ivec sums, ivec a, ivec b) {
    __asm__("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
    return sums;
}
#endif

#define izip_low(a, b) ((ivec)vzip_low((vec)(a), (vec)(b)))
#define izip_high(a, b) ((ivec)vzip_high((vec)(a), (vec)(b)))
#define izip_dealt(a) _mm512_shuffle_epi8(a, _mm512_broadcast_i32x4(_mm_setr_epi8(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15)))

/* Words can be picked from anywhere, but bytes only within each sixteen. So an odd step first brings those their quads. */
INLINE ivec iload_spaced_quads(const uint8_t *p, int step) {
    const ivec lanes = ilane_numbers(), within = iand(lanes, isplat(3));
    const int by_words = step % 2 ? 4 : step, by_bytes = step % 2 ? step : 4;
    ivec start = ishift_right(iadd(imul(isub(lanes, within), isplat(step)), imul(within, isplat(by_words))), 1);
    ivec words = _mm512_permutex2var_epi16(iload(p), iadd(imul(start, isplat(0x10001)), isplat(0x10000)), iload(p + 64));
    return _mm512_shuffle_epi8(words, iadd(imul(within, isplat(by_bytes * 0x1010101)), isplat(0x3020100)));
}

#if HAS_AMX && defined(MICRORT_EMULATES_NEWER)
#include "emulated_bfloat16.h"
#elif HAS_AMX /* These are assembly so that the compiler takes no other instruction from AVX512-BF16. */
INLINE vec vdot_bfloat16(vec sums, ivec a, ivec b) {
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
    return sums;
}

INLINE void vstore_rounded(uint16_t *p, vec a) {
    __m256i halves;
    __asm__("vcvtneps2bf16 %1, %0" : "=v"(halves) : "v"(a));
    _mm256_storeu_si256((__m256i *)p, halves);
}

INLINE ivec ipair_bfloat16(vec a, vec b) {
    const ivec lanes = ilane_numbers();
    ivec halves;
    __asm__("vcvtne2ps2bf16 %1, %2, %0" : "=v"(halves) : "v"(a), "v"(b));
    return _mm512_permutexvar_epi16(iadd(imul(lanes, isplat(0x10001)), isplat(LANES << 16)), halves);
}
#endif
