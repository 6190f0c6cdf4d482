/* The public backward passes. */
#include "autograd/backward.h"

#include "autograd/accumulate.h"
#include "autograd/lookups.h"
#include "autograd/pass.h"
#include "core/leaf.h"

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

/* Opens the scope that the pass runs in. */
static pass begin_pass(gt_context *ctx, scope *s, unsigned flags, bool selective) {
    open_scope(ctx, s, flags & GT_CREATE_GRAPH);
    ctx->tape.passes++;
    return (pass){.walk = {.ctx = ctx}, .retains = flags & (GT_RETAIN_GRAPH | GT_CREATE_GRAPH), .selective = selective};
}

static void end_pass(pass *p, scope *s) {
    gt_context *ctx = p->walk.ctx;
    gt__end_walk(&p->walk);
    ctx->tape.passes--;
    close_scope(ctx, s);
}

/* ---- Into the leaves */

/* Adds the leaf's earlier gradient to the visit's, and gives the sum the form that a leaf keeps. */
static void complete_gradient(gt_context *ctx, visit *v) {
    const leaf_state *leaf = leaf_state_of(v->node);
    if (UNLIKELY(ctx->observer) && ctx->observer->try_completing(ctx, v)) return;
    if (v->lookups && leaf->rows.view && gt__may_list_rows(v, leaf->rows.view->tensor.count)) {
        const gt_tensor rows = gt__new_handle(ctx, leaf->rows);
        const gt_tensor old = gt__new_handle(ctx, leaf->grad);
        if (ok(ctx)) gt__list_rows(ctx, v, rows, old);
    } else if (gradient_of(leaf)) {
        if (v->lookups) gt__spread_rows(ctx, v);
        gt__make_gradient_whole(ctx, v->node);
        const gt_tensor old = gt__new_handle(ctx, leaf->grad);
        if (ok(ctx)) gt__accumulate(ctx, v, old);
    }
    if (v->lookups) {
        gt__merge_rows(ctx, v);
    } else {
        gt__unshare(ctx, v);
    }
}

static void store_gradient(gt_context *ctx, visit *v) {
    leaf_state *leaf = leaf_state_of(v->node);
    if (v->lookups) {
        replace_gradient(ctx, leaf, held(v->lookups->grad.value));
        leaf->rows = held(v->lookups->rows);
    } else {
        replace_gradient(ctx, leaf, v->grad.value);
        v->grad.value = (value){0};
    }
}

/* Every new gradient is complete before the first one replaces an old one, which cannot fail. */
static void update_leaves(gt_context *ctx, visit *leaves) {
    for (visit *v = leaves; v && ok(ctx); v = v->next) {
        complete_gradient(ctx, v);
    }
    for (visit *v = leaves; v && ok(ctx); v = v->next) {
        if (!v->node->frozen) store_gradient(ctx, v); /* a closure may have ended its last handle */
    }
}

static void backward(gt_context *ctx, gt_tensor output, gt_tensor given_seed, unsigned flags) {
    if (ctx->tape.passes > 0) gt__report(ctx, GT_ERROR_GRAPH, "a closure may call gt_gradients, but not gt_backward");
    node *root = gt__root(ctx, output);
    const gt_tensor seed = seed_for(ctx, tensor_of(output), given_seed);
    if (!ok(ctx) || !check_flags(ctx, flags)) return;
    scope s;
    pass p = begin_pass(ctx, &s, flags, false);
    gt__run_pass(&p, root, seed);
    update_leaves(ctx, p.walk.finished);
    end_pass(&p, &s);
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
    if (ok(ctx)) backward(ctx, output, seed, flags);
    return leave_with_status(&c);
}

/* ---- For chosen inputs */

/* Puts on the heap just the nodes between the root and the targets. */
static void select_nodes(walk *w, node *root, const gt_tensor *targets, int count) {
    gt__explore(w, root, targets, count);
    while (w->finished && ok(w->ctx)) {
        gt__push(w, take_finished(w));
    }
}

static gt_tensor gradient_for(pass *p, const node *target, int i, unsigned flags) {
    gt_context *ctx = p->walk.ctx;
    visit *v = visit_of(&p->walk, target);
    if (v) {
        gt__unshare(ctx, v);
        return gt__new_handle(ctx, v->grad.value);
    }
    if (flags & GT_ALLOW_UNUSED) return zeros(ctx, (gt_dtype)target->dtype, target->rank, shape_of(target));
    return FAIL(ctx, GT_ERROR_GRAPH, "the output does not depend on input %d; GT_ALLOW_UNUSED gives zeros for it", i);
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
    scope s;
    pass p = begin_pass(ctx, &s, flags, true);
    const gt_tensor seed = seed_for(ctx, tensor_of(output), given_seed);
    /* Handles of our own, as a closure could end the inputs', and `grads` may be the same array. */
    gt_tensor *targets = gt__temporary(ctx, count, sizeof *targets);
    for (int i = 0; i < count && ok(ctx); i++) {
        targets[i] = gt__new_handle(ctx, value_of(inputs[i]));
    }
    node *root = history_of(output);
    if (ok(ctx) && root && count > 0) select_nodes(&p.walk, root, targets, count);
    if (ok(ctx)) gt__run_pass(&p, root, seed);
    for (int i = 0; i < count && ok(ctx); i++) {
        grads[i] = escape(&s, gradient_for(&p, history_of(targets[i]), i, flags));
    }
    end_pass(&p, &s);
}

gt_status gt_gradients(gt_tensor output, gt_tensor seed, const gt_tensor *inputs, int count, gt_tensor *grads,
                       unsigned flags) {
    call c;
    gt_context *ctx = enter(&c, __func__, context_of_graph(output, inputs, count));
    if (gt__check(ctx, output) && gt__root(ctx, output)) gt__gradients(ctx, output, seed, inputs, count, grads, flags);
    return gt__leave_with(&c, grads, count);
}
