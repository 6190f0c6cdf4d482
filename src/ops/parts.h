/* The work on the gradients of parts, which autograd/gradient.c keeps in lists. The ops that take parts name it in
 * their definitions, so that a static program links it only with one of them. */
#ifndef GT_OPS_PARTS_H
#define GT_OPS_PARTS_H

#include "tape/node.h"

/* `parts` is a list of the gradient of n. These may leave temporary handles in the innermost scope. */
typedef struct part_methods {
    /* Adds one part to a contiguous sum. */
    void (*add_to)(gt_context *ctx, const tensor *sum, const gradient_part *part);

    /* The slices alone, with zeros between them; GT_NONE if there are none. Recorded. */
    gt_tensor (*join_slices)(gt_context *ctx, const gradient_part *parts, const node *n);

    /* Parts that are all rows as one, which holds no references. Where a row is named again, its later entries hold
     * zeros. */
    gradient_part (*merge_rows)(gt_context *ctx, const gradient_part *parts, const node *n);
} part_methods;

extern const part_methods gt__part_methods;

#endif
