/* Starts qemu's MPS2 and MPS3 boards, and gives them the host's standard input and output through semihosting. */
#include <stdint.h>
#include <string.h>

#include "board.h"

enum { OPEN = 1, WRITE = 5, READ = 6, EXIT = 0x20, FOR_READING = 0, FOR_WRITING = 4, APPLICATION_EXIT = 0x20026 };

extern char data_start[], data_end[], data_image[], bss_start[], bss_end[], stack_top[];
int main(void);

static uintptr_t input, output;

static uintptr_t ask_host(int request, uintptr_t a, uintptr_t b, uintptr_t c) {
    const uintptr_t arguments[] = {a, b, c};
    register uintptr_t r0 __asm__("r0") = request;
    register const uintptr_t *r1 __asm__("r1") = arguments;
    __asm__ volatile("bkpt 0xAB" : "+r"(r0) : "r"(r1) : "memory");
    return r0;
}

/* The host answers a transfer with the bytes that are left. */
static int transfer(int request, uintptr_t file, const void *data, size_t bytes) {
    for (size_t left = bytes, before; left;) {
        left = ask_host(request, file, (uintptr_t)data + bytes - left, before = left);
        if (left >= before) return 0;
    }
    return 1;
}

int board_read(void *data, size_t bytes) { return transfer(READ, input, data, bytes); }
void board_write(const void *data, size_t bytes) { transfer(WRITE, output, data, bytes); }

static void leave(int status) {
    for (;;) ask_host(EXIT, APPLICATION_EXIT, status, 0);
}

static void on_fault(void) { leave(99); }

void on_reset(void) {
#ifdef __ARM_FP
    *(volatile uint32_t *)0xE000ED88 |= 0xF << 20; /* CPACR: turns on the FPU, and Helium with it */
    __asm__ volatile("dsb; isb" : : : "memory");
#endif
    memcpy(data_start, data_image, data_end - data_start);
    memset(bss_start, 0, bss_end - bss_start);
    input = ask_host(OPEN, (uintptr_t) ":tt", FOR_READING, 3);
    output = ask_host(OPEN, (uintptr_t) ":tt", FOR_WRITING, 3);
    leave(main());
}

static const struct {
    char *stack;
    void (*handlers[3])(void);
} vectors __attribute__((section(".vectors"), used)) = {stack_top, {on_reset, on_fault, on_fault}};
