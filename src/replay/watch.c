/* The part of a recording that finds what its plan depends on. */
#include "autograd/leaf.h"
#include "core/copies.h"
#include "replay/recording.h"

typedef struct watched_handle {
    handle_condition condition;
    const char *keeper; /* the call that let a handle of the step outlive its scope; NULL for an older handle */
    struct watched_handle *next_kept;
} watched_handle;

typedef struct {
    node_condition condition;
    uint64_t last_call; /* the scope of the last call that used it, unless that only froze it or dropped its gradient */
    bool was_used;      /* by an earlier one */
    bool is_frozen_set; /* by the step */
    bool is_gradient_set; /* likewise */
} watched_node;

/* ---- Nodes */

/* NULL for a node of the step's own, and once the recording has stopped. */
static watched_node *watch_node(recording *r, node *n) {
    if (!n || n->number > r->tracer.observer.start) return NULL;
    void **known = gt__entry_for(r, n);
    if (!known || *known) return known ? *known : NULL;
    watched_node *w = ARENA_NEW(&r->memory, watched_node);
    if (!w) return NULL;
    w->condition = gt__condition_of_node(n);
    w->condition.next = r->conditions.nodes;
    r->conditions.nodes = &w->condition;
    n->refs++;
    *known = w;
    return w;
}

static watched_node *use_node(recording *r, node *n) {
    watched_node *w = watch_node(r, n);
    if (!w) return NULL;
    const uint64_t call_scope = r->ctx->handles.innermost->id;
    w->was_used |= w->last_call != 0 && w->last_call != call_scope;
    w->last_call = call_scope;
    return w;
}

void gt__watch_node(gt_context *ctx, node *n, bool takes_turn) {
    recording *r = recording_of(ctx);
    watched_node *w = use_node(r, n);
    if (!w || !takes_turn) return;
    w->condition.needs_saved = n->saved_count > 0;
    for (int i = 0; i < n->input_count; i++) {
        use_node(r, inputs_of(n)[i]);
    }
}

void gt__watch_leaf(recording *r, const leaf_event *event) {
    watched_node *w = watch_node(r, event->leaf);
    if (!w) return;
    const leaf_action action = event->action;
    const bool sets_frozen = action == FREEZES || action == THAWS;
    if (sets_frozen || action == DROPS_GRADIENT) w->last_call = 0;
    if (sets_frozen && !w->is_frozen_set) w->condition.needs_frozen = w->was_used;
    w->is_frozen_set |= sets_frozen;
    w->is_gradient_set |= action == FREEZES || action == DROPS_GRADIENT || action == SETS_GRADIENT;
    w->is_gradient_set |=
        action == STAGES_GRADIENT && !event->rows && !is_recording(r->ctx); /* it is whole after that */
    if (w->is_gradient_set || (action != ASKS_FOR_GRADIENT && !is_reading(action))) return;
    w->condition.needs_form = true;
    r->is_in_doubt |= w->condition.form.kind == GRADIENT_WITH_HISTORY; /* the next one may have another */
}

/* ---- Handles */

/* NULL if it is known already, or the recording has stopped. */
static watched_handle *watch_new_handle(recording *r, gt_tensor t) {
    void **known = gt__entry_for(r, t.slot);
    const watched_handle *earlier = known ? *known : NULL;
    if (!known || (earlier && earlier->condition.handle.generation == t.generation)) return NULL;
    watched_handle *w = ARENA_NEW(&r->memory, watched_handle);
    if (w) w->condition = gt__condition_of_handle(t);
    *known = w;
    return w;
}

static bool is_in_step(const recording *r, gt_tensor t) { return slot_of(t)->owner->id > r->callers_scope; }

void gt__watch_handle(gt_context *ctx, gt_tensor t) {
    recording *r = recording_of(ctx);
    const value v = value_of(t);
    if (v.view) use_node(r, v.view->leaf);
    watched_handle *w = is_in_step(r, t) ? NULL : watch_new_handle(r, t);
    if (!w) return;
    w->condition.next = r->conditions.handles;
    r->conditions.handles = &w->condition;
    /* It shows a gradient that the step has read, which need not be the leaf's next time. */
    r->is_in_doubt |= v.view && is_numbered(&r->tracer, v.view->tensor.storage);
}

void gt__watch_kept_handle(gt_context *ctx, gt_tensor t) {
    recording *r = recording_of(ctx);
    watched_handle *w = is_in_step(r, t) ? watch_new_handle(r, t) : NULL;
    if (!w) return;
    w->keeper = ctx->function;
    w->next_kept = r->kept;
    r->kept = w;
}

void gt__watch_counter(gt_context *ctx, const uint64_t *counter) {
    recording *r = recording_of(ctx);
    for (const counter_condition *known = r->conditions.counters; known; known = known->next) {
        if (known->counter == counter) return;
    }
    counter_condition *c = ARENA_NEW(&r->memory, counter_condition);
    if (!c) return;
    *c = (counter_condition){.counter = counter, .seen = *counter, .next = r->conditions.counters};
    r->conditions.counters = c;
}

/* ---- After the step */

void gt__refuse_leftovers(recording *r) {
    for (const watched_handle *w = r->kept; w; w = w->next_kept) {
        if (!is_live(w->condition.handle)) continue;
        const gt_dims shape = gt_shape(w->condition.handle);
        gt__refuse(r,
                   "%s keeps a tensor of shape %s past the end of the step; make it before the capture, and gt_copy to "
                   "it in the step",
                   w->keeper, DIMS(&shape));
    }
    for (const node_condition *c = r->conditions.nodes; c; c = c->next) {
        const node *n = c->node;
        if (!is_leaf(n) || gt__form_of_gradient(n).kind != GRADIENT_WITH_HISTORY) continue;
        r->is_in_doubt = true;
        if (c->form.kind == GRADIENT_WITH_HISTORY) continue;
        gt__refuse(r,
                   "the step leaves a gradient of shape %s with a history, which a replay does not record; use "
                   "gt_gradients, or gt_zero_grad at the end",
                   gt__shape_text(n->rank, shape_of(n)).text);
    }
}
