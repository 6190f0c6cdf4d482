/* The turn of a scalar op's node (see ops/direct.h). It runs the maps of maps.h, and gives the same bits, but on plain
 * numbers: a gradient lies in its visit, and gets a view only if some other kind of node needs one. */
#ifndef GT_AUTOGRAD_SCALARS_H
#define GT_AUTOGRAD_SCALARS_H

#include "autograd/pass.h"
#include "kernels/elementwise/scalar.h"

/* Adds a number to a gradient that has terms. */
void gt__add_number_to_terms(gt_context *ctx, visit *v, double term);

ALWAYS_INLINE void add_number(gt_context *ctx, visit *v, gt_dtype dtype, double term) {
    if (v->has_number) {
        v->grad_number = rounded_to(dtype, v->grad_number + term);
    } else if (LIKELY(!has_terms(&v->grad))) {
        v->grad_number = term;
        v->has_number = true;
    } else {
        gt__add_number_to_terms(ctx, v, term);
    }
}

ALWAYS_INLINE double saved_number(const node *n, int i) {
    const value saved = saved_of(n)[i];
    return saved.view ? only_element(&saved.view->tensor) : scalar_in(saved.node);
}

ALWAYS_INLINE double gradient_of_input(const gt_context *ctx, const node *n, int i, double grad) {
    const map *m = n->op->maps[i];
    if (!m) return grad;
    const unsigned reads = reads_of(n, i);
    const double first = reads == 0 ? 0 : saved_number(n, reads == OPERAND_B);
    const double second = reads == BOTH_OPERANDS ? saved_number(n, 1) : 0;
    const map_parameters *parameters = n->input_count == 1 ? state_of(n) : NULL;
    return map_numbers(ctx, m, (gt_dtype)n->dtype, parameters, grad, first, second);
}

ALWAYS_INLINE void hand_number_on(pass *p, const node *n, int i, double grad) {
    visit *to = reach(&p->walk, inputs_of(n)[i]);
    if (LIKELY(to)) add_number(p->walk.ctx, to, (gt_dtype)n->dtype, gradient_of_input(p->walk.ctx, n, i, grad));
}

/* False where the node needs an ordinary turn. */
ALWAYS_INLINE bool try_scalar_turn(pass *p, visit *v) {
    gt_context *ctx = p->walk.ctx;
    node *n = v->node;
    if (!is_scalar_node(n) || !n->has_maps || UNLIKELY(!p->is_plain || n->last_hook || v->is_target)) return false;
    if (UNLIKELY(!v->has_number) && !gt__try_sum_to_number(ctx, v)) return false;
    const bool needs_first = is_needed(p, inputs_of(n)[0]);
    const bool needs_second = n->input_count > 1 && is_needed(p, inputs_of(n)[1]);
    if (UNLIKELY(!needs_first && !needs_second)) return true;
    if (n->saved_count > 0 && UNLIKELY(!check_saved(ctx, n))) return true;
    if (needs_first) hand_number_on(p, n, 0, v->grad_number);
    if (needs_second) hand_number_on(p, n, 1, v->grad_number);
    if (LIKELY(ok(ctx)) && !p->retains) consume(ctx, n);
    return true;
}

#endif
