/* The turn of a node that has maps: each input's gradient is the node's own, or a map of it. No closure runs, and no
 * handle is made. */
#ifndef GT_AUTOGRAD_MAPS_H
#define GT_AUTOGRAD_MAPS_H

#include "autograd/scalars.h"

/* A map of the gradient, with one reference; NULL on failure. The last one may take the gradient's place. */
ALWAYS_INLINE view *mapped_gradient(gt_context *ctx, visit *v, int i, view *const *saved, bool is_last) {
    const node *n = v->node;
    const unsigned reads = reads_of(n, i);
    view *grad = v->grad.sum.view;
    const bool in_place = is_last && !v->is_target && is_unshared(grad);
    view *out = in_place ? grad : gt__allocate_like(ctx, &grad->tensor);
    if (UNLIKELY(!out)) return NULL;
    if (in_place) v->grad.sum.view = NULL;
    const map_problem problem = {
        .out = &out->tensor,
        .in = {&grad->tensor, reads == 0 ? NULL : &saved[reads == OPERAND_B]->tensor,
               reads == BOTH_OPERANDS ? &saved[1]->tensor : NULL},
        .map = n->op->maps[i],
        .parameters = parameters_in(n),
    };
    solve_map(ctx, &problem);
    return out;
}

ALWAYS_INLINE void hand_mapped_on(pass *p, visit *v, int i, view *const *saved, bool is_last) {
    gt_context *ctx = p->walk.ctx;
    const node *n = v->node;
    view *mapped = n->op->maps[i] ? mapped_gradient(ctx, v, i, saved, is_last) : NULL;
    if (LIKELY(ok(ctx))) add_to_input(p, n, i, (value){.view = mapped ? mapped : v->grad.sum.view});
    if (mapped) drop_view(ctx, mapped);
}

/* For a node with a gradient, in a pass that is not recorded. */
ALWAYS_INLINE void run_maps(pass *p, visit *v) {
    gt_context *ctx = p->walk.ctx;
    node *n = v->node;
    const bool needs_first = is_needed(p, inputs_of(n)[0]);
    const bool needs_second = n->input_count > 1 && is_needed(p, inputs_of(n)[1]);
    if (UNLIKELY(!needs_first && !needs_second) || UNLIKELY(!check_sum(ctx, &v->grad) || !check_saved(ctx, n))) return;
    view *saved[MAX_OPERANDS_WITH_MAPS] = {NULL, NULL};
    for (int i = 0; i < n->saved_count; i++) {
        saved[i] = UNLIKELY(is_scalar_node(n)) ? gt__view_of_saved(ctx, saved_of(n)[i]) : saved_of(n)[i].view;
    }
    if (needs_first && LIKELY(ok(ctx))) hand_mapped_on(p, v, 0, saved, !needs_second);
    if (needs_second && LIKELY(ok(ctx))) hand_mapped_on(p, v, 1, saved, true);
    for (int i = 0; UNLIKELY(is_scalar_node(n)) && i < n->saved_count; i++) {
        if (saved[i]) drop_view(ctx, saved[i]);
    }
    if (LIKELY(ok(ctx)) && !p->retains) consume(ctx, n);
}

#endif
