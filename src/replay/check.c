/* Comparing a call of the step with the work that its plan would do. This takes no memory. */
#include "replay/trace.h"

enum { NAME_SIZE = 200 };

typedef struct {
    tracer tracer;
    const uint32_t *next, *end;
    char differing[NAME_SIZE]; /* the first such call; "" so far */
} comparison;

static comparison *comparison_of(const gt_context *ctx) { return (comparison *)ctx->observer; }

static void note_difference(gt_context *ctx) {
    comparison *c = comparison_of(ctx);
    if (c->differing[0] || !ok(ctx)) return;
    const char *function = ctx->function ? ctx->function : "gt_clear_error";
    if (ctx->closure_of) {
        (void)snprintf(c->differing, NAME_SIZE, "%s, in the backward of %.80s,", function, ctx->closure_of);
    } else {
        (void)snprintf(c->differing, NAME_SIZE, "%s", function);
    }
}

static void compare(gt_context *ctx, uint32_t digest) {
    comparison *c = comparison_of(ctx);
    if (c->next == c->end || *c->next++ != digest) note_difference(ctx);
}

static void kernel_runs(gt_context *ctx, any_kernel *kernel, const problem_form *form, const void *problem) {
    compare(ctx, gt__digest_of_kernel(&comparison_of(ctx)->tracer, kernel, form, problem));
}

static void leaf_was_used(gt_context *ctx, const leaf_event *event) {
    compare(ctx, gt__digest_of_leaf_event(&comparison_of(ctx)->tracer, event));
}

static void storage_starts(gt_context *ctx, storage *s) { number_storage(&comparison_of(ctx)->tracer, s); }

/* A plan has none. */
static void crosses(gt_context *ctx, crossing how) {
    (void)how;
    note_difference(ctx);
}

bool gt__check_step(gt_context *ctx, void (*step)(void *user), void *user, const trace *expected, bool has_stood_in) {
    static const observer functions = {
        .kernel_runs = kernel_runs,
        .storage_starts = storage_starts,
        .leaf_was_used = leaf_was_used,
        .crosses = crosses,
    };
    comparison c = {.next = expected->digests, .end = expected->digests + expected->count};
    gt__start_tracing(ctx, &c.tracer, &functions);
    gt__call_step(ctx, step, user);
    ctx->observer = NULL;
    if (c.differing[0] || (ok(ctx) && c.next != c.end)) {
        return REJECT(
            ctx, GT_ERROR_GRAPH,
            "%s does other work than when the step was captured: a plain number, a shape, a branch or a choice "
            "of tensors has changed, which a replay cannot follow. Put what changes in a tensor, and write to "
            "that between replays. This time the step itself has run",
            c.differing[0] ? c.differing : "the step ends early, and so");
    }
    if (!ok(ctx) || c.tracer.raw_states == expected->raw_states) return true;
    if (!has_stood_in) return false;
    return REJECT(ctx, GT_ERROR_GRAPH,
                  "gt_run_raw_kernel has got another state than when the step was captured, which a replay cannot "
                  "follow. Put what changes in an input, and zero a struct's padding with memset. This time the step "
                  "itself has run");
}
