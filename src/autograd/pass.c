#include "autograd/pass.h"

#include "autograd/maps.h"

static void hand_part_on(pass *p, const visit *v) {
    gt_context *ctx = p->walk.ctx;
    node *n = v->node;
    gradient *whole = gradient_so_far(p, inputs_of(n)[0]);
    if (!whole || !check_saved(ctx, n)) return;
    ctx->tape.part_methods = n->op->takes_part;
    gradient_part given = {.grad = v->grad.sum, .index = n->saved_count > 0 ? saved_of(n)[0].view : NULL};
    if (given.index) {
        given.how = *(const indexing *)state_of(n);
    } else {
        given.slice = *(const slice *)state_of(n);
    }
    gt__add_part_gradient(ctx, whole, inputs_of(n)[0], &given);
    if (!p->retains) consume(ctx, n);
}

/* Whether any input is needed. Each such is reached, even if it will get no gradient. */
ALWAYS_INLINE bool reach_inputs(pass *p, const node *n) {
    bool any = false;
    for (int i = 0; i < n->input_count; i++) {
        node *input = inputs_of(n)[i];
        if (is_needed(p, input)) any |= reach(&p->walk, input) != NULL;
    }
    return any && ok(p->walk.ctx);
}

/* The node's gradient is complete, as every node that uses it has had its turn. */
NEVER_INLINE static void take_turn(pass *p, visit *v) {
    gt_context *ctx = p->walk.ctx;
    node *n = v->node;
    const op_definition *op = n->op;
    TELL(ctx, node_is_used, n, true);
    if (HAS_DIRECT_WAY && UNLIKELY(v->has_number)) gt__number_to_sum(ctx, v);
    if (is_leaf(n) && !p->is_explored) v->is_target = true;
    if (is_leaf(n) && !n->last_hook) return;
    if (UNLIKELY(v->grad.parts)) gt__join_parts(ctx, &v->grad, n);
    if (UNLIKELY(n->last_hook) && v->grad.sum.view) ctx->tape.run_hooks(ctx, v);
    if (n->has_maps && v->grad.sum.view && !is_recording(ctx)) {
        run_maps(p, v);
        return;
    }
    if (!reach_inputs(p, n) || !v->grad.sum.view || !check_sum(ctx, &v->grad)) return;
    if (op->takes_part && !(op->closure && is_recording(ctx))) {
        hand_part_on(p, v);
    } else {
        gt__run_closure(p, v);
    }
}

void gt__run_pass(pass *p, node *root, gt_tensor seed) {
    walk *w = &p->walk;
    gt_context *ctx = w->ctx;
    INVARIANT(!w->finished && ctx->tape.passes > 0);
    p->is_plain = !is_recording(ctx) && !ctx->observer && !ctx->anomaly_mode;
    visit *first = is_needed(p, root) ? reach(w, root) : NULL;
    if (first) add_term(ctx, &first->grad, value_of(seed));
    scope turn; /* emptied after each node */
    open_scope(ctx, &turn, is_recording(ctx));
    while (w->heap && ok(ctx)) {
        visit *v = pop_visit(w);
        prefetch_earlier_page(v->node, v->node->place);
        if (!try_scalar_turn(p, v)) take_turn(p, v);
        if (turn.slots) gt__empty_scope(ctx, &turn);
        if (v->is_target) {
            keep_finished(w, v);
        } else {
            end_visit(w, v);
        }
    }
    close_scope(ctx, &turn);
}
