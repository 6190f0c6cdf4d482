/* Copies, conversions and fills, of any dtype. The output may have any strides. They need no scratch, and so cannot
 * fail. */
#ifndef GT_KERNELS_ELEMENTWISE_COPY_H
#define GT_KERNELS_ELEMENTWISE_COPY_H

#include "kernels/elementwise/loop.h"

/* out = x, converted and broadcast. The two share no memory. */
typedef struct {
    WRITES(out);
    READS(x);
} copy_problem;
FORM(copy_problem, NO_EFFECT);

void gt__copy(gt_context *ctx, const copy_problem *p);

typedef struct {
    WRITES(out);
    READS_NOTHING;
    double number;
} fill_problem;
FORM(fill_problem, NO_EFFECT, number);

void gt__fill(gt_context *ctx, const fill_problem *p);

/* out[i] = start + i * step, for a contiguous vector. */
typedef struct {
    WRITES(out);
    READS_NOTHING;
    double start, step;
} count_up_problem;
FORM(count_up_problem, NO_EFFECT, start, step);

void gt__count_up(gt_context *ctx, const count_up_problem *p);

/* ---- For other kernels */

/* t's elements in row-major order: its own, or a copy in scratch. NULL on failure, and for a NULL t. */
const void *gt__dense(gt_context *ctx, const tensor *t);

/* A block of operand 1 into operand 0: between any dtypes, and between elements of a variant's size. */
typedef void block_copy(const loop_block *b);
block_copy gt__convert_block;
DECLARE_VARIANTS(block_copy, copy_block);

/* The quickest one from a dtype to itself. */
block_copy *gt__plain_copy_for(const gt_context *ctx, gt_dtype dtype);

/* Between two dtypes. The variant is the output's if that is a float, and else the input's. */
DECLARE_VARIANTS(block_copy, convert_rows);

#endif
