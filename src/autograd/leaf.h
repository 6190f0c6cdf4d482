/* Leaves and their gradients. Nothing else looks inside one.
 *
 * A leaf's gradient is a tensor of its shape or, for a large table, a list of the rows that were looked up. Its
 * storage is its own, and what gt_grad gives is a view of that. When the leaf drops or replaces it, that storage
 * becomes read-only, so a write that would no longer reach the optimizer is an error. */
#ifndef GT_AUTOGRAD_LEAF_H
#define GT_AUTOGRAD_LEAF_H

#include "core/handle.h"

/* The leaf that a live handle names, frozen or not. NULL, and a report, if it is none. */
node *gt__leaf(gt_context *ctx, gt_tensor t);

/* The same, for a handle that is known to name one. */
static inline node *leaf_of(gt_tensor t) { return view_of(t)->leaf; }

/* Whether no two of these leaves are the same one. */
bool gt__check_distinct(gt_context *ctx, const gt_tensor *leaves, int count);

/* Freezing drops the gradient. */
void gt__set_frozen(gt_context *ctx, node *leaf, bool frozen);

/* ---- Reading. What these give stays valid until the gradient changes. A write to it needs note_write. */

typedef struct {
    view *values; /* contiguous; NULL if there is no gradient */
    /* Usually NULL. Otherwise the gradient is 0 but in these rows, an I64 vector, and `values` has one row for each.
     * Where a row is listed again, its later entries hold zeros. */
    view *rows;
    node *history; /* from a pass with GT_CREATE_GRAPH */
} leaf_gradient;

/* `form` is READS_ROWS_OR_WHOLE, READS_WHOLE or READS_WHOLE_OR_ZEROS. It may fail, and then gives none. */
leaf_gradient gt__gradient_of(gt_context *ctx, node *leaf, leaf_action form);

bool gt__has_gradient(gt_context *ctx, node *leaf);

/* Two gradients have the same form only if reading them takes the same work, and gives the same shapes. */
typedef struct {
    enum { NO_GRADIENT, WHOLE_GRADIENT, LISTED_ROWS, GRADIENT_WITH_HISTORY } kind;
    int64_t rows, weight; /* of a list */
} gradient_form;

gradient_form gt__form_of_gradient(const node *leaf);

static inline bool is_same_form(gradient_form a, gradient_form b) {
    return a.kind == b.kind && a.rows == b.rows && a.weight == b.weight;
}

/* ---- Writing. The leaf takes references of its own to tensors that nothing else will use. */

/* Neither can fail. NULL drops the gradient, and so does the second, which is also for use while an error stands. */
void gt__set_gradient(gt_context *ctx, node *leaf, view *values);
void gt__zero_gradient(gt_context *ctx, node *leaf);

/* Adding comes in two steps, so that all leaves change or none. The first may fail, and changes no gradient's value.
 * The second adds all that was staged or, if an error stands, nothing. */
void gt__stage_gradient(gt_context *ctx, node *leaf, const leaf_gradient *term);
void gt__commit_gradients(gt_context *ctx);

#endif
