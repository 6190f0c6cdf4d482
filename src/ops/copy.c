/* Copies that keep their history. */
#include "ops/op.h"

static gt_tensor record_identity(gt_context *ctx, gt_tensor result, gt_tensor x) {
    return gt__record(ctx, result, &(gt_closure){.backward = gt__pass_gradient, INPUTS(x)});
}

gt_tensor gt_clone(gt_tensor x) {
    gt_context *ctx = ENTER(x);
    return ok(ctx) ? record_identity(ctx, gt__duplicate(ctx, tensor_of(x), tensor_of(x)->dtype), x) : failed(ctx);
}

gt_tensor gt_contiguous(gt_tensor x) {
    gt_context *ctx = ENTER(x);
    if (!ok(ctx)) return failed(ctx);
    const tensor *t = tensor_of(x);
    return record_identity(ctx, t->contiguous ? alias(ctx, t) : gt__duplicate(ctx, t, t->dtype), x);
}

static void cast_backward(const gt_backward_args *args, gt_tensor *grads) {
    grads[0] = gt_cast(args->grad, *(const gt_dtype *)args->state);
}

gt_tensor gt_cast(gt_tensor x, gt_dtype dtype) {
    gt_context *ctx = ENTER(x);
    if (!ok(ctx) || !gt__check_known_dtype(ctx, dtype)) return failed(ctx);
    const gt_dtype before = tensor_of(x)->dtype;
    return gt__record(ctx, gt__duplicate(ctx, tensor_of(x), dtype),
                      &(gt_closure){.backward = cast_backward, INPUTS(x), STATE(before)});
}
