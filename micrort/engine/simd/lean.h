/* The operations of lean.pxd, for a set that has none of its own. */
#pragma once
#include <string.h>

#include "../port/lean.h"
#include "simd.h"

#if MICRORT_LEAN && defined(__OPTIMIZE__) && !defined(__clang__)
#define QUICK __attribute__((noinline, flatten, optimize("O3", "no-tree-vectorize", "no-schedule-insns", "fp-contract=off", "no-strict-aliasing"))) void
#else
#define QUICK __attribute__((noinline)) void
#endif
#define QUICK_PART __attribute__((always_inline)) void

#ifndef HAS_LEAN_OPERATIONS
#include "scalar_sums.h"

typedef struct { int16_t a, b, c, d; } qvec;
enum { DOT_QUADS = 1, DOT_PIXELS = 2, DOT_CHANNELS = 2, DOT_OFFSET = 0 };

INLINE qvec qload_inputs(const void *quad) { const uint8_t *p = quad; return (qvec){p[0], p[1], p[2], p[3]}; }
INLINE qvec qload_weights(const int8_t *p, int quads) { return (qvec){p[0], p[1], p[2], p[3]}; }
INLINE int32_t qdot(uint32_t sum, qvec x, qvec w) { return sum + x.a * w.a + x.b * w.b + x.c * w.c + x.d * w.d; }

INLINE Sums add_four_products(Sums s, const uint8_t *x, int32_t zero, const int16_t *w) {
    return (Sums){s.a + (x[0] - zero) * w[0], s.b + (x[1] - zero) * w[1], s.c + (x[2] - zero) * w[2], s.d + (x[3] - zero) * w[3]};
}

typedef struct { float low, high; int32_t zero; } Clip;

INLINE Clip make_clip(int32_t zero, int32_t low, int32_t high) { return (Clip){low - zero, high - zero, zero}; }

INLINE void requantize_four(uint8_t *y, const int32_t *sums, const float *scales, Clip clip) {
    for (int i = 0; i < 4; i++) {
        float value = sums[i] * scales[i];
        value = value > clip.low ? value : clip.low;
        y[i] = bits_of_float((value < clip.high ? value : clip.high) + ROUNDING_TERM) + clip.zero;
    }
}
#endif
