/* The AVX512-BF16 instructions of simd/avx512.h in plain C. */
#pragma once
#include "emulated_amx.h"

EMULATED_AMX uint16_t to_bfloat16(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return value != value ? bits >> 16 | 0x40 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

EMULATED_AMX void vstore_rounded(uint16_t *p, vec a) {
    for (int i = 0; i < LANES; i++) p[i] = to_bfloat16(((float *)&a)[i]);
}

EMULATED_AMX ivec ipair_bfloat16(vec a, vec b) {
    ivec pairs;
    for (int i = 0; i < 2 * LANES; i++) ((uint16_t *)&pairs)[i] = to_bfloat16(((float *)(i % 2 ? &b : &a))[i / 2]);
    return pairs;
}

EMULATED_AMX vec vdot_bfloat16(vec sums, ivec a, ivec b) {
    for (int i = 2 * LANES - 1; i >= 0; i--)
        ((float *)&sums)[i / 2] += bfloat16_at((uint16_t *)&a + i) * bfloat16_at((uint16_t *)&b + i);
    return sums;
}
