/* The AMX instructions of port/amx.h in plain C. Like the hardware, they end the process if the shapes don't fit. */
#pragma once
#include <stdlib.h>
#include <string.h>

typedef struct {
    AmxShapes shapes;
    _Alignas(4) uint8_t registers[8][AMX_ROWS][AMX_ROW_BYTES];
} EmulatedAmx;

__attribute__((weak)) __thread EmulatedAmx emulated_amx; /* one for all the units that include this */

#define EMULATED_AMX static __attribute__((noinline, unused))

EMULATED_AMX void amx_read_shapes(AmxShapes *shapes) { *shapes = emulated_amx.shapes; }

EMULATED_AMX void amx_set_shapes(const AmxShapes *shapes) { emulated_amx = (EmulatedAmx){*shapes}; }

EMULATED_AMX int amx_rows(int number) {
    const AmxShapes *shapes = &emulated_amx.shapes;
    if (shapes->palette != 1 || shapes->rows[number] < 1 || shapes->rows[number] > AMX_ROWS) abort();
    return shapes->rows[number];
}

EMULATED_AMX void amx_load(int to, const void *p, ptrdiff_t stride) {
    for (int row = 0; row < amx_rows(to); row++)
        memcpy(emulated_amx.registers[to][row], (const char *)p + row * stride, emulated_amx.shapes.row_bytes[to]);
}

#define amx_stream amx_load

EMULATED_AMX void amx_store(int from, void *p, ptrdiff_t stride) {
    for (int row = 0; row < amx_rows(from); row++)
        memcpy((char *)p + row * stride, emulated_amx.registers[from][row], emulated_amx.shapes.row_bytes[from]);
}

static inline float bfloat16_at(const void *p) {
    float value = 0;
    memcpy((char *)&value + 2, p, 2);
    return value;
}

/* Each adds to a sum the products of four bytes. */
static inline void add_quad_products(uint32_t *sum, const uint8_t *x, const uint8_t *w) {
    for (int k = 0; k < 4; k++) *sum += x[k] * (int8_t)w[k];
}

static inline void add_pair_products(float *sum, const uint8_t *x, const uint8_t *w) {
    *sum += bfloat16_at(x) * bfloat16_at(w) + bfloat16_at(x + 2) * bfloat16_at(w + 2);
}

EMULATED_AMX void amx_multiply(int sums, int x, int w, int in_bfloat16) {
    EmulatedAmx *amx = &emulated_amx;
    const int rows = amx_rows(sums), depth = amx->shapes.row_bytes[x], width = amx->shapes.row_bytes[w];
    if (amx_rows(x) != rows || 4 * amx_rows(w) != depth || amx->shapes.row_bytes[sums] != width) abort();
    for (int row = 0; row < rows; row++)
        for (int column = 0; column < width; column += 4)
            for (int k = 0; k < depth; k += 4) {
                void *sum = &amx->registers[sums][row][column];
                const uint8_t *a = &amx->registers[x][row][k], *b = &amx->registers[w][k / 4][column];
                if (in_bfloat16) add_pair_products(sum, a, b);
                else add_quad_products(sum, a, b);
            }
}

#define amx_dot(sums, x, w) amx_multiply(sums, x, w, 0)
#define amx_dot_bfloat16(sums, x, w) amx_multiply(sums, x, w, 1)
