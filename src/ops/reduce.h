/* What reductions offer other ops and the backward pass. */
#ifndef GT_OPS_REDUCE_H
#define GT_OPS_REDUCE_H

#include "core/record.h"

/* Sums an F32 or F64 tensor over the axes and divides, into any shape with the right number of elements. Recorded. */
gt_tensor gt__sum_over(gt_context *ctx, gt_tensor x, axis_set axes, double divisor, int rank, const int64_t *shape);

#endif
