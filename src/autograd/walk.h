/* A walk over the tape. It takes the nodes that it has reached from the highest number down, so a node's turn comes
 * after that of every node that uses it. Nodes that it does not reach cost nothing, and nothing recurses. */
#ifndef GT_AUTOGRAD_WALK_H
#define GT_AUTOGRAD_WALK_H

#include "core/handle.h"

/* A gradient that waits in a walk. It may share its storage with a tensor that a user's closure can write to. */
typedef struct {
    value value;      /* referenced */
    uint64_t version; /* of its storage, when it came */
} waiting_gradient;

/* A slice's gradient, which waits to be joined with the others of the same tensor. */
typedef struct piece {
    waiting_gradient grad;
    slice part;
    struct piece *next;
} piece;

/* The gradient of some rows of a leaf. */
typedef struct lookup {
    value rows; /* referenced; an I64 vector that nothing else can see */
    waiting_gradient grad;
    struct lookup *next;
} lookup;

typedef struct walk walk;

/* What a walk knows of one node. */
typedef struct visit {
    node *node; /* referenced */
    const walk *walk;
    struct visit *outer;        /* the node's visit in a walk around this one */
    struct visit *child, *next; /* in the heap; `next` also links the finished ones */
    waiting_gradient grad;      /* the sum so far; may be empty */
    piece *pieces;              /* owned; not yet in `grad` */
    lookup *lookups;            /* likewise, the last one first */
    int64_t piece_elements, listed_rows;
    int piece_count;
    bool is_target; /* its gradient is asked for */
} visit;

/* It owns its visits, each of which is in the heap or in the list. */
struct walk {
    gt_context *ctx;
    visit *heap;     /* a pairing heap, with the highest number on top */
    visit *finished; /* taken from the heap, and still needed */
};

/* NULL if the walk has not reached n, which may be NULL too. */
ALWAYS_INLINE visit *visit_of(const walk *w, const node *n) {
    return n && n->visit && n->visit->walk == w ? n->visit : NULL;
}

/* Starts a node's visit, and puts it on the heap; NULL on failure. */
visit *gt__reach(walk *w, node *n);

void gt__push(walk *w, visit *v);

/* Takes the highest node from a heap that is not empty. */
visit *gt__pop(walk *w);

static inline void keep_finished(walk *w, visit *v) {
    v->next = w->finished;
    w->finished = v;
}

/* Takes the first of a list that is not empty. */
static inline visit *take_finished(walk *w) {
    visit *first = w->finished;
    w->finished = first->next;
    return first;
}

void gt__drop_pieces(gt_context *ctx, visit *v);
void gt__drop_lookups(gt_context *ctx, visit *v);

/* Ends a visit that is in neither the heap nor the list. */
void gt__end_visit(walk *w, visit *v);

/* Ends all visits. */
void gt__end_walk(walk *w);

/* Lists as finished, lowest first, `root` and the nodes between it and any of `targets`, which are live handles with a
 * history. With no targets, it lists all that the root depends on. */
void gt__explore(walk *w, node *root, const gt_tensor *targets, int count);

/* The node of a live handle; NULL, and a report, if it has none. */
node *gt__root(gt_context *ctx, gt_tensor output);

#endif
