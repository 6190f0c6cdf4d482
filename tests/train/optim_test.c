/* Optimizers and clipping. */
#include "support.h"

#include <float.h>

TEST(a_step_invalidates_the_graph) {
    const gt_tensor w = LEAF(2), square = gt_mul(w, w);
    gt_set_grad(w, VECTOR(1));
    gt_optimizer_step(gt_sgd_new(&w, 1, (gt_sgd_options){.lr = 0.1}));
    expect_error(gt_backward(square), GT_ERROR_GRAPH, "written to");
}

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

TEST(named_state_resumes_a_run) {
    const gt_tensor w = gt_require_grad(guarded(noise(GT_F64, GT_DIMS(3, 2)), true));
    gt_optimizer *adam = gt_adam_new(&w, 1, gt_adam_defaults(0.1));
    gt_named state[6] = {{"w", w}, gt_random_state(ctx)};
    ck_assert_int_eq(gt_optimizer_state(adam, NULL, 0), 4);
    ck_assert_int_eq(gt_optimizer_state(adam, state + 2, 4), 4);
    ck_assert_str_eq(state[5].name, "optimizer.0.exp_avg_sq");
    gt_tensor saved[6], reached = GT_NONE;
    for (int step = 0; step < 9; step++) {
        if (step == 6) reached = gt_clone(w);
        for (int i = 0; i < 6 && step == 3; i++)
            saved[i] = gt_clone(state[i].tensor);
        for (int i = 0; i < 6 && step == 6; i++)
            gt_copy(state[i].tensor, saved[i]);
        gt_set_grad(w, noise(GT_F64, gt_shape(w)));
        gt_optimizer_step(adam);
        gt_optimizer_set_lr(adam, gt_item(state[2].tensor) / 2);
    }
    expect_close(w, reached, 0);
    ck_assert(gt_item(total(gt_abs(gt_sub(w, saved[0])))) > 0);
}

TEST(frozen_and_unused_leaves_stay) {
    const gt_tensor p[] = {LEAF(1), LEAF(1), LEAF(1)};
    gt_optimizer *sgd = gt_sgd_new(p, 3, (gt_sgd_options){.lr = 1, .weight_decay = 0.5});
    gt_freeze(p[1]);
    gt_backward(gt_mul(p[0], p[1]));
    expect_values(gt_grad(p[2]), 0);
    gt_optimizer_step(sgd);
    expect_values(gt_cat(p, 3, 0), -0.5, 1, 1);
    gt_optimizer_zero_grad(sgd);
    gt_copy(gt_grad(gt_require_grad(p[1])), VECTOR(2));
    gt_optimizer_step(sgd);
    expect_values(gt_cat(p, 3, 0), -0.5, -1.5, 1);
}

TEST(clipping_may_give_its_norm_as_a_tensor) {
    const gt_tensor w = LEAF(0, 0);
    gt_set_grad(w, VECTOR(3, 4));
    expect_values(gt_clip_grad_norm_tensor(&w, 1, INFINITY), 5);
    expect_values(gt_clip_grad_norm_tensor(&w, 1, 10), 5);
    expect_values(gt_clip_grad_norm_tensor(&w, 1, 1), 5);
    expect_close(gt_grad(w), VECTOR(0.6, 0.8), 1e-6);
    expect_error(gt_clip_grad_norm_tensor(&w, 1, -1), GT_ERROR_ARGUMENT, "max_norm");
    ck_assert(gt_is_failed(gt_clip_grad_norm_tensor(NULL, 0, 1)));
}

TEST(clipping) {
    const gt_tensor p[] = {LEAF(0), LEAF(0), LEAF(0)};
    gt_set_grad(p[0], VECTOR(3));
    gt_set_grad(p[2], VECTOR(4));
    ck_assert(gt_clip_grad_norm(p, 3, INFINITY) == 5 && gt_clip_grad_norm(p, 3, 1) == 5);
    expect_values(gt_grad(p[2]), 4 / 5.000001);
}

TEST(bad_arguments_are_refused) {
    const gt_tensor m = noise(GT_F64, GT_DIMS(2, 3));
    gt_require_grad(m);
    expect_error(gt_adam_new(&m, 1, (gt_adam_options){.lr = 1, .literal = true}), GT_ERROR_ARGUMENT, "eps is 0");
    expect_error(gt_adam_new(&m, 0, gt_adam_defaults(1)), GT_ERROR_ARGUMENT, "at least one parameter");
    expect_error(gt_sgd_new(&m, -1, (gt_sgd_options){.lr = 1}), GT_ERROR_ARGUMENT, "the count is -1");
    expect_error(gt_clip_grad_norm(&m, 0, 1), GT_ERROR_ARGUMENT, "at least one parameter");
    expect_error(gt_clip_grad_norm_tensor(&m, 0, 1), GT_ERROR_ARGUMENT, "at least one parameter");
    expect_error(gt_sgd_new(&m, 1, (gt_sgd_options){.nesterov = true}), GT_ERROR_ARGUMENT, "needs a momentum");
    expect_error(gt_sgd_new(TENSORS(m, m), (gt_sgd_options){0}), GT_ERROR_ARGUMENT, "the same tensor");
    gt_optimizer *sgd = gt_sgd_new(&m, 1, (gt_sgd_options){.momentum = 0.5});
    expect_error(gt_optimizer_set_lr(sgd, NAN), GT_ERROR_ARGUMENT, "lr is nan");
    expect_error(gt_optimizer_state(sgd, (gt_named[1]){0}, 1), GT_ERROR_ARGUMENT, "room for 1");
    gt_optimizer_free(sgd);
    expect_error(gt_optimizer_step(sgd), GT_ERROR_EXPIRED, "has been freed");
}

/* ---- Adam's options */

/* Two steps from 0 with a rate of 1, against the formula with these betas. */
static void expect_betas(gt_adam_options options, double beta1, double beta2) {
    const gt_tensor w = LEAF(0);
    gt_optimizer *adam = gt_adam_new(&w, 1, options);
    double mean = 0, square = 0, expected = 0;
    for (int t = 1; t <= 2; t++) {
        const double g = t == 1 ? 100 : -0.01;
        gt_set_grad(w, VECTOR(g));
        gt_optimizer_step(adam);
        mean = beta1 * mean + (1 - beta1) * g;
        square = beta2 * square + (1 - beta2) * g * g;
        expected -= mean / (1 - pow(beta1, t)) / (sqrt(square / (1 - pow(beta2, t))) + 1e-8);
    }
    expect_values(w, expected);
}

TEST(what_adam_is_not_given_has_its_default) {
    expect_betas((gt_adam_options){.lr = 1}, 0.9, 0.999);
    expect_betas((gt_adam_options){.lr = 1, .eps = 1e-8}, 0.9, 0.999);
    expect_betas((gt_adam_options){.lr = 1, .beta1 = 0.5}, 0.5, 0.999);
    expect_betas((gt_adam_options){.lr = 1, .beta1 = 0.5, .beta2 = 0.9}, 0.5, 0.9);
}

TEST(a_beta_of_zero_that_was_chosen_never_becomes_the_default) {
    gt_adam_options chosen = gt_adam_defaults(1);
    chosen.beta1 = 0;
    expect_betas(chosen, 0, 0.999);
    chosen.beta2 = 0;
    expect_betas(chosen, 0, 0);
    gt_adam_options unclear = {.lr = 1, .beta1 = 0, .beta2 = 0.9, .eps = 1e-8};
    const gt_tensor w = LEAF(0);
    expect_error(gt_adam_new(&w, 1, unclear), GT_ERROR_ARGUMENT, ".literal = true if 0 is meant");
    unclear.literal = true;
    expect_betas(unclear, 0, 0.9);
}

/* ---- Small updates in F32 */

/* The mean of weights that start at 1, after noisy steps that are the same in each call. */
static double mean_after_adamw(double weight_decay) {
    const gt_tensor w = gt_require_grad(gt_full(ctx, GT_F32, GT_DIMS(1003), 1));
    gt_optimizer *adamw =
        gt_adam_new(&w, 1, (gt_adam_options){.lr = 1e-4, .weight_decay = weight_decay, .decoupled = true});
    gt_copy(gt_random_state(ctx).tensor, INDICES(5));
    for (int step = 0; step < 2000; step++) {
        const gt_scope scope = gt_scope_begin(ctx);
        gt_set_grad(w, gt_uniform(ctx, GT_F32, gt_shape(w), -1, 1));
        gt_optimizer_step(adamw);
        gt_scope_end(scope);
    }
    return gt_item(gt_mean(gt_cast(w, GT_F64), GT_ALL_AXES, false));
}

TEST_EACH(a_decay_below_the_precision_of_the_weights_counts, INSTRUCTION_SETS) {
    if (!restart_on(_i, 1)) return;
    const double undecayed = mean_after_adamw(0);
    ck_assert_double_eq_tol(undecayed - mean_after_adamw(1e-4), 2e-5, 1e-6);
    ck_assert_double_eq_tol(undecayed - mean_after_adamw(1e-3), 2e-4, 1e-6);
}

TEST_EACH(a_small_decay_also_reaches_weights_whose_gradient_is_zero, INSTRUCTION_SETS) {
    if (!restart_on(_i, 1)) return;
    const gt_tensor w = gt_require_grad(gt_full(ctx, GT_F32, GT_DIMS(1), 1));
    gt_optimizer *adamw = gt_adam_new(&w, 1, (gt_adam_options){.weight_decay = 1e-4, .decoupled = true});
    gt_set_grad(w, gt_full(ctx, GT_F32, GT_DIMS(1), 0));
    for (int step = 0; step < 4000; step++) {
        gt_optimizer_set_lr(adamw, 1e-4 * step / 4000);
        gt_optimizer_step(adamw);
    }
    ck_assert_double_eq_tol(1 - gt_item(w), 2e-5, 2e-6);
}

TEST_EACH(adamw_leaves_an_infinite_weight_infinite, INSTRUCTION_SETS) {
    if (!restart_on(_i, 1)) return;
    const gt_tensor w = LEAF(-INFINITY, 8);
    gt_set_grad(w, VECTOR(0, 0));
    gt_optimizer_step(gt_adam_new(&w, 1, (gt_adam_options){.lr = 1, .weight_decay = 0.25, .decoupled = true}));
    expect_values(w, -INFINITY, 6);
}

TEST_EACH(betas_at_both_ends_keep_their_precision, INSTRUCTION_SETS) {
    if (!restart_on(_i, 1)) return;
    const gt_tensor w = gt_require_grad(gt_full(ctx, GT_F32, GT_DIMS(4099), 0));
    gt_optimizer *adam = gt_adam_new(&w, 1, (gt_adam_options){.beta2 = 1 - 1e-6, .eps = 1e-8, .literal = true});
    gt_named state[4];
    gt_optimizer_state(adam, state, 4);
    const gt_tensor mean = state[2].tensor, square = state[3].tensor;
    const gt_tensor grad = gt_full(ctx, GT_F32, gt_shape(w), 0.1), before = gt_uniform(ctx, GT_F32, gt_shape(w), 1, 2);
    gt_copy(mean, gt_scalar_like(w, 1e9));
    gt_copy(square, before);
    gt_set_grad(w, grad);
    gt_optimizer_step(adam);
    expect_close(mean, grad, 0);
    const double lost = gt_item(total(gt_sub(before, square))) / gt_item(total(before));
    ck_assert_double_eq_tol(lost, 0.993e-6, 0.004e-6); /* 1e-6, less what the gradient adds */
}

/* ---- Both ends of the range */

enum { WIDTH = 19, SWEPT_STEPS = 24 };

/* Lane by lane: a steady gradient, one that changes sign, one that falls to 1, one that rises from 1, and 0. */
static double gradient_at(int lane, int step, double size) {
    switch (lane % 5) {
    case 0: return size;
    case 1: return step % 3 == 0 ? -size : size / 2;
    case 2: return step < 4 ? size : 1;
    case 3: return step < 4 ? 1 : size;
    default: return 0;
    }
}

/* The reference keeps the root of the mean square in doubles, so nothing in it leaves the range. */
static void check_adam_at(gt_dtype dtype, double size, double eps) {
    const gt_adam_options o = {.lr = 0.5, .beta1 = 0.9, .beta2 = 0.999, .eps = eps};
    const gt_tensor w = gt_require_grad(gt_full(ctx, dtype, GT_DIMS(WIDTH), 0));
    gt_optimizer *adam = gt_adam_new(&w, 1, o);
    double mean[WIDTH] = {0};
    double root[WIDTH] = {0};
    for (int step = 0; step < SWEPT_STEPS; step++) {
        double grad[WIDTH];
        double moved[WIDTH];
        for (int i = 0; i < WIDTH; i++) {
            grad[i] = gradient_at(i, step, size);
        }
        gt_copy(w, gt_scalar_like(w, 0));
        gt_set_grad(w, vector_of(dtype, grad, WIDTH));
        gt_optimizer_step(adam);
        gt_read(w, GT_F64, moved, WIDTH);
        for (int i = 0; i < WIDTH; i++) {
            mean[i] = o.beta1 * mean[i] + (1 - o.beta1) * grad[i];
            root[i] = hypot(sqrt(o.beta2) * root[i], sqrt(1 - o.beta2) * grad[i]);
            const double divisor = root[i] / sqrt(1 - pow(o.beta2, step + 1)) + eps;
            const double expected = -o.lr * (mean[i] / divisor) / (1 - pow(o.beta1, step + 1));
            const double scale = fmax(fabs(expected), fmin(size / divisor, 1) / 10); /* the mean may cancel */
            if (fabs(moved[i] - expected) <= (dtype == GT_F32 ? 1e-5 : 1e-13) * scale) continue;
            fail_case("%s, gradients of %g, eps %g: step %d moves element %d by %g, not %g", gt_dtype_name(dtype), size,
                      eps, step, i, moved[i], expected);
        }
    }
    gt_optimizer_free(adam);
}

TEST_EACH(adam_is_right_at_any_size_of_gradient, INSTRUCTION_SETS) {
    if (!restart_on(_i, 1)) return;
    for (int exponent = -34; exponent <= 38; exponent++) {
        const gt_scope scope = gt_scope_begin(ctx);
        check_adam_at(GT_F32, 3 * pow(10, exponent), 1e-8);
        check_adam_at(GT_F32, 3 * pow(10, exponent), 1e-15);
        check_adam_at(GT_F32, 3 * pow(10, exponent), 1e-50);
        check_adam_at(GT_F64, 1.7 * pow(10, 8 * exponent + 4), 1e-8);
        check_adam_at(GT_F64, 1.7 * pow(10, 8 * exponent + 4), 1e-300);
        gt_scope_end(scope);
    }
}

TEST(adam_spreads_no_infinity_or_nan_to_other_elements) {
    const gt_tensor w = LEAF(0, 0, 0);
    gt_set_grad(w, VECTOR(INFINITY, NAN, 2));
    gt_optimizer_step(gt_adam_new(&w, 1, (gt_adam_options){.lr = 1, .eps = 1e-20}));
    expect_values(w, NAN, NAN, -1);
}

/* What is stored shows it without a clock: a subnormal average would stay, as rounding undoes its decay. */
TEST_EACH(no_average_is_left_subnormal, 2 * INSTRUCTION_SETS) {
    if (!restart_on(_i / 2, 1)) return;
    const gt_dtype dtype = _i % 2 == 0 ? GT_F32 : GT_F64;
    const double smallest = dtype == GT_F32 ? (double)FLT_MIN : DBL_MIN;
    const gt_tensor w = gt_require_grad(gt_full(ctx, dtype, GT_DIMS(3), 1));
    gt_optimizer *const optimizers[] = {
        gt_sgd_new(&w, 1, (gt_sgd_options){.lr = 1e-3, .momentum = 0.9}),
        gt_adam_new(&w, 1, (gt_adam_options){.lr = 1e-3, .beta1 = 0.9, .beta2 = 0.9, .eps = 1e-8}),
        gt_adam_new(&w, 1, (gt_adam_options){.lr = 1e-3, .beta1 = 0.9, .beta2 = 0.9, .eps = 1e-300}),
    };
    gt_set_grad(w, gt_full(ctx, dtype, GT_DIMS(3), 0));
    for (int i = 0; i < 3; i++) {
        gt_named state[4];
        const int count = gt_optimizer_state(optimizers[i], state, 4);
        const int first_average = i == 0 ? 1 : 2;
        for (int s = first_average; s < count; s++) {
            gt_copy(state[s].tensor, gt_scalar_like(w, 100 * smallest));
        }
        for (int step = 0; step < 80; step++) {
            gt_optimizer_step(optimizers[i]);
        }
        for (int s = first_average; s < count; s++) {
            expect_close(state[s].tensor, gt_full(ctx, dtype, GT_DIMS(3), 0), 0);
        }
    }
}

static void check_clipping_at(gt_dtype dtype, double size, double max_norm) {
    const gt_tensor p[] = {gt_require_grad(gt_full(ctx, dtype, GT_DIMS(9), 0)),
                           gt_require_grad(gt_full(ctx, dtype, GT_DIMS(16), 0))};
    gt_set_grad(p[0], gt_full(ctx, dtype, GT_DIMS(9), size));
    gt_set_grad(p[1], gt_full(ctx, dtype, GT_DIMS(16), -size));
    const double norm = gt_clip_grad_norm(p, 2, max_norm);
    const double clipped = gt_item(gt_max(gt_grad(p[0]), GT_ALL_AXES, false));
    const double expected = fmin(size, size / (size + 1e-6 / 5) / 5 * max_norm);
    const double tolerance = dtype == GT_F32 ? 1e-6 : 1e-14;
    const bool norm_is_right = norm == 5 * size || fabs(norm / 5 / size - 1) < tolerance;
    if (norm_is_right && fabs(clipped / expected - 1) < tolerance) return;
    fail_case("%s, gradients of %g: the norm is %g, and they become %g, not %g", gt_dtype_name(dtype), size, norm,
              clipped, expected);
}

TEST(clipping_is_right_at_any_size_of_gradient) {
    for (int exponent = -36; exponent <= 38; exponent++) {
        check_clipping_at(GT_F32, 3 * pow(10, exponent), 1);
        check_clipping_at(GT_F64, 1.7 * pow(10, 8 * exponent + 4), 1);
        if (exponent < 0) continue;
        check_clipping_at(GT_F32, 3 * pow(10, exponent), 1e-20);
        check_clipping_at(GT_F64, 1.7 * pow(10, 8 * exponent + 4), 1e-200);
    }
    const gt_tensor p[] = {LEAF(0), LEAF(0)};
    gt_set_grad(p[0], VECTOR(INFINITY));
    gt_set_grad(p[1], VECTOR(1));
    ck_assert(isinf(gt_clip_grad_norm(p, 2, INFINITY)));
    expect_values(gt_grad(p[1]), 1);
    gt_set_grad(p[1], VECTOR(NAN));
    ck_assert(isnan(gt_clip_grad_norm(p, 2, 1)));
}

/* A check of each pair for duplicates would take this test many seconds. */
TEST(many_parameters) {
    enum { COUNT = 40000 };
    static gt_tensor p[COUNT];
    const gt_tensor one = VECTOR(1);
    for (int i = 0; i < COUNT; i++) {
        p[i] = gt_require_grad(gt_detach(one));
        gt_set_grad(p[i], one);
    }
    ck_assert_double_eq_tol(gt_clip_grad_norm(p, COUNT, INFINITY), 200, 1e-9);
    gt_optimizer_step(gt_sgd_new(p, COUNT, (gt_sgd_options){.lr = 1}));
    expect_values(one, 1 - COUNT);
    p[COUNT - 1] = p[7];
    expect_error(gt_sgd_new(p, COUNT, (gt_sgd_options){0}), GT_ERROR_ARGUMENT, "7 and 39999 are the same");
}
