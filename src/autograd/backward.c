/* The public backward passes. */
#include "autograd/backward.h"

#include "autograd/leaf.h"
#include "autograd/pass.h"
#include "ops/higher_order.h"

#include <gradtape/autograd.h>

enum { MAX_NESTING = 64 }; /* of passes, which each take some of the stack */

static bool check_flags(gt_context *ctx, unsigned flags) {
    const unsigned known = GT_RETAIN_GRAPH | GT_CREATE_GRAPH | GT_ALLOW_UNUSED;
    return (flags & ~known) == 0 || REJECT(ctx, GT_ERROR_ARGUMENT, "the flags %#x include unknown ones", flags);
}

/* The user's seed, once it is checked, or else a new 1. */
static gt_tensor seed_for(gt_context *ctx, const tensor *output, gt_tensor seed) {
    if (is_none(seed)) {
        if (output->count == 1) return gt__filled(ctx, new_like(ctx, output, output->dtype), 1);
        return FAIL(ctx, GT_ERROR_SHAPE,
                    "an output of shape %s needs a seed, or gt_mean or gt_sum to make it one element", SHAPE(output));
    }
    const bool fits = gt__check(ctx, seed) &&
                      gt__check_like(ctx, tensor_of(seed), output->dtype, output->rank, output->shape, "the seed");
    return fits ? seed : failed(ctx);
}

/* Opens the scope that the pass runs in, which keeps the output's graph alive whatever a closure releases. */
static pass begin_pass(gt_context *ctx, scope *s, gt_tensor output, unsigned flags) {
    open_scope(ctx, s, flags & GT_CREATE_GRAPH);
    gt__new_handle(ctx, value_of(output));
    ctx->tape.passes++;
    ctx->tape.passes_begun++;
    return (pass){.walk = {.ctx = ctx}, .retains = flags & (GT_RETAIN_GRAPH | GT_CREATE_GRAPH), .leaves = UINT64_MAX};
}

static void end_pass(pass *p, scope *s) {
    gt_context *ctx = p->walk.ctx;
    gt__end_walk(&p->walk);
    ctx->tape.passes--;
    close_scope(ctx, s);
}

/* ---- Into the leaves */

/* In the form that a leaf keeps, and sharing no storage. */
static leaf_gradient finished_gradient(gt_context *ctx, visit *v) {
    gradient *g = &v->grad;
    if (gt__lists_rows(g)) {
        gt__merge_rows(ctx, g, v->node);
        return (leaf_gradient){.values = g->parts->grad.view, .rows = g->parts->index};
    }
    gt__make_whole(ctx, g, v->node);
    return (leaf_gradient){.values = g->sum.view, .history = g->sum.node};
}

static void update_leaves(walk *w) {
    gt_context *ctx = w->ctx;
    while (w->finished && ok(ctx)) {
        visit *v = take_finished(w);
        const leaf_gradient term = has_terms(&v->grad) ? finished_gradient(ctx, v) : (leaf_gradient){0};
        if (term.values && ok(ctx)) gt__stage_gradient(ctx, v->node, &term);
        end_visit(w, v);
    }
    gt__commit_gradients(ctx);
}

static void backward(gt_context *ctx, gt_tensor output, gt_tensor given_seed, unsigned flags) {
    if (ctx->tape.passes > 0) gt__report(ctx, GT_ERROR_GRAPH, "a closure may call gt_gradients, but not gt_backward");
    gt__check_unmarked(ctx, value_of(output), UINT64_MAX);
    node *root = gt__root(ctx, output);
    const gt_tensor seed = seed_for(ctx, tensor_of(output), given_seed);
    if (!ok(ctx) || !check_flags(ctx, flags)) return;
    const uint64_t leaves = root->leaves;
    scope s;
    pass p = begin_pass(ctx, &s, output, flags);
    if (ok(ctx)) gt__run_pass(&p, root, seed);
    update_leaves(&p.walk);
    end_pass(&p, &s);
    gt__note_pass(ctx, leaves, p.retains);
}

gt_status gt_backward(gt_tensor loss) {
    call c;
    gt_context *ctx = ENTER(&c, loss);
    if (ok(ctx)) backward(ctx, loss, GT_NONE, 0);
    return leave_with_status(&c);
}

gt_status gt_backward_with(gt_tensor output, gt_tensor seed, unsigned flags) {
    call c;
    gt_context *ctx = ENTER(&c, output);
    if (ok(ctx)) {
        ctx->tape.higher_order = &gt__higher_order;
        backward(ctx, output, seed, flags);
    }
    return leave_with_status(&c);
}

/* ---- For chosen inputs */

/* Lets the pass go only through the nodes between the root and the targets. */
static void select_nodes(pass *p, node *root, const gt_tensor *targets, int count) {
    walk *w = &p->walk;
    p->leaves = gt__leaves_of(targets, count);
    if (!root || gt__do_bits_suffice(w->ctx, targets, count)) return;
    p->is_explored = true;
    gt__explore(w, root, targets, count);
    while (w->finished && ok(w->ctx)) {
        push_visit(w, take_finished(w));
    }
}

static gt_tensor gradient_for(pass *p, gt_tensor target, int i, unsigned flags) {
    gt_context *ctx = p->walk.ctx;
    const node *n = history_of(target);
    visit *v = visit_of(&p->walk, n);
    if (!v && !(flags & GT_ALLOW_UNUSED)) {
        return FAIL(ctx, GT_ERROR_GRAPH, "the output does not depend on input %d; GT_ALLOW_UNUSED gives zeros for it",
                    i);
    }
    if (v) gt__make_whole(ctx, &v->grad, n);
    if (!ok(ctx)) return failed(ctx);
    const gt_tensor grad = v ? gt__new_handle(ctx, v->grad.sum) : zeros(ctx, (gt_dtype)n->dtype, n->rank, shape_of(n));
    if (!ok(ctx) || !is_recording(ctx) || is_tracked(grad)) return grad;
    return gt__record_constant(ctx, alias(ctx, view_of(grad)), target); /* so that it can be differentiated again */
}

static bool check_inputs(gt_context *ctx, const gt_tensor *inputs, int count) {
    if (!gt__check_each(ctx, inputs, count, "inputs")) return false;
    for (int i = 0; i < count; i++) {
        if (!history_of(inputs[i])) return REJECT(ctx, GT_ERROR_GRAPH, "input %d does not require a gradient", i);
    }
    return true;
}

void gt__gradients(gt_context *ctx, gt_tensor output, gt_tensor given_seed, const gt_tensor *inputs, int count,
                   gt_tensor *grads, unsigned flags) {
    if (!ok(ctx) || !check_flags(ctx, flags) || !check_inputs(ctx, inputs, count)) return;
    if (!gt__check_array(ctx, grads, count, "grads")) return;
    if (ctx->tape.passes == MAX_NESTING) {
        gt__report(ctx, GT_ERROR_GRAPH, "passes are nested %d deep; does a closure differentiate its own result?",
                   MAX_NESTING);
    }
    ctx->tape.higher_order = &gt__higher_order;
    scope s;
    pass p = begin_pass(ctx, &s, output, flags);
    const gt_tensor seed = seed_for(ctx, tensor_of(output), given_seed);
    /* Handles of our own, as a closure could end the inputs', and `grads` may be the same array. */
    gt_tensor *targets = gt__temporary(ctx, count, sizeof *targets);
    for (int i = 0; i < count && ok(ctx); i++) {
        targets[i] = gt__new_handle(ctx, value_of(inputs[i]));
    }
    node *root = history_of(output);
    if (ok(ctx)) select_nodes(&p, root, targets, count);
    if (ok(ctx) && ctx->tape.passes == 1) gt__check_unmarked(ctx, value_of(output), p.leaves);
    if (ok(ctx)) gt__run_pass(&p, root, seed);
    for (int i = 0; i < count && ok(ctx); i++) {
        grads[i] = escape(&s, gradient_for(&p, targets[i], i, flags));
    }
    end_pass(&p, &s);
    if (!(flags & GT_CREATE_GRAPH)) gt__note_pass(ctx, p.leaves, p.retains); /* or it is still part of a loss */
}

gt_status gt_gradients(gt_tensor output, gt_tensor seed, const gt_tensor *inputs, int count, gt_tensor *grads,
                       unsigned flags) {
    call c;
    gt_context *ctx = enter(&c, __func__, context_of_graph(output, inputs, count));
    if (gt__check(ctx, output) && gt__root(ctx, output)) gt__gradients(ctx, output, seed, inputs, count, grads, flags);
    return gt__leave_with(&c, grads, count);
}
