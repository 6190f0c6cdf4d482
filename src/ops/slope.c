#include "ops/slope.h"

gt_tensor gt__times_slope(gt_context *ctx, const slope_op *op, gt_tensor grad, gt_tensor a, gt_tensor b,
                          map_parameters parameters) {
    const gt_tensor inputs[SLOPE_INPUTS] = {grad, a, b};
    const int count = is_none(b) ? SLOPE_B : SLOPE_INPUTS;
    const gt_tensor product = apply_map(ctx, op->product, inputs, count, parameters);
    if (!records(ctx, inputs, count)) return product;
    const bool is_curved = is_tracked(a) || is_tracked(b);
    INVARIANT(op->curvature || !is_curved);
    const op_record record = {
        .op = &op->op,
        .inputs = inputs,
        .input_count = count,
        SAVED(is_curved ? grad : GT_NONE, a, b),
        STATE(parameters),
    };
    return gt__record(ctx, product, &record);
}

static void set_operands_gradients(const closure_args *args, gt_tensor *grads) {
    const bool needs_b = args->input_count > SLOPE_B && args->needed[SLOPE_B];
    if (args->needed[SLOPE_A] || needs_b) ((const slope_op *)args->op)->curvature(args, grads);
}

void gt__slope_closure(const closure_args *args, gt_tensor *grads) {
    set_operands_gradients(args, grads);
    if (args->needed[SLOPE_GRAD]) grads[SLOPE_GRAD] = times_same_slope(args, args->grad);
}

void gt__slope_fused(const closure_args *args, gt_tensor *grads) {
    if (args->input_count > SLOPE_B) {
        gt__slope_closure(args, grads);
        return;
    }
    set_operands_gradients(args, grads);
    if (!args->needed[SLOPE_GRAD]) return;
    const map *product = ((const slope_op *)args->op)->product;
    grads[SLOPE_GRAD] = gt__map_gradient(args, product, args->saved[SLOPE_A], parameters_of(args));
}

void gt__curved_closure(const closure_args *args, gt_tensor *grads) {
    const slope_op *slope = &((const curved_op *)args->op)->slope;
    grads[0] = gt__times_slope(args->ctx, slope, args->grad, args->saved[0], GT_NONE, parameters_of(args));
}
