/* Indexing and sorting, of any dtype. Indices are I64; one that is negative or past the end is GT_ERROR_ARGUMENT.
 * A lookup costs what it picks and not its table, whatever the table's strides. In a backward pass all lookups in one
 * tensor add to one gradient of its size. Under GT_CREATE_GRAPH or in anomaly mode each makes its own, so look up many
 * rows at once there. */
#ifndef GRADTAPE_INDEX_H
#define GRADTAPE_INDEX_H

#include <gradtape/tensor.h>

GT_BEGIN_DECLS

/* The entries of an axis that a 1-d (or 0-d) `index` lists, repeats allowed. */
GT_API gt_tensor gt_index_select(gt_tensor x, int axis, gt_tensor index);

/* Rows of a [V, D] table: [index's shape..., D]. */
GT_API gt_tensor gt_embedding(gt_tensor table, gt_tensor index);

/* For axis 1, result[i][j][k] = x[i][index[i][j][k]][k]. `index` has x's rank, and is no longer on the other axes. */
GT_API gt_tensor gt_gather(gt_tensor x, int axis, gt_tensor index);

/* x with, for axis 1, source[i][j][k] added at [i][index[i][j][k]][k]. `index` is as for gt_gather, and no longer than
 * `source` on any axis. */
GT_API gt_tensor gt_scatter_add(gt_tensor x, int axis, gt_tensor index, gt_tensor source);

/* x sorted along an axis. Equal elements keep their order in either direction, and NaN is larger than any number.
 * Unless it is NULL, `indices` receives each value's position in x, so the result is gt_gather(x, axis, *indices). */
GT_API gt_tensor gt_sort(gt_tensor x, int axis, bool descending, gt_tensor *indices);

/* The k largest elements along an axis, or the k smallest, with the most extreme first: the start of what gt_sort
 * gives, without sorting the rest. A k that is negative or past the axis's length is GT_ERROR_ARGUMENT. */
GT_API gt_tensor gt_topk(gt_tensor x, int64_t k, int axis, bool largest, gt_tensor *indices);

GT_END_DECLS

#endif
