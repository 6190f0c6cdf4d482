/* Views, copies and joins, of any dtype. */
#ifndef GRADTAPE_SHAPE_H
#define GRADTAPE_SHAPE_H

#include <gradtape/tensor.h>

GT_BEGIN_DECLS

/* ---- Views: they share x's storage. So one that is kept, or that a graph saves, keeps all of that storage alive,
 * however small it is; gt_clone of it does not. */

/* `length` entries of an axis from `start`, which counts from the end if negative. */
GT_API gt_tensor gt_narrow(gt_tensor x, int axis, int64_t start, int64_t length);

/* Python's x[start:end:step] along an axis: negative bounds count from the end, and bounds past the ends stop there.
 * So INT64_MAX is "to the end" and, with a negative step, INT64_MIN is "to the start". A step of 0 is
 * GT_ERROR_ARGUMENT. */
GT_API gt_tensor gt_slice(gt_tensor x, int axis, int64_t start, int64_t end, int64_t step);

/* One entry of an axis, without that axis: x[index]. A negative index counts from the end. */
GT_API gt_tensor gt_select(gt_tensor x, int axis, int64_t index);

/* The entries (i, i + offset) of the matrices that two axes span, as a new last axis in place of those two.
 * gt_diagonal(x, 0, -2, -1) is the main diagonal of each matrix in a batch. */
GT_API gt_tensor gt_diagonal(gt_tensor x, int64_t offset, int row_axis, int col_axis);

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
 * To U8, the low byte of that remains. To F32, a number beyond its range becomes infinite. */
GT_API gt_tensor gt_cast(gt_tensor x, gt_dtype dtype);

/* Joins one or more tensors along an axis; their other lengths must be equal. */
GT_API gt_tensor gt_cat(const gt_tensor *tensors, int64_t count, int axis);

/* Joins one or more tensors of one shape along a new axis. */
GT_API gt_tensor gt_stack(const gt_tensor *tensors, int64_t count, int axis);

/* Puts `value` around the last before.count axes, taken in their own order. A negative amount crops. */
GT_API gt_tensor gt_pad(gt_tensor x, gt_dims before, gt_dims after, double value);

typedef enum {
    GT_PAD_ZEROS,     /* 0 0 | a b c | 0 0 */
    GT_PAD_REFLECT,   /* c b | a b c | b a; an amount must be below the axis's length */
    GT_PAD_REPLICATE, /* a a | a b c | c c */
    GT_PAD_CIRCULAR,  /* b c | a b c | a b; an amount may be the axis's length at most */
} gt_pad_mode;

/* gt_pad with x's own elements. */
GT_API gt_tensor gt_pad_with(gt_tensor x, gt_dims before, gt_dims after, gt_pad_mode mode);

/* Reverses these axes, or GT_ALL_AXES. gt_slice with a step of -1 gives a view instead. */
GT_API gt_tensor gt_flip(gt_tensor x, gt_dims axes);

/* Moves the entries of axes.at[i] on by shifts.at[i] places; those that pass the end come in at the start. With
 * GT_NO_DIMS as axes, one shift moves all elements in row-major order. */
GT_API gt_tensor gt_roll(gt_tensor x, gt_dims shifts, gt_dims axes);

/* The recorded forms of x[start:end:step] = source and x[index] = source, along an axis: a new tensor, with gradients
 * for both. `source` broadcasts to what gt_slice or gt_select would give. Each call copies all of x, so to fill a
 * tensor entry by entry, collect the entries and call gt_stack. */
GT_API gt_tensor gt_slice_scatter(gt_tensor x, gt_tensor source, int axis, int64_t start, int64_t end, int64_t step);
GT_API gt_tensor gt_select_scatter(gt_tensor x, gt_tensor source, int axis, int64_t index);

/* ---- Matrices */

/* [rows, cols], with ones on the main diagonal and zeros elsewhere. */
GT_API gt_tensor gt_eye(gt_context *ctx, gt_dtype dtype, int64_t rows, int64_t cols);

/* The matrices of x's last two axes, with zeros above (tril) or below (triu) the diagonal (i, i + offset). */
GT_API gt_tensor gt_tril(gt_tensor x, int64_t offset);
GT_API gt_tensor gt_triu(gt_tensor x, int64_t offset);

GT_END_DECLS

#endif
