/* The losses that are a mean over pairs of a prediction and a target. Each saves both. */
#include "kernels/loss/loss.h"

#include "ops/number.h"

#include <gradtape/elementwise.h>
#include <gradtape/loss.h>
#include <math.h>

enum { PREDICTION, TARGET };

/* Its nodes' state is the parameters of its map: 1 over the number of elements, and Huber's delta. */
typedef struct {
    op_definition op;
    pointwise_loss kind;
    const map *gradient;
} loss_op;

/* The gradient of each term. */
static gt_tensor term_gradient(const closure_args *args) { return gt_scale(args->grad, parameters_of(args).p); }

static gt_tensor prediction_gradient(const closure_args *args) {
    const loss_op *op = (const loss_op *)args->op;
    const gt_tensor *saved = args->saved;
    return apply_map(args->ctx, op->gradient, LIST(args->grad, saved[PREDICTION], saved[TARGET]), parameters_of(args));
}

static gt_tensor mean_loss(gt_context *ctx, const loss_op *op, gt_tensor prediction, gt_tensor target, double delta) {
    const tensor *x = tensor_of(prediction);
    /* Broadcasting here would hide the slip of [N] against [N, 1]. */
    if (!gt__check_real(ctx, x->dtype) ||
        !gt__check_like(ctx, tensor_of(target), x->dtype, x->rank, x->shape, "the target")) {
        return failed(ctx);
    }
    const gt_tensor loss = gt__new(ctx, x->dtype, 0, NULL);
    SOLVE(ctx, VARIANT_FOR(ctx, mean_loss, x->dtype), mean_loss_problem,
          {
              .loss = tensor_of(loss),
              .x = x,
              .target = tensor_of(target),
              .kind = op->kind,
              .delta = delta,
          });
    if (!records(ctx, LIST(prediction, target))) return loss;
    const map_parameters parameters = {.p = 1 / (double)max64(x->count, 1), .q = delta};
    const op_record record = {
        .op = &op->op,
        INPUTS(prediction, target),
        SAVED(prediction, target),
        STATE(parameters),
    };
    return gt__record(ctx, loss, &record);
}

/* ---- Functions of the error, prediction - target */

static gt_tensor error_of(const closure_args *args) { return gt_sub(args->saved[PREDICTION], args->saved[TARGET]); }

static void set_opposite_gradients(const closure_args *args, gt_tensor *grads, gt_tensor of_prediction) {
    grads[PREDICTION] = of_prediction;
    if (args->needed[TARGET]) grads[TARGET] = gt_neg(of_prediction);
}

static void error_fused(const closure_args *args, gt_tensor *grads) {
    set_opposite_gradients(args, grads, prediction_gradient(args));
}

static void mse_closure(const closure_args *args, gt_tensor *grads) {
    set_opposite_gradients(args, grads, gt_mul(gt_scale(args->grad, 2 * parameters_of(args).p), error_of(args)));
}

static const loss_op mse_op = {
    .op = {.name = "gt_mse_loss", .closure = mse_closure, .fused = error_fused},
    .kind = SQUARED_ERROR,
    .gradient = &gt__squared_error_gradient_map,
};

gt_tensor gt_mse_loss(gt_tensor prediction, gt_tensor target) {
    call c;
    gt_context *ctx = ENTER(&c, prediction, target);
    return gt__leave(&c, ok(ctx) ? mean_loss(ctx, &mse_op, prediction, target, 0) : GT_NONE);
}

/* An error of exactly delta counts as on the straight part. */
static void huber_closure(const closure_args *args, gt_tensor *grads) {
    const double delta = parameters_of(args).q;
    const gt_tensor error = error_of(args);
    const gt_tensor is_small = gt_lt(gt_abs(error), bound_like(error, delta));
    const gt_tensor slope = gt_where(is_small, error, gt_clamp(gt_detach(error), -delta, delta));
    set_opposite_gradients(args, grads, gt_mul(term_gradient(args), slope));
}

static const loss_op huber_op = {
    .op = {.name = "gt_huber_loss", .closure = huber_closure, .fused = error_fused},
    .kind = HUBER,
    .gradient = &gt__huber_gradient_map,
};

static gt_tensor huber_loss(gt_context *ctx, gt_tensor prediction, gt_tensor target, double delta) {
    if (!(delta > 0)) return FAIL(ctx, GT_ERROR_ARGUMENT, "delta is %g, and must be above 0; 1 is usual", delta);
    return mean_loss(ctx, &huber_op, prediction, target, delta);
}

gt_tensor gt_huber_loss(gt_tensor prediction, gt_tensor target, double delta) {
    call c;
    gt_context *ctx = ENTER(&c, prediction, target);
    return gt__leave(&c, ok(ctx) ? huber_loss(ctx, prediction, target, delta) : GT_NONE);
}

/* ---- Binary cross entropy */

static void set_bce_target_gradient(const closure_args *args, gt_tensor *grads) {
    if (args->needed[TARGET]) grads[TARGET] = gt_mul(gt_neg(term_gradient(args)), args->saved[PREDICTION]);
}

/* sigmoid(x) - target, counted from whichever of 0, 1/2 and 1 is near the sigmoid, so that nothing cancels. */
static void bce_closure(const closure_args *args, gt_tensor *grads) {
    set_bce_target_gradient(args, grads);
    if (!args->needed[PREDICTION]) return;
    const gt_tensor x = args->saved[PREDICTION];
    const gt_tensor target = args->saved[TARGET];
    const gt_tensor from_zero = gt_sub(gt_sigmoid(x), target);
    const gt_tensor from_half = gt_sub(gt_scale(gt_tanh(gt_scale(x, 0.5)), 0.5), gt_add_scalar(target, -0.5));
    const gt_tensor from_one = gt_sub(one_minus(target), gt_sigmoid(gt_neg(x)));
    const gt_tensor from_above = gt_where(gt_gt(x, gt_scalar_like(x, 1)), from_one, from_half);
    const gt_tensor slope = gt_where(gt_lt(x, gt_scalar_like(x, -1)), from_zero, from_above);
    grads[PREDICTION] = gt_mul(term_gradient(args), slope);
}

static void bce_fused(const closure_args *args, gt_tensor *grads) {
    set_bce_target_gradient(args, grads);
    if (args->needed[PREDICTION]) grads[PREDICTION] = prediction_gradient(args);
}

static const loss_op bce_op = {
    .op = {.name = "gt_bce_with_logits", .closure = bce_closure, .fused = bce_fused},
    .kind = BINARY_CROSS_ENTROPY,
    .gradient = &gt__bce_gradient_map,
};

gt_tensor gt_bce_with_logits(gt_tensor logits, gt_tensor target) {
    call c;
    gt_context *ctx = ENTER(&c, logits, target);
    return gt__leave(&c, ok(ctx) ? mean_loss(ctx, &bce_op, logits, target, 0) : GT_NONE);
}
