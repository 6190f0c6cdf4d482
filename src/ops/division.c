/* Division that rounds down, and its remainder. */
#include "kernels/elementwise/division.h"

#include "ops/slope.h"

#include <gradtape/elementwise.h>

static const binary_op floor_divide_op = {
    .op = {.name = "gt_floor_divide", .closure = gt__flat_closure},
    .forward = &gt__floor_divide_map,
    .integers = &gt__integer_floor_divide_map,
};

static const slope_op remainder_slope = SLOPE_OP("gt_remainder", &gt__remainder_backward_map, NULL);

/* The remainder is a - b * floor(a / b). */
static void remainder_closure(const closure_args *args, gt_tensor *grads) {
    grads[0] = args->grad;
    if (!args->needed[1]) return;
    const gt_tensor a = gt_detach(args->saved[0]);
    const gt_tensor b = gt_detach(args->saved[1]);
    grads[1] = gt__times_slope(args->ctx, &remainder_slope, args->grad, a, b, NO_PARAMETERS);
}

static const binary_op remainder_op = {
    .op = {.name = "gt_remainder",
           .closure = remainder_closure,
           .fused = gt__sum_in_slabs,
           .reads = {0, BOTH_OPERANDS}},
    .forward = &gt__remainder_map,
    .integers = &gt__integer_remainder_map,
};

static gt_tensor divide(const binary_op *op, gt_tensor a, gt_tensor b) {
    call c;
    gt_context *ctx = gt__enter_op(&c, op->op.name, LIST(a, b));
    const gt_tensor result = gt__binary(op, a, b);
    if (ok(ctx) && !is_real(tensor_of(b)->dtype) && tensor_of(result)->count > 0) {
        SOLVE(ctx, gt__check_divisors, divisor_check, {.divisors = tensor_of(b)});
    }
    return gt__leave(&c, result);
}

gt_tensor gt_floor_divide(gt_tensor a, gt_tensor b) { return divide(&floor_divide_op, a, b); }
gt_tensor gt_remainder(gt_tensor a, gt_tensor b) { return divide(&remainder_op, a, b); }
