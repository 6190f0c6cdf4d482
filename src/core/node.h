/* The tape. There is no list of nodes: each gets a number when it is recorded and points to its inputs' nodes, which
 * have lower numbers. Nodes are reference-counted, so a graph ends with the last handle that leads to it. */
#ifndef GT_CORE_NODE_H
#define GT_CORE_NODE_H

#include "core/op.h"
#include "core/view.h"

#include <gradtape/autograd.h>

typedef struct node node;

/* A tensor with its history. The node stands beside the view, and not in it, so that a node can save its own result
 * without a cycle. A value that is stored holds a reference to both. */
typedef struct {
    view *view; /* NULL: no value */
    node *node; /* NULL for leaves and constants */
} value;

typedef struct {
    value value;      /* where it is the node's own result, it holds no reference to the node */
    uint64_t version; /* of its storage, when it was saved */
} saved_value;

/* From gt_add_grad_hook; in a block of its own. */
typedef struct gradient_hook {
    hook release;
    gt_grad_hook function;
    struct gradient_hook *next;
} gradient_hook;

/* In the same block follow its inputs, its saved values, its result's shape and its op's state. */
struct node {
    int32_t refs; /* from values, later nodes and visits */
    size_class bin;
    uint8_t rank;      /* of its result */
    uint8_t dtype : 2; /* likewise. Windows packs only bit-fields whose types have one size */
    bool consumed : 1; /* a backward pass has dropped its saved values */
    bool frozen : 1;   /* a leaf that is frozen or has ended */
    uint64_t number;
    uint64_t leaves; /* has the bit of each leaf that it depends on; leaves share bits once there are many */
    union {
        struct visit *visit; /* of the innermost walk that has reached it */
        node *next_dying;
    };
    const op_definition *op;
    const char *name;     /* of the public function that recorded it */
    gradient_hook *hooks; /* owned */
    int32_t input_count, saved_count;
};

typedef struct {
    value grad; /* contiguous */
    /* Usually empty. Otherwise the gradient is 0 but in these rows, an I64 vector, and `grad` has one row for each.
     * Where a row is listed again, its later entries hold zeros. */
    value rows;
    bool placeholder;   /* `grad` is zeros that gt_grad handed out, which count as a gradient once written to */
    int listed_at;      /* where gt__check_distinct last saw it */
    uint64_t first_use; /* no living node with a lower number has this leaf as an input */
    view *view;         /* that is the leaf; not referenced, and NULL once it has ended */
    struct watched_node *watcher; /* the observer's, if any */
} leaf_state;

/* ---- The parts of a node */

/* Each is referenced. An input that needs no gradient is NULL. */
ALWAYS_INLINE node **inputs_of(const node *n) { return (node **)(n + 1); }

ALWAYS_INLINE size_t saved_offset(size_t inputs) {
    const size_t alignment = _Alignof(saved_value); /* on a 32-bit machine it may be more than a pointer's */
    return (sizeof(node) + inputs * sizeof(node *) + alignment - 1) / alignment * alignment;
}

ALWAYS_INLINE saved_value *saved_of(const node *n) {
    return (saved_value *)((char *)n + saved_offset((size_t)n->input_count));
}

ALWAYS_INLINE int64_t *shape_of(const node *n) { return (int64_t *)(saved_of(n) + n->saved_count); }

ALWAYS_INLINE size_t state_offset(size_t inputs, size_t saved, size_t rank) {
    const size_t end = saved_offset(inputs) + saved * sizeof(saved_value) + rank * sizeof(int64_t);
    return (end + _Alignof(max_align_t) - 1) / _Alignof(max_align_t) * _Alignof(max_align_t);
}

ALWAYS_INLINE void *state_of(const node *n) {
    return (char *)n + state_offset((size_t)n->input_count, (size_t)n->saved_count, n->rank);
}

ALWAYS_INLINE bool has_trait(const node *n, op_trait trait) { return (n->op->traits & trait) != 0; }

/* The next node on the tape, with one reference. The caller fills in its inputs, saved values and state. NULL, and a
 * report, without memory. */
ALWAYS_INLINE node *new_node(gt_context *ctx, const op_definition *op, const tensor *result, int inputs, int saved,
                             int64_t state_size) {
    const int64_t size = (int64_t)state_offset((size_t)inputs, (size_t)saved, (size_t)result->rank) + state_size;
    node *n = take_block(ctx, size);
    if (!n) return NULL;
    INVARIANT(is_real(result->dtype));
    *n = (node){
        .refs = 1,
        .bin = class_of(size),
        .rank = (uint8_t)result->rank,
        .dtype = result->dtype == GT_F64 ? GT_F64 : GT_F32,
        .number = ++ctx->tape.last_number,
        .op = op,
        .name = op->name,
        .input_count = inputs,
        .saved_count = saved,
    };
    int64_t *shape = shape_of(n);
    for (int axis = 0; axis < result->rank; axis++) {
        shape[axis] = result->shape[axis];
    }
    return n;
}

/* ---- References */

void gt__free_node(gt_context *ctx, node *n);

ALWAYS_INLINE void drop_node(gt_context *ctx, node *n) {
    if (!n) return;
    INVARIANT(n->refs > 0);
    if (--n->refs == 0) gt__free_node(ctx, n);
}

/* v, with one more reference to each of its parts. */
ALWAYS_INLINE value held(value v) {
    INVARIANT(v.view->refs > 0 && (!v.node || v.node->refs > 0));
    v.view->refs++;
    if (v.node) v.node->refs++;
    return v;
}

/* Drops what *v holds, if anything, and leaves it empty. */
void gt__drop_value(gt_context *ctx, value *v);

/* Queues the release of each hook on the node's gradient. */
void gt__drop_gradient_hooks(gt_context *ctx, node *n);

/* ---- Leaves */

/* Makes v a leaf; NULL on failure. */
node *gt__new_leaf(gt_context *ctx, view *v);

void gt__set_frozen(gt_context *ctx, node *leaf, bool frozen);

/* For when the leaf's last handle ends. */
void gt__end_leaf(gt_context *ctx, view *v);

static inline leaf_state *leaf_state_of(const node *leaf) {
    INVARIANT(has_trait(leaf, OP_IS_LEAF));
    return state_of(leaf);
}

/* The leaf's gradient, or NULL. It is only some rows of it if leaf->rows says so; see gt__make_gradient_whole. */
static inline view *gradient_of(const leaf_state *leaf) {
    view *grad = leaf->grad.view;
    const bool untouched_zeros = grad && leaf->placeholder && grad->tensor.storage->version == 0;
    return untouched_zeros ? NULL : grad;
}

/* Takes over the references of `grad`, which may be empty. */
static inline void replace_gradient(gt_context *ctx, leaf_state *leaf, value grad) {
    INVARIANT(!grad.view || grad.view->tensor.contiguous);
    if (leaf->view) note_node(ctx, leaf->view->leaf, GRADIENT_IS_REPLACED);
    if (leaf->grad.view) gt__drop_value(ctx, &leaf->grad);
    if (leaf->rows.view) gt__drop_value(ctx, &leaf->rows);
    leaf->grad = grad;
    leaf->placeholder = false;
}

/* The node that takes a value's gradient, if any. */
ALWAYS_INLINE node *history_of_value(value v) {
    if (v.node) return v.node;
    node *leaf = v.view->leaf;
    return leaf && !leaf->frozen ? leaf : NULL;
}

#endif
