/* Users' own code as one task of a plan. */
#include "core/make.h"
#include "replay/trace.h"

#include <gradtape/replay.h>
#include <limits.h>
#include <string.h>

enum { MAX_STATE_SIZE = 1 << 30, MAX_TENSORS = 1 << 20 };

typedef void raw_function(const gt_tensor *outputs, const gt_tensor *inputs, const void *state);

/* The outputs come first. The state follows the tensors. */
typedef struct {
    raw_function *run;
    int output_count, count;
    const tensor *tensors[];
} raw_problem;

static size_t state_offset_in(int count) {
    const size_t end = sizeof(raw_problem) + (size_t)count * sizeof(const tensor *);
    return (size_t)round_up((int64_t)end, _Alignof(max_align_t));
}

/* In a scope that records nothing. */
static void call_user(gt_context *ctx, raw_function *run, const gt_tensor *outputs, const gt_tensor *inputs,
                      const void *state) {
    const callback guard = gt__begin_callback(ctx);
    ctx->raw_kernels++;
    run(outputs, inputs, state);
    ctx->raw_kernels--;
    gt__end_callback(ctx, &guard, NULL, 0);
}

static void replay_raw(gt_context *ctx, const void *problem) {
    const raw_problem *p = problem;
    scope own;
    open_scope(ctx, &own, false);
    gt_tensor *handles = gt__temporary(ctx, p->count, sizeof *handles);
    for (int i = 0; i < p->count && ok(ctx); i++) {
        handles[i] = p->tensors[i] ? view_like(ctx, p->tensors[i]) : GT_NONE;
    }
    if (ok(ctx))
        call_user(ctx, p->run, handles, handles + p->output_count, (const char *)p + state_offset_in(p->count));
    close_scope(ctx, &own);
}

static void record(gt_context *ctx, const gt_raw_kernel *k) {
    const int count = k->output_count + k->input_count;
    static const problem_field parameters[] = {{offsetof(raw_problem, run), sizeof(raw_function *)}, {0, 0}};
    const problem_form form = {
        .size = (uint32_t)(state_offset_in(count) + k->state_size),
        .tensors_at = offsetof(raw_problem, tensors),
        .tensors = (uint32_t)count,
        .written = (uint32_t)k->output_count,
        .effects = RUNS_USERS_CODE,
        .parameters = parameters,
    };
    raw_problem *p = gt__temporary(ctx, form.size, 1);
    if (!p) return;
    *p = (raw_problem){.run = k->run, .output_count = k->output_count, .count = count};
    for (int i = 0; i < count; i++) {
        p->tensors[i] = tensor_or_null(i < k->output_count ? k->outputs[i] : k->inputs[i - k->output_count]);
    }
    if (k->state_size > 0) {
        memcpy((char *)p + state_offset_in(count), k->state, k->state_size);
        gt__trace_raw_state(ctx, k->state, k->state_size);
    }
    observed(ctx, replay_raw, &form, p);
}

static bool check_kernel(gt_context *ctx, const gt_raw_kernel *k) {
    if (!gt__check_pointer(ctx, k, "the kernel")) return false;
    if (k->state_size > MAX_STATE_SIZE || (int64_t)k->output_count + k->input_count > MAX_TENSORS) {
        return REJECT(ctx, GT_ERROR_ARGUMENT, "takes at most 2^20 tensors, and a state of 2^30 bytes");
    }
    const bool is_complete = gt__check_pointer(ctx, k->run, "the kernel's run") &&
                             gt__check_pointer(ctx, k->state || k->state_size == 0, "the kernel's state") &&
                             gt__check_each_optional(ctx, k->outputs, k->output_count, "the kernel's outputs") &&
                             gt__check_each_optional(ctx, k->inputs, k->input_count, "the kernel's inputs");
    for (int i = 0; is_complete && i < k->output_count; i++) {
        if (!is_none(k->outputs[i])) gt__check_writable(ctx, k->outputs[i]);
    }
    return ok(ctx);
}

static void run(gt_context *ctx, const gt_raw_kernel *k) {
    const observer *watching = ctx->observer;
    if (watching) record(ctx, k);
    if (!ok(ctx)) return;
    for (int i = 0; i < k->output_count; i++) {
        if (!is_none(k->outputs[i])) note_write(ctx, view_of(k->outputs[i]));
    }
    scope own;
    open_scope(ctx, &own, false);
    ctx->observer = NULL; /* a replay runs the same code */
    call_user(ctx, k->run, k->outputs, k->inputs, k->state);
    ctx->observer = watching;
    close_scope(ctx, &own);
}

gt_status gt_run_raw_kernel(gt_context *ctx, const gt_raw_kernel *kernel) {
    call c;
    enter(&c, __func__, ctx);
    if (ok(ctx) && check_kernel(ctx, kernel)) run(ctx, kernel);
    return leave_with_status(&c);
}
