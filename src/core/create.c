/* The public ways to make a tensor with memory of its own. */
#include "core/call.h"
#include "core/make.h"
#include "kernels/elementwise/copy.h"

#include <math.h>

gt_tensor gt_empty(gt_context *ctx, gt_dtype dtype, gt_dims shape) {
    call c;
    enter(&c, __func__, ctx);
    return gt__leave(&c, gt__new_checked(ctx, dtype, &shape));
}

static gt_tensor from_data(gt_context *ctx, gt_dtype dtype, const gt_dims *shape, const void *data) {
    const gt_tensor result = gt__new_checked(ctx, dtype, shape);
    if (!ok(ctx) || !gt__check_array(ctx, data, tensor_of(result)->count, "data")) return failed(ctx);
    tensor given = *tensor_of(result);
    given.data = (char *)data;
    given.storage = NULL;
    SOLVE(ctx, gt__copy, copy_problem, {.out = tensor_of(result), .x = &given});
    return result;
}

gt_tensor gt_from_data(gt_context *ctx, gt_dtype dtype, gt_dims shape, const void *data) {
    call c;
    enter(&c, __func__, ctx);
    return gt__leave(&c, from_data(ctx, dtype, &shape, data));
}

static gt_tensor fill_checked(gt_context *ctx, gt_tensor fresh, double number) {
    if (!ok(ctx) || !gt__check_fits(ctx, tensor_of(fresh)->dtype, number)) return failed(ctx);
    return gt__filled(ctx, fresh, number);
}

gt_tensor gt_full(gt_context *ctx, gt_dtype dtype, gt_dims shape, double number) {
    call c;
    enter(&c, __func__, ctx);
    return gt__leave(&c, fill_checked(ctx, gt__new_checked(ctx, dtype, &shape), number));
}

gt_tensor gt_scalar_like(gt_tensor t, double number) {
    call c;
    gt_context *ctx = enter(&c, __func__, context_of(t));
    const gt_tensor fresh = gt__check(ctx, t) ? gt__new(ctx, tensor_of(t)->dtype, 0, NULL) : GT_NONE;
    if (ctx && c.outermost) ctx->tape.reads_copy = false; /* it reads no value of t */
    return gt__leave(&c, fill_checked(ctx, fresh, number));
}

static gt_tensor arange(gt_context *ctx, gt_dtype dtype, double start, double end, double step) {
    if (!gt__check_known_dtype(ctx, dtype)) return failed(ctx);
    const double steps = (end - start) / step;
    if (!(steps >= 0) || !isfinite(steps) || !isfinite(step)) {
        return FAIL(ctx, GT_ERROR_ARGUMENT, "steps of %g do not lead from %g to %g", step, start, end);
    }
    const int64_t count = steps < 0x1p63 ? (int64_t)ceil(steps) : INT64_MAX;
    const double last = count > 0 ? start + (double)(count - 1) * step : start;
    if (!gt__check_fits(ctx, dtype, start) || !gt__check_fits(ctx, is_real(dtype) ? GT_F64 : GT_I64, step) ||
        !gt__check_fits(ctx, dtype, last)) {
        return failed(ctx);
    }
    const gt_tensor result = gt__new(ctx, dtype, 1, &count);
    SOLVE(ctx, gt__count_up, count_up_problem, {.out = tensor_of(result), .start = start, .step = step});
    return result;
}

gt_tensor gt_arange(gt_context *ctx, gt_dtype dtype, double start, double end, double step) {
    call c;
    enter(&c, __func__, ctx);
    return gt__leave(&c, ok(ctx) ? arange(ctx, dtype, start, end, step) : GT_NONE);
}
