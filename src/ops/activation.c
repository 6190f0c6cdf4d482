/* Activations. In each closure, x is the input and y the result. */
#include "ops/activation.h"

#include "kernels/activation.h"
#include "kernels/constants.h"
#include "ops/map.h"

#include <math.h>

static void clamp_closure(const closure_args *args, gt_tensor *grads) {
    const gt_tensor x = args->saved[0];
    const map_parameters bounds = parameters_of(args);
    const gt_tensor inside = gt_mul(gt_ge(x, gt_scalar_like(x, bounds.p)), gt_le(x, gt_scalar_like(x, bounds.q)));
    grads[0] = only_where(inside, args->grad);
}

static const unary_op clamp_op = {
    .op = {.name = "gt_clamp", .closure = clamp_closure},
    .forward = &gt__clamp_map,
    .saves = SAVES_INPUT,
};

gt_tensor gt_clamp(gt_tensor x, double low, double high) {
    return gt__unary(&clamp_op, x, (map_parameters){.p = low, .q = high});
}

static void relu_closure(const closure_args *args, gt_tensor *grads) {
    const gt_tensor y = args->saved[0];
    const gt_tensor zero = gt_scalar_like(y, 0);
    grads[0] = gt_where(gt_le(y, zero), zero, args->grad);
}

static const unary_op relu_op = {
    .op = {.name = "gt_relu", .closure = relu_closure, .fused = gt__run_backward_map},
    .forward = &gt__relu_map,
    .backward = &gt__relu_backward_map,
    .saves = SAVES_RESULT,
};

gt_tensor gt_relu(gt_tensor x) { return gt__unary(&relu_op, x, NO_PARAMETERS); }

static void leaky_relu_closure(const closure_args *args, gt_tensor *grads) {
    const gt_tensor x = args->saved[0];
    grads[0] = gt_where(gt_gt(x, gt_scalar_like(x, 0)), args->grad, gt_scale(args->grad, parameters_of(args).p));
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

static void tanh_closure(const closure_args *args, gt_tensor *grads) {
    const gt_tensor y = args->saved[0];
    grads[0] = gt_mul(args->grad, one_minus(squared(y)));
}

static const unary_op tanh_op = {
    .op = {.name = "gt_tanh", .closure = tanh_closure, .fused = gt__run_backward_map},
    .forward = &gt__tanh_map,
    .backward = &gt__tanh_backward_map,
    .saves = SAVES_RESULT,
};

gt_tensor gt_tanh(gt_tensor x) { return gt__unary(&tanh_op, x, NO_PARAMETERS); }

static void sigmoid_closure(const closure_args *args, gt_tensor *grads) {
    const gt_tensor y = args->saved[0];
    grads[0] = gt_mul(gt_mul(args->grad, one_minus(y)), y);
}

static const unary_op sigmoid_op = {
    .op = {.name = "gt_sigmoid", .closure = sigmoid_closure, .fused = gt__run_backward_map},
    .forward = &gt__sigmoid_map,
    .backward = &gt__sigmoid_backward_map,
    .saves = SAVES_RESULT,
};

gt_tensor gt_sigmoid(gt_tensor x) { return gt__unary(&sigmoid_op, x, NO_PARAMETERS); }

enum { SOFTPLUS_THRESHOLD = 20 }; /* PyTorch's */

static void softplus_closure(const closure_args *args, gt_tensor *grads) {
    const gt_tensor x = args->saved[0];
    const gt_tensor is_linear = gt_gt(x, gt_scalar_like(x, parameters_of(args).p));
    grads[0] = gt_where(is_linear, args->grad, gt_mul(args->grad, gt_sigmoid(x)));
}

static const unary_op softplus_op = {
    .op = {.name = "gt_softplus", .closure = softplus_closure},
    .forward = &gt__softplus_map,
    .saves = SAVES_INPUT,
};

gt_tensor gt_softplus(gt_tensor x) { return gt__unary(&softplus_op, x, (map_parameters){.p = SOFTPLUS_THRESHOLD}); }

gt_tensor gt__exact_softplus(gt_tensor x) { return gt__unary(&softplus_op, x, (map_parameters){.p = INFINITY}); }

static void silu_closure(const closure_args *args, gt_tensor *grads) {
    const gt_tensor x = args->saved[0];
    const gt_tensor s = gt_sigmoid(x);
    grads[0] = gt_mul(gt_mul(args->grad, s), gt_add_scalar(gt_mul(x, one_minus(s)), 1));
}

static const unary_op silu_op = {
    .op = {.name = "gt_silu", .closure = silu_closure, .fused = gt__run_backward_map},
    .forward = &gt__silu_map,
    .backward = &gt__silu_backward_map,
    .saves = SAVES_INPUT,
};

gt_tensor gt_silu(gt_tensor x) { return gt__unary(&silu_op, x, NO_PARAMETERS); }

static void gelu_closure(const closure_args *args, gt_tensor *grads) {
    const gt_tensor x = args->saved[0];
    const gt_tensor cdf = gt_scale(gt_add_scalar(gt_erf(gt_scale(x, SQRT_HALF)), 1), 0.5);
    const gt_tensor density = gt_scale(gt_exp(gt_scale(squared(x), -0.5)), NORMAL_PEAK);
    grads[0] = gt_mul(args->grad, gt_add(cdf, gt_mul(x, density)));
}

static const unary_op gelu_op = {
    .op = {.name = "gt_gelu", .closure = gelu_closure, .fused = gt__run_backward_map},
    .forward = &gt__gelu_map,
    .backward = &gt__gelu_backward_map,
    .saves = SAVES_INPUT,
};

gt_tensor gt_gelu(gt_tensor x) { return gt__unary(&gelu_op, x, NO_PARAMETERS); }

static void gelu_tanh_closure(const closure_args *args, gt_tensor *grads) {
    const gt_tensor x = gt_clamp(args->saved[0], -30, 30);
    const gt_tensor cubic = gt_scale(squared(x), GELU_TANH_CUBIC);
    const gt_tensor u = gt_mul(x, gt_add_scalar(cubic, GELU_TANH_LINEAR));
    const gt_tensor s = gt_sigmoid(u);
    const gt_tensor rest = gt_sigmoid(gt_neg(u)); /* 1 - s would cancel, and the next order magnifies that error */
    const gt_tensor slope = gt_add_scalar(gt_scale(cubic, 3), GELU_TANH_LINEAR);
    grads[0] = gt_mul(args->grad, gt_add(s, gt_mul(gt_mul(gt_mul(x, s), rest), slope)));
}

static const unary_op gelu_tanh_op = {
    .op = {.name = "gt_gelu_tanh", .closure = gelu_tanh_closure, .fused = gt__run_backward_map},
    .forward = &gt__gelu_tanh_map,
    .backward = &gt__gelu_tanh_backward_map,
    .saves = SAVES_INPUT,
};

gt_tensor gt_gelu_tanh(gt_tensor x) { return gt__unary(&gelu_tanh_op, x, NO_PARAMETERS); }
