/* log(sum(exp(x))) over any axes. Its gradient is grad * exp(x - peak) / sum(exp(x - peak)).
 * The shorter grad * exp(x - result) would magnify the rounding of a large result. */
#include "ops/higher_order.h"
#include "ops/slope.h"
#include "ops/softmax.h"

#include <gradtape/elementwise.h>
#include <gradtape/reduce.h>
#include <gradtape/shape.h>
#include <math.h>

static void exp_curvature(const closure_args *args, gt_tensor *grads) {
    grads[SLOPE_A] = times_same_slope(args, both_gradients(args));
}

static const slope_op exp_slope = SLOPE_OP("gt_exp", &gt__logsumexp_gradient_map, exp_curvature);

gt_tensor gt__times_exp(gt_context *ctx, gt_tensor grad, gt_tensor x, gt_tensor peak) {
    return gt__times_slope(ctx, &exp_slope, grad, x, peak, NO_PARAMETERS);
}

/* What is saved. The peak and the sum are constants, and keep the reduced axes with length 1. */
enum { X, PEAK, SUM };

void gt__logsumexp_closure(const closure_args *args, gt_tensor *grads) {
    const axis_set *axes = args->state;
    const gt_tensor x = args->saved[X];
    const gt_tensor peak = args->saved[PEAK];
    gt_dims listed = GT_NO_DIMS;
    for (int axis = 0; axis < tensor_of(x)->rank; axis++) {
        if (has_axis(*axes, axis)) listed.at[listed.count++] = axis;
    }
    const gt_tensor has_terms = gt_ne(peak, gt_scalar_like(x, -INFINITY));
    const gt_tensor is_finite = gt_lt(gt_abs(peak), gt_scalar_like(x, INFINITY));
    const gt_tensor terms = gt_exp(gt_sub(x, only_where(has_terms, peak)));
    const gt_tensor sum = gt_where(is_finite, gt_sum(terms, listed, true), gt_scalar_like(x, 1));
    const gt_tensor grad = only_where(has_terms, gt_reshape(args->grad, dims_of(tensor_of(peak))));
    grads[0] = gt__times_exp(args->ctx, gt_div(grad, sum), x, peak);
}

static void logsumexp_fused(const closure_args *args, gt_tensor *grads) {
    const gt_tensor *saved = args->saved;
    const gt_tensor share = gt_div(gt_reshape(args->grad, dims_of(tensor_of(saved[SUM]))), saved[SUM]);
    grads[0] = gt__times_exp(args->ctx, share, saved[X], saved[PEAK]);
}

static void logsumexp_closure(const closure_args *args, gt_tensor *grads) {
    higher_order_of(args->ctx)->logsumexp(args, grads);
}

static const op_definition logsumexp_op = {
    .name = "gt_logsumexp",
    .closure = logsumexp_closure,
    .fused = logsumexp_fused,
};

/* A new tensor of x's shape, but with length 1 on the axes. */
static gt_tensor new_reduced(gt_context *ctx, const tensor *x, axis_set axes) {
    int64_t shape[GT_MAX_RANK];
    for (int axis = 0; axis < x->rank; axis++) {
        shape[axis] = has_axis(axes, axis) ? 1 : x->shape[axis];
    }
    return gt__new(ctx, x->dtype, x->rank, shape);
}

gt_tensor gt__logsumexp(gt_context *ctx, gt_tensor x, axis_set axes, int rank, const int64_t *shape) {
    if (!ok(ctx)) return failed(ctx);
    const tensor *t = tensor_of(x);
    const bool saves = records(ctx, &x, 1);
    const gt_tensor result = gt__new(ctx, t->dtype, rank, shape);
    const gt_tensor peak = saves ? new_reduced(ctx, t, axes) : GT_NONE;
    const gt_tensor sum = saves ? new_reduced(ctx, t, axes) : GT_NONE;
    SOLVE(ctx, VARIANT_FOR(ctx, logsumexp, t->dtype), logsumexp_problem,
          {
              .out = tensor_of(result),
              .peak = tensor_or_null(peak),
              .sum = tensor_or_null(sum),
              .x = t,
              .axes = axes,
          });
    return gt__record(ctx, result, &(op_record){.op = &logsumexp_op, INPUTS(x), SAVED(x, peak, sum), STATE(axes)});
}
