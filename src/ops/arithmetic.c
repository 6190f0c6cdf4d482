/* Arithmetic. In each closure of two operands, a and b are args->saved[0] and [1]. */
#include "kernels/elementwise/arithmetic.h"

#include "kernels/elementwise/integers.h"
#include "ops/direct.h"
#include "ops/number.h"
#include "ops/reduce.h"
#include "ops/slope.h"

#include <gradtape/elementwise.h>

/* ---- Sums */

static const binary_op add_op = {
    .op = {.name = "gt_add"},
    .forward = &gt__add_map,
    .integers = &gt__integer_add_map,
};

gt_tensor gt_add(gt_tensor a, gt_tensor b) { return common_binary(&add_op, a, b); }

static const unary_op add_scalar_op = {
    .op = {.name = "gt_add_scalar"},
    .forward = &gt__shift_map,
    .integers = &gt__integer_shift_map,
};

gt_tensor gt_add_scalar(gt_tensor x, double addend) { return unary_with_number(&add_scalar_op, x, addend); }

static void sub_closure(const closure_args *args, gt_tensor *grads) {
    grads[0] = args->grad;
    if (!args->needed[1]) return;
    const node *b = args->inputs[1];
    grads[1] = gt_neg(sum_to(args->ctx, args->grad, b->rank, shape_of(b)));
}

static const binary_op sub_op = {
    .op = {.name = "gt_sub", .closure = sub_closure, .maps = {NULL, &gt__negate_map}},
    .forward = &gt__sub_map,
    .integers = &gt__integer_sub_map,
};

gt_tensor gt_sub(gt_tensor a, gt_tensor b) { return common_binary(&sub_op, a, b); }

/* ---- Products */

static void mul_closure(const closure_args *args, gt_tensor *grads) {
    if (args->needed[0]) grads[0] = gt_mul(args->grad, args->saved[1]);
    if (args->needed[1]) grads[1] = gt_mul(args->grad, args->saved[0]);
}

static bool was_broadcast(const closure_args *args, int i) {
    return product_of(args->inputs[i]->rank, shape_of(args->inputs[i])) != tensor_of(args->grad)->count;
}

/* A broadcast operand's gradient is summed as it is made. The last of the others may take the incoming one's place. */
static void mul_fused(const closure_args *args, gt_tensor *grads) {
    bool whole[2] = {false, false};
    for (int i = 0; i < 2; i++) {
        if (!args->needed[i]) continue;
        const node *input = args->inputs[i];
        whole[i] = !was_broadcast(args, i);
        if (whole[i]) continue;
        grads[i] = gt__sum_of_products(args->ctx, args->grad, args->saved[1 - i], input->rank, shape_of(input));
    }
    if (whole[0] && whole[1]) {
        grads[1] = apply_map(args->ctx, &gt__mul_map, LIST(args->grad, args->saved[0]), NO_PARAMETERS);
    }
    const int last = whole[0] ? 0 : 1;
    if (whole[last]) grads[last] = gt__map_gradient(args, &gt__mul_map, args->saved[1 - last], NO_PARAMETERS);
}

static const binary_op mul_op = {
    .op = {.name = "gt_mul",
           .closure = mul_closure,
           .maps = {&gt__mul_map, &gt__mul_map},
           .fused = mul_fused,
           .reads = {OPERAND_B, OPERAND_A}},
    .forward = &gt__mul_map,
    .integers = &gt__integer_mul_map,
};

gt_tensor gt_mul(gt_tensor a, gt_tensor b) { return common_binary(&mul_op, a, b); }

static void scale_closure(const closure_args *args, gt_tensor *grads) {
    grads[0] = gt_scale(args->grad, parameters_of(args).p);
}

static const unary_op scale_op = {
    .op = {.name = "gt_scale", .closure = scale_closure, .maps = {&gt__scale_map}},
    .forward = &gt__scale_map,
    .integers = &gt__integer_scale_map,
};

gt_tensor gt_scale(gt_tensor x, double factor) { return gt__unary(&scale_op, x, (map_parameters){.p = factor}); }

static const unary_op neg_op = {
    .op = {.name = "gt_neg", .closure = scale_closure, .maps = {&gt__scale_map}},
    .forward = &gt__scale_map,
};

gt_tensor gt_neg(gt_tensor x) { return gt__unary(&neg_op, x, (map_parameters){.p = -1}); }

/* ---- Quotients */

static closure_function divisor_curvature;

static const slope_op divisor_slope = SLOPE_OP("gt_div", &gt__divisor_backward_map, divisor_curvature);

/* -grad * a / b^2 */
static gt_tensor divisor_gradient(gt_context *ctx, gt_tensor grad, gt_tensor a, gt_tensor b) {
    return gt__times_slope(ctx, &divisor_slope, grad, a, b, NO_PARAMETERS);
}

static void divisor_curvature(const closure_args *args, gt_tensor *grads) {
    const gt_tensor a = args->saved[SLOPE_A];
    const gt_tensor b = args->saved[SLOPE_B];
    if (args->needed[SLOPE_A]) grads[SLOPE_A] = divisor_gradient(args->ctx, args->grad, args->saved[SLOPE_GRAD], b);
    if (args->needed[SLOPE_B]) {
        grads[SLOPE_B] = gt_scale(divisor_gradient(args->ctx, both_gradients(args), gt_div(a, b), b), -2);
    }
}

static void div_closure(const closure_args *args, gt_tensor *grads) {
    const gt_tensor a = args->saved[0];
    const gt_tensor b = args->saved[1];
    if (args->needed[0]) grads[0] = gt_div(args->grad, b);
    if (args->needed[1]) grads[1] = divisor_gradient(args->ctx, args->grad, a, b);
}

static const binary_op div_op = {
    .op = {.name = "gt_div",
           .closure = div_closure,
           .maps = {&gt__div_map, &gt__divisor_backward_map},
           .fused = gt__sum_in_slabs,
           .reads = {OPERAND_B, BOTH_OPERANDS}},
    .forward = &gt__div_map,
};

gt_tensor gt_div(gt_tensor a, gt_tensor b) { return gt__binary(&div_op, a, b); }

/* ---- Extremes */

/* An operand gets no gradient where it `loses`, and half in a tie. */
static void share_gradient(const closure_args *args, gt_tensor *grads, gt_tensor (*loses)(gt_tensor, gt_tensor)) {
    const gt_tensor *x = args->saved;
    const gt_tensor zero = gt_scalar_like(args->grad, 0);
    const gt_tensor share = gt_where(gt_eq(x[0], x[1]), gt_scale(args->grad, 0.5), args->grad);
    for (int i = 0; i < 2; i++) {
        if (args->needed[i]) grads[i] = gt_where(loses(x[i], x[1 - i]), zero, share);
    }
}

static void maximum_closure(const closure_args *args, gt_tensor *grads) { share_gradient(args, grads, gt_lt); }

static const binary_op maximum_op = {
    .op = {.name = "gt_maximum",
           .closure = maximum_closure,
           .fused = gt__sum_in_slabs,
           .reads = {BOTH_OPERANDS, BOTH_OPERANDS}},
    .forward = &gt__maximum_map,
    .integers = &gt__integer_maximum_map,
};

gt_tensor gt_maximum(gt_tensor a, gt_tensor b) { return gt__binary(&maximum_op, a, b); }

static void minimum_closure(const closure_args *args, gt_tensor *grads) { share_gradient(args, grads, gt_gt); }

static const binary_op minimum_op = {
    .op = {.name = "gt_minimum",
           .closure = minimum_closure,
           .fused = gt__sum_in_slabs,
           .reads = {BOTH_OPERANDS, BOTH_OPERANDS}},
    .forward = &gt__minimum_map,
    .integers = &gt__integer_minimum_map,
};

gt_tensor gt_minimum(gt_tensor a, gt_tensor b) { return gt__binary(&minimum_op, a, b); }
