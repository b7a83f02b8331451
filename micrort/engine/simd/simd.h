/* Picks the header of the kernel set being compiled. The build defines MICRORT_SIMD as its name. */
#pragma once
#include <stddef.h>
#include <stdint.h>

#define INLINE static inline __attribute__((always_inline))
#define prefetch(p) __builtin_prefetch(p, 0, 2)

#include MICRORT_SIMD
