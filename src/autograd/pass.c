#include "autograd/pass.h"

#include "autograd/accumulate.h"
#include "autograd/lookups.h"
#include "core/call.h"
#include "core/make.h"

/* ---- Handing gradients to a node's inputs */

ALWAYS_INLINE bool is_needed(const pass *p, const node *input) {
    return input && !input->frozen && (!p->selective || visit_of(&p->walk, input));
}

/* NULL on failure. */
ALWAYS_INLINE visit *visit_for(pass *p, node *input) {
    visit *v = visit_of(&p->walk, input);
    return v ? v : gt__reach(&p->walk, input);
}

/* Whether a gradient needs no check and no summing before it is added to the input's. */
ALWAYS_INLINE bool fits_exactly(const gt_context *ctx, const tensor *grad, const node *input) {
    return grad->dtype == input->dtype && has_shape(grad, input->rank, shape_of(input)) && !ctx->anomaly_mode;
}

static bool check_gradient(gt_context *ctx, const node *n, int i, gt_tensor grad) {
    const node *input = inputs_of(n)[i];
    if (is_none(grad)) return REJECT(ctx, GT_ERROR_GRAPH, "%s gave no gradient for its input %d", n->name, i);
    if (!gt__check(ctx, grad)) return false;
    const tensor *g = tensor_of(grad);
    if (g->dtype != input->dtype) {
        return REJECT(ctx, GT_ERROR_DTYPE, "%s gave a gradient of %s for its input %d, which is %s", n->name,
                      gt_dtype_name(g->dtype), i, gt_dtype_name((gt_dtype)input->dtype));
    }
    if (!gt__broadcasts_to(input->rank, shape_of(input), g->rank, g->shape)) {
        return REJECT(ctx, GT_ERROR_SHAPE, "%s gave a gradient of shape %s for its input %d, of shape %s", n->name,
                      SHAPE(g), i, gt__shape_text(input->rank, shape_of(input)).text);
    }
    return !ctx->anomaly_mode || gt__check_finite(ctx, g, "gradient", n->name);
}

/* Adds `grad`, which may be anything that a user's closure gave, to the gradient of the node's input i. */
ALWAYS_INLINE void hand_on(pass *p, const node *n, int i, gt_tensor grad) {
    gt_context *ctx = p->walk.ctx;
    node *input = inputs_of(n)[i];
    const bool exact = is_live_in(ctx, grad) && fits_exactly(ctx, tensor_of(grad), input);
    if (!exact && !check_gradient(ctx, n, i, grad)) return;
    visit *v = visit_for(p, input);
    if (!v) return;
    if (!exact || !try_accumulating_in_place(ctx, v, value_of(grad))) gt__accumulate(ctx, v, grad);
}

/* ---- Ops without a closure */

static void pass_gradient_on(pass *p, const visit *v) {
    gt_context *ctx = p->walk.ctx;
    const node *n = v->node;
    const value grad = v->grad.value;
    for (int i = 0; i < n->input_count && ok(ctx); i++) {
        node *input = inputs_of(n)[i];
        visit *to = is_needed(p, input) ? visit_for(p, input) : NULL;
        if (!to || (fits_exactly(ctx, &grad.view->tensor, input) && try_accumulating_in_place(ctx, to, grad))) continue;
        const gt_tensor handle = gt__new_handle(ctx, grad);
        if (ok(ctx)) hand_on(p, n, i, handle);
    }
}

static void pass_piece_on(pass *p, const visit *v) {
    node *input = inputs_of(v->node)[0];
    visit *whole = is_needed(p, input) ? visit_for(p, input) : NULL;
    if (whole) gt__accumulate_piece(p->walk.ctx, whole, v->grad.value, state_of(v->node));
}

/* ---- Closures */

static bool check_runnable(gt_context *ctx, const node *n) {
    if (n->consumed) {
        return REJECT(ctx, GT_ERROR_GRAPH,
                      "an earlier backward pass freed what %s saved; give it GT_RETAIN_GRAPH, or "
                      "gt_detach what is carried over from it",
                      n->name);
    }
    if (is_recording(ctx) && has_trait(n, OP_IS_FIRST_ORDER)) {
        return REJECT(ctx, GT_ERROR_GRAPH, "%s is not of higher order, so it cannot run under GT_CREATE_GRAPH",
                      n->name);
    }
    for (int i = 0; i < n->saved_count; i++) {
        const saved_value *saved = &saved_of(n)[i];
        if (!saved->value.view || saved->value.view->tensor.storage->version == saved->version) continue;
        return REJECT(ctx, GT_ERROR_GRAPH, "a tensor of shape %s that %s saved has been written to since",
                      SHAPE(&saved->value.view->tensor), n->name);
    }
    return true;
}

/* A handle to a saved value. Unless the graph is retained, the value moves into it, and so ends with the closure. */
ALWAYS_INLINE gt_tensor unpack_saved(const pass *p, node *n, saved_value *saved) {
    const value v = saved->value;
    if (!v.view) return GT_NONE;
    if (p->retains) return gt__new_handle(p->walk.ctx, v);
    saved->value = (value){0};
    n->consumed = true;
    if (v.node == n) n->refs++; /* the node held no reference to itself, but a handle does */
    return adopt(p->walk.ctx, v);
}

/* Likewise, so that a fused backward may find the gradient unshared. */
ALWAYS_INLINE gt_tensor unpack_gradient(gt_context *ctx, visit *v) {
    const value grad = v->grad.value;
    if (v->is_target) return gt__new_handle(ctx, grad);
    v->grad.value = (value){0};
    return adopt(ctx, grad);
}

static void add_to_input_in_place(pass *p, const node *n, const closure_args *args) {
    visit *input = visit_for(p, inputs_of(n)[0]);
    if (!input) return;
    const bool ends_in_leaf = !p->selective && has_trait(input->node, OP_IS_LEAF);
    if (ends_in_leaf && has_trait(n, OP_LOOKS_UP_ROWS) && gt__may_list_rows(input, tensor_of(args->saved[0])->count)) {
        gt__list_rows(args->ctx, input, args->saved[0], args->grad);
        return;
    }
    gt__unshare(args->ctx, input);
    if (ok(args->ctx)) n->op->add_gradient(args, &input->grad.value.view->tensor);
}

ALWAYS_INLINE void offer_sums(const pass *p, closure_args *args) {
    if (is_recording(args->ctx) || args->ctx->anomaly_mode) return;
    for (int i = 0; i < OFFERED_SUMS; i++) {
        const visit *v = args->needed[i] ? visit_of(&p->walk, args->inputs[i]) : NULL;
        const view *sum = v ? v->grad.value.view : NULL;
        if (sum && is_unshared(sum)) args->sums[i] = &sum->tensor;
    }
}

/* Chooses among the ways that the op has to its gradients. */
ALWAYS_INLINE void differentiate(pass *p, const node *n, const closure_args *args, gt_tensor *grads) {
    gt_context *ctx = args->ctx;
    const op_definition *op = n->op;
    const bool recording = is_recording(ctx);
    const bool adds_in_place = op->add_gradient && !recording && !ctx->anomaly_mode;
    const char *outer_closure = ctx->closure_of;
    ctx->closure_of = n->name;
    if (adds_in_place) {
        add_to_input_in_place(p, n, args);
    } else if (op->fused && !recording) {
        op->fused(args, grads);
    } else {
        op->closure(args, grads);
    }
    ctx->closure_of = outer_closure;
    if (adds_in_place) return;
    for (int i = 0; i < n->input_count && ok(ctx); i++) {
        const bool is_added = i < OFFERED_SUMS && args->sums[i] && is_none(grads[i]);
        if (args->needed[i] && !is_added) hand_on(p, n, i, grads[i]);
    }
}

/* The arrays have room for the node's inputs and saved values. */
ALWAYS_INLINE void run_closure_in(pass *p, visit *v, gt_tensor *grads, bool *needed, gt_tensor *saved) {
    gt_context *ctx = p->walk.ctx;
    node *n = v->node;
    bool any_needed = false;
    for (int i = 0; i < n->input_count; i++) {
        grads[i] = GT_NONE;
        needed[i] = is_needed(p, inputs_of(n)[i]);
        any_needed |= needed[i];
    }
    if (!any_needed || !check_runnable(ctx, n)) return;
    closure_args args = {
        .ctx = ctx,
        .op = n->op,
        .inputs = inputs_of(n),
        .grad = unpack_gradient(ctx, v),
        .saved = saved,
        .needed = needed,
        .state = state_of(n),
        .input_count = n->input_count,
        .saved_count = n->saved_count,
    };
    for (int i = 0; i < n->saved_count; i++) {
        saved[i] = unpack_saved(p, n, &saved_of(n)[i]);
    }
    if (has_trait(n, OP_ADDS_TO_SUMS)) offer_sums(p, &args);
    if (ok(ctx)) differentiate(p, n, &args, grads);
}

static void run_closure(pass *p, visit *v) {
    enum { FEW = 4 };
    gt_tensor few_grads[FEW];
    gt_tensor few_saved[FEW];
    bool few_needed[FEW];
    gt_context *ctx = p->walk.ctx;
    const node *n = v->node;
    const bool few = n->input_count <= FEW && n->saved_count <= FEW;
    gt_tensor *grads = few ? few_grads : gt__temporary(ctx, n->input_count, sizeof *grads);
    bool *needed = few ? few_needed : gt__temporary(ctx, n->input_count, sizeof *needed);
    gt_tensor *saved = few ? few_saved : gt__temporary(ctx, n->saved_count, sizeof *saved);
    if (ok(ctx)) run_closure_in(p, v, grads, needed, saved);
}

/* ---- Users' hooks on gradients */

static void run_gradient_hook(gt_context *ctx, visit *v, const gradient_hook *h) {
    const node *n = v->node;
    const gt_tensor grad = gt__new_handle(ctx, v->grad.value);
    if (!ok(ctx)) return;
    const callback guard = gt__begin_callback(ctx);
    const gt_tensor given = h->function(grad, h->release.user);
    gt__end_callback(ctx, &guard, &given, 1);
    if (!ok(ctx) || !check_unwritten(ctx, &v->grad) || is_none(given) || !gt__check(ctx, given)) return;
    if (!gt__check_like(ctx, tensor_of(given), (gt_dtype)n->dtype, n->rank, shape_of(n), "a hook's gradient")) return;
    gt__replace_waiting(ctx, v, gt__new_handle(ctx, value_of(given)));
}

/* ---- The pass */

/* The node's gradient is complete, as every node that uses it has had its turn. */
ALWAYS_INLINE void take_turn(pass *p, visit *v) {
    gt_context *ctx = p->walk.ctx;
    const node *n = v->node;
    if (!ok(ctx) || !check_unwritten(ctx, &v->grad)) return;
    for (const gradient_hook *h = n->hooks; h && ok(ctx); h = h->next) {
        run_gradient_hook(ctx, v, h);
    }
    if (!ok(ctx) || has_trait(n, OP_IS_LEAF)) return;
    if (UNLIKELY(has_trait(n, OP_IS_ZERO)) && p->selective && !is_recording(ctx)) return;
    if (has_trait(n, OP_PASSES_GRADIENT)) {
        pass_gradient_on(p, v);
    } else if (has_trait(n, OP_IS_SLICE)) {
        pass_piece_on(p, v);
    } else {
        run_closure(p, v);
    }
}

void gt__run_pass(pass *p, node *root, gt_tensor seed) {
    walk *w = &p->walk;
    gt_context *ctx = w->ctx;
    INVARIANT(!w->finished && ctx->tape.passes > 0);
    visit *first = is_needed(p, root) ? visit_for(p, root) : NULL;
    if (first) gt__accumulate(ctx, first, seed);
    scope turn; /* emptied after each node */
    open_scope(ctx, &turn, is_recording(ctx));
    while (w->heap && ok(ctx)) {
        visit *v = gt__pop(w);
        note_node(ctx, v->node, p->retains ? NODE_TAKES_TURN : NODE_IS_CONSUMED);
        if (v->pieces) gt__join_pieces(ctx, v);
        if (UNLIKELY(v->lookups) && (v->grad.value.view || v->node->hooks)) gt__spread_rows(ctx, v);
        const bool has_gradient = v->grad.value.view != NULL;
        const bool is_asked_for = p->selective ? v->is_target : has_trait(v->node, OP_IS_LEAF);
        v->is_target = is_asked_for && (p->selective || has_gradient || v->lookups);
        if (has_gradient) take_turn(p, v);
        if (turn.slots) gt__empty_scope(ctx, &turn);
        if (v->is_target) {
            keep_finished(w, v);
        } else {
            gt__end_visit(w, v);
        }
    }
    close_scope(ctx, &turn);
}
