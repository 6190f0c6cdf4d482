#include "replay/leaves.h"

#include "autograd/accumulate.h"
#include "autograd/lookups.h"
#include "core/leaf.h"
#include "core/make.h"

#include <gradtape/replay.h>

typedef struct watched_node {
    node_facts facts;
    bool is_set; /* the step has frozen or thawed it */
    task *inheriting;
    value found;            /* the gradient, or zeros, that it came with, while the step must not see that */
    bool found_placeholder; /* as in leaf_state */
    value copy;             /* of `found`, which the step reads in its place */
    operand *changed;       /* that copy, if the step wrote to it */
    operand *grad, *rows;   /* at the end */
    struct watched_node *next;
} watched_node;

/* ---- While the step runs */

/* NULL for a node that cannot outlive the step, and once the recording has stopped. */
static watched_node *watch(recording *r, node *n) {
    if (r->is_paused && n->number <= r->newest_node_before_pause) {
        gt__refuse(r, "a raw kernel calls %s on a gradient or a graph that it did not make; give it gt_grad's tensor",
                   r->ctx->function);
    }
    if (r->is_paused || has_stopped(r)) return NULL;
    if (is_leaf(n) && leaf_state_of(n)->watcher) return leaf_state_of(n)->watcher;
    if (!is_leaf(n) && n->number > r->newest_older_node) return NULL;
    watched_node *w = ARENA_NEW(&r->memory, watched_node);
    if (!w) return NULL;
    *w = (watched_node){.facts = {.node = n, .hooks = gt__digest_of_hooks(n), .frozen = n->frozen}, .next = r->nodes};
    r->nodes = w;
    n->refs++;
    if (is_leaf(n)) leaf_state_of(n)->watcher = w;
    return w;
}

/* A graph that is older than the capture can be walked again for as long as what it saved stays as it is. */
static void depend_on_saved(recording *r, const node *n, node_event event) {
    for (int i = 0; i < n->saved_count; i++) {
        const view *saved = saved_of(n)[i].value.view;
        if (!saved) continue;
        if (event == NODE_IS_CONSUMED) {
            gt__refuse(r,
                       "%s frees what %.80s saved before the capture, so it can run only once; call that in the step",
                       r->ctx->function, n->name);
        }
        buffer *b = has_stopped(r) ? NULL : gt__buffer_for(r, saved->tensor.storage);
        if (!b || b->is_saved) continue;
        b->is_saved = true;
        b->saved_version = b->storage->version;
    }
}

static void solve_inheriting(recording *r, watched_node *w, const tensor *out, bool adds) {
    const task *before = r->last;
    SOLVE(r->ctx, gt__inherit, inherit_problem, {.out = out, .leaf = w->facts.node, .adds = adds});
    if (r->last != before) w->inheriting = r->last;
}

static bool try_inheriting(recording *r, const leaf_state *leaf) {
    if (!leaf->grad.node) return true;
    gt__refuse(r, "%s uses a gradient with a history from before the capture; gt_zero_grad drops it", r->ctx->function);
    return false;
}

static void copy_gradient(recording *r, watched_node *w) {
    gt_context *ctx = r->ctx;
    node *n = w->facts.node;
    ctx->observer = NULL; /* a replay does this before its first action, if it has to */
    gt__make_gradient_whole(ctx, n);
    ctx->observer = &r->observer;
    const gt_tensor copy = gt__new(ctx, (gt_dtype)n->dtype, n->rank, shape_of(n));
    if (ok(ctx)) solve_inheriting(r, w, tensor_of(copy), false);
    if (ok(ctx)) w->copy = held(value_of(copy));
    gt__end_handle(copy);
}

/* The step gets a copy, so that its tasks need not know where the next replay's gradient will lie. */
static void read_gradient(recording *r, watched_node *w) {
    leaf_state *leaf = leaf_state_of(w->facts.node);
    if (w->facts.inherits == ADDS_ROWS_TO_IT) w->facts.inherits = READS_NONE;
    if (w->facts.inherits != LEAVES_IT || !try_inheriting(r, leaf)) return;
    w->facts.inherits = gradient_of(leaf) ? READS_IT : READS_NONE;
    if (gradient_of(leaf)) copy_gradient(r, w);
    if (!ok(r->ctx)) return;
    w->found = leaf->grad;
    w->found_placeholder = leaf->placeholder;
    leaf->grad = w->copy.view ? held(w->copy) : (value){0};
    leaf->placeholder = false;
}

void gt__node_is_used(gt_context *ctx, node *n, node_event event) {
    recording *r = recording_of(ctx);
    const bool is_turn = event == NODE_TAKES_TURN || event == NODE_IS_CONSUMED;
    watched_node *w = watch(r, n);
    if (is_turn && !r->is_paused) r->has_passes = true;
    if (!w) return;
    if (is_turn) depend_on_saved(r, n, event);
    if (event == LEAF_FREEZES_OR_THAWS && !w->is_set) {
        w->is_set = true;
        const storage *s = leaf_state_of(n)->view->tensor.storage;
        w->facts.sets_frozen = !s->watcher && s->refs == 1; /* a view of it is a use that runs no kernel */
    }
    if (event == GRADIENT_IS_READ) read_gradient(r, w);
    if (event != GRADIENT_IS_REPLACED) return;
    if (w->facts.inherits == LEAVES_IT) w->facts.inherits = DROPS_IT;
    w->facts.replaces_gradient = true;
}

bool gt__try_completing(gt_context *ctx, visit *leaf) {
    recording *r = recording_of(ctx);
    watched_node *w = leaf->node->frozen ? NULL : watch(r, leaf->node);
    if (!w) return false;
    if (w->facts.inherits != LEAVES_IT) {
        read_gradient(r, w);
        return false;
    }
    const leaf_state *state = leaf_state_of(leaf->node);
    if (!try_inheriting(r, state)) return false;
    if (leaf->lookups && !gradient_of(state)) {
        w->facts.inherits = ADDS_ROWS_TO_IT;
        return false;
    }
    w->facts.inherits = ADDS_TO_IT;
    if (leaf->lookups) gt__spread_rows(ctx, leaf);
    gt__unshare(ctx, leaf);
    if (ok(ctx)) solve_inheriting(r, w, &leaf->grad.value.view->tensor, true);
    return true;
}

/* ---- After it */

/* Once nothing else holds it, the copy is a buffer that a replay keeps to its end if the step has written to it. */
static void end_copy(recording *r, watched_node *w) {
    const storage *s = w->copy.view->tensor.storage;
    buffer *b = (buffer *)s->watcher; /* NULL if the recording had run out of memory */
    const bool is_written = s->version > 0;
    if (is_written) gt__write_back(w->found.view, w->copy.view);
    gt__drop_value(r->ctx, &w->copy);
    if (!is_written || !b || b->storage) return;
    b->kind = GRADIENT;
    w->changed = &b->whole;
}

/* Users may have a handle on the gradient that the step found, so it stays the leaf's unless the step replaced it. */
static void put_back_gradient(recording *r, watched_node *w) {
    gt_context *ctx = r->ctx;
    leaf_state *leaf = leaf_state_of(w->facts.node);
    if (w->found.view->tensor.storage->watcher) {
        gt__refuse(r, "the step uses what gt_grad gave before the capture, of shape %s; call gt_grad in the step",
                   SHAPE(&w->found.view->tensor));
    }
    if (!w->facts.replaces_gradient && leaf->view && leaf->grad.view == w->copy.view) {
        if (leaf->grad.view) gt__drop_value(ctx, &leaf->grad);
        leaf->grad = held(w->found);
        leaf->placeholder = w->found_placeholder;
    }
    if (w->copy.view) end_copy(r, w);
    gt__drop_value(ctx, &w->found);
}

/* A replay makes the gradient as a storage's one view, so it must cover a buffer that nothing else holds. */
static operand *final_operand(recording *r, const watched_node *w, value *kept) {
    gt_context *ctx = r->ctx;
    const tensor *t = &kept->view->tensor;
    const buffer *b = gt__buffer_for(r, t->storage);
    if (!b) return NULL;
    if (b->kind != TEMPORARY || !is_unshared(kept->view) || bytes_of(t) != bytes_of(&b->whole.tensor)) {
        const gt_tensor copy = gt__duplicate(ctx, t, t->dtype);
        if (!ok(ctx)) return NULL;
        gt__drop_value(ctx, kept);
        *kept = held(value_of(copy));
        gt__end_handle(copy);
    }
    operand *o = has_stopped(r) ? NULL : gt__operand_for(r, &kept->view->tensor);
    if (!o) return NULL;
    o->buffer->kind = GRADIENT;
    o->buffer->made_as = o;
    o->buffer->is_replaced = w->facts.inherits == DROPS_IT;
    return o;
}

static void note_final_state(recording *r, watched_node *w) {
    const node *n = w->facts.node;
    leaf_state *leaf = leaf_state_of(n);
    const shape_text shape = gt__shape_text(n->rank, shape_of(n));
    if (!leaf->view) {
        if (n->number <= r->newest_older_node) {
            gt__refuse(r, "the step ends a leaf of shape %s that is older than the capture; release it outside",
                       shape.text);
        }
        if (w->inheriting) gt__remove_task(r, w->inheriting); /* each call of the step has a new such leaf */
        return;
    }
    if (n->frozen != w->facts.frozen && !w->facts.sets_frozen) {
        gt__refuse(r, "the step uses a tensor of shape %s, and then freezes or thaws it; do that between replays",
                   shape.text);
    }
    w->facts.frozen = n->frozen;
    buffer *used = (buffer *)leaf->view->tensor.storage->watcher;
    if (used && w->facts.sets_frozen) used->is_set_by_step = true;
    if (!w->facts.replaces_gradient) return;
    if (leaf->grad.node) {
        gt__refuse(r,
                   "the step leaves a gradient of shape %s with a history, which a replay does not record; use "
                   "gt_gradients, or gt_zero_grad at the end",
                   shape.text);
    } else if (gradient_of(leaf)) {
        w->grad = final_operand(r, w, &leaf->grad);
        leaf->placeholder = false;
        if (leaf->rows.view) w->rows = final_operand(r, w, &leaf->rows);
    } else {
        replace_gradient(r->ctx, leaf, (value){0}); /* zeros that gt_grad handed out */
    }
}

void gt__note_final_gradients(recording *r) {
    for (watched_node *w = r->nodes; w; w = w->next) {
        if (w->found.view) put_back_gradient(r, w);
    }
    for (watched_node *w = r->nodes; w && ok(r->ctx) && !has_stopped(r); w = w->next) {
        if (is_leaf(w->facts.node)) note_final_state(r, w);
    }
}

void gt__keep_nodes(gt_plan *plan, const recording *r) {
    gt_context *ctx = plan->ctx;
    for (const watched_node *w = r->nodes; w && ok(ctx); w = w->next) {
        node *n = w->facts.node;
        if (is_leaf(n) && !leaf_state_of(n)->view) continue;
        kept_node *k = ARENA_NEW(&plan->memory, kept_node);
        if (!k) return;
        *k = (kept_node){
            .facts = w->facts,
            .changed = w->changed ? w->changed->buffer->block : NULL,
            .grad = w->grad ? buffer_of(w->grad)->block : NULL,
            .rows = w->rows ? buffer_of(w->rows)->block : NULL,
            .next = plan->nodes,
        };
        plan->nodes = k;
        n->refs++;
        const gt_tensor handle = is_leaf(n) ? gt__new_handle(ctx, (value){.view = leaf_state_of(n)->view}) : GT_NONE;
        if (is_live(handle)) move_slot(slot_of(handle), &plan->held);
    }
}

void gt__drop_watched_nodes(recording *r) {
    for (const watched_node *w = r->nodes; w; w = w->next) {
        if (is_leaf(w->facts.node)) leaf_state_of(w->facts.node)->watcher = NULL;
        drop_node(r->ctx, w->facts.node);
    }
}
