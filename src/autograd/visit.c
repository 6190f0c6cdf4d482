/* The order of a walk: newest node first, so that a gradient is complete when its node's turn comes. */
#include "autograd/walk.h"

ALWAYS_INLINE visit *meld(visit *a, visit *b) {
    if (!a || !b) return a ? a : b;
    visit *top = a->node->place > b->node->place ? a : b, *under = top == a ? b : a;
    under->next = top->child;
    top->child = under;
    return top;
}

void gt__push(walk *w, visit *v) {
    v->child = NULL;
    w->heap = meld(w->heap, v);
}

/* Melds the top's children in pairs, then the pairs from the last to the first. */
visit *gt__pop(walk *w) {
    visit *top = w->heap, *pairs = NULL;
    for (visit *a = top->child; a;) {
        visit *b = a->next, *rest = b ? b->next : NULL, *pair = meld(a, b);
        pair->next = pairs;
        pairs = pair;
        a = rest;
    }
    for (w->heap = NULL; pairs;) {
        visit *rest = pairs->next;
        w->heap = meld(w->heap, pairs);
        pairs = rest;
    }
    return top;
}

visit *gt__reach(walk *w, node *n) {
    visit *v = take(w->ctx, sizeof *v);
    if (!v) return NULL;
    *v = (visit){.node = n, .walk = w, .outer = n->visit};
    n->visit = v;
    n->refs++;
    w->heap = meld(w->heap, v);
    /* A long tape has left the nearer caches, and this node's turn will come soon. */
    for (int i = 0; i < n->input_count; i++)
        __builtin_prefetch(inputs_of(n)[i], 1);
    for (int i = 0; i < n->saved_count; i++)
        __builtin_prefetch(saved_of(n)[i].value.tensor, 1);
    return v;
}

void gt__drop_pieces(gt_context *ctx, visit *v) {
    while (v->pieces) {
        piece *first = v->pieces;
        v->pieces = first->next;
        gt__drop(ctx, &first->grad);
        pool_give(&ctx->pool, first, sizeof *first);
    }
    v->piece_count = v->piece_elements = 0;
}

void gt__end_visit(walk *w, visit *v) {
    node *n = v->node;
    n->visit = v->outer;
    if (v->grad.tensor) gt__drop(w->ctx, &v->grad);
    if (v->pieces) gt__drop_pieces(w->ctx, v);
    pool_give(&w->ctx->pool, v, sizeof *v);
    drop_node(w->ctx, n);
}

void gt__end_walk(walk *w) {
    while (w->heap)
        gt__end_visit(w, gt__pop(w));
    while (w->finished) {
        visit *first = w->finished;
        w->finished = first->next;
        gt__end_visit(w, first);
    }
}

void gt__explore(walk *w, node *root, uint64_t oldest) {
    gt__reach(w, root);
    while (w->heap && ok(w->ctx)) {
        visit *v = gt__pop(w);
        keep_finished(w, v);
        for (int i = 0; i < v->node->input_count; i++) {
            node *input = inputs_of(v->node)[i];
            if (input && input->place >= oldest && !visit_of(w, input)) gt__reach(w, input);
        }
    }
}

node *gt__root(gt_context *ctx, gt_tensor output) {
    node *root = history_of(output);
    if (!root)
        gt__report(ctx, GT_ERROR_GRAPH,
                   "the output has no history: no input of it requires a gradient, recording was off, or it is a "
                   "gradient taken without GT_CREATE_GRAPH");
    return root;
}
