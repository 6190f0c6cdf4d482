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
