/* What a capture or a replay refuses, what a plan keeps, and what it costs. */
#include "models.h"
#include "twins.h"

static gt_tensor x, w, out, labels, kept;
static gt_optimizer *optimizer;
static gt_params *params;
static gt_plan *plan;
static double numbers[2];

static void build(void) {
    x = VECTOR(1, 2);
    params = gt_params_new(ctx, GT_F64);
    w = gt_params_add(params, VECTOR(3, 4), "w");
    out = VECTOR(0, 0);
    labels = INDICES(1);
    optimizer = gt_params_sgd(params, NULL, (gt_sgd_options){.lr = 0.5});
}

STEP(train) {
    gt_zero_grad(w);
    gt_backward(total(gt_mul(w, x)));
    gt_optimizer_step(optimizer);
}

/* ---- Captures that are refused */

static void raw_backward(const gt_backward_args *args, gt_tensor *grads) {
    grads[0] = gt_data(gt_contiguous(args->grad), GT_F64) ? args->grad : GT_NONE;
}

static gt_tensor leave_alone(gt_tensor grad CK_ATTRIBUTE_UNUSED, void *unused CK_ATTRIBUTE_UNUSED) { return GT_NONE; }

static void run_raw(void (*run)(const gt_tensor *, const gt_tensor *, const void *), gt_tensor output) {
    gt_run_raw_kernel(ctx, &(gt_raw_kernel){.run = run, .outputs = &output, .output_count = 1});
}

#define RAW(name)                                                                                                      \
    static void name(const gt_tensor *outputs CK_ATTRIBUTE_UNUSED, const gt_tensor *inputs CK_ATTRIBUTE_UNUSED,        \
                     const void *state CK_ATTRIBUTE_UNUSED)

RAW(takes_gradient) { gt_grad(w); }
RAW(makes_tensor) { kept = gt_keep(gt_clone(x)); }

static const char *misbehave(int way) {
    switch (way) {
    case 0: gt_item(total(w)); return "gt_capture: gt_item reads a value into C";
    case 1: gt_read(w, GT_F64, numbers, 2); return "gt_read reads a value into C";
    case 2: gt_write(out, GT_F64, numbers, 2); return "gt_write takes a raw pointer";
    case 3: gt_from_data(ctx, GT_F64, GT_DIMS(2), numbers); return "gt_from_data takes a raw pointer";
    case 4: gt_wrap(ctx, GT_F64, GT_DIMS(2), numbers, NULL, NULL); return "gt_wrap takes a raw pointer";
    case 5: ck_assert(gt_mutable_data(out, GT_F64)); return "gt_mutable_data gives a raw pointer";
    case 6: gt_params_read_grads(params, GT_F64, numbers, 2); return "gt_params_read_grads reads a value";
    case 7: gt_clip_grad_norm(&w, 1, 1); return "use gt_clip_grad_norm_tensor";
    case 8: gt_optimizer_set_lr(optimizer, 1); return "gt_optimizer_set_lr takes a number";
    case 9: gt_optimizer_set_lr_scale(optimizer, NULL, 2); return "call it between replays";
    case 10: kept = gt_keep(gt_exp(x)); return "keeps a tensor of shape [2] that gt_exp made";
    case 11: gt_adam_new(&w, 1, gt_adam_defaults(1)); return "that gt_adam_new made";
    case 12: gt_backward_with(total(gt_exp(w)), GT_NONE, GT_CREATE_GRAPH); return "with a history, which a replay";
    case 13: gt_backward(total(kept)); return "gt_backward frees what gt_exp saved before the capture";
    case 14: gt_freeze(w); return "and then freezes or thaws it";
    case 15: gt_add_grad_hook(w, leave_alone, NULL, NULL); return "has other hooks";
    case 16: gt_replay(plan); return "gt_replay cannot be part of another plan";
    case 17: run_raw(takes_gradient, out); return "a raw kernel calls gt_grad";
    case 18: gt_release(labels); return "ends a leaf of shape [3]";
    case 19:
        run_raw(makes_tensor, out);
        gt_copy(out, kept);
        return "gt_copy uses a tensor that a raw kernel made";
    case 20:
        gt_backward(total(
            gt_record(w, &(gt_closure){.name = "mine", .backward = raw_backward, .inputs = &w, .input_count = 1})));
        return "gt_data, in the backward of mine, gives a raw pointer, whose use a replay cannot repeat; run that code "
               "with gt_run_raw_kernel";
    case 21:
        gt_matmul(x, labels);
        gt_clear_error(ctx);
        return "gt_clear_error lets the step go on";
    case 22:
        gt_set_anomaly_mode(ctx, true);
        gt_exp(x);
        gt_set_anomaly_mode(ctx, false);
        return "gt_exp runs in anomaly mode";
    default: {
        FILE *scratch = open_scratch();
        gt_print(scratch, x);
        expect_written(scratch, "[1. 2.]\n");
        return "gt_print reads a value";
    }
    }
}

static int chosen_way;
static const char *expected_text;
static bool ran_to_end;

STEP(train_and_misbehave) {
    train(NULL);
    expected_text = misbehave(chosen_way);
    ran_to_end = gt_error(ctx) == GT_OK;
}

TEST_EACH(what_cannot_be_repeated_fails_the_capture_and_not_the_step, 24) {
    build();
    plan = gt_capture(ctx, train, NULL);
    kept = gt_exp(gt_require_grad(gt_clone(x)));
    labels = LEAF(1, 2, 3);
    chosen_way = _i;
    ran_to_end = false;
    ck_assert(!gt_capture(ctx, train_and_misbehave, NULL) && ran_to_end);
    expect_error(0, GT_ERROR_GRAPH, expected_text);
    if (_i != 16) expect_values(w, 2, 2);
}

STEP(accumulate) { gt_backward(total(gt_mul(w, x))); }
STEP(capture_again) { gt_capture(ctx, train, NULL); }
STEP(multiply_wrongly) { gt_matmul(x, VECTOR(1)); }
STEP(free_context) { gt_context_free(ctx); }

TEST(errors_of_the_capture_and_of_its_step) {
    build();
    ck_assert(!gt_capture(NULL, train, NULL));
    expect_error(gt_capture(ctx, NULL, NULL), GT_ERROR_ARGUMENT, "the step");
    expect_error(gt_capture(ctx, capture_again, NULL), GT_ERROR_GRAPH, "inside another capture");
    expect_error(gt_capture(ctx, multiply_wrongly, NULL), GT_ERROR_SHAPE, "gt_matmul: inner sizes differ");
    expect_error(gt_capture(ctx, free_context, NULL), GT_ERROR_ARGUMENT, "cannot free its own context");
    gt_backward_with(total(gt_exp(w)), GT_NONE, GT_CREATE_GRAPH);
    expect_error(gt_capture(ctx, accumulate, NULL), GT_ERROR_GRAPH, "a history from before the capture");
}

STEP(thaw_after_a_view) {
    const gt_tensor constant = gt_unsqueeze(x, 0);
    gt_require_grad(x);
    gt_backward(total(gt_mul(w, constant)));
}

TEST(a_view_counts_as_a_use_of_what_the_step_then_thaws) {
    build();
    expect_error(gt_capture(ctx, thaw_after_a_view, NULL), GT_ERROR_GRAPH, "and then freezes or thaws it");
}

STEP(leave_a_handle) { kept = gt_exp(x); }

TEST(the_handles_of_a_step_end_with_it) {
    build();
    ck_assert(gt_capture(ctx, leave_a_handle, NULL));
    expect_error(gt_item(kept), GT_ERROR_EXPIRED, "");
}

/* ---- Replays that are refused */

static void expect_refused(gt_status status, const char *text) {
    const gt_tensor before = gt_clone(gt_detach(w));
    expect_error(gt_replay(plan), status, text);
    expect_close(w, before, 0);
}

TEST(a_plan_is_refused_while_the_step_would_do_other_work) {
    build();
    plan = gt_capture(ctx, train, NULL);
    gt_freeze(w);
    expect_refused(GT_ERROR_GRAPH, "gt_replay: a leaf of shape [2] has been frozen");
    gt_require_grad(w);
    gt_require_grad(x);
    expect_refused(GT_ERROR_GRAPH, "requires a gradient, and did not in the capture");
    gt_freeze(x);
    gt_add_grad_hook(w, leave_alone, NULL, NULL);
    expect_refused(GT_ERROR_GRAPH, "has other hooks");
    gt_remove_grad_hooks(w);
    gt_set_anomaly_mode(ctx, true);
    expect_refused(GT_ERROR_GRAPH, "anomaly mode");
    gt_set_anomaly_mode(ctx, false);
    ck_assert(gt_replay(plan) == GT_OK);
    expect_values(w, 2, 2);
    gt_optimizer_free(optimizer);
    expect_refused(GT_ERROR_EXPIRED, "the optimizer has been freed");
    gt_plan_free(plan);
    expect_refused(GT_ERROR_EXPIRED, "the plan has been freed");
    expect_error(gt_plan_free(plan), GT_ERROR_EXPIRED, "the plan has been freed");
    gt_plan_free(NULL);
    ck_assert(gt_replay(NULL) == GT_ERROR_ARGUMENT);
}

STEP(update) { gt_optimizer_step(optimizer); }

TEST(a_gradient_that_a_step_only_reads_must_not_come_or_go) {
    build();
    plan = gt_capture(ctx, update, NULL);
    accumulate(NULL);
    expect_refused(GT_ERROR_GRAPH, "has a gradient, and the step found none");
    plan = gt_capture(ctx, update, NULL);
    gt_zero_grad(w);
    expect_refused(GT_ERROR_GRAPH, "has no gradient");
    gt_backward_with(total(gt_exp(w)), GT_NONE, GT_CREATE_GRAPH);
    expect_refused(GT_ERROR_GRAPH, "has a gradient with a history");
    gt_freeze(w);
    plan = gt_capture(ctx, update, NULL);
    gt_require_grad(w);
    expect_refused(GT_ERROR_GRAPH, "has been thawed");
}

STEP(write_gradient_and_update) {
    gt_copy(kept, x);
    update(NULL);
}

TEST(a_step_takes_its_own_handle_on_a_gradient_that_it_reads) {
    build();
    kept = gt_grad(w);
    expect_error(gt_capture(ctx, write_gradient_and_update, NULL), GT_ERROR_GRAPH, "call gt_grad in the step");
    expect_values(w, 2.5, 3);
}

TEST(the_zeros_of_gt_grad_still_count_once_written) {
    build();
    const gt_tensor grad = gt_grad(w);
    plan = gt_capture(ctx, update, NULL);
    gt_replay(plan);
    gt_copy(grad, x);
    expect_refused(GT_ERROR_GRAPH, "has a gradient, and the step found none");
}

STEP(clip_and_fail) {
    gt_clip_grad_norm_tensor(&w, 1, 0);
    multiply_wrongly(NULL);
}

TEST(a_step_that_fails_has_changed_the_gradient_that_it_found) {
    build();
    accumulate(NULL);
    const gt_tensor grad = gt_grad(w);
    expect_error(gt_capture(ctx, clip_and_fail, NULL), GT_ERROR_SHAPE, "gt_matmul");
    expect_values(grad, 0, 0);
    gt_copy(grad, x);
    expect_values(gt_grad(w), 1, 2);
}

STEP(train_rows) {
    gt_zero_grad(w);
    gt_backward(total(gt_embedding(w, labels)));
    gt_optimizer_step(optimizer);
}

TEST(weight_decay_ends_a_plan_that_updates_only_some_rows) {
    w = gt_require_grad(noise(GT_F64, GT_DIMS(1 << 14, 1)));
    labels = INDICES(1);
    optimizer = gt_sgd_new(&w, 1, (gt_sgd_options){.lr = 1});
    plan = gt_capture(ctx, train_rows, NULL);
    gt_optimizer_set_weight_decay(optimizer, NULL, 0.1);
    expect_refused(GT_ERROR_ARGUMENT, "updates only some rows");
}

STEP(take_jacobian) {
    gt_copy(out, total(gt_jacobian(gt_mul(gt_sqrt(w), gt_full(ctx, GT_F64, GT_DIMS(9, 1), 1)), w, 0)));
}

TEST(a_jacobian_that_would_take_another_way_fails) {
    build();
    plan = gt_capture(ctx, take_jacobian, NULL);
    gt_copy(w, VECTOR(0, 1));
    expect_refused(GT_ERROR_NOT_FINITE, "a Jacobian that was finite");
}

static gt_tensor replay_in_hook(gt_tensor grad CK_ATTRIBUTE_UNUSED, void *unused CK_ATTRIBUTE_UNUSED) {
    gt_replay(plan);
    return GT_NONE;
}

TEST(a_training_step_cannot_be_replayed_in_a_pass) {
    build();
    plan = gt_capture(ctx, train, NULL);
    const gt_tensor y = total(w);
    gt_add_grad_hook(y, replay_in_hook, NULL, NULL);
    expect_error(gt_backward(y), GT_ERROR_GRAPH, "inside a backward pass");
}

static void (*meddling)(void);
RAW(meddles) {
    if (meddling) meddling();
}

STEP(meddle_and_train) {
    run_raw(meddles, out);
    train(NULL);
}

static void free_plan(void) { gt_plan_free(plan); }
static void replay_plan(void) { gt_replay(plan); }
static void free_optimizer(void) { gt_optimizer_free(optimizer); }

TEST(a_raw_kernel_cannot_pull_away_what_its_replay_needs) {
    build();
    meddling = NULL;
    plan = gt_capture(ctx, meddle_and_train, NULL);
    meddling = free_plan;
    expect_refused(GT_ERROR_ARGUMENT, "the plan is running");
    meddling = replay_plan;
    expect_refused(GT_ERROR_ARGUMENT, "the plan is running");
    meddling = free_optimizer;
    expect_refused(GT_ERROR_EXPIRED, "the optimizer has been freed");
}

TEST(raw_kernels_check_their_arguments) {
    build();
    expect_error(gt_run_raw_kernel(ctx, NULL), GT_ERROR_ARGUMENT, "the kernel");
    expect_error(run_raw(NULL, out), GT_ERROR_ARGUMENT, "the kernel's run");
    expect_error(run_raw(meddles, gt_exp(w)), GT_ERROR_GRAPH, "gt_exp");
    expect_error(gt_run_raw_kernel(ctx, &(gt_raw_kernel){.run = meddles, .state_size = SIZE_MAX}), GT_ERROR_ARGUMENT,
                 "at most 2^20 tensors");
    expect_error(gt_run_raw_kernel(ctx, &(gt_raw_kernel){.run = meddles, .input_count = 1}), GT_ERROR_ARGUMENT,
                 "inputs");
}

/* ---- What a replay leaves alone */

STEP(train_and_then_classify) {
    train(NULL);
    train(NULL);
    gt_cross_entropy(gt_unsqueeze(w, 0), labels);
}

TEST(a_check_after_an_update_undoes_it) {
    build();
    optimizer = gt_adam_new(&w, 1, gt_adam_defaults(0.5));
    plan = gt_capture(ctx, train_and_then_classify, NULL);
    gt_copy(labels, INDICES(2));
    expect_refused(GT_ERROR_ARGUMENT, "label");
    gt_named state[4];
    gt_optimizer_state(optimizer, state, 4);
    expect_values(state[1].tensor, 2);
    gt_copy(labels, INDICES(0));
    gt_replay(plan);
    expect_values(state[1].tensor, 4);
}

TEST(an_earlier_gradient_keeps_its_values) {
    build();
    plan = gt_capture(ctx, train, NULL);
    const gt_tensor first = gt_grad(w);
    gt_copy(x, VECTOR(5, 6));
    gt_replay(plan);
    expect_values(first, 1, 2);
    expect_values(gt_grad(w), 5, 6);
}

TEST(the_tape_knows_of_what_a_replay_writes) {
    build();
    plan = gt_capture(ctx, train, NULL);
    const gt_tensor y = total(gt_mul(w, w));
    gt_replay(plan);
    expect_error(gt_backward(y), GT_ERROR_GRAPH, "has been written to");
}

STEP(add_gradient_to_out) {
    accumulate(NULL);
    gt_copy(out, gt_grad(w));
}

static void count_release(void *count) { ++*(int *)count; }

TEST(a_plan_keeps_what_it_uses_until_it_ends) {
    out = VECTOR(0, 0);
    const size_t live = gt_memory_usage(ctx).live_bytes;
    int releases = 0;
    const gt_scope scope = gt_scope_begin(ctx);
    w = LEAF(3, 4);
    numbers[0] = 1;
    numbers[1] = 2;
    x = gt_wrap(ctx, GT_F64, GT_DIMS(2), numbers, count_release, &releases);
    plan = gt_capture(ctx, add_gradient_to_out, NULL);
    gt_scope_end(scope);
    numbers[0] = 10;
    gt_replay(plan);
    ck_assert_int_eq(releases, 0);
    gt_plan_free(plan);
    ck_assert_int_eq(releases, 1);
    ck_assert_uint_eq(gt_memory_usage(ctx).live_bytes, live);
    expect_values(out, 11, 4);
}

/* ---- Memory */

static model trained;

STEP(train_model) { train_quietly(&trained); }

TEST_EACH(replays_do_not_call_the_allocator, 4) {
    static void (*const builders[])(model * m) = {build_tiny_mlp, build_cnn, build_gru, build_transformer};
    trained = (model){.ctx = ctx, .dtype = GT_F32, .batch = 8, .length = 16};
    builders[_i](&trained);
    plan = gt_capture(ctx, train_model, NULL);
    const uint64_t calls = gt_memory_usage(ctx).allocator_calls;
    for (int i = 0; i < 3; i++) {
        gt_replay(plan);
    }
    ck_assert_uint_eq(gt_memory_usage(ctx).allocator_calls, calls);
}

enum { LONG_ROW = 1 << 16, ROW_BYTES = LONG_ROW * sizeof(double) };

STEP(chain_and_unread_work) {
    gt_tensor y = x;
    for (int i = 0; i < 5; i++) {
        gt_cumsum(y, 0);
        y = gt_add(gt_tanh(y), y);
    }
    gt_copy(out, y);
}

TEST(a_chain_needs_no_whole_intermediate_and_unread_work_none_at_all) {
    x = noise(GT_F64, GT_DIMS(LONG_ROW));
    out = gt_clone(x);
    plan = gt_capture(ctx, chain_and_unread_work, NULL);
    gt_release_cache(ctx);
    gt_replay(plan);
    ck_assert_uint_lt(gt_memory_usage(ctx).cached_bytes, ROW_BYTES / 4);
}

STEP(walk_kept_graph) { gt_backward_with(kept, GT_NONE, GT_RETAIN_GRAPH); }

TEST(every_value_that_an_older_graph_saved_is_watched) {
    enum { LENGTH = 1000 };
    w = LEAF(1);
    kept = w;
    for (int i = 0; i < LENGTH; i++) {
        kept = gt_sin(kept);
        if (i == LENGTH / 2) x = gt_detach(kept);
    }
    plan = gt_capture(ctx, walk_kept_graph, NULL);
    ck_assert(gt_replay(plan) == GT_OK);
    gt_copy(x, w);
    expect_refused(GT_ERROR_GRAPH, "saved before the capture has been written to");
}

static void build_for_failures(void) {
    x = noise(GT_F64, GT_DIMS(20, 20));
    w = gt_require_grad(noise(GT_F64, GT_DIMS(20, 20)));
    out = gt_require_grad(noise(GT_F64, GT_DIMS(20)));
    labels = gt_uniform(ctx, GT_I64, GT_DIMS(20), 0, 20);
    optimizer = gt_sgd_new(&w, 1, (gt_sgd_options){.lr = 0.1});
    kept = gt_clone(gt_detach(w));
    meddling = NULL;
}

STEP(use_every_part) {
    gt_zero_grad(w);
    gt_tensor y = x;
    for (int i = 0; i < 3; i++) {
        y = gt_tanh(gt_add(gt_linear(y, w, out), x));
    }
    run_raw(meddles, gt_clone(x));
    gt_backward(gt_cross_entropy(y, labels));
    gt_optimizer_step(optimizer);
}

static gt_tensor capture_and_replay(void) {
    gt_copy(w, kept);
    gt_zero_grad(out);
    plan = gt_capture(ctx, use_every_part, NULL);
    gt_replay(plan);
    return append(gt_grad(out), gt_detach(w));
}

TEST(each_allocation_of_a_capture_may_fail) { fail_each_allocation(build_for_failures, capture_and_replay, NULL); }

STEP(clip_weight) { gt_clip_grad_norm_tensor(&w, 1, 1); }

static gt_tensor capture_and_replay_clipping(void) {
    gt_set_grad(w, x);
    plan = gt_capture(ctx, clip_weight, NULL);
    gt_replay(plan);
    return gt_grad(w);
}

TEST(each_allocation_for_a_gradient_that_is_found_may_fail) {
    fail_each_allocation(build_for_failures, capture_and_replay_clipping, NULL);
}

static void capture_and_empty_cache(void) {
    build_for_failures();
    plan = gt_capture(ctx, use_every_part, NULL);
    gt_copy(kept, w);
    gt_release_cache(ctx);
}

static gt_tensor only_replay(void) { return gt_replay(plan) == GT_OK ? w : gt_fail(ctx, GT_ERROR_IO, "unused"); }
static void expect_same_weight(void) { expect_close(w, kept, 0); }

TEST(each_allocation_of_a_replay_may_fail) {
    fail_each_allocation(capture_and_empty_cache, only_replay, expect_same_weight);
}
