/* Picks the header of the kernel set being compiled. MICRORT_SET is its name. */
#pragma once
#include <stddef.h>
#include <stdint.h>

#define INLINE static inline __attribute__((always_inline))
#define prefetch(p) __builtin_prefetch(p, 0, 2)
#define prefetch_to_l1(p) __builtin_prefetch(p, 0, 3)
#define rarely(condition) __builtin_expect(!!(condition), 0)
INLINE const void *afresh(const void *p) { __asm__ volatile("" : "+r"(p)); return p; }
INLINE ptrdiff_t unbounded(ptrdiff_t n) { __asm__ volatile("" : "+r"(n)); return n; }

#define QUOTED(name) #name
#define HEADER_OF(set) QUOTED(set.h)
#include HEADER_OF(MICRORT_SET)

/* Code that is never reached must still compile. */
#ifndef WIDE
#define WIDE 0
#define vsplat_pair(p) vsplat(0)
#define vadd_pairs vadd
#define ilane_numbers() isplat(0)
#define iload_bytes_where(p, wanted, others) (others)
#define ipick(a, b, lanes) (a)
#define izip_within(a, b, half) (a)
#define iadd_pairs_within iadd
#define ideal_out(a, dealt)
#define istore_where(p, a, wanted) 0
#define vload_every_third vload
#define vstore_halves(p, q, a, n)
#endif

#ifndef izip_low
#define iload_spaced_quads(p, step) isplat(0)
#define idot_splat(sums, quads, p) (sums)
#define izip_low iadd
#define izip_high iadd
#define izip_dealt(a) (a)
#endif

#ifndef PACKS_BYTES
#define PACKS_BYTES 0
#define istore_packed(p, a, vecs, n, zero, low)
#define ipack_dealt(a, vecs, zero, low) (zero)
#define iunpack_dealt(a, b, c, d, quads)
#define iload_some_bytes(p, n) isplat(0)
#define istore_some_bytes(p, a, n)
#define iload_as_int8(p, vecs) isplat(0)
#define imax_bytes iadd
#define ixor iadd
#endif

#ifndef ALWAYS_FLUSHES
#define ALWAYS_FLUSHES 0
#endif

#ifndef STEPS_PER_PASS
#define STEPS_PER_PASS 2
#endif

#ifndef SWEEPS
#define SWEEPS 0
#define vaccumulate vfma
#define list_lanes(list, first, a) 0
#define vstore_fours(p, stride, a)
#endif

#ifndef vat_least
#define vat_least(a, low) vmax(low, a)
#define vat_most(a, high) vmin(high, a)
#endif

#define shifted_field(a, field, bits) iand(ishift_right(a, (field) * (bits)), isplat((1 << (bits)) - 1))
#ifndef ifield
#define ifield shifted_field
#endif

#ifndef vmaximum
#define vmaximum(a, b) vselect(vequal(a, a), vmax(a, b), a)
#define vminimum(a, b) vselect(vequal(a, a), vmin(a, b), a)
#endif

#ifndef IN_ORDER
#define IN_ORDER 0
#define vload_now vload
#define vload_first_now vload
#define vfma_now vfma
#define vfma_lane_now(a, lane, b, c) (c)
#endif

#ifdef ARM_BYTES
#define istore_packed(p, a, vecs, n, zero, low)
#define ipack_dealt(a, vecs, zero, low) (zero)
#define iload_quad(p) isplat(0)
#define idot_small idot
#define are_small(p) 1
#ifndef idot_lane
#define idot(sums, quad, w) (sums)
#endif
#else
#define ARM_BYTES 0
#define isplat_byte isplat
#define iround_plus(a, zero) (zero)
#define iclip_to_bytes(a, vecs, low, high) (low)
#define vload_bytes_less(p, zero, y)
#define isplat_lane(a, lane) (a)
#define iadd_word_pairs iadd
#define iadd_neighbours iadd
#define ispread(a, half) (a)
#define iafresh(a) (a)
#define keep_abreast(a)
#define pmul_sub_bytes pmul_add_bytes
#define isum_quads iadd
#define pmul_bytes(a, b, half) (a)
#define pmul_add_bytes(words, a, b, half) (words)
#define iadd_words(sums, words, half) (sums)
#define are_both_least(a, b) 0
#endif

#ifndef are_small_pairs
#define are_small_pairs(p) 0
#endif

#ifndef idot_lane
#define idot_lane(sums, quads, lane, w) (sums)
#endif

#ifndef HAS_I8MM
#define HAS_I8MM 0
#define imatrix_product(sums, pixels, weights) (sums)
#define izip(a, b, half) (a)
#define izip_halves izip
#define iunzip_words izip
#endif

#ifndef HAS_AMX
#define HAS_AMX 0
#endif

#if !HAS_AMX
#define vdot_bfloat16(sums, a, b) (sums)
#define ipair_bfloat16(a, b) isplat(0)
#endif

#ifndef HAS_FLOAT16
#define HAS_FLOAT16 0
#define hload_now iload
#define hfrom_floats(a, b) isplat(0)
#define vfrom_float16(a, half) vsplat(0)
#define hadd iadd
#define hfma_lane_now(a, lane, b, c) (c)
#endif

#if !HAS_AMX && !HAS_FLOAT16
#define vstore_rounded(p, a)
#endif

#ifndef QUICK_DOTS
#define QUICK_DOTS 0
#endif

#ifndef QUICK_TABLES
#define QUICK_TABLES 0
#define ilook_up(table, x) (x)
#endif

#ifndef QUICK_PAIRS
#define QUICK_PAIRS 0
#define ipack_saturated(a, vecs) isplat(0)
#define istore_dealt(p, a, vecs, n)
#define istore_dealt_rows(p, stride, a, vecs, n)
#define copy_every_other_byte(x, y)
#define iown(a) (a)
#define pwiden_bytes(p) isplat(0)
#define pwiden_weights(p, half) isplat(0)
#define pload_bytes(p) isplat(0)
#define pweigh(p, factors) (factors)
#define punpack_dealt(a, b, pairs)
#define ptimes(a, n) (a)
#define ishift_left(a, n) (a)
#define padd iadd
#define psub iadd
#define pdot(sums, a, b) (sums)
#define isub iadd
#define iquarter(a) (a)
#endif
