#include "board.h"

#include <stdio.h>
#include <stdlib.h>

enum { NANOSECONDS_PER_TICK = 40, UNTOUCHED = 0x5a17c0de };

/* From the linker script. The stack grows down, towards the end of a heap that nothing here uses. */
extern volatile uint32_t stack_top[] __asm__("__stack");
extern volatile uint32_t stack_limit[] __asm__("__heap_end");
extern volatile uint32_t tick_counter;

int64_t board_nanoseconds(void) { return (int64_t)tick_counter * NANOSECONDS_PER_TICK; }

__attribute__((constructor)) static void mark_free_stack(void) {
    volatile uint32_t *in_use;
    __asm__ volatile("mov %0, sp" : "=r"(in_use));
    for (volatile uint32_t *word = stack_limit; word < in_use; word++) {
        *word = UNTOUCHED;
    }
}

/* Prints the most stack that has been in use, and fails the program if that passed the linker script's share. */
__attribute__((destructor)) static void report_stack(void) {
    const volatile uint32_t *lowest = stack_limit;
    while (*lowest == UNTOUCHED) {
        lowest++;
    }
    printf("stack: %td of %td bytes\n", (stack_top - lowest) * (int)sizeof *lowest,
           (stack_top - stack_limit) * (int)sizeof *lowest);
    if (lowest == stack_limit) _Exit(EXIT_FAILURE);
}
