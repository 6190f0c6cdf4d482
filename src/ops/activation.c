/* Activations. In each closure and curvature, x is the input and y the result. */
#include "kernels/elementwise/activation.h"

#include "kernels/constants.h"
#include "ops/number.h"
#include "ops/slope.h"

#include <gradtape/elementwise.h>
#include <math.h>

static gt_tensor is_above(gt_tensor x, double bound) { return gt_gt(x, bound_like(x, bound)); }
static gt_tensor is_below(gt_tensor x, double bound) { return gt_lt(x, bound_like(x, bound)); }
static gt_tensor is_at_most(gt_tensor x, double bound) { return gt_le(x, bound_like(x, bound)); }

/* ---- Piecewise linear and quadratic */

/* The gradient is linear in the incoming one, by the same map of the same saved value. So it is recorded as this op. */
static void piecewise_linear_closure(const closure_args *args, gt_tensor *grads) {
    const map_parameters parameters = parameters_of(args);
    const gt_tensor saved = args->saved[0];
    const gt_tensor grad = apply_map(args->ctx, args->op->maps[0], LIST(args->grad, saved), parameters);
    const op_record record = {.op = args->op, INPUTS(args->grad), SAVED(saved), STATE(parameters)};
    grads[0] = gt__record(args->ctx, grad, &record);
}

static const unary_op clamp_op = {
    .op = {.name = "gt_clamp", .closure = piecewise_linear_closure, .maps = {&gt__clamp_backward_map}},
    .forward = &gt__clamp_map,
    .saves = SAVES_INPUT,
};

gt_tensor gt_clamp(gt_tensor x, double low, double high) {
    return gt__unary(&clamp_op, x, (map_parameters){.p = low, .q = high});
}

static const unary_op relu_op = {
    .op = {.name = "gt_relu", .closure = piecewise_linear_closure, .maps = {&gt__relu_backward_map}},
    .forward = &gt__relu_map,
    .saves = SAVES_RESULT,
};

gt_tensor gt_relu(gt_tensor x) { return gt__unary(&relu_op, x, NO_PARAMETERS); }

static const unary_op relu6_op = {
    .op = {.name = "gt_relu6", .closure = piecewise_linear_closure, .maps = {&gt__relu6_backward_map}},
    .forward = &gt__clamp_map,
    .saves = SAVES_RESULT,
};

gt_tensor gt_relu6(gt_tensor x) { return gt__unary(&relu6_op, x, (map_parameters){.p = 0, .q = 6}); }

static const unary_op leaky_relu_op = {
    .op = {.name = "gt_leaky_relu", .closure = piecewise_linear_closure, .maps = {&gt__leaky_relu_backward_map}},
    .forward = &gt__leaky_relu_map,
    .saves = SAVES_INPUT,
};

gt_tensor gt_leaky_relu(gt_tensor x, double slope) { return unary_with_number(&leaky_relu_op, x, slope); }

static const unary_op hardsigmoid_op = {
    .op = {.name = "gt_hardsigmoid", .closure = piecewise_linear_closure, .maps = {&gt__hardsigmoid_backward_map}},
    .forward = &gt__hardsigmoid_map,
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
    .op = {.name = "gt_hardswish", .closure = hardswish_closure, .maps = {&gt__hardswish_backward_map}},
    .forward = &gt__hardswish_map,
    .saves = SAVES_INPUT,
};

gt_tensor gt_hardswish(gt_tensor x) { return gt__unary(&hardswish_op, x, NO_PARAMETERS); }

/* ---- Built on exp */

/* Differential equations are solved through two and three orders of tanh and sigmoid. The slope of each is a quadratic
 * in y, so the higher orders need only products of three. */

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

/* The slope is 1 - y^2. */
static void tanh_curvature(const closure_args *args, gt_tensor *grads) {
    const gt_tensor y = args->saved[SLOPE_A];
    grads[SLOPE_A] = product_of_three(args->ctx, args->grad, args->saved[SLOPE_GRAD], y, -2);
}

static const curved_op tanh_op =
    CURVED_OP("gt_tanh", &gt__tanh_map, &gt__tanh_backward_map, SAVES_RESULT, tanh_curvature);

gt_tensor gt_tanh(gt_tensor x) { return gt__unary(&tanh_op.unary, x, NO_PARAMETERS); }

/* The slope is y - y^2. */
static void sigmoid_curvature(const closure_args *args, gt_tensor *grads) {
    const gt_tensor y = args->saved[SLOPE_A];
    grads[SLOPE_A] = product_of_three(args->ctx, args->grad, args->saved[SLOPE_GRAD], gt_add_scalar(y, -0.5), -2);
}

static const curved_op sigmoid_op =
    CURVED_OP("gt_sigmoid", &gt__sigmoid_map, &gt__sigmoid_backward_map, SAVES_RESULT, sigmoid_curvature);

gt_tensor gt_sigmoid(gt_tensor x) { return gt__unary(&sigmoid_op.unary, x, NO_PARAMETERS); }

static void elu_curvature(const closure_args *args, gt_tensor *grads) {
    const gt_tensor x = args->saved[SLOPE_A];
    grads[SLOPE_A] = only_where(is_below(x, 0), times_same_slope(args, both_gradients(args)));
}

static const curved_op elu_op = CURVED_OP("gt_elu", &gt__elu_map, &gt__elu_backward_map, SAVES_INPUT, elu_curvature);

gt_tensor gt_elu(gt_tensor x, double alpha) { return unary_with_number(&elu_op.unary, x, alpha); }

enum { SOFTPLUS_THRESHOLD = 20 }; /* PyTorch's */

/* sigmoid(x) * sigmoid(-x). Here and below, 1 - sigmoid(x) would cancel. */
static void softplus_curvature(const closure_args *args, gt_tensor *grads) {
    const gt_tensor x = args->saved[SLOPE_A];
    const gt_tensor curved = gt_mul(times_same_slope(args, both_gradients(args)), gt_sigmoid(gt_neg(x)));
    grads[SLOPE_A] = gt_masked_fill(curved, is_above(x, parameters_of(args).p), 0);
}

static const curved_op softplus_op =
    CURVED_OP("gt_softplus", &gt__softplus_map, &gt__softplus_backward_map, SAVES_INPUT, softplus_curvature);

gt_tensor gt_softplus(gt_tensor x) {
    return gt__unary(&softplus_op.unary, x, (map_parameters){.p = SOFTPLUS_THRESHOLD});
}

/* The second derivative of x * sigmoid(u) is s * (1 - s) * (bend + stretch * (1 - 2s)), where s is that sigmoid,
 * bend = 2u' + x u'', and stretch = x u'^2. */
static gt_tensor gated_curvature(const closure_args *args, gt_tensor u, gt_tensor bend, gt_tensor stretch) {
    const gt_tensor s = gt_sigmoid(u);
    const gt_tensor rest = gt_sigmoid(gt_neg(u));
    const gt_tensor curvature = product_of_three(args->ctx, gt_add(bend, gt_mul(stretch, gt_sub(rest, s))), s, rest, 1);
    return product_of_three(args->ctx, curvature, args->grad, args->saved[SLOPE_GRAD], 1);
}

static void silu_curvature(const closure_args *args, gt_tensor *grads) {
    const gt_tensor x = args->saved[SLOPE_A];
    grads[SLOPE_A] = gated_curvature(args, x, gt_scalar_like(x, 2), x);
}

static const curved_op silu_op =
    CURVED_OP("gt_silu", &gt__silu_map, &gt__silu_backward_map, SAVES_INPUT, silu_curvature);

gt_tensor gt_silu(gt_tensor x) { return gt__unary(&silu_op.unary, x, NO_PARAMETERS); }

/* ---- GELU */

/* (2 - x^2) times the normal density */
static void gelu_curvature(const closure_args *args, gt_tensor *grads) {
    const gt_tensor square = squared(gt_clamp(args->saved[SLOPE_A], -GELU_FLAT, GELU_FLAT));
    const gt_tensor bell = gt_exp(gt_scale(square, -0.5));
    grads[SLOPE_A] = product_of_three(args->ctx, bell, gt_add_scalar(square, -2), both_gradients(args), -NORMAL_PEAK);
}

static const curved_op gelu_op =
    CURVED_OP("gt_gelu", &gt__gelu_map, &gt__gelu_backward_map, SAVES_INPUT, gelu_curvature);

gt_tensor gt_gelu(gt_tensor x) { return gt__unary(&gelu_op.unary, x, NO_PARAMETERS); }

static void gelu_tanh_curvature(const closure_args *args, gt_tensor *grads) {
    const gt_tensor x = gt_clamp(args->saved[SLOPE_A], -GELU_FLAT, GELU_FLAT);
    const gt_tensor cubic = gt_scale(squared(x), GELU_TANH_CUBIC);
    const gt_tensor u = gt_mul(x, gt_add_scalar(cubic, GELU_TANH_LINEAR));
    const gt_tensor slope_of_u = gt_add_scalar(gt_scale(cubic, 3), GELU_TANH_LINEAR);
    const gt_tensor bend = gt_add_scalar(gt_scale(cubic, 12), 2 * GELU_TANH_LINEAR);
    grads[SLOPE_A] = gated_curvature(args, u, bend, gt_mul(x, squared(slope_of_u)));
}

static const curved_op gelu_tanh_op =
    CURVED_OP("gt_gelu_tanh", &gt__gelu_tanh_map, &gt__gelu_tanh_backward_map, SAVES_INPUT, gelu_tanh_curvature);

gt_tensor gt_gelu_tanh(gt_tensor x) { return gt__unary(&gelu_tanh_op.unary, x, NO_PARAMETERS); }
