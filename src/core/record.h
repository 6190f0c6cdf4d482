/* Recording an op on the tape. */
#ifndef GT_CORE_RECORD_H
#define GT_CORE_RECORD_H

#include "core/call.h"
#include "core/make.h"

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

/* The part of that which users' ops share. It leaves `state_size` bytes of state unwritten, and saves `result` wherever
 * the record saves `stand_in`. NULL on failure. */
node *gt__attach_node(gt_context *ctx, gt_tensor result, gt_tensor stand_in, const op_record *record);

/* Whether a checkpointed function that is running may use this node, which may be NULL. */
bool gt__check_fence(gt_context *ctx, const node *n);

#endif
