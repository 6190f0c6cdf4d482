/* Reductions: corners and refusals. */
#include "support.h"

TEST(the_gradient_of_an_empty_mean_does_not_depend_on_its_seed) {
    const gt_tensor x = gt_require_grad(gt_full(ctx, GT_F64, GT_DIMS(0), 0));
    const gt_tensor seed = gt_require_grad(gt_scalar_like(x, 1));
    const gt_tensor means[] = {gt_mean(x, GT_ALL_AXES, false), gt_mse_loss(x, x), gt_bce_with_logits(x, x)};
    for (int i = 0; i < 3; i++)
        expect_values(recorded_gradient(total(recorded_gradient(means[i], seed, x)), GT_NONE, seed), 0);
}

TEST(axes) {
    const gt_tensor x = gt_reshape(gt_arange(ctx, GT_F64, 0, 24, 1), GT_DIMS(2, 3, 4));
    const gt_tensor small = gt_reshape(VECTOR(0, 1, 2, 3, 4, 5), GT_DIMS(2, 3));
    expect_close(gt_sum(small, GT_NO_DIMS, false), small, 0);
    expect_values(gt_reduce(VECTOR(-1, 2), GT_REDUCE_L1, GT_NO_DIMS, false, 2), 2, 4);
    expect_error(gt_sum(VECTOR(1), GT_DIMS(0, 0), false), GT_ERROR_SHAPE, "twice");
    expect_error(gt_sum(VECTOR(1), GT_DIMS(0, -1), false), GT_ERROR_SHAPE, "twice");
    expect_close(gt_sum(x, GT_DIMS(0, 2), true), gt_reshape(VECTOR(60, 92, 124), GT_DIMS(1, 3, 1)), 0);
}

TEST(empty_extents) {
    const gt_tensor x = noise(GT_F32, GT_DIMS(3, 0, 4));
    const gt_reduction kinds[] = {GT_REDUCE_SUM, GT_REDUCE_MEAN, GT_REDUCE_PROD, GT_REDUCE_LOGSUMEXP};
    const double results[] = {0, NAN, 1, -INFINITY};
    for (int i = 0; i < 4; i++)
        expect_close(gt_reduce(x, kinds[i], GT_DIMS(1), true, 1), gt_full(ctx, GT_F32, GT_DIMS(3, 1, 4), results[i]),
                     0);
    expect_error(gt_max(x, GT_DIMS(1), true), GT_ERROR_SHAPE, "no extreme");
    expect_error(gt_argmax(x, 1, true), GT_ERROR_SHAPE, "no extreme");
    expect_values(gt_linear(noise(GT_F64, GT_DIMS(1, 0)), noise(GT_F64, GT_DIMS(2, 0)), VECTOR(1, 2)), 1, 2);
    expect_values(
        gt_conv(noise(GT_F64, GT_DIMS(1, 0, 2)), noise(GT_F64, GT_DIMS(1, 0, 1)), VECTOR(7), (gt_conv_options){0}), 7,
        7);
}

TEST(gradients_at_zeros_and_infinities) {
    const gt_tensor some = LEAF(0, 2, 3), zeros = LEAF(0, 0), lowest = LEAF(-INFINITY, -INFINITY);
    expect_values(gradient_of_sum(gt_reduce(some, GT_REDUCE_PROD, GT_ALL_AXES, false, 1), some), 6, 0, 0);
    expect_values(gradient_of_sum(gt_reduce(zeros, GT_REDUCE_L2, GT_ALL_AXES, false, 1), zeros), 0, 0);
    expect_values(gradient_of_sum(gt_abs(zeros), zeros), 0, 0);
    expect_values(gt_logsumexp(lowest, GT_ALL_AXES, false), -INFINITY);
    expect_values(gradient_of_sum(gt_logsumexp(lowest, GT_ALL_AXES, false), lowest), 0, 0);
    expect_values(gt_logsumexp(VECTOR(INFINITY, 0), GT_ALL_AXES, false), INFINITY);
}

TEST(bad_arguments_are_refused) {
    const gt_tensor m = noise(GT_F64, GT_DIMS(2, 3));
    expect_error(gt_reduce(m, (gt_reduction)99, GT_ALL_AXES, false, 1), GT_ERROR_ARGUMENT, "99 is not");
}

TEST(ties_share_the_gradient) {
    const gt_tensor x = LEAF(1, 2, 2, 2);
    expect_values(gradient_of_sum(gt_max(x, GT_ALL_AXES, false), x), 0, 1. / 3, 1. / 3, 1. / 3);
}

TEST(the_first_nan_wins) {
    const gt_tensor x = LEAF(NAN, 9, NAN, 1);
    expect_values(gt_argmax(x, 0, false), 0);
    expect_values(gt_min(x, GT_ALL_AXES, false), NAN);
}
