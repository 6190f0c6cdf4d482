/* Measurements on Arm's MPS2 board with a Cortex-M4F, which QEMU calls mps2-an386. gradtape needs none of this.
 * A program that links board.c also reports its use of the stack when it exits. */
#ifndef BOARD_H
#define BOARD_H

#include <stdint.h>

/* Since the start, for 171 seconds. Under `qemu-system-arm -icount shift=0` an instruction takes one. */
int64_t board_nanoseconds(void);

#endif
