/* Gradients over the whole range of the operands and of the incoming gradient. The references are logarithms, which
 * stay in range wherever long double is no wider than double. */
#include "support.h"

#include <float.h>

/* sign * exp(log) */
typedef struct {
    long double log;
    int sign;
} number;

static number plain(long double x) { return (number){logl(fabsl(x)), x < 0 ? -1 : 1}; }
static number exponential(long double x) { return (number){x, 1}; }
static number times(number a, number b) { return (number){a.log + b.log, a.sign * b.sign}; }
static number over(number a, number b) { return (number){a.log - b.log, a.sign * b.sign}; }
static number square(long double x) { return times(plain(x), plain(x)); }

static number power(long double x, long double p) {
    if (x < 0 && p != floorl(p)) return plain(NAN);
    return (number){p * logl(fabsl(x)), x < 0 && fmodl(p, 2) != 0 ? -1 : 1};
}

static number sum_of_squares(long double a, long double b) {
    const long double longer = fmaxl(fabsl(a), fabsl(b));
    const long double ratio = fminl(fabsl(a), fabsl(b)) / longer;
    return times(square(longer), plain(1 + ratio * ratio));
}

static number sigmoid(long double x) { return exponential(fminl(x, 0) - log1pl(expl(-fabsl(x)))); }

/* Of x * sigmoid(u). */
static number gated_slope(long double u, long double x_times_slope) {
    return times(sigmoid(u), plain(1 + x_times_slope / (1 + expl(u))));
}

static number gelu_tanh_slope(long double x) {
    const long double linear = 2 * sqrtl(2 / (long double)M_PI);
    return gated_slope(linear * x * (1 + 0.044715L * x * x), linear * x * (1 + 3 * 0.044715L * x * x));
}

/* For x below -3, by Laplace's continued fraction. */
static number gelu_slope(long double x) {
    long double fraction = -x;
    for (int k = 100; k > 0; k--) {
        fraction = -x + k / fraction;
    }
    return times(exponential(-x * x / 2), plain((1 / fraction + x) / sqrtl(2 * (long double)M_PI)));
}

/* Where an operand is drawn from. */
typedef enum {
    ABSENT,
    ANY,      /* either sign, and any exponent */
    POSITIVE, /* any exponent */
    TINY,     /* either sign, and below 2^-60 */
    VAST,     /* above 2^60 */
    SMALL,    /* from -8 to 8 */
    TAIL,     /* from -3 to where exp is beyond any gradient's help */
    BELL,     /* from -3 to where exp(-x^2 / 2) is */
} domain;

/* Reduces each pair of an a and a b. */
static gt_tensor of_pairs(gt_reduction kind, gt_tensor a, gt_tensor b, double coeff) {
    return gt_reduce(gt_stack(TENSORS(a, b), 0), kind, GT_DIMS(0), false, coeff);
}

static gt_tensor zeros_like(gt_tensor a) { return gt_full(ctx, gt_dtype_of(a), gt_shape(a), 0); }
static gt_tensor over_zeros(gt_tensor a) { return gt_stack(TENSORS(a, zeros_like(a)), 1); }

static number root(number x) { return exponential(x.log / 2); }

/* The name, the domains of a and b, the call, and its derivative in a. */
#define SLOPES(X)                                                                                                      \
    X(dividend, ANY, ANY, gt_div(a, b), over(plain(1), plain(b)))                                                      \
    X(divisor, ANY, ANY, gt_div(b, a), over(plain(-b), square(a)))                                                     \
    X(remainder, TINY, VAST, gt_remainder(b, a), over(plain(-b), plain(a)))                                            \
    X(base, POSITIVE, SMALL, gt_pow(a, b), times(plain(b), power(a, b - 1)))                                           \
    X(whole_base, ANY, SMALL, gt_pow(a, gt_floor(b)), times(plain(floorl(b)), power(a, floorl(b) - 1)))                \
    X(exponent, SMALL, POSITIVE, gt_pow(b, a), times(plain(logl(b)), power(b, a)))                                     \
    X(square, ANY, ABSENT, gt_pow_scalar(a, 2), times(plain(2), plain(a)))                                             \
    X(cube, ANY, ABSENT, gt_pow_scalar(a, 3), times(plain(3), square(a)))                                              \
    X(fourth, ANY, ABSENT, gt_pow_scalar(a, 4), times(plain(4), power(a, 3)))                                          \
    X(fifth, ANY, ABSENT, gt_pow_scalar(a, 5), times(plain(5), power(a, 4)))                                           \
    X(half, POSITIVE, ABSENT, gt_pow_scalar(a, 0.5), times(plain(0.5), power(a, -0.5)))                                \
    X(three_halves, POSITIVE, ABSENT, gt_pow_scalar(a, 1.5), times(plain(1.5), power(a, 0.5)))                         \
    X(minus_half, POSITIVE, ABSENT, gt_pow_scalar(a, -0.5), times(plain(-0.5), power(a, -1.5)))                        \
    X(fraction, POSITIVE, ABSENT, gt_pow_scalar(a, -0.25), times(plain(-0.25), power(a, -1.25)))                       \
    X(reciprocal, ANY, ABSENT, gt_pow_scalar(a, -1), over(plain(-1), square(a)))                                       \
    X(inverse_square, ANY, ABSENT, gt_pow_scalar(a, -2), times(plain(-2), power(a, -3)))                               \
    X(inverse_fourth, ANY, ABSENT, gt_pow_scalar(a, -4), times(plain(-4), power(a, -5)))                               \
    X(sqrt, POSITIVE, ABSENT, gt_sqrt(a), times(plain(0.5), power(a, -0.5)))                                           \
    X(rsqrt, POSITIVE, ABSENT, gt_rsqrt(a), times(plain(-0.5), power(a, -1.5)))                                        \
    X(log, POSITIVE, ABSENT, gt_log(a), power(a, -1))                                                                  \
    X(log1p, POSITIVE, ABSENT, gt_log1p(a), power(1 + a, -1))                                                          \
    X(exp, SMALL, ABSENT, gt_exp(a), exponential(a))                                                                   \
    X(expm1_below, TAIL, ABSENT, gt_expm1(a), exponential(a))                                                          \
    X(expm1_above, TAIL, ABSENT, gt_expm1(gt_neg(a)), times(plain(-1), exponential(-a)))                               \
    X(sin, SMALL, ABSENT, gt_sin(a), plain(cosl(a)))                                                                   \
    X(cos, TINY, ABSENT, gt_cos(a), plain(-sinl(a)))                                                                   \
    X(tan, SMALL, ABSENT, gt_tan(a), power(cosl(a), -2))                                                               \
    X(asin, TINY, ABSENT, gt_asin(a), power(1 - a * a, -0.5))                                                          \
    X(atan, ANY, ABSENT, gt_atan(a), over(plain(1), sum_of_squares(1, a)))                                             \
    X(atan2_y, ANY, ANY, gt_atan2(a, b), over(plain(b), sum_of_squares(a, b)))                                         \
    X(atan2_x, ANY, ANY, gt_atan2(b, a), over(plain(-b), sum_of_squares(a, b)))                                        \
    X(erf, BELL, ABSENT, gt_erf(a), times(plain(2 / sqrtl(M_PI)), exponential(-a *a)))                                 \
    X(lgamma, TINY, ABSENT, gt_lgamma(a), over(plain(-1), plain(a)))                                                   \
    X(digamma_near, TINY, ABSENT, gt_digamma(a), power(a, -2))                                                         \
    X(digamma_far, VAST, ABSENT, gt_digamma(a), power(a, -1))                                                          \
    X(elu, TAIL, ABSENT, gt_elu(a, 1.5), times(plain(1.5), exponential(a)))                                            \
    X(faint_elu, TAIL, ABSENT, gt_elu(a, 0x1p-100), times(plain(0x1p-100), exponential(a)))                            \
    X(softplus, TAIL, ABSENT, gt_softplus(a), sigmoid(a))                                                              \
    X(silu, TAIL, ABSENT, gt_silu(a), gated_slope(a, a))                                                               \
    X(gelu, BELL, ABSENT, gt_gelu(a), gelu_slope(a))                                                                   \
    X(gelu_tanh, BELL, ABSENT, gt_gelu_tanh(a), gelu_tanh_slope(a))                                                    \
    X(sumsq, ANY, ANY, of_pairs(GT_REDUCE_SUMSQ, a, b, 1), times(plain(2), plain(a)))                                  \
    X(large_sumsq, ANY, ANY, of_pairs(GT_REDUCE_SUMSQ, a, b, -0x1p127), times(plain(-0x1p128), plain(a)))              \
    X(small_sumsq, ANY, ANY, of_pairs(GT_REDUCE_SUMSQ, a, b, 1e-50), times(plain(2e-50), plain(a)))                    \
    X(l2, ANY, ANY, of_pairs(GT_REDUCE_L2, a, b, 0.5), over(plain(a / 2), root(sum_of_squares(a, b))))                 \
    X(small_l2, ANY, VAST, of_pairs(GT_REDUCE_L2, a, b, -1e-15),                                                       \
      over(times(plain(-1e-15), plain(a)), root(sum_of_squares(a, b))))                                                \
    X(product, ANY, ANY, of_pairs(GT_REDUCE_PROD, a, b, 1), plain(b))                                                  \
    X(logsumexp, TAIL, ABSENT, of_pairs(GT_REDUCE_LOGSUMEXP, a, zeros_like(a), 1), sigmoid(a))                         \
    X(variance, VAST, ABSENT, gt_var(over_zeros(a), GT_DIMS(1), false, -1e6), over(plain(a), plain(1e6 + 2)))

#define DEFINE(name, domain_of_a, domain_of_b, call, slope)                                                            \
    static gt_tensor call_##name(gt_tensor a, gt_tensor b) {                                                           \
        (void)b;                                                                                                       \
        return call;                                                                                                   \
    }                                                                                                                  \
    static number slope_of_##name(long double a, long double b) {                                                      \
        (void)a;                                                                                                       \
        (void)b;                                                                                                       \
        return slope;                                                                                                  \
    }
SLOPES(DEFINE)

#define ROW(name, domain_of_a, domain_of_b, call, slope)                                                               \
    {#name, domain_of_a, domain_of_b, call_##name, slope_of_##name},
static const struct {
    const char *name;
    domain a, b;
    gt_tensor (*call)(gt_tensor a, gt_tensor b);
    number (*slope)(long double a, long double b);
} rows[] = {SLOPES(ROW)};

enum { POINTS = 1501 };

static gt_tensor between(double low, double high) { return gt_uniform(ctx, GT_F64, GT_DIMS(POINTS), low, high); }
static gt_tensor powers_of_two(double low, double high) { return gt_exp(between(low * M_LN2, high * M_LN2)); }
static gt_tensor with_either_sign(gt_tensor x) { return gt_mul(x, gt_sign(between(-1, 1))); }

static gt_tensor draw(domain from, gt_dtype dtype) {
    const double top = dtype == GT_F32 ? FLT_MAX_EXP : DBL_MAX_EXP;
    const double bottom = 2 - top;
    const double tail = 2.1 * top * M_LN2;
    switch (from) {
    case ANY: return gt_cast(with_either_sign(powers_of_two(bottom, top)), dtype);
    case POSITIVE: return gt_cast(powers_of_two(bottom, top), dtype);
    case TINY: return gt_cast(with_either_sign(powers_of_two(bottom - 20, -60)), dtype);
    case VAST: return gt_cast(powers_of_two(60, top), dtype);
    case TAIL: return gt_cast(between(-tail, -3), dtype);
    case BELL: return gt_cast(between(-sqrt(2 * tail), -3), dtype);
    default: return gt_cast(gt_scale(gt_round(between(-8 * 1024, 8 * 1024)), 1.0 / 1024), dtype);
    }
}

static const double *values_of(gt_tensor x) { return gt_data(gt_cast(x, GT_F64), GT_F64); }

static void expect_products(size_t row, gt_tensor a, gt_tensor b, gt_tensor seed, gt_tensor gradient) {
    const bool is_f32 = gt_dtype_of(a) == GT_F32;
    const long double lowest = logl(is_f32 ? FLT_MIN : DBL_MIN);
    const long double highest = logl(is_f32 ? FLT_MAX : DBL_MAX) - 0.01L;
    const double *as = values_of(a), *bs = values_of(b), *seeds = values_of(seed), *got = values_of(gradient);
    /* Rounding x^2 or x^3 moves an exponential of it by as many ulp as that argument is large. */
    const double tolerance = is_f32 ? (rows[row].a == BELL ? 4e-5 : 1.5e-6) : 2e-12;
    int checked = 0;
    for (int i = 0; i < POINTS; i++) {
        const number exact = times(plain(seeds[i]), rows[row].slope(as[i], bs[i]));
        if (!(exact.log > lowest && exact.log < highest)) continue;
        checked++;
        const number actual = plain(got[i]);
        if (actual.sign == exact.sign && fabsl(actual.log - exact.log) <= tolerance) continue;
        fail_case("at %.17g and %.17g, times %.17g: %.17g, not %.17g", as[i], bs[i], seeds[i], got[i],
                  (double)(exact.sign * expl(exact.log)));
    }
    ck_assert_int_gt(checked, POINTS / 10);
}

TEST_EACH(a_gradient_in_range_is_right_whatever_its_slope, 2 * INSTRUCTION_SETS) {
    if (!restart_on(_i / 2, 1)) return;
    const gt_dtype dtype = _i % 2 ? GT_F64 : GT_F32;
    for (size_t row = 0; row < sizeof rows / sizeof *rows; row++) {
        const gt_scope scope = gt_scope_begin(ctx);
        const gt_tensor a = gt_require_grad(draw(rows[row].a, dtype));
        const gt_tensor b = draw(rows[row].b, dtype);
        const gt_tensor seed = draw(ANY, dtype);
        name_case("%s of %s", rows[row].name, gt_dtype_name(dtype));
        gt_tensor fused;
        gt_gradients(rows[row].call(a, b), seed, &a, 1, &fused, 0);
        expect_products(row, a, b, seed, fused);
        name_case("%s of %s, recorded", rows[row].name, gt_dtype_name(dtype));
        expect_products(row, a, b, seed, recorded_gradient(rows[row].call(a, b), seed, a));
        name_case("%s of %s, forward", rows[row].name, gt_dtype_name(dtype));
        expect_products(row, a, b, seed, gt_jvp(rows[row].call(a, b), &a, &seed, 1, 0));
        gt_scope_end(scope);
    }
}

static gt_tensor f32_leaf(double x) { return gt_require_grad(gt_cast(VECTOR(x), GT_F32)); }

TEST(a_curvature_may_leave_the_range_too) {
    const gt_tensor x = f32_leaf(0x1p-48);
    const gt_tensor seed = gt_cast(VECTOR(0x1p-100), GT_F32);
    const gt_tensor of_quotient = recorded_gradient(gt_div(gt_scalar_like(x, 1), x), seed, x);
    expect_values(gradient_of_sum(of_quotient, x), 0x1p45);
    const gt_tensor of_power = recorded_gradient(gt_pow_scalar(x, -2), seed, x);
    expect_close(gradient_of_sum(of_power, x), gt_cast(VECTOR(6 * 0x1p92), GT_F32), 1e-6);
}

TEST(a_gradient_of_zero_stays_zero_under_a_finite_slope) {
    const gt_tensor x = f32_leaf(1e-20);
    expect_values(gradient_of_sum(gt_scale(gt_div(gt_scalar_like(x, 1), x), 0), x), 0);
}

/* Element 0 of the gradient, from a plain pass or a recorded one. */
static double first_slope(gt_tensor loss, double seed, gt_tensor x, bool recorded) {
    gt_tensor gradient;
    gt_gradients(loss, gt_scalar_like(loss, seed), &x, 1, &gradient, recorded ? GT_CREATE_GRAPH : 0);
    return gt_item(gt_select(gt_flatten(gradient, 0, -1), 0, 0));
}

#define expect_near(actual, exact) ck_assert_double_eq_tol((actual) / (exact), 1, 1e-6)

TEST_EACH(a_mean_s_share_of_the_gradient_may_leave_the_range, 2) {
    enum { COUNT = 1000 };
    const double seed = 0x1p-126;
    const gt_tensor x = gt_require_grad(gt_full(ctx, GT_F32, GT_DIMS(COUNT), 0x1p50));
    const gt_tensor target = gt_require_grad(zeros_like(x));
    expect_near(first_slope(gt_mse_loss(x, target), seed, x, _i), 2 * seed * 0x1p50 / COUNT);
    expect_near(first_slope(gt_huber_loss(x, target, 0x1p40), seed, x, _i), seed * 0x1p40 / COUNT);
    expect_near(first_slope(gt_bce_with_logits(x, target), seed, target, _i), -seed * 0x1p50 / COUNT);
}

TEST_EACH(a_large_gradient_brings_back_a_probability_that_underflows, 2) {
    const gt_tensor x = gt_require_grad(gt_cast(VECTOR(-120, 0), GT_F32));
    const double exact = 0x1p100 * exp(-120);
    expect_near(first_slope(gt_bce_with_logits(x, zeros_like(x)), 0x1p100, x, _i), exact / 2);
    expect_near(first_slope(gt_bce_with_logits(gt_neg(x), gt_exp(zeros_like(x))), 0x1p100, x, _i), exact / 2);
    expect_near(first_slope(gt_cross_entropy(gt_unsqueeze(x, 0), INDICES(1)), 0x1p100, x, _i), exact);
    expect_near(first_slope(gt_select(gt_log_softmax(x, 0), 0, 1), 0x1p100, x, _i), -exact);
}

TEST_EACH(the_logarithm_of_a_sum_that_overflows_has_a_gradient, 2) {
    const gt_tensor x = gt_require_grad(gt_full(ctx, GT_F32, GT_DIMS(4), 0x1p127));
    expect_near(first_slope(gt_reduce(x, GT_REDUCE_LOGSUM, GT_ALL_AXES, false, 1), 0x1p100, x, _i), 0x1p-29);
}

/* The recipe beside gt_sigmoid. */
TEST(softplus_gives_the_slope_of_a_saturated_sigmoid) {
    const gt_tensor x = f32_leaf(18);
    expect_near(gt_item(gradient_of_sum(gt_exp(gt_neg(gt_softplus(gt_neg(x)))), x)), exp(-18));
}

/* Near 0, the derivatives of digamma are 1 / x^2, -2 / x^3 and 6 / x^4. */
TEST(higher_derivatives_of_digamma_leave_the_range_of_doubles) {
    const gt_tensor x = LEAF(0x1p-400, -0x1p-400);
    const gt_tensor first = recorded_gradient(gt_digamma(x), VECTOR(0x1p-700, 0x1p-700), x);
    const gt_tensor second = recorded_gradient(total(first), GT_NONE, x);
    expect_values(second, -0x1p501, 0x1p501);
    expect_values(gradient_of_sum(second, x), 6 * 0x1p900, 6 * 0x1p900);
}
