/* What reductions offer other ops and the backward pass. Each takes live handles, unless an error stands. */
#ifndef GT_OPS_REDUCE_H
#define GT_OPS_REDUCE_H

#include "core/record.h"

/* Sums an F32 or F64 tensor over the axes and divides, into any shape with the right number of elements. Recorded. */
gt_tensor gt__sum_over(gt_context *ctx, gt_tensor x, axis_set axes, double divisor, int rank, const int64_t *shape);

/* x summed over the axes along which `shape` broadcasts to x's shape. Recorded. */
gt_tensor gt__undo_broadcasting(gt_context *ctx, gt_tensor x, int rank, const int64_t *shape);

/* The same, not recorded. */
gt_tensor gt__sum_down(gt_context *ctx, const tensor *t, int rank, const int64_t *shape);

/* gt__undo_broadcasting, but x itself if it has that shape. */
static inline gt_tensor sum_to(gt_context *ctx, gt_tensor x, int rank, const int64_t *shape) {
    return has_shape(tensor_of(x), rank, shape) ? x : gt__undo_broadcasting(ctx, x, rank, shape);
}

/* a * b summed down to `shape`, which broadcasts to the product's shape. The product is never stored. Both have one
 * dtype, F32 or F64, and they broadcast. Not recorded. */
gt_tensor gt__sum_of_products(gt_context *ctx, gt_tensor a, gt_tensor b, int rank, const int64_t *shape);

/* gt_argmax or gt_argmin along an axis that is in range, which is kept. With `last_nan` the last NaN wins. */
gt_tensor gt__find_extreme(gt_context *ctx, gt_tensor x, int axis, bool smallest, bool last_nan);

/* grad * factor * (a - b), the gradient of a sum of squares. Recorded. */
gt_tensor gt__times_difference(gt_context *ctx, gt_tensor grad, gt_tensor a, gt_tensor b, double factor);

#endif
