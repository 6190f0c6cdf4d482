/* All the memory of the MPS2 board. */
__flash = 0x00000000;
__flash_size = 4M;
__ram = 0x20000000;
__ram_size = 4M;
__stack_size = 12K;

tick_counter = 0x40028018;

INCLUDE picolibc.ld
