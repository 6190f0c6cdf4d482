/* Elementwise ops: corners and refusals. */
#include "support.h"

#include <fenv.h>

TEST(half_powers_are_roots) {
    const gt_tensor x = VECTOR(-INFINITY, -0.0, 4);
    expect_values(gt_pow_scalar(x, 0.5), NAN, 0, 2);
    expect_values(gt_pow_scalar(x, -0.5), NAN, -INFINITY, 0.5);
}

TEST(an_inverse_square_has_a_gradient_where_its_slope_alone_would_overflow) {
    const gt_tensor x = gt_require_grad(gt_cast(VECTOR(0x1p-50, -0x1p60), GT_F32));
    gt_backward_with(gt_pow_scalar(x, -2), gt_cast(VECTOR(0x1p-120, 0x1p127), GT_F32), 0);
    expect_values(gt_mul(gt_cast(gt_grad(x), GT_F64), VECTOR(0x1p-30, 0x1p53)), -2, 2);
}

TEST(a_zeroth_power_hides_an_infinite_slope_at_every_order) {
    const gt_tensor x = LEAF(2, -3);
    const gt_tensor y = gt_acos(gt_pow_scalar(x, 0));
    const gt_tensor slope = recorded_gradient(total(y), GT_NONE, x);
    expect_values(slope, 0, 0);
    expect_values(gradient_of_sum(slope, x), 0, 0);
    expect_values(gt_jvp(gt_pow_scalar(x, 0), &x, (gt_tensor[]){VECTOR(1, 1)}, 1, 0), 0, 0);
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

TEST(a_number_beyond_f32_is_refused_unless_it_is_a_bound) {
    const gt_tensor x = gt_require_grad(gt_cast(VECTOR(-2, 3), GT_F32));
    gt_tensor (*const ops[])(gt_tensor, double) = {gt_add_scalar, gt_pow_scalar, gt_leaky_relu, gt_elu, gt_scalar_like};
    for (size_t i = 0; i < sizeof ops / sizeof *ops; i++) {
        expect_error(ops[i](x, -1e39), GT_ERROR_ARGUMENT, "F32 cannot hold -1e+39");
    }
    expect_error(gt_masked_fill(x, gt_eq(x, x), 1e39), GT_ERROR_ARGUMENT, "F32 cannot hold");
    expect_error(gt_pad(x, GT_DIMS(1), GT_DIMS(1), 1e39), GT_ERROR_ARGUMENT, "F32 cannot hold");
    expect_values(gt_add_scalar(x, -INFINITY), -INFINITY, -INFINITY);
    expect_values(gt_add_scalar(VECTOR(1), 1e39), 1e39);
    expect_values(recorded_gradient(total(gt_clamp(x, 0, 1e300)), GT_NONE, x), 0, 1);
    expect_values(recorded_gradient(gt_huber_loss(x, gt_full(ctx, GT_F32, GT_DIMS(2), 0), 1e300), GT_NONE, x), -1, 1.5);
}

/* The recipe beside gt_where. */
TEST(a_masked_divisor_keeps_nan_out_of_the_gradients) {
    const gt_tensor a = LEAF(3, 3);
    const gt_tensor b = LEAF(0, 2);
    const gt_tensor one = gt_scalar_like(b, 1);
    const gt_tensor valid = gt_gt(b, one);
    expect_values(gradient_of_sum(gt_where(valid, gt_div(a, b), gt_scalar_like(b, 0)), b), NAN, -0.75);
    const gt_tensor y = gt_where(valid, gt_div(a, gt_where(valid, b, one)), gt_scalar_like(b, 0));
    gt_backward(total(y));
    expect_values(y, 0, 1.5);
    expect_values(gt_grad(a), 0, 0.5);
    expect_values(gt_grad(b), 0, -0.75);
}

TEST(a_tie_halves_the_gradient) {
    const gt_tensor x = LEAF(1, 2, 2, 2);
    expect_values(gradient_of_sum(gt_maximum(x, VECTOR(2)), x), 0, 0.5, 0.5, 0.5);
}

TEST(masks_must_be_u8) {
    expect_error(gt_masked_fill(VECTOR(1), INDICES(1), 0), GT_ERROR_DTYPE, "the mask is I64 where U8 is needed");
    expect_error(gt_masked_fill(INDICES(1), gt_cast(INDICES(1), GT_U8), 0.5), GT_ERROR_ARGUMENT, "cannot hold 0.5");
}

TEST(division_rounds_down) {
    const gt_tensor a = INDICES(7, -7, 7, -7, 6, -0x1p63);
    const gt_tensor b = INDICES(2, 2, -2, -2, -3, -1);
    expect_values(gt_floor_divide(a, b), 3, -4, -4, 3, -2, -0x1p63);
    expect_values(gt_remainder(a, b), 1, 1, -1, -1, 0, 0);
    expect_error(gt_remainder(a, INDICES(1, 1, 0, 1, 1, 1)), GT_ERROR_ARGUMENT, "by zero, at position 2");
    /* 1 / 0.1 rounds up to 10. */
    expect_values(gt_floor_divide(VECTOR(1, -1, 1, -1), VECTOR(0.1, 0.1, 0, INFINITY)), 9, -10, INFINITY, -1);
    expect_values(gt_remainder(VECTOR(-1, 5, 1), VECTOR(3, INFINITY, 0)), 2, 5, NAN);
    const gt_tensor zeros = gt_floor_divide(VECTOR(-1, 1, -0.0, 0), VECTOR(-3, 3, 1, -1));
    expect_values(gt_div(VECTOR(1), zeros), INFINITY, INFINITY, -INFINITY, -INFINITY);
}

static double element(gt_tensor vector, int64_t i) { return gt_item(gt_select(vector, 0, i)); }

static void expect_same(gt_dtype dtype, double actual, double exact) {
    const double expected = dtype == GT_F32 ? (double)(float)exact : exact;
    if (actual == expected && !signbit(actual) == !signbit(expected)) return;
    fail_case("%.17g is not %.17g", actual, expected);
}

/* Dividends that are nearly multiples of their divisors, with quotients up to and past the last exact whole number. */
TEST_EACH(division_agrees_with_fmod, 2 * INSTRUCTION_SETS) {
    if (!restart_on(_i / 2, 1)) return;
    enum { COUNT = 301 };
    const gt_dtype dtype = _i % 2 ? GT_F64 : GT_F32;
    const gt_tensor b = noise(dtype, GT_DIMS(COUNT));
    const gt_tensor sizes = gt_exp(gt_arange(ctx, dtype, 0, COUNT / 8.0, 1 / 8.0));
    const gt_tensor a = gt_mul(b, gt_round(gt_mul(sizes, noise(dtype, GT_DIMS(COUNT)))));
    const gt_tensor quotients = gt_floor_divide(a, b);
    const gt_tensor remainders = gt_remainder(a, b);
    for (int64_t i = 0; i < COUNT; i++) {
        const double x = element(a, i);
        const double y = element(b, i);
        const double rest = fmod(x, y);
        const bool rounds_down = rest != 0 && (rest < 0) != (y < 0);
        name_case("%.17g by %.17g", x, y);
        expect_same(dtype, element(remainders, i), rounds_down ? rest + y : rest);
        if (fabs(x / y) > 0x1p50) continue; /* where the formula below is itself inexact */
        expect_same(dtype, element(quotients, i), copysign(round((x - rest) / y) - rounds_down, x / y));
    }
}

TEST_EACH(lgamma_of_floats_is_exact_near_its_zeros, INSTRUCTION_SETS) {
    if (!restart_on(_i, 1)) return;
    const gt_tensor corners = VECTOR(1, 2, 1 + 0x1p-23, 2 - 0x1p-23, 1.001, 1e-30, 1e30, -2.5, 0.3, 9.99, 10);
    const gt_tensor x = gt_cast(append(corners, gt_arange(ctx, GT_F64, 0.01, 30, 0.37)), GT_F32);
    const gt_tensor results = gt_lgamma(x);
    for (int64_t i = 0; i < gt_size(x, 0); i++) {
        const double exact = lgamma(element(x, i));
        ck_assert_double_le(fabs(element(results, i) - exact), 0x1p-23 * fabs(exact));
    }
    expect_values(gt_lgamma(gt_cast(VECTOR(0, -1, INFINITY, NAN), GT_F32)), INFINITY, INFINITY, INFINITY, NAN);
}

TEST_EACH(whole_powers_keep_the_sign_of_the_base, INSTRUCTION_SETS) {
    if (!restart_on(_i, 1)) return;
    const gt_tensor x = VECTOR(-2, 2, -0.0, -INFINITY, NAN);
    expect_values(gt_pow_scalar(x, 4), 16, 16, 0, INFINITY, NAN);
    expect_values(gt_pow_scalar(x, -3), -0.125, 0.125, -INFINITY, 0, NAN);
    expect_values(gt_pow_scalar(x, 0), 1, 1, 1, 1, 1);
    expect_values(gt_pow_scalar(VECTOR(-2, -1, -0.5), INFINITY), INFINITY, 1, 0);
}

/* Both go through buffers. The same work with the long axis last, and without gaps, does not. */
TEST_EACH(short_rows_and_gaps_give_the_same_results, INSTRUCTION_SETS) {
    if (!restart_on(_i, 2)) return;
    for (int64_t cols = 2; cols <= 7; cols++) {
        const gt_dtype dtype = cols % 2 ? GT_F32 : GT_F64;
        const gt_tensor mask = gt_uniform(ctx, GT_U8, GT_DIMS(2, 1001, 1), 0, 2);
        const gt_tensor row = noise(dtype, GT_DIMS(2, 1, cols));
        const gt_tensor x = gt_require_grad(noise(dtype, GT_DIMS(2, 1001, cols + 1)));
        const gt_tensor operands[] = {mask, row, gt_narrow(x, 2, 1, cols)};
        gt_tensor turned[3];
        for (int i = 0; i < 3; i++) {
            turned[i] = gt_clone(gt_transpose(operands[i], 1, 2));
        }
        const gt_tensor result = gt_where(operands[0], operands[1], operands[2]);
        expect_close(result, gt_transpose(gt_where(turned[0], turned[1], turned[2]), 1, 2), 0);
        const gt_tensor twice = gt_add(gt_slice(x, 1, 0, 1001, 2), gt_slice(x, 1, 1000, INT64_MIN, -2));
        const gt_tensor columns = gt_add(gt_select(x, 2, 0), gt_select(x, 2, 0));
        expect_values(total(gradient_of_sum(gt_add(total(twice), total(columns)), x)), 2004 * (cols + 1) + 4004);
    }
}

TEST_EACH(whole_numbers, INSTRUCTION_SETS) {
    if (!restart_on(_i, 1)) return;
    expect_values(gt_round(VECTOR(-2.5, -0.5, 0.49999999999999994, 1.5, 2.5, 1e300, NAN)), -2, 0, 0, 2, 2, 1e300, NAN);
    expect_values(gt_floor(VECTOR(-1e-300, 2, -INFINITY)), -1, 2, -INFINITY);
    expect_values(gt_sign(VECTOR(-3, 0, NAN, 1e-300)), -1, 0, 0, 1);
    expect_close(gt_sign(INDICES(-5, 0, 9)), INDICES(-1, 0, 1), 0);
    expect_close(gt_floor(gt_round(INDICES(-5, 0x1p62))), INDICES(-5, 0x1p62), 0);
}

/* Euler's constant, pi^2 / 6, -2 zeta(3) and pi^4 / 15 at 1; the rest follows from the reflection formula. */
TEST(the_derivatives_of_lgamma) {
    const gt_tensor x = LEAF(1, -0.5, 1e300);
    gt_tensor derivative = gt_lgamma(x);
    const double at_one[] = {-0.57721566490153286, M_PI * M_PI / 6, -2.4041138063191886, pow(M_PI, 4) / 15};
    const double below[] = {0.03648997397857652, M_PI * M_PI / 2 + 4, -0.82879664423431999, pow(M_PI, 4) + 96};
    for (int order = 0; order < 4; order++) {
        derivative = recorded_gradient(total(derivative), GT_NONE, x);
        expect_values(derivative, at_one[order], below[order], order == 0 ? log(1e300) : 0);
    }
    expect_values(gt_digamma(VECTOR(0, -0.0, -2, INFINITY, -INFINITY, NAN)), -INFINITY, INFINITY, NAN, INFINITY, NAN,
                  NAN);
}

/* Near 0, digamma is -1 / x. Each slope here is beyond the range of F32, and its product with the seeds is not. */
TEST_EACH(small_gradients_stay_finite_near_the_pole_of_lgamma, INSTRUCTION_SETS) {
    if (!restart_on(_i, 1)) return;
    const struct {
        gt_tensor (*function)(gt_tensor x);
        double x, seed, first, second;
    } cases[] = {
        {gt_lgamma, 0x1p-130, 0x1p-70, -0x1p60, 0x1p120},
        {gt_digamma, 0x1p-70, 0x1p-60, 0x1p80, -0x1p91},
        {gt_digamma, -0x1p-100, 0x1p-100, 0x1p100, 0x1p101},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        name_case("x = %g", cases[i].x);
        const gt_tensor x = gt_require_grad(gt_cast(VECTOR(cases[i].x), GT_F32));
        const gt_tensor fused = gradient_of_sum(gt_scale(cases[i].function(x), cases[i].seed), x);
        const gt_tensor first = recorded_gradient(total(gt_scale(cases[i].function(x), cases[i].seed)), GT_NONE, x);
        expect_values(fused, cases[i].first);
        expect_values(first, cases[i].first);
        expect_values(gradient_of_sum(gt_scale(first, cases[i].seed), x), cases[i].second);
    }
}

TEST(the_curvature_of_asin_keeps_its_digits_near_zero) {
    const gt_tensor x = LEAF(1e-20, -1e-9);
    const gt_tensor of_asin = gradient_of_sum(recorded_gradient(total(gt_asin(x)), GT_NONE, x), x);
    const gt_tensor of_acos = gradient_of_sum(recorded_gradient(total(gt_acos(x)), GT_NONE, x), x);
    expect_values(gt_div(of_asin, x), 1, 1);
    expect_values(gt_div(of_acos, x), -1, -1);
    const gt_tensor ends = LEAF(1, -1);
    expect_values(gradient_of_sum(recorded_gradient(total(gt_asin(ends)), GT_NONE, ends), ends), INFINITY, -INFINITY);
}

TEST(the_angle_of_the_origin_has_no_gradient) {
    const gt_tensor y = LEAF(0, 3e200, 3e-200);
    const gt_tensor x = VECTOR(0, 4e200, 4e-200);
    expect_values(gt_mul(gradient_of_sum(gt_atan2(y, x), y), VECTOR(1, 1e200, 1e-200)), 0, 0.16, 0.16);
}

TEST(an_infinite_side_has_no_effect_on_the_angle) {
    const gt_tensor y = LEAF(INFINITY, -INFINITY);
    expect_values(gradient_of_sum(gt_atan2(y, VECTOR(2, -3)), y), 0, 0);
}

TEST(activations_at_their_corners_follow_pytorch) {
    const gt_tensor x = LEAF(0, 6, NAN);
    expect_values(gradient_of_sum(gt_relu6(x), x), 0, 0, 0);
    expect_values(recorded_gradient(total(gt_relu6(x)), GT_NONE, x), 0, 0, 0);
    const gt_tensor zero = LEAF(0);
    const gt_tensor slope = recorded_gradient(total(gt_elu(zero, 2)), GT_NONE, zero);
    expect_values(slope, 2);
    expect_values(gradient_of_sum(slope, zero), 0);
}

TEST_EACH(activations_far_out, INSTRUCTION_SETS) {
    if (!restart_on(_i, 1)) return;
    const gt_tensor x = gt_require_grad(gt_cast(VECTOR(-1e20, 1e20), GT_F32));
    expect_values(gradient_of_sum(gt_gelu_tanh(x), x), 0, 1);
    /* The exact values are x erfc(-x / sqrt(2)) / 2 and x exp(x). */
    expect_values(gt_scale(gt_gelu(VECTOR(-20)), -1 / (10 * erfc(20 / sqrt(2)))), 1);
    expect_values(gt_scale(gt_silu(VECTOR(-712)), -exp(356) / 712 * exp(356)), 1);
    expect_close(gt_scale(gt_cast(VECTOR(1e-30), GT_F32), 1e40), gt_cast(VECTOR(1e10), GT_F32), 1e-6);
}

TEST_EACH(functions_hold_in_every_rounding_mode, INSTRUCTION_SETS) {
    if (is_skipped(NEEDS_ROUNDING_MODES)) return;
    if (!restart_on(_i, 1)) return;
    gt_tensor (*const functions[])(gt_tensor) = {gt_sin,  gt_cos,     gt_erf,  gt_atan,     gt_round,
                                                 gt_tanh, gt_sigmoid, gt_gelu, gt_softplus, gt_silu};
    const int modes[] = {FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO};
    const gt_tensor x = append(gt_cast(VECTOR(-9.42578), GT_F32), gt_uniform(ctx, GT_F32, GT_DIMS(500), -20, 20));
    for (size_t f = 0; f < sizeof functions / sizeof *functions; f++) {
        for (size_t m = 0; m < sizeof modes / sizeof *modes; m++) {
            fesetround(modes[m]);
            const gt_tensor y = functions[f](x);
            const int mode_after = fegetround();
            fesetround(FE_TONEAREST);
            ck_assert_int_eq(mode_after, modes[m]);
            name_case("function %zu in rounding mode %zu", f, m);
            expect_close(y, functions[f](x), 2e-6);
        }
    }
}

TEST(a_broadcast_factor_s_gradient_is_summed_as_it_is_made) {
    enum { SIDE = 512, BYTES = 4 * SIDE * SIDE };
    const gt_tensor row = gt_require_grad(gt_full(ctx, GT_F32, GT_DIMS(SIDE), 2));
    const gt_tensor column = gt_require_grad(gt_full(ctx, GT_F32, GT_DIMS(SIDE, 1), 3));
    gt_backward(total(gt_mul(row, column)));
    ck_assert_uint_lt(gt_memory_usage(ctx).peak_bytes, BYTES + BYTES / 4);
    expect_close(gt_grad(row), gt_full(ctx, GT_F32, GT_DIMS(SIDE), 3 * SIDE), 0);
}

static gt_tensor the_smaller_by_where(gt_tensor a, gt_tensor b) { return gt_where(gt_lt(a, b), a, b); }

static gt_tensor (*const broadcasting_ops[])(gt_tensor, gt_tensor) = {
    gt_sub, gt_div, gt_pow, gt_maximum, gt_minimum, gt_remainder, gt_atan2, the_smaller_by_where,
};
enum { BROADCASTING_OPS = sizeof broadcasting_ops / sizeof *broadcasting_ops };

static gt_tensor positive_leaf(gt_dtype dtype, gt_dims shape) {
    return gt_require_grad(gt_uniform(ctx, dtype, shape, 1, 2));
}

/* The result takes 8 MB, a mask 2 MB, and a slab's intermediate results a quarter of a megabyte each. */
TEST_EACH(a_broadcast_operand_s_gradient_is_never_of_the_result_s_size, BROADCASTING_OPS) {
    enum { LENGTH = 1024, BYTES = 8 * LENGTH * LENGTH };
    restart((gt_options){.threads = 1}, NULL);
    const gt_tensor row = positive_leaf(GT_F32, GT_DIMS(LENGTH));
    const gt_tensor column = positive_leaf(GT_F32, GT_DIMS((int64_t)2 * LENGTH, 1));
    gt_backward(total(broadcasting_ops[_i](row, column)));
    ck_assert_uint_lt(gt_memory_usage(ctx).peak_bytes, 2 * (size_t)BYTES);
}

/* A recorded pass makes each gradient whole, and then sums it. */
TEST_EACH(gradients_in_slabs_agree_with_whole_ones, BROADCASTING_OPS) {
    restart((gt_options){.threads = 1}, NULL);
    const gt_dims shapes[][2] = {
        {GT_DIMS(1, 3, 1, 101), GT_DIMS(457, 1)},
        {GT_DIMS(2, 67001), GT_NO_DIMS},
        {GT_DIMS(331), GT_DIMS(211, 331)},
    };
    for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++) {
        const gt_tensor x[] = {positive_leaf(GT_F64, shapes[i][0]), positive_leaf(GT_F64, shapes[i][1])};
        const gt_tensor y = broadcasting_ops[_i](x[0], x[1]);
        const gt_tensor seed = gt_uniform(ctx, GT_F64, gt_shape(y), 1, 2);
        gt_tensor whole[2];
        gt_tensor in_slabs[2];
        gt_gradients(y, seed, x, 2, whole, GT_CREATE_GRAPH);
        gt_gradients(y, seed, x, 2, in_slabs, 0);
        expect_close(in_slabs[0], whole[0], 1e-11);
        expect_close(in_slabs[1], whole[1], 1e-11);
    }
}
