/* A backward pass: a walk that takes each node's gradient to its inputs. */
#ifndef GT_AUTOGRAD_PASS_H
#define GT_AUTOGRAD_PASS_H

#include "autograd/gradient.h"
#include "autograd/walk.h"

typedef struct {
    walk walk;
    bool retains; /* it leaves the nodes their saved values */

    /* Its targets are the leaves with these bits, unless it is explored. Then just the nodes that are on the heap at
     * its start lead to one, and the targets' visits say so. */
    uint64_t leaves;
    bool is_explored;
} pass;

/* Runs from `root`, whose gradient is the live handle `seed`, and is recorded if the innermost scope records.
 * Afterwards the finished visits are those of the targets that the root depends on. */
void gt__run_pass(pass *p, node *root, gt_tensor seed);

/* ---- For the two ways to a node's gradients, closures.c and maps.c */

ALWAYS_INLINE bool is_needed(const pass *p, const node *input) {
    return input && !input->frozen && (input->leaves & p->leaves) && (!p->is_explored || visit_of(&p->walk, input));
}

/* Adds to the gradient of n's input i. `grad` has that input's dtype, and a shape that the input's broadcasts to. */
void gt__hand_on(pass *p, const node *n, int i, value grad);

/* Each hands the gradient of a node that has a needed input on. The second is false where it does not apply. */
void gt__run_closure(pass *p, visit *v);
bool gt__try_maps(pass *p, visit *v);

/* Lets each of the user's hooks on the node see, or replace, its gradient. */
void gt__run_gradient_hooks(gt_context *ctx, visit *v);

#endif
