/* Random draws and initializers. */
#include "support.h"

static void expect_moments(gt_tensor x, double mean, double std) {
    x = gt_cast(x, GT_F64);
    ck_assert_double_eq_tol(gt_item(gt_mean(x, GT_ALL_AXES, false)), mean, 0.02 * std);
    ck_assert_double_eq_tol(sqrt(gt_item(gt_var(x, GT_ALL_AXES, false, 1))), std, 0.02 * std);
}

TEST(distributions) {
    const gt_dims shape = GT_DIMS(100, 50, 8);
    expect_moments(gt_uniform(ctx, GT_F32, shape, 1, 3), 2, 2 / sqrt(12));
    expect_moments(gt_uniform(ctx, GT_U8, shape, 254, 256), 254.5, 0.5);
    expect_moments(gt_normal(ctx, GT_F64, shape, -1, 3), -1, 3);
    expect_moments(gt_kaiming_uniform(ctx, GT_F32, shape, 2), 0, 0.1);
    expect_moments(gt_kaiming_normal(ctx, GT_F32, shape, 2), 0, 0.1);
    expect_moments(gt_xavier_uniform(ctx, GT_F32, shape, 1), 0, 1 / sqrt(600));
    expect_moments(gt_xavier_normal(ctx, GT_F32, shape, 1), 0, 1 / sqrt(600));
    expect_moments(gt_dropout(gt_full(ctx, GT_F32, shape, 1), 0.2, true), 1, 0.5);
    expect_moments(gt_multinomial(VECTOR(1, 0, 3), 40000, true), 1.5, sqrt(0.75));
}

TEST(draws_without_replacement) {
    const gt_tensor ones = gt_full(ctx, GT_F64, GT_DIMS(50), 1), in_order = gt_arange(ctx, GT_I64, 0, 50, 1);
    const gt_tensor orders[] = {gt_randperm(ctx, 50), gt_multinomial(ones, 50, false)};
    for (int i = 0; i < 2; i++) {
        expect_close(gt_scatter_add(ones, 0, orders[i], ones), gt_scale(ones, 2), 0);
        ck_assert(gt_item(total(gt_eq(orders[i], in_order))) < 10);
    }
}

TEST(bad_arguments_are_refused) {
    const gt_tensor m = noise(GT_F64, GT_DIMS(2, 3));
    expect_error(gt_kaiming_normal(ctx, GT_F32, GT_DIMS(3), 1), GT_ERROR_SHAPE, "[out, in");
    expect_error(gt_normal(ctx, GT_F32, GT_DIMS(3), 0, -1), GT_ERROR_ARGUMENT, "std is -1");
    expect_error(gt_multinomial(VECTOR(1, NAN), 1, true), GT_ERROR_ARGUMENT, "a weight is nan");
    expect_error(gt_multinomial(VECTOR(1, 0), 2, false), GT_ERROR_ARGUMENT, "1 weights above 0");
    expect_error(gt_multinomial(gt_unsqueeze(m, 0), 1, true), GT_ERROR_SHAPE, "[C] or [N, C]");
}

/* The polar method on the same stream, a point at a time. */
TEST_EACH(many_normal_draws_follow_the_stream, INSTRUCTION_SETS) {
    if (!restart_on(_i, 1)) return;
    enum { COUNT = 501 };
    double expected[COUNT + 1];
    for (int done = 0; done < COUNT;) {
        const double x = gt_item(gt_uniform(ctx, GT_F64, GT_NO_DIMS, -1, 1));
        const double y = gt_item(gt_uniform(ctx, GT_F64, GT_NO_DIMS, -1, 1));
        const double square = x * x + y * y;
        if (square >= 1) continue;
        expected[done++] = x * sqrt(-2 * log(square) / square);
        expected[done++] = y * sqrt(-2 * log(square) / square);
    }
    const double next = gt_item(gt_uniform(ctx, GT_F64, GT_NO_DIMS, 0, 1));
    for (int wide = 0; wide < 2; wide++) {
        const gt_dtype dtype = wide ? GT_F64 : GT_F32;
        (void)restart_on(_i, 1);
        expect_close(gt_normal(ctx, dtype, GT_DIMS(COUNT), 0, 1), vector_of(dtype, expected, COUNT),
                     wide ? 1e-13 : 2e-7);
        expect_values(gt_uniform(ctx, GT_F64, GT_DIMS(1), 0, 1), next);
    }
}

/* Lengths on both sides of the ends of the mask's rows and blocks. */
TEST_EACH(dropout_takes_the_same_elements_from_the_gradient, INSTRUCTION_SETS) {
    if (!restart_on(_i, 2)) return;
    const int64_t lengths[] = {0, 1, 63, 65, 2047, 2048, 2049, 70001};
    for (size_t i = 0; i < sizeof lengths / sizeof *lengths; i++) {
        const gt_dtype dtype = i % 2 ? GT_F32 : GT_F64;
        const gt_tensor x = gt_require_grad(gt_full(ctx, dtype, GT_DIMS(lengths[i]), 1));
        const gt_tensor seed = noise(dtype, GT_DIMS(lengths[i]));
        const gt_tensor factors = gt_dropout(x, 0.3, true);
        gt_backward_with(factors, seed, 0);
        expect_close(gt_grad(x), gt_mul(seed, factors), 0);
    }
}

/* The values are those of release 1.0.0. */
TEST_EACH(a_seed_keeps_its_draws, INSTRUCTION_SETS) {
    if (!restart_on(_i, 2)) return;
    expect_values(gt_uniform(ctx, GT_F64, GT_DIMS(2), -1, 3), 1.6097939454961288, 1.804848438086101);
    expect_values(gt_normal(ctx, GT_F64, GT_DIMS(3), 1, 2), -1.2844632520290955, 4.165613701734225, 1.7651759509335965);
    const gt_tensor positions = gt_arange(ctx, GT_F64, 0, 100003, 1);
    expect_values(total(gt_dropout(positions, 0.5, true)), 4999233358);
    expect_values(gt_randperm(ctx, 5), 4, 3, 1, 2, 0);
    expect_values(gt_multinomial(VECTOR(1, 2, 0, 4, 3), 4, false), 0, 1, 4, 3);
    expect_values(gt_uniform(ctx, GT_I64, GT_DIMS(3), -50, 50), -35, -38, -36);
}
