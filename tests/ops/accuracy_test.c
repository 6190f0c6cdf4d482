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

static const double *doubles_of(gt_tensor x) { return gt_data(gt_contiguous(gt_cast(x, GT_F64)), GT_F64); }

/* Without its sign, which musl's powl drops on underflow. MinGW's is many ulp out for large whole exponents. */
static long double exact_power(double x, double y) {
#ifdef __MINGW32__
    if (y == floor(y) && fabs(y) <= INT32_MAX) {
        __extension__ __float128 power = 1, square = fabs(x);
        for (int32_t bits = (int32_t)fabs(y); bits > 0; bits /= 2) {
            if (bits % 2) power *= square;
            square *= square;
        }
        return (long double)(y < 0 ? 1 / power : power);
    }
#endif
    return fabsl(powl(x, y));
}

/* Zeros, infinities and NaN must be those of C's pow. The C library's vector form, which SSE2 uses, allows 4 ulp. */
static void expect_powers(gt_tensor base, gt_tensor exponent, gt_tensor power, bool is_own_code) {
    const bool is_f32 = gt_dtype_of(power) == GT_F32;
    const double *x = doubles_of(gt_expand(base, gt_shape(power)));
    const double *y = doubles_of(gt_expand(exponent, gt_shape(power)));
    const double *out = doubles_of(power);
    const double bound = (is_own_code ? 1 : 4) + (LDBL_MANT_DIG > DBL_MANT_DIG ? 0 : 1);
    for (int64_t i = 0; i < gt_numel(power); i++) {
        const long double exact = copysignl(exact_power(x[i], y[i]), pow(x[i], y[i]));
        const double rounded = is_f32 ? (double)(float)exact : (double)exact;
        const int binade = ilogbl(fmaxl(fabsl(exact), is_f32 ? FLT_MIN : DBL_MIN));
        const bool is_close = isfinite(rounded)
                                  ? fabsl(out[i] - exact) < bound * ldexpl(is_f32 ? FLT_EPSILON : DBL_EPSILON, binade)
                                  : out[i] == rounded;
        if (isnan(rounded) ? isnan(out[i]) : is_close && !signbit(out[i]) == !signbit(rounded)) continue;
        fail_case("%.17g to the %.17g is %.17g, not %.17g", x[i], y[i], out[i], rounded);
    }
}

static gt_tensor between(double low, double high) { return gt_uniform(ctx, GT_F64, GT_DIMS(1501), low, high); }

TEST_EACH(powers_keep_their_bound, 6) {
    if (!restart_on(_i / 2, 0)) return;
    const gt_dtype dtype = (gt_dtype)(_i % 2);
    const bool is_own_code = _i / 2 > 0;
    const double reach = dtype == GT_F32 ? 105 : 746; /* of logarithms: past overflow, and past all subnormals */
    const double logs[][2] = {{-reach, reach}, {-1, 1}, {0.33, 0.36}, {-0.36, -0.33}, {-1e-3, 1e-3}};
    for (size_t i = 0; i < sizeof logs / sizeof *logs; i++) {
        const gt_tensor log = between(logs[i][0], logs[i][1]);
        const gt_tensor x = gt_cast(gt_exp(log), dtype);
        const gt_tensor y = gt_cast(gt_div(between(-reach, reach), log), dtype);
        expect_powers(x, y, gt_pow(x, y), is_own_code);
        expect_powers(gt_neg(x), gt_round(y), gt_pow(gt_neg(x), gt_round(y)), is_own_code);
        expect_powers(gt_select(x, 0, 0), y, gt_pow(gt_select(x, 0, 0), y), is_own_code);
    }

    const gt_tensor sizes =
        VECTOR(0, 0x1p-1074, 0x1p-149, 0.5, 1, 1.5, 2, 3, 0x1p23 + 1, 0x1p52 + 1, 0x1p127, 0x1p1023, INFINITY, NAN);
    const gt_tensor special = gt_cast(gt_cat((gt_tensor[]){sizes, gt_neg(sizes)}, 2, 0), dtype);
    const gt_tensor column = gt_unsqueeze(special, 1);
    expect_powers(column, special, gt_pow(column, special), is_own_code);
    expect_powers(special, column, gt_pow(special, column), is_own_code);

    const double exponents[] = {4, 5, 6, 17, 64, 65, -3, -4, -63, 1.5, -1.5, 2.5, 63.5, -7.5, 0.25, -100.5};
    for (size_t i = 0; i < sizeof exponents / sizeof *exponents; i++) {
        const double widest = reach / fmax(fabs(exponents[i]), 1);
        const gt_tensor spread = gt_mul(gt_exp(between(-widest, widest)), gt_sign(between(-1, 3)));
        const gt_tensor x = gt_cat((gt_tensor[]){special, gt_cast(spread, dtype)}, 2, 0);
        const gt_tensor repeated = gt_expand(gt_select(x, 0, -1), GT_DIMS(40));
        const gt_tensor y = gt_scalar_like(x, exponents[i]);
        expect_powers(x, y, gt_pow_scalar(x, exponents[i]), is_own_code);
        expect_powers(repeated, y, gt_pow_scalar(repeated, exponents[i]), is_own_code);
    }
}

TEST_EACH(a_power_that_the_dtype_holds_is_exact, 6) {
    if (!restart_on(_i / 2, 0)) return;
    const gt_dtype dtype = (gt_dtype)(_i % 2);
    const gt_tensor x = gt_cast(VECTOR(10, -3, 0.25, 49), dtype);
    expect_values(gt_pow(x, gt_cast(VECTOR(10, 15, -3.5, 1.5), dtype)), 1e10, -14348907, 128, 343);
    expect_values(gt_pow_scalar(x, 4), 1e4, 81, 0x1p-8, 5764801);
    expect_values(gt_pow_scalar(gt_narrow(x, 0, 2, 2), 2.5), 0x1p-5, 16807);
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
