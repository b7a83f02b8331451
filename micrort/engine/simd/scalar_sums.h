/* What the lean operations share on CPUs that keep each sum in a register of its own. */

typedef struct { uint32_t a, b, c, d; } Sums;

INLINE Sums load_four(const int32_t *p) { return (Sums){p[0], p[1], p[2], p[3]}; }
INLINE void store_four(int32_t *p, Sums s) { p[0] = s.a, p[1] = s.b, p[2] = s.c, p[3] = s.d; }

/* Adding this rounds a small float, half to even, and leaves the integer in the low bits. */
#define ROUNDING_TERM 0x1.8p23f
INLINE int32_t bits_of_float(float x) { union { float x; int32_t bits; } both = {x}; return both.bits; }
