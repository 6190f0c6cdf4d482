#include "replay/conditions.h"

#include "autograd/leaf.h"
#include "core/copies.h"
#include "tape/saved.h"

static uint64_t leaf_number_of(gt_tensor t) {
    const view *v = value_of(t).view;
    return v && v->leaf ? v->leaf->number : 0;
}

/* Hooks are only ever added at the end, or all removed. */
static uint64_t hooks_of(const node *n) { return n->last_hook ? n->last_hook->added_at : 0; }

handle_condition gt__condition_of_handle(gt_tensor t) {
    return (handle_condition){.handle = t, .leaf = leaf_number_of(t)};
}

node_condition gt__condition_of_node(node *n) {
    return (node_condition){
        .node = n,
        .hooks = hooks_of(n),
        .form = is_leaf(n) ? gt__form_of_gradient(n) : (gradient_form){0},
        .frozen = n->frozen,
        .consumed = n->consumed,
        .needs_frozen = true,
    };
}

static bool handle_holds(const gt_context *ctx, const handle_condition *c) {
    if (!is_live(c->handle) || leaf_number_of(c->handle) != c->leaf) return false;
    return !has_copies(ctx) || !gt__is_marked(ctx, value_of(c->handle));
}

static bool node_holds(const gt_context *ctx, const node_condition *c) {
    const node *n = c->node;
    if (hooks_of(n) != c->hooks || n->consumed != c->consumed) return false;
    if (c->needs_frozen && n->frozen != c->frozen) return false;
    if (c->needs_form && !is_same_form(gt__form_of_gradient(n), c->form)) return false;
    return !c->needs_saved || n->consumed || !gt__find_changed(ctx, n);
}

bool gt__counters_hold(const conditions *c) {
    for (const counter_condition *counter = c->counters; counter; counter = counter->next) {
        if (*counter->counter != counter->seen) return false;
    }
    return true;
}

bool gt__conditions_hold(const gt_context *ctx, const conditions *c) {
    for (const handle_condition *h = c->handles; h; h = h->next) {
        if (!handle_holds(ctx, h)) return false;
    }
    for (const node_condition *n = c->nodes; n; n = n->next) {
        if (!node_holds(ctx, n)) return false;
    }
    return c->recording == is_recording(ctx) && gt__counters_hold(c);
}

/* Puts a copy of each entry of a list at the head of `list`. */
#define COPY_LIST(memory, type, list, from)                                                                            \
    for (const type *original = (from); original; original = original->next) {                                         \
        type *copy = ARENA_NEW(memory, type); /* NOLINT(bugprone-macro-parentheses) */                                 \
        if (!copy) break;                                                                                              \
        *copy = *original;                                                                                             \
        copy->next = (list);                                                                                           \
        (list) = copy;                                                                                                 \
    }

conditions gt__copy_conditions(arena *memory, const conditions *from) {
    conditions c = {.recording = from->recording};
    COPY_LIST(memory, handle_condition, c.handles, from->handles)
    COPY_LIST(memory, node_condition, c.nodes, from->nodes)
    COPY_LIST(memory, counter_condition, c.counters, from->counters)
    for (const node_condition *n = c.nodes; n; n = n->next) {
        n->node->refs++;
    }
    return c;
}

void gt__drop_conditions(gt_context *ctx, const conditions *c) {
    for (const node_condition *n = c->nodes; n; n = n->next) {
        drop_node(ctx, n->node);
    }
}
