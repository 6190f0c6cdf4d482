/* gt_gradcheck and gt_gradcheck_model. */
#include "support.h"

#include <string.h>

static gt_gradcheck_report last; /* that expect_report was given */

static void expect_report(gt_gradcheck_report report, bool passed, const char *text) {
    last = report;
    ck_assert_msg(report.status == GT_OK && report.passed == passed && strstr(report.message, text),
                  "expected a %s with '%s', but got: %s", passed ? "pass" : "failure", text, report.message);
}

/* The identity, with its gradient multiplied by `factors`. */
static void distorted_backward(const gt_backward_args *args, gt_tensor *grads) {
    grads[0] = gt_mul(args->grad, args->saved[0]);
}

static gt_tensor distort(gt_tensor x, gt_tensor factors) {
    const gt_tensor saved = gt_cast(factors, gt_dtype_of(x));
    return gt_record(x, &(gt_closure){.name = "distort",
                                      .backward = distorted_backward,
                                      .inputs = &x,
                                      .input_count = 1,
                                      .saved = &saved,
                                      .saved_count = 1,
                                      .higher_order = true});
}

/* op(x), with the gradient of x multiplied by `factors`. */
typedef struct {
    gt_tensor (*op)(gt_tensor x);
    gt_tensor factors;
} distortion;

static gt_tensor distorted(const gt_tensor *x, void *user) {
    const distortion *d = user;
    return d->op(distort(x[0], d->factors));
}

static gt_gradcheck_report check_with(gt_tensor (*op)(gt_tensor), gt_tensor x, gt_tensor factors,
                                      gt_gradcheck_options options) {
    return gt_gradcheck(distorted, &x, 1, &(distortion){op, factors}, &options);
}

static gt_gradcheck_report check(gt_tensor (*op)(gt_tensor), gt_tensor x, double factor) {
    return check_with(op, x, VECTOR(factor), (gt_gradcheck_options){0});
}

static void expect_told_apart(gt_tensor (*op)(gt_tensor), gt_tensor x) {
    expect_report(check(op, x, 1), true, "passed");
    expect_report(check(op, x, 1.01), false, "by backward");
}

static gt_tensor softmax(gt_tensor x) { return gt_softmax(x, -1); }
static gt_tensor cubes(gt_tensor x) { return total(gt_pow_scalar(x, 3)); }
static gt_tensor mean_square(gt_tensor x) { return gt_mean(gt_mul(x, x), GT_ALL_AXES, false); }
static gt_tensor faint(gt_tensor x) { return gt_scale(gt_sin(x), 1e-6); }

TEST_EACH(finds_wrong_closures, 4) {
    const gt_gradcheck_options options = {.fast = _i & 1};
    const gt_tensor x = noise(_i & 2 ? GT_F32 : GT_F64, GT_DIMS(3, 3));
    expect_report(check_with(softmax, gt_transpose(x, 0, 1), VECTOR(1), options), true, "passed: 9 entries");
    expect_report(check_with(softmax, gt_expand(VECTOR(1, 2), GT_DIMS(3, 2)), VECTOR(1), options), true,
                  "would have shown");
    expect_report(check_with(softmax, x, VECTOR(-1), options), false, "9 of 9 entries differ, all by a factor of -");
    expect_report(check_with(softmax, x, VECTOR(0), options), false, "only zeros");
    expect_report(check_with(softmax, x, VECTOR(NAN), options), false, "is NaN by backward");
    const gt_gradcheck_report report =
        check_with(softmax, x, gt_reshape(VECTOR(1, 1, 1, 1, 1, 1.1, 1, 1, 1), GT_DIMS(3, 3)), options);
    expect_report(report, false, "d input 0[1, 2]");
    ck_assert(report.input == 0 && report.input_element == 5 && report.output_element / 3 == 1);
    ck_assert_double_eq_tol(report.analytic / report.numeric, 1.1, _i & 2 ? 1e-3 : 1e-6);
    ck_assert(last.wrong == 1 && last.entries == 9);
}

TEST(small_gradients_are_judged_by_their_own_size) {
    const gt_tensor x = gt_normal(ctx, GT_F64, GT_DIMS(64, 768), 0, 0.02);
    expect_report(check_with(mean_square, x, VECTOR(-1), (gt_gradcheck_options){.fast = true}), false, "factor of -1");
    expect_report(check(faint, noise(GT_F64, GT_DIMS(5)), 0), false, "only zeros");
}

TEST(halving_finds_one_element_in_linear_memory) {
    enum { COUNT = 20000, CULPRIT = 12345 };
    const gt_tensor factors = gt_full(ctx, GT_F64, GT_DIMS(COUNT), 1);
    gt_copy(gt_narrow(factors, 0, CULPRIT, 1), VECTOR(1.01));
    const gt_gradcheck_report report =
        check_with(gt_tanh, noise(GT_F64, GT_DIMS(COUNT)), factors, (gt_gradcheck_options){.fast = true});
    expect_report(report, false, "1 of 20000 entries differ");
    ck_assert(report.input_element == CULPRIT && report.output_element == CULPRIT);
    ck_assert_uint_lt(gt_memory_usage(ctx).peak_bytes, sizeof(double) * 48 * COUNT);
}

static gt_tensor reciprocal(gt_tensor x) { return gt_pow_scalar(x, -1); }
static gt_tensor near_one(gt_tensor x) { return gt_log1p(gt_neg(x)); }
static gt_tensor offset(gt_tensor x) { return gt_add_scalar(gt_mul(x, x), 1e6); }
static gt_tensor through_f32(gt_tensor x) { return gt_cast(gt_sin(gt_cast(x, GT_F32)), GT_F64); }

TEST_EACH(works_at_any_scale_and_near_edges, 2) {
    const gt_dtype dtype = _i ? GT_F32 : GT_F64;
    expect_told_apart(cubes, gt_cast(VECTOR(1e4, 1), dtype));
    expect_told_apart(gt_sin, gt_cast(VECTOR(1e4, -3e3, 1), dtype));
    expect_told_apart(gt_log, gt_cast(VECTOR(1e-30, 1e-9, 1, 1e20), dtype));
    expect_told_apart(gt_sqrt, gt_cast(VECTOR(1e-12, 2, 3), dtype));
    expect_told_apart(reciprocal, gt_cast(VECTOR(-1e-5, 1e-4, 2, -3), dtype));
    expect_told_apart(near_one, gt_cast(VECTOR(0.999, 0.5, -2), dtype));
    expect_told_apart(offset, noise(dtype, GT_DIMS(6)));
    expect_told_apart(softmax, gt_cast(VECTOR(-1e9, -INFINITY, 0.5, 1), dtype));
    expect_told_apart(through_f32, noise(dtype, GT_DIMS(6)));
    for (int sign = -1; sign <= 1; sign += 2) {
        expect_told_apart(mean_square, gt_normal(ctx, dtype, GT_DIMS(6), 0, pow(_i ? 1e12 : 1e100, sign)));
    }
}

static gt_tensor drowned(gt_tensor x) { return gt_add_scalar(gt_sin(x), 1e7); }

TEST_EACH(does_not_pass_for_want_of_evidence, 3) {
    expect_report(check(drowned, noise(GT_F32, GT_DIMS(20)), _i - 1), false, "");
}

TEST_EACH(an_input_that_is_all_kinks_is_judged_at_the_second_point, 3) {
    expect_report(check(gt_relu, VECTOR(0, 0, 0), _i), _i == 1, _i == 1 ? "3 at kinks" : "at a second point");
}

static gt_tensor sum_of_softmax(gt_tensor x) { return total(softmax(x)); }
static gt_tensor times_zero(gt_tensor x) { return gt_scale(x, 0); }
static gt_tensor is_positive(gt_tensor x) { return gt_cast(gt_gt(x, gt_scalar_like(x, 0)), gt_dtype_of(x)); }

TEST_EACH(a_gradient_that_is_truly_zero_passes, 2) {
    const gt_dtype dtype = _i ? GT_F32 : GT_F64;
    const gt_tensor x = noise(dtype, GT_DIMS(5));
    expect_report(check(sum_of_softmax, x, 1), true, "passed");
    expect_report(check(times_zero, x, 1), true, "passed");
    expect_report(check(is_positive, x, 1), true, "passed");
    expect_report(check(gt_relu, gt_add_scalar(x, -100), 1), true, "passed");
    expect_report(check(gt_tanh, gt_add_scalar(x, 30), 1), true, "passed");
    expect_report(check(cubes, gt_scale(x, 0), 1), true, "passed");
    gt_assert_gradcheck(distorted, TENSORS(x, x, GT_NONE, INDICES(1)), &(distortion){gt_exp, VECTOR(1)}, NULL);
}

static gt_tensor sum_of_norm(gt_tensor x) { return total(gt_layer_norm(x, GT_DIMS(4), GT_NONE, GT_NONE, 1e-5)); }

TEST_EACH(a_gradient_that_cancels_to_rounding_passes, 3) {
    const gt_tensor x = gt_add_scalar(noise(GT_F32, GT_DIMS(3, 4)), 50 * (_i - 1));
    expect_report(check(sum_of_norm, x, 1), true, "passed");
}

TEST(a_gradient_that_changes_quickly_is_not_noise) {
    expect_report(check(gt_sin, gt_add_scalar(noise(GT_F32, GT_DIMS(12)), 3e4), 1), true, "would have shown");
}

static gt_tensor signed_square(gt_tensor x) { return gt_mul(x, gt_abs(x)); }

TEST_EACH(values_at_or_near_zero_are_judged, 2) {
    const gt_dtype dtype = _i ? GT_F32 : GT_F64;
    expect_report(check(signed_square, gt_full(ctx, dtype, GT_DIMS(3), 0), 1), true, "passed");
    expect_told_apart(gt_exp, gt_scale(noise(dtype, GT_DIMS(5)), 1e-30));
}

/* The tail of 1 + erf(x), in the closure as in the forward. */
static gt_tensor plain_gelu(gt_tensor x) { return gt_mul(x, gt_add_scalar(gt_erf(x), 1)); }
static gt_tensor sine_of_sum(gt_tensor x) { return gt_sin(gt_scale(total(x), 3000)); }

TEST_EACH(digits_lost_in_a_far_tail_are_no_fault, 2) {
    const gt_gradcheck_options options = {.order = _i ? 2 : 1, .step = _i ? 0 : 1e-5};
    const gt_tensor x = VECTOR(-5.7, -6.1, -8, -17, 1, 0.5);
    expect_report(check_with(plain_gelu, x, VECTOR(1), options), true, "passed");
    expect_report(check_with(plain_gelu, x, VECTOR(1, 1, 1, 1, 1.01, 1), options), false, "input 0[4]");
    expect_report(check_with(softmax, VECTOR(40, 3, -2, 5), VECTOR(1), options), true, "passed");
}

static gt_tensor log_of_one_plus_tail(gt_tensor x) { return gt_log(gt_add_scalar(gt_exp(gt_neg(gt_abs(x))), 1)); }

TEST(a_gradient_may_be_all_tail) {
    expect_report(check(log_of_one_plus_tail, VECTOR(170, 150, 250, 190, 120), 1), true, "passed");
}

TEST(a_given_step_is_not_blamed_for_moving_many_entries) {
    const gt_tensor x = noise(GT_F64, GT_DIMS(16));
    expect_report(check_with(sine_of_sum, x, VECTOR(1), (gt_gradcheck_options){.step = 1e-5}), true, "passed");
}

static gt_tensor largest(gt_tensor x) { return gt_max(x, GT_ALL_AXES, false); }

TEST(kinks_are_counted) {
    expect_report(check(gt_relu, VECTOR(-1, 0, 2, 0, 1e-7), 1), true, "2 at kinks");
    ck_assert_int_eq(last.kinks, 2);
    expect_report(check(gt_abs, VECTOR(0, 0), 1), true, "2 at kinks");
    expect_report(check(largest, VECTOR(3, 1, 3), 1), true, "2 at kinks");
    expect_report(check(largest, VECTOR(3, 1, 3), 2), false, "tied entries");
    expect_report(check_with(gt_relu, VECTOR(1, 0), VECTOR(1, 2), (gt_gradcheck_options){0}), false, "input 0[1]");
}

/* Its bias's gradient is multiplied by the tensor at `user`. */
static gt_tensor cnn(const gt_tensor *x, void *user) {
    const gt_tensor h = gt_relu(gt_conv(x[0], x[1], distort(x[2], *(gt_tensor *)user), (gt_conv_options){0}));
    const gt_tensor pooled = gt_max_pool(h, (gt_window){.size = GT_DIMS(2, 2)}, NULL);
    return gt_cross_entropy(gt_linear(gt_flatten(pooled, 1, -1), x[3], GT_NONE), INDICES(0, 2));
}

TEST_EACH(a_cnn_on_sparse_images_passes, 4) {
    const gt_dtype dtype = _i & 2 ? GT_F32 : GT_F64;
    const gt_gradcheck_options options = {.fast = _i & 1};
    const gt_tensor x[] = {gt_relu(gt_add_scalar(noise(dtype, GT_DIMS(2, 1, 6, 6)), -1.3)),
                           noise(dtype, GT_DIMS(3, 1, 3, 3)), gt_full(ctx, dtype, GT_DIMS(3), 0),
                           noise(dtype, GT_DIMS(3, 12))};
    gt_tensor factor = VECTOR(1);
    expect_report(gt_gradcheck(cnn, x, 4, &factor, &options), true, "at kinks");
    factor = VECTOR(2);
    expect_report(gt_gradcheck(cnn, x, 4, &factor, &options), false,
                  "Wrong: input 2. Right: input 0, input 1, input 3");
}

static gt_tensor relus_of_bias(const gt_tensor *x, void *user) {
    return gt_add(total(gt_relu(distort(x[1], *(gt_tensor *)user))), total(x[0]));
}

/* The first input's length varies the draws that move the second. */
TEST_EACH(the_second_point_does_not_turn_off_every_relu, 12) {
    const gt_tensor x[] = {noise(GT_F32, GT_DIMS(1 + _i)), gt_full(ctx, GT_F32, GT_DIMS(1 + _i % 2), 0)};
    gt_tensor factor = VECTOR(2);
    expect_report(gt_gradcheck(relus_of_bias, x, 2, &factor, NULL), false, "Wrong: input 1");
}

/* Each bias feeds 3,200 ReLUs, so every step that moves the F32 loss also crosses kinks. */
static gt_tensor bias_under_many_kinks(const gt_tensor *x, void *user) {
    const gt_tensor *fixed = user;
    const gt_tensor h = gt_relu(gt_add(fixed[0], distort(x[0], fixed[2])));
    return gt_add_scalar(gt_mean(gt_mul(h, fixed[1]), GT_ALL_AXES, false), 10);
}

TEST(many_small_kinks_do_not_hide_a_gradient) {
    gt_tensor fixed[] = {noise(GT_F32, GT_DIMS(3200, 4)), noise(GT_F32, GT_DIMS(3200, 4)), VECTOR(1)};
    const gt_tensor bias = gt_scale(noise(GT_F32, GT_DIMS(4)), 0.2);
    expect_report(gt_gradcheck(bias_under_many_kinks, &bias, 1, fixed, NULL), true, "would have shown");
    const double factors[] = {0, -1, 0.8, 2};
    for (int k = 0; k < 4; k++) {
        fixed[2] = VECTOR(factors[k]);
        expect_report(gt_gradcheck(bias_under_many_kinks, &bias, 1, fixed, NULL), false, "");
    }
}

TEST(a_place_is_named_only_if_it_says_something) {
    const gt_tensor x = VECTOR(1, 2, 3, 4, 5, 6);
    expect_report(check_with(gt_sin, x, VECTOR(1, 2, 2, 2, 2, 2), (gt_gradcheck_options){0}), false, "last 5 entries");
    expect_report(check_with(gt_sin, x, VECTOR(1, 2, 1, 2, 2, 2), (gt_gradcheck_options){0}), false,
                  "4 of 6 entries differ, all by a factor of 2");
}

TEST(given_options_keep_their_meaning) {
    const gt_tensor x = VECTOR(0.5, 1, 2);
    const gt_gradcheck_report close = check_with(gt_exp, x, VECTOR(1, 1.0005, 1), (gt_gradcheck_options){0});
    ck_assert(close.passed && close.input_element == 1 && close.output_element == 1);
    ck_assert_double_eq_tol(close.analytic / close.numeric, 1.0005, 1e-8);
    expect_report(check(gt_exp, x, 1.002), false, "factor of 1.002");
    expect_report(check_with(gt_exp, x, VECTOR(1.05), (gt_gradcheck_options){.rtol = 0.1}), true, "passed");
    expect_report(check_with(gt_exp, x, VECTOR(1 + 1e-7), (gt_gradcheck_options){.rtol = 1e-8}), false, "differ");
    expect_report(check_with(faint, x, VECTOR(0), (gt_gradcheck_options){.atol = 1e-5}), true, "passed");
    expect_report(check_with(faint, x, VECTOR(0), (gt_gradcheck_options){.atol = 1e-7}), false, "differ");
    expect_report(check_with(cubes, VECTOR(0, 1), VECTOR(1), (gt_gradcheck_options){.step = 1e-3}), true, "passed");
    expect_report(check_with(gt_relu, VECTOR(0, 1), VECTOR(1), (gt_gradcheck_options){.step = 1e-6}), true,
                  "1 at kinks");
    const gt_gradcheck_report coarse = check_with(cubes, VECTOR(1), VECTOR(1), (gt_gradcheck_options){.step = 0.5});
    ck_assert(!coarse.passed && coarse.analytic == 3 && coarse.numeric == 3.25);
}

TEST(an_error_within_tolerance_does_not_hide_one_beyond_it) {
    const gt_gradcheck_options options = {.fast = true};
    const gt_tensor x = noise(GT_F64, GT_DIMS(100));
    const gt_tensor factors = gt_full(ctx, GT_F64, GT_DIMS(100), 1.0005);
    expect_report(check_with(gt_tanh, x, factors, options), true, "passed");
    gt_copy(gt_narrow(factors, 0, 61, 1), VECTOR(1.01));
    expect_report(check_with(gt_tanh, x, factors, options), false, "d input 0[61]");
}

static gt_tensor reads_user(const gt_tensor *x, void *user) {
    (void)x;
    return total(distort(*(gt_tensor *)user, VECTOR(-100)));
}

static gt_tensor reads_second_from_user(const gt_tensor *x, void *user) { return gt_mul(x[0], reads_user(x, user)); }

TEST(a_function_that_ignores_its_arguments_fails) {
    gt_tensor w = VECTOR(1, 2);
    expect_report(gt_gradcheck(reads_user, &w, 1, &w, NULL), false, "did not use its arguments");
    gt_require_grad(w);
    expect_report(gt_gradcheck(reads_user, &w, 1, &w, NULL), false, "did not use its arguments");
    expect_report(gt_gradcheck(reads_second_from_user, TENSORS(VECTOR(3), w), &w, NULL), false, "reads input 1");
}

/* The saved value has no history. */
static void detached_exp(const gt_tensor *x, void *user, gt_tensor *result) {
    (void)user;
    const gt_tensor dropped = gt_dropout(x[0], 0.2, true);
    const gt_tensor y = gt_detach(gt_exp(dropped));
    *result = gt_record(y, &(gt_closure){.backward = distorted_backward,
                                         .inputs = &dropped,
                                         .input_count = 1,
                                         .saved = (gt_tensor[]){gt_clone(y)},
                                         .saved_count = 1,
                                         .higher_order = true});
}

TEST_EACH(order_two_finds_a_constant_intermediate, 2) {
    const gt_tensor x = gt_cast(VECTOR(0.1, 0.2, 0.3), _i ? GT_F32 : GT_F64);
    const gt_tensor state = gt_clone(gt_random_state(ctx).tensor);
    expect_report(gt_gradcheck_indirect(detached_exp, &x, 1, NULL, NULL), true, "passed");
    expect_report(gt_gradcheck_indirect(detached_exp, &x, 1, NULL, &(gt_gradcheck_options){.order = 2}), false,
                  "order 2: d gradient of input 0");
    expect_report(check_with(softmax, x, VECTOR(1), (gt_gradcheck_options){.order = 2}), true, "order 2: passed");
    expect_close(gt_random_state(ctx).tensor, state, 0);
}

static void ignore_strides(const gt_backward_args *args, gt_tensor *grads) {
    grads[0] = gt_from_data(ctx, GT_F64, gt_shape(args->grad), gt_strided_data(args->grad, GT_F64));
}

static gt_tensor careless_identity(const gt_tensor *x, void *user) {
    (void)user;
    return gt_record(x[0], &(gt_closure){.backward = ignore_strides, .inputs = x, .input_count = 1});
}

TEST(finds_a_closure_that_ignores_strides) {
    const gt_gradcheck_report report = gt_gradcheck(careless_identity, TENSORS(VECTOR(1, 2, 3)), NULL, NULL);
    expect_report(report, false, "from a strided");
    expect_report(report, false, "input 0[1]");
}

TEST(an_error_beside_the_point_is_the_edge_of_the_domain) {
    gt_set_anomaly_mode(ctx, true);
    expect_told_apart(near_one, VECTOR(1 - 1e-7, 0.5, -3));
    expect_error(check(gt_log, VECTOR(-1), 1), GT_ERROR_NOT_FINITE, "gt_log");
    gt_set_anomaly_mode(ctx, false);
    expect_report(check(gt_log, VECTOR(1, -1), 1), false, "output[1] is NaN");
    expect_report(check(gt_sqrt, VECTOR(1, 0), 1), false, "is infinite");
    expect_report(check(offset, VECTOR(1e200), 1), false, "output[0] is infinite");
}

/* Defined only within 1e-3 of 1. */
static gt_tensor narrow_bump(gt_tensor x) {
    return gt_sqrt(gt_add_scalar(gt_neg(gt_pow_scalar(gt_add_scalar(x, -1), 2)), 1e-6));
}

static gt_tensor log_of_excess(gt_tensor x) { return gt_log(gt_add_scalar(x, -0.99)); }

TEST(the_second_point_keeps_to_the_domain) {
    expect_report(check(log_of_excess, VECTOR(1, 1, 1), 1), true, "passed");
    ck_assert_ptr_null(strstr(last.message, "no second point"));
    expect_report(check(narrow_bump, VECTOR(1.0003, 0.9995), 1), true, "at no second point");
}

static void count_error(void *user, gt_status status, const char *message) {
    (void)status;
    (void)message;
    ++*(int *)user;
}

/* Fails with the status at `user`, unless x is positive. */
static gt_tensor guarded_log(const gt_tensor *x, void *user) {
    const bool inside = gt_item(gt_min(x[0], GT_ALL_AXES, false)) > 0;
    return inside ? gt_log(x[0]) : gt_fail(gt_context_of(x[0]), *(gt_status *)user, "not positive");
}

TEST(on_error_hears_only_of_errors_that_stand) {
    int errors = 0;
    gt_context *own = gt_context_new(&(gt_options){.on_error = count_error, .on_error_user = &errors});
    const gt_tensor x = gt_from_data(own, GT_F64, GT_DIMS(4), (double[]){1e-4, 1, 2, 3});
    expect_report(gt_gradcheck(guarded_log, &x, 1, &(gt_status){GT_ERROR_ARGUMENT}, NULL), true, "passed");
    ck_assert_int_eq(errors, 0);
    ck_assert(gt_gradcheck(guarded_log, &x, 1, &(gt_status){GT_ERROR_MEMORY}, NULL).status == GT_ERROR_MEMORY);
    ck_assert_int_eq(errors, 1);
    ck_assert_str_eq(gt_error_message(own), "not positive");
    gt_context_free(own);
}

/* ---- Models */

typedef struct {
    gt_tensor x, weight, gain, mean, variance, factor;
    int calls_until_error;
} model;

static gt_tensor model_loss(void *user) {
    model *m = user;
    if (m->calls_until_error > 0 && --m->calls_until_error == 0) return gt_fail(ctx, GT_ERROR_MEMORY, "gave up");
    const gt_tensor h = gt_dropout(gt_linear(m->x, m->weight, GT_NONE), 0.2, true);
    const gt_tensor y = gt_batch_norm(h, m->mean, m->variance, distort(m->gain, m->factor), GT_NONE, true, 0.1, 1e-5);
    return mean_square(gt_tanh(gt_linear(y, m->weight, GT_NONE)));
}

TEST_EACH(checks_a_model_in_place, 2) {
    const gt_dtype dtype = _i ? GT_F32 : GT_F64;
    model m = {.x = noise(dtype, GT_DIMS(6, 3)),
               .weight = gt_require_grad(noise(dtype, GT_DIMS(3, 3))),
               .gain = gt_require_grad(noise(dtype, GT_DIMS(3))),
               .mean = noise(dtype, GT_DIMS(3)),
               .variance = gt_full(ctx, dtype, GT_DIMS(3), 1),
               .factor = VECTOR(1)};
    const gt_named tensors[] = {{"weight", m.weight},  {"norm.gain", m.gain},
                                {"norm.mean", m.mean}, {"tied", m.weight},
                                {"bias", GT_NONE},     {"constant", gt_expand(VECTOR(1), GT_DIMS(2))}};
    gt_set_grad(m.gain, m.variance);
    const gt_tensor before = append(append(gt_clone(m.mean), m.weight), m.gain);
    gt_assert_gradcheck_model(model_loss, tensors, 6, &m, &(gt_gradcheck_options){.order = 2});
    m.factor = VECTOR(0.9);
    expect_report(gt_gradcheck_model(model_loss, tensors, 6, &m, NULL), false, "Wrong: norm.gain. Right: weight");
    ck_assert_ptr_nonnull(strstr(last.message, "\n  weight: right: 9 entries"));
    m.calls_until_error = 40;
    expect_error(gt_gradcheck_model(model_loss, tensors, 6, &m, NULL), GT_ERROR_MEMORY, "gave up");
    expect_close(append(append(m.mean, m.weight), m.gain), before, 0);
    expect_close(gt_grad(m.gain), gt_full(ctx, dtype, GT_DIMS(3), 1), 0);
    ck_assert(!gt_has_grad(m.weight));

    const gt_named unused = {"unused", LEAF(1)};
    expect_report(gt_gradcheck_model(model_loss, &unused, 1, &m, NULL), false, "did not use");
    const gt_named view = {NULL, gt_transpose(m.weight, 0, 1)};
    expect_error(gt_gradcheck_model(model_loss, &view, 1, &m, NULL), GT_ERROR_ARGUMENT, "must be contiguous");
    expect_error(gt_gradcheck_model(model_loss, &tensors[2], 1, &m, NULL), GT_ERROR_ARGUMENT, "requires a gradient");
}

/* x * gain, whose closure forgets the gain. */
static gt_tensor forgetful_loss(void *user) {
    const model *m = user;
    const gt_tensor h = gt_linear(m->x, m->weight, GT_NONE);
    const gt_tensor scaled = gt_mul(distort(h, gt_div(gt_scalar_like(h, 1), gt_detach(m->gain))), m->gain);
    return mean_square(gt_tanh(scaled));
}

TEST_EACH(a_model_is_also_checked_off_its_initial_values, 2) {
    const gt_dtype dtype = _i ? GT_F32 : GT_F64;
    model m = {.x = noise(dtype, GT_DIMS(6, 3)),
               .weight = gt_require_grad(noise(dtype, GT_DIMS(3, 3))),
               .gain = gt_require_grad(gt_full(ctx, dtype, GT_DIMS(3), 1))};
    const gt_named tensors[] = {{"weight", m.weight}, {"gain", m.gain}};
    expect_report(gt_gradcheck_model(forgetful_loss, tensors, 2, &m, NULL), false, "at a second point");
    expect_report(last, false, "Wrong: weight. Right: gain");
    expect_close(m.gain, gt_full(ctx, dtype, GT_DIMS(3), 1), 0);
}

/* ---- Misuse */

typedef enum { EMPTY, INTEGERS, NOTHING, GROWS, MEDDLES, FREES } conduct;

static gt_tensor misbehave(const gt_tensor *x, void *user) {
    static int calls;
    switch (*(conduct *)user) {
    case EMPTY: return gt_narrow(x[0], 0, 0, 0);
    case INTEGERS: return INDICES(1);
    case NOTHING: return GT_NONE;
    case GROWS: return gt_narrow(x[0], 0, 0, 1 + calls++ % 2);
    case FREES: gt_context_free(ctx); return x[0];
    default: break;
    }
    (void)gt_scope_begin(ctx);
    const gt_tensor y = gt_exp(x[0]);
    gt_release(x[0]);
    (void)gt_no_grad_begin(ctx);
    return y;
}

TEST(refuses_what_it_cannot_check) {
    const gt_tensor x = VECTOR(1, 2);
    gt_assert_gradcheck(misbehave, &x, 1, &(conduct){MEDDLES}, NULL);
    expect_error(gt_gradcheck(misbehave, &x, 1, &(conduct){EMPTY}, NULL), GT_ERROR_ARGUMENT, "result is empty");
    expect_error(gt_gradcheck(misbehave, &x, 1, &(conduct){INTEGERS}, NULL), GT_ERROR_DTYPE, "must be F32 or F64");
    expect_error(gt_gradcheck(misbehave, &x, 1, &(conduct){NOTHING}, NULL), GT_ERROR_ARGUMENT, "must return a tensor");
    expect_error(gt_gradcheck(misbehave, &x, 1, &(conduct){GROWS}, NULL), GT_ERROR_SHAPE, "a later result");
    expect_error(gt_gradcheck(misbehave, &x, 1, &(conduct){FREES}, NULL), GT_ERROR_ARGUMENT, "its own context");
    expect_error(gt_gradcheck(misbehave, TENSORS(INDICES(1)), NULL, NULL), GT_ERROR_ARGUMENT, "no input has F64");
    expect_error(gt_gradcheck(NULL, &x, 1, NULL, NULL), GT_ERROR_ARGUMENT, "the function is NULL");
    const gt_gradcheck_options bad[] = {{.step = -1}, {.atol = NAN}, {.rtol = INFINITY}, {.order = 3}};
    for (int i = 0; i < 4; i++) {
        expect_error(gt_gradcheck(misbehave, &x, 1, NULL, &bad[i]), GT_ERROR_ARGUMENT, "must be");
    }
    gt_context *other = gt_context_new(NULL);
    expect_error(gt_gradcheck(misbehave, TENSORS(x, gt_full(other, GT_F64, GT_NO_DIMS, 1)), NULL, NULL),
                 GT_ERROR_ARGUMENT, "first one's context");
    gt_context_free(other);
    const gt_gradcheck_report report = gt_gradcheck(misbehave, TENSORS(GT_NONE), NULL, NULL);
    ck_assert(!report.passed && report.status == GT_ERROR_ARGUMENT);
    log_message(report.message);
    gt_release(x);
    expect_error(gt_gradcheck(misbehave, &x, 1, NULL, NULL), GT_ERROR_EXPIRED, "");
}

static gt_tensor block(const gt_tensor *x, void *user) {
    (void)user;
    gt_tensor h = x[0];
    for (int i = 0; i < 3; i++) {
        h = gt_dropout(gt_tanh(gt_linear(h, x[1], GT_NONE)), 0.1, true);
    }
    return h;
}

static gt_tensor checked;
static void prepare_check(void) { checked = noise(GT_F64, GT_DIMS(2, 2)); }

static gt_tensor run_check(void) {
    const gt_gradcheck_options options = {.order = 2, .fast = true};
    return VECTOR(gt_gradcheck(block, TENSORS(checked, checked), NULL, &options).passed);
}

TEST(survives_each_failed_allocation) { fail_each_allocation(prepare_check, run_check, NULL); }
