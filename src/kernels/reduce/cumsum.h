/* Running sums. Floats are summed in doubles, and integers wrap around. */
#ifndef GT_KERNELS_REDUCE_CUMSUM_H
#define GT_KERNELS_REDUCE_CUMSUM_H

#include "kernels/kernel.h"

typedef struct {
    WRITES(out); /* of x's shape; I64 for integers */
    READS(x);
    int axis;
    bool reverse; /* from the axis's end */
} cumsum_problem;
FORM(cumsum_problem, NO_EFFECT, axis, reverse);

void gt__cumsum(gt_context *ctx, const cumsum_problem *p);

#endif
