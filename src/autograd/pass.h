/* A backward pass: a walk that takes each node's gradient to its inputs. */
#ifndef GT_AUTOGRAD_PASS_H
#define GT_AUTOGRAD_PASS_H

#include "autograd/gradient.h"
#include "autograd/walk.h"
#include "core/call.h"
#include "tape/saved.h"

typedef struct {
    walk walk;
    bool retains;  /* it leaves the nodes their saved values */
    bool is_plain; /* it is not recorded, observed or checked for anomalies */

    /* Its targets are the leaves with these bits, unless it is explored. Then just the nodes that are on the heap at
     * its start lead to one, and the targets' visits say so. */
    uint64_t leaves;
    bool is_explored;
} pass;

/* Runs from `root`, whose gradient is the live handle `seed`, and is recorded if the innermost scope records.
 * Afterwards the finished visits are those of the targets that the root depends on. */
void gt__run_pass(pass *p, node *root, gt_tensor seed);

/* ---- For the ways to a node's gradients: closures.c, maps.h and scalars.h */

ALWAYS_INLINE bool is_needed(const pass *p, const node *input) {
    return input && !input->frozen && (input->leaves & p->leaves) && (!p->is_explored || visit_of(&p->walk, input));
}

/* The OPERAND_ flags of the saved values that input i's map reads. */
ALWAYS_INLINE unsigned reads_of(const node *n, int i) {
    return n->input_count == 1 ? (n->saved_count > 0 ? OPERAND_A : 0) : n->op->reads[i];
}

/* Each moves a visit's gradient from the one form to the other. The second is false if it has no sum, or has parts. */
void gt__number_to_sum(gt_context *ctx, visit *v);
bool gt__try_sum_to_number(gt_context *ctx, visit *v);

/* The gradient so far of a node, which is reached if it was not. NULL on failure. */
ALWAYS_INLINE gradient *gradient_so_far(pass *p, node *n) {
    visit *v = reach(&p->walk, n);
    if (UNLIKELY(!v)) return NULL;
    if (HAS_DIRECT_WAY && UNLIKELY(v->has_number)) gt__number_to_sum(p->walk.ctx, v);
    return &v->grad;
}

/* Adds to the gradient of n's input i. `grad` has that input's dtype and shape. */
ALWAYS_INLINE void add_to_input(pass *p, const node *n, int i, value grad) {
    gt_context *ctx = p->walk.ctx;
    if (UNLIKELY(ctx->anomaly_mode) && !gt__check_finite(ctx, &grad.view->tensor, "gradient", n->name)) return;
    prefetch_saved(inputs_of(n)[i]);
    gradient *to = gradient_so_far(p, inputs_of(n)[i]);
    if (LIKELY(to)) add_term(ctx, to, grad);
}

/* Hands on the gradient of a node that has a needed input. */
void gt__run_closure(pass *p, visit *v);

#endif
