/* A device with 128 kB of flash and 64 kB of RAM, at the addresses of Arm's MPS2 board. A program that needs more, with
 * its stack, does not link. */
__flash = 0x00000000;
__flash_size = DEFINED(__flash_size) ? __flash_size : 128K;
__ram = 0x20000000;
__ram_size = 64K;
__stack_size = 5K;

tick_counter = 0x40028018; /* a register of the board, which counts at 25 MHz */

INCLUDE picolibc.ld
