/* The state of one pass over the tape: the nodes that it has reached, and their gradients so far. */
#ifndef GT_AUTOGRAD_WALK_H
#define GT_AUTOGRAD_WALK_H

#include "ops/op.h"

/* A narrow's gradient, waiting to join its input's. */
typedef struct piece {
    value grad;
    uint64_t version;
    slice_state place;
    struct piece *next;
} piece;

typedef struct walk walk;

typedef struct visit {
    node *node; /* referenced */
    const walk *walk;
    struct visit *outer;        /* the node's visit in a walk around this one */
    struct visit *child, *next; /* in the heap; `next` also links lists */
    value grad;
    uint64_t version; /* of its storage, when it came */
    piece *pieces;
    int64_t piece_count, piece_elements;
    bool target; /* its gradient is asked for */
} visit;

struct walk {
    gt_context *ctx;
    visit *heap;     /* a pairing heap, with the newest node on top */
    visit *finished; /* those that were taken from it and are still needed */
};

/* ---- visit.c */

ALWAYS_INLINE visit *visit_of(const walk *w, const node *n) {
    return n && n->visit && n->visit->walk == w ? n->visit : NULL;
}

/* Starts a node's visit, and puts it on the heap; NULL on failure. */
visit *gt__reach(walk *w, node *n);

void gt__push(walk *w, visit *v);

/* Takes the newest node from a heap that is not empty. */
visit *gt__pop(walk *w);

static inline void keep_finished(walk *w, visit *v) {
    v->next = w->finished;
    w->finished = v;
}

/* Ends a visit that is in neither the heap nor the list. */
void gt__end_visit(walk *w, visit *v);
void gt__drop_pieces(gt_context *ctx, visit *v);

/* Ends all visits. */
void gt__end_walk(walk *w);

/* Lists as finished, oldest first, `root` and the nodes from place `oldest` on that it depends on. */
void gt__explore(walk *w, node *root, uint64_t oldest);

/* The node of a live handle; reports if it has none. */
node *gt__root(gt_context *ctx, gt_tensor output);

/* ---- accumulate.c. These make temporary handles in the innermost scope. */

/* Gives the visit a gradient, and takes over its references. */
ALWAYS_INLINE void set_gradient(visit *v, value grad) {
    v->grad = grad;
    v->version = grad.tensor->storage->version;
}

/* A gradient that waits may share its storage with a tensor that a closure can write to. */
ALWAYS_INLINE bool check_unwritten(gt_context *ctx, value grad, uint64_t version) {
    return grad.tensor->storage->version == version ||
           REJECT(ctx, GT_ERROR_GRAPH, "a gradient of shape %s was written to while the pass still needed it",
                  SHAPE(grad.tensor));
}

/* Adds a gradient of the node's shape to the visit's, if that takes no new tensor. */
ALWAYS_INLINE bool accumulates_in_place(gt_context *ctx, visit *v, value grad) {
    const bool recording = ctx->scope->recording;
    if (!v->grad.tensor)
        set_gradient(v, held((value){grad.tensor, recording ? grad.node : NULL}));
    else if (!recording && is_unshared(v->grad.tensor))
        gt__add_into(ctx, v->grad.tensor, grad.tensor);
    else
        return false;
    return true;
}

/* Adds a live handle's values to the visit's gradient. It has the node's shape, or one that this broadcasts to. */
void gt__accumulate(gt_context *ctx, visit *v, gt_tensor grad);

/* Adds the gradient of a slice of the node's result. */
void gt__accumulate_piece(gt_context *ctx, visit *v, value grad, const slice_state *place);

/* Adds any waiting pieces, which completes the gradient. */
void gt__join_pieces(gt_context *ctx, visit *v);

/* Makes the visit's gradient contiguous and the only user of its storage. */
void gt__unshare(gt_context *ctx, visit *v);

/* ---- backward.c */

/* gt_gradients within a function that has begun. A seed that it makes and the gradients go to the innermost scope.
 * An output without a history is a constant, which depends on no input. */
void gt__gradients(gt_context *ctx, gt_tensor output, gt_tensor seed, const gt_tensor *inputs, int count,
                   gt_tensor *grads, unsigned flags);

/* Replaces each of `tensors` that is not GT_NONE by its gradient, or by zeros if it is unused. */
void gt__some_gradients(gt_context *ctx, gt_tensor output, gt_tensor seed, gt_tensor *tensors, int count,
                        unsigned flags);

#endif
