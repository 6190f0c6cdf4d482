/* The tape: nodes that point to their inputs' nodes, and are numbered in the order of their recording. */
#ifndef GT_CORE_TAPE_H
#define GT_CORE_TAPE_H

#include "core/call.h"
#include "core/tensor.h"

typedef struct {
    value grad;
    bool placeholder; /* zeros that gt_grad handed out; they become a gradient when written to */
} leaf_state;

/* Where a narrow's result, or a piece of a join, lies in the whole. */
typedef struct {
    int64_t start, length;
    int axis;
    bool squeezed; /* the piece lacks that axis */
} slice_state;

/* An input that needs no gradient is NULL. */
ALWAYS_INLINE node **inputs_of(const node *n) { return (node **)(n + 1); }
ALWAYS_INLINE saved_value *saved_of(const node *n) { return (saved_value *)(inputs_of(n) + n->input_count); }
ALWAYS_INLINE int64_t *shape_of(const node *n) { return (int64_t *)(saved_of(n) + n->saved_count); }

ALWAYS_INLINE size_t state_offset(size_t inputs, size_t saved, size_t rank) {
    const size_t end = sizeof(node) + inputs * sizeof(node *) + saved * sizeof(saved_value) + rank * sizeof(int64_t);
    return (end + _Alignof(max_align_t) - 1) & ~(_Alignof(max_align_t) - 1);
}

ALWAYS_INLINE void *state_of(const node *n) {
    return (char *)n + state_offset((size_t)n->input_count, (size_t)n->saved_count, n->rank);
}

/* The node that takes a live handle's gradient, if any. */
ALWAYS_INLINE node *history_of(gt_tensor t) {
    const value v = value_of(t);
    return v.node ? v.node : v.tensor->leaf && v.tensor->leaf->kind == NODE_LEAF ? v.tensor->leaf : NULL;
}

/* For a live handle or GT_NONE. */
ALWAYS_INLINE bool is_tracked(gt_tensor t) { return t.slot && history_of(t); }

/* `saved` if `input` needs a gradient: a closure keeps only what it will read. */
ALWAYS_INLINE gt_tensor if_tracked(gt_tensor input, gt_tensor saved) { return is_tracked(input) ? saved : GT_NONE; }

/* Whether an op on these inputs would be recorded. */
ALWAYS_INLINE bool records(const gt_context *ctx, const gt_tensor *inputs, int64_t count) {
    for (int64_t i = 0; ctx->scope->recording && i < count; i++)
        if (is_tracked(inputs[i])) return true;
    return false;
}

/* Ends a built-in op: gives its new `result` the closure as its history, where one is due. If an error stands, or
 * arises here, it ends the result and fails. The closure is of higher order, and a NULL name is the function's. */
gt_tensor gt__record(gt_context *ctx, gt_tensor result, const gt_closure *closure);

/* For the fields of a gt_closure. */
#define INPUTS(...) .inputs = LIST(__VA_ARGS__)
#define SAVED(...) .saved = LIST(__VA_ARGS__)
#define STATE(object) .state = &(object), .state_size = sizeof(object)

/* False where gt__record would return `result` as it is, so that a quick op can skip building its closure. */
ALWAYS_INLINE bool needs_record(const gt_context *ctx, const gt_tensor *inputs, int count) {
    return ctx->status != GT_OK || ctx->anomaly_mode || records(ctx, inputs, count);
}

/* Whether a checkpoint that is running lets its function use this node. */
bool gt__check_fence(gt_context *ctx, const node *n);

/* Makes t a leaf; NULL on failure. */
node *gt__new_leaf(gt_context *ctx, tensor *t);

/* The state of the leaf that a live handle names, frozen or not; reports if it is none. */
leaf_state *gt__leaf(gt_context *ctx, gt_tensor t);

/* Whether no two of these live handles name one leaf. */
bool gt__check_distinct(gt_context *ctx, const gt_tensor *params, int count);

/* The leaf's gradient, or NULL. */
static inline tensor *gradient_of(const leaf_state *leaf) {
    tensor *grad = leaf->grad.tensor;
    return grad && (!leaf->placeholder || grad->storage->version) ? grad : NULL;
}

/* Takes over the references of `grad`, which may be empty. */
static inline void replace_gradient(gt_context *ctx, leaf_state *leaf, value grad) {
    value old = leaf->grad;
    *leaf = (leaf_state){grad, false};
    if (old.tensor) gt__drop(ctx, &old);
}

#endif
