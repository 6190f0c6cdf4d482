/* Indexing, of any dtype. Indices are I64; one that is negative or past the end is GT_ERROR_ARGUMENT. */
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

GT_END_DECLS

#endif
