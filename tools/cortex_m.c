/* Runs an exported model twice, and writes its outputs, and the instructions and the stack that the second run took.
 *
 * PORTS(input, output) lists the model's ports with their bytes. With -icount, qemu's timers count instructions.
 */
#include <stdint.h>
#include <string.h>

#include "board.h"
#include "net.h"

enum { PAINT = 0x5AA5C33C, PAINTED_WORDS = 16384, KNOWN_INSTRUCTIONS = 2000000, TICK_MASK = 0xFFFFFF };

static volatile struct { uint32_t control, reload, value; } *const systick = (void *)0xE000E010;

#define DEFINE(name, bytes) static _Alignas(8) char name[bytes];
#define READ(name, bytes) if (!board_read(name, bytes)) return 2;
#define WRITE(name, bytes) board_write(name, bytes);
#define PASS(name, bytes) (void *)name,
#define SKIP(name, bytes)

PORTS(DEFINE, DEFINE)

static uint32_t ticks_since(uint32_t start) { return (start - systick->value) & TICK_MASK; }

static uint32_t ticks_of_known_loop(void) {
    uint32_t start = systick->value, passes = KNOWN_INSTRUCTIONS / 2;
    __asm__ volatile(".syntax unified\n1: subs %0, #1; bne 1b" : "+l"(passes) : : "cc");
    return ticks_since(start);
}

int main(void) {
    micrort_error error = {.size = sizeof error};
    volatile uint32_t *top, *deepest;
    uint32_t ticks = 0;
    systick->reload = TICK_MASK, systick->value = 0, systick->control = 5; /* on, at the CPU's clock */
    PORTS(READ, SKIP)

    __asm__ volatile("mov %0, sp" : "=r"(top));
    for (deepest = top; deepest > top - PAINTED_WORDS;) *--deepest = PAINT;
    for (int run = 0; run < 2; run++) {
        uint32_t start = systick->value;
        if (net_run(PORTS(PASS, PASS) &error)) return board_write(error.message, strlen(error.message)), 1;
        ticks = ticks_since(start);
    }
    while (*deepest == PAINT) deepest++;

    const uint64_t figures[] = {(uint64_t)ticks * KNOWN_INSTRUCTIONS / ticks_of_known_loop(), (top - deepest) * sizeof *top};
    PORTS(SKIP, WRITE)
    board_write(figures, sizeof figures);
    return 0;
}
