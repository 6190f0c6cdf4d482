/* Reductions: corners, range, layouts, costs and refusals. */
#include "support.h"

#include <float.h>

TEST(the_gradient_of_an_empty_mean_does_not_depend_on_its_seed) {
    const gt_tensor x = gt_require_grad(gt_full(ctx, GT_F64, GT_DIMS(0), 0));
    const gt_tensor seed = gt_require_grad(gt_scalar_like(x, 1));
    const gt_tensor means[] = {gt_mean(x, GT_ALL_AXES, false), gt_mse_loss(x, x), gt_bce_with_logits(x, x)};
    for (int i = 0; i < 3; i++)
        expect_values(recorded_gradient(total(recorded_gradient(means[i], seed, x)), GT_NONE, seed), 0);
}

TEST(axes) {
    const gt_tensor x = gt_reshape(gt_arange(ctx, GT_F64, 0, 24, 1), GT_DIMS(2, 3, 4));
    const gt_tensor small = gt_reshape(VECTOR(0, 1, 2, 3, 4, 5), GT_DIMS(2, 3));
    expect_close(gt_sum(small, GT_NO_DIMS, false), small, 0);
    expect_values(gt_reduce(VECTOR(-1, 2), GT_REDUCE_L1, GT_NO_DIMS, false, 2), 2, 4);
    expect_error(gt_sum(VECTOR(1), GT_DIMS(0, 0), false), GT_ERROR_SHAPE, "twice");
    expect_error(gt_sum(VECTOR(1), GT_DIMS(0, -1), false), GT_ERROR_SHAPE, "twice");
    expect_close(gt_sum(x, GT_DIMS(0, 2), true), gt_reshape(VECTOR(60, 92, 124), GT_DIMS(1, 3, 1)), 0);
}

TEST(empty_extents) {
    const gt_tensor x = noise(GT_F32, GT_DIMS(3, 0, 4));
    const gt_reduction kinds[] = {GT_REDUCE_SUM, GT_REDUCE_MEAN, GT_REDUCE_PROD, GT_REDUCE_LOGSUMEXP};
    const double results[] = {0, NAN, 1, -INFINITY};
    for (int i = 0; i < 4; i++)
        expect_close(gt_reduce(x, kinds[i], GT_DIMS(1), true, 1), gt_full(ctx, GT_F32, GT_DIMS(3, 1, 4), results[i]),
                     0);
    expect_error(gt_max(x, GT_DIMS(1), true), GT_ERROR_SHAPE, "no extreme");
    expect_error(gt_argmax(x, 1, true), GT_ERROR_SHAPE, "no extreme");
    expect_values(gt_linear(noise(GT_F64, GT_DIMS(1, 0)), noise(GT_F64, GT_DIMS(2, 0)), VECTOR(1, 2)), 1, 2);
    expect_values(
        gt_conv(noise(GT_F64, GT_DIMS(1, 0, 2)), noise(GT_F64, GT_DIMS(1, 0, 1)), VECTOR(7), (gt_conv_options){0}), 7,
        7);
}

TEST(gradients_at_zeros_and_infinities) {
    const gt_tensor some = LEAF(0, 2, 3), zeros = LEAF(0, 0), lowest = LEAF(-INFINITY, -INFINITY);
    expect_values(gradient_of_sum(gt_reduce(some, GT_REDUCE_PROD, GT_ALL_AXES, false, 1), some), 6, 0, 0);
    expect_values(gradient_of_sum(gt_reduce(zeros, GT_REDUCE_L2, GT_ALL_AXES, false, 1), zeros), 0, 0);
    expect_values(gradient_of_sum(gt_abs(zeros), zeros), 0, 0);
    expect_values(gt_logsumexp(lowest, GT_ALL_AXES, false), -INFINITY);
    expect_values(gradient_of_sum(gt_logsumexp(lowest, GT_ALL_AXES, false), lowest), 0, 0);
    expect_values(gt_logsumexp(VECTOR(INFINITY, 0), GT_ALL_AXES, false), INFINITY);
}

TEST(bad_arguments_are_refused) {
    const gt_tensor m = noise(GT_F64, GT_DIMS(2, 3));
    expect_error(gt_reduce(m, (gt_reduction)99, GT_ALL_AXES, false, 1), GT_ERROR_ARGUMENT, "99 is not");
}

TEST(ties_share_the_gradient) {
    const gt_tensor x = LEAF(1, 2, 2, 2);
    expect_values(gradient_of_sum(gt_max(x, GT_ALL_AXES, false), x), 0, 1. / 3, 1. / 3, 1. / 3);
}

TEST(the_first_nan_wins) {
    const gt_tensor x = LEAF(NAN, 9, NAN, 1);
    expect_values(gt_argmax(x, 0, false), 0);
    expect_values(gt_min(x, GT_ALL_AXES, false), NAN);
}

/* ---- Every reduction, through one function */

enum { VARIANCE = GT_REDUCE_LOGSUMEXP + 1, CUMSUM, ARGMAX, ARGMIN };

typedef struct {
    const char *name;
    int kind;
    int degree; /* f(c x) = c^degree f(x); 0 where that does not hold */
} reducer;

static const reducer reducers[] = {
    {"sum", GT_REDUCE_SUM, 1},     {"mean", GT_REDUCE_MEAN, 1}, {"asum", GT_REDUCE_ASUM, 1},
    {"sumsq", GT_REDUCE_SUMSQ, 2}, {"L2", GT_REDUCE_L2, 1},     {"logsum", GT_REDUCE_LOGSUM, 0},
    {"prod", GT_REDUCE_PROD, 0},   {"max", GT_REDUCE_MAX, 1},   {"min", GT_REDUCE_MIN, 1},
    {"var", VARIANCE, 2},          {"cumsum", CUMSUM, 1},
};

enum { REDUCERS = sizeof reducers / sizeof *reducers };

/* The last three kinds take the first of the axes. */
static gt_tensor reduced(int kind, gt_tensor x, gt_dims axes) {
    switch (kind) {
    case VARIANCE: return gt_var(x, axes, true, 0);
    case CUMSUM: return gt_cumsum(x, (int)axes.at[0]);
    case ARGMAX: return gt_argmax(x, (int)axes.at[0], true);
    case ARGMIN: return gt_argmin(x, (int)axes.at[0], true);
    default: return gt_reduce(x, (gt_reduction)kind, axes, true, 1);
    }
}

static const double *doubles_of(gt_tensor t) { return gt_data(gt_clone(gt_cast(gt_detach(t), GT_F64)), GT_F64); }

/* ---- The ends of the range, and large offsets */

enum { VALUE, FUSED_GRADIENT, COMPOSED_GRADIENT, OUTCOMES };

typedef struct {
    gt_tensor of[OUTCOMES];
} outcome;

/* Of one line of numbers, which is laid out as a row or as nine equal columns. */
static outcome outcome_of(int kind, gt_tensor line, bool as_columns) {
    const gt_tensor wide = gt_expand(gt_unsqueeze(line, 1), GT_DIMS(gt_numel(line), as_columns ? 9 : 1));
    const gt_tensor x = gt_require_grad(gt_clone(wide));
    const gt_tensor y = reduced(kind, x, GT_DIMS(0));
    const gt_tensor composed = recorded_gradient(total(y), GT_NONE, x);
    return (outcome){{y, gradient_of_sum(y, x), composed}};
}

/* actual = exact * 2^shift, to a few roundings, wherever that is an ordinary number. False if none is. */
static bool expect_ordinary(const char *what, gt_tensor actual, gt_tensor exact, int shift) {
    const bool single = gt_dtype_of(actual) == GT_F32;
    const double *got = doubles_of(actual);
    const double *unshifted = doubles_of(exact);
    bool any = false;
    for (int64_t i = 0; i < gt_numel(exact); i++) {
        const double want = ldexp(unshifted[i], shift);
        if (!(unshifted[i] == 0 || (single ? isnormal((float)want) : isnormal(want)))) continue;
        any = true;
        if (fabs(got[i] - want) <= 8 * (single ? (double)FLT_EPSILON : DBL_EPSILON) * fabs(want)) continue;
        fail_case("%s: element %d is %.17g, not %.17g", what, (int)i, got[i], want);
    }
    return any;
}

static void expect_outcome(outcome actual, outcome exact, int value_shift, int gradient_shift) {
    if (!expect_ordinary("the value", actual.of[VALUE], exact.of[VALUE], value_shift)) return;
    expect_ordinary("the fused gradient", actual.of[FUSED_GRADIENT], exact.of[FUSED_GRADIENT], gradient_shift);
    expect_ordinary("the composed gradient", actual.of[COMPOSED_GRADIENT], exact.of[FUSED_GRADIENT], gradient_shift);
}

enum { PATTERNS = 6 };

/* Of magnitudes up to 1.5, and exact in F32. */
static gt_tensor pattern(int number) {
    switch (number) {
    case 0: return VECTOR(0.75, 1);
    case 1: return VECTOR(1.5, 1.5, 1.25, -1.5, -1.25);
    case 2: return VECTOR(-1.25, 0, 0, 0, 0, 0, 0, 0, 1.25);
    case 3: return VECTOR(1, 1 + 0x1p-23, 1 + 0x1p-23, 1 + 0x1p-21, 1); /* a large offset */
    case 4: return gt_full(ctx, GT_F64, GT_DIMS(77), 1 + 0x1p-23);
    default: return gt_add_scalar(gt_arange(ctx, GT_F64, 0, 150 * 0x1p-12, 0x1p-12), 1);
    }
}

/* F64 is far from its own ends there, so it decides. */
TEST_EACH(f32_keeps_its_whole_range, INSTRUCTION_SETS) {
    if (!restart_on(_i, 1)) return;
    const int shifts[] = {-126, -100, -75, -64, -25, 0, 24, 60, 64, 80, 127};
    for (int i = 0; i < REDUCERS * PATTERNS * 2; i++) {
        const reducer *r = &reducers[i % REDUCERS];
        const int number = i / REDUCERS / 2;
        const bool as_columns = i / REDUCERS % 2;
        for (size_t s = 0; s < sizeof shifts / sizeof *shifts; s++) {
            const gt_scope scope = gt_scope_begin(ctx);
            name_case("%s of pattern %d times 2^%d", r->name, number, shifts[s]);
            const gt_tensor x = gt_cast(gt_scale(pattern(number), ldexp(1, shifts[s])), GT_F32);
            expect_outcome(outcome_of(r->kind, x, as_columns), outcome_of(r->kind, gt_cast(x, GT_F64), as_columns), 0,
                           0);
            gt_scope_end(scope);
        }
    }
}

/* Scaling by a power of two is exact, so the unscaled problem decides. */
TEST_EACH(f64_keeps_its_whole_range, INSTRUCTION_SETS) {
    if (!restart_on(_i, 1)) return;
    const int shifts[] = {-1022, -600, -513, -510, 500, 511, 512, 530, 1023};
    for (int i = 0; i < REDUCERS * PATTERNS * 2; i++) {
        const reducer *r = &reducers[i % REDUCERS];
        const int number = i / REDUCERS / 2;
        const bool as_columns = i / REDUCERS % 2;
        for (size_t s = 0; r->degree && s < sizeof shifts / sizeof *shifts; s++) {
            const gt_scope scope = gt_scope_begin(ctx);
            const int shift = shifts[s];
            name_case("%s of pattern %d times 2^%d", r->name, number, shift);
            const gt_tensor x = pattern(number);
            expect_outcome(outcome_of(r->kind, gt_scale(x, ldexp(1, shift)), as_columns),
                           outcome_of(r->kind, x, as_columns), r->degree * shift, (r->degree - 1) * shift);
            gt_scope_end(scope);
        }
    }
}

static void expect_exact(int kind, gt_dtype dtype, gt_tensor line, double value, gt_tensor gradient) {
    for (int as_columns = 0; as_columns < 2; as_columns++) {
        const outcome actual = outcome_of(kind, gt_cast(line, dtype), as_columns);
        const gt_tensor each = gt_expand(gt_unsqueeze(gradient, 1), gt_shape(actual.of[FUSED_GRADIENT]));
        expect_ordinary("the value", actual.of[VALUE], gt_full(ctx, GT_F64, gt_shape(actual.of[VALUE]), value), 0);
        expect_ordinary("the fused gradient", actual.of[FUSED_GRADIENT], each, 0);
        expect_ordinary("the composed gradient", actual.of[COMPOSED_GRADIENT], each, 0);
    }
}

TEST_EACH(intermediates_may_leave_the_range_or_cancel, INSTRUCTION_SETS) {
    if (!restart_on(_i, 1)) return;
    name_case("sums");
    expect_exact(GT_REDUCE_L2, GT_F32, VECTOR(3e19, 4e19), 5e19, VECTOR(0.6, 0.8));
    expect_exact(GT_REDUCE_SUM, GT_F32, VECTOR(1e9, 1, 1, -1e9), 2, VECTOR(1));
    expect_exact(GT_REDUCE_LOGSUM, GT_F32, VECTOR(1, 0x1p-30), log1p(0x1p-30), VECTOR(1));
    expect_exact(GT_REDUCE_LOGSUM, GT_F64, VECTOR(0x1p1023, 0x1p1023), 1024 * log(2), VECTOR(0x1p-1024));
    name_case("variances");
    expect_exact(VARIANCE, GT_F64, VECTOR(1e16, 1e16 + 2), 1, VECTOR(-1, 1));
    expect_exact(VARIANCE, GT_F64, VECTOR(1e300, 1e300, 1e300), 0, VECTOR(0));
    const gt_tensor far_apart = gt_cast(VECTOR(-2e19, 0, 0, 0, 0, 0, 0, 0, 2e19), GT_F32);
    expect_close(gt_var(far_apart, GT_ALL_AXES, false, 1), gt_scalar_like(far_apart, 1e38), 1e-6);
    name_case("products");
    expect_exact(GT_REDUCE_PROD, GT_F64, VECTOR(0x1p900, 0x1p-900, 0x1p900, -0x1p-899), -2,
                 VECTOR(-0x1p-899, -0x1p901, -0x1p-899, 0x1p900));
    expect_exact(GT_REDUCE_PROD, GT_F64, VECTOR(0x1p-1070, 0x1p-1070, 0x1p1000, 0x1p1000, 0x1p90), 0x1p-50,
                 VECTOR(0x1p1020, 0x1p1020, 0x1p-1050, 0x1p-1050, 0x1p-140));
    expect_exact(GT_REDUCE_PROD, GT_F64, VECTOR(0x1p900, 0x1p900, 0, -0x1p-1000), 0, VECTOR(0, 0, -0x1p800, 0));
    expect_exact(GT_REDUCE_PROD, GT_F32, VECTOR(0x1p-100, 0x1p-110), 0, VECTOR(0x1p-110, 0x1p-100));
}

TEST_EACH(a_long_product_may_wander_far_out_of_range, 2 * INSTRUCTION_SETS) {
    const gt_dtype dtype = (gt_dtype)(_i % 2);
    if (!restart_on(_i / 2, 1)) return;
    const gt_tensor up = gt_full(ctx, dtype, GT_DIMS(5001, 1), -0x1.fp126);
    const gt_tensor line = gt_cat(TENSORS(up, gt_full(ctx, dtype, GT_DIMS(5001, 1), 0x1.08p-127)), 0);
    const gt_tensor layouts[] = {line, gt_contiguous(gt_expand(line, GT_DIMS(-1, 9)))};
    for (int i = 0; i < 2; i++) {
        const gt_tensor product = gt_reduce(layouts[i], GT_REDUCE_PROD, GT_DIMS(0), false, 100);
        const double exact = -100 * pow(0x1.fp-1 * 0x1.08p0, 5001);
        expect_close(product, gt_full(ctx, dtype, gt_shape(product), exact), dtype == GT_F32 ? 1e-7 : 1e-11);
    }
}

TEST(a_coefficient_may_bring_a_result_into_range) {
    const gt_tensor x = gt_full(ctx, GT_F32, GT_DIMS(4), 0x1p127);
    expect_values(gt_reduce(x, GT_REDUCE_SUM, GT_ALL_AXES, false, 0x1p-3), 0x1p126);
    expect_values(gt_reduce(x, GT_REDUCE_L2, GT_ALL_AXES, false, -0x1p-2), -0x1p126);
    expect_values(gt_reduce(VECTOR(0x1p600), GT_REDUCE_SUMSQ, GT_ALL_AXES, false, 0x1p-700), 0x1p500);
}

TEST(threads_keep_the_range_too) {
    restart((gt_options){.threads = 2}, NULL);
    const gt_tensor x = gt_full(ctx, GT_F64, GT_DIMS(256, 512), 0x1p1023);
    expect_values(gt_mean(x, GT_ALL_AXES, false), 0x1p1023);
    expect_close(gt_mean(x, GT_DIMS(1), true), gt_narrow(x, 1, 0, 1), 0);
}

TEST(a_product_s_gradient_leaves_out_its_own_infinity_or_nan) {
    const gt_tensor lines[] = {LEAF(-INFINITY, 2, -3), LEAF(NAN, 2, 3), LEAF(0, INFINITY, 2), LEAF(0, 0, 2)};
    const gt_tensor gradients[] = {VECTOR(-6, INFINITY, -INFINITY), VECTOR(6, NAN, NAN), VECTOR(INFINITY, 0, NAN),
                                   VECTOR(0, 0, 0)};
    for (int i = 0; i < 4; i++) {
        expect_close(gradient_of_sum(reduced(GT_REDUCE_PROD, lines[i], GT_DIMS(0)), lines[i]), gradients[i], 0);
    }
}

/* ---- Any layout, against a plain loop */

static double plain_fold(int kind, const double *x, int64_t length) {
    double sum = 0;
    double magnitudes = 0;
    double squares = 0;
    double product = 1;
    int64_t highest = 0;
    int64_t lowest = 0;
    for (int64_t i = 0; i < length; i++) {
        sum += x[i];
        magnitudes += fabs(x[i]);
        squares += x[i] * x[i];
        product *= x[i];
        if (x[i] > x[highest]) highest = i;
        if (x[i] < x[lowest]) lowest = i;
    }
    const double mean = sum / (double)length;
    switch (kind) {
    case GT_REDUCE_SUM: return sum;
    case GT_REDUCE_ASUM: return magnitudes;
    case GT_REDUCE_SUMSQ: return squares;
    case GT_REDUCE_L2: return sqrt(squares);
    case GT_REDUCE_PROD: return product;
    case GT_REDUCE_MAX: return x[highest];
    case GT_REDUCE_MIN: return x[lowest];
    case ARGMAX: return (double)highest;
    case ARGMIN: return (double)lowest;
    default: return squares / (double)length - mean * mean;
    }
}

/* x has three axes, and `mask` a bit for each that is reduced. */
static void expect_plain_fold(int kind, gt_tensor x, unsigned mask) {
    gt_dims axes = {.count = 0};
    gt_dims order = {.count = 0};
    for (int axis = 0; axis < 3; axis++) {
        if (!(mask >> axis & 1)) order.at[order.count++] = axis;
    }
    for (int axis = 0; axis < 3; axis++) {
        if (!(mask >> axis & 1)) continue;
        order.at[order.count++] = axis;
        axes.at[axes.count++] = axis;
    }
    if (kind >= ARGMAX && axes.count != 1) return;
    const gt_scope scope = gt_scope_begin(ctx);
    name_case("kind %d of %s over the axes of mask %u", kind, tensor_text(x), mask);
    const gt_tensor y = gt_cast(reduced(kind, x, axes), GT_F64);
    const double *lines = doubles_of(gt_permute(x, order));
    const int64_t length = gt_numel(x) / gt_numel(y);
    const gt_tensor expected = gt_empty(ctx, GT_F64, gt_shape(y));
    double *results = gt_mutable_data(expected, GT_F64);
    for (int64_t i = 0; i < gt_numel(y); i++) {
        results[i] = plain_fold(kind, lines + i * length, length);
    }
    expect_close(y, expected, gt_dtype_of(x) == GT_F32 ? 1e-7 : 1e-12);
    gt_scope_end(scope);
}

/* Few distinct values, so that there are ties. Those for a product keep it in range. */
static gt_tensor values_for(int kind, gt_dtype dtype, gt_dims shape) {
    const gt_tensor levels = gt_uniform(ctx, GT_I64, shape, dtype == GT_U8 ? 200 : -28, dtype == GT_U8 ? 256 : 28);
    if (kind != GT_REDUCE_PROD) return gt_cast(levels, dtype);
    if (dtype == GT_F32 || dtype == GT_F64) return gt_add_scalar(gt_scale(gt_cast(levels, dtype), 0x1p-12), -1);
    const gt_tensor two_or_so = gt_lt(gt_uniform(ctx, GT_F64, shape, 0, (double)gt_numel(levels)), VECTOR(9));
    return gt_add_scalar(gt_cast(two_or_so, dtype), 1);
}

static void expect_plain_folds(gt_dtype dtype, gt_dims shape, bool of_views, unsigned masks) {
    const int kinds[] = {GT_REDUCE_SUM, GT_REDUCE_PROD, GT_REDUCE_MAX,   GT_REDUCE_MIN, ARGMAX,
                         ARGMIN,        GT_REDUCE_ASUM, GT_REDUCE_SUMSQ, GT_REDUCE_L2,  VARIANCE};
    enum { FOR_INTEGERS = 6, FOR_REALS = sizeof kinds / sizeof *kinds };
    for (int k = 0; k < (dtype == GT_F32 || dtype == GT_F64 ? FOR_REALS : FOR_INTEGERS); k++) {
        const gt_scope scope = gt_scope_begin(ctx);
        const gt_tensor x = guarded(values_for(kinds[k], dtype, shape), false);
        const gt_tensor views[] = {x, gt_transpose(x, 0, 2), guarded(x, true), gt_expand(gt_narrow(x, 1, 0, 1), shape)};
        for (unsigned i = 0; i < (of_views ? 4 * 8 : 8); i++) {
            if (masks >> i % 8 & 1) expect_plain_fold(kinds[k], views[i / 8], i % 8);
        }
        gt_scope_end(scope);
    }
}

TEST_EACH(every_layout_folds_as_a_plain_loop, 4 * INSTRUCTION_SETS) {
    enum { ANY_AXES = 0xff, ONE_AXIS = 1 << 2 | 1 << 4 };
    const gt_dtype dtype = (gt_dtype)(_i % 4);
    if (!restart_on(_i / 4, 1)) return;
    expect_plain_folds(dtype, GT_DIMS(3, 5, 37), true, ANY_AXES);
    for (int64_t length = 1; length <= 70; length += 1 + length / 20) {
        expect_plain_folds(dtype, GT_DIMS(1, 2 + length % 17, length), false, ONE_AXIS);
    }
}

/* Several blocks, tiles and layers. */
TEST_EACH(large_tensors_fold_as_a_plain_loop, 4) {
    enum { FIRST_AND_LAST = 1 << 5, MIDDLE_ONLY = 1 << 2, EVERY_ONE = 1 << 7 };
    restart((gt_options){.threads = 3}, NULL);
    expect_plain_folds((gt_dtype)_i, GT_DIMS(5, 2, 10001), false, FIRST_AND_LAST | EVERY_ONE);
    expect_plain_folds((gt_dtype)_i, GT_DIMS(1, 300, 531), false, MIDDLE_ONLY);
    expect_plain_fold(GT_REDUCE_SUM, values_for(GT_REDUCE_SUM, (gt_dtype)_i, GT_DIMS(400, 30, 9)), 2);
}

TEST(running_sums_read_any_layout) {
    for (int dtype = GT_F32; dtype <= GT_U8; dtype++) {
        const gt_tensor x = values_for(CUMSUM, (gt_dtype)dtype, GT_DIMS(3, 4, 70));
        for (int axis = 0; axis < 3; axis++) {
            const gt_tensor sums = gt_cumsum(guarded(x, true), axis);
            expect_close(gt_cast(sums, GT_F64), gt_cumsum(gt_cast(x, GT_F64), axis), 0);
        }
    }
}

/* ---- Costs */

enum { SMALL_CHANGE = 64 << 10 }; /* bytes */

static size_t peak(void) { return gt_memory_usage(ctx).peak_bytes; }

TEST_EACH(reductions_make_no_copy, 4) {
    restart((gt_options){.threads = 1}, NULL);
    const gt_tensor whole = gt_full(ctx, (gt_dtype)_i, GT_DIMS(400, 401), 1);
    const gt_tensor x = _i <= GT_F64 ? gt_require_grad(whole) : whole;
    const gt_tensor views[] = {x, gt_transpose(gt_narrow(x, 1, 1, 400), 0, 1)};
    const size_t before = peak();
    for (int kind = 0; kind <= ARGMIN; kind++) {
        const bool takes_integers =
            kind == GT_REDUCE_SUM || (kind >= GT_REDUCE_MAX && kind <= GT_REDUCE_PROD) || kind >= ARGMAX;
        if (kind == GT_REDUCE_LOGSUMEXP || kind == CUMSUM || (_i > GT_F64 && !takes_integers)) continue;
        const bool saves_a_copy = kind == GT_REDUCE_PROD || kind == VARIANCE;
        const gt_scope scope = saves_a_copy ? gt_no_grad_begin(ctx) : gt_scope_begin(ctx);
        for (int i = 0; i < 4; i++) {
            gt_release(reduced(kind, views[i / 2], GT_DIMS(i % 2)));
        }
        gt_scope_end(scope);
    }
    ck_assert_uint_le(peak(), before + SMALL_CHANGE);
}

TEST(a_variance_or_product_refuses_an_input_that_was_refilled) {
    const gt_tensor x = LEAF(1, 2, 6);
    const gt_tensor variance = gt_var(x, GT_ALL_AXES, false, 1);
    const gt_tensor product = gt_reduce(x, GT_REDUCE_PROD, GT_ALL_AXES, false, 1);
    gt_copy(x, VECTOR(5));
    expect_error(gt_backward(variance), GT_ERROR_GRAPH, "gt_var saved has been written to");
    expect_error(gt_backward(product), GT_ERROR_GRAPH, "gt_reduce saved has been written to");
}

TEST(an_expanded_axis_costs_one_element) {
    const gt_dims vast = GT_DIMS((int64_t)1 << 40, 2);
    const gt_tensor x = gt_expand(VECTOR(1, 3), vast);
    expect_values(gt_sum(x, GT_ALL_AXES, false), 0x1p42);
    expect_values(gt_sum(gt_expand(INDICES(3), vast), GT_DIMS(0), false), 3 * 0x1p40, 3 * 0x1p40);
    expect_values(gt_mean(gt_expand(VECTOR(1e308), vast), GT_ALL_AXES, false), 1e308);
    expect_values(gt_var(x, GT_ALL_AXES, false, 0), 1);
    expect_values(gt_max(x, GT_ALL_AXES, false), 3);
    expect_values(gt_argmax(x, 0, false), 0, 0);
    ck_assert_uint_le(peak(), SMALL_CHANGE);
}

/* ---- NaN */

TEST_EACH(a_nan_wins_wherever_it_lies, 2 * INSTRUCTION_SETS) {
    if (!restart_on(_i / 2, 1)) return;
    const int64_t length = 4200; /* more than a block */
    const int64_t places[] = {0, 1, 9, 31, 4095, 4096, 4198};
    for (size_t i = 0; i < sizeof places / sizeof *places; i++) {
        const gt_tensor line = noise((gt_dtype)(_i % 2), GT_DIMS(length, 1));
        const gt_tensor nan = gt_scalar_like(line, NAN);
        gt_copy(gt_narrow(line, 0, places[i], 1), nan);
        gt_copy(gt_narrow(line, 0, -1, 1), nan);
        const gt_tensor columns = gt_contiguous(gt_expand(line, GT_DIMS(length, 9)));
        const gt_tensor layouts[] = {line, gt_narrow(columns, 1, 0, 1), columns};
        for (int j = 0; j < 3; j++) {
            name_case("NaN at %d, in layout %d", (int)places[i], j);
            const gt_tensor before_last = gt_narrow(layouts[j], 0, 0, length - 1);
            expect_values(gt_narrow(gt_argmin(layouts[j], 0, false), 0, -1, 1), (double)places[i]);
            expect_values(gt_narrow(gt_max(before_last, GT_DIMS(0), false), 0, -1, 1), NAN);
            expect_values(gt_narrow(gt_min(before_last, GT_DIMS(0), false), 0, -1, 1), NAN);
        }
    }
}

/* ---- The sum behind the gradient of a factor that was broadcast */

TEST_EACH(a_broadcast_factor_s_gradient_is_the_summed_product, 2 * INSTRUCTION_SETS) {
    const gt_dtype dtype = (gt_dtype)(_i % 2);
    if (!restart_on(_i / 2, 2)) return;
    const gt_dims shapes[] = {GT_DIMS(3, 19, 37), GT_DIMS(2, 1, 5), GT_DIMS(2, 0, 3), GT_DIMS(2, 70, 520)};
    for (int i = 0; i < (_i < 2 ? 4 : 3) * 7; i++) {
        const gt_scope scope = gt_scope_begin(ctx);
        const gt_dims shape = shapes[i / 7];
        const int mask = 1 + i % 7;
        gt_dims narrow = shape;
        gt_dims other = shape;
        for (int axis = 0; axis < 3; axis++) {
            if (mask >> axis & 1) narrow.at[axis] = 1;
        }
        if (!(mask & 4) && i % 2) other.at[2] = 1;
        const gt_tensor factor = gt_require_grad(values_for(GT_REDUCE_SUM, dtype, narrow));
        const gt_tensor x = values_for(GT_REDUCE_SUM, dtype, other);
        const gt_tensor product = gt_mul(factor, i % 3 ? x : guarded(x, true));
        const gt_tensor seeds[] = {values_for(GT_REDUCE_SUM, dtype, shape), gt_expand(gt_scalar_like(x, 3), shape)};
        name_case("%s times %s", tensor_text(factor), tensor_text(x));
        for (int j = 0; j < 2; j++) {
            gt_tensor fused;
            gt_gradients(product, seeds[j], &factor, 1, &fused, GT_RETAIN_GRAPH);
            expect_close(fused, recorded_gradient(product, seeds[j], factor), 0);
        }
        gt_scope_end(scope);
    }
}

/* Among many results, which are written by vectors, one needs a second look. */
TEST_EACH(one_result_of_many_may_be_near_the_ends_of_the_range, INSTRUCTION_SETS) {
    if (!restart_on(_i, 1)) return;
    const gt_tensor x = gt_full(ctx, GT_F64, GT_DIMS(19, 2), 1);
    for (int sign = -1; sign <= 1; sign += 2) {
        const double unit = ldexp(1, 600 * sign);
        gt_copy(gt_select(x, 0, 18), VECTOR(3 * unit, 4 * unit));
        const gt_tensor norms = gt_reduce(x, GT_REDUCE_L2, GT_DIMS(1), false, 1);
        const gt_tensor products = gt_reduce(x, GT_REDUCE_PROD, GT_DIMS(1), false, 1 / unit);
        ck_assert(gt_item(gt_select(norms, 0, 18)) == 5 * unit && gt_item(gt_select(norms, 0, 17)) == sqrt(2));
        ck_assert(gt_item(gt_select(products, 0, 18)) == 12 * unit && gt_item(gt_select(products, 0, 0)) == 1 / unit);
    }
}

/* The seed times the product is about the square of the largest or the least number. */
TEST_EACH(the_gradient_of_a_product_reaches_both_ends_of_the_range, 4) {
    const gt_dtype dtype = (gt_dtype)(_i % 2);
    const int top = (dtype == GT_F32 ? FLT_MAX_EXP : DBL_MAX_EXP) - 1;
    const int end = _i < 2 ? top : -top - 12;
    const gt_tensor x = gt_require_grad(gt_cast(VECTOR(ldexp(1, end), ldexp(-1, end / 2)), dtype));
    const gt_tensor seed = gt_full(ctx, dtype, GT_NO_DIMS, ldexp(1, end - end / 2));
    gt_backward_with(gt_reduce(x, GT_REDUCE_PROD, GT_ALL_AXES, false, 1), seed, 0);
    ck_assert(gt_item(gt_select(gt_grad(x), 0, 0)) == ldexp(-1, end));
}
