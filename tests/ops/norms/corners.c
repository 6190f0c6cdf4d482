/* Softmax, norms and dropout: corners and refusals. */
#include "support.h"

TEST(batch_norm_statistics) {
    const gt_tensor mean = VECTOR(0), variance = VECTOR(1), x = gt_require_grad(gt_unsqueeze(VECTOR(1, 3), 1));
    const gt_tensor pending = gt_add(gt_batch_norm(x, mean, variance, GT_NONE, GT_NONE, false, 0.1, 0),
                                     gt_batch_norm(x, VECTOR(0), VECTOR(1), GT_NONE, GT_NONE, true, 0.1, 0));
    gt_batch_norm(x, mean, variance, GT_NONE, GT_NONE, true, 0.1, 1e-5);
    expect_values(mean, 0.2);
    expect_values(variance, 1.1);
    expect_values(gradient_of_sum(pending, x), 1, 1);
    expect_error(gt_batch_norm(gt_narrow(x, 0, 0, 1), mean, variance, GT_NONE, GT_NONE, true, 0.1, 1e-5),
                 GT_ERROR_SHAPE, "more than one value");
}

TEST(layer_norm_of_a_large_mean) {
    const gt_tensor x = gt_arange(ctx, GT_F32, 40000, 40004, 1);
    expect_close(gt_layer_norm(x, GT_DIMS(4), GT_NONE, GT_NONE, 1e-5),
                 gt_cast(VECTOR(-1.3416, -0.4472, 0.4472, 1.3416), GT_F32), 1e-4);
}

TEST(softmax_of_huge_scores) {
    expect_values(gt_softmax(VECTOR(1000, 1000, -1000), 0), 0.5, 0.5, 0);
    expect_values(gt_log_softmax(VECTOR(-1000, -2000), 0), 0, -1000);
    expect_values(gt_max(gt_softmax(gt_full(ctx, GT_F64, GT_DIMS(40), 1000), 0), GT_ALL_AXES, false), 0.025);
    expect_values(gt_logsumexp(gt_full(ctx, GT_F64, GT_DIMS(40), -INFINITY), GT_ALL_AXES, false), -INFINITY);
}

static gt_tensor f32(gt_tensor t) { return gt_cast(t, GT_F32); }

TEST(a_constant_channel_normalizes_to_zero) {
    const gt_dims shapes[] = {GT_DIMS(1000, 1), GT_DIMS(37, 21), GT_DIMS(7, 3, 99)};
    for (int i = 0; i < 3; i++) {
        const gt_tensor x = gt_full(ctx, GT_F32, shapes[i], 7654321);
        const gt_tensor zero = gt_full(ctx, GT_F32, shapes[i], 0);
        const gt_tensor mean = gt_full(ctx, GT_F32, GT_DIMS(shapes[i].at[1]), 0);
        const gt_tensor variance = gt_add_scalar(mean, 1);
        expect_close(gt_batch_norm(x, mean, variance, GT_NONE, GT_NONE, true, 1, 1e-5), zero, 0);
        expect_close(mean, gt_full(ctx, GT_F32, gt_shape(mean), 7654321), 0);
        expect_close(variance, gt_full(ctx, GT_F32, gt_shape(mean), 0), 0);
        expect_close(gt_group_norm(x, 1, GT_NONE, GT_NONE, 1e-5), zero, 0);
    }
    const gt_tensor huge = VECTOR(1e300, 1e300);
    expect_values(gt_layer_norm(huge, GT_DIMS(2), GT_NONE, GT_NONE, 1e-300), 0, 0);
}

TEST_EACH(a_group_of_one_has_no_gradient, INSTRUCTION_SETS) {
    if (!restart_on(_i, 1)) return;
    const gt_tensor x = gt_require_grad(noise(GT_F32, GT_DIMS(4, 5)));
    const gt_tensor y = gt_group_norm(x, 5, noise(GT_F32, GT_DIMS(5)), GT_NONE, 1e-5);
    expect_close(gradient_of_sum(gt_mul(y, noise(GT_F32, gt_shape(y))), x), gt_full(ctx, GT_F32, gt_shape(x), 0), 0);
}

TEST(running_statistics_at_the_ends_of_the_range) {
    const gt_tensor x = f32(gt_reshape(VECTOR(-3e19, 3e38, 7654321, 3e19, 3e38, 7654321.5), GT_DIMS(2, 3)));
    const gt_tensor mean = f32(VECTOR(0, 0, 0));
    const gt_tensor variance = f32(VECTOR(0, 0, 0));
    gt_batch_norm(x, mean, variance, GT_NONE, GT_NONE, true, 0.125, 1e-5);
    expect_close(mean, f32(VECTOR(0, 3e38 / 8, 7654321.25 / 8)), 2e-7);
    expect_close(variance, f32(VECTOR(18e38 / 8, 0, 0.125 / 8)), 2e-7);
    const gt_tensor far = f32(gt_reshape(VECTOR(3e38), GT_DIMS(1, 1)));
    expect_close(gt_batch_norm(far, f32(VECTOR(-3e38)), f32(VECTOR(1e38)), GT_NONE, GT_NONE, false, 0, 1e-5),
                 gt_full(ctx, GT_F32, GT_DIMS(1, 1), 6e19), 3e-7);
}

TEST(an_outlier_in_first_place_does_not_spoil_the_mean) {
    enum { LENGTH = 30001 };
    const gt_tensor x = gt_cat(TENSORS(f32(VECTOR(12345.678)), gt_full(ctx, GT_F32, GT_DIMS(LENGTH - 1), 0.1)), 0);
    const gt_tensor y = gt_layer_norm(x, GT_DIMS(LENGTH), GT_NONE, GT_NONE, 0);
    ck_assert_double_eq_tol(gt_item(gt_narrow(y, 0, 1, 1)) * sqrt(LENGTH - 1), -1, 1e-6);
}

TEST(evaluation_differentiates_the_running_statistics) {
    const gt_tensor inputs[] = {gt_require_grad(noise(GT_F64, GT_DIMS(3, 2, 2))), LEAF(0.3, -2), LEAF(0.5, 2),
                                LEAF(2, -1), LEAF(1, 3)};
    const gt_tensor y = gt_batch_norm(inputs[0], inputs[1], inputs[2], inputs[3], inputs[4], false, 0.1, 1e-5);
    gt_tensor column[5];
    for (int i = 1; i < 5; i++) {
        column[i] = gt_unsqueeze(inputs[i], 1);
    }
    const gt_tensor h = gt_div(gt_sub(inputs[0], column[1]), gt_sqrt(gt_add_scalar(column[2], 1e-5)));
    const gt_tensor composed = gt_add(gt_mul(h, column[3]), column[4]);
    const gt_tensor seed = noise(GT_F64, gt_shape(y));
    for (int i = 0; i < 5; i++) {
        const gt_tensor first = recorded_gradient(y, seed, inputs[i]);
        const gt_tensor expected = recorded_gradient(composed, seed, inputs[i]);
        gt_tensor fused;
        gt_gradients(y, seed, &inputs[i], 1, &fused, GT_RETAIN_GRAPH);
        expect_close(fused, expected, 1e-12);
        expect_close(first, expected, 1e-12);
        if (i == 4) continue; /* the bias's gradient is a constant */
        expect_close(recorded_gradient(total(first), GT_NONE, inputs[2]),
                     recorded_gradient(total(expected), GT_NONE, inputs[2]), 1e-12);
    }
}

TEST(evaluation_refuses_an_input_that_was_refilled) {
    const gt_tensor x = gt_unsqueeze(VECTOR(1, 3), 1);
    const gt_tensor y = gt_batch_norm(x, VECTOR(1), VECTOR(4), LEAF(5), GT_NONE, false, 0, 0);
    gt_copy(x, gt_scale(x, 10));
    expect_error(gt_backward(total(y)), GT_ERROR_GRAPH, "gt_batch_norm saved has been written to");
}

TEST(norms_of_nothing_give_zero_gradients) {
    const gt_tensor w = LEAF(1, 2);
    const gt_dims shapes[] = {GT_DIMS(0, 2, 3), GT_DIMS(3, 2, 0)};
    for (int i = 0; i < 2; i++) {
        const gt_tensor x = gt_require_grad(gt_full(ctx, GT_F64, shapes[i], 0));
        const gt_tensor y = gt_add(gt_group_norm(x, 2, w, w, 0), gt_batch_norm(x, GT_NONE, GT_NONE, w, w, true, 0, 0));
        expect_close(recorded_gradient(total(y), GT_NONE, x), x, 0);
        expect_values(recorded_gradient(total(y), GT_NONE, w), 0, 0);
        expect_values(gradient_of_sum(y, w), 0, 0);
    }
    expect_shape(gt_group_norm(gt_full(ctx, GT_F32, GT_DIMS(2, 0), 0), INT64_MAX, GT_NONE, GT_NONE, 0), 2, 0);
}

TEST(logsumexp_shares_its_gradient_at_any_offset) {
    const gt_tensor x = gt_require_grad(f32(gt_reshape(VECTOR(-1e9, -1e9, -1e6, -1e6, 3e38, 3e38), GT_DIMS(3, 2))));
    const gt_tensor y = gt_logsumexp(x, GT_DIMS(1), false);
    expect_values(recorded_gradient(total(y), GT_NONE, x), 0.5, 0.5, 0.5, 0.5, 0.5, 0.5);
    expect_values(gradient_of_sum(y, x), 0.5, 0.5, 0.5, 0.5, 0.5, 0.5);
    ck_assert_double_eq_tol(gt_item(gt_logsumexp(f32(VECTOR(0, -30)), GT_ALL_AXES, false)) / exp(-30), 1, 1e-6);
    const gt_tensor columns = gt_expand(f32(gt_unsqueeze(VECTOR(0, -30), 1)), GT_DIMS(2, 19));
    expect_close(gt_scale(gt_logsumexp(columns, GT_DIMS(0), false), exp(30)), gt_full(ctx, GT_F32, GT_DIMS(19), 1),
                 1e-6);
}

TEST_EACH(logsumexp_takes_any_axes_of_any_view, INSTRUCTION_SETS) {
    if (!restart_on(_i, 3)) return;
    const gt_tensor base = noise(GT_F64, GT_DIMS(3, 131, 1, 9));
    const gt_tensor views[] = {
        base,
        guarded(base, true),
        gt_permute(base, GT_DIMS(3, 2, 0, 1)),
        gt_expand(base, GT_DIMS(3, 131, 8, 9)),
        gt_narrow(noise(GT_F64, GT_DIMS(2, 1100, 2, 3)), 3, 1, 1),
    };
    for (int i = 0; i < 5 * 16; i++) {
        const gt_scope scope = gt_scope_begin(ctx);
        const gt_tensor x = views[i / 16];
        gt_dims axes = GT_NO_DIMS;
        for (int axis = 0; axis < 4; axis++) {
            if (i >> axis & 1) axes.at[axes.count++] = axis;
        }
        name_case("view %d, set of axes %d", i / 16, i % 16);
        expect_close(gt_logsumexp(x, axes, false), gt_log(gt_sum(gt_exp(x), axes, false)), 1e-12);
        gt_scope_end(scope);
    }
}

TEST_EACH(softmax_and_logsumexp_of_what_is_not_finite, INSTRUCTION_SETS) {
    if (!restart_on(_i, 1)) return;
    const struct {
        double first, others, logsumexp, last_softmax;
    } cases[] = {
        {INFINITY, 1000, INFINITY, NAN},
        {-INFINITY, -INFINITY, -INFINITY, NAN},
        {3, -INFINITY, 3, 0},
        {NAN, 0, NAN, NAN},
        {NAN, INFINITY, NAN, NAN},
        {NAN, -INFINITY, NAN, NAN},
    };
    for (int i = 0; i < 2 * 6; i++) {
        const gt_tensor rest = gt_full(ctx, GT_F64, GT_DIMS(i % 2 ? 2 : 40), cases[i / 2].others);
        const gt_tensor x =
            gt_expand(gt_cat(TENSORS(VECTOR(cases[i / 2].first), rest), 0), GT_DIMS(9, gt_numel(rest) + 1));
        const gt_tensor last = gt_full(ctx, GT_F64, GT_DIMS(9, 1), cases[i / 2].last_softmax);
        name_case("%g, then %s of %g", cases[i / 2].first, tensor_text(rest), cases[i / 2].others);
        expect_close(gt_logsumexp(x, GT_DIMS(1), false), gt_full(ctx, GT_F64, GT_DIMS(9), cases[i / 2].logsumexp), 0);
        expect_close(gt_narrow(gt_softmax(x, 1), 1, -1, 1), last, 0);
        expect_close(gt_narrow(gt_log_softmax(x, 1), 1, -1, 1), gt_log(last), 0);
    }
}

TEST(logsumexp_copies_no_view) {
    const gt_tensor matrix = gt_full(ctx, GT_F32, GT_DIMS(500, 400), 1);
    const gt_tensor expanded = gt_expand(VECTOR(2), GT_DIMS(1 << 20, 1 << 20));
    const size_t before = gt_memory_usage(ctx).peak_bytes;
    const double of_expanded = gt_item(gt_logsumexp(expanded, GT_ALL_AXES, false));
    const double of_narrowed = gt_item(gt_logsumexp(gt_narrow(matrix, 1, 0, 300), GT_ALL_AXES, false));
    gt_logsumexp(matrix, GT_DIMS(0), false);
    ck_assert_uint_lt(gt_memory_usage(ctx).peak_bytes - before, 20000);
    ck_assert_double_eq_tol(of_expanded, 2 + 40 * log(2), 1e-12);
    ck_assert_double_eq_tol(of_narrowed, 1 + log(500 * 300), 1e-5);
}

TEST(log_softmax_keeps_the_digits_of_a_sure_class) {
    const gt_tensor x = gt_require_grad(f32(VECTOR(30, 0)));
    const gt_tensor y = gt_narrow(gt_log_softmax(x, 0), 0, 0, 1);
    expect_close(gt_scale(y, exp(30)), f32(VECTOR(-1)), 1e-6);
    expect_close(gt_scale(recorded_gradient(total(y), GT_NONE, x), exp(30)), f32(VECTOR(1, -1)), 1e-6);
    expect_close(gt_scale(gradient_of_sum(y, x), exp(30)), f32(VECTOR(1, -1)), 1e-6);
}

TEST(bad_groups_are_refused) {
    const gt_tensor x = noise(GT_F64, GT_DIMS(2, 6, 3));
    expect_error(gt_group_norm(x, 0, GT_NONE, GT_NONE, 1e-5), GT_ERROR_ARGUMENT, "groups is 0");
    expect_error(gt_group_norm(x, 4, GT_NONE, GT_NONE, 1e-5), GT_ERROR_SHAPE, "do not divide into 4 groups");
    expect_error(gt_group_norm(x, 2, VECTOR(1, 2), GT_NONE, 1e-5), GT_ERROR_SHAPE, "the weight");
    expect_error(gt_group_norm(x, 2, GT_NONE, GT_NONE, -1), GT_ERROR_ARGUMENT, "eps");
    expect_error(gt_group_norm(VECTOR(1, 2), 2, GT_NONE, GT_NONE, 1e-5), GT_ERROR_SHAPE, "[N, C, ...]");
}

TEST(bad_arguments_are_refused) {
    const gt_tensor m = noise(GT_F64, GT_DIMS(2, 3));
    expect_error(gt_layer_norm(m, GT_DIMS(2), GT_NONE, GT_NONE, 0), GT_ERROR_SHAPE, "last axes");
    expect_error(gt_batch_norm(VECTOR(1), GT_NONE, GT_NONE, GT_NONE, GT_NONE, true, 0, 0), GT_ERROR_SHAPE,
                 "[N, C, ...]");
    expect_error(gt_batch_norm(m, GT_NONE, GT_NONE, GT_NONE, GT_NONE, false, 0, 0), GT_ERROR_ARGUMENT,
                 "running statistics");
    expect_error(gt_batch_norm(m, LEAF(1, 1, 1), LEAF(0, 0, 0), VECTOR(0, 0, 0), VECTOR(1, 1, 1), true, 0.1, 0),
                 GT_ERROR_ARGUMENT, "they come before weight and bias");
}
