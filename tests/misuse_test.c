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

/* ---- Closures and hooks that meddle with a pass */

static gt_tensor victim;

/* An identity, by this closure, that saves its result. */
static gt_tensor through(void (*backward)(const gt_backward_args *args, gt_tensor *grads), gt_tensor x) {
    const gt_tensor y = gt_clone(x);
    return gt_record(y, &(gt_closure){"meddler", backward, &x, 1, &y, 1, .higher_order = true});
}

static void give_one_workspace(const gt_backward_args *args, gt_tensor *grads) {
    gt_copy(victim, args->grad);
    grads[0] = victim;
}

static void write_to_the_gradient(const gt_backward_args *args, gt_tensor *grads) {
    grads[0] = gt_neg(args->grad);
    gt_copy(args->grad, grads[0]);
}

TEST_EACH(a_gradient_that_waits_is_not_written_to, 4) {
    const gt_tensor a = LEAF(1, 2), b = LEAF(3, 4), seed = VECTOR(1, 1);
    const gt_tensor other = (gt_tensor[]){b, a, gt_exp(b), gt_narrow(LEAF(1, 2, 3), 0, 0, 2)}[_i];
    victim = VECTOR(0, 0);
    const gt_tensor early = through(give_one_workspace, a), late = through(give_one_workspace, other);
    expect_error(gt_backward_with(gt_sub(early, late), seed, 0), GT_ERROR_GRAPH, "while the pass still needed it");
    const gt_tensor whole = LEAF(1, 2, 3), writer = through(write_to_the_gradient, a),
                    slice = gt_narrow(whole, 0, 0, 2);
    expect_error(gt_backward_with(gt_add(writer, _i % 2 ? b : slice), seed, 0), GT_ERROR_GRAPH, "still needed it");
    ck_assert(!gt_has_grad(a) && !gt_has_grad(b));
}

static void release_the_leaf(const gt_backward_args *args, gt_tensor *grads) {
    gt_release(victim);
    grads[0] = args->grad;
}

static void freeze_the_leaf(const gt_backward_args *args, gt_tensor *grads) {
    gt_freeze(victim);
    grads[0] = args->grad;
}

TEST(a_closure_cannot_cut_a_gradient_short) {
    gt_tensor grad;
    victim = LEAF(1);
    expect_error(gt_backward(through(freeze_the_leaf, victim)), GT_ERROR_GRAPH, "cannot be frozen during");
    const gt_tensor y = gt_add(through(release_the_leaf, gt_scale(victim, 10)), victim);
    gt_gradients(y, GT_NONE, &victim, 1, &grad, 0);
    expect_values(grad, 11);
}

static void differentiate_own_result(const gt_backward_args *args, gt_tensor *grads) {
    gt_gradients(args->saved[0], args->grad, &victim, 1, grads, GT_RETAIN_GRAPH);
}

TEST(a_closure_cannot_recurse_without_end) {
    victim = LEAF(1);
    expect_error(gt_backward_with(through(differentiate_own_result, victim), GT_NONE, GT_RETAIN_GRAPH), GT_ERROR_GRAPH,
                 "nested 64 deep");
}

static void leave_a_scope_open(void *context) { gt_no_grad_begin(context); }

TEST(a_scope_that_a_hook_leaves_open_ends_with_it) {
    gt_release(wrapped(leave_a_scope_open));
    ck_assert(gt_is_recording(ctx));
}

static void raise_error(void *context) { gt_fail(context, GT_ERROR_IO, "from the hook"); }

TEST(a_hook_that_fails_does_not_leave_half_the_gradients) {
    const gt_tensor a = LEAF(1, 2), b = LEAF(3, 4);
    const gt_scope scope = gt_scope_begin(ctx);
    gt_backward_with(total(gt_exp(gt_mul(gt_add(a, b), wrapped(raise_error)))), GT_NONE, GT_CREATE_GRAPH);
    gt_scope_end(scope);
    expect_error(gt_backward(total(gt_add(a, b))), GT_ERROR_IO, "from the hook");
    expect_values(gt_grad(a), 1, 1);
    expect_values(gt_grad(b), 1, 1);
}

static gt_tensor times_victim(const gt_tensor *x, void *user) {
    (void)user;
    return gt_mul(x[0], victim);
}

TEST(a_checkpoint_notices_that_its_function_changed) {
    victim = VECTOR(2);
    const gt_tensor y = gt_checkpoint(times_victim, TENSORS(LEAF(1)), NULL);
    gt_copy(victim, VECTOR(7));
    expect_error(gt_backward(y), GT_ERROR_GRAPH, "gave other values");
}

/* ---- Parameters that are not what an optimizer expects */

TEST(leaves_that_share_storage_both_update_it) {
    const gt_tensor w = gt_require_grad(gt_full(ctx, GT_F64, GT_DIMS(2, 2), 0));
    const gt_tensor tied = gt_require_grad(gt_detach(gt_transpose(w, 0, 1)));
    gt_backward(total(gt_add(w, gt_scale(tied, 10))));
    gt_optimizer_step(gt_sgd_new(TENSORS(w, tied), (gt_sgd_options){.lr = 1}));
    expect_values(w, -11, -11, -11, -11);
}

TEST(clipping_in_corners) {
    const gt_tensor w = gt_require_grad(gt_full(ctx, GT_F32, GT_DIMS(4), 1));
    gt_set_grad(w, gt_full(ctx, GT_F32, GT_DIMS(4), 0x1p70));
    expect_error(gt_clip_grad_norm(TENSORS(w, w), 1), GT_ERROR_ARGUMENT, "are the same tensor");
    ck_assert(gt_clip_grad_norm(&w, 1, 1) == 0x1p71);
    expect_values(gt_grad(w), 0.5, 0.5, 0.5, 0.5);
    gt_backward_with(total(gt_exp(w)), GT_NONE, GT_CREATE_GRAPH);
    expect_error(gt_clip_grad_norm(&w, 1, 1), GT_ERROR_GRAPH, "has a history");
}
