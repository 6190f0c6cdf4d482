/* What indexing offers other ops. Each takes live handles whose shapes have been checked, unless an error stands. */
#ifndef GT_OPS_INDEX_H
#define GT_OPS_INDEX_H

#include "core/record.h"

/* Records that `gathered`, a new tensor, holds what gt_gather gives for these arguments, and returns it. */
gt_tensor gt__record_gathered(gt_context *ctx, gt_tensor gathered, gt_tensor x, int axis, gt_tensor index);

/* ---- For pooling. Planes are [N, C, spatial...], and an I64 index counts within its own plane, in row-major order. */

/* Records that `picked`, a new tensor of the indices' shape, holds those elements of `planes`, and returns it.
 * `distinct` promises that no index repeats within a plane, which makes the gradient quicker. */
gt_tensor gt__record_picked(gt_context *ctx, gt_tensor picked, gt_tensor planes, gt_tensor indices, bool distinct);

/* Planes of zeros of this shape, with each value added at its index; with `last_wins`, put there. The indices have the
 * values' shape, and one that is out of range is reported. Recorded. */
gt_tensor gt__scatter_in_planes(gt_context *ctx, gt_tensor values, gt_tensor indices, const gt_dims *shape,
                                bool last_wins);

#endif
