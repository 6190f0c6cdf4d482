/* Stable sorting, of any dtype. NaN is larger than any number, and the two zeros are equal. */
#ifndef GT_KERNELS_INDEX_SORT_H
#define GT_KERNELS_INDEX_SORT_H

#include "kernels/kernel.h"

/* The first elements of each line along the axis, in sorted order: as many as the results have room for. */
typedef struct {
    WRITES(values, positions); /* positions: I64, of the values' shape */
    READS(x);
    int axis;
    bool descending;
} sort_problem;
FORM(sort_problem, NO_EFFECT, axis, descending);

void gt__sort(gt_context *ctx, const sort_problem *p);

#endif
