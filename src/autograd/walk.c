#include "autograd/walk.h"

/* ---- The heap */

ALWAYS_INLINE visit *meld(visit *a, visit *b) {
    if (!a) return b;
    if (!b) return a;
    const bool a_is_top = a->node->number > b->node->number;
    visit *top = a_is_top ? a : b;
    visit *under = a_is_top ? b : a;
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
    visit *top = w->heap;
    visit *pairs = NULL;
    for (visit *first = top->child; first;) {
        visit *second = first->next;
        visit *rest = second ? second->next : NULL;
        visit *pair = meld(first, second);
        pair->next = pairs;
        pairs = pair;
        first = rest;
    }
    w->heap = NULL;
    while (pairs) {
        visit *rest = pairs->next;
        w->heap = meld(w->heap, pairs);
        pairs = rest;
    }
    return top;
}

/* ---- Visits */

visit *gt__reach(walk *w, node *n) {
    INVARIANT(!visit_of(w, n));
    visit *v = take_block(w->ctx, sizeof *v);
    if (!v) return NULL;
    *v = (visit){.node = n, .walk = w, .outer = n->visit};
    n->visit = v;
    n->refs++;
    w->heap = meld(w->heap, v);
    /* A long tape has left the nearer caches, and this node's turn will come soon. */
    for (int i = 0; i < n->input_count; i++) {
        __builtin_prefetch(inputs_of(n)[i], 1);
    }
    for (int i = 0; i < n->saved_count; i++) {
        __builtin_prefetch(saved_of(n)[i].value.view, 1);
    }
    return v;
}

void gt__drop_pieces(gt_context *ctx, visit *v) {
    while (v->pieces) {
        piece *first = v->pieces;
        v->pieces = first->next;
        gt__drop_value(ctx, &first->grad.value);
        give_block(ctx, first, class_of(sizeof *first));
    }
    v->piece_count = 0;
    v->piece_elements = 0;
}

void gt__drop_lookups(gt_context *ctx, visit *v) {
    while (v->lookups) {
        lookup *first = v->lookups;
        v->lookups = first->next;
        gt__drop_value(ctx, &first->rows);
        gt__drop_value(ctx, &first->grad.value);
        give_block(ctx, first, class_of(sizeof *first));
    }
    v->listed_rows = 0;
}

void gt__end_visit(walk *w, visit *v) {
    node *n = v->node;
    INVARIANT(n->visit == v); /* a walk inside another one ends first */
    n->visit = v->outer;
    if (v->grad.value.view) gt__drop_value(w->ctx, &v->grad.value);
    if (v->pieces) gt__drop_pieces(w->ctx, v);
    if (v->lookups) gt__drop_lookups(w->ctx, v);
    give_block(w->ctx, v, class_of(sizeof *v));
    drop_node(w->ctx, n);
}

void gt__end_walk(walk *w) {
    while (w->heap) {
        gt__end_visit(w, gt__pop(w));
    }
    while (w->finished) {
        gt__end_visit(w, take_finished(w));
    }
}

/* ---- Finding the nodes that matter */

/* A quick test that rules out most of the nodes that lead to no target, so that they need not be looked into. */
typedef struct {
    uint64_t lowest_number; /* no op before this one is a target, or uses one */
    uint64_t leaves;        /* a node that leads to a target has one of these bits */
} target_filter;

static target_filter filter_for(const gt_tensor *targets, int count) {
    if (count == 0) return (target_filter){.leaves = UINT64_MAX};
    target_filter filter = {.lowest_number = UINT64_MAX};
    for (int i = 0; i < count; i++) {
        const node *target = history_of(targets[i]);
        const uint64_t lowest = has_trait(target, OP_IS_LEAF) ? leaf_state_of(target)->first_use : target->number;
        if (lowest < filter.lowest_number) filter.lowest_number = lowest;
        filter.leaves |= target->leaves;
    }
    return filter;
}

static bool may_lead_to_target(const target_filter *filter, const node *n) {
    return (n->leaves & filter->leaves) != 0 && (n->number >= filter->lowest_number || has_trait(n, OP_IS_LEAF));
}

static bool has_reached_input(const walk *w, const node *n) {
    for (int i = 0; i < n->input_count; i++) {
        if (visit_of(w, inputs_of(n)[i])) return true;
    }
    return false;
}

/* Marks the targets, and ends the finished visits that lead to none. Inputs come first, so one sweep will do. */
static void keep_paths_to(walk *w, const gt_tensor *targets, int count) {
    for (int i = 0; i < count; i++) {
        visit *target = visit_of(w, history_of(targets[i]));
        if (target) target->is_target = true;
    }
    visit **link = &w->finished;
    while (*link) {
        visit *v = *link;
        if (v->is_target || has_reached_input(w, v->node)) {
            link = &v->next;
        } else {
            *link = v->next;
            gt__end_visit(w, v);
        }
    }
}

void gt__explore(walk *w, node *root, const gt_tensor *targets, int count) {
    const target_filter filter = filter_for(targets, count);
    gt__reach(w, root);
    while (w->heap && ok(w->ctx)) {
        visit *v = gt__pop(w);
        keep_finished(w, v);
        for (int i = 0; i < v->node->input_count; i++) {
            node *input = inputs_of(v->node)[i];
            if (input && may_lead_to_target(&filter, input) && !visit_of(w, input)) gt__reach(w, input);
        }
    }
    if (count > 0 && ok(w->ctx)) keep_paths_to(w, targets, count);
}

node *gt__root(gt_context *ctx, gt_tensor output) {
    node *root = history_of(output);
    if (root) return root;
    gt__report(ctx, GT_ERROR_GRAPH,
               "the output has no history: no input of it requires a gradient, recording was off, or it is a "
               "gradient taken without GT_CREATE_GRAPH");
    return NULL;
}
