/* Layer norm and RMS norm. */
#include "ops/op.h"

enum { X, WEIGHT, BIAS };

typedef struct {
    gt_dims shape; /* of x's last axes */
    double eps;
    bool centered;
} norm_state;

static norm_job plan(gt_context *ctx, const tensor *x, gt_tensor weight, const norm_state *state, gt_tensor result) {
    const int64_t length = extent(x, x->rank - state->shape.count, x->rank);
    return (norm_job){.base = {x->count ? x->count / length : 0, 4 * (double)x->count},
                      .length = length,
                      .centered = state->centered,
                      .eps = state->eps,
                      .x = dense_data(ctx, x),
                      .weight = dense_or_null(ctx, weight),
                      .out = tensor_of(result)->data};
}

static void fused_backward(gt_context *ctx, const closure_args *args, gt_tensor *grads) {
    const norm_state *state = args->state;
    const tensor *x = tensor_of(args->saved[X]);
    grads[X] = new_like(ctx, x, x->dtype);
    if (!ok(ctx)) return;
    norm_job n = plan(ctx, x, args->saved[WEIGHT], state, grads[X]);
    n.grad = dense_data(ctx, tensor_of(args->grad));
    const gt_tensor parts = zeros(ctx, GT_F64, 3, (int64_t[]){parts_of(ctx, &n.base), 2, n.length});
    if (!ok(ctx)) return;
    n.affine_grads = (double *)tensor_of(parts)->data;
    gt__run(ctx, &kernels_for(ctx, x)->norm, &n.base);
    const gt_tensor sums = gt__sum_over(ctx, parts, 1, 1, 2, tensor_of(parts)->shape + 1);
    for (int i = WEIGHT; i <= BIAS; i++)
        if (args->needed[i]) grads[i] = gt_cast(gt_reshape(gt_narrow(sums, 0, i - WEIGHT, 1), state->shape), x->dtype);
}

static gt_tensor center(gt_tensor t, const gt_dims *axes) { return gt_sub(t, gt_mean(t, *axes, true)); }

static void norm_backward(const closure_args *args, gt_tensor *grads) {
    gt_context *ctx = args->ctx;
    if (!is_recording(ctx)) {
        fused_backward(ctx, args, grads);
        return;
    }
    const norm_state *state = args->state;
    gt_dims axes = {{0}, state->shape.count};
    for (int i = 0; i < axes.count; i++)
        axes.at[i] = -1 - i;
    const gt_tensor x = args->saved[X], weight = args->saved[WEIGHT];
    /* Twice, as 1 / sqrt(eps) would magnify the first mean's rounding in a constant row. */
    const gt_tensor deviation = state->centered ? center(center(x, &axes), &axes) : x;
    const gt_tensor inverse_std = gt_rsqrt(gt_add_scalar(gt_mean(gt_pow_scalar(deviation, 2), axes, true), state->eps));
    const gt_tensor h = gt_mul(deviation, inverse_std), g = is_none(weight) ? args->grad : gt_mul(args->grad, weight);
    const gt_tensor along = gt_mul(h, gt_mean(gt_mul(g, h), axes, true));
    grads[X] = gt_mul(gt_sub(state->centered ? center(g, &axes) : g, along), inverse_std);
    grads[WEIGHT] = gt_mul(args->grad, h);
    grads[BIAS] = args->grad;
}

static const op_definition norm_op = {.name = "gt_norm", .closure = norm_backward};

static gt_tensor normalize(gt_context *ctx, gt_tensor x, gt_tensor weight, gt_tensor bias, const norm_state *state) {
    const tensor *t = tensor_of(x);
    const gt_dims *shape = &state->shape;
    if (!gt__check_real(ctx, t->dtype) || !gt__check_dims(ctx, shape, "the shape")) return failed(ctx);
    if (shape->count == 0 || shape->count > t->rank ||
        !equal_lengths(shape->count, shape->at, t->shape + t->rank - shape->count))
        return FAIL(ctx, GT_ERROR_SHAPE, "%s is not one or more last axes of %s", DIMS(shape), SHAPE(t));
    if (!check_parameter(ctx, weight, t, shape->count, shape->at, "the weight") ||
        !check_parameter(ctx, bias, t, shape->count, shape->at, "the bias") ||
        !gt__check_range(ctx, "eps", state->eps, 0, INFINITY))
        return failed(ctx);
    const gt_tensor result = new_like(ctx, t, t->dtype);
    if (!ok(ctx)) return result;
    norm_job n = plan(ctx, t, weight, state, result);
    n.bias = dense_or_null(ctx, bias);
    gt__run(ctx, &kernels_for(ctx, t)->norm, &n.base);
    return gt__record(ctx, result,
                      &(op_record){.op = &norm_op, INPUTS(x, weight, bias), SAVED(x, weight), STATE(*state)});
}

gt_tensor gt_layer_norm(gt_tensor x, gt_dims shape, gt_tensor weight, gt_tensor bias, double eps) {
    call c;
    gt_context *ctx = ENTER(&c, x);
    return gt__leave(&c, ok(ctx) ? normalize(ctx, x, weight, bias, &(norm_state){shape, eps, true}) : GT_NONE);
}

gt_tensor gt_rms_norm(gt_tensor x, gt_dims shape, gt_tensor weight, double eps) {
    call c;
    gt_context *ctx = ENTER(&c, x);
    return gt__leave(&c, ok(ctx) ? normalize(ctx, x, weight, GT_NONE, &(norm_state){shape, eps, false}) : GT_NONE);
}
