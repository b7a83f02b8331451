/* Any CPU. */
#include <math.h>

#include "vectors.h"

INLINE vec vmin(vec a, vec b) { return vselect(a < b, a, b); }
INLINE vec vmax(vec a, vec b) { return vselect(a > b, a, b); }
INLINE vec vsqrt(vec a) { return (vec){sqrtf(a[0]), sqrtf(a[1]), sqrtf(a[2]), sqrtf(a[3])}; }
INLINE vec vround(vec a) { return (vec){rintf(a[0]), rintf(a[1]), rintf(a[2]), rintf(a[3])}; }
#define istore_byte_pair(p, a, b) (istore_bytes(p, a), istore_bytes((p) + LANES, b))
INLINE ivec ifrom_floats(vec a) { return (ivec){lrintf(a[0]), lrintf(a[1]), lrintf(a[2]), lrintf(a[3])}; }
INLINE ivec iload_bytes(const uint8_t *p) { return (ivec){p[0], p[1], p[2], p[3]}; }
INLINE void istore_bytes(uint8_t *p, ivec a) { p[0] = a[0], p[1] = a[1], p[2] = a[2], p[3] = a[3]; }

/* An input times a weight fits 16 bits, and every CPU with vectors can multiply those. */
typedef int16_t words __attribute__((vector_size(16)));
typedef uint16_t word_bits __attribute__((vector_size(16)));
INLINE ivec sum_of_words(words a) { return ((ivec)((bits)a << 16) >> 16) + ((ivec)a >> 16); }
INLINE ivec idot(ivec sums, ivec quad, ivec w) {
    words even = ((words)quad & 0xFF) * ((words)((word_bits)w << 8) >> 8), odd = (words)((word_bits)quad >> 8) * ((words)w >> 8);
    return iadd(sums, sum_of_words(even) + sum_of_words(odd));
}
