/* Elementwise ops: corners and refusals. */
#include "support.h"

TEST(half_powers_are_roots) {
    const gt_tensor x = VECTOR(-INFINITY, -0.0, 4);
    expect_values(gt_pow_scalar(x, 0.5), NAN, 0, 2);
    expect_values(gt_pow_scalar(x, -0.5), NAN, -INFINITY, 0.5);
}

TEST(a_zero_exponent_stops_any_gradient) {
    const gt_tensor base = LEAF(2, 2, 0, 2);
    expect_values(recorded_gradient(gt_pow(base, VECTOR(0, 0, 0, 3)), VECTOR(INFINITY, NAN, INFINITY, 1), base), 0, 0,
                  0, 12);
}

TEST(gelu_tanh_keeps_its_f32_second_derivative_where_it_saturates) {
    gt_tensor second[2];
    for (int i = 0; i < 2; i++) {
        const gt_tensor x = gt_require_grad(gt_arange(ctx, i ? GT_F64 : GT_F32, 3, 6, 1.0 / 64));
        second[i] = gt_cast(recorded_gradient(total(recorded_gradient(total(gt_gelu_tanh(x)), GT_NONE, x)), GT_NONE, x),
                            GT_F64);
    }
    expect_close(second[0], second[1], 2e-6);
}

TEST(bad_arguments_are_refused) {
    const gt_tensor m = noise(GT_F64, GT_DIMS(2, 3));
    expect_error(gt_add(m, VECTOR(1, 2)), GT_ERROR_SHAPE, "[2, 3] and [2] do not broadcast");
    expect_error(gt_exp(INDICES(1)), GT_ERROR_DTYPE, "not I64");
    expect_error(gt_scale(INDICES(1), 0.5), GT_ERROR_ARGUMENT, "I64 cannot hold 0.5");
}

TEST(a_tie_halves_the_gradient) {
    const gt_tensor x = LEAF(1, 2, 2, 2);
    expect_values(gradient_of_sum(gt_maximum(x, VECTOR(2)), x), 0, 0.5, 0.5, 0.5);
}
