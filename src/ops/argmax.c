/* The position of an extreme along an axis. */
#include "ops/op.h"

gt_tensor gt__find_extreme(gt_context *ctx, gt_tensor x, int axis, bool smallest, bool last_nan) {
    if (!ok(ctx)) return failed(ctx);
    const tensor *t = tensor_of(x);
    if (!gt__check_extreme(ctx, t, (double)length_of(t, axis))) return failed(ctx);
    gt_dims shape = gt__dims(t->rank, t->shape);
    shape.at[axis] = 1;
    const gt_tensor result = gt__new(ctx, GT_I64, shape.count, shape.at);
    const void *rows = gt__dense_with_last(ctx, t, 1U << axis);
    if (!ok(ctx)) return failed(ctx);
    const argmax_job a = {{tensor_of(result)->count, 2 * (double)t->count},
                          length_of(t, axis),
                          smallest,
                          last_nan,
                          rows,
                          (int64_t *)tensor_of(result)->data};
    gt__run(ctx, &kernels_for(ctx, t)->argmax, &a.base);
    return result;
}

static gt_tensor position(gt_context *ctx, gt_tensor x, int axis, bool keepdims, bool smallest) {
    const tensor *t = tensor_of(x);
    if ((axis = axis_of(ctx, axis, t)) < 0) return failed(ctx);
    if (!is_real(t->dtype)) { /* a float could not hold every integer, but it can mark the extremes */
        x = gt_cast(gt_eq(x, (smallest ? gt_min : gt_max)(x, GT_DIMS(axis), true)), GT_F32);
        smallest = false;
    }
    const gt_tensor found = gt__find_extreme(ctx, x, axis, smallest, false);
    return keepdims || t->rank == 0 ? found : gt_squeeze(found, axis);
}

gt_tensor gt_argmax(gt_tensor x, int axis, bool keepdims) {
    call c;
    gt_context *ctx = ENTER(&c, x);
    return gt__leave(&c, ok(ctx) ? position(ctx, x, axis, keepdims, false) : GT_NONE);
}

gt_tensor gt_argmin(gt_tensor x, int axis, bool keepdims) {
    call c;
    gt_context *ctx = ENTER(&c, x);
    return gt__leave(&c, ok(ctx) ? position(ctx, x, axis, keepdims, true) : GT_NONE);
}
