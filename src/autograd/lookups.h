/* The gradient of a large table, of which a pass has looked up few rows. It stays a list of those rows, so that nothing
 * need cost the whole table. These functions leave temporary handles in the innermost scope. */
#ifndef GT_AUTOGRAD_LOOKUPS_H
#define GT_AUTOGRAD_LOOKUPS_H

#include "autograd/walk.h"

/* Whether the visit's gradient may take this many more rows as a list. */
bool gt__may_list_rows(const visit *v, int64_t count);

/* Lists the gradient of the rows that `index` names. It has the index's axes, and then those of a row. */
void gt__list_rows(gt_context *ctx, visit *v, gt_tensor index, gt_tensor grad);

/* Makes one entry of the visit's list, with rows as leaf_state describes them. */
void gt__merge_rows(gt_context *ctx, visit *v);

/* Adds the list to the visit's whole gradient, and empties it. */
void gt__spread_rows(gt_context *ctx, visit *v);

#endif
