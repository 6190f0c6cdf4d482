/* Users' closures and release hooks, well and badly behaved. */
#include "own_exp.h"
#include "support.h"

TEST(users_closures_are_checked) {
    const gt_tensor x = LEAF(0, 1);
    const gt_scope scope = gt_scope_begin(ctx);
    releases = 0;
    gt_backward(total(own_exp(x, RIGHT, false)));
    expect_values(gt_grad(x), 1, exp(1));
    expect_error(gt_backward_with(total(own_exp(x, RIGHT, false)), GT_NONE, GT_CREATE_GRAPH), GT_ERROR_GRAPH,
                 "not of higher order");
    expect_error(gt_backward(total(own_exp(x, NOTHING, false))), GT_ERROR_GRAPH, "no gradient for its input 0");
    expect_error(gt_backward(total(own_exp(x, WRONG_SHAPE, false))), GT_ERROR_SHAPE, "of shape [3]");
    expect_error(gt_backward(total(own_exp(x, WRONG_DTYPE, false))), GT_ERROR_DTYPE, "F32");
    expect_error(gt_backward(total(own_exp(x, NESTS, false))), GT_ERROR_GRAPH,
                 "not gt_backward (in the backward of my \"exp\" & co)");
    expect_error(gt_backward(total(own_exp(x, ENDS_SCOPE, false))), GT_ERROR_ARGUMENT, "opened outside");
    expect_error(gt_backward(total(own_exp(x, FREES, false))), GT_ERROR_ARGUMENT, "its own context");
    own_exp(gt_detach(x), RIGHT, false);
    gt_scope_end(scope);
    ck_assert_int_eq(releases, 9);
}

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

/* ---- gt_run_callback */

static void end_scope(void *scope) { gt_scope_end(*(gt_scope *)scope); }

TEST(a_guarded_callback_cannot_end_what_its_caller_holds) {
    gt_scope scope = gt_scope_begin(ctx);
    const gt_tensor held = VECTOR(1);
    expect_error(gt_run_callback(ctx, free_context, ctx), GT_ERROR_ARGUMENT, "its own context");
    expect_error(gt_run_callback(ctx, end_scope, &scope), GT_ERROR_ARGUMENT, "opened outside");
    expect_values(held, 1);
    gt_scope_end(scope);
}

TEST(a_guarded_callback_runs_under_an_error_and_clears_only_its_own) {
    hook_calls = 0;
    gt_fail(ctx, GT_ERROR_FORMAT, "standing");
    expect_error(gt_run_callback(ctx, clear_error, ctx), GT_ERROR_FORMAT, "standing");
    gt_run_callback(ctx, fail_and_recover, ctx);
    ck_assert_int_eq(gt_error(ctx), GT_OK);
    ck_assert_int_eq(hook_calls, 2);
    expect_error(gt_run_callback(ctx, raise_error, ctx), GT_ERROR_IO, "from the hook");
}

static void make_one_outside_and_one_inside_a_scope(void *user) {
    gt_tensor *made = user;
    made[0] = VECTOR(1);
    gt_no_grad_begin(ctx);
    made[1] = VECTOR(2);
}

TEST(a_guarded_callback_s_handles_go_to_its_caller_and_its_scopes_end) {
    gt_tensor made[2];
    const gt_scope scope = gt_scope_begin(ctx);
    gt_run_callback(ctx, make_one_outside_and_one_inside_a_scope, made);
    ck_assert(gt_is_recording(ctx));
    expect_values(made[0], 1);
    expect_error(gt_item(made[1]), GT_ERROR_EXPIRED, "gt_item");
    gt_scope_end(scope);
    expect_error(gt_item(made[0]), GT_ERROR_EXPIRED, "gt_item");
}

TEST(a_guarded_callback_needs_neither_context_nor_function) {
    hook_calls = 0;
    gt_run_callback(NULL, clear_error, ctx);
    gt_run_callback(ctx, NULL, NULL);
    ck_assert_int_eq(hook_calls, 1);
}

static void count_with_a_call(void *count) {
    gt_release(gt_full(ctx, GT_U8, GT_NO_DIMS, 0));
    ++*(int *)count;
}

TEST(many_hooks_that_call_back_need_no_stack) {
    enum { HOOKS = 50000 };
    int calls = 0;
    const gt_scope scope = gt_scope_begin(ctx);
    for (int i = 0; i < HOOKS; i++) {
        gt_wrap(ctx, GT_U8, GT_DIMS(0), NULL, count_with_a_call, &calls);
    }
    gt_scope_end(scope);
    ck_assert_int_eq(calls, HOOKS);
}

static void release_later_backward(const gt_backward_args *args, gt_tensor *grads) {
    grads[0] = gt_neg(args->grad);
    gt_release_later(args->grad);
    gt_release_later(grads[0]);
}

TEST(releasing_a_scoped_handle_later_ends_no_handle_that_reuses_its_slot) {
    const gt_tensor x = LEAF(1, 2);
    gt_tensor y = x;
    for (int i = 0; i < 3; i++) {
        y = gt_record(gt_neg(y), &(gt_closure){.backward = release_later_backward, .inputs = &y, .input_count = 1});
    }
    expect_values(gradient_of_sum(y, x), -1, -1);
}
