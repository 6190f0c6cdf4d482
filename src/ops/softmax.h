/* What softmax and logsumexp offer other ops. Each is recorded, and does nothing while an error stands. */
#ifndef GT_OPS_SOFTMAX_H
#define GT_OPS_SOFTMAX_H

#include "core/record.h"
#include "kernels/reduce/softmax.h"

/* A view of y, recorded as the log softmax of the rows of a node's result. The node may be NULL. */
gt_tensor gt__as_log_softmax_of(gt_context *ctx, gt_tensor y, node *x);

/* The gradient of x from that of y = softmax(x), and from that of y = log_softmax(x). */
gt_tensor gt__softmax_gradient(gt_tensor grad, gt_tensor y, int axis);
gt_tensor gt__log_softmax_gradient(gt_tensor grad, gt_tensor y, int axis);

/* log(sum(exp(x))) over the axes of a live F32 or F64 tensor, into any shape with the right number of elements. */
gt_tensor gt__logsumexp(gt_context *ctx, gt_tensor x, axis_set axes, int rank, const int64_t *shape);

/* grad * exp(x - peak), for a constant peak that x does not exceed; 0 where that is -inf. Recorded. */
gt_tensor gt__times_exp(gt_context *ctx, gt_tensor grad, gt_tensor x, gt_tensor peak);

#endif
