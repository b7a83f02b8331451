/* Vectors of integers of any width, and of float64. The compiler's own vectors serve every kernel set.
   any_lanes.pxi says what each name means. */
#pragma once
#include "../../simd/simd.h"

enum { VECTOR_BYTES = 4 * LANES };

#define VECTOR_OF(type, name, bytes) typedef type name __attribute__((vector_size(bytes), aligned(1), may_alias))
VECTOR_OF(uint8_t, unsigned_1, VECTOR_BYTES);
VECTOR_OF(uint16_t, unsigned_2, VECTOR_BYTES);
VECTOR_OF(uint32_t, unsigned_4, VECTOR_BYTES);
VECTOR_OF(uint64_t, unsigned_8, VECTOR_BYTES);
VECTOR_OF(int8_t, signed_1, VECTOR_BYTES);
VECTOR_OF(int16_t, signed_2, VECTOR_BYTES);
VECTOR_OF(int32_t, signed_4, VECTOR_BYTES);
VECTOR_OF(int64_t, signed_8, VECTOR_BYTES);
typedef unsigned_8 wvec;

#define AS(type, a, operator, b) (wvec)((type)(a) operator (type)(b))
#define BY_WIDTH(sign, a, operator, b, width)                                                \
    (width == 1 ? AS(sign##_1, a, operator, b) : width == 2 ? AS(sign##_2, a, operator, b) : \
     width == 4 ? AS(sign##_4, a, operator, b) : AS(sign##_8, a, operator, b))

#define wload(p) (*(const wvec *)(p))
#define wstore(p, a) (*(wvec *)(p) = (a))
#define wsplat(word) ((wvec){0} + (word))
#define wand(a, b) ((a) & (b))
#define wor(a, b) ((a) | (b))
#define wxor(a, b) ((a) ^ (b))
#define wadd(a, b, width) BY_WIDTH(unsigned, a, +, b, width)
#define wsub(a, b, width) BY_WIDTH(unsigned, a, -, b, width)
#define wmul(a, b, width) BY_WIDTH(unsigned, a, *, b, width)
#define wequal(a, b, width) BY_WIDTH(signed, a, ==, b, width)
#define wless(a, b, width) BY_WIDTH(signed, a, <, b, width)
#define wselect(mask, a, b) ((((a) ^ (b)) & (mask)) ^ (b))

/* GCC widens floats in one instruction only if they are listed. */
#ifdef __AVX__
enum { DOUBLE_LANES = 4 };
#define widened(a) ((dvec){a[0], a[1], a[2], a[3]})
#else
enum { DOUBLE_LANES = 2 };
#define widened(a) ((dvec){a[0], a[1]})
#endif
VECTOR_OF(double, dvec, 8 * DOUBLE_LANES);
VECTOR_OF(float, narrow_dvec, 4 * DOUBLE_LANES);

INLINE dvec dload_floats(const float *p) { narrow_dvec a = *(const narrow_dvec *)p; return widened(a); }
#define dstore_floats(p, a) (*(narrow_dvec *)(p) = __builtin_convertvector(a, narrow_dvec))
#define dload(p) (*(const dvec *)(p))
#define dstore(p, a) (*(dvec *)(p) = (a))
#define dsplat(x) ((x) - (dvec){0})
#define dadd(a, b) ((a) + (b))
#define dmul(a, b) ((a) * (b))
#undef widened
