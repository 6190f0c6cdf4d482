/* Views, copies and joins, of any dtype. */
#ifndef GRADTAPE_SHAPE_H
#define GRADTAPE_SHAPE_H

#include <gradtape/tensor.h>

GT_BEGIN_DECLS

/* ---- Views: they share x's storage */

/* `length` entries of an axis from `start`, which counts from the end if negative. */
GT_API gt_tensor gt_narrow(gt_tensor x, int axis, int64_t start, int64_t length);

/* Removes an axis, whose length must be 1. */
GT_API gt_tensor gt_squeeze(gt_tensor x, int axis);

/* Inserts an axis of length 1, which is the result's `axis`. */
GT_API gt_tensor gt_unsqueeze(gt_tensor x, int axis);

/* Puts each entry of an axis, without that axis, in slices[count]. `count` must be the axis's length. */
GT_API gt_status gt_unbind(gt_tensor x, int axis, gt_tensor *slices, int64_t count);

/* Cuts an axis into parts[count] of these lengths, which must add up to its own. NULL lengths: equal parts. */
GT_API gt_status gt_split(gt_tensor x, int axis, const int64_t *lengths, gt_tensor *parts, int64_t count);

/* The result's axis i is x's axes.at[i]. */
GT_API gt_tensor gt_permute(gt_tensor x, gt_dims axes);

/* Swaps two axes. */
GT_API gt_tensor gt_transpose(gt_tensor x, int axis_a, int axis_b);

/* Broadcasts x to `shape`, in which -1 keeps the length of an axis. */
GT_API gt_tensor gt_expand(gt_tensor x, gt_dims shape);

/* The same elements in row-major order; one length may be -1. Copies only where strides cannot express it. */
GT_API gt_tensor gt_reshape(gt_tensor x, gt_dims shape);

/* gt_reshape that merges the axes from `first` to `last`, inclusive. */
GT_API gt_tensor gt_flatten(gt_tensor x, int first, int last);

/* A view of x if it is contiguous, else a copy that is. */
GT_API gt_tensor gt_contiguous(gt_tensor x);

/* ---- Copies */

GT_API gt_tensor gt_clone(gt_tensor x);

/* Differentiable between F32 and F64. To I64, a float is truncated and saturates, and NaN gives 0.
 * To U8, the low byte of that remains. */
GT_API gt_tensor gt_cast(gt_tensor x, gt_dtype dtype);

/* Joins one or more tensors along an axis; their other lengths must be equal. */
GT_API gt_tensor gt_cat(const gt_tensor *tensors, int64_t count, int axis);

/* Joins one or more tensors of one shape along a new axis. */
GT_API gt_tensor gt_stack(const gt_tensor *tensors, int64_t count, int axis);

/* Puts `value` around the last before.count axes, taken in their own order. A negative amount crops. */
GT_API gt_tensor gt_pad(gt_tensor x, gt_dims before, gt_dims after, double value);

GT_END_DECLS

#endif
