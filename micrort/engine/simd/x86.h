/* What the AVX2 and AVX-512 sets share. */
#if defined(MICRORT_EMULATES_AVX512) && defined(WIDE)
#include "emulated_avx512.h"
#else
#include <immintrin.h>
#endif

#include <string.h>

/* GCC for Windows spills wide vectors with aligned moves, but aligns the stack to only 16 bytes. */
#if defined(_WIN64) && !defined(__clang__)
#define UNALIGNED(aligned, unaligned) __asm__(".macro " #aligned " operands:vararg\n" #unaligned " \\operands\n.endm");
UNALIGNED(vmovaps, vmovups)
UNALIGNED(vmovapd, vmovupd)
UNALIGNED(vmovdqa, vmovdqu)
UNALIGNED(vmovdqa32, vmovdqu32)
UNALIGNED(vmovdqa64, vmovdqu64)
#endif

enum { SQUARE = 8 };

#define load_16_bytes(p) _mm_loadu_si128((const __m128i *)(p))
INLINE int32_t load_4_bytes(const void *p) { int32_t bytes; memcpy(&bytes, p, 4); return bytes; }

/* The shuffle that takes the first or second half of every four bytes, and doubles each byte. */
#define doubled_half(half) _mm_add_epi8(_mm_setr_epi8(0, 0, 1, 1, 4, 4, 5, 5, 8, 8, 9, 9, 12, 12, 13, 13), _mm_set1_epi8(2 * (half)))

#ifdef MICRORT_EMULATES_AVX512
#define iown(a) (a)
#define opaque(a) (a)
#else
#define iown(a) __extension__({ ivec own_ = a; __asm__ volatile("" : "+v"(own_)); own_; })
/* Hides a constant factor, for which GCC would take several shifts and additions. */
#define opaque(a) __extension__({ ivec hidden_ = a; __asm__("" : "+v"(hidden_)); hidden_; })
#endif

INLINE void copy_every_other_byte(const char *x, char *y) {
    __m128i first = _mm_and_si128(load_16_bytes(x), _mm_set1_epi16(0xFF));
    _mm_storeu_si128((__m128i *)y, _mm_packus_epi16(first, _mm_srli_epi16(load_16_bytes(x + 15), 8)));
}

#define istore_packed(p, a, vecs, n, zero, low) istore_dealt(p, ipack_dealt(a, vecs, zero, low), vecs, n)

INLINE float sum_of_eight(__m256 a) {
    __m128 four = _mm_add_ps(_mm256_castps256_ps128(a), _mm256_extractf128_ps(a, 1));
    __m128 two = _mm_add_ps(four, _mm_movehl_ps(four, four));
    return _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)));
}

INLINE __m256 load_halves(const float *low, const float *high) {
    return _mm256_insertf128_ps(_mm256_castps128_ps256(_mm_loadu_ps(low)), _mm_loadu_ps(high), 1);
}

/* Four columns of eight rows become four rows of eight columns. */
INLINE void transpose_half(const float *x, ptrdiff_t xs, float *y, ptrdiff_t ys) {
    __m256 a = load_halves(x, x + 4 * xs), b = load_halves(x + xs, x + 5 * xs);
    __m256 c = load_halves(x + 2 * xs, x + 6 * xs), d = load_halves(x + 3 * xs, x + 7 * xs);
    __m256 ab_low = _mm256_unpacklo_ps(a, b), ab_high = _mm256_unpackhi_ps(a, b);
    __m256 cd_low = _mm256_unpacklo_ps(c, d), cd_high = _mm256_unpackhi_ps(c, d);
    _mm256_storeu_ps(y, _mm256_shuffle_ps(ab_low, cd_low, 0x44));
    _mm256_storeu_ps(y + ys, _mm256_shuffle_ps(ab_low, cd_low, 0xEE));
    _mm256_storeu_ps(y + 2 * ys, _mm256_shuffle_ps(ab_high, cd_high, 0x44));
    _mm256_storeu_ps(y + 3 * ys, _mm256_shuffle_ps(ab_high, cd_high, 0xEE));
}

INLINE void transpose_square(const float *x, ptrdiff_t xs, float *y, ptrdiff_t ys) {
    transpose_half(x, xs, y, ys);
    transpose_half(x + 4, xs, y + 4 * ys, ys);
}

#define QUICK_TABLES 1

/* Byte i of a part comes from this place of a plane, if from that plane at all. */
#define zipped_from(plane, part, i) ((16 * part + i) % 3 == plane ? (16 * part + i) / 3 : -1)
#define four_zipped_from(plane, part, i) \
    zipped_from(plane, part, i), zipped_from(plane, part, i + 1), zipped_from(plane, part, i + 2), zipped_from(plane, part, i + 3)
#define spread(a, plane, part) _mm_shuffle_epi8(a, _mm_setr_epi8(four_zipped_from(plane, part, 0), four_zipped_from(plane, part, 4), \
                                                                 four_zipped_from(plane, part, 8), four_zipped_from(plane, part, 12)))

INLINE void zip_three_bytes(const char *x, ptrdiff_t stride, char *y) {
    __m128i a = load_16_bytes(x), b = load_16_bytes(x + stride), c = load_16_bytes(x + 2 * stride);
    _mm_storeu_si128((__m128i *)y, spread(a, 0, 0) | spread(b, 1, 0) | spread(c, 2, 0));
    _mm_storeu_si128((__m128i *)(y + 16), spread(a, 0, 1) | spread(b, 1, 1) | spread(c, 2, 1));
    _mm_storeu_si128((__m128i *)(y + 32), spread(a, 0, 2) | spread(b, 1, 2) | spread(c, 2, 2));
}
