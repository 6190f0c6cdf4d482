/* A node's gradients from its op's closure, which works on handles. */
#include "autograd/pass.h"
#include "core/make.h"
#include "ops/higher_order.h"
#include "ops/reduce.h"

static gt_tensor summed_for(gt_context *ctx, value grad, const node *input) {
    if (!is_recording(ctx)) return gt__sum_down(ctx, &grad.view->tensor, input->rank, shape_of(input));
    return higher_order_of(ctx)->undo_broadcasting(ctx, gt__new_handle(ctx, grad), input->rank, shape_of(input));
}

/* `grad` has the input's dtype, and a shape that the input's broadcasts to. */
static void hand_on(pass *p, const node *n, int i, value grad) {
    gt_context *ctx = p->walk.ctx;
    const node *input = inputs_of(n)[i];
    if (!has_shape(&grad.view->tensor, input->rank, shape_of(input))) {
        const gt_tensor summed = summed_for(ctx, grad, input);
        if (!ok(ctx)) return;
        grad = value_of(summed);
    }
    add_to_input(p, n, i, grad);
}

static gt_tensor handle_of_saved(gt_context *ctx, value saved) {
    view *v = gt__view_of_saved(ctx, saved);
    if (!v) return GT_NONE;
    if (saved.node) saved.node->refs++;
    return adopt(ctx, (value){.view = v, .node = saved.node});
}

/* The gradient moves into its handle, so that a fused backward may find it unshared. */
static gt_tensor handle_of_gradient(gt_context *ctx, visit *v) {
    const value grad = v->grad.sum;
    if (v->is_target) return gt__new_handle(ctx, grad);
    v->grad.sum = (value){0};
    return adopt(ctx, grad);
}

/* Anomaly mode must see each term by itself. */
static const tensor *sum_to_add_to(const pass *p, const node *n, int i) {
    const gt_context *ctx = p->walk.ctx;
    if (!n->op->adds_to_sums || ctx->anomaly_mode || !is_needed(p, inputs_of(n)[i])) return NULL;
    const gradient *so_far = &visit_of(&p->walk, inputs_of(n)[i])->grad;
    return may_add_in_place(ctx, so_far) ? &so_far->sum.view->tensor : NULL;
}

/* The arrays have room for the node's inputs and saved values. */
static void run_with(pass *p, visit *v, gt_tensor *grads, bool *needed, gt_tensor *saved) {
    gt_context *ctx = p->walk.ctx;
    node *n = v->node;
    for (int i = 0; i < n->input_count; i++) {
        grads[i] = GT_NONE;
        needed[i] = is_needed(p, inputs_of(n)[i]);
    }
    for (int i = 0; i < n->saved_count; i++) {
        saved[i] = handle_of_saved(ctx, saved_of(n)[i]);
    }
    const closure_args args = {
        .ctx = ctx,
        .op = n->op,
        .inputs = inputs_of(n),
        .grad = handle_of_gradient(ctx, v),
        .saved = saved,
        .needed = needed,
        .state = state_of(n),
        .input_count = n->input_count,
        .saved_count = n->saved_count,
        .sums = {sum_to_add_to(p, n, 0), sum_to_add_to(p, n, 1)},
    };
    if (!ok(ctx)) return;
    if (!p->retains) consume(ctx, n);
    const char *outer_closure = ctx->closure_of;
    ctx->closure_of = n->name;
    (n->op->fused && !is_recording(ctx) ? n->op->fused : n->op->closure)(&args, grads);
    ctx->closure_of = outer_closure;
    for (int i = 0; i < n->input_count && ok(ctx); i++) {
        if (!needed[i] || is_none(grads[i])) continue;
        INVARIANT(tensor_of(grads[i])->dtype == inputs_of(n)[i]->dtype);
        hand_on(p, n, i, value_of(grads[i]));
    }
}

void gt__run_closure(pass *p, visit *v) {
    enum { FEW = 4 };
    gt_tensor few_grads[FEW];
    gt_tensor few_saved[FEW];
    bool few_needed[FEW];
    gt_context *ctx = p->walk.ctx;
    const node *n = v->node;
    if (!n->op->closure) {
        for (int i = 0; i < n->input_count && ok(ctx); i++) {
            if (is_needed(p, inputs_of(n)[i])) hand_on(p, n, i, v->grad.sum);
        }
        return;
    }
    if (!check_saved(ctx, n)) return;
    const bool few = n->input_count <= FEW && n->saved_count <= FEW;
    gt_tensor *grads = few ? few_grads : gt__temporary(ctx, n->input_count, sizeof *grads);
    bool *needed = few ? few_needed : gt__temporary(ctx, n->input_count, sizeof *needed);
    gt_tensor *saved = few ? few_saved : gt__temporary(ctx, n->saved_count, sizeof *saved);
    if (ok(ctx)) run_with(p, v, grads, needed, saved);
}
