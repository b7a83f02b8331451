/* AVX-512 on a CPU that has only AVX2, so that its kernel sets can be tested anywhere.
 *
 * The build takes this in place of <immintrin.h> when MICRORT_SIMDE names the include folder of SIMDe 0.8.2 or later.
 * What follows replaces what SIMDe lacks or does differently from the hardware. Above all, its masked loads and
 * stores touch the whole vector, where the kernels rely on them to stop at the end of a tensor.
 */
#pragma once
#include <immintrin.h>
#include <string.h>

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

/* Out of line, or the unrolled tiles would take minutes to compile. */
#define EMULATED static __attribute__((noinline, unused))

/* Masked loads and stores. */

EMULATED void *copy_lanes(void *to, const void *from, uint64_t mask, size_t width, size_t bytes) {
    for (size_t i = 0; i < bytes / width; i++)
        if (mask >> i & 1) memcpy((char *)to + i * width, (const char *)from + i * width, width);
    return to;
}

#define load_lanes(type, width, others, mask, p) \
    __extension__({ type loaded_ = others; copy_lanes(&loaded_, p, mask, width, sizeof loaded_); loaded_; })
#define store_lanes(width, p, mask, a) \
    __extension__({ __auto_type stored_ = a; (void)copy_lanes(p, &stored_, mask, width, sizeof stored_); })

#undef _mm512_maskz_loadu_ps
#define _mm512_maskz_loadu_ps(mask, p) load_lanes(__m512, 4, {0}, mask, p)
#undef _mm512_mask_loadu_ps
#define _mm512_mask_loadu_ps(others, mask, p) load_lanes(__m512, 4, others, mask, p)
#undef _mm512_mask_storeu_ps
#define _mm512_mask_storeu_ps(p, mask, a) store_lanes(4, p, mask, a)
#undef _mm256_mask_storeu_ps
#define _mm256_mask_storeu_ps(p, mask, a) store_lanes(4, p, mask, a)
#undef _mm512_maskz_loadu_epi32
#define _mm512_maskz_loadu_epi32(mask, p) load_lanes(__m512i, 4, {0}, mask, p)
#undef _mm512_mask_loadu_epi32
#define _mm512_mask_loadu_epi32(others, mask, p) load_lanes(__m512i, 4, others, mask, p)
#undef _mm512_mask_storeu_epi32
#define _mm512_mask_storeu_epi32(p, mask, a) store_lanes(4, p, mask, a)
#undef _mm512_maskz_loadu_epi8
#define _mm512_maskz_loadu_epi8(mask, p) load_lanes(__m512i, 1, {0}, mask, p)
#undef _mm512_mask_loadu_epi8
#define _mm512_mask_loadu_epi8(others, mask, p) load_lanes(__m512i, 1, others, mask, p)
#undef _mm512_mask_storeu_epi8
#define _mm512_mask_storeu_epi8(p, mask, a) store_lanes(1, p, mask, a)
#undef _mm256_maskz_loadu_epi16
#define _mm256_maskz_loadu_epi16(mask, p) load_lanes(__m256i, 2, {0}, mask, p)
#undef _mm256_mask_loadu_epi16
#define _mm256_mask_loadu_epi16(others, mask, p) load_lanes(__m256i, 2, others, mask, p)
#undef _mm256_mask_storeu_epi16
#define _mm256_mask_storeu_epi16(p, mask, a) store_lanes(2, p, mask, a)
#undef _mm256_maskz_loadu_epi8
#define _mm256_maskz_loadu_epi8(mask, p) load_lanes(__m256i, 1, {0}, mask, p)
#undef _mm256_mask_loadu_epi8
#define _mm256_mask_loadu_epi8(others, mask, p) load_lanes(__m256i, 1, others, mask, p)
#undef _mm256_mask_storeu_epi8
#define _mm256_mask_storeu_epi8(p, mask, a) store_lanes(1, p, mask, a)
#undef _mm_maskz_loadu_epi8
#define _mm_maskz_loadu_epi8(mask, p) load_lanes(__m128i, 1, {0}, mask, p)
#undef _mm_mask_loadu_epi8
#define _mm_mask_loadu_epi8(others, mask, p) load_lanes(__m128i, 1, others, mask, p)
#undef _mm_mask_storeu_epi8
#define _mm_mask_storeu_epi8(p, mask, a) store_lanes(1, p, mask, a)

/* Operations that AVX2 does exactly, a half at a time. */

typedef union { __m512 floats; __m512i integers; __m256 float_halves[2]; __m256i integer_halves[2]; } Halves;

EMULATED __m512 emulated_round(__m512 a) {
    Halves x = {a};
    for (int i = 0; i < 2; i++) x.float_halves[i] = _mm256_round_ps(x.float_halves[i], _MM_FROUND_TO_NEAREST_INT);
    return x.floats;
}

EMULATED __m512i emulated_floats_to_integers(__m512 a) {
    Halves x = {a};
    for (int i = 0; i < 2; i++) x.integer_halves[i] = _mm256_cvtps_epi32(x.float_halves[i]);
    return x.integers;
}

EMULATED __m512 emulated_widen_halves(__m256i a) {
    __m128i low = _mm256_castsi256_si128(a), high = _mm256_extracti128_si256(a, 1);
    return (Halves){.float_halves = {_mm256_cvtph_ps(low), _mm256_cvtph_ps(high)}}.floats;
}

EMULATED __mmask16 emulated_join_masks(__m256 low, __m256 high) {
    return _mm256_movemask_ps(low) | _mm256_movemask_ps(high) << 8;
}

#define compare_half(a, b, half, how) _mm256_cmp_ps((Halves){a}.float_halves[half], (Halves){b}.float_halves[half], how)

#undef _mm512_cmp_ps_mask
#define _mm512_cmp_ps_mask(a, b, how) emulated_join_masks(compare_half(a, b, 0, how), compare_half(a, b, 1, how))
#undef _mm512_roundscale_ps
#define _mm512_roundscale_ps(a, how) __extension__({ _Static_assert(((how) & 0xF7) == 0, "only to nearest"); emulated_round(a); })
#undef _mm512_cvtps_epi32
#define _mm512_cvtps_epi32 emulated_floats_to_integers
#undef _mm512_cvtph_ps
#define _mm512_cvtph_ps emulated_widen_halves

/* Operations on each lane. */

typedef int32_t Int32s __attribute__((vector_size(64)));
typedef uint32_t Uint32s __attribute__((vector_size(64)));
typedef int16_t Int16s __attribute__((vector_size(64)));
typedef uint16_t Uint16s __attribute__((vector_size(32)));
typedef int8_t Int8s __attribute__((vector_size(16)));
typedef uint8_t Uint8s __attribute__((vector_size(16)));
typedef uint8_t MoreUint8s __attribute__((vector_size(32)));

EMULATED __m512 emulated_abs(__m512 a) { return (__m512)((Uint32s)a & 0x7FFFFFFF); }

EMULATED __m512 emulated_blend(__mmask16 mask, __m512 a, __m512 b) { return load_lanes(__m512, 4, a, mask, &b); }

EMULATED __m128i emulated_narrow_unsigned(__m512i a) {
    return (__m128i)__builtin_convertvector((Uint32s)a | (Uint32s)((Uint32s)a > 255), Uint8s);
}

EMULATED __m512i emulated_dot_bytes(__m512i sums, __m512i a, __m512i b) {
    Uint32s result = (Uint32s)sums;
    for (int i = 0; i < 64; i++) result[i / 4] += ((uint8_t *)&a)[i] * ((int8_t *)&b)[i];
    return (__m512i)result;
}

#undef _mm512_abs_ps
#define _mm512_abs_ps emulated_abs
#undef _mm512_mask_blend_ps
#define _mm512_mask_blend_ps emulated_blend
#undef _mm512_cvtusepi32_epi8
#define _mm512_cvtusepi32_epi8 emulated_narrow_unsigned
#undef _mm512_dpbusd_epi32
#define _mm512_dpbusd_epi32 emulated_dot_bytes
#undef _mm512_cvtepi32_ps
#define _mm512_cvtepi32_ps(a) ((__m512)__builtin_convertvector((Int32s)(a), __m512))
#undef _mm512_cvtepu8_epi16
#define _mm512_cvtepu8_epi16(a) ((__m512i)__builtin_convertvector((MoreUint8s)(a), Int16s))
#undef _mm512_cvtepu8_epi32
#define _mm512_cvtepu8_epi32(a) ((__m512i)__builtin_convertvector((Uint8s)(a), Int32s))
#undef _mm512_cvtepi8_epi32
#define _mm512_cvtepi8_epi32(a) ((__m512i)__builtin_convertvector((Int8s)(a), Int32s))
#undef _mm512_cvtepu16_epi32
#define _mm512_cvtepu16_epi32(a) ((__m512i)__builtin_convertvector((Uint16s)(a), Int32s))
#undef _mm512_cvtepi32_epi8
#define _mm512_cvtepi32_epi8(a) ((__m128i)__builtin_convertvector((Int32s)(a), Int8s))
#undef _mm512_mask_cvtepi32_storeu_epi8
#define _mm512_mask_cvtepi32_storeu_epi8(p, mask, a) store_lanes(1, p, mask, _mm512_cvtepi32_epi8(a))
#undef _mm512_mask_cvtsepi32_storeu_epi8
#define _mm512_mask_cvtsepi32_storeu_epi8(p, mask, a) store_lanes(1, p, mask, _mm512_cvtsepi32_epi8(a))
#undef _mm512_mask_cvtusepi32_storeu_epi8
#define _mm512_mask_cvtusepi32_storeu_epi8(p, mask, a) store_lanes(1, p, mask, _mm512_cvtusepi32_epi8(a))
