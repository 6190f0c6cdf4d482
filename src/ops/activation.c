/* Activations. In each closure, x is the input and y the result. */
#include "kernels/elementwise/activation.h"

#include "kernels/constants.h"
#include "ops/map.h"

#include <gradtape/elementwise.h>
#include <math.h>

static gt_tensor is_above(gt_tensor x, double bound) { return gt_gt(x, gt_scalar_like(x, bound)); }
static gt_tensor is_below(gt_tensor x, double bound) { return gt_lt(x, gt_scalar_like(x, bound)); }
static gt_tensor is_at_most(gt_tensor x, double bound) { return gt_le(x, gt_scalar_like(x, bound)); }
static gt_tensor is_at_least(gt_tensor x, double bound) { return gt_ge(x, gt_scalar_like(x, bound)); }

/* ---- Piecewise linear and quadratic */

static void clamp_closure(const closure_args *args, gt_tensor *grads) {
    const gt_tensor x = args->saved[0];
    const map_parameters bounds = parameters_of(args);
    grads[0] = only_where(gt_mul(is_at_least(x, bounds.p), is_at_most(x, bounds.q)), args->grad);
}

static const unary_op clamp_op = {
    .op = {.name = "gt_clamp", .closure = clamp_closure, .fused = gt__run_backward_map},
    .forward = &gt__clamp_map,
    .backward = &gt__clamp_backward_map,
    .saves = SAVES_INPUT,
};

gt_tensor gt_clamp(gt_tensor x, double low, double high) {
    return gt__unary(&clamp_op, x, (map_parameters){.p = low, .q = high});
}

static void relu_closure(const closure_args *args, gt_tensor *grads) {
    const gt_tensor y = args->saved[0];
    grads[0] = gt_masked_fill(args->grad, is_at_most(y, 0), 0);
}

static const unary_op relu_op = {
    .op = {.name = "gt_relu", .closure = relu_closure, .fused = gt__run_backward_map},
    .forward = &gt__relu_map,
    .backward = &gt__relu_backward_map,
    .saves = SAVES_RESULT,
};

gt_tensor gt_relu(gt_tensor x) { return gt__unary(&relu_op, x, NO_PARAMETERS); }

static void relu6_closure(const closure_args *args, gt_tensor *grads) {
    const gt_tensor y = args->saved[0];
    const map_parameters bounds = parameters_of(args);
    grads[0] = only_where(gt_mul(is_above(y, bounds.p), is_below(y, bounds.q)), args->grad);
}

static const unary_op relu6_op = {
    .op = {.name = "gt_relu6", .closure = relu6_closure, .fused = gt__run_backward_map},
    .forward = &gt__clamp_map,
    .backward = &gt__relu6_backward_map,
    .saves = SAVES_RESULT,
};

gt_tensor gt_relu6(gt_tensor x) { return gt__unary(&relu6_op, x, (map_parameters){.p = 0, .q = 6}); }

static void leaky_relu_closure(const closure_args *args, gt_tensor *grads) {
    const gt_tensor x = args->saved[0];
    grads[0] = gt_where(is_above(x, 0), args->grad, gt_scale(args->grad, parameters_of(args).p));
}

static const unary_op leaky_relu_op = {
    .op = {.name = "gt_leaky_relu", .closure = leaky_relu_closure, .fused = gt__run_backward_map},
    .forward = &gt__leaky_relu_map,
    .backward = &gt__leaky_relu_backward_map,
    .saves = SAVES_INPUT,
};

gt_tensor gt_leaky_relu(gt_tensor x, double slope) {
    return gt__unary(&leaky_relu_op, x, (map_parameters){.p = slope});
}

static void hardsigmoid_closure(const closure_args *args, gt_tensor *grads) {
    const gt_tensor x = args->saved[0];
    grads[0] = only_where(is_below(gt_abs(x), HARD_EDGE), gt_scale(args->grad, 0.5 / HARD_EDGE));
}

static const unary_op hardsigmoid_op = {
    .op = {.name = "gt_hardsigmoid", .closure = hardsigmoid_closure, .fused = gt__run_backward_map},
    .forward = &gt__hardsigmoid_map,
    .backward = &gt__hardsigmoid_backward_map,
    .saves = SAVES_INPUT,
};

gt_tensor gt_hardsigmoid(gt_tensor x) { return gt__unary(&hardsigmoid_op, x, NO_PARAMETERS); }

static void hardswish_closure(const closure_args *args, gt_tensor *grads) {
    const gt_tensor x = args->saved[0];
    const gt_tensor slope =
        gt_scale(gt_add_scalar(gt_clamp(x, -HARD_EDGE, HARD_EDGE), 0.5 * HARD_EDGE), 1.0 / HARD_EDGE);
    const gt_tensor unless_flat = gt_where(is_below(x, HARD_EDGE), gt_mul(args->grad, slope), args->grad);
    grads[0] = gt_masked_fill(unless_flat, is_at_most(x, -HARD_EDGE), 0);
}

static const unary_op hardswish_op = {
    .op = {.name = "gt_hardswish", .closure = hardswish_closure, .fused = gt__run_backward_map},
    .forward = &gt__hardswish_map,
    .backward = &gt__hardswish_backward_map,
    .saves = SAVES_INPUT,
};

gt_tensor gt_hardswish(gt_tensor x) { return gt__unary(&hardswish_op, x, NO_PARAMETERS); }

/* ---- Built on exp */

/* The gradients of tanh and sigmoid are ops of their own, as differential equations are solved through two and three
 * orders of them. Each is g times a quadratic in y, so the higher orders need only products of three. */

static gt_tensor product_of_three(gt_context *ctx, gt_tensor a, gt_tensor b, gt_tensor c, double factor);

static void product_of_three_closure(const closure_args *args, gt_tensor *grads) {
    const gt_tensor *x = args->saved;
    for (int i = 0; i < 3; i++) {
        if (!args->needed[i]) continue;
        grads[i] = product_of_three(args->ctx, args->grad, x[(i + 1) % 3], x[(i + 2) % 3], parameters_of(args).p);
    }
}

static const op_definition product_of_three_op = {.name = "gt_mul", .closure = product_of_three_closure};

static gt_tensor product_of_three(gt_context *ctx, gt_tensor a, gt_tensor b, gt_tensor c, double factor) {
    const map_parameters parameters = {.p = factor};
    const gt_tensor product = apply_map(ctx, &gt__product_of_three_map, LIST(a, b, c), parameters);
    return gt__record(ctx, product,
                      &(op_record){.op = &product_of_three_op, INPUTS(a, b, c), SAVED(a, b, c), STATE(parameters)});
}

/* g * q(y), where the slope of q is -2 (y - peak). */
typedef struct {
    binary_op base;
    double peak;
} quadratic_gradient_op;

static gt_tensor gradient_through_y(const closure_args *args) {
    const double peak = ((const quadratic_gradient_op *)args->op)->peak;
    const gt_tensor y = args->saved[1];
    return product_of_three(args->ctx, args->grad, args->saved[0], peak == 0 ? y : gt_add_scalar(y, -peak), -2);
}

static void quadratic_gradient_closure(const closure_args *args, gt_tensor *grads) {
    if (args->needed[1]) grads[1] = gradient_through_y(args);
    if (args->needed[0]) grads[0] = gt__binary((const binary_op *)args->op, args->grad, args->saved[1]);
}

static void quadratic_gradient_fused(const closure_args *args, gt_tensor *grads) {
    const map *forward = ((const binary_op *)args->op)->forward;
    if (args->needed[1]) grads[1] = gradient_through_y(args);
    if (args->needed[0]) grads[0] = gt__map_gradient(args, forward, args->saved[1], NO_PARAMETERS);
}

static const quadratic_gradient_op tanh_gradient_op = {
    .base = {.op = {.name = "gt_tanh", .closure = quadratic_gradient_closure, .fused = quadratic_gradient_fused},
             .forward = &gt__tanh_backward_map,
             .reads_for_a = OPERAND_B,
             .reads_for_b = BOTH_OPERANDS},
};

static void tanh_closure(const closure_args *args, gt_tensor *grads) {
    grads[0] = gt__binary(&tanh_gradient_op.base, args->grad, args->saved[0]);
}

static const unary_op tanh_op = {
    .op = {.name = "gt_tanh", .closure = tanh_closure, .fused = gt__run_backward_map},
    .forward = &gt__tanh_map,
    .backward = &gt__tanh_backward_map,
    .saves = SAVES_RESULT,
};

gt_tensor gt_tanh(gt_tensor x) { return gt__unary(&tanh_op, x, NO_PARAMETERS); }

static const quadratic_gradient_op sigmoid_gradient_op = {
    .base = {.op = {.name = "gt_sigmoid", .closure = quadratic_gradient_closure, .fused = quadratic_gradient_fused},
             .forward = &gt__sigmoid_backward_map,
             .reads_for_a = OPERAND_B,
             .reads_for_b = BOTH_OPERANDS},
    .peak = 0.5,
};

static void sigmoid_closure(const closure_args *args, gt_tensor *grads) {
    grads[0] = gt__binary(&sigmoid_gradient_op.base, args->grad, args->saved[0]);
}

static const unary_op sigmoid_op = {
    .op = {.name = "gt_sigmoid", .closure = sigmoid_closure, .fused = gt__run_backward_map},
    .forward = &gt__sigmoid_map,
    .backward = &gt__sigmoid_backward_map,
    .saves = SAVES_RESULT,
};

gt_tensor gt_sigmoid(gt_tensor x) { return gt__unary(&sigmoid_op, x, NO_PARAMETERS); }

static void elu_closure(const closure_args *args, gt_tensor *grads) {
    const gt_tensor x = args->saved[0];
    /* Masked, or the next order would meet 0 * inf on the linear side. */
    const gt_tensor slope = gt_scale(gt_exp(only_where(is_below(x, 0), x)), parameters_of(args).p);
    grads[0] = gt_where(is_at_most(x, 0), gt_mul(args->grad, slope), args->grad);
}

static const unary_op elu_op = {
    .op = {.name = "gt_elu", .closure = elu_closure, .fused = gt__run_backward_map},
    .forward = &gt__elu_map,
    .backward = &gt__elu_backward_map,
    .saves = SAVES_INPUT,
};

gt_tensor gt_elu(gt_tensor x, double alpha) { return gt__unary(&elu_op, x, (map_parameters){.p = alpha}); }

enum { SOFTPLUS_THRESHOLD = 20 }; /* PyTorch's */

static void softplus_closure(const closure_args *args, gt_tensor *grads) {
    const gt_tensor x = args->saved[0];
    grads[0] = gt_where(is_above(x, parameters_of(args).p), args->grad, gt_mul(args->grad, gt_sigmoid(x)));
}

static const unary_op softplus_op = {
    .op = {.name = "gt_softplus", .closure = softplus_closure, .fused = gt__run_backward_map},
    .forward = &gt__softplus_map,
    .backward = &gt__softplus_backward_map,
    .saves = SAVES_INPUT,
};

gt_tensor gt_softplus(gt_tensor x) { return gt__unary(&softplus_op, x, (map_parameters){.p = SOFTPLUS_THRESHOLD}); }

static void silu_closure(const closure_args *args, gt_tensor *grads) {
    const gt_tensor x = args->saved[0];
    /* sigmoid(-x) is 1 - sigmoid(x), without the cancellation that the next order would magnify. */
    grads[0] = gt_mul(args->grad, gt_add(gt_sigmoid(x), gt_mul(gt_silu(x), gt_sigmoid(gt_neg(x)))));
}

static const unary_op silu_op = {
    .op = {.name = "gt_silu", .closure = silu_closure, .fused = gt__run_backward_map},
    .forward = &gt__silu_map,
    .backward = &gt__silu_backward_map,
    .saves = SAVES_INPUT,
};

gt_tensor gt_silu(gt_tensor x) { return gt__unary(&silu_op, x, NO_PARAMETERS); }

/* ---- GELU */

static gt_tensor normal_density(gt_tensor x) { return gt_scale(gt_exp(gt_scale(squared(x), -0.5)), NORMAL_PEAK); }

static void normal_cdf_closure(const closure_args *args, gt_tensor *grads) {
    grads[0] = gt_mul(args->grad, normal_density(args->saved[0]));
}

/* (1 + erf(x / sqrt(2))) / 2, without its cancellation below 0. */
static const unary_op normal_cdf_op = {
    .op = {.name = "gt_gelu", .closure = normal_cdf_closure},
    .forward = &gt__normal_cdf_map,
    .saves = SAVES_INPUT,
};

static void gelu_closure(const closure_args *args, gt_tensor *grads) {
    const gt_tensor x = args->saved[0];
    const gt_tensor cdf = gt__unary(&normal_cdf_op, x, NO_PARAMETERS);
    grads[0] = gt_mul(args->grad, gt_add(cdf, gt_mul(x, normal_density(x))));
}

static const unary_op gelu_op = {
    .op = {.name = "gt_gelu", .closure = gelu_closure, .fused = gt__run_backward_map},
    .forward = &gt__gelu_map,
    .backward = &gt__gelu_backward_map,
    .saves = SAVES_INPUT,
};

gt_tensor gt_gelu(gt_tensor x) { return gt__unary(&gelu_op, x, NO_PARAMETERS); }

static void gelu_tanh_closure(const closure_args *args, gt_tensor *grads) {
    const gt_tensor x = gt_clamp(args->saved[0], -GELU_FLAT, GELU_FLAT);
    const gt_tensor cubic = gt_scale(squared(x), GELU_TANH_CUBIC);
    const gt_tensor u = gt_mul(x, gt_add_scalar(cubic, GELU_TANH_LINEAR));
    const gt_tensor rest = gt_sigmoid(gt_neg(u)); /* 1 - sigmoid(u) would cancel, as for SiLU */
    const gt_tensor slope = gt_add_scalar(gt_scale(cubic, 3), GELU_TANH_LINEAR);
    grads[0] = gt_mul(args->grad, gt_add(gt_sigmoid(u), gt_mul(gt_mul(gt_gelu_tanh(x), rest), slope)));
}

static const unary_op gelu_tanh_op = {
    .op = {.name = "gt_gelu_tanh", .closure = gelu_tanh_closure, .fused = gt__run_backward_map},
    .forward = &gt__gelu_tanh_map,
    .backward = &gt__gelu_tanh_backward_map,
    .saves = SAVES_INPUT,
};

gt_tensor gt_gelu_tanh(gt_tensor x) { return gt__unary(&gelu_tanh_op, x, NO_PARAMETERS); }
