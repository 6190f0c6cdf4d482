/* The losses that are a mean over pairs of a prediction and a target. Each saves both. */
#include "kernels/loss/loss.h"

#include "ops/number.h"
#include "ops/reduce.h"
#include "ops/slope.h"

#include <gradtape/elementwise.h>
#include <gradtape/loss.h>
#include <math.h>

enum { PREDICTION, TARGET };

/* Its nodes' state is the parameters of its map: 1 over the number of elements, and Huber's delta. */
typedef struct {
    op_definition op;
    pointwise_loss kind;
} loss_op;

static gt_tensor prediction_gradient(const closure_args *args, const slope_op *slope) {
    const gt_tensor *saved = args->saved;
    return gt__times_slope(args->ctx, slope, args->grad, saved[PREDICTION], saved[TARGET], parameters_of(args));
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

static void set_opposite_gradients(const closure_args *args, gt_tensor *grads, gt_tensor of_prediction) {
    grads[PREDICTION] = of_prediction;
    if (args->needed[TARGET]) grads[TARGET] = gt_neg(of_prediction);
}

static void mse_closure(const closure_args *args, gt_tensor *grads) {
    const gt_tensor *saved = args->saved;
    const double factor = 2 * parameters_of(args).p;
    set_opposite_gradients(args, grads,
                           gt__times_difference(args->ctx, args->grad, saved[PREDICTION], saved[TARGET], factor));
}

static const loss_op mse_op = {.op = {.name = "gt_mse_loss", .closure = mse_closure}, .kind = SQUARED_ERROR};

gt_tensor gt_mse_loss(gt_tensor prediction, gt_tensor target) {
    call c;
    gt_context *ctx = ENTER(&c, prediction, target);
    return gt__leave(&c, ok(ctx) ? mean_loss(ctx, &mse_op, prediction, target, 0) : GT_NONE);
}

/* An error of exactly delta counts as on the straight part. */
static void huber_curvature(const closure_args *args, gt_tensor *grads) {
    const gt_tensor error = gt_sub(args->saved[SLOPE_A], args->saved[SLOPE_B]);
    const gt_tensor is_small = gt_lt(gt_abs(error), bound_like(error, parameters_of(args).q));
    grads[SLOPE_A] = only_where(is_small, gt_scale(both_gradients(args), parameters_of(args).p));
    if (args->needed[SLOPE_B]) grads[SLOPE_B] = gt_neg(grads[SLOPE_A]);
}

static const slope_op huber_slope = SLOPE_OP("gt_huber_loss", &gt__huber_gradient_map, huber_curvature);

static void huber_closure(const closure_args *args, gt_tensor *grads) {
    set_opposite_gradients(args, grads, prediction_gradient(args, &huber_slope));
}

static const loss_op huber_op = {.op = {.name = "gt_huber_loss", .closure = huber_closure}, .kind = HUBER};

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

/* The slope is sigmoid(x) - target. In its derivative, 1 - sigmoid(x) would cancel. */
static void bce_curvature(const closure_args *args, gt_tensor *grads) {
    const gt_tensor x = args->saved[SLOPE_A];
    const gt_tensor grad = gt_scale(both_gradients(args), parameters_of(args).p);
    if (args->needed[SLOPE_A]) grads[SLOPE_A] = gt_mul(gt_mul(grad, gt_sigmoid(x)), gt_sigmoid(gt_neg(x)));
    if (args->needed[SLOPE_B]) grads[SLOPE_B] = gt_neg(grad);
}

static const slope_op bce_slope = SLOPE_OP("gt_bce_with_logits", &gt__bce_gradient_map, bce_curvature);

static void bce_closure(const closure_args *args, gt_tensor *grads) {
    const gt_tensor x = args->saved[PREDICTION];
    if (args->needed[PREDICTION]) grads[PREDICTION] = prediction_gradient(args, &bce_slope);
    if (args->needed[TARGET]) {
        grads[TARGET] = gt__times_difference(args->ctx, args->grad, gt_scalar_like(x, 0), x, parameters_of(args).p);
    }
}

static const loss_op bce_op = {.op = {.name = "gt_bce_with_logits", .closure = bce_closure},
                               .kind = BINARY_CROSS_ENTROPY};

gt_tensor gt_bce_with_logits(gt_tensor logits, gt_tensor target) {
    call c;
    gt_context *ctx = ENTER(&c, logits, target);
    return gt__leave(&c, ok(ctx) ? mean_loss(ctx, &bce_op, logits, target, 0) : GT_NONE);
}
