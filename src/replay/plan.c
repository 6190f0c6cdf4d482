/* Running and ending a plan. */
#include "replay/plan.h"

#include "kernels/elementwise/copy.h"
#include "replay/gradients.h"

#include <gradtape/replay.h>

/* ---- Blocks */

static void move_block(block *b, const tensor *to) {
    for (moving_tensor *t = &b->whole; t; t = t->next) {
        t->tensor.data = to->data + t->offset;
        t->tensor.storage = to->storage;
    }
}

void gt__take_block(gt_context *ctx, block *const *b) {
    block *taken = *b;
    const tensor *whole = &taken->whole.tensor;
    INVARIANT(!taken->view);
    taken->view = gt__allocate_view(ctx, whole->dtype, whole->rank, whole->shape, whole->count);
    if (taken->view && taken->view->tensor.storage != whole->storage) move_block(taken, &taken->view->tensor);
}

void gt__give_block(gt_context *ctx, block *const *b) {
    drop_view(ctx, (*b)->view);
    (*b)->view = NULL;
}

/* ---- Conditions */

void gt__check_dependencies(gt_context *ctx, const gt_plan *const *plan) {
    for (const dependency_list *d = (*plan)->dependencies; d; d = d->next) {
        if (*d->on.counter != d->seen) gt__report(ctx, d->on.status, "%s", d->on.message);
    }
}

bool gt__check_plan(const gt_plan *plan) {
    gt_context *ctx = plan->ctx;
    if (ctx->anomaly_mode) {
        return REJECT(ctx, GT_ERROR_GRAPH, "a replay does not make anomaly mode's checks; call the step itself");
    }
    gt__check_dependencies(ctx, &plan);
    gt__check_kept_nodes(plan);
    for (const older_storage *s = plan->storages; s && plan->has_passes; s = s->next) {
        const storage *now = s->first_view->tensor.storage;
        if (s->is_saved && now->version != s->saved_version) {
            return REJECT(ctx, GT_ERROR_GRAPH, "a tensor that was saved before the capture has been written to since");
        }
        if (now->active_leaves <= s->active_leaves) continue;
        return REJECT(ctx, GT_ERROR_GRAPH,
                      "a tensor of shape %s requires a gradient, and did not in the capture; capture the step again",
                      SHAPE(&s->first_view->tensor));
    }
    return ok(ctx);
}

static bool has_ended(const gt_plan *plan) { return !plan || !is_live(plan->owner); }

static bool check_idle(gt_context *ctx, const gt_plan *plan) {
    if (has_ended(plan)) return REJECT(ctx, GT_ERROR_EXPIRED, "the plan has been freed");
    return !plan->is_running || REJECT(ctx, GT_ERROR_ARGUMENT, "the plan is running, and this is one of its kernels");
}

static bool check_outside_tape(gt_context *ctx, const gt_plan *plan) {
    if (!plan->nodes || (ctx->tape.passes == 0 && ctx->tape.fence == 0)) return true;
    return REJECT(ctx, GT_ERROR_GRAPH, "a step that uses gradients cannot run inside a backward pass or a checkpoint");
}

/* ---- Replaying */

static void restore_backups(gt_context *ctx, const gt_plan *plan) {
    const gt_status status = ctx->error.status;
    ctx->error.status = GT_OK; /* or kernels would do nothing */
    for (const backup *b = plan->backups; b; b = b->next) {
        if (b->copy->view) gt__copy(ctx, &(copy_problem){.out = b->original, .x = &b->copy->whole.tensor});
    }
    ctx->error.status = status;
}

/* A kernel's problem is of its own type, which only the kernel needs to know. Clang's sanitizer would object. */
#ifdef __clang__
#define CALLS_ANY_KERNEL __attribute__((no_sanitize("function")))
#else
#define CALLS_ANY_KERNEL
#endif

CALLS_ANY_KERNEL static void run_actions(gt_context *ctx, const action *first) {
    for (const action *a = first; a && ok(ctx); a = a->next) {
        a->run(ctx, a + 1);
        end_all_scratch(ctx);
    }
}

static void replay(gt_context *ctx, gt_plan *plan) {
    note_crossing(ctx, REPLAYS);
    for (const older_storage *s = plan->storages; s; s = s->next) {
        if (s->is_written) note_write(s->first_view);
    }
    gt__prepare_gradients(plan);
    plan->is_running = true;
    run_actions(ctx, plan->actions);
    plan->is_running = false;
    gt__store_gradients(plan);
    if (ok(ctx)) return;
    restore_backups(ctx, plan);
    for (block *b = plan->blocks; b; b = b->next) {
        if (b->view) gt__give_block(ctx, &b);
    }
}

gt_status gt_replay(gt_plan *plan) {
    call c;
    gt_context *ctx = enter(&c, __func__, plan ? plan->ctx : NULL);
    const bool may_run = ok(ctx) && check_idle(ctx, plan) && check_outside_tape(ctx, plan);
    if (may_run && gt__check_plan(plan) && gt__check_found_gradients(plan)) replay(ctx, plan);
    return leave_with_status(&c);
}

/* ---- Ending */

void gt__end_plan(void *plan) {
    gt_plan *ended = plan;
    gt_context *ctx = ended->ctx;
    gt__drop_kept_nodes(ended);
    gt__empty_scope(ctx, &ended->held);
    for (const older_storage *s = ended->storages; s; s = s->next) {
        drop_view(ctx, s->first_view);
    }
    gt__end_arena(&ended->memory);
}

void gt_plan_free(gt_plan *plan) {
    call c;
    gt_context *ctx = enter(&c, __func__, plan ? plan->ctx : NULL);
    if (check_idle(ctx, plan)) gt__end_handle(plan->owner);
    leave_with_status(&c);
}
