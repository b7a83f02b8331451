/* Picks the header of the kernel set being compiled. MICRORT_SET is its name. */
#pragma once
#include <stddef.h>
#include <stdint.h>

#define INLINE static inline __attribute__((always_inline))
#define prefetch(p) __builtin_prefetch(p, 0, 2)
INLINE const void *afresh(const void *p) { __asm__ volatile("" : "+r"(p)); return p; }

#define QUOTED(name) #name
#define HEADER_OF(set) QUOTED(set.h)
#include HEADER_OF(MICRORT_SET)

/* Code that is never reached must still compile. */
#ifndef WIDE
#define WIDE 0
#define vsplat_pair(p) vsplat(0)
#define vadd_pairs vadd
#define iadd_pairs iadd
#define vload_every_third vload
#define vstore_halves(p, q, a, n)
#endif

#ifndef PACKS_BYTES
#define PACKS_BYTES 0
#define istore_packed(p, a, vecs, n, zero, low)
#define ipack_dealt(a, vecs, zero, low) (zero)
#define iunpack_dealt(a, b, c, d, quads)
#define iload_some_bytes(p, n) isplat(0)
#define istore_some_bytes(p, a, n)
#define imax_bytes iadd
#define ixor iadd
#endif

#ifndef HAS_AMX
#define HAS_AMX 0
#endif

#if !HAS_AMX
#define vdot_bfloat16(sums, a, b) (sums)
#define vstore_bfloat16(p, a)
#define ipair_bfloat16(a, b) isplat(0)
#endif

#ifndef QUICK_DOTS
#define QUICK_DOTS 0
#endif

#ifndef dealt
#define dealt(a) (a)
#endif

#ifndef QUICK_TABLES
#define QUICK_TABLES 0
#define ilook_up(differences, x) (x)
#endif

#ifndef QUICK_PAIRS
#define QUICK_PAIRS 0
#define pload_bytes(p) isplat(0)
#define pload_weights(p, odd) isplat(0)
#define padd iadd
#define psub iadd
#define pdot(sums, a, b) (sums)
#define isub iadd
#define iquarter(a) (a)
#endif
