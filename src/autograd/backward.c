/* The backward pass: runs closures from the newest node to the oldest. */
#include "autograd/walk.h"

enum { FEW = 4 };          /* inputs or saved values that need no scratch */
enum { MAX_NESTING = 64 }; /* of passes, which each take some of the stack */

typedef struct {
    walk walk;
    unsigned flags;
    bool selective; /* only nodes that have a visit already lead to a target */
} pass;

ALWAYS_INLINE bool is_needed(const pass *p, const node *input) {
    return input && input->kind != NODE_FROZEN && (!p->selective || visit_of(&p->walk, input));
}

ALWAYS_INLINE visit *visit_for(pass *p, node *input) {
    visit *v = visit_of(&p->walk, input);
    return v ? v : gt__reach(&p->walk, input);
}

static bool can_run(gt_context *ctx, const node *n) {
    if (n->consumed)
        return REJECT(ctx, GT_ERROR_GRAPH,
                      "an earlier backward pass freed what %s saved; give it GT_RETAIN_GRAPH, or "
                      "gt_detach what is carried over from it",
                      n->name);
    if (ctx->scope->recording && !n->higher_order)
        return REJECT(ctx, GT_ERROR_GRAPH, "%s is not of higher order, so it cannot run under GT_CREATE_GRAPH",
                      n->name);
    for (const saved_value *s = saved_of(n), *end = s + n->saved_count; s < end; s++)
        if (s->value.tensor && s->value.tensor->storage->version != s->version)
            return REJECT(ctx, GT_ERROR_GRAPH, "a tensor of shape %s that %s saved has been written to since",
                          SHAPE(s->value.tensor), n->name);
    return true;
}

/* Unless the graph is retained, the values move into the handles, and end with the closure's scope. */
ALWAYS_INLINE void unpack(gt_context *ctx, node *n, bool retain, gt_tensor *handles) {
    for (saved_value *s = saved_of(n), *end = s + n->saved_count; s < end; s++) {
        const value v = s->value;
        if (!v.tensor || retain) {
            *handles++ = v.tensor ? gt__handle(ctx, v) : GT_NONE;
            continue;
        }
        s->value = (value){0};
        n->consumed = true;
        if (v.node == n) n->refs++;
        *handles++ = adopt(ctx, v);
    }
}

static bool check_gradient(gt_context *ctx, const node *n, int i, gt_tensor grad) {
    const node *input = inputs_of(n)[i];
    if (is_none(grad)) return REJECT(ctx, GT_ERROR_GRAPH, "%s gave no gradient for its input %d", n->name, i);
    if (!gt__check(ctx, grad)) return false;
    const tensor *g = tensor_of(grad);
    if (g->dtype != input->dtype)
        return REJECT(ctx, GT_ERROR_DTYPE, "%s gave a gradient of %s for its input %d, which is %s", n->name,
                      gt_dtype_name(g->dtype), i, gt_dtype_name((gt_dtype)input->dtype));
    if (!gt__broadcasts_to(input->rank, shape_of(input), g->rank, g->shape))
        return REJECT(ctx, GT_ERROR_SHAPE, "%s gave a gradient of shape %s for its input %d, of shape %s", n->name,
                      SHAPE(g), i, gt__shape_text(input->rank, shape_of(input)).text);
    return !ctx->anomaly_mode || gt__check_finite(ctx, g, "gradient", n->name);
}

ALWAYS_INLINE void hand_on(pass *p, const node *n, int i, gt_tensor grad) {
    gt_context *ctx = p->walk.ctx;
    node *input = inputs_of(n)[i];
    const bool plain = is_live(grad) && slot_of(grad)->ctx == ctx && tensor_of(grad)->dtype == input->dtype &&
                       has_shape(tensor_of(grad), input->rank, shape_of(input)) && !ctx->anomaly_mode;
    visit *v = plain || check_gradient(ctx, n, i, grad) ? visit_for(p, input) : NULL;
    if (v && !(plain && accumulates_in_place(ctx, v, value_of(grad)))) gt__accumulate(ctx, v, grad);
}

/* Runs in the pass's scope, which it leaves empty. */
static void run_closure(pass *p, visit *v) {
    gt_context *ctx = p->walk.ctx;
    frame *scope = ctx->scope;
    node *n = v->node;
    const int inputs = n->input_count, saves = n->saved_count;
    gt_tensor few_grads[FEW], few_saved[FEW], *grads = few_grads, *saved = few_saved;
    bool few_needed[FEW], *needed = few_needed, leads_on = false;
    if (inputs > FEW || saves > FEW) {
        grads = gt__scratch(ctx, (int64_t)inputs + saves, sizeof *grads + sizeof *needed);
        if (!grads) return;
        saved = grads + inputs;
        needed = (bool *)(saved + saves);
    }
    for (int i = 0; i < inputs; i++) {
        grads[i] = GT_NONE;
        needed[i] = is_needed(p, inputs_of(n)[i]);
        leads_on |= needed[i];
    }
    if (leads_on && can_run(ctx, n)) {
        const gt_tensor grad = adopt(ctx, v->target ? held(v->grad) : v->grad);
        if (!v->target) v->grad = (value){0};
        unpack(ctx, n, p->flags & (GT_RETAIN_GRAPH | GT_CREATE_GRAPH), saved);
        const char *op = scope->op, *outer_closure = ctx->closure_of;
        ctx->closure_of = n->name;
        ctx->op = op;
        scope->op = NULL; /* what the closure calls bears its own name */
        if (ctx->status == GT_OK)
            n->backward(&(gt_backward_args){grad, saved, needed, state_of(n), inputs, saves}, grads);
        ctx->closure_of = outer_closure;
        /* The closure may have left a scope of its own open. */
        ctx->scope->op = scope->op = op;
        ctx->scope->recording = scope->recording;
        for (int i = 0; i < inputs && ctx->status == GT_OK; i++)
            if (needed[i]) hand_on(p, n, i, grads[i]);
    }
    empty_scope(ctx, scope);
}

/* A sum hands its gradient on as it is, so where nothing was broadcast its closure need not run. */
static bool passes_plainly(pass *p, const visit *v) {
    gt_context *ctx = p->walk.ctx;
    const node *n = v->node;
    if (n->backward != gt__pass_gradient || ctx->anomaly_mode) return false;
    for (int i = 0; i < n->input_count; i++) {
        const node *input = inputs_of(n)[i];
        if (input && !has_shape(v->grad.tensor, input->rank, shape_of(input))) return false;
    }
    for (int i = 0; i < n->input_count && ctx->status == GT_OK; i++) {
        visit *to = is_needed(p, inputs_of(n)[i]) ? visit_for(p, inputs_of(n)[i]) : NULL;
        if (!to || accumulates_in_place(ctx, to, v->grad)) continue;
        const gt_tensor grad = gt__handle(ctx, v->grad);
        if (ok(ctx)) gt__accumulate(ctx, to, grad);
        empty_scope(ctx, ctx->scope);
    }
    return true;
}

static void run_slice(pass *p, const visit *v) {
    node *input = inputs_of(v->node)[0];
    visit *whole = is_needed(p, input) ? visit_for(p, input) : NULL;
    if (whole) gt__accumulate_piece(p->walk.ctx, whole, v->grad, state_of(v->node));
}

/* Afterwards the finished visits are those of the targets, each with its gradient. */
static void run(pass *p, node *root, gt_tensor seed) {
    walk *w = &p->walk;
    gt_context *ctx = w->ctx;
    visit *first = is_needed(p, root) ? visit_for(p, root) : NULL;
    if (first) gt__accumulate(ctx, first, seed);
    if (!ok(gt__open(ctx))) return;
    while (w->heap && ctx->status == GT_OK) {
        visit *v = gt__pop(w);
        const node_kind kind = v->node->kind;
        if (v->pieces) gt__join_pieces(ctx, v);
        v->target = v->grad.tensor && (p->selective ? v->target : kind == NODE_LEAF);
        if (v->grad.tensor && ctx->status == GT_OK && check_unwritten(ctx, v->grad, v->version)) {
            if (kind == NODE_OP && !passes_plainly(p, v)) run_closure(p, v);
            if (kind == NODE_SLICE) run_slice(p, v);
        }
        if (v->target)
            keep_finished(w, v);
        else
            gt__end_visit(w, v);
    }
    gt__close_sealed(ctx, GT_NONE);
}

static bool check_flags(gt_context *ctx, unsigned flags) {
    return !(flags & ~(unsigned)(GT_RETAIN_GRAPH | GT_CREATE_GRAPH | GT_ALLOW_UNUSED)) ||
           REJECT(ctx, GT_ERROR_ARGUMENT, "the flags %#x include unknown ones", flags);
}

static gt_tensor check_seed(gt_context *ctx, const tensor *output, gt_tensor seed) {
    if (!is_none(seed))
        return gt__check(ctx, seed) &&
                       gt__check_like(ctx, tensor_of(seed), output->dtype, output->rank, output->shape, "the seed")
                   ? seed
                   : failed(ctx);
    if (output->count != 1)
        return FAIL(ctx, GT_ERROR_SHAPE,
                    "an output of shape %s needs a seed, or gt_mean or gt_sum to make it one element", SHAPE(output));
    seed = gt__new_like(ctx, output, output->dtype);
    if (ok(ctx)) gt__fill(ctx, tensor_of(seed), 1);
    return seed;
}

/* Every new gradient is complete before the first replaces an old one, which cannot fail. */
static void update_leaves(gt_context *ctx, visit *leaves) {
    for (visit *v = leaves; v && ok(ctx); v = v->next) {
        const leaf_state *leaf = state_of(v->node);
        const gt_tensor old = gradient_of(leaf) ? gt__handle(ctx, leaf->grad) : GT_NONE;
        if (is_live(old)) gt__accumulate(ctx, v, old);
        gt__unshare(ctx, v);
    }
    /* The old gradients end with the visits, so no release hook runs in between. */
    for (visit *v = leaves; v && ok(ctx); v = v->next) {
        if (v->node->kind != NODE_LEAF) continue; /* a release hook has ended it */
        leaf_state *leaf = state_of(v->node);
        const value old = leaf->grad;
        *leaf = (leaf_state){v->grad, false};
        v->grad = old;
    }
}

static void backward(gt_context *ctx, gt_tensor output, gt_tensor seed, unsigned flags) {
    if (ctx->walks) gt__report(ctx, GT_ERROR_GRAPH, "a closure may call gt_gradients, but not gt_backward");
    node *root = gt__root(ctx, output);
    seed = check_seed(ctx, tensor_of(output), seed);
    if (!ok(ctx) || !check_flags(ctx, flags)) return;
    pass p = {{ctx, NULL, NULL}, flags, false};
    ctx->scope->recording = flags & GT_CREATE_GRAPH;
    ctx->walks++;
    run(&p, root, seed);
    update_leaves(ctx, p.walk.finished);
    gt__end_walk(&p.walk);
    ctx->walks--;
}

static gt_status backward_as(const char *op, gt_tensor output, gt_tensor seed, unsigned flags) {
    gt_context *ctx = gt__begin(op, &output, 1);
    if (!ok(ctx)) return status_of(ctx);
    backward(ctx, output, seed, flags);
    return gt__finish_all(ctx, NULL, 0);
}

gt_status gt_backward(gt_tensor loss) { return backward_as(__func__, loss, GT_NONE, 0); }

gt_status gt_backward_with(gt_tensor output, gt_tensor seed, unsigned flags) {
    return backward_as(__func__, output, seed, flags);
}

/* Leaves on the heap just the nodes between the root and the targets. */
static void select_nodes(walk *w, node *root, const gt_tensor *targets, int count) {
    uint64_t oldest = UINT64_MAX;
    for (int i = 0; i < count; i++)
        if (history_of(targets[i])->place < oldest) oldest = history_of(targets[i])->place;
    gt__explore(w, root, oldest);
    for (int i = 0; i < count; i++)
        if (visit_of(w, history_of(targets[i]))) history_of(targets[i])->visit->target = true;
    while (w->finished && ok(w->ctx)) {
        visit *v = w->finished;
        w->finished = v->next;
        bool leads = v->target;
        for (int i = 0; i < v->node->input_count && !leads; i++)
            leads = visit_of(w, inputs_of(v->node)[i]);
        if (leads)
            gt__push(w, v);
        else
            gt__end_visit(w, v);
    }
}

static gt_tensor gradient_for(pass *p, const node *target, int i) {
    gt_context *ctx = p->walk.ctx;
    visit *v = visit_of(&p->walk, target);
    if (!v && !(p->flags & GT_ALLOW_UNUSED))
        return FAIL(ctx, GT_ERROR_GRAPH, "the output does not depend on input %d; GT_ALLOW_UNUSED gives zeros for it",
                    i);
    if (!v) return gt__zeros(ctx, (gt_dtype)target->dtype, target->rank, shape_of(target));
    gt__unshare(ctx, v);
    return gt__handle(ctx, v->grad);
}

void gt__gradients(gt_context *ctx, gt_tensor output, gt_tensor seed, const gt_tensor *inputs, int count,
                   gt_tensor *grads, unsigned flags) {
    if (!ok(ctx) || !check_flags(ctx, flags) || !gt__check_each(ctx, inputs, count, false, "inputs") ||
        !gt__check_array(ctx, grads, count, "grads"))
        return;
    for (int i = 0; i < count; i++)
        if (!history_of(inputs[i])) gt__report(ctx, GT_ERROR_GRAPH, "input %d does not require a gradient", i);
    node *root = history_of(output);
    seed = check_seed(ctx, tensor_of(output), seed);
    if (ctx->walks == MAX_NESTING)
        gt__report(ctx, GT_ERROR_GRAPH, "passes are nested %d deep; does a closure differentiate its own result?",
                   MAX_NESTING);
    /* Handles of our own, as a closure could end the inputs', and `grads` may be the same array. */
    gt_tensor *targets = gt__scratch(ctx, count, sizeof *targets);
    for (int i = 0; i < count && ok(ctx); i++)
        targets[i] = gt__handle(ctx, value_of(inputs[i]));
    if (!ok(ctx)) return;
    pass p = {{ctx, NULL, NULL}, flags, true};
    const bool recording = ctx->scope->recording;
    ctx->scope->recording = flags & GT_CREATE_GRAPH;
    ctx->walks++;
    if (root) select_nodes(&p.walk, root, targets, count);
    if (ok(ctx)) run(&p, root, seed);
    for (int i = 0; i < count && ok(ctx); i++)
        grads[i] = gradient_for(&p, history_of(targets[i]), i);
    gt__end_walk(&p.walk);
    ctx->walks--;
    ctx->scope->recording = recording;
}

void gt__some_gradients(gt_context *ctx, gt_tensor output, gt_tensor seed, gt_tensor *tensors, int count,
                        unsigned flags) {
    gt_tensor *packed = gt__scratch(ctx, count, sizeof *packed);
    int given = 0;
    for (int i = 0; packed && i < count; i++)
        if (!is_none(tensors[i])) packed[given++] = tensors[i];
    gt__gradients(ctx, output, seed, packed, given, packed, flags | GT_ALLOW_UNUSED);
    for (int i = count - 1; ok(ctx) && i >= 0; i--)
        if (!is_none(tensors[i])) tensors[i] = packed[--given];
}

gt_status gt_gradients(gt_tensor output, gt_tensor seed, const gt_tensor *inputs, int count, gt_tensor *grads,
                       unsigned flags) {
    gt_context *ctx = gt__open(enter_with_list(__func__, output, inputs, count));
    if (!ok(ctx)) return fail_all(ctx, grads, count);
    if (gt__root(ctx, output)) gt__gradients(ctx, output, seed, inputs, count, grads, flags);
    return gt__finish_all(ctx, grads, count);
}
