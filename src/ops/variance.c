/* The variance. Its gradient is 2 (x - mean) / divisor. A mean is rounded to the size of x, which may be far more than
 * x's spread, so the mean is taken off twice: the second time from what the first has left. */
#include "ops/reduce.h"
#include "ops/reduction.h"

#include <gradtape/elementwise.h>
#include <gradtape/reduce.h>

static gt_tensor mean_of(gt_context *ctx, gt_tensor x, const reduction *r) {
    const gt_dims shape = kept_shape(r);
    return gt__sum_over(ctx, x, r->axes, (double)terms_of(r), shape.count, shape.at);
}

static void variance_closure(const closure_args *args, gt_tensor *grads) {
    gt_context *ctx = args->ctx;
    const reduction *r = args->state;
    const gt_tensor x = args->saved[0];
    const gt_tensor rough = gt_sub(x, mean_of(ctx, gt_detach(x), r));
    const double factor = terms_of(r) == 0 ? 1 : 2 / r->divisor;
    grads[0] = gt__times_difference(ctx, kept(args->grad, r), rough, mean_of(ctx, rough, r), factor);
}

static const op_definition variance_op = {.name = "gt_var", .closure = variance_closure};

static gt_tensor variance(gt_context *ctx, gt_tensor x, const gt_dims *given_axes, bool keepdims, double correction) {
    const tensor *t = tensor_of(x);
    axis_set axes;
    if (!gt__read_axes(ctx, t, given_axes, &axes) || !gt__check_real(ctx, t->dtype)) return failed(ctx);
    reduction r = gt__reduction(t, axes, keepdims);
    r.divisor = fmax((double)terms_of(&r) - correction, 0);
    const gt_tensor result = gt__folded(ctx, x, &r, FOLD_TO_DEVIATIONS);
    return gt__record(ctx, result, &(op_record){.op = &variance_op, INPUTS(x), SAVED(x), STATE(r)});
}

gt_tensor gt_var(gt_tensor x, gt_dims axes, bool keepdims, double correction) {
    call c;
    gt_context *ctx = ENTER(&c, x);
    return gt__leave(&c, ok(ctx) ? variance(ctx, x, &axes, keepdims, correction) : GT_NONE);
}
