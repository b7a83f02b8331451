/* A Cortex-M with the DSP extension, which takes a register as two int16: the M4, M7 and M33. */
#include <arm_acle.h>

#include "scalar.h"
#include "scalar_sums.h"

#define HAS_LEAN_OPERATIONS

/* These rotate their operand for nothing, which the intrinsics can't ask for. */
#define ROTATED(instruction, a) ({ int32_t y; __asm__(instruction " %0, %1, ror #8" : "=r"(y) : "r"(a)); y; })
#define ADDED_ROTATED(a, b) ({ int32_t y; __asm__("uxtab16 %0, %1, %2, ror #8" : "=r"(y) : "r"(a), "r"(b)); y; })
#define ADD_PRODUCT(halves, sum, a, b) __asm__("smla" halves " %0, %1, %2, %0" : "+r"(sum) : "r"(a), "r"(b))

INLINE int32_t load_word(const void *p) { int32_t a; __builtin_memcpy(&a, p, 4); return a; }
#define load_aligned_word(p) load_word(__builtin_assume_aligned(p, 4))

/* Four sums, two pixels' inputs, a channel's weights and their addresses fill the registers. */
typedef struct { int32_t even, odd; } qvec;
enum { DOT_QUADS = 1, DOT_PIXELS = 2, DOT_CHANNELS = 2, DOT_OFFSET = 0 };

INLINE qvec qload_inputs(const void *p) { int32_t a = load_word(p); return (qvec){__uxtb16(a), ROTATED("uxtb16", a)}; }
INLINE qvec qload_weights(const int8_t *p, int quads) { int32_t a = load_word(p); return (qvec){__sxtb16(a), ROTATED("sxtb16", a)}; }

INLINE int32_t qdot(int32_t sum, qvec x, qvec w) {
    __asm__("smlad %0, %1, %2, %0" : "+r"(sum) : "r"(x.even), "r"(w.even));
    __asm__("smlad %0, %1, %2, %0" : "+r"(sum) : "r"(x.odd), "r"(w.odd));
    return sum;
}

INLINE Sums add_four_products(Sums s, const uint8_t *x, int32_t zero, const int16_t *w) {
    uint32_t offsets = (uint16_t)-zero * 0x10001u, bytes = load_word(x);
    int32_t even = __uxtab16(offsets, bytes), odd = ADDED_ROTATED(offsets, bytes);
    int32_t low = load_aligned_word(w), high = load_aligned_word(w + 2);
    ADD_PRODUCT("bb", s.a, even, low);
    ADD_PRODUCT("bt", s.b, odd, low);
    ADD_PRODUCT("tb", s.c, even, high);
    ADD_PRODUCT("tt", s.d, odd, high);
    return s;
}

typedef struct { int32_t rounded_zero; uint32_t lows, highs; } Clip;

INLINE Clip make_clip(int32_t zero, int32_t low, int32_t high) {
    return (Clip){bits_of_float(ROUNDING_TERM) + zero, low * 0x1010101u, high * 0x1010101u};
}

/* Floats are ordered as their bits are, so one that is too large to round this way still saturates on the right side. */
INLINE uint32_t requantized_byte(int32_t sum, float scale, Clip clip) {
    int32_t y;
    __asm__("qsub %0, %1, %2; usat %0, #8, %0" : "=r"(y) : "r"(clip.rounded_zero), "r"(bits_of_float(ROUNDING_TERM - sum * scale)));
    return y;
}

INLINE void requantize_four(uint8_t *y, const int32_t *sums, const float *scales, Clip clip) {
    uint32_t bytes = requantized_byte(sums[0], scales[0], clip) | requantized_byte(sums[1], scales[1], clip) << 8 |
                     requantized_byte(sums[2], scales[2], clip) << 16 | requantized_byte(sums[3], scales[3], clip) << 24;
    bytes = __uqadd8(__uqsub8(bytes, clip.lows), clip.lows);
    bytes -= __uqsub8(bytes, clip.highs);
    __builtin_memcpy(y, &bytes, 4);
}
