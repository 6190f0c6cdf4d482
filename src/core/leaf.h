/* Users' leaves, for the optimizers. */
#ifndef GT_CORE_LEAF_H
#define GT_CORE_LEAF_H

#include "core/handle.h"

/* The state of the leaf that a live handle names, frozen or not. NULL, and a report, if it is no leaf. */
leaf_state *gt__leaf(gt_context *ctx, gt_tensor t);

/* Whether no two of these leaves are the same one. */
bool gt__check_distinct(gt_context *ctx, const gt_tensor *leaves, int count);

/* If a leaf's gradient is a list of rows, makes it a tensor of the leaf's shape. No value changes, even on failure. */
void gt__make_gradient_whole(gt_context *ctx, node *leaf);

#endif
