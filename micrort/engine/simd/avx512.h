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
