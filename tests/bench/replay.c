/* The workloads of the program `replay`: "NAME:eager", "NAME:replayed" and, for some, "NAME:plain". */
#include "by_hand.h"
#include "workload.h"

#include <stdlib.h>
#include <string.h>

/* compare.py also builds this program against the release. This is all that differs. */
#ifdef FOR_RELEASE
#define gt_replay(plan, user) gt_replay(plan)
#endif

static gt_plan *plan;
static void (*eager_step)(const workload *w);
static gt_tensor loss; /* older than the capture */

static void captured_step(void *user) {
    const workload *w = user;
    if (w->model.optimizer) {
        gt_copy(loss, train_quietly(&w->model));
    } else {
        eager_step(w);
    }
}

static void replayed_step(const workload *w) {
    gt_replay(plan, (void *)w);
    if (w->model.optimizer) gt_item(loss); /* as the eager step does */
}

static size_t held_bytes;

static void *allocate(void *user, size_t size, size_t alignment) {
    (void)user;
    held_bytes += size;
    return aligned_alloc(alignment, (size + alignment - 1) / alignment * alignment);
}

static void release(void *user, void *block, size_t size) {
    (void)user;
    held_bytes -= size;
    free(block);
}

/* What gt_memory_usage does not show. */
static size_t bytes_in_records(const gt_context *ctx) {
    const gt_memory usage = gt_memory_usage(ctx);
    return held_bytes - usage.live_bytes - usage.cached_bytes;
}

static size_t size_of_plan(workload *w) {
    gt_plan *measured = gt_capture(w->model.ctx, captured_step, w);
    const size_t with_plan = bytes_in_records(w->model.ctx);
    gt_plan_free(measured);
    return with_plan - bytes_in_records(w->model.ctx);
}

bool prepare(workload *w, const request *r) {
    model *m = &w->model;
    gt_context_free(m->ctx);
    m->ctx =
        gt_context_new(&(gt_options){.threads = r->threads, .allocator = {.allocate = allocate, .release = release}});
    loss = gt_empty(m->ctx, m->dtype, GT_NO_DIMS);
    if (!prepare_workload(w, r)) return false;
    if (strcmp(r->variant, "plain") == 0) return prepare_by_hand(w, r);
    if (strcmp(r->variant, "replayed") != 0) return true;
    eager_step = w->step;
    w->plan_bytes = size_of_plan(w);
    plan = gt_capture(m->ctx, captured_step, w);
    w->step = replayed_step;
    return true;
}
