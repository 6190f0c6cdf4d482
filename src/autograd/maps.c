/* A node's gradients with no closure and no handle: each is the node's own gradient, or a map of it. */
#include "autograd/pass.h"
#include "core/call.h"
#include "tape/saved.h"

/* Whether the op has maps, and its needed inputs have its result's shape. */
ALWAYS_INLINE bool has_fitting_maps(const pass *p, const node *n, const tensor *grad) {
    if (!n->op->maps[0] && !n->op->maps[1]) return false;
    for (int i = 0; n->input_count > 1 && i < n->input_count; i++) {
        const node *input = inputs_of(n)[i];
        if (is_needed(p, input) && !has_shape(grad, input->rank, shape_of(input))) return false;
    }
    return true;
}

ALWAYS_INLINE unsigned reads_of(const node *n, int i) {
    return n->input_count == 1 ? (n->saved_count > 0 ? OPERAND_A : 0) : n->op->reads[i];
}

/* An observer must see every operand in a storage. */
static void give_views_to_scalars(gt_context *ctx, const node *n, view **views) {
    for (int i = 0; i < n->saved_count && ok(ctx); i++) {
        const value saved = saved_of(n)[i];
        if (!saved.view && saved.node) views[i] = gt__view_of_scalar(ctx, saved.node);
    }
}

ALWAYS_INLINE void hand_on_mapped(pass *p, visit *v, int i, const tensor *const *saved, bool is_last) {
    gt_context *ctx = p->walk.ctx;
    const node *n = v->node;
    const unsigned reads = reads_of(n, i);
    view *grad = v->grad.sum.view;
    const tensor *g = &grad->tensor;
    const bool in_place = is_last && !v->is_target && is_unshared(grad);
    view *out = in_place ? grad : gt__allocate_view(ctx, g->dtype, g->rank, g->shape, g->count);
    if (!out) return;
    const map_problem problem = {
        .out = &out->tensor,
        .in = {g, reads == 0 ? NULL : saved[reads == OPERAND_B], reads == BOTH_OPERANDS ? saved[1] : NULL},
        .map = n->op->maps[i],
        .parameters = parameters_in(n),
    };
    solve_map(ctx, &problem);
    if (ok(ctx)) gt__hand_on(p, n, i, (value){.view = out});
    if (!in_place) drop_view(ctx, out);
}

bool gt__try_maps(pass *p, visit *v) {
    gt_context *ctx = p->walk.ctx;
    node *n = v->node;
    if (!n->op->closure) {
        for (int i = 0; i < n->input_count && ok(ctx); i++) {
            if (is_needed(p, inputs_of(n)[i])) gt__hand_on(p, n, i, v->grad.sum);
        }
        return true;
    }
    if (is_recording(ctx) || !has_fitting_maps(p, n, &v->grad.sum.view->tensor)) return false;
    if (!check_saved(ctx, n)) return true;
    view *lent[MAX_OPERANDS_WITH_MAPS] = {NULL, NULL};
    tensor scalars[MAX_OPERANDS_WITH_MAPS];
    const tensor *saved[MAX_OPERANDS_WITH_MAPS] = {NULL, NULL};
    if (UNLIKELY(ctx->observer)) give_views_to_scalars(ctx, n, lent);
    for (int i = 0; i < n->saved_count; i++) {
        const value s = saved_of(n)[i];
        if (!s.view && s.node) scalars[i] = scalar_at((gt_dtype)n->dtype, &s.node->scalar);
        saved[i] = s.view ? &s.view->tensor : lent[i] ? &lent[i]->tensor : &scalars[i];
    }
    const int last = n->input_count > 1 && is_needed(p, inputs_of(n)[1]);
    for (int i = 0; i <= last && ok(ctx); i++) {
        if (!is_needed(p, inputs_of(n)[i])) continue;
        if (n->op->maps[i]) {
            hand_on_mapped(p, v, i, saved, i == last);
        } else {
            gt__hand_on(p, n, i, v->grad.sum);
        }
    }
    for (int i = 0; i < MAX_OPERANDS_WITH_MAPS; i++) {
        if (lent[i]) drop_view(ctx, lent[i]);
    }
    if (ok(ctx) && !p->retains) consume(ctx, n);
    return true;
}
