/* Softmax and its logarithm. */
#include "ops/op.h"

/* Forward if `grad` is NULL. Not recorded. */
static gt_tensor run_rows(gt_context *ctx, softmax_form form, const tensor *x, const tensor *grad) {
    const gt_tensor result = gt__new_like(ctx, x, x->dtype);
    if (!ok(ctx) || x->count == 0) return result;
    const int64_t length = x->rank ? x->shape[x->rank - 1] : 1;
    const softmax_job s = {{x->count / length, 4 * (double)x->count},
                           form,
                           length,
                           gt__dense(ctx, x),
                           grad ? gt__dense(ctx, grad) : NULL,
                           tensor_of(result)->data};
    gt__run(ctx, &kernels_for(ctx, x)->softmax, &s.base);
    return result;
}

gt_tensor gt__softmax_gradient(gt_tensor grad, gt_tensor y) {
    return gt_mul(y, gt_sub(grad, gt_sum(gt_mul(grad, y), GT_DIMS(-1), true)));
}

static void softmax_backward(const gt_backward_args *args, gt_tensor *grads) {
    const softmax_form form = *(const softmax_form *)args->state;
    const gt_tensor grad = args->grad, y = args->saved[0];
    gt_context *ctx = context_of(args);
    if (!ctx->scope->recording)
        grads[0] = run_rows(ctx, form, tensor_of(y), tensor_of(grad));
    else if (form == LOG_SOFTMAX)
        grads[0] = gt_sub(grad, gt_mul(gt_exp(y), gt_sum(grad, GT_DIMS(-1), true)));
    else
        grads[0] = gt__softmax_gradient(grad, y);
}

gt_tensor gt__softmax_rows(gt_context *ctx, gt_tensor x, softmax_form form) {
    if (!ok(ctx)) return failed(ctx);
    const gt_tensor y = run_rows(ctx, form, tensor_of(x), NULL);
    return gt__record(ctx, y, &(gt_closure){.backward = softmax_backward, INPUTS(x), SAVED(y), STATE(form)});
}

static gt_tensor softmax(gt_context *ctx, gt_tensor x, int axis, softmax_form form) {
    const tensor *t = tensor_of(x);
    if (!gt__check_real(ctx, t->dtype) || (axis = axis_of(ctx, axis, t)) < 0) return failed(ctx);
    if (axis + 1 >= t->rank) return gt__softmax_rows(ctx, x, form);
    return gt_contiguous(gt_transpose(gt__softmax_rows(ctx, gt_transpose(x, axis, -1), form), axis, -1));
}

gt_tensor gt_softmax(gt_tensor x, int axis) {
    gt_context *ctx = BEGIN(x);
    return ok(ctx) ? gt__finish(ctx, softmax(ctx, x, axis, SOFTMAX)) : failed(ctx);
}

gt_tensor gt_log_softmax(gt_tensor x, int axis) {
    gt_context *ctx = BEGIN(x);
    return ok(ctx) ? gt__finish(ctx, softmax(ctx, x, axis, LOG_SOFTMAX)) : failed(ctx);
}
