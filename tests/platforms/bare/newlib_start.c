/* Starts newlib's own crt0 on the MPS2 board, whose first memory the emulator lets a program write to. */
#include <stdint.h>

enum { FULL_ACCESS_TO_FPU = 0xf << 20 };

void newlib_start(void) __asm__("_start");

static void reset(void) {
    volatile uint32_t *const coprocessor_access = (volatile uint32_t *)0xe000ed88;
    *coprocessor_access |= FULL_ACCESS_TO_FPU;
    __asm__ volatile("dsb\n\tisb");
    newlib_start();
}

/* The first stack pointer, and where to start. */
__attribute__((section(".vectors"))) const struct {
    uint32_t stack;
    void (*reset)(void);
} vectors = {0x20400000, reset};
