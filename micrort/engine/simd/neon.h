/* Any aarch64 CPU, such as the Cortex-A72 of a Raspberry Pi 4. */
#include "arm.h"

/* A float tile is six pixels by sixteen channels: 24 sums, 4 vectors of weights, and 4 registers for the pixels. */
enum { ACCUMULATORS = 24, INTEGER_ACCUMULATORS = 16 };

/* A product of two bytes fits 16 bits, but the sum of two may not. So the even and the odd pairs of each quad
 * are multiplied apart and widened as they are added. The pairs are split once for a whole tile. */
#define even_pairs(a) ((int8x8_t)vmovn_s32(a))
#define odd_pairs(a) ((int8x8_t)vshrn_n_s32(a, 16))

INLINE ivec idot(ivec sums, ivec quad, ivec w) {
    sums = vpadalq_s16(sums, vmull_s8(even_pairs(quad), even_pairs(w)));
    return vpadalq_s16(sums, vmull_s8(odd_pairs(quad), odd_pairs(w)));
}
