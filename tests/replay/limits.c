/* What a capture refuses, what a failed replay leaves, and what a plan keeps and costs. */
#include "fixture.h"
#include "models.h"

static double numbers[2];

/* ---- Captures that are refused */

static void raw_backward(const gt_backward_args *args, gt_tensor *grads) {
    grads[0] = gt_data(gt_contiguous(args->grad), GT_F64) ? args->grad : GT_NONE;
}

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
    case 10: kept = gt_keep(gt_exp(x)); return "gt_keep keeps a tensor of shape [2] past the end of the step";
    case 11: gt_adam_new(&w, 1, gt_adam_defaults(1)); return "gt_adam_new keeps a tensor";
    case 12: gt_backward_with(total(gt_exp(w)), GT_NONE, GT_CREATE_GRAPH); return "with a history, which a replay";
    case 13:
        gt_backward(total(
            gt_record(w, &(gt_closure){.name = "mine", .backward = raw_backward, .inputs = &w, .input_count = 1})));
        return "gt_data, in the backward of mine, gives a raw pointer, whose use a replay cannot repeat; run that code "
               "with gt_run_raw_kernel";
    case 14:
        gt_matmul(x, labels);
        gt_clear_error(ctx);
        return "gt_clear_error lets the step go on";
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

TEST_EACH(what_cannot_be_repeated_fails_the_capture_and_not_the_step, 16) {
    build_fixture();
    train(NULL);
    chosen_way = _i;
    ran_to_end = false;
    ck_assert(!gt_capture(ctx, train_and_misbehave, NULL) && ran_to_end);
    expect_error(0, GT_ERROR_GRAPH, expected_text);
    expect_values(w, 2, 2);
}

STEP(capture_again) { gt_capture(ctx, train, NULL); }
STEP(multiply_wrongly) { gt_matmul(x, VECTOR(1)); }
STEP(free_context) { gt_context_free(ctx); }

TEST(errors_of_the_capture_and_of_its_step) {
    build_fixture();
    ck_assert(!gt_capture(NULL, train, NULL));
    expect_error(gt_capture(ctx, NULL, NULL), GT_ERROR_ARGUMENT, "the step");
    expect_error(gt_capture(ctx, capture_again, NULL), GT_ERROR_GRAPH, "inside another capture");
    expect_error(gt_capture(ctx, multiply_wrongly, NULL), GT_ERROR_SHAPE, "gt_matmul: inner sizes differ");
    expect_error(gt_capture(ctx, free_context, NULL), GT_ERROR_ARGUMENT, "cannot free its own context");
}

STEP(leave_a_handle) { kept = gt_exp(x); }

TEST(the_handles_of_a_step_end_with_it) {
    build_fixture();
    ck_assert(gt_capture(ctx, leave_a_handle, NULL));
    expect_error(gt_item(kept), GT_ERROR_EXPIRED, "");
}

/* ---- Failures */

/* A capture, and the replay that is a check. */
static gt_plan *settled(void (*step)(void *unused)) {
    gt_plan *settling = gt_capture(ctx, step, NULL);
    gt_replay(settling, NULL);
    return settling;
}

static void expect_refused(gt_status status, const char *text) {
    const gt_tensor before = gt_clone(gt_detach(w));
    expect_error(gt_replay(plan, NULL), status, text);
    expect_close(w, before, 0);
}

TEST(a_freed_plan_is_refused) {
    build_fixture();
    plan = settled(train);
    gt_plan_free(plan);
    expect_refused(GT_ERROR_EXPIRED, "the plan has been freed");
    expect_error(gt_plan_free(plan), GT_ERROR_EXPIRED, "the plan has been freed");
    gt_plan_free(NULL);
    ck_assert(gt_replay(NULL, NULL) == GT_ERROR_ARGUMENT);
}

STEP(clip_and_fail) {
    gt_clip_grad_norm_tensor(&w, 1, 0);
    multiply_wrongly(NULL);
}

TEST(a_step_that_fails_has_changed_the_gradient_that_it_found) {
    build_fixture();
    accumulate(NULL);
    const gt_tensor grad = gt_grad(w);
    expect_error(gt_capture(ctx, clip_and_fail, NULL), GT_ERROR_SHAPE, "gt_matmul");
    expect_values(grad, 0, 0);
    gt_copy(grad, x);
    expect_values(gt_grad(w), 1, 2);
}

static gt_tensor replay_in_hook(gt_tensor grad CK_ATTRIBUTE_UNUSED, void *unused CK_ATTRIBUTE_UNUSED) {
    gt_replay(plan, NULL);
    return GT_NONE;
}

TEST(a_training_step_cannot_be_replayed_in_a_pass) {
    build_fixture();
    plan = settled(train);
    const gt_tensor y = total(w);
    gt_add_grad_hook(y, replay_in_hook, NULL, NULL);
    expect_error(gt_backward(y), GT_ERROR_GRAPH, "a closure may call gt_gradients, but not gt_backward");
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
static void replay_plan(void) { gt_replay(plan, NULL); }
static void free_optimizer(void) { gt_optimizer_free(optimizer); }

TEST(a_raw_kernel_cannot_pull_away_what_its_replay_needs) {
    build_fixture();
    meddling = NULL;
    plan = settled(meddle_and_train);
    meddling = free_plan;
    expect_refused(GT_ERROR_ARGUMENT, "the plan is running");
    meddling = replay_plan;
    expect_refused(GT_ERROR_ARGUMENT, "the plan is running");
    meddling = free_optimizer;
    expect_refused(GT_ERROR_GRAPH, "a raw kernel has changed");
}

TEST(raw_kernels_check_their_arguments) {
    build_fixture();
    expect_error(gt_run_raw_kernel(ctx, NULL), GT_ERROR_ARGUMENT, "the kernel");
    expect_error(run_raw(NULL, out), GT_ERROR_ARGUMENT, "the kernel's run");
    expect_error(run_raw(meddles, gt_exp(w)), GT_ERROR_GRAPH, "gt_exp");
    expect_error(gt_run_raw_kernel(ctx, &(gt_raw_kernel){.run = meddles, .state_size = SIZE_MAX}), GT_ERROR_ARGUMENT,
                 "at most 2^20 tensors");
    expect_error(gt_run_raw_kernel(ctx, &(gt_raw_kernel){.run = meddles, .input_count = 1}), GT_ERROR_ARGUMENT,
                 "inputs");
}

/* ---- What a replay leaves alone */

STEP(train_classify_and_drop) {
    train(NULL);
    gt_cross_entropy(gt_unsqueeze(w, 0), labels);
    train(NULL);
    gt_optimizer_zero_grad(optimizer);
}

TEST(a_failed_replay_leaves_what_the_failed_step_would) {
    build_fixture();
    plan = settled(train_classify_and_drop);
    gt_copy(w, VECTOR(3, 4));
    gt_copy(labels, INDICES(2));
    expect_error(gt_replay(plan, NULL), GT_ERROR_ARGUMENT, "gt_cross_entropy: ");
    expect_values(w, 2.5, 3);
    ck_assert(!gt_has_grad(w));
}

TEST(an_earlier_gradient_keeps_its_values) {
    build_fixture();
    plan = settled(train);
    const gt_tensor first = gt_grad(w);
    gt_copy(x, VECTOR(5, 6));
    gt_replay(plan, NULL);
    expect_values(first, 1, 2);
    expect_values(gt_grad(w), 5, 6);
}

TEST(the_tape_knows_of_what_a_replay_writes) {
    build_fixture();
    plan = settled(train);
    const gt_tensor y = total(gt_mul(w, w));
    gt_replay(plan, NULL);
    expect_error(gt_backward(y), GT_ERROR_GRAPH, "has been written to");
}

STEP(add_gradient_to_out) {
    accumulate(NULL);
    gt_copy(out, gt_grad(w));
}

static void count_release(void *count) { ++*(int *)count; }

TEST(a_plan_lets_go_of_all_when_it_ends) {
    out = VECTOR(0, 0);
    const size_t live = gt_memory_usage(ctx).live_bytes;
    int releases = 0;
    const gt_scope scope = gt_scope_begin(ctx);
    w = LEAF(3, 4);
    numbers[0] = 1;
    numbers[1] = 2;
    x = gt_wrap(ctx, GT_F64, GT_DIMS(2), numbers, count_release, &releases);
    plan = settled(add_gradient_to_out);
    gt_plan_own(plan, &releases, count_release);
    expect_error(gt_plan_own(plan, &releases, count_release), GT_ERROR_ARGUMENT, "owns another pointer");
    gt_scope_end(scope);
    ck_assert_int_eq(releases, 1);
    gt_plan_free(plan);
    ck_assert_int_eq(releases, 3);
    ck_assert_uint_eq(gt_memory_usage(ctx).live_bytes, live);
    expect_values(out, 2, 4);
}

/* ---- Memory */

static model trained;

STEP(train_model) { train_quietly(&trained); }

TEST_EACH(replays_do_not_call_the_allocator, 4) {
    static void (*const builders[])(model * m) = {build_tiny_mlp, build_cnn, build_gru, build_transformer};
    trained = (model){.ctx = ctx, .dtype = GT_F32, .batch = 8, .length = 16};
    builders[_i](&trained);
    plan = settled(train_model);
    gt_replay(plan, NULL);
    const uint64_t calls = gt_memory_usage(ctx).allocator_calls;
    for (int i = 0; i < 5; i++) { /* one of which is a check */
        gt_replay(plan, NULL);
    }
    ck_assert_uint_eq(gt_memory_usage(ctx).allocator_calls, calls);
}

enum { LONG_ROW = 1 << 16, ROW_BYTES = LONG_ROW * sizeof(double) };

STEP(do_unread_work) {
    gt_exp(gt_cumsum(x, 0));
    gt_copy(out, x);
}

TEST(work_that_nobody_reads_is_dropped) {
    x = noise(GT_F64, GT_DIMS(LONG_ROW));
    out = gt_clone(x);
    plan = settled(do_unread_work);
    gt_release_cache(ctx);
    gt_replay(plan, NULL);
    ck_assert_uint_lt(gt_memory_usage(ctx).cached_bytes, ROW_BYTES / 4);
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
    plan = settled(use_every_part);
    gt_replay(plan, NULL);
    return append(gt_grad(out), gt_detach(w));
}

TEST(each_allocation_of_a_capture_may_fail) { fail_each_allocation(build_for_failures, capture_and_replay, NULL); }

STEP(clip_weight) { gt_clip_grad_norm_tensor(&w, 1, 1); }

static gt_tensor capture_and_replay_clipping(void) {
    gt_set_grad(w, x);
    plan = settled(clip_weight);
    gt_replay(plan, NULL);
    return gt_grad(w);
}

TEST(each_allocation_for_a_gradient_that_is_found_may_fail) {
    fail_each_allocation(build_for_failures, capture_and_replay_clipping, NULL);
}

static void capture_and_empty_cache(void) {
    build_for_failures();
    plan = settled(use_every_part);
    gt_copy(kept, w);
    gt_release_cache(ctx);
}

static gt_tensor only_replay(void) { return gt_replay(plan, NULL) == GT_OK ? w : gt_fail(ctx, GT_ERROR_IO, "unused"); }
static void expect_same_weight(void) { expect_close(w, kept, 0); }

TEST(each_allocation_of_a_replay_may_fail) {
    fail_each_allocation(capture_and_empty_cache, only_replay, expect_same_weight);
}

STEP(update) { gt_optimizer_step(optimizer); }

static void settle_an_update_with_a_strided_parameter(void) {
    w = gt_require_grad(gt_full(ctx, GT_F64, GT_DIMS(100), 0));
    x = gt_require_grad(gt_transpose(gt_full(ctx, GT_F64, GT_DIMS(30, 30), 0), 0, 1));
    optimizer = gt_sgd_new(TENSORS(w, x), (gt_sgd_options){.lr = 1});
    gt_backward(gt_add(total(w), total(x)));
    plan = settled(update);
    kept = gt_clone(gt_detach(w));
    gt_release_cache(ctx);
}

TEST(a_replayed_optimizer_step_is_all_or_nothing) {
    fail_each_allocation(settle_an_update_with_a_strided_parameter, only_replay, expect_same_weight);
}
