#include "core/make.h"

#include "kernels/elementwise/copy.h"

gt_tensor gt__new_checked(gt_context *ctx, gt_dtype dtype, const gt_dims *shape) {
    if (!ok(ctx) || !gt__check_known_dtype(ctx, dtype) || !gt__check_dims(ctx, shape, "the shape")) return failed(ctx);
    return gt__new(ctx, dtype, shape->count, shape->at);
}

gt_tensor gt__new(gt_context *ctx, gt_dtype dtype, int rank, const int64_t *shape) {
    const int64_t count = gt__count(ctx, rank, shape);
    view *v = ok(ctx) ? gt__allocate_view(ctx, dtype, rank, shape, count) : NULL;
    return v ? adopt(ctx, (value){.view = v}) : failed(ctx);
}

gt_tensor gt__filled(gt_context *ctx, gt_tensor fresh, double number) {
    SOLVE(ctx, gt__fill, fill_problem, {.out = tensor_of(fresh), .number = number});
    return fresh;
}

gt_tensor gt__duplicate(gt_context *ctx, const tensor *t, gt_dtype dtype) {
    const gt_tensor copy = new_like(ctx, t, dtype);
    SOLVE(ctx, gt__copy, copy_problem, {.out = tensor_of(copy), .x = t});
    return copy;
}

gt_tensor gt__view(gt_context *ctx, const view *owner, int rank, const int64_t *shape, const int64_t *stride,
                   int64_t offset) {
    const int64_t count = gt__count(ctx, rank, shape);
    if (!ok(ctx)) return failed(ctx);
    const tensor *t = &owner->tensor;
    const tensor described = {
        .data = count > 0 ? t->data + offset * size_of(t->dtype) : t->data,
        .count = count,
        .shape = shape,
        .stride = stride,
        .storage = t->storage,
        .dtype = t->dtype,
        .rank = (int16_t)rank,
    };
    return view_like(ctx, &described);
}

void *gt__temporary(gt_context *ctx, int64_t count, size_t size) {
    const gt_tensor bytes = gt__new(ctx, GT_U8, 2, (int64_t[]){count, (int64_t)size});
    return ok(ctx) ? tensor_of(bytes)->data : NULL;
}

gt_tensor gt__new_like(gt_context *ctx, const tensor *t, gt_dtype dtype) { return new_like_in_line(ctx, t, dtype); }
