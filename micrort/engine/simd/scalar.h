/* A microcontroller with no vectors. GCC keeps structs of four numbers in registers, and its own vectors in memory. */
#include <math.h>
#include <string.h>

typedef struct { float a, b, c, d; } vec;
typedef struct { int32_t a, b, c, d; } ivec, mask;
enum { LANES = 4, ACCUMULATORS = 5, TILE_VECS = 4, MAX_TILE_VECS = 4, CHEAP_MASKS = 0 };
enum { INTEGER_ACCUMULATORS = 4, INPUT_OFFSET = 0, SATURATES = 0 };

/* Each defines an operation by what it does to the lanes x and y of its arguments. */
#define UNARY(type, name, of, result) \
    INLINE __typeof__((type){0}.a) name##_lane(__typeof__((of){0}.a) x) { return result; } \
    INLINE type name(of x) { return (type){name##_lane(x.a), name##_lane(x.b), name##_lane(x.c), name##_lane(x.d)}; }
#define BINARY(type, name, of, result) \
    INLINE __typeof__((type){0}.a) name##_lane(__typeof__((of){0}.a) x, __typeof__((of){0}.a) y) { return result; } \
    INLINE type name(of x, of y) { \
        return (type){name##_lane(x.a, y.a), name##_lane(x.b, y.b), name##_lane(x.c, y.c), name##_lane(x.d, y.d)}; \
    }

typedef union { float number; uint32_t bits; } FloatBits;

BINARY(vec, vadd, vec, x + y)
BINARY(vec, vsub, vec, x - y)
BINARY(vec, vmul, vec, x * y)
BINARY(vec, vdiv, vec, x / y)
BINARY(vec, vmin, vec, x < y ? x : y)
BINARY(vec, vmax, vec, x > y ? x : y)
BINARY(mask, vless, vec, x < y)
BINARY(mask, vless_equal, vec, x <= y)
BINARY(mask, vequal, vec, x == y)
UNARY(vec, vabs, vec, fabsf(x))
UNARY(vec, vsqrt, vec, sqrtf(x))
UNARY(vec, vround, vec, rintf(x))
UNARY(vec, vto_exponent, vec, ((FloatBits){.bits = (FloatBits){x}.bits << 23}).number)

#if defined(__ARM_FEATURE_FMA) && defined(__ARM_FP)
#define FUSED(lane) __builtin_fmaf(x.lane, y.lane, z.lane)
INLINE vec vfma(vec x, vec y, vec z) { return (vec){FUSED(a), FUSED(b), FUSED(c), FUSED(d)}; }
#else
#define vfma(x, y, z) vadd(vmul(x, y), z)
#endif

INLINE vec vselect(mask m, vec x, vec y) { return (vec){m.a ? x.a : y.a, m.b ? x.b : y.b, m.c ? x.c : y.c, m.d ? x.d : y.d}; }
INLINE vec vsplat(float x) { return (vec){x, x, x, x}; }
INLINE vec vzip_low(vec x, vec y) { return (vec){x.a, y.a, x.b, y.b}; }
INLINE vec vzip_high(vec x, vec y) { return (vec){x.c, y.c, x.d, y.d}; }
INLINE float vsum(vec x) { return (x.a + x.c) + (x.b + x.d); }

INLINE vec vload(const float *p) { return (vec){p[0], p[1], p[2], p[3]}; }
INLINE vec vload_part(const float *p, int n) { return (vec){p[0], n > 1 ? p[1] : 0, n > 2 ? p[2] : 0, n > 3 ? p[3] : 0}; }
INLINE vec vload_every_other(const float *p) { return (vec){p[0], p[2], p[4], p[6]}; }
INLINE void vstore_part(float *p, vec x, int n) {
    p[0] = x.a;
    if (n > 1) p[1] = x.b;
    if (n > 2) p[2] = x.c;
    if (n > 3) p[3] = x.d;
}
#define vstore(p, x) vstore_part(p, x, LANES)

INLINE float from_bfloat16(uint32_t half) { return (FloatBits){.bits = half << 16}.number; }
INLINE float from_float16(uint32_t half) {
    uint32_t magnitude = half & 0x7FFF;
    FloatBits x = {.bits = (magnitude << 13) + ((magnitude >= 0x7C00 ? 224 : 112) << 23)};
    if (magnitude < 0x400) x.number = magnitude * 0x1p-24f;
    return half & 0x8000 ? -x.number : x.number;
}
#define LOADED(convert, p) ((vec){convert(p[0]), convert(p[1]), convert(p[2]), convert(p[3])})
INLINE vec vload_bfloat16(const uint16_t *p) { return LOADED(from_bfloat16, p); }
INLINE vec vload_float16(const uint16_t *p) { return LOADED(from_float16, p); }

BINARY(ivec, iadd, ivec, (uint32_t)x + y)
BINARY(ivec, imul, ivec, (uint32_t)x * y)
BINARY(ivec, iand, ivec, x & y)
BINARY(ivec, ishift_by, ivec, (uint32_t)x >> y)
#define PRODUCT(shift) (uint8_t)(x >> shift) * (int8_t)(y >> shift)
BINARY(ivec, quad_products, ivec, PRODUCT(0) + PRODUCT(8) + PRODUCT(16) + PRODUCT(24))
UNARY(ivec, ifrom_bits, vec, (FloatBits){x}.bits)
UNARY(ivec, ifrom_floats, vec, lrintf(x))
UNARY(vec, vfrom_ints, ivec, x)

INLINE int32_t iload_4_bytes(const void *p) { int32_t a; memcpy(&a, p, sizeof a); return a; }
INLINE ivec iload(const void *p) { ivec x; memcpy(&x, p, sizeof x); return x; }
INLINE void istore(int32_t *p, ivec x) { p[0] = x.a, p[1] = x.b, p[2] = x.c, p[3] = x.d; }
INLINE ivec isplat(int32_t x) { return (ivec){x, x, x, x}; }
INLINE ivec iload_bytes(const uint8_t *p) { return (ivec){p[0], p[1], p[2], p[3]}; }
INLINE void istore_bytes(uint8_t *p, ivec x) { p[0] = x.a, p[1] = x.b, p[2] = x.c, p[3] = x.d; }
#define istore_byte_pair(p, x, y) (istore_bytes(p, x), istore_bytes((p) + LANES, y))
#define ishift_right(x, n) ishift_by(x, isplat(n))
#define iload_quad(p) isplat(iload_4_bytes(p))
#define iload_weights iload
#define idot(sums, quad, w) iadd(sums, quad_products(quad, w))
#define idot_small idot
#define are_small(p) 1

INLINE void zip_three_bytes(const char *x, ptrdiff_t stride, char *y) {
    for (const char *stop = x + 16; x < stop; x++, y += 3) y[0] = x[0], y[1] = x[stride], y[2] = x[2 * stride];
}

#include "four_lanes.h"
