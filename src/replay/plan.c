/* A plan: a step, and a schedule that stands for it. There is one rule: when in doubt, call the step. */
#include "replay/schedule.h"

#include <gradtape/replay.h>

/* A check takes as long as some tens of replays of scalar code, and planning as a few calls of the step. So both are
 * done at growing intervals, and a schedule has paid for itself only after many replays. */
enum { INTERVAL_GROWTH = 4, LONGEST_INTERVAL = 4096, PAYING_REPLAYS = 256 };

/* In permanent memory; see train/optim/lasting.h. */
struct gt_plan {
    gt_context *ctx;
    gt_tensor owner; /* kept; when it ends, so does the schedule */
    void (*step)(void *user);
    uintptr_t user; /* that the schedule was made with. It is only compared */
    void *owned;    /* from gt_plan_own, if `release` is set */
    void (*release)(void *user);
    schedule schedule;
    bool has_schedule, is_running;
    bool has_varied;             /* a check has found other work, so no schedule can stand for the step */
    int64_t replays, next_check; /* of this schedule, with its checks */
    int64_t check_interval;
    int64_t misses, patience; /* replays in a row that no schedule fitted; and after how many it plans again */
};

static int64_t grown(int64_t interval) { return min64(max64(interval * INTERVAL_GROWTH, 1), LONGEST_INTERVAL); }

static void drop_schedule(gt_plan *plan) {
    gt__end_schedule(&plan->schedule);
    plan->has_schedule = false;
}

/* ---- Planning */

static void report_failure(const recording *r, const schedule *s) {
    gt_context *ctx = r->ctx;
    if (r->refusal[0]) gt__report(ctx, GT_ERROR_GRAPH, "%s", r->refusal);
    if (!r->memory.is_exhausted && !s->memory.is_exhausted) return;
    gt__report(ctx, GT_ERROR_MEMORY, "out of memory for the list of the step's work, after %zu bytes%s",
               r->memory.total + s->memory.total, ctx->memory.limit ? ", with a memory limit set" : "");
}

/* Calls the step, and keeps its work if a replay can repeat that. With `insists`, it is an error if none ever could. */
static void call_and_plan(gt_plan *plan, void *user, bool insists) {
    gt_context *ctx = plan->ctx;
    recording r;
    drop_schedule(plan);
    gt__start_recording(&r, ctx);
    gt__call_step(ctx, plan->step, user);
    ctx->observer = NULL;
    gt__refuse_leftovers(&r);
    const bool may_plan = ok(ctx) && !has_stopped(&r) && !r.is_in_doubt;
    if (may_plan) gt__build_schedule(&plan->schedule, &r);
    if (insists) report_failure(&r, &plan->schedule);
    plan->has_schedule = may_plan && !r.memory.is_exhausted && !plan->schedule.memory.is_exhausted;
    plan->user = (uintptr_t)user;
    plan->replays = 0;
    plan->next_check = 0;
    plan->check_interval = 1;
    plan->misses = 0;
    if (!plan->has_schedule) drop_schedule(plan);
    gt__end_recording(&r);
}

static bool is_inside_other_work(const gt_context *ctx) {
    return ctx->observer || ctx->tape.passes > 0 || ctx->tape.fence;
}

static void end_plan(void *ended) {
    gt_plan *plan = ended;
    drop_schedule(plan);
    if (plan->release) plan->release(plan->owned);
}

/* Its owner belongs to the innermost scope. */
static gt_plan *new_plan(gt_context *ctx, void (*step)(void *user)) {
    gt_plan *plan = gt__take_permanent(ctx, sizeof *plan);
    if (!plan) return NULL;
    *plan = (gt_plan){.ctx = ctx, .step = step, .schedule = {.memory = {.ctx = ctx}}};
    plan->owner = gt_wrap(ctx, GT_U8, GT_DIMS(0), NULL, end_plan, plan);
    return plan;
}

static gt_plan *capture(gt_context *ctx, void (*step)(void *user), void *user) {
    if (!ok(ctx) || !gt__check_pointer(ctx, step, "the step")) return NULL;
    if (is_inside_other_work(ctx)) {
        gt__report(ctx, GT_ERROR_GRAPH, "cannot run inside another capture, a backward pass or a checkpoint");
    }
    gt_plan *plan = ok(ctx) ? new_plan(ctx, step) : NULL;
    if (ok(ctx)) call_and_plan(plan, user, true);
    if (!ok(ctx)) return NULL;
    keep_handle(plan->owner);
    return plan;
}

gt_plan *gt_capture(gt_context *ctx, void (*step)(void *user), void *user) {
    call c;
    gt_plan *plan = capture(enter(&c, __func__, ctx), step, user);
    leave_with_status(&c);
    return plan;
}

/* ---- Replaying */

static void call_and_check(gt_plan *plan, void *user) {
    const bool has_stood_in = plan->next_check > 0;
    if (!gt__check_step(plan->ctx, plan->step, user, &plan->schedule.trace, has_stood_in)) {
        plan->has_varied = true;
        drop_schedule(plan);
    } else if (ok(plan->ctx)) { /* or else the rest of the step is still to be compared */
        plan->check_interval = grown(plan->check_interval);
        plan->next_check = plan->replays + plan->check_interval;
    }
}

static void use_schedule(gt_plan *plan, void *user) {
    if (plan->replays >= plan->next_check) {
        call_and_check(plan, user);
    } else {
        gt__run_schedule(&plan->schedule);
    }
    plan->misses = 0;
    plan->replays++;
    if (plan->replays == PAYING_REPLAYS) plan->patience = min64(plan->patience, 1);
}

/* Each new schedule makes the plan more patient, so that a loop which alternates keeps one, and calls the step for the
 * rest. */
static void do_without_schedule(gt_plan *plan, void *user) {
    if (plan->misses < plan->patience) {
        plan->misses++;
        gt__call_step(plan->ctx, plan->step, user);
    } else {
        plan->patience = grown(plan->patience);
        call_and_plan(plan, user, false);
    }
}

static void replay(gt_plan *plan, void *user) {
    note_dependency(plan->ctx, &slot_of(plan->owner)->generation); /* for a plan whose step makes this replay */
    if (plan->has_varied || is_inside_other_work(plan->ctx) || plan->ctx->anomaly_mode) {
        gt__call_step(plan->ctx, plan->step, user);
    } else if (plan->has_schedule && plan->user == (uintptr_t)user && gt__is_current(&plan->schedule)) {
        use_schedule(plan, user);
    } else {
        do_without_schedule(plan, user);
    }
}

static bool check_idle(gt_context *ctx, const gt_plan *plan) {
    if (!plan || !is_live(plan->owner)) return REJECT(ctx, GT_ERROR_EXPIRED, "the plan has been freed");
    return !plan->is_running || REJECT(ctx, GT_ERROR_ARGUMENT, "the plan is running, and this is a part of its step");
}

gt_status gt_replay(gt_plan *plan, void *user) {
    call c;
    gt_context *ctx = enter(&c, __func__, plan ? plan->ctx : NULL);
    if (ok(ctx) && check_idle(ctx, plan)) {
        plan->is_running = true;
        replay(plan, plan->release ? plan->owned : user);
        plan->is_running = false;
    }
    return leave_with_status(&c);
}

gt_status gt_plan_own(gt_plan *plan, void *user, void (*release)(void *user)) {
    call c;
    gt_context *ctx = enter(&c, __func__, plan ? plan->ctx : NULL);
    const bool may_own = ok(ctx) && check_idle(ctx, plan) && gt__check_pointer(ctx, release, "release");
    const bool owns = may_own && (!plan->release || REJECT(ctx, GT_ERROR_ARGUMENT, "the plan owns another pointer"));
    if (owns) {
        plan->owned = user;
        plan->release = release;
    }
    leave_with_status(&c);
    if (!owns) gt_run_callback(ctx, release, user);
    return status_of(ctx);
}

void gt_plan_free(gt_plan *plan) {
    call c;
    gt_context *ctx = enter(&c, __func__, plan ? plan->ctx : NULL);
    if (check_idle(ctx, plan)) gt__end_handle(plan->owner);
    leave_with_status(&c);
}
