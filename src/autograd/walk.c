#include "autograd/walk.h"

/* Melds them in pairs, and then the pairs from the last to the first. */
visit *gt__meld_siblings(visit *first) {
    visit *pairs = NULL;
    while (first) {
        visit *second = first->next;
        visit *rest = second ? second->next : NULL;
        visit *pair = second ? meld(first, second) : first;
        pair->next = pairs;
        pairs = pair;
        first = rest;
    }
    visit *heap = pairs;
    for (visit *pair = pairs->next; pair;) {
        visit *rest = pair->next;
        heap = meld(heap, pair);
        pair = rest;
    }
    heap->next = NULL;
    return heap;
}

void gt__end_walk(walk *w) {
    while (w->heap) {
        end_visit(w, pop_visit(w));
    }
    while (w->finished) {
        end_visit(w, take_finished(w));
    }
}

/* ---- Finding the nodes that matter */

/* A quick test that rules out most of the nodes that lead to no target, so that they need not be looked into. */
typedef struct {
    uint64_t lowest_number; /* no op before this one is a target, or uses one */
    uint64_t leaves;        /* a node that leads to a target has one of these bits */
} target_filter;

uint64_t gt__leaves_of(const gt_tensor *targets, int count) {
    uint64_t leaves = 0;
    for (int i = 0; i < count; i++) {
        leaves |= history_of(targets[i])->leaves;
    }
    return leaves & ~READS_COPY;
}

/* It counts the distinct targets, each of which notes where it was first listed. */
bool gt__do_bits_suffice(gt_context *ctx, const gt_tensor *targets, int count) {
    int64_t others = 0;
    for (int i = 0; i < count; i++) {
        const node *target = history_of(targets[i]);
        if (!is_leaf(target)) return false;
        int *listed_at = &leaf_state_of(target)->listed_at;
        if (*listed_at < i && history_of(targets[*listed_at]) == target) continue;
        *listed_at = i;
        others--;
    }
    for (uint64_t bits = gt__leaves_of(targets, count); bits; bits &= bits - 1) {
        others += ctx->tape.leaves_with_bit[__builtin_ctzll(bits)];
    }
    return others == 0;
}

static target_filter filter_for(const gt_tensor *targets, int count) {
    if (count == 0) return (target_filter){.leaves = UINT64_MAX};
    target_filter filter = {.lowest_number = UINT64_MAX, .leaves = gt__leaves_of(targets, count)};
    for (int i = 0; i < count; i++) {
        const node *target = history_of(targets[i]);
        const uint64_t lowest = is_leaf(target) ? leaf_state_of(target)->first_use : target->number;
        if (lowest < filter.lowest_number) filter.lowest_number = lowest;
    }
    return filter;
}

static bool may_lead_to_target(const target_filter *filter, const node *n) {
    return (n->leaves & filter->leaves) != 0 && (n->number >= filter->lowest_number || is_leaf(n));
}

static bool has_reached_input(const walk *w, const node *n) {
    for (int i = 0; i < n->input_count; i++) {
        if (inputs_of(n)[i] && visit_of(w, inputs_of(n)[i])) return true;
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
            end_visit(w, v);
        }
    }
}

void gt__explore(walk *w, node *root, const gt_tensor *targets, int count) {
    const target_filter filter = filter_for(targets, count);
    reach(w, root);
    while (w->heap && ok(w->ctx)) {
        visit *v = pop_visit(w);
        keep_finished(w, v);
        for (int i = 0; i < v->node->input_count; i++) {
            node *input = inputs_of(v->node)[i];
            if (input && may_lead_to_target(&filter, input)) reach(w, input);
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
