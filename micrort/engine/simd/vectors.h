/* What the compiler's own vectors of four floats do well on any CPU. simd.pxd says what each name means. */
#include <string.h>

typedef float vec __attribute__((vector_size(16)));
typedef int32_t mask __attribute__((vector_size(16)));
typedef uint32_t bits __attribute__((vector_size(16)));
enum { LANES = 4, ACCUMULATORS = 12, TILE_VECS = 4, MAX_TILE_VECS = 4, CHEAP_MASKS = 0 };

#define vadd(a, b) ((a) + (b))
#define vsub(a, b) ((a) - (b))
#define vmul(a, b) ((a) * (b))
#define vdiv(a, b) ((a) / (b))
#define vfma(a, b, c) ((a) * (b) + (c)) /* Rounded twice: an emulated FMA would be far slower. */
#define vless(a, b) ((a) < (b))
#define vless_equal(a, b) ((a) <= (b))
#define vequal(a, b) ((a) == (b))
#define vabs(a) ((vec)((bits)(a) & 0x7fffffffu))
#define vto_exponent(a) ((vec)((bits)(a) << 23))

INLINE vec vload(const float *p) { vec a; memcpy(&a, p, sizeof a); return a; }
INLINE void vstore(float *p, vec a) { memcpy(p, &a, sizeof a); }
INLINE vec vload_part(const float *p, int n) { return (vec){p[0], n > 1 ? p[1] : 0, n > 2 ? p[2] : 0, n > 3 ? p[3] : 0}; }
INLINE void vstore_part(float *p, vec a, int n) {
    p[0] = a[0];
    if (n > 1) p[1] = a[1];
    if (n > 2) p[2] = a[2];
    if (n > 3) p[3] = a[3];
}
INLINE vec vload_every_other(const float *p) { return (vec){p[0], p[2], p[4], p[6]}; }
INLINE vec vsplat(float x) { return (vec){x, x, x, x}; }
INLINE vec vselect(mask m, vec a, vec b) { return (vec)((m & (mask)a) | (~m & (mask)b)); }
INLINE vec vzip_low(vec a, vec b) { return (vec){a[0], b[0], a[1], b[1]}; }
INLINE vec vzip_high(vec a, vec b) { return (vec){a[2], b[2], a[3], b[3]}; }
INLINE float vsum(vec a) { return (a[0] + a[2]) + (a[1] + a[3]); }

typedef mask ivec;
enum { INTEGER_ACCUMULATORS = 8, INPUT_OFFSET = 0, SATURATES = 0 };

#define iadd(a, b) ((ivec)((bits)(a) + (bits)(b)))
#define imul(a, b) ((ivec)((bits)(a) * (bits)(b)))
#define iand(a, b) ((a) & (b))
#define ishift_right(a, n) ((ivec)((bits)(a) >> (n)))
#define ifrom_bits(a) ((ivec)(a))
#define vfrom_ints(a) __builtin_convertvector(a, vec)
#define iload_quad(p) isplat(iload_4_bytes(p))
#define iload_weights iload
#define idot_small idot
#define are_small(p) 1

INLINE ivec iload(const void *p) { ivec a; memcpy(&a, p, sizeof a); return a; }
INLINE int32_t iload_4_bytes(const void *p) { int32_t a; memcpy(&a, p, sizeof a); return a; }
INLINE void istore(int32_t *p, ivec a) { memcpy(p, &a, sizeof a); }
INLINE ivec isplat(int32_t x) { return (ivec){x, x, x, x}; }
INLINE void zip_three_bytes(const char *x, ptrdiff_t stride, char *y) {
    for (const char *stop = x + 16; x < stop; x++, y += 3) y[0] = x[0], y[1] = x[stride], y[2] = x[2 * stride];
}

INLINE vec vload_bfloat16(const uint16_t *p) { return (vec)((bits){p[0], p[1], p[2], p[3]} << 16); }
INLINE vec vload_float16(const uint16_t *p) {
    ivec half = {p[0], p[1], p[2], p[3]}, magnitude = half & 0x7FFF;
    vec normal = (vec)((magnitude << 13) + (112 << 23) + ((magnitude >= 0x7C00) & (112 << 23)));
    return (vec)((bits)vselect(magnitude < 0x400, vfrom_ints(magnitude) * 0x1p-24f, normal) | (bits)(half & 0x8000) << 16);
}

#include "four_lanes.h"
