/* Has the hot kernels compiled for speed, with no options but -O2. Under -Os they stay a fifth of the size, and slower.
 *
 * Sums stay in registers only where a tile is inlined and unrolled for constant sizes. This is for exports, whose users
 * choose the options. The package and the library get these and more from tools/engine_build.py, which has the reasons.
 */
#pragma once

#include "lean.h"

/* A lean build of a quantized model spends its time in the few functions that are marked QUICK. Unrolling the layer or
 * two that stayed float would take more flash than all the rest. */
#if MICRORT_LEAN && defined(MICRORT_LAYOUTS) && MICRORT_LAYOUTS & 1 << 4 /* L_QUADS */
#if defined(__OPTIMIZE__) && !defined(__clang__)
#pragma GCC optimize("Os")
#endif
#elif !defined(MICRORT_ALL_SETS) && defined(__OPTIMIZE__) && !defined(__OPTIMIZE_SIZE__)
#define MICRORT_UNROLLS
#ifdef __clang__
#pragma clang diagnostic ignored "-Wpass-failed" /* A few of the loops have no constant count. */
#define UNROLLED _Pragma("clang loop unroll(full)")
#else
#pragma GCC optimize("O3", "no-tree-vectorize", "no-unswitch-loops", "no-split-loops", "no-split-paths", "no-schedule-insns")
#define UNROLLED _Pragma("GCC unroll 32")
#endif
#endif

#ifndef UNROLLED
#define UNROLLED
#endif

#ifdef MICRORT_UNROLLS
#define INLINED inline __attribute__((always_inline))
#else
#define INLINED inline
#endif
