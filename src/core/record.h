/* Recording an op on the tape. */
#ifndef GT_CORE_RECORD_H
#define GT_CORE_RECORD_H

#include "core/call.h"
#include "core/make.h"
#include "tape/saved.h"

#include <string.h>

/* One use of an op. Its handles are live or GT_NONE. */
typedef struct {
    const op_definition *op;
    const gt_tensor *inputs;
    int input_count;
    const gt_tensor *saved; /* what the closure reads; may include the result */
    int saved_count;
    const void *state; /* plain data, which is copied */
    size_t state_size;
} op_record;

/* For the fields of an op_record. */
#define INPUTS(...) .inputs = LIST(__VA_ARGS__)
#define SAVED(...) .saved = LIST(__VA_ARGS__)
#define STATE(object) .state = &(object), .state_size = sizeof(object)

/* `saved` if `input` needs a gradient, else GT_NONE: a node keeps only what its closure will read. */
ALWAYS_INLINE gt_tensor if_tracked(gt_tensor input, gt_tensor saved) { return is_tracked(input) ? saved : GT_NONE; }

/* Whether an op on these inputs is recorded. A quick op asks before it builds its op_record. */
ALWAYS_INLINE bool records(const gt_context *ctx, const gt_tensor *inputs, int64_t count) {
    if (!ok(ctx) || !is_recording(ctx)) return false;
    for (int64_t i = 0; i < count; i++) {
        if (is_tracked(inputs[i])) return true;
    }
    return false;
}

/* Gives a new tensor this op as its history, if one is due, and returns it. Integers get none. */
gt_tensor gt__record(gt_context *ctx, gt_tensor result, const op_record *record);

/* Records a new tensor as a function of x whose derivatives are all zero. It hands x no gradient, not even zeros. */
gt_tensor gt__record_constant(gt_context *ctx, gt_tensor result, gt_tensor x);

/* Whether a checkpointed function that is running may use this node, which may be NULL. */
bool gt__check_fence(gt_context *ctx, const node *n);

/* ---- The body of gt__record. Elementwise ops inline it, so that its loops unroll. */

ALWAYS_INLINE node *history_or_null(gt_tensor t) { return t.slot ? history_of(t) : NULL; }

/* The part of recording that users' ops share. It leaves the state unwritten, and saves `result` wherever the record
 * saves `stand_in`. NULL on failure. */
ALWAYS_INLINE node *attach_node(gt_context *ctx, gt_tensor result, gt_tensor stand_in, const op_record *r,
                                bool is_apart) {
    /* The result is new: no other handle would be left without its history, and it is no leaf. */
    INVARIANT(!value_of(result).node && view_of(result)->handles == 1 && !view_of(result)->leaf);
    INVARIANT(!r->op->takes_part || r->input_count == 1);
    for (int i = 0; UNLIKELY(ctx->tape.fence) && i < r->input_count; i++) {
        if (!gt__check_fence(ctx, history_or_null(r->inputs[i]))) return NULL;
    }
    const node_room room = {
        .inputs = r->input_count, .saved = r->saved_count, .state_size = (int64_t)r->state_size, .is_apart = is_apart};
    node *n = new_node(ctx, r->op, tensor_of(result), room);
    if (!n) return NULL;
    for (int i = 0; i < r->input_count; i++) {
        link_input(n, i, history_or_null(r->inputs[i]));
    }
    for (int i = 0; i < r->saved_count; i++) {
        if (r->saved[i].slot == stand_in.slot) {
            save(n, i, (value){.view = view_of(result), .node = n});
        } else {
            save(n, i, r->saved[i].slot ? value_of(r->saved[i]) : (value){0});
        }
    }
    slot_of(result)->value.node = n;
    return n;
}

/* For a real result, where `records` holds. */
ALWAYS_INLINE gt_tensor record_due(gt_context *ctx, gt_tensor result, const op_record *record) {
    node *n = attach_node(ctx, result, result, record, false);
    if (!n) return failed(ctx);
    if (record->state_size > 0) memcpy(state_of(n), record->state, record->state_size);
    /* Users know a node by the function that they called. In a closure that would be gt_backward for all of them. */
    if (!ctx->closure_of) n->name = ctx->function;
    return result;
}

#endif
