/* The stated error bounds of the functions that are written here, and of long sums. */
#include "support.h"

#include <float.h>

static long double sigmoid(long double x) { return 1 / (1 + expl(-x)); }

static void expect_ulps(const char *name, gt_tensor (*op)(gt_tensor), long double (*exact)(long double), gt_dtype dtype,
                        double reach, double bound) {
    enum { POINTS = 20000 };
    name_case("%s of %s", name, gt_dtype_name(dtype));
    const gt_scope scope = gt_scope_begin(ctx);
    const gt_tensor x = gt_uniform(ctx, dtype, GT_DIMS(POINTS), -reach, reach);
    const double *in = gt_data(gt_cast(x, GT_F64), GT_F64), *out = gt_data(gt_cast(op(x), GT_F64), GT_F64);
    for (int i = 0; i < POINTS; i++) {
        const long double y = exact(in[i]), ulp = ldexpl(dtype == GT_F32 ? FLT_EPSILON : DBL_EPSILON, ilogbl(y));
        if (!(fabsl(out[i] - y) <= bound * ulp)) fail_case("at %.17g: %Lg ulp", in[i], fabsl(out[i] - y) / ulp);
    }
    gt_scope_end(scope);
}

TEST_EACH(functions_keep_their_bounds, 6) {
    if (!restart_on(_i / 2, 0)) return;
    const gt_dtype dtype = (gt_dtype)(_i % 2);
    const double reaches[] = {1e-6, 0.5, 4, 25, dtype == GT_F32 ? 87 : 708};
    for (int i = 0; i < 5; i++) {
        expect_ulps("exp", gt_exp, expl, dtype, reaches[i], 2);
        expect_ulps("tanh", gt_tanh, tanhl, dtype, reaches[i], 4);
        expect_ulps("sigmoid", gt_sigmoid, sigmoid, dtype, reaches[i], 4);
    }
    name_case("extremes");
    const gt_tensor extremes = gt_cast(VECTOR(-INFINITY, -1e4, 0, 1e4, INFINITY, NAN), dtype);
    expect_values(gt_exp(extremes), 0, 0, 1, INFINITY, INFINITY, NAN);
    expect_values(gt_tanh(extremes), -1, -1, 0, 1, 1, NAN);
    expect_values(gt_sigmoid(extremes), 0, 0, 0.5, 1, 1, NAN);
    expect_values(gt_relu(extremes), 0, 0, 0, 1e4, INFINITY, NAN);
}

TEST_EACH(gelu_keeps_its_bound, 3) {
    if (!restart_on(_i, 0)) return;
    const gt_tensor x = gt_arange(ctx, GT_F32, -20 + 0x1p-11, 20, 0x1p-10);
    const double *in = gt_data(gt_cast(x, GT_F64), GT_F64), *out = gt_data(gt_cast(gt_gelu(x), GT_F64), GT_F64);
    for (int64_t i = 0; i < gt_numel(x); i++)
        if (!(fabs(out[i] / in[i] - erfc(-in[i] / sqrt(2)) / 2) <= 3e-7)) fail_case("gelu(%g) is %g", in[i], out[i]);
    expect_values(gt_gelu(gt_cast(VECTOR(-1e30, 0, INFINITY, NAN), GT_F32)), 0, 0, INFINITY, NAN);
}

TEST_EACH(layer_norm_of_a_constant_row_is_exactly_zero, 3) {
    if (!restart_on(_i, 0)) return;
    for (int64_t length = 1; length < 70; length++) {
        const gt_tensor x = gt_expand(noise(GT_F32, GT_DIMS(5, 1)), GT_DIMS(5, length));
        const gt_tensor w = gt_require_grad(noise(GT_F32, GT_DIMS(length)));
        gt_backward_with(total(gt_layer_norm(x, GT_DIMS(length), w, GT_NONE, 1e-5)), GT_NONE, GT_CREATE_GRAPH);
        expect_close(gt_grad(w), gt_full(ctx, GT_F32, GT_DIMS(length), 0), 0);
        expect_close(gt_layer_norm(x, GT_DIMS(length), GT_NONE, GT_NONE, 1e-5), gt_full(ctx, GT_F32, gt_shape(x), 0),
                     0);
    }
}

TEST(an_f32_product_may_pass_out_of_range_on_its_way) {
    const gt_tensor x = gt_cast(VECTOR(0x1p100, 0x1p-100, 0x1p100, 0x1p-99), GT_F32);
    expect_values(gt_reduce(x, GT_REDUCE_PROD, GT_ALL_AXES, false, 1), 2);
}

/* One output channel takes the depthwise kernel, and two the general one. */
TEST_EACH(a_convolution_s_weight_gradient_keeps_its_digits, 2) {
    const gt_tensor x = gt_full(ctx, GT_F32, GT_DIMS(1, 1, 1 << 20), 0.1);
    const gt_tensor w = gt_require_grad(gt_full(ctx, GT_F32, GT_DIMS(1 + _i, 1, 1), 1));
    gt_backward(total(gt_conv(x, w, GT_NONE, (gt_conv_options){0})));
    expect_close(gt_grad(w), gt_full(ctx, GT_F32, gt_shape(w), 0.1 * (1 << 20)), _i ? 1e-5 : 1e-6);
}

TEST(a_mean_in_several_passes_does_not_overflow) {
    restart((gt_options){.threads = 2}, NULL);
    const gt_tensor x = gt_full(ctx, GT_F32, GT_DIMS(2, 2, 1 << 18), 0x1p115);
    expect_values(gt_mean(x, GT_ALL_AXES, false), 0x1p115);
    expect_values(gt_mean(x, GT_DIMS(0, 2), false), 0x1p115, 0x1p115);
}

TEST(the_second_derivative_of_gelu_tanh_is_zero_far_out) {
    const gt_tensor x = gt_require_grad(gt_cast(VECTOR(-1e14, 1e14), GT_F32));
    gt_tensor product;
    gt_hvp(total(gt_gelu_tanh(x)), &x, &x, 1, &product, 0);
    expect_values(product, 0, 0);
}

TEST_EACH(long_sums_keep_their_digits, 3) {
    if (!restart_on(_i, 0)) return;
    const gt_dims shapes[] = {GT_DIMS(1, 1 << 22, 1), GT_DIMS(1, 1 << 21, 2), GT_DIMS(1, 1 << 16, 40)};
    for (int i = 0; i < 3; i++) {
        const gt_tensor mean = gt_mean(gt_full(ctx, GT_F32, shapes[i], 100.1), GT_DIMS(1), false);
        expect_close(mean, gt_full(ctx, GT_F32, gt_shape(mean), 100.1), 1e-6);
    }
}
