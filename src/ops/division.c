/* Division that rounds down, and its remainder. */
#include "kernels/elementwise/division.h"

#include "ops/map.h"

#include <gradtape/elementwise.h>

static const binary_op floor_divide_op = {
    .op = {.name = "gt_floor_divide", .closure = gt__flat_closure},
    .forward = &gt__floor_divide_map,
    .integers = &gt__integer_floor_divide_map,
};

/* The remainder is a - b * floor(a / b). */
static void remainder_closure(const closure_args *args, gt_tensor *grads) {
    grads[0] = args->grad;
    if (!args->needed[1]) return;
    const gt_tensor quotient = apply_map(args->ctx, &gt__floor_divide_map, args->saved, 2, NO_PARAMETERS);
    grads[1] = gt_mul(args->grad, gt_neg(quotient));
}

static const binary_op remainder_op = {
    .op = {.name = "gt_remainder", .closure = remainder_closure, .fused = gt__sum_in_slabs},
    .forward = &gt__remainder_map,
    .integers = &gt__integer_remainder_map,
    .reads_for_b = BOTH_OPERANDS,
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
