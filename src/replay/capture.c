/* From a step to a plan. */
#include "replay/leaves.h"

#include <gradtape/replay.h>

static bool check_may_capture(gt_context *ctx, void (*step)(void *user)) {
    if (!ok(ctx) || !gt__check_pointer(ctx, step, "the step")) return false;
    if (!ctx->observer && ctx->tape.passes == 0 && ctx->tape.fence == 0) return true;
    return REJECT(ctx, GT_ERROR_GRAPH, "cannot run inside another capture, a backward pass or a checkpoint");
}

static void run_step(gt_context *ctx, void (*step)(void *user), void *user) {
    scope own;
    open_scope(ctx, &own, is_recording(ctx));
    const callback guard = gt__begin_callback(ctx);
    step(user);
    gt__end_callback(ctx, &guard, NULL, 0);
    close_scope(ctx, &own);
}

/* Calling the step again would make another such tensor, and a replay would not. */
static void refuse_survivors(recording *r) {
    for (const buffer *b = r->buffers; b && !has_stopped(r); b = b->next) {
        if (!b->storage || b->kind == OLDER || b->kind == GRADIENT) continue;
        gt__refuse(r,
                   "the step keeps a tensor of shape %s that %s made; make it before the capture, and gt_copy to it "
                   "in the step",
                   SHAPE(&b->whole.tensor), b->maker);
    }
}

static bool check_memory(const arena *a) {
    if (!a->is_exhausted) return ok(a->ctx);
    return REJECT(a->ctx, GT_ERROR_MEMORY, "out of memory for the list of the step's work, after %zu bytes%s", a->total,
                  a->ctx->memory.limit ? ", with a memory limit set" : "");
}

/* Its owner belongs to the innermost scope. */
static gt_plan *new_plan(gt_context *ctx) {
    gt_plan *plan = gt__take_permanent(ctx, sizeof *plan);
    if (!plan) return NULL;
    *plan = (gt_plan){.ctx = ctx, .memory = {.ctx = ctx}};
    plan->owner = gt_wrap(ctx, GT_U8, GT_DIMS(0), NULL, gt__end_plan, plan);
    return plan;
}

static gt_plan *plan_from(recording *r) {
    gt_context *ctx = r->ctx;
    if (r->refusal[0]) gt__report(ctx, GT_ERROR_GRAPH, "%s", r->refusal);
    if (!check_memory(&r->memory)) return NULL;
    gt__rewrite(r);
    gt_plan *plan = check_memory(&r->memory) ? new_plan(ctx) : NULL;
    if (!ok(ctx)) return NULL;
    gt__build_plan(plan, r);
    if (!check_memory(&r->memory) || !check_memory(&plan->memory)) return NULL;
    /* The step itself may have changed what it depends on, so that it could not be called again either. */
    if (!gt__check_plan(plan)) return NULL;
    keep_handle(plan->owner);
    return plan;
}

static gt_plan *capture(gt_context *ctx, void (*step)(void *user), void *user) {
    recording r;
    gt__start_recording(&r, ctx);
    run_step(ctx, step, user);
    gt__note_final_gradients(&r);
    refuse_survivors(&r);
    ctx->observer = NULL;
    gt_plan *plan = plan_from(&r);
    gt__end_recording(&r);
    return plan;
}

gt_plan *gt_capture(gt_context *ctx, void (*step)(void *user), void *user) {
    call c;
    enter(&c, __func__, ctx);
    gt_plan *plan = check_may_capture(ctx, step) ? capture(ctx, step, user) : NULL;
    leave_with_status(&c);
    return plan;
}
