/* Corners in which gradtape must agree with PyTorch. tests/oracle/differential.py searches for more. */
#include "support.h"

static gt_tensor gradient(gt_tensor output, gt_tensor seed, gt_tensor input) {
    gt_tensor grad;
    gt_gradients(output, seed, &input, 1, &grad, GT_CREATE_GRAPH);
    return grad;
}

TEST(half_powers_are_roots) {
    const gt_tensor x = VECTOR(-INFINITY, -0.0, 4);
    expect_values(gt_pow_scalar(x, 0.5), NAN, 0, 2);
    expect_values(gt_pow_scalar(x, -0.5), NAN, -INFINITY, 0.5);
}

TEST(a_zero_exponent_stops_any_gradient) {
    const gt_tensor base = LEAF(2, 2, 0, 2);
    expect_values(gradient(gt_pow(base, VECTOR(0, 0, 0, 3)), VECTOR(INFINITY, NAN, INFINITY, 1), base), 0, 0, 0, 12);
}

TEST(the_gradient_of_an_empty_mean_does_not_depend_on_its_seed) {
    const gt_tensor x = gt_require_grad(gt_full(ctx, GT_F64, GT_DIMS(0), 0));
    const gt_tensor seed = gt_require_grad(gt_scalar_like(x, 1));
    const gt_tensor means[] = {gt_mean(x, GT_ALL_AXES, false), gt_mse_loss(x, x), gt_bce_with_logits(x, x)};
    for (int i = 0; i < 3; i++)
        expect_values(gradient(total(gradient(means[i], seed, x)), GT_NONE, seed), 0);
}

TEST(gelu_tanh_keeps_its_f32_second_derivative_where_it_saturates) {
    gt_tensor second[2];
    for (int i = 0; i < 2; i++) {
        const gt_tensor x = gt_require_grad(gt_arange(ctx, i ? GT_F64 : GT_F32, 3, 6, 1.0 / 64));
        second[i] = gt_cast(gradient(total(gradient(total(gt_gelu_tanh(x)), GT_NONE, x)), GT_NONE, x), GT_F64);
    }
    expect_close(second[0], second[1], 2e-6);
}
