/* Softmax, norms and losses at both ends of the range and with large offsets: values, and gradients both fused and
 * composed. F32 is held against F64 on the same inputs, and F64 against itself on inputs that are scaled exactly. */
#include "support.h"

#include <fenv.h>
#include <float.h>

enum { VALUE, FUSED, COMPOSED, OUTCOMES };
static const char *const outcome_names[OUTCOMES] = {"the value", "the fused gradient", "the composed gradient"};

typedef struct {
    gt_tensor of[OUTCOMES];
} outcome;

/* An error is set against the largest magnitude in the tensor, or against the element's own. */
typedef enum { BY_LARGEST, BY_ELEMENT } yardstick;

typedef struct {
    const char *name;
    gt_tensor (*f)(gt_tensor x);
    yardstick of_value, of_gradient;
} subject;

static const double F32_TOLERANCE = 2e-5; /* exp magnifies the rounding of an argument near -87 to 8e-6 */
static const double F64_TOLERANCE = 1e-13;

static double eps;
static double seed_size = 1;

/* ---- The ops, on an x of [N, C, plane] whose C is even */

static gt_tensor ramp(gt_tensor x, int64_t count) {
    return gt_add_scalar(gt_scale(gt_arange(ctx, gt_dtype_of(x), 0, (double)count, 1), 1.0 / 64), 0.5);
}

static gt_tensor per_channel(gt_tensor x) { return ramp(x, gt_size(x, 1)); }
static gt_tensor as_rows(gt_tensor x) { return gt_flatten(x, 1, 2); }

static gt_tensor layer_norm(gt_tensor x) {
    const gt_tensor rows = as_rows(x);
    return gt_layer_norm(rows, GT_DIMS(gt_size(rows, 1)), per_channel(rows), GT_NONE, eps);
}

static gt_tensor rms_norm(gt_tensor x) {
    const gt_tensor rows = as_rows(x);
    return gt_rms_norm(rows, GT_DIMS(gt_size(rows, 1)), per_channel(rows), eps);
}

static gt_tensor group_norm(gt_tensor x) { return gt_group_norm(x, 2, per_channel(x), GT_NONE, eps); }

static gt_tensor batch_norm(gt_tensor x) {
    return gt_batch_norm(x, GT_NONE, GT_NONE, per_channel(x), GT_NONE, true, 0.1, eps);
}

static gt_tensor batch_norm_of_features(gt_tensor x) { return batch_norm(as_rows(x)); }

static const subject norms[] = {
    {.name = "layer_norm", .f = layer_norm}, {.name = "group_norm", .f = group_norm},
    {.name = "batch_norm", .f = batch_norm}, {.name = "batch_norm of features", .f = batch_norm_of_features},
    {.name = "rms_norm", .f = rms_norm},
};

static gt_tensor softmax_of_rows(gt_tensor x) { return gt_softmax(as_rows(x), 1); }
static gt_tensor log_softmax_of_rows(gt_tensor x) { return gt_log_softmax(as_rows(x), 1); }
static gt_tensor log_softmax_of_columns(gt_tensor x) { return gt_log_softmax(x, 0); }
static gt_tensor logsumexp_of_rows(gt_tensor x) { return gt_logsumexp(x, GT_DIMS(1, 2), false); }
static gt_tensor logsumexp_of_columns(gt_tensor x) { return gt_logsumexp(x, GT_DIMS(0), false); }

static gt_tensor mse(gt_tensor x) { return gt_mse_loss(x, gt_full(ctx, gt_dtype_of(x), gt_shape(x), 0)); }
static gt_tensor huber(gt_tensor x) { return gt_huber_loss(x, gt_neg(gt_detach(x)), 0.25); }

static gt_tensor bce_of_right_answers(gt_tensor x) {
    return gt_bce_with_logits(x, gt_cast(gt_gt(x, gt_scalar_like(x, 0)), gt_dtype_of(x)));
}

static gt_tensor bce_of_halves(gt_tensor x) {
    return gt_bce_with_logits(x, gt_full(ctx, gt_dtype_of(x), gt_shape(x), 0.5));
}

static gt_tensor cross_entropy_of_right_answers(gt_tensor x) {
    const gt_cross_entropy_options options = {.per_sample = true};
    return gt_cross_entropy_with(as_rows(x), gt_argmax(as_rows(x), 1, false), options);
}

static gt_tensor cross_entropy_of_wrong_answers(gt_tensor x) {
    const gt_cross_entropy_options options = {.weight = per_channel(as_rows(x)), .label_smoothing = 0.875};
    return gt_cross_entropy_with(as_rows(x), gt_argmin(as_rows(x), 1, false), options);
}

static gt_tensor cross_entropy_of_one_hot(gt_tensor x) {
    const gt_tensor rows = as_rows(x);
    const gt_tensor classes = gt_arange(ctx, GT_I64, 0, (double)gt_size(rows, 1), 1);
    const gt_tensor one_hot = gt_cast(gt_eq(gt_argmax(rows, 1, true), classes), gt_dtype_of(x));
    return gt_cross_entropy_probabilities(rows, one_hot, (gt_cross_entropy_options){.per_sample = true});
}

/* Softmax's gradient comes from its saved result, so where that rounds to 1 it is 0; a test below holds the rest. */
static const subject others[] = {
    {"log_softmax of rows", log_softmax_of_rows, BY_ELEMENT, BY_LARGEST},
    {"log_softmax of columns", log_softmax_of_columns, BY_ELEMENT, BY_LARGEST},
    {"logsumexp of rows", logsumexp_of_rows, BY_LARGEST, BY_ELEMENT},
    {"logsumexp of columns", logsumexp_of_columns, BY_LARGEST, BY_ELEMENT},
    {"mse_loss", mse, BY_ELEMENT, BY_ELEMENT},
    {"huber_loss", huber, BY_ELEMENT, BY_ELEMENT},
    {"bce_with_logits of right answers", bce_of_right_answers, BY_ELEMENT, BY_ELEMENT},
    {"bce_with_logits of halves", bce_of_halves, BY_ELEMENT, BY_ELEMENT},
    {"cross_entropy of right answers", cross_entropy_of_right_answers, BY_ELEMENT, BY_ELEMENT},
    {"cross_entropy of wrong answers", cross_entropy_of_wrong_answers, BY_ELEMENT, BY_LARGEST},
    {"cross_entropy of one-hot targets", cross_entropy_of_one_hot, BY_ELEMENT, BY_ELEMENT},
};

/* ---- Comparing */

/* The seeds are the same in both dtypes. */
static outcome outcome_of(const subject *s, gt_tensor given, gt_dtype dtype) {
    const gt_tensor x = gt_require_grad(gt_cast(given, dtype));
    outcome o = {.of[VALUE] = s->f(x)};
    const gt_tensor counter = gt_arange(ctx, GT_F32, 1, (double)gt_numel(o.of[VALUE]) + 1, 1);
    const gt_tensor seed =
        gt_cast(gt_reshape(gt_scale(gt_sin(gt_mul(counter, counter)), seed_size), gt_shape(o.of[VALUE])), dtype);
    o.of[COMPOSED] = recorded_gradient(o.of[VALUE], seed, x);
    gt_gradients(o.of[VALUE], seed, &x, 1, &o.of[FUSED], 0);
    return o;
}

/* An expected element that is too large for the dtype must be infinite, and one that is too small may be 0. */
static void expect_relative(const char *what, gt_tensor actual, gt_tensor expected, yardstick by) {
    const bool is_f32 = gt_dtype_of(actual) == GT_F32;
    const double *a = gt_data(gt_cast(gt_detach(actual), GT_F64), GT_F64);
    const double *e = gt_data(gt_cast(gt_detach(expected), GT_F64), GT_F64);
    if (!a || !e) fail_case("%s: %s", what, gt_error_message(ctx));
    const double largest = gt_item(gt_max(gt_abs(expected), GT_ALL_AXES, false));
    for (int64_t i = 0; i < gt_numel(expected); i++) {
        const double size = by == BY_LARGEST ? largest : fabs(e[i]);
        const double allowed = is_f32 ? F32_TOLERANCE * size + FLT_MIN : F64_TOLERANCE * size + DBL_MIN;
        const bool overflows = is_f32 && fabs(e[i]) > FLT_MAX;
        if (overflows ? a[i] != e[i] * INFINITY : !(fabs(a[i] - e[i]) <= allowed)) {
            fail_case("%s: element %ld is %.9g, not %.9g", what, (long)i, a[i], e[i]);
        }
    }
}

static void expect_as_in_f64(const subject *s, gt_tensor x) {
    const outcome narrow = outcome_of(s, x, GT_F32);
    const outcome wide = outcome_of(s, x, GT_F64);
    expect_relative(outcome_names[VALUE], narrow.of[VALUE], wide.of[VALUE], s->of_value);
    for (int i = FUSED; i <= COMPOSED; i++) {
        expect_relative(outcome_names[i], narrow.of[i], wide.of[FUSED], s->of_gradient);
    }
}

/* ---- The sweeps */

/* Inputs are uniform within offset +- spread. */
typedef struct {
    double offset, spread;
} range;

static const range ranges[] = {
    {0, 1e-36},  {0, 1e-22},   {0, 1e-6},    {0, 1},        {0, 30},        {0, 200},
    {0, 1e19},   {0, 3e19},    {0, 3e38},    {-18, 2},      {1e4, 1},       {7654321, 3},
    {-1e9, 300}, {1e30, 1e24}, {3e38, 1e37}, {-3e38, 1e32}, {1e-25, 1e-31},
};

/* Rows that are turned into columns, and rows of several vectors with a tail. */
static const gt_dims shapes[] = {{.at = {9, 2, 9}, .count = 3}, {.at = {19, 4, 11}, .count = 3}};

#define LENGTH(array) ((int)(sizeof(array) / sizeof *(array)))

static void sweep(const subject *s, void (*check)(const subject *s, gt_tensor x)) {
    for (int i = 0; i < LENGTH(ranges) * LENGTH(shapes); i++) {
        const gt_scope scope = gt_scope_begin(ctx);
        const range r = ranges[i / LENGTH(shapes)];
        const gt_tensor unit = gt_uniform(ctx, GT_F64, shapes[i % LENGTH(shapes)], -1, 1);
        const gt_tensor x = gt_cast(gt_add_scalar(gt_scale(unit, r.spread), r.offset), GT_F32);
        name_case("%s of %s in %g +- %g, eps %g", s->name, tensor_text(x), r.offset, r.spread, eps);
        check(s, x);
        gt_scope_end(scope);
    }
}

TEST_EACH(norms_in_f32_agree_with_f64, INSTRUCTION_SETS) {
    if (!restart_on(_i, 1)) return;
    for (int i = 0; i < 2 * LENGTH(norms); i++) {
        eps = i % 2 ? 1e-5 : 0;
        sweep(&norms[i / 2], expect_as_in_f64);
    }
}

TEST_EACH(norms_take_gradients_of_any_size, 2 * INSTRUCTION_SETS) {
    if (!restart_on(_i / 2, 1)) return;
    seed_size = _i % 2 ? 0x1p110 : 0x1p-110;
    eps = 0;
    for (int i = 0; i < LENGTH(norms); i++) {
        sweep(&norms[i], expect_as_in_f64);
    }
    seed_size = 1;
}

static void expect_value_as_in_f64(const subject *s, gt_tensor x) {
    expect_relative(outcome_names[VALUE], s->f(x), s->f(gt_cast(x, GT_F64)), s->of_value);
}

TEST_EACH(softmax_and_losses_in_f32_agree_with_f64, INSTRUCTION_SETS) {
    if (!restart_on(_i, 1)) return;
    sweep(&(subject){.name = "softmax", .f = softmax_of_rows, .of_value = BY_ELEMENT}, expect_value_as_in_f64);
    for (int i = 0; i < LENGTH(others); i++) {
        sweep(&others[i], expect_as_in_f64);
    }
}

static gt_tensor whole_numbers(void) { return gt_cast(gt_uniform(ctx, GT_I64, shapes[1], -7, 8), GT_F64); }

/* s(moved) = s(x) * value_factor, and likewise the gradient. */
static void expect_in_proportion(const subject *s, gt_tensor x, gt_tensor moved, double value_factor,
                                 double gradient_factor) {
    const outcome plain = outcome_of(s, x, GT_F64);
    const outcome far = outcome_of(s, moved, GT_F64);
    for (int i = 0; i < OUTCOMES; i++) {
        const gt_tensor expected = gt_scale(plain.of[i], i == VALUE ? value_factor : gradient_factor);
        expect_relative(outcome_names[i], far.of[i], expected, BY_LARGEST);
    }
}

TEST_EACH(norms_in_f64_ignore_scale_and_offset, INSTRUCTION_SETS) {
    if (!restart_on(_i, 1)) return;
    const double factors[] = {0x1p-1000, 0x1p-530, 0x1p510, 0x1p1021};
    const gt_tensor x = whole_numbers();
    eps = 0;
    for (int i = 0; i < LENGTH(norms); i++) {
        for (int k = 0; k < LENGTH(factors); k++) {
            name_case("%s times %g", norms[i].name, factors[k]);
            expect_in_proportion(&norms[i], x, gt_scale(x, factors[k]), 1, 1 / factors[k]);
        }
        name_case("%s plus 2^52", norms[i].name);
        if (norms[i].f != rms_norm) expect_in_proportion(&norms[i], x, gt_add_scalar(x, 0x1p52), 1, 1);
    }
}

static gt_tensor gradient_of_logsumexp_only(gt_tensor x) {
    return gt_sub(logsumexp_of_rows(x), gt_detach(logsumexp_of_rows(x)));
}

TEST_EACH(softmax_ignores_an_offset, INSTRUCTION_SETS) {
    if (!restart_on(_i, 1)) return;
    const subject subjects[] = {
        {.name = "softmax", .f = softmax_of_rows},
        {.name = "log_softmax", .f = log_softmax_of_columns},
        {.name = "logsumexp", .f = gradient_of_logsumexp_only},
        {.name = "cross_entropy", .f = cross_entropy_of_wrong_answers},
    };
    const gt_tensor x = whole_numbers();
    for (int i = 0; i < LENGTH(subjects); i++) {
        name_case("%s with an offset", subjects[i].name);
        expect_in_proportion(&subjects[i], x, gt_add_scalar(x, -0x1p52), 1, 1);
        expect_as_in_f64(&subjects[i], gt_add_scalar(x, -0x1p23));
    }
}

TEST_EACH(losses_in_f64_survive_a_sum_that_overflows, INSTRUCTION_SETS) {
    if (!restart_on(_i, 1)) return;
    const gt_tensor x = whole_numbers();
    name_case("mse_loss");
    expect_in_proportion(&(subject){.f = mse}, x, gt_scale(x, 0x1p509), 0x1p1018, 0x1p509);
    /* So far out, these are linear. */
    const subject subjects[] = {
        {.name = "huber_loss", .f = huber},
        {.name = "bce_with_logits", .f = bce_of_halves},
        {.name = "cross_entropy", .f = cross_entropy_of_wrong_answers},
    };
    for (int i = 0; i < LENGTH(subjects); i++) {
        name_case("%s", subjects[i].name);
        expect_in_proportion(&subjects[i], gt_scale(x, 0x1p100), gt_scale(x, 0x1p1020), 0x1p920, 1);
    }
}

TEST_EACH(any_rounding_mode_gives_nearly_the_same, INSTRUCTION_SETS) {
    if (is_skipped(NEEDS_ROUNDING_MODES)) return;
    if (!restart_on(_i, 1)) return;
    const int modes[] = {FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO};
    const gt_tensor x = gt_scale(noise(GT_F32, shapes[0]), 4);
    for (int i = 0; i < LENGTH(others) * LENGTH(modes); i++) {
        const subject *s = &others[i / LENGTH(modes)];
        name_case("%s in rounding mode %d", s->name, i % LENGTH(modes));
        const outcome nearest = outcome_of(s, x, GT_F32);
        ck_assert_int_eq(fesetround(modes[i % LENGTH(modes)]), 0);
        const outcome directed = outcome_of(s, x, GT_F32);
        ck_assert_int_eq(fesetround(FE_TONEAREST), 0);
        for (int k = 0; k < OUTCOMES; k++) {
            expect_relative(outcome_names[k], directed.of[k], nearest.of[k], BY_LARGEST);
        }
    }
}
