#include "core/record.h"

#include <string.h>

bool gt__check_fence(gt_context *ctx, const node *n) {
    if (!n || n->number > ctx->tape.fence) return true;
    return REJECT(ctx, GT_ERROR_GRAPH,
                  "a checkpointed function uses a tensor of shape %s that requires a gradient but is not one of its "
                  "inputs",
                  gt__shape_text(n->rank, shape_of(n)).text);
}

ALWAYS_INLINE node *history_or_null(gt_tensor t) { return t.slot ? history_of(t) : NULL; }

ALWAYS_INLINE void link_input(node *n, int i, node *input) {
    inputs_of(n)[i] = input;
    if (!input) return;
    INVARIANT(input->number < n->number);
    const bool was_unused_leaf = input->refs == 1 && has_trait(input, OP_IS_LEAF);
    if (was_unused_leaf) leaf_state_of(input)->first_use = n->number;
    input->refs++;
    n->leaves |= input->leaves;
}

ALWAYS_INLINE saved_value save(value v) { return (saved_value){.value = v, .version = v.view->storage->version}; }

ALWAYS_INLINE node *attach(gt_context *ctx, gt_tensor result, gt_tensor stand_in, const op_record *r) {
    /* The result is new: no other handle would be left without its history, and it is no leaf. */
    INVARIANT(!value_of(result).node && view_of(result)->handles == 1 && !view_of(result)->leaf);
    INVARIANT(r->op->closure || (r->op->traits & (OP_PASSES_GRADIENT | OP_IS_SLICE)));
    INVARIANT(!r->op->add_gradient || r->input_count == 1);
    for (int i = 0; UNLIKELY(ctx->tape.fence) && i < r->input_count; i++) {
        if (!gt__check_fence(ctx, history_or_null(r->inputs[i]))) return NULL;
    }
    node *n = new_node(ctx, r->op, tensor_of(result), r->input_count, r->saved_count, (int64_t)r->state_size);
    if (!n) return NULL;
    for (int i = 0; i < r->input_count; i++) {
        link_input(n, i, history_or_null(r->inputs[i]));
    }
    saved_value *saved = saved_of(n);
    for (int i = 0; i < r->saved_count; i++) {
        if (r->saved[i].slot == stand_in.slot) {
            view_of(result)->refs++;
            saved[i] = save((value){.view = view_of(result), .node = n});
        } else if (r->saved[i].slot) {
            saved[i] = save(held(value_of(r->saved[i])));
        } else {
            saved[i] = (saved_value){0};
        }
    }
    INVARIANT(n->refs == 1); /* the result's handle: a saved result holds none */
    slot_of(result)->value.node = n;
    return n;
}

node *gt__attach_node(gt_context *ctx, gt_tensor result, gt_tensor stand_in, const op_record *record) {
    return attach(ctx, result, stand_in, record);
}

gt_tensor gt__record(gt_context *ctx, gt_tensor result, const op_record *record) {
    if (!ok(ctx)) return failed(ctx);
    if (!records(ctx, record->inputs, record->input_count) || !is_real(tensor_of(result)->dtype)) return result;
    node *n = attach(ctx, result, result, record);
    if (!n) return failed(ctx);
    if (record->state_size > 0) memcpy(state_of(n), record->state, record->state_size);
    /* Users know a node by the function that they called. In a closure that would be gt_backward for all of them. */
    if (!ctx->closure_of) n->name = ctx->function;
    return result;
}
