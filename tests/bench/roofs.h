/* What one core can do at best, with the instruction set that the context uses. */
#ifndef BENCH_ROOFS_H
#define BENCH_ROOFS_H

#include <gradtape/gradtape.h>

/* 2^24 * 12 multiply-adds of floats, in registers. */
void run_multiply_adds(const gt_context *ctx);

/* Reads 8 MiB and writes 8 MiB, as the op workloads must at least. */
void run_memory_pass(const gt_context *ctx);

#endif
