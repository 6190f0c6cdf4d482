/* Rotary position embedding. Its gradient is the rotation backwards. */
#include "kernels/sequence/rope.h"

#include "core/record.h"

#include <float.h>
#include <gradtape/attention.h>

#define USUAL_BASE 10000.0

static gt_tensor rotate(gt_context *ctx, gt_tensor x, gt_tensor position, rotation by);

static void rope_closure(const closure_args *args, gt_tensor *grads) {
    rotation by = *(const rotation *)args->state;
    by.backwards = !by.backwards;
    grads[0] = rotate(args->ctx, args->grad, args->saved[0], by);
}

static const op_definition rope_op = {.name = "gt_rope", .closure = rope_closure};

static gt_tensor rotate(gt_context *ctx, gt_tensor x, gt_tensor position, rotation by) {
    const tensor *t = tensor_of(x);
    const gt_tensor result = new_like(ctx, t, t->dtype);
    SOLVE(ctx, VARIANT_FOR(ctx, rope, t->dtype), rope_problem,
          {.out = tensor_of(result), .x = t, .position = tensor_or_null(position), .rotation = by});
    return gt__record(ctx, result, &(op_record){.op = &rope_op, INPUTS(x), SAVED(position), STATE(by)});
}

static bool check_position(gt_context *ctx, gt_tensor position) {
    if (is_none(position)) return true;
    if (!gt__check(ctx, position)) return false;
    const tensor *t = tensor_of(position);
    if (t->count != 1) return REJECT(ctx, GT_ERROR_SHAPE, "the position must be one element, not %s", SHAPE(t));
    return gt__check_dtype(ctx, t, GT_I64, "the position");
}

static gt_tensor rope(gt_context *ctx, gt_tensor x, const gt_rope_options *options) {
    const tensor *t = tensor_of(x);
    if (!gt__check_real(ctx, t->dtype)) return failed(ctx);
    if (t->rank < 2 || t->shape[t->rank - 1] % 2 != 0) {
        return FAIL(ctx, GT_ERROR_SHAPE, "takes [..., L, E] with an even E, not %s", SHAPE(t));
    }
    if (!gt__check_range(ctx, "base", options->base, 0, DBL_MAX) ||
        !gt__check_range(ctx, "offset", (double)options->offset, -(double)LARGEST_OFFSET, (double)LARGEST_OFFSET) ||
        !check_position(ctx, options->position)) {
        return failed(ctx);
    }
    const rotation by = {
        .base = options->base == 0 ? USUAL_BASE : options->base,
        .offset = options->offset,
        .interleaved = options->interleaved,
    };
    return rotate(ctx, x, options->position, by);
}

gt_tensor gt_rope(gt_tensor x, gt_rope_options options) {
    call c;
    gt_context *ctx = ENTER(&c, x);
    return gt__leave(&c, ok(ctx) ? rope(ctx, x, &options) : GT_NONE);
}
