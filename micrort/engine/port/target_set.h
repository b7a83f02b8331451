/* The kernel set that suits the compiler's target, and the one that adds its dot-product instruction, if it has one. */
#pragma once

#if defined(__x86_64__) && defined(__AVX2__) && defined(__FMA__) && defined(__F16C__)
#if defined(__AVX512BW__) && defined(__AVX512DQ__) && defined(__AVX512VL__)
#define TARGET_SET avx512bw
#ifdef __AVX512VNNI__
#define TARGET_DOT_SET avx512
#endif
#else
#define TARGET_SET avx2
#ifdef __AVXVNNI__
#define TARGET_DOT_SET avxvnni
#endif
#endif

#elif defined(__aarch64__)
#define TARGET_SET neon
#ifdef __ARM_FEATURE_DOTPROD
#define TARGET_DOT_SET neondot
#endif

#elif defined(__ARM_FEATURE_MVE) && __ARM_FEATURE_MVE & 2
#define TARGET_SET helium
#define TARGET_HAS_LEAST_SCRATCH

#elif defined(__ARM_FEATURE_SIMD32) && __ARM_ARCH_PROFILE == 'M'
#define TARGET_SET dsp
#define TARGET_HAS_LEAST_SCRATCH

#elif MICRORT_LEAN
#define TARGET_SET scalar
#define TARGET_HAS_LEAST_SCRATCH

#elif defined(__ARM_NEON) && defined(__ARM_FEATURE_FMA) && !defined(MICRORT_ALL_SETS)
#define TARGET_SET generic
#define TARGET_DOT_SET neon32

#elif defined(__wasm_simd128__)
#define TARGET_SET simd128
#define TARGET_HAS_LEAST_SCRATCH

#else
#define TARGET_SET generic
#define TARGET_HAS_LEAST_SCRATCH
#endif

#define ALWAYS(set, name) set(name, 1)
#if defined(__aarch64__) && defined(TARGET_DOT_SET) && defined(__ARM_FEATURE_MATMUL_INT8)
#define KERNEL_SETS(set) ALWAYS(set, neoni8mm) ALWAYS(set, TARGET_DOT_SET) ALWAYS(set, TARGET_SET)
#elif defined(TARGET_DOT_SET)
#define KERNEL_SETS(set) ALWAYS(set, TARGET_DOT_SET) ALWAYS(set, TARGET_SET)
#else
#define KERNEL_SETS(set) ALWAYS(set, TARGET_SET)
#endif
