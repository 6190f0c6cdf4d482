/* Padding. */
#include "core/record.h"

/* `filler` in x's shape, but for the length of one axis. */
static gt_tensor border(gt_tensor filler, gt_tensor x, int axis, int64_t length) {
    gt_dims shape = gt_shape(x);
    shape.at[axis] = max64(length, 0);
    return gt_expand(filler, shape);
}

static gt_tensor pad(gt_context *ctx, gt_tensor x, const gt_dims *before, const gt_dims *after, double number) {
    const tensor *t = tensor_of(x);
    if (!gt__check_dims(ctx, before, "before") || !gt__check_dims(ctx, after, "after")) return failed(ctx);
    if (before->count != after->count || before->count > t->rank)
        return FAIL(ctx, GT_ERROR_SHAPE, "amounts %s and %s do not go with shape %s", DIMS(before), DIMS(after),
                    SHAPE(t));
    const gt_tensor filler = gt_scalar_like(x, number);
    if (before->count == 0) return gt_clone(x);
    for (int i = 0, axis = t->rank - before->count; i < before->count; i++, axis++) {
        const int64_t length = t->shape[axis], front = min64(before->at[i], 0), back = min64(after->at[i], 0);
        if (front < -length || back < -length - front)
            return FAIL(ctx, GT_ERROR_SHAPE, "amounts %s and %s crop more than shape %s has", DIMS(before), DIMS(after),
                        SHAPE(t));
        const gt_tensor kept = gt_narrow(x, axis, -front, length + front + back);
        x = gt_cat(LIST(border(filler, x, axis, before->at[i]), kept, border(filler, x, axis, after->at[i])), axis);
    }
    return x;
}

gt_tensor gt_pad(gt_tensor x, gt_dims before, gt_dims after, double number) {
    call c;
    gt_context *ctx = ENTER(&c, x);
    return gt__leave(&c, ok(ctx) ? pad(ctx, x, &before, &after, number) : GT_NONE);
}
