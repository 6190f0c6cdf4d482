/* Copies that put the entries of axes in another order. */
#include "ops/slice.h"

#include <gradtape/shape.h>

static void flip_closure(const closure_args *args, gt_tensor *grads) {
    grads[0] = gt_flip(args->grad, *(const gt_dims *)args->state);
}

static const op_definition flip_op = {.name = "gt_flip", .closure = flip_closure};

static gt_tensor flip(gt_context *ctx, gt_tensor x, const gt_dims *axes) {
    const tensor *t = tensor_of(x);
    axis_set flipped;
    if (!gt__read_axes(ctx, t, axes, &flipped)) return failed(ctx);
    gt_tensor reversed = gt_detach(x);
    for (int axis = 0; axis < t->rank; axis++) {
        const int64_t length = t->shape[axis];
        if (!has_axis(flipped, axis) || length < 2) continue;
        reversed = gt__slice(ctx, reversed, &(slice){.start = length - 1, .length = length, .step = -1, .axis = axis});
    }
    return gt__record(ctx, gt_clone(reversed), &(op_record){.op = &flip_op, INPUTS(x), STATE(*axes)});
}

gt_tensor gt_flip(gt_tensor x, gt_dims axes) {
    call c;
    gt_context *ctx = ENTER(&c, x);
    return gt__leave(&c, ok(ctx) ? flip(ctx, x, &axes) : GT_NONE);
}

typedef struct {
    int64_t moved; /* from the end to the front */
    int axis;
} rolling;

static gt_tensor roll_axis(gt_context *ctx, gt_tensor x, int64_t shift, int axis);

static void roll_closure(const closure_args *args, gt_tensor *grads) {
    const rolling *r = args->state;
    grads[0] = roll_axis(args->ctx, args->grad, -r->moved, r->axis);
}

static const op_definition roll_op = {.name = "gt_roll", .closure = roll_closure};

static gt_tensor roll_axis(gt_context *ctx, gt_tensor x, int64_t shift, int axis) {
    const int64_t length = gt_size(x, axis);
    const rolling r = {.moved = length > 0 ? (shift % length + length) % length : 0, .axis = axis};
    const gt_tensor plain = gt_detach(x);
    const gt_tensor end = gt_narrow(plain, axis, length - r.moved, r.moved);
    const gt_tensor rolled = gt_cat(LIST(end, gt_narrow(plain, axis, 0, length - r.moved)), axis);
    return gt__record(ctx, rolled, &(op_record){.op = &roll_op, INPUTS(x), STATE(r)});
}

static gt_tensor roll(gt_context *ctx, gt_tensor x, const gt_dims *shifts, const gt_dims *axes) {
    if (!gt__check_dims(ctx, shifts, "shifts") || !gt__check_dims(ctx, axes, "axes")) return failed(ctx);
    if (shifts->count != max64(axes->count, 1)) {
        return FAIL(ctx, GT_ERROR_ARGUMENT, "needs a shift for each axis, or one with no axes, not %s for axes %s",
                    DIMS(shifts), DIMS(axes));
    }
    if (axes->count == 0) return gt_reshape(roll_axis(ctx, gt_flatten(x, 0, -1), shifts->at[0], 0), gt_shape(x));
    gt_tensor rolled = x;
    for (int i = 0; i < axes->count; i++) {
        rolled = roll_axis(ctx, rolled, shifts->at[i], gt__axis(ctx, axes->at[i], tensor_of(x)->rank));
    }
    return rolled;
}

gt_tensor gt_roll(gt_tensor x, gt_dims shifts, gt_dims axes) {
    call c;
    gt_context *ctx = ENTER(&c, x);
    return gt__leave(&c, ok(ctx) ? roll(ctx, x, &shifts, &axes) : GT_NONE);
}
