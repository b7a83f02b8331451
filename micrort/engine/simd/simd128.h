/* WebAssembly with SIMD. */
#include <wasm_simd128.h>

#include "vectors.h"

#define vmin(a, b) ((vec)wasm_f32x4_pmin((v128_t)(b), (v128_t)(a)))
#define vmax(a, b) ((vec)wasm_f32x4_pmax((v128_t)(b), (v128_t)(a)))
#define vsqrt(a) ((vec)wasm_f32x4_sqrt((v128_t)(a)))
#define vround(a) ((vec)wasm_f32x4_nearest((v128_t)(a)))
#define ifrom_floats(a) wasm_i32x4_trunc_sat_f32x4((v128_t)vround(a))
#define iload_bytes(p) wasm_u32x4_extend_low_u16x8(wasm_u16x8_extend_low_u8x16(wasm_v128_load32_zero(p)))

INLINE v128_t narrowed(ivec a, ivec b) {
    v128_t words = wasm_i16x8_narrow_i32x4(a, b);
    return wasm_u8x16_narrow_i16x8(words, words);
}

INLINE void istore_bytes(uint8_t *p, ivec a) { wasm_v128_store32_lane(p, narrowed(a, a), 0); }
INLINE void istore_byte_pair(uint8_t *p, ivec a, ivec b) { wasm_v128_store64_lane(p, narrowed(a, b), 0); }

/* The even and the odd bytes are widened where they lie, once for a whole tile. */
INLINE ivec idot(ivec sums, ivec quad, ivec w) {
    ivec even = wasm_i32x4_dot_i16x8(quad & 0x00FF00FF, wasm_i16x8_shr(wasm_i16x8_shl(w, 8), 8));
    ivec odd = wasm_i32x4_dot_i16x8(wasm_u16x8_shr(quad, 8), wasm_i16x8_shr(w, 8));
    return iadd(sums, iadd(even, odd));
}
