/* The position of an extreme along an axis. */
#include "kernels/reduce/fold_plain.h"
#include "ops/reduce.h"
#include "ops/reduction.h"

#include <gradtape/reduce.h>

static gt_tensor find(gt_context *ctx, const tensor *t, int axis, bool keepdims, fold_kind kind, bool last_nan) {
    if (!gt__check_has_extreme(ctx, t, length_of(t, axis))) return failed(ctx);
    const reduction r = gt__reduction(t, only_axis(axis), keepdims);
    const gt_tensor result = gt__new(ctx, GT_I64, r.result.count, r.result.at);
    SOLVE(ctx, POSITION_KERNEL, fold_problem,
          {.out = tensor_of(result), .x = t, .axes = r.axes, .kind = kind, .last_nan = last_nan});
    return result;
}

gt_tensor gt__find_extreme(gt_context *ctx, gt_tensor x, int axis, bool smallest, bool last_nan) {
    const fold_kind kind = smallest ? FOLD_TO_POSITION_OF_MIN : FOLD_TO_POSITION_OF_MAX;
    return ok(ctx) ? find(ctx, tensor_of(x), axis, true, kind, last_nan) : failed(ctx);
}

static gt_tensor position(gt_context *ctx, gt_tensor x, int given_axis, bool keepdims, fold_kind kind) {
    const int axis = axis_of(ctx, given_axis, tensor_of(x));
    return ok(ctx) ? find(ctx, tensor_of(x), axis, keepdims, kind, false) : failed(ctx);
}

gt_tensor gt_argmax(gt_tensor x, int axis, bool keepdims) {
    call c;
    gt_context *ctx = ENTER(&c, x);
    return gt__leave(&c, ok(ctx) ? position(ctx, x, axis, keepdims, FOLD_TO_POSITION_OF_MAX) : GT_NONE);
}

gt_tensor gt_argmin(gt_tensor x, int axis, bool keepdims) {
    call c;
    gt_context *ctx = ENTER(&c, x);
    return gt__leave(&c, ok(ctx) ? position(ctx, x, axis, keepdims, FOLD_TO_POSITION_OF_MIN) : GT_NONE);
}
