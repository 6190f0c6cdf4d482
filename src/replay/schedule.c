/* Running and ending a schedule. */
#include "replay/schedule.h"

#include "autograd/leaf.h"

/* ---- Blocks */

static void move_block(block *b, view *to) {
    b->view = to;
    if (to->tensor.storage == b->whole.tensor.storage && to->tensor.data == b->whole.tensor.data) return;
    for (moving_tensor *t = &b->whole; t; t = t->next) {
        t->tensor.data = to->tensor.data + t->offset;
        t->tensor.storage = to->tensor.storage;
    }
}

void gt__take_block(gt_context *ctx, block *const *b) {
    const tensor *whole = &(*b)->whole.tensor;
    INVARIANT(!(*b)->view);
    view *taken = gt__allocate_view(ctx, whole->dtype, whole->rank, whole->shape, whole->count);
    if (taken) move_block(*b, taken);
}

void gt__give_block(gt_context *ctx, block *const *b) {
    drop_view(ctx, (*b)->view);
    (*b)->view = NULL;
}

void gt__note_block_write(gt_context *ctx, block *const *b) { note_write(ctx, (*b)->view); }

/* ---- Leaves */

static void report_meddling(gt_context *ctx) {
    gt__report(ctx, GT_ERROR_GRAPH, "a raw kernel has changed a gradient, an optimizer or a set that the step uses");
}

void gt__check_counters(gt_context *ctx, const schedule *const *s) {
    if (!gt__counters_hold(&(*s)->conditions)) report_meddling(ctx);
}

/* Makes the block that `whole` covers stand for a leaf's tensor. Either may be NULL. */
ALWAYS_INLINE void take_from_leaf(gt_context *ctx, const tensor *whole, view *found) {
    if (!whole != !found || (found && found->tensor.count != whole->count)) report_meddling(ctx);
    if (!found || !ok(ctx)) return;
    block *b = (block *)whole;
    found->refs++;
    move_block(b, found);
}

static void read_gradient(gt_context *ctx, const void *problem) {
    const leaf_problem *p = problem;
    const leaf_gradient found = gt__gradient_of(ctx, p->leaf, p->action);
    take_from_leaf(ctx, p->values, found.values);
    take_from_leaf(ctx, p->rows, found.rows);
}

/* A view with one reference, for a tensor in a block. NULL for NULL, and on failure. */
ALWAYS_INLINE view *view_for_leaf(gt_context *ctx, const tensor *t) {
    if (!t) return NULL;
    const bool is_first_view = has_shape(&first_view(t->storage)->tensor, t->rank, t->shape);
    return is_first_view ? hold_storage(t->storage) : gt__share_view(ctx, t);
}

static void give_gradient(gt_context *ctx, const void *problem) {
    const leaf_problem *p = problem;
    const leaf_gradient given = {.values = view_for_leaf(ctx, p->values), .rows = view_for_leaf(ctx, p->rows)};
    if (ok(ctx) && p->action == SETS_GRADIENT) gt__set_gradient(ctx, p->leaf, given.values);
    if (ok(ctx) && p->action == STAGES_GRADIENT) gt__stage_gradient(ctx, p->leaf, &given);
    if (given.values) drop_view(ctx, given.values);
    if (given.rows) drop_view(ctx, given.rows);
}

static void drop_gradient(gt_context *ctx, const void *problem) {
    const leaf_problem *p = problem;
    gt__zero_gradient(ctx, p->leaf);
}

static void do_other_action(gt_context *ctx, const void *problem) {
    const leaf_problem *p = problem;
    if (p->action == FREEZES || p->action == THAWS) gt__set_frozen(ctx, p->leaf, p->action == FREEZES);
    if (p->action == COMMITS_GRADIENTS) gt__commit_gradients(ctx);
}

any_kernel *gt__leaf_kernel(leaf_action what) {
    if (is_reading(what)) return read_gradient;
    if (what == SETS_GRADIENT || what == STAGES_GRADIENT) return give_gradient;
    return what == DROPS_GRADIENT ? drop_gradient : do_other_action;
}

/* ---- Running */

bool gt__is_current(const schedule *s) {
    for (int64_t i = 0; i < s->written.count; i++) {
        if (s->written.first_views[i]->tensor.storage->read_only) return false;
    }
    return gt__conditions_hold(s->memory.ctx, &s->conditions);
}

/* A kernel's problem is of its own type, which only the kernel needs to know. Clang's sanitizer would object. */
#ifdef __clang__
#define CALLS_ANY_KERNEL __attribute__((no_sanitize("function")))
#else
#define CALLS_ANY_KERNEL
#endif

/* Returns the first that has not run. */
CALLS_ANY_KERNEL static const action *run_actions(gt_context *ctx, const action *a) {
    const char *const function = ctx->function;
    for (; a && ok(ctx); a = a->next) {
        ctx->function = a->function;
        a->run(ctx, a + 1);
        end_all_scratch(ctx);
    }
    ctx->function = function;
    return a;
}

static void finish_after_failure(gt_context *ctx, const schedule *s, const action *rest) {
    gt__commit_gradients(ctx); /* which now discards them */
    for (const action *a = rest; a; a = a->next) {
        if (a->run == drop_gradient) drop_gradient(ctx, a + 1);
    }
    for (block *b = s->blocks; b; b = b->next) {
        if (b->view) gt__give_block(ctx, &b);
    }
    if (ctx->rewound.depth > 0) ctx->random = ctx->rewound.from;
    ctx->rewound.depth = 0;
}

void gt__run_schedule(const schedule *s) {
    gt_context *ctx = s->memory.ctx;
    for (int64_t i = 0; i < s->written.count; i++) {
        note_write(ctx, s->written.first_views[i]);
    }
    scope own;
    open_scope(ctx, &own, false);
    const action *rest = run_actions(ctx, s->actions);
    if (!ok(ctx)) finish_after_failure(ctx, s, rest);
    close_scope(ctx, &own);
    if (s->ends_step) end_step(ctx);
}

static void drop_storages(gt_context *ctx, older_storages storages) {
    for (int64_t i = 0; i < storages.count; i++) {
        drop_view(ctx, storages.first_views[i]);
    }
}

void gt__end_schedule(schedule *s) {
    gt_context *ctx = s->memory.ctx;
    gt__drop_conditions(ctx, &s->conditions);
    drop_storages(ctx, s->written);
    drop_storages(ctx, s->only_read);
    gt__end_arena(&s->memory);
    *s = (schedule){.memory = {.ctx = ctx}};
}
