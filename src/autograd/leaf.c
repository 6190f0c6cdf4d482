#include "autograd/leaf.h"

#include "autograd/gradient.h"
#include "core/make.h"
#include "tape/saved.h"

#include <string.h>

/* ---- What is done to a leaf that is older than a capture depends on what it holds at the time. So the observer is
 * told of the action as a whole, and not of its kernels. */

/* The observer that must be resumed, if any. */
ALWAYS_INLINE const observer *pause_observer(gt_context *ctx, node *leaf) {
    const observer *o = ctx->observer;
    if (LIKELY(!o) || leaf->number > o->start) return NULL;
    TELL(ctx, node_is_used, leaf, false);
    ctx->observer = NULL;
    return o;
}

ALWAYS_INLINE void resume_observer(gt_context *ctx, const observer *o, leaf_event event) {
    if (LIKELY(!o)) return;
    ctx->observer = o;
    o->leaf_was_used(ctx, &event);
}

/* ---- The life of a gradient's storage */

static storage *storage_of(const view *v) { return v->tensor.storage; }

static bool is_held_elsewhere(const view *v) { return v->refs > 1 || storage_of(v)->refs > 1; }

static bool is_all_zeros(const tensor *t) {
    const char *bytes = t->data;
    const size_t size = (size_t)(t->count * size_of(t->dtype));
    return size == 0 || (bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0);
}

static bool is_untouched_placeholder(const leaf_state *leaf) {
    if (!leaf->is_placeholder) return false;
    const view *v = leaf->grad.sum.view;
    return storage_of(v)->written_at == 0 && (!storage_of(v)->exposed_at || is_all_zeros(&v->tensor));
}

static bool has_gradient(const leaf_state *leaf) { return has_terms(&leaf->grad) && !is_untouched_placeholder(leaf); }

static void forget_outdated(gt_context *ctx, leaf_state *leaf) {
    if (leaf->outdated) drop_view(ctx, leaf->outdated);
    leaf->outdated = NULL;
}

/* The usual write to a gradient masks it with 0, and an earlier one is often 0 there already. As -0 it keeps its value,
 * and such a write shows. */
static void negate_zeros(const tensor *t) {
    float *floats = (float *)t->data;
    double *doubles = (double *)t->data;
    for (int64_t i = 0; i < t->count; i++) {
        if (t->dtype == GT_F32 && floats[i] == 0) floats[i] = -0.0F;
        if (t->dtype == GT_F64 && doubles[i] == 0) doubles[i] = -0.0;
    }
}

/* A write through a pointer cannot be refused, so check_outdated looks for one later. */
RARELY_CALLED static void watch_outdated(gt_context *ctx, leaf_state *leaf, view *old) {
    storage *s = storage_of(old);
    const bool is_for_writing = leaf->is_placeholder || s->written_at > s->exposed_at;
    if (is_for_writing && !s->is_relied_on) negate_zeros(&old->tensor);
    forget_outdated(ctx, leaf);
    leaf->outdated = held((value){.view = old}).view;
    gt__note_contents(s);
}

static void drop_gradient(gt_context *ctx, leaf_state *leaf) {
    view *old = leaf->grad.sum.view;
    if (old && is_held_elsewhere(old)) {
        storage *s = storage_of(old);
        s->read_only = true;
        s->is_outdated = true;
        if (s->exposed_at) watch_outdated(ctx, leaf, old);
    }
    if (has_terms(&leaf->grad)) gt__drop_gradient(ctx, &leaf->grad);
    leaf->is_placeholder = false;
}

RARELY_CALLED static void check_outdated(gt_context *ctx, leaf_state *leaf) {
    const view *old = leaf->outdated;
    const bool is_written = gt__have_contents_changed(storage_of(old));
    if (is_written) {
        gt__report(ctx, GT_ERROR_GRAPH,
                   "an earlier gradient of shape %s was written to through a pointer, which does not reach the present "
                   "one; take gt_grad, and the pointer, after each backward pass",
                   SHAPE(&old->tensor));
    }
    if (is_written || !is_held_elsewhere(old)) forget_outdated(ctx, leaf);
}

/* ---- Reading */

/* Users may write to the sum of a leaf, and a recorded one has no parts. */
static void join_parts(gt_context *ctx, node *n) {
    gradient *g = &leaf_state_of(n)->grad;
    scope own;
    open_scope(ctx, &own, false);
    g->since = ctx->tape.clock;
    gt__join_parts(ctx, g, n);
    close_scope(ctx, &own);
}

static void add_placeholder(gt_context *ctx, node *n) {
    leaf_state *leaf = leaf_state_of(n);
    const gt_tensor placeholder = zeros(ctx, (gt_dtype)n->dtype, n->rank, shape_of(n));
    if (!ok(ctx)) return;
    leaf->grad.sum = held(value_of(placeholder));
    leaf->is_placeholder = true;
    gt__end_handle(placeholder);
}

static leaf_gradient read_gradient(gt_context *ctx, node *n, leaf_action form) {
    leaf_state *leaf = leaf_state_of(n);
    gradient *g = &leaf->grad;
    if (UNLIKELY(leaf->outdated)) check_outdated(ctx, leaf);
    if (UNLIKELY(g->parts) && (g->sum.view || form != READS_ROWS_OR_WHOLE)) join_parts(ctx, n);
    if (UNLIKELY(g->parts) && g->parts->next && ok(ctx)) gt__merge_rows(ctx, g, n);
    if (form == READS_WHOLE_OR_ZEROS && !has_terms(g)) add_placeholder(ctx, n);
    if (!ok(ctx) || (form != READS_WHOLE_OR_ZEROS && !has_gradient(leaf))) return (leaf_gradient){0};
    if (g->parts) return (leaf_gradient){.values = g->parts->grad.view, .rows = g->parts->index};
    return (leaf_gradient){.values = g->sum.view, .history = g->sum.node};
}

leaf_gradient gt__gradient_of(gt_context *ctx, node *leaf, leaf_action form) {
    const observer *o = pause_observer(ctx, leaf);
    const leaf_gradient found = read_gradient(ctx, leaf, form);
    resume_observer(ctx, o, (leaf_event){.action = form, .leaf = leaf, .values = found.values, .rows = found.rows});
    return found;
}

bool gt__has_gradient(gt_context *ctx, node *leaf) {
    resume_observer(ctx, pause_observer(ctx, leaf), (leaf_event){.action = ASKS_FOR_GRADIENT, .leaf = leaf});
    return has_gradient(leaf_state_of(leaf));
}

gradient_form gt__form_of_gradient(const node *leaf) {
    const leaf_state *state = leaf_state_of(leaf);
    const gradient *g = &state->grad;
    if (g->sum.node) return (gradient_form){.kind = GRADIENT_WITH_HISTORY};
    if (!has_gradient(state)) return (gradient_form){.kind = NO_GRADIENT};
    if (g->sum.view) return (gradient_form){.kind = WHOLE_GRADIENT};
    gradient_form form = {.kind = LISTED_ROWS, .weight = g->parts->weight};
    for (const gradient_part *p = g->parts; p; p = p->next) {
        form.rows += p->index->tensor.count;
    }
    return form;
}

/* ---- Writing */

static void replace_gradient(gt_context *ctx, node *n, view *values, leaf_action action) {
    INVARIANT(!values || values->tensor.contiguous);
    const observer *o = pause_observer(ctx, n);
    leaf_state *leaf = leaf_state_of(n);
    drop_gradient(ctx, leaf);
    if (leaf->view) leaf->grad.sum = held((value){.view = values});
    resume_observer(ctx, o, (leaf_event){.action = action, .leaf = n, .values = values});
}

void gt__set_gradient(gt_context *ctx, node *leaf, view *values) { replace_gradient(ctx, leaf, values, SETS_GRADIENT); }

void gt__zero_gradient(gt_context *ctx, node *leaf) { replace_gradient(ctx, leaf, NULL, DROPS_GRADIENT); }

void gt__set_frozen(gt_context *ctx, node *n, bool frozen) {
    const observer *o = pause_observer(ctx, n);
    n->frozen = frozen || !leaf_state_of(n)->view;
    if (frozen) drop_gradient(ctx, leaf_state_of(n));
    resume_observer(ctx, o, (leaf_event){.action = frozen ? FREEZES : THAWS, .leaf = n});
}

/* Rows, to be added to the leaf's gradient, or a sum, to take its place. */
typedef struct staged_gradient {
    node *leaf;
    value sum;
    gradient_part *rows;
    struct staged_gradient *next;
} staged_gradient;

/* Rows are only listed, so many passes take no longer than their lookups. But a gradient that the user holds must keep
 * its values, and one with a history must keep that. */
static bool may_list_rows(const leaf_state *leaf) {
    const value sum = leaf->grad.sum;
    return !sum.view || !has_gradient(leaf) || (is_unshared(sum.view) && !sum.node);
}

static gradient_part *new_rows(gt_context *ctx, leaf_gradient term) {
    gradient_part *p = take_block(ctx, sizeof *p);
    if (!p) return NULL;
    *p = (gradient_part){
        .grad = held((value){.view = term.values}), .index = term.rows, .how = BY_ROWS, .since = MAY_BE_WRITTEN};
    term.rows->refs++;
    return p;
}

/* The term plus the leaf's gradient, which stays as it is. */
static value sum_with_earlier(gt_context *ctx, node *n, leaf_gradient term) {
    const leaf_state *leaf = leaf_state_of(n);
    gradient sum = {.since = ctx->tape.clock};
    if (term.rows) {
        gradient_part *rows = new_rows(ctx, term);
        if (rows) gt__link_part(&sum, rows);
        gt__join_parts(ctx, &sum, n);
    } else {
        sum.sum = held((value){.view = term.values, .node = term.history});
    }
    if (leaf->grad.parts) join_parts(ctx, n);
    if (ok(ctx) && has_gradient(leaf) && is_recording(ctx)) {
        gt__add_term_apart(ctx, &sum, leaf->grad.sum);
    } else if (ok(ctx) && has_gradient(leaf)) {
        const tensor *out = &sum.sum.view->tensor;
        solve_map(ctx, &(map_problem){.out = out, .in = {out, &leaf->grad.sum.view->tensor}, .map = &gt__add_map});
    }
    gt__drop_parts(ctx, &sum);
    return sum.sum;
}

static void stage(gt_context *ctx, node *n, leaf_gradient term) {
    const leaf_state *leaf = leaf_state_of(n);
    staged_gradient *staged = take_block(ctx, sizeof *staged);
    if (!staged) return;
    *staged = (staged_gradient){.leaf = n, .next = ctx->tape.staged};
    ctx->tape.staged = staged;
    if (term.rows && may_list_rows(leaf)) {
        if (gt__is_worth_joining(&leaf->grad, n)) join_parts(ctx, n);
        staged->rows = new_rows(ctx, term);
    } else if (term.rows || has_terms(&leaf->grad)) {
        staged->sum = sum_with_earlier(ctx, n, term);
    } else {
        staged->sum = held((value){.view = term.values, .node = term.history});
    }
}

void gt__stage_gradient(gt_context *ctx, node *leaf, const leaf_gradient *term) {
    const observer *o = pause_observer(ctx, leaf);
    stage(ctx, leaf, *term);
    resume_observer(ctx, o,
                    (leaf_event){.action = STAGES_GRADIENT, .leaf = leaf, .values = term->values, .rows = term->rows});
}

static void commit(gt_context *ctx, const staged_gradient *staged) {
    leaf_state *leaf = leaf_state_of(staged->leaf);
    gradient unused = {.sum = staged->sum, .parts = staged->rows};
    if (!ok(ctx) || staged->leaf->frozen) { /* a closure may have ended its last handle */
        gt__drop_gradient(ctx, &unused);
    } else if (staged->rows) {
        if (!has_gradient(leaf)) drop_gradient(ctx, leaf);
        leaf->is_placeholder = false;
        gt__link_part(&leaf->grad, staged->rows);
    } else {
        drop_gradient(ctx, leaf);
        leaf->grad.sum = staged->sum;
    }
}

void gt__commit_gradients(gt_context *ctx) {
    while (ctx->tape.staged) {
        staged_gradient *first = ctx->tape.staged;
        ctx->tape.staged = first->next;
        commit(ctx, first);
        give_block(ctx, first, class_of(sizeof *first));
    }
    TELL(ctx, leaf_was_used, &(leaf_event){.action = COMMITS_GRADIENTS});
}
