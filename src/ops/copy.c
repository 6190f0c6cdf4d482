/* Copies that keep their history. */
#include "core/record.h"

#include <gradtape/shape.h>

static const op_definition clone_op = {.name = "gt_clone"};

static gt_tensor clone(gt_context *ctx, gt_tensor x) {
    const gt_tensor result = gt__duplicate(ctx, tensor_of(x), tensor_of(x)->dtype);
    return gt__record(ctx, result, &(op_record){.op = &clone_op, INPUTS(x)});
}

gt_tensor gt_clone(gt_tensor x) {
    call c;
    gt_context *ctx = ENTER(&c, x);
    return gt__leave(&c, ok(ctx) ? clone(ctx, x) : GT_NONE);
}

static const op_definition contiguous_op = {.name = "gt_contiguous"};

static gt_tensor contiguous(gt_context *ctx, gt_tensor x) {
    if (!tensor_of(x)->contiguous) return clone(ctx, x);
    return gt__record(ctx, alias(ctx, view_of(x)), &(op_record){.op = &contiguous_op, INPUTS(x)});
}

gt_tensor gt_contiguous(gt_tensor x) {
    call c;
    gt_context *ctx = ENTER(&c, x);
    return gt__leave(&c, ok(ctx) ? contiguous(ctx, x) : GT_NONE);
}

static void cast_closure(const closure_args *args, gt_tensor *grads) {
    const gt_dtype *inputs_dtype = args->state;
    grads[0] = gt_cast(args->grad, *inputs_dtype);
}

static const op_definition cast_op = {.name = "gt_cast", .closure = cast_closure};

static gt_tensor cast(gt_context *ctx, gt_tensor x, gt_dtype dtype) {
    if (!gt__check_known_dtype(ctx, dtype)) return failed(ctx);
    const tensor *t = tensor_of(x);
    return gt__record(ctx, gt__duplicate(ctx, t, dtype), &(op_record){.op = &cast_op, INPUTS(x), STATE(t->dtype)});
}

gt_tensor gt_cast(gt_tensor x, gt_dtype dtype) {
    call c;
    gt_context *ctx = ENTER(&c, x);
    return gt__leave(&c, ok(ctx) ? cast(ctx, x, dtype) : GT_NONE);
}
