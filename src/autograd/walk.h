/* A walk over the tape. It takes the nodes that it has reached from the highest number down, so a node's turn comes
 * after that of every node that uses it. Nodes that it does not reach cost nothing, and nothing recurses. */
#ifndef GT_AUTOGRAD_WALK_H
#define GT_AUTOGRAD_WALK_H

#include "core/handle.h"

typedef struct walk walk;

/* What a walk knows of a node that it has reached. Few have one at a time: it usually ends with the node's turn. */
typedef struct visit {
    node *node;
    uint64_t number; /* the node's */
    const walk *walk;
    struct visit *outer;        /* the node's visit in a walk around this one */
    struct visit *child, *next; /* in the heap; `next` also links the finished ones */
    gradient grad;              /* so far */
    double grad_number;         /* in its place, if has_number; see scalars.h */
    bool has_number;
    bool is_target; /* its gradient is asked for */
} visit;

/* It owns its visits, each of which is in the heap or in the list. Its user keeps its root alive. */
struct walk {
    gt_context *ctx;
    visit *heap;     /* a pairing heap, with the highest number on top */
    visit *finished; /* taken from the heap, and still needed */
};

/* NULL if the walk has not reached n. */
ALWAYS_INLINE visit *visit_of(const walk *w, const node *n) {
    return n->visit && n->visit->walk == w ? n->visit : NULL;
}

ALWAYS_INLINE visit *meld(visit *a, visit *b) {
    visit *top = a->number > b->number ? a : b;
    visit *under = top == a ? b : a;
    under->next = top->child;
    top->child = under;
    return top;
}

ALWAYS_INLINE void push_visit(walk *w, visit *v) {
    v->child = NULL;
    v->next = NULL;
    w->heap = w->heap ? meld(w->heap, v) : v;
}

/* The heap that two or more siblings make. */
visit *gt__meld_siblings(visit *first);

/* Takes the highest node from a heap that is not empty. */
ALWAYS_INLINE visit *pop_visit(walk *w) {
    visit *top = w->heap;
    w->heap = top->child && top->child->next ? gt__meld_siblings(top->child) : top->child;
    return top;
}

/* The node's visit, which starts and goes on the heap if the walk has not reached it yet. NULL on failure. */
ALWAYS_INLINE visit *reach(walk *w, node *n) {
    visit *v = visit_of(w, n);
    if (v) return v;
    v = take_block(w->ctx, sizeof *v);
    if (UNLIKELY(!v)) return NULL;
    v->node = n; /* field by field, as clearing the whole first would show in the time of scalar code */
    v->number = n->number;
    v->walk = w;
    v->outer = n->visit;
    v->grad = (gradient){0};
    v->has_number = false;
    v->is_target = false;
    n->visit = v;
    push_visit(w, v);
    return v;
}

/* Ends a visit that is in neither the heap nor the list. */
ALWAYS_INLINE void end_visit(walk *w, visit *v) {
    INVARIANT(v->node->visit == v); /* a walk inside another one ends first */
    v->node->visit = v->outer;
    if (has_terms(&v->grad)) gt__drop_gradient(w->ctx, &v->grad);
    give_block(w->ctx, v, class_of(sizeof *v));
}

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

/* Ends all visits. */
void gt__end_walk(walk *w);

/* Lists as finished, lowest first, `root` and the nodes between it and any of `targets`, which are live handles with a
 * history. With no targets, it lists all that the root depends on. */
void gt__explore(walk *w, node *root, const gt_tensor *targets, int count);

/* The bits of the leaves that these targets are, or depend on. */
uint64_t gt__leaves_of(const gt_tensor *targets, int count);

/* Whether a node leads to one of these targets exactly if it has one of those bits, so that there is no need to
 * explore. They must be leaves, and share their bits with no other leaf. */
bool gt__do_bits_suffice(gt_context *ctx, const gt_tensor *targets, int count);

/* The node of a live handle; NULL, and a report, if it has none. */
node *gt__root(gt_context *ctx, gt_tensor output);

#endif
