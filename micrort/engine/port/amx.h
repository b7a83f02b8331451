/* Intel's matrix registers, which a thread borrows for the rest of a run when a kernel first wants them.
 *
 * Their shapes are a setting of the thread, which takes over 200 cycles to load. Other libraries load theirs once and
 * count on it ever after, so the caller's setting is put back. If there was none, that releases the registers.
 * This is assembly because GCC's intrinsics don't tell the compiler what memory they touch.
 */
#pragma once
#include <stddef.h>
#include <stdint.h>

enum { AMX_ROWS = 16, AMX_ROW_BYTES = 64 };

/* The registers: sums for two sets of pixels by two panels, and the pixels and weights that they are made from. */
enum { UPPER_LEFT, UPPER_RIGHT, LOWER_LEFT, LOWER_RIGHT, UPPER_PIXELS, LOWER_PIXELS, LEFT_WEIGHTS, RIGHT_WEIGHTS };

typedef struct {
    uint8_t palette, start_row, reserved[14];
    uint16_t row_bytes[16];
    uint8_t rows[16];
} AmxShapes;

typedef struct {
    int quads; /* the depth of one product, or 0 while nothing is borrowed */
    AmxShapes callers;
} AmxLoan;

#if defined(__x86_64__) && defined(MICRORT_ALL_SETS) && !defined(MICRORT_OLD_ASSEMBLER)
#define BUILDS_AMX 1

#ifdef MICRORT_EMULATES_NEWER
#include "emulated_amx.h"
#else
#define amx_read_shapes(shapes) __asm__ volatile("sttilecfg %0" : "=m"(*(shapes)))
#define amx_set_shapes(shapes) __asm__ volatile("ldtilecfg %0" : : "m"(*(shapes)))
#define amx_load(to, p, stride) \
    __asm__ volatile("tileloadd (%0,%1), %%tmm%c2" : : "r"(p), "r"((ptrdiff_t)(stride)), "i"(to) : "memory")
#define amx_stream(to, p, stride) \
    __asm__ volatile("tileloaddt1 (%0,%1), %%tmm%c2" : : "r"(p), "r"((ptrdiff_t)(stride)), "i"(to) : "memory")
#define amx_store(from, p, stride) \
    __asm__ volatile("tilestored %%tmm%c2, (%0,%1)" : : "r"(p), "r"((ptrdiff_t)(stride)), "i"(from) : "memory")
#define amx_dot(sums, x, w) __asm__ volatile("tdpbusd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(sums), "i"(x), "i"(w))
#define amx_dot_bfloat16(sums, x, w) __asm__ volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(sums), "i"(x), "i"(w))
#endif

#define amx_load_or_stream(to, p, stride, streams) do { if (streams) amx_stream(to, p, stride); else amx_load(to, p, stride); } while (0)

static inline void borrow_amx(AmxLoan *loan, int quads) {
    if (loan->quads == quads) return;
    if (!loan->quads) amx_read_shapes(&loan->callers);
    AmxShapes shapes = {.palette = 1};
    for (int i = UPPER_LEFT; i <= RIGHT_WEIGHTS; i++) {
        shapes.rows[i] = i >= LEFT_WEIGHTS ? quads : AMX_ROWS;
        shapes.row_bytes[i] = i == UPPER_PIXELS || i == LOWER_PIXELS ? 4 * quads : AMX_ROW_BYTES;
    }
    amx_set_shapes(&shapes);
    loan->quads = quads;
}

static inline void return_amx(AmxLoan *loan) {
    if (loan->quads) amx_set_shapes(&loan->callers);
    loan->quads = 0;
}

#else
#define BUILDS_AMX 0
#define amx_load(to, p, stride) (void)0
#define amx_load_or_stream(to, p, stride, streams) (void)0
#define amx_store(from, p, stride) (void)0
#define amx_dot(sums, x, w) (void)0
#define amx_dot_bfloat16(sums, x, w) (void)0
#define borrow_amx(loan, quads) (void)0
#define return_amx(loan) (void)0
#endif
