#include "core/tape.h"

#include <string.h>

_Static_assert(sizeof(node) <= POOL_UNIT, "a node with two inputs and two saved values fits two cache lines");

enum { MAX_STATE = 1 << 30 };

/* Nodes that die on the way join a queue, so a long chain needs no stack and no memory. */
void gt__free_node(gt_context *ctx, node *n) {
    n->next_dying = ctx->dying;
    ctx->dying = n;
    if (ctx->burying) return;
    ctx->burying = true;
    while ((n = ctx->dying)) {
        ctx->dying = n->next_dying;
        for (int i = 0; i < n->input_count; i++) {
            node *input = inputs_of(n)[i];
            if (!input || --input->refs) continue;
            input->next_dying = ctx->dying;
            ctx->dying = input;
        }
        for (int i = 0; i < n->saved_count; i++) {
            value *v = &saved_of(n)[i].value;
            if (v->node == n) v->node = NULL;
            if (v->tensor) gt__drop(ctx, v);
        }
        if (n->release) gt__run_hook(ctx, n->release, state_of(n));
        pool_give(&ctx->pool, n, n->block_size);
    }
    ctx->burying = false;
}

ALWAYS_INLINE node *new_node(gt_context *ctx, const tensor *result, int inputs, int saved, size_t state_size) {
    const size_t size = state_offset((size_t)inputs, (size_t)saved, (size_t)result->rank) + state_size;
    node *n = take(ctx, size);
    if (!n) return NULL;
    *n = (node){.refs = 1,
                .rank = (uint8_t)result->rank,
                .dtype = (uint8_t)result->dtype,
                .higher_order = true,
                .place = ++ctx->last_place,
                .input_count = inputs,
                .saved_count = saved,
                .block_size = size};
    int64_t *shape = shape_of(n);
    for (int axis = 0; axis < result->rank; axis++)
        shape[axis] = result->shape[axis];
    return n;
}

node *gt__new_leaf(gt_context *ctx, tensor *t) {
    node *n = new_node(ctx, t, 0, 0, sizeof(leaf_state));
    if (!n) return NULL;
    n->kind = NODE_LEAF;
    n->name = "leaf";
    *(leaf_state *)state_of(n) = (leaf_state){0};
    return t->leaf = n;
}

/* Graphs may still point to the node, but the gradient goes now: its own history could lead back here. */
void gt__end_leaf(gt_context *ctx, tensor *t) {
    node *n = t->leaf;
    t->leaf = NULL;
    n->kind = NODE_FROZEN;
    replace_gradient(ctx, state_of(n), (value){0});
    drop_node(ctx, n);
}

bool gt__check_fence(gt_context *ctx, const node *n) {
    return !n || n->place > ctx->fence ||
           REJECT(ctx, GT_ERROR_GRAPH,
                  "a checkpointed function uses a tensor of shape %s that requires a gradient but is not one of its "
                  "inputs",
                  gt__shape_text(n->rank, shape_of(n)).text);
}

/* Records the closure as the history of `handle`. Among the saved tensors, `result` stands for that handle. */
ALWAYS_INLINE node *attach(gt_context *ctx, gt_tensor handle, gt_tensor result, const gt_closure *c, size_t extra) {
    for (int i = 0; ctx->fence && i < c->input_count; i++)
        if (c->inputs[i].slot && !gt__check_fence(ctx, history_of(c->inputs[i]))) return NULL;
    node *n = new_node(ctx, tensor_of(handle), c->input_count, c->saved_count, c->state_size + extra);
    if (!n) return NULL;
    n->backward = c->backward;
    for (int i = 0; i < c->input_count; i++) {
        node *input = c->inputs[i].slot ? history_of(c->inputs[i]) : NULL;
        if (input) input->refs++;
        inputs_of(n)[i] = input;
    }
    for (int i = 0; i < c->saved_count; i++) {
        value v = {0};
        if (c->saved[i].slot == result.slot)
            v = (value){held(value_of(handle)).tensor, n};
        else if (c->saved[i].slot)
            v = held(value_of(c->saved[i]));
        saved_of(n)[i] = (saved_value){v, v.tensor ? v.tensor->storage->version : 0};
    }
    if (c->state_size) memcpy(state_of(n), c->state, c->state_size);
    return slot_of(handle)->value.node = n;
}

gt_tensor gt__record(gt_context *ctx, gt_tensor result, const gt_closure *closure) {
    const char *outer = ctx->scope->op;
    if (!ok(ctx) || (!outer && !passes_anomaly_mode(ctx, result, NULL))) return abandon(ctx, result);
    if (!records(ctx, closure->inputs, closure->input_count) || !is_real(tensor_of(result)->dtype)) return result;
    node *n = attach(ctx, result, result, closure, 0);
    if (!n) return abandon(ctx, result);
    n->name = outer ? outer : ctx->op;
    return result;
}

static bool check_closure(gt_context *ctx, const gt_closure *c) {
    if (c->state_size > MAX_STATE)
        return REJECT(ctx, GT_ERROR_ARGUMENT, "a state of %zu bytes is past the limit of 2^30", c->state_size);
    return gt__check_pointer(ctx, c->backward, "the closure's backward") &&
           gt__check_pointer(ctx, c->state || !c->state_size, "the closure's state") &&
           gt__check_each(ctx, c->inputs, c->input_count, true, "the closure's inputs") &&
           gt__check_each(ctx, c->saved, c->saved_count, true, "the closure's saved tensors");
}

static gt_tensor record_users_op(gt_context *ctx, gt_tensor result, const gt_closure *c) {
    const char *name = c->name ? c->name : "an unnamed op";
    if (!ok(ctx) || !check_closure(ctx, c) || !gt__check_real(ctx, tensor_of(result)->dtype) ||
        !passes_anomaly_mode(ctx, result, name))
        return failed(ctx);
    const gt_tensor handle = alias(ctx, tensor_of(result));
    if (!ok(ctx) || !records(ctx, c->inputs, c->input_count)) return handle;
    /* A result that is also an input is saved as the input, with that history. */
    gt_tensor own = result;
    for (int i = 0; i < c->input_count; i++)
        if (c->inputs[i].slot == result.slot) own = handle;
    const size_t name_size = strlen(name) + 1;
    node *n = attach(ctx, handle, own, c, name_size);
    if (!n) return abandon(ctx, handle);
    n->name = memcpy((char *)state_of(n) + c->state_size, name, name_size);
    n->higher_order = c->higher_order;
    n->release = c->release;
    return handle;
}

gt_tensor gt_record(gt_tensor result, const gt_closure *closure) {
    gt_context *ctx =
        enter_with_list(__func__, result, closure ? closure->inputs : NULL, closure ? closure->input_count : 0);
    if (!gt__check_pointer(ctx, closure, "the closure")) return failed(ctx);
    const gt_tensor handle = record_users_op(ctx, result, closure);
    const bool recorded = is_live(handle) && value_of(handle).node;
    if (!recorded) gt__run_hook(ctx, closure->release, (void *)closure->state);
    return handle;
}
