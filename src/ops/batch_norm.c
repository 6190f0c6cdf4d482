/* Batch norm. The statistics are taken as constants in the forward pass, and the closure accounts for them. */
#include "ops/op.h"

enum { X, WEIGHT, BIAS };

typedef struct {
    gt_dims others;      /* every axis but the channels' */
    gt_dims per_channel; /* [C, 1...], which broadcasts against x */
    double eps;
} batch_state;

typedef struct {
    gt_tensor mean, deviation, variance;
} statistics;

static gt_tensor by_channel(gt_tensor t, const batch_state *state) { return gt_reshape(t, state->per_channel); }

static statistics statistics_of(gt_tensor x, const batch_state *state) {
    statistics s = {.mean = gt_mean(x, state->others, false)};
    s.deviation = gt_sub(x, by_channel(s.mean, state));
    s.variance = gt_mean(gt_pow_scalar(s.deviation, 2), state->others, false);
    return s;
}

static gt_tensor inverse_std(gt_tensor variance, const batch_state *state) {
    return gt_rsqrt(gt_add_scalar(variance, state->eps));
}

static gt_tensor weighted(gt_tensor t, gt_tensor weight) { return is_none(weight) ? t : gt_mul(t, weight); }

static gt_tensor rescale(gt_tensor deviation, gt_tensor variance, const gt_tensor *inputs, const batch_state *state) {
    const gt_tensor y = gt_mul(deviation, by_channel(weighted(inverse_std(variance, state), inputs[WEIGHT]), state));
    return is_none(inputs[BIAS]) ? y : gt_add(y, by_channel(inputs[BIAS], state));
}

/* With d the deviation and r = 1 / std: r * weight * (grad - mean(grad) - d * r^2 * mean(grad * d)). */
static void training_backward(const closure_args *args, gt_tensor *grads) {
    const batch_state *state = args->state;
    const gt_tensor x = args->saved[0], weight = args->saved[1];
    const tensor *t = tensor_of(x);
    const double share = (double)t->shape[1] / (double)t->count;
    /* The saved statistics are constants, which will not do for a higher order. */
    const statistics s =
        is_recording(args->ctx)
            ? statistics_of(x, state)
            : (statistics){.deviation = gt_sub(x, by_channel(args->saved[2], state)), .variance = args->saved[3]};
    const gt_tensor r = inverse_std(s.variance, state);
    grads[BIAS] = gt_sum(args->grad, state->others, false);
    grads[WEIGHT] = gt_mul(gt_sum(gt_mul(args->grad, s.deviation), state->others, false), r);
    if (!args->needed[X]) return;
    const gt_tensor along = gt_mul(s.deviation, by_channel(gt_mul(gt_scale(grads[WEIGHT], share), r), state));
    const gt_tensor centered = gt_sub(args->grad, by_channel(gt_scale(grads[BIAS], share), state));
    grads[X] = gt_mul(gt_sub(centered, along), by_channel(weighted(r, weight), state));
}

static const op_definition training_op = {.name = "gt_training", .closure = training_backward};

static gt_tensor blend(gt_tensor old, gt_tensor new, double momentum) {
    return gt_add(gt_scale(old, 1 - momentum), gt_scale(new, momentum));
}

static gt_tensor train(gt_context *ctx, const gt_tensor *inputs, const gt_tensor *running, const batch_state *state,
                       double momentum) {
    const tensor *x = tensor_of(inputs[X]);
    const double count = (double)x->shape[0] * (double)extent(x, 2, x->rank);
    if (count == 1)
        return FAIL(ctx, GT_ERROR_SHAPE, "training needs more than one value a channel, and x is %s", SHAPE(x));
    const bool updates = !is_none(running[0]) && count > 0 && !ctx->tape.recomputing;
    if (is_tracked(running[0]) || is_tracked(running[1]))
        return FAIL(ctx, GT_ERROR_ARGUMENT,
                    "a running statistic requires a gradient; they come before weight and bias");
    if (updates && (!gt__check_writable(ctx, running[0]) || !gt__check_writable(ctx, running[1]))) return failed(ctx);
    scope unrecorded;
    open_scope(ctx, &unrecorded, false);
    const statistics s = statistics_of(inputs[X], state);
    gt_tensor y = rescale(s.deviation, s.variance, inputs, state);
    const gt_tensor mean = updates ? blend(running[0], s.mean, momentum) : GT_NONE;
    const gt_tensor variance =
        updates ? blend(running[1], gt_scale(s.variance, count / (count - 1)), momentum) : GT_NONE;
    const gt_tensor kept[] = {y, s.mean, s.variance, mean, variance};
    for (int i = 0; i < 5; i++)
        escape(&unrecorded, kept[i]);
    close_scope(ctx, &unrecorded);
    y = gt__record(ctx, y,
                   &(op_record){.op = &training_op,
                                .inputs = inputs,
                                .input_count = 3,
                                SAVED(inputs[X], inputs[WEIGHT], s.mean, s.variance),
                                STATE(*state)});
    /* Last, and unable to fail, so that a failed call leaves both alone. */
    if (updates && ok(ctx) && passes_anomaly_mode(ctx, y, NULL)) {
        gt_copy(running[0], mean);
        gt_copy(running[1], variance);
    }
    return y;
}

static gt_tensor batch_norm(gt_context *ctx, const gt_tensor *inputs, const gt_tensor *running, bool training,
                            double momentum, double eps) {
    const tensor *x = tensor_of(inputs[X]);
    if (!gt__check_real(ctx, x->dtype)) return failed(ctx);
    if (x->rank < 2) return FAIL(ctx, GT_ERROR_SHAPE, "takes [N, C, ...], not %s", SHAPE(x));
    if (!check_parameter(ctx, running[0], x, 1, x->shape + 1, "the running mean") ||
        !check_parameter(ctx, running[1], x, 1, x->shape + 1, "the running variance") ||
        !check_parameter(ctx, inputs[WEIGHT], x, 1, x->shape + 1, "the weight") ||
        !check_parameter(ctx, inputs[BIAS], x, 1, x->shape + 1, "the bias") ||
        !gt__check_range(ctx, "momentum", momentum, 0, 1) || !gt__check_range(ctx, "eps", eps, 0, INFINITY))
        return failed(ctx);
    if (is_none(running[0]) != is_none(running[1]) || (!training && is_none(running[0])))
        return FAIL(ctx, GT_ERROR_ARGUMENT, "needs both running statistics or, in training, neither");
    batch_state state = {{{0}, x->rank - 1}, {{x->shape[1]}, x->rank - 1}, eps};
    for (int i = 1; i < x->rank - 1; i++)
        state.others.at[i] = i + 1, state.per_channel.at[i] = 1;
    if (training) return train(ctx, inputs, running, &state, momentum);
    /* Neither sub nor add saves its inputs, so a later update leaves this graph valid. */
    return rescale(gt_sub(inputs[X], by_channel(running[0], &state)), running[1], inputs, &state);
}

gt_tensor gt_batch_norm(gt_tensor x, gt_tensor running_mean, gt_tensor running_var, gt_tensor weight, gt_tensor bias,
                        bool training, double momentum, double eps) {
    call c;
    gt_context *ctx = ENTER(&c, x);
    if (!ok(ctx)) return gt__leave(&c, GT_NONE);
    const gt_tensor inputs[] = {x, weight, bias}, running[] = {running_mean, running_var};
    return gt__leave(&c, batch_norm(ctx, inputs, running, training, momentum, eps));
}
