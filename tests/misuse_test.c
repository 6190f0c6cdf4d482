/* Misuse from inside callbacks, and extreme arguments: the kinds of fault that tests/fuzz/api.c looks for. */
#include "support.h"

static double memory[2];
static int hook_calls;

static gt_tensor wrapped(void (*release)(void *user)) {
    hook_calls = 0;
    return gt_wrap(ctx, GT_F64, GT_DIMS(2), memory, release, ctx);
}

static void free_context(void *context) {
    hook_calls++;
    gt_context_free(context);
}

static void clear_error(void *context) {
    hook_calls++;
    gt_clear_error(context);
}

TEST(a_release_hook_cannot_free_the_context) {
    expect_error(gt_release(wrapped(free_context)), GT_ERROR_ARGUMENT, "a callback cannot free its own context");
    expect_error(gt_wrap(ctx, GT_F64, GT_DIMS(-1), memory, free_context, ctx), GT_ERROR_SHAPE, "negative length");
    ck_assert_int_eq(hook_calls, 2);
}

TEST(a_release_hook_cannot_clear_the_error_of_the_call_that_runs_it) {
    expect_error(gt_wrap(ctx, GT_F64, GT_DIMS(-1), memory, clear_error, ctx), GT_ERROR_SHAPE, "negative length");
    expect_error(gt_record(VECTOR(1), &(gt_closure){.state = ctx, .release = clear_error}), GT_ERROR_ARGUMENT,
                 "backward is NULL");
}

static void fail_and_recover(void *context) {
    gt_fail(context, GT_ERROR_IO, "the hook's own");
    clear_error(context);
}

TEST(a_release_hook_can_clear_its_own_error) {
    gt_release(wrapped(fail_and_recover));
    ck_assert_int_eq(hook_calls, 1);
}

static void make_tensors(void *context) {
    clear_error(context);
    gt_scope_begin(context);
    gt_wrap(context, GT_F64, GT_DIMS(2), memory, clear_error, context);
}

TEST(release_hooks_leave_nothing_behind_a_context_that_is_freed) {
    const gt_tensor t = wrapped(make_tensors);
    ck_assert(!gt_is_failed(gt_keep(t)));
    restart((gt_options){0}, NULL);
    ck_assert_int_eq(hook_calls, 2);
}

TEST(a_window_may_have_more_taps_than_an_integer_can_count) {
    const gt_tensor x = gt_reshape(VECTOR(1, 2, 3, 8, 4, 5, 6, 7), GT_DIMS(1, 1, 2, 2, 2));
    const gt_window window = {.size = GT_DIMS(INT32_MAX), .padding = GT_DIMS(INT32_MAX / 2)};
    gt_tensor indices;
    expect_values(gt_max_pool(x, window, &indices), 8);
    expect_values(indices, 3);
}
