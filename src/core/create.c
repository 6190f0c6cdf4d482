/* The public ways to make a tensor. */
#include "core/call.h"
#include "core/loop.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

gt_tensor gt__create(const char *op, gt_context *ctx, gt_dtype dtype, const gt_dims *shape) {
    if (!ok(enter_context(op, ctx)) || !gt__check_known_dtype(ctx, dtype) || !gt__check_dims(ctx, shape, "the shape"))
        return failed(ctx);
    return gt__new(ctx, dtype, shape->count, shape->at);
}

gt_tensor gt_empty(gt_context *ctx, gt_dtype dtype, gt_dims shape) { return gt__create(__func__, ctx, dtype, &shape); }

gt_tensor gt_from_data(gt_context *ctx, gt_dtype dtype, gt_dims shape, const void *data) {
    const gt_tensor t = gt__create(__func__, ctx, dtype, &shape);
    if (!ok(ctx) || !gt__check_array(ctx, data, tensor_of(t)->count, "data")) return abandon(ctx, t);
    if (data) memcpy(tensor_of(t)->data, data, (size_t)(tensor_of(t)->count * size_of(dtype)));
    return t;
}

static gt_tensor filled(gt_context *ctx, gt_tensor t, double number) {
    if (!ok(ctx) || !gt__check_fits(ctx, tensor_of(t)->dtype, number)) return abandon(ctx, t);
    gt__fill(ctx, tensor_of(t), number);
    return t;
}

gt_tensor gt_full(gt_context *ctx, gt_dtype dtype, gt_dims shape, double number) {
    return filled(ctx, gt__create(__func__, ctx, dtype, &shape), number);
}

gt_tensor gt_scalar_like(gt_tensor t, double number) {
    gt_context *ctx = ENTER(t);
    return ok(ctx) ? filled(ctx, gt__new(ctx, tensor_of(t)->dtype, 0, NULL), number) : failed(ctx);
}

gt_tensor gt_arange(gt_context *ctx, gt_dtype dtype, double start, double end, double step) {
    if (!ok(enter_context(__func__, ctx)) || !gt__check_known_dtype(ctx, dtype)) return failed(ctx);
    const double steps = (end - start) / step;
    if (!(steps >= 0) || !isfinite(steps) || !isfinite(step))
        return FAIL(ctx, GT_ERROR_ARGUMENT, "steps of %g do not lead from %g to %g", step, start, end);
    const int64_t count = saturated(ceil(steps));
    if (!gt__check_fits(ctx, dtype, start) || !gt__check_fits(ctx, is_real(dtype) ? dtype : GT_I64, step) ||
        (count && !gt__check_fits(ctx, dtype, start + (double)(count - 1) * step)))
        return failed(ctx);
    const gt_tensor t = gt__new(ctx, dtype, 1, &count);
    for (int64_t i = 0; ok(ctx) && i < count; i++)
        put_real(dtype, tensor_of(t)->data + i * size_of(dtype), start + (double)i * step);
    return t;
}

static bool check_strides(gt_context *ctx, const gt_dims *shape, const gt_dims *strides) {
    if (!gt__check_dims(ctx, strides, "the strides")) return false;
    if (strides->count != shape->count)
        return REJECT(ctx, GT_ERROR_SHAPE, "strides %s do not go with shape %s", DIMS(strides), DIMS(shape));
    double reach = 0;
    for (int axis = 0; axis < shape->count; axis++)
        reach += (double)max64(shape->at[axis] - 1, 0) * fabs((double)strides->at[axis]);
    return reach <= (double)MAX_ELEMENTS ||
           REJECT(ctx, GT_ERROR_SHAPE, "strides %s reach past 2^56 elements with shape %s", DIMS(strides), DIMS(shape));
}

static gt_tensor wrap(gt_context *ctx, gt_dtype dtype, gt_dims *shape, gt_dims *strides, void *data,
                      void (*release)(void *user), void *user) {
    tensor layout = {.data = data, .shape = shape->at, .stride = strides ? strides->at : NULL, .dtype = dtype};
    if (ok(ctx) && gt__check_known_dtype(ctx, dtype) && gt__check_dims(ctx, shape, "the shape")) {
        layout.rank = (int16_t)shape->count;
        layout.count = gt__count(ctx, shape->count, shape->at);
        if (ok(ctx) && (!strides || check_strides(ctx, shape, strides)) &&
            gt__check_array(ctx, data, layout.count, "data") && (uintptr_t)data % (uintptr_t)size_of(dtype))
            gt__report(ctx, GT_ERROR_ARGUMENT, "the data is not aligned for %s", gt_dtype_name(dtype));
    }
    return gt__borrow(ctx, &layout, release, user);
}

gt_tensor gt_wrap(gt_context *ctx, gt_dtype dtype, gt_dims shape, void *data, void (*release)(void *user), void *user) {
    return wrap(enter_context(__func__, ctx), dtype, &shape, NULL, data, release, user);
}

gt_tensor gt_wrap_strided(gt_context *ctx, gt_dtype dtype, gt_dims shape, gt_dims strides, void *data,
                          void (*release)(void *user), void *user) {
    return wrap(enter_context(__func__, ctx), dtype, &shape, &strides, data, release, user);
}
