/* Users' own ops: gt_record. */
#include "core/record.h"

#include <string.h>

enum { MAX_STATE_SIZE = 1 << 30 };

/* The state of such a node. The user's state and the op's name follow it. */
typedef struct {
    hook release; /* comes first; its `user` is the user's state */
    void (*backward)(const gt_backward_args *args, gt_tensor *input_grads);
} custom_state;

static bool check_gradient(const closure_args *args, const char *name, int i, gt_tensor grad) {
    gt_context *ctx = args->ctx;
    const node *input = args->inputs[i];
    if (is_none(grad)) return REJECT(ctx, GT_ERROR_GRAPH, "%s gave no gradient for its input %d", name, i);
    if (!gt__check(ctx, grad)) return false;
    const tensor *g = tensor_of(grad);
    if (g->dtype != input->dtype) {
        return REJECT(ctx, GT_ERROR_DTYPE, "%s gave a gradient of %s for its input %d, which is %s", name,
                      gt_dtype_name(g->dtype), i, gt_dtype_name((gt_dtype)input->dtype));
    }
    if (gt__broadcasts_to(input->rank, shape_of(input), g->rank, g->shape)) return true;
    return REJECT(ctx, GT_ERROR_SHAPE, "%s gave a gradient of shape %s for its input %d, of shape %s", name, SHAPE(g),
                  i, gt__shape_text(input->rank, shape_of(input)).text);
}

static void call_backward(const closure_args *args, gt_tensor *grads) {
    const custom_state *custom = args->state;
    const gt_backward_args users_args = {
        .grad = args->grad,
        .saved = args->saved,
        .needed = args->needed,
        .state = custom->release.user,
        .input_count = args->input_count,
        .saved_count = args->saved_count,
    };
    const callback guard = gt__begin_callback(args->ctx);
    custom->backward(&users_args, grads);
    gt__end_callback(args->ctx, &guard, grads, args->input_count);
}

static void custom_closure(const closure_args *args, gt_tensor *grads) {
    gt_context *ctx = args->ctx;
    const char *name = ctx->closure_of;
    const bool is_allowed = !args->op->is_opaque || !is_recording(ctx);
    const uint64_t start = ctx->tape.clock;
    if (is_allowed) call_backward(args, grads);
    ctx->closure_of = NULL; /* these messages name the op themselves */
    if (!is_allowed) {
        gt__report(ctx, GT_ERROR_GRAPH, "%s is not of higher order, so it cannot run under GT_CREATE_GRAPH", name);
    }
    for (int i = 0; i < args->input_count && ok(ctx); i++) {
        if (!args->needed[i] || !check_gradient(args, name, i, grads[i])) continue;
        if (is_tracked(grads[i]) || !may_be_refilled(view_of(grads[i]), start)) continue;
        grads[i] = gt__duplicate(ctx, tensor_of(grads[i]), tensor_of(grads[i])->dtype);
    }
}

/* Their nodes bear the names that users gave. */
static const op_definition first_order_op = {.closure = custom_closure, .is_opaque = true};
static const op_definition higher_order_op = {.closure = custom_closure};

static bool check_closure(gt_context *ctx, const gt_closure *c) {
    if (c->state_size > MAX_STATE_SIZE) {
        return REJECT(ctx, GT_ERROR_ARGUMENT, "a state of %zu bytes is past the limit of 2^30", c->state_size);
    }
    return gt__check_pointer(ctx, c->backward, "the closure's backward") &&
           gt__check_pointer(ctx, c->state || c->state_size == 0, "the closure's state") &&
           gt__check_each_optional(ctx, c->inputs, c->input_count, "the closure's inputs") &&
           gt__check_each_optional(ctx, c->saved, c->saved_count, "the closure's saved tensors");
}

static bool is_among_inputs(gt_tensor t, const gt_closure *c) {
    for (int i = 0; i < c->input_count; i++) {
        if (c->inputs[i].slot == t.slot) return true;
    }
    return false;
}

/* The closure stands for whatever filled the result and the saved tensors, so only the inputs hand a mark on. */
static bool has_marked_input(const gt_context *ctx, const gt_closure *c) {
    for (int i = 0; i < c->input_count && has_copies(ctx); i++) {
        if (!is_none(c->inputs[i]) && gt__is_marked(ctx, value_of(c->inputs[i]))) return true;
    }
    return false;
}

/* Records the closure as the history of `recorded`, a new view of `result`. */
static bool attach_closure(gt_context *ctx, gt_tensor recorded, gt_tensor result, const gt_closure *c,
                           const char *name) {
    const size_t name_size = strlen(name) + 1;
    const op_record record = {
        .op = c->higher_order ? &higher_order_op : &first_order_op,
        .inputs = c->inputs,
        .input_count = c->input_count,
        .saved = c->saved,
        .saved_count = c->saved_count,
        .state_size = sizeof(custom_state) + _Alignof(max_align_t) + c->state_size + name_size,
    };
    /* A result that is also an input is saved as that input, with its history. */
    node *n = attach_node(ctx, recorded, is_among_inputs(result, c) ? recorded : result, &record, true);
    if (!n) return false;
    custom_state *custom = state_of(n);
    char *users_state = (char *)n + round_up((char *)(custom + 1) - (char *)n, _Alignof(max_align_t));
    if (c->state_size > 0) memcpy(users_state, c->state, c->state_size);
    custom->release = (hook){.release = c->release, .user = users_state, .block = n, .bin = n->place.size};
    n->has_release = true;
    custom->backward = c->backward;
    n->name = memcpy(users_state + c->state_size, name, name_size);
    return true;
}

/* Sets *attached if a node has taken the closure's state over. */
static gt_tensor record_closure(gt_context *ctx, gt_tensor result, const gt_closure *c, bool *attached) {
    if (!gt__check(ctx, result) || !gt__check_pointer(ctx, c, "the closure") || !check_closure(ctx, c)) {
        return failed(ctx);
    }
    ctx->tape.reads_copy = has_marked_input(ctx, c);
    const char *name = c->name ? c->name : "an unnamed op";
    if (!gt__check_real(ctx, tensor_of(result)->dtype) || !passes_anomaly_mode(ctx, result, name)) return failed(ctx);
    const gt_tensor recorded = alias(ctx, view_of(result));
    *attached = records(ctx, c->inputs, c->input_count) && attach_closure(ctx, recorded, result, c, name);
    return recorded;
}

gt_tensor gt_record(gt_tensor result, const gt_closure *closure) {
    gt_context *ctx = context_of(result);
    if (!ctx && closure) ctx = context_among(closure->inputs, closure->input_count);
    call c;
    bool attached = false;
    enter(&c, __func__, ctx);
    const gt_tensor recorded = gt__leave(&c, ok(ctx) ? record_closure(ctx, result, closure, &attached) : GT_NONE);
    if (closure && !attached) gt_run_callback(ctx, closure->release, (void *)closure->state);
    return recorded;
}
