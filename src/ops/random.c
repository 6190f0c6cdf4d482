/* Ops that draw from the context's stream. One that fails leaves the stream where it was. */
#include "kernels/random/random.h"

#include "core/record.h"

#include <float.h>
#include <gradtape/layers.h>
#include <gradtape/random.h>
#include <gradtape/shape.h>
#include <math.h>

/* Whether a parameter is at least `low`, and within the dtype's range. */
static bool check_number(gt_context *ctx, gt_dtype dtype, const char *what, double number, double low) {
    const double most = dtype == GT_F32 ? (double)FLT_MAX : DBL_MAX;
    return gt__check_range(ctx, what, number, fmax(low, -most), most);
}

/* ---- Distributions. Each fills a new tensor, which may have failed. */

static bool check_bounds(gt_context *ctx, gt_dtype dtype, double low, double high) {
    if (!check_number(ctx, dtype, "low", low, -INFINITY) || !check_number(ctx, dtype, "high", high, low)) return false;
    if (is_real(dtype)) return true;
    return gt__check_fits(ctx, dtype, low) && gt__check_range(ctx, "high - low", high - low, 1, 0x1p53) &&
           gt__check_fits(ctx, dtype, high - 1);
}

static gt_tensor uniform(gt_context *ctx, gt_tensor fresh, double low, double high) {
    if (!ok(ctx) || !check_bounds(ctx, tensor_of(fresh)->dtype, low, high)) return failed(ctx);
    SOLVE(ctx, gt__draw_uniform, uniform_problem, {.out = tensor_of(fresh), .low = low, .high = high});
    return fresh;
}

gt_tensor gt_uniform(gt_context *ctx, gt_dtype dtype, gt_dims shape, double low, double high) {
    call c;
    enter(&c, __func__, ctx);
    return gt__leave(&c, uniform(ctx, gt__new_checked(ctx, dtype, &shape), low, high));
}

static gt_tensor normal(gt_context *ctx, gt_tensor fresh, double mean, double std) {
    if (!ok(ctx)) return failed(ctx);
    const gt_dtype dtype = tensor_of(fresh)->dtype;
    if (!gt__check_real(ctx, dtype) || !check_number(ctx, dtype, "mean", mean, -INFINITY) ||
        !check_number(ctx, dtype, "std", std, 0)) {
        return failed(ctx);
    }
    SOLVE(ctx, VARIANT_FOR(ctx, draw_normal, tensor_of(fresh)->dtype), normal_problem,
          {.out = tensor_of(fresh), .mean = mean, .std = std});
    return fresh;
}

gt_tensor gt_normal(gt_context *ctx, gt_dtype dtype, gt_dims shape, double mean, double std) {
    call c;
    enter(&c, __func__, ctx);
    return gt__leave(&c, normal(ctx, gt__new_checked(ctx, dtype, &shape), mean, std));
}

/* ---- Initial weights */

typedef enum { KAIMING, XAVIER } scheme;
typedef enum { UNIFORM, NORMAL } distribution;

static gt_tensor initial_weights(gt_context *ctx, gt_tensor fresh, double gain, scheme by, distribution from) {
    if (!ok(ctx)) return failed(ctx);
    const tensor *w = tensor_of(fresh);
    if (w->rank < 2) return FAIL(ctx, GT_ERROR_SHAPE, "takes a shape [out, in, ...], not %s", SHAPE(w));
    if (!gt__check_real(ctx, w->dtype) || !gt__check_range(ctx, "gain", gain, 0, INFINITY)) return failed(ctx);
    if (w->count == 0) return fresh;
    const double fan_in = (double)extent(w, 1, w->rank);
    const double fan_out = (double)(w->shape[0] * extent(w, 2, w->rank));
    const double std = gain / sqrt(by == KAIMING ? fan_in : (fan_in + fan_out) / 2);
    return from == UNIFORM ? uniform(ctx, fresh, -sqrt(3) * std, sqrt(3) * std) : normal(ctx, fresh, 0, std);
}

static gt_tensor initialize(const char *function, gt_context *ctx, gt_dtype dtype, const gt_dims *shape, double gain,
                            scheme by, distribution from) {
    call c;
    enter(&c, function, ctx);
    return gt__leave(&c, initial_weights(ctx, gt__new_checked(ctx, dtype, shape), gain, by, from));
}

gt_tensor gt_kaiming_uniform(gt_context *ctx, gt_dtype dtype, gt_dims shape, double gain) {
    return initialize(__func__, ctx, dtype, &shape, gain, KAIMING, UNIFORM);
}

gt_tensor gt_kaiming_normal(gt_context *ctx, gt_dtype dtype, gt_dims shape, double gain) {
    return initialize(__func__, ctx, dtype, &shape, gain, KAIMING, NORMAL);
}

gt_tensor gt_xavier_uniform(gt_context *ctx, gt_dtype dtype, gt_dims shape, double gain) {
    return initialize(__func__, ctx, dtype, &shape, gain, XAVIER, UNIFORM);
}

gt_tensor gt_xavier_normal(gt_context *ctx, gt_dtype dtype, gt_dims shape, double gain) {
    return initialize(__func__, ctx, dtype, &shape, gain, XAVIER, NORMAL);
}

/* ---- Positions and classes */

gt_tensor gt_randperm(gt_context *ctx, int64_t count) {
    call c;
    enter(&c, __func__, ctx);
    const gt_tensor order = gt__new_checked(ctx, GT_I64, &GT_DIMS(count));
    SOLVE(ctx, gt__draw_permutation, permutation_problem, {.out = tensor_of(order)});
    return gt__leave(&c, order);
}

static gt_tensor multinomial(gt_context *ctx, const tensor *weights, int64_t count, bool replacement) {
    if (!gt__check_real(ctx, weights->dtype)) return failed(ctx);
    if (weights->rank != 1 && weights->rank != 2) {
        return FAIL(ctx, GT_ERROR_SHAPE, "takes weights [C] or [N, C], not %s", SHAPE(weights));
    }
    gt_dims shape = dims_of(weights);
    shape.at[shape.count - 1] = count;
    const gt_tensor drawn = gt__new(ctx, GT_I64, shape.count, shape.at);
    SOLVE(ctx, gt__draw_multinomial, multinomial_problem,
          {.out = tensor_of(drawn), .weights = weights, .replacement = replacement});
    return drawn;
}

gt_tensor gt_multinomial(gt_tensor weights, int64_t count, bool replacement) {
    call c;
    gt_context *ctx = ENTER(&c, weights);
    return gt__leave(&c, ok(ctx) ? multinomial(ctx, tensor_of(weights), count, replacement) : GT_NONE);
}

/* ---- Dropout */

static gt_tensor record_dropout(gt_context *ctx, gt_tensor result, gt_tensor x, gt_tensor kept, double p);

/* The gradient loses the same elements. */
static void dropout_closure(const closure_args *args, gt_tensor *grads) {
    gt_context *ctx = args->ctx;
    const double p = *(const double *)args->state;
    const tensor *grad = tensor_of(args->grad);
    const gt_tensor kept = args->saved[0];
    const gt_tensor result = new_like(ctx, grad, grad->dtype);
    SOLVE(ctx, VARIANT_FOR(ctx, dropout, grad->dtype), dropout_problem,
          {.out = tensor_of(result), .kept = tensor_of(kept), .x = grad, .probability = p});
    grads[0] = record_dropout(ctx, result, args->grad, kept, p);
}

static const op_definition dropout_op = {.name = "gt_dropout", .closure = dropout_closure};

static gt_tensor record_dropout(gt_context *ctx, gt_tensor result, gt_tensor x, gt_tensor kept, double p) {
    return gt__record(ctx, result, &(op_record){.op = &dropout_op, INPUTS(x), SAVED(kept), STATE(p)});
}

static gt_tensor dropout(gt_context *ctx, gt_tensor x, double p, bool training) {
    const tensor *t = tensor_of(x);
    if (!gt__check_real(ctx, t->dtype) || !gt__check_range(ctx, "p", p, 0, 1)) return failed(ctx);
    if (!training || p == 0) return gt_contiguous(x);
    const uint64_t before = ctx->random;
    const gt_tensor kept = gt__new(ctx, GT_U8, 1, (const int64_t[]){dropout_mask_bytes(t->count)});
    const gt_tensor thinned = new_like(ctx, t, t->dtype);
    SOLVE(ctx, VARIANT_FOR(ctx, dropout, t->dtype), dropout_problem,
          {.out = tensor_of(thinned), .drawn = tensor_of(kept), .x = t, .probability = p});
    const gt_tensor result = record_dropout(ctx, thinned, x, kept, p);
    if (!ok(ctx)) ctx->random = before;
    return result;
}

gt_tensor gt_dropout(gt_tensor x, double p, bool training) {
    call c;
    gt_context *ctx = ENTER(&c, x);
    return gt__leave(&c, ok(ctx) ? dropout(ctx, x, p, training) : GT_NONE);
}

gt_named gt_random_state(gt_context *ctx) {
    call c;
    enter(&c, __func__, ctx);
    const gt_tensor state = ok(ctx) ? gt_wrap(ctx, GT_I64, GT_DIMS(1), &ctx->random, NULL, NULL) : GT_NONE;
    return (gt_named){.name = "random.state", .tensor = gt__leave(&c, state)};
}
