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
#else
/* Given the intrinsic, GCC copies the sums to other registers and back at each step. */
INLINE ivec idot(ivec sums, ivec quad, ivec w) {
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(quad), "v"(w));
    return sums;
}
#endif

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
    const ivec lanes = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    ivec halves;
    __asm__("vcvtne2ps2bf16 %1, %2, %0" : "=v"(halves) : "v"(a), "v"(b));
    return _mm512_permutexvar_epi16(iadd(imul(lanes, isplat(0x10001)), isplat(LANES << 16)), halves);
}
#endif
