/* Softmax and its logarithm. */
#include "ops/op.h"

enum { FEWEST_COLUMNS = 8 }; /* fewer would leave most lanes idle, so their axis is moved to the end */

typedef struct {
    softmax_form form;
    int axis;
} softmax_state;

/* Forward if `grad` is NULL. Not recorded. */
static gt_tensor run_softmax(gt_context *ctx, softmax_state state, const tensor *x, const tensor *grad) {
    const gt_tensor result = new_like(ctx, x, x->dtype);
    if (!ok(ctx) || x->count == 0) return result;
    const kernel_set *kernels = kernels_for(ctx, x);
    const int64_t inner = extent(x, state.axis + 1, x->rank);
    const softmax_job s = {{extent(x, 0, state.axis) * ceil_div(inner, kernels->lanes), 4 * (double)x->count},
                           state.form,
                           length_of(x, state.axis),
                           inner,
                           dense_data(ctx, x),
                           grad ? dense_data(ctx, grad) : NULL,
                           tensor_of(result)->data};
    gt__run(ctx, &kernels->softmax, &s.base);
    return result;
}

gt_tensor gt__softmax_gradient(gt_tensor grad, gt_tensor y, int axis) {
    return gt_mul(y, gt_sub(grad, gt_sum(gt_mul(grad, y), GT_DIMS(axis), true)));
}

static void softmax_backward(const closure_args *args, gt_tensor *grads) {
    const softmax_state state = *(const softmax_state *)args->state;
    const gt_tensor grad = args->grad, y = args->saved[0];
    gt_context *ctx = args->ctx;
    if (!is_recording(ctx))
        grads[0] = run_softmax(ctx, state, tensor_of(y), tensor_of(grad));
    else if (state.form == LOG_SOFTMAX)
        grads[0] = gt_sub(grad, gt_mul(gt_exp(y), gt_sum(grad, GT_DIMS(state.axis), true)));
    else
        grads[0] = gt__softmax_gradient(grad, y, state.axis);
}

static const op_definition softmax_op = {.name = "gt_softmax", .closure = softmax_backward};

static gt_tensor along_axis(gt_context *ctx, gt_tensor x, softmax_state state) {
    const gt_tensor y = run_softmax(ctx, state, tensor_of(x), NULL);
    return gt__record(ctx, y, &(op_record){.op = &softmax_op, INPUTS(x), SAVED(y), STATE(state)});
}

gt_tensor gt__softmax_rows(gt_context *ctx, gt_tensor x, softmax_form form) {
    return ok(ctx) ? along_axis(ctx, x, (softmax_state){form, tensor_of(x)->rank - 1}) : failed(ctx);
}

static gt_tensor softmax(gt_context *ctx, gt_tensor x, int axis, softmax_form form) {
    const tensor *t = tensor_of(x);
    if (!gt__check_real(ctx, t->dtype) || (axis = axis_of(ctx, axis, t)) < 0) return failed(ctx);
    const int64_t inner = extent(t, axis + 1, t->rank);
    if (inner == 1 || inner >= FEWEST_COLUMNS) return along_axis(ctx, x, (softmax_state){form, axis});
    return gt_contiguous(gt_transpose(gt__softmax_rows(ctx, gt_transpose(x, axis, -1), form), axis, -1));
}

gt_tensor gt_softmax(gt_tensor x, int axis) {
    call c;
    gt_context *ctx = ENTER(&c, x);
    return gt__leave(&c, ok(ctx) ? softmax(ctx, x, axis, SOFTMAX) : GT_NONE);
}

gt_tensor gt_log_softmax(gt_tensor x, int axis) {
    call c;
    gt_context *ctx = ENTER(&c, x);
    return gt__leave(&c, ok(ctx) ? softmax(ctx, x, axis, LOG_SOFTMAX) : GT_NONE);
}
