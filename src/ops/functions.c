/* Mathematical functions. In each closure and curvature, x is the input and y the result. */
#include "kernels/elementwise/functions.h"

#include "kernels/elementwise/arithmetic.h"
#include "kernels/elementwise/integers.h"
#include "ops/slope.h"

#include <gradtape/elementwise.h>
#include <gradtape/shape.h>

/* ---- Signs and whole numbers */

static void abs_closure(const closure_args *args, gt_tensor *grads) {
    const gt_tensor x = args->saved[0];
    grads[0] = gt_mul(args->grad, gt_sign(gt_detach(x)));
}

static const unary_op abs_op = {
    .op = {.name = "gt_abs", .closure = abs_closure, .maps = {&gt__abs_backward_map}},
    .forward = &gt__abs_map,
    .saves = SAVES_INPUT,
};

gt_tensor gt_abs(gt_tensor x) { return gt__unary(&abs_op, x, NO_PARAMETERS); }

static const unary_op sign_op = {
    .op = {.name = "gt_sign", .closure = gt__flat_closure},
    .forward = &gt__sign_map,
    .integers = &gt__integer_sign_map,
};

gt_tensor gt_sign(gt_tensor x) { return gt__unary(&sign_op, x, NO_PARAMETERS); }

static const unary_op floor_op = {
    .op = {.name = "gt_floor", .closure = gt__flat_closure},
    .forward = &gt__floor_map,
    .integers = &gt__integer_shift_map, /* by 0 */
};

gt_tensor gt_floor(gt_tensor x) { return gt__unary(&floor_op, x, NO_PARAMETERS); }

static const unary_op round_op = {
    .op = {.name = "gt_round", .closure = gt__flat_closure},
    .forward = &gt__round_map,
    .integers = &gt__integer_shift_map, /* by 0 */
};

gt_tensor gt_round(gt_tensor x) { return gt__unary(&round_op, x, NO_PARAMETERS); }

/* ---- Exponentials and logarithms */

static void exp_closure(const closure_args *args, gt_tensor *grads) {
    const gt_tensor y = args->saved[0];
    grads[0] = gt_mul(args->grad, y);
}

static const unary_op exp_op = {
    .op = {.name = "gt_exp", .closure = exp_closure, .maps = {&gt__mul_map}},
    .forward = &gt__exp_map,
    .saves = SAVES_RESULT,
};

gt_tensor gt_exp(gt_tensor x) { return gt__unary(&exp_op, x, NO_PARAMETERS); }

static void expm1_curvature(const closure_args *args, gt_tensor *grads) {
    grads[SLOPE_A] = times_same_slope(args, both_gradients(args));
}

static const curved_op expm1_op =
    CURVED_OP("gt_expm1", &gt__expm1_map, &gt__expm1_backward_map, SAVES_INPUT, expm1_curvature);

gt_tensor gt_expm1(gt_tensor x) { return gt__unary(&expm1_op.unary, x, NO_PARAMETERS); }

static void log_closure(const closure_args *args, gt_tensor *grads) {
    const gt_tensor x = args->saved[0];
    grads[0] = gt_div(args->grad, x);
}

static const unary_op log_op = {
    .op = {.name = "gt_log", .closure = log_closure, .maps = {&gt__div_map}},
    .forward = &gt__log_map,
    .saves = SAVES_INPUT,
};

gt_tensor gt_log(gt_tensor x) { return gt__unary(&log_op, x, NO_PARAMETERS); }

static void log1p_closure(const closure_args *args, gt_tensor *grads) {
    const gt_tensor x = args->saved[0];
    grads[0] = gt_div(args->grad, gt_add_scalar(x, 1));
}

static const unary_op log1p_op = {
    .op = {.name = "gt_log1p", .closure = log1p_closure},
    .forward = &gt__log1p_map,
    .saves = SAVES_INPUT,
};

gt_tensor gt_log1p(gt_tensor x) { return gt__unary(&log1p_op, x, NO_PARAMETERS); }

/* ---- Angles */

static void sin_closure(const closure_args *args, gt_tensor *grads) {
    const gt_tensor x = args->saved[0];
    grads[0] = gt_mul(args->grad, gt_cos(x));
}

static const unary_op sin_op = {
    .op = {.name = "gt_sin", .closure = sin_closure, .maps = {&gt__sin_backward_map}},
    .forward = &gt__sin_map,
    .saves = SAVES_INPUT,
};

gt_tensor gt_sin(gt_tensor x) { return gt__unary(&sin_op, x, NO_PARAMETERS); }

static void cos_closure(const closure_args *args, gt_tensor *grads) {
    const gt_tensor x = args->saved[0];
    grads[0] = gt_mul(args->grad, gt_neg(gt_sin(x)));
}

static const unary_op cos_op = {
    .op = {.name = "gt_cos", .closure = cos_closure, .maps = {&gt__cos_backward_map}},
    .forward = &gt__cos_map,
    .saves = SAVES_INPUT,
};

gt_tensor gt_cos(gt_tensor x) { return gt__unary(&cos_op, x, NO_PARAMETERS); }

static void tan_closure(const closure_args *args, gt_tensor *grads) {
    const gt_tensor y = args->saved[0];
    grads[0] = gt_mul(args->grad, gt_add_scalar(squared(y), 1));
}

static const unary_op tan_op = {
    .op = {.name = "gt_tan", .closure = tan_closure},
    .forward = &gt__tan_map,
    .saves = SAVES_RESULT,
};

gt_tensor gt_tan(gt_tensor x) { return gt__unary(&tan_op, x, NO_PARAMETERS); }

static void one_minus_square_closure(const closure_args *args, gt_tensor *grads) {
    const gt_tensor x = args->saved[0];
    grads[0] = gt_mul(args->grad, gt_scale(x, -2));
}

static const op_definition one_minus_square_op = {.name = "gt_asin", .closure = one_minus_square_closure};

/* 1 / sqrt(1 - x^2). The product (1 - x) (1 + x) does not cancel near 1. Its derivative by the product rule would
 * cancel near 0, so it is recorded as one op. */
static gt_tensor slope_of_asin(gt_context *ctx, gt_tensor x) {
    const gt_tensor plain = gt_detach(x);
    const gt_tensor product = gt_mul(one_minus(plain), gt_add_scalar(plain, 1));
    return gt_rsqrt(gt__record(ctx, product, &(op_record){.op = &one_minus_square_op, INPUTS(x), SAVED(x)}));
}

static void asin_closure(const closure_args *args, gt_tensor *grads) {
    const gt_tensor x = args->saved[0];
    grads[0] = gt_mul(args->grad, slope_of_asin(args->ctx, x));
}

static const unary_op asin_op = {
    .op = {.name = "gt_asin", .closure = asin_closure},
    .forward = &gt__asin_map,
    .saves = SAVES_INPUT,
};

gt_tensor gt_asin(gt_tensor x) { return gt__unary(&asin_op, x, NO_PARAMETERS); }

static void acos_closure(const closure_args *args, gt_tensor *grads) {
    const gt_tensor x = args->saved[0];
    grads[0] = gt_mul(args->grad, gt_neg(slope_of_asin(args->ctx, x)));
}

static const unary_op acos_op = {
    .op = {.name = "gt_acos", .closure = acos_closure},
    .forward = &gt__acos_map,
    .saves = SAVES_INPUT,
};

gt_tensor gt_acos(gt_tensor x) { return gt__unary(&acos_op, x, NO_PARAMETERS); }

/* -2x / (1 + x^2)^2 */
static void atan_curvature(const closure_args *args, gt_tensor *grads) {
    const gt_tensor x = args->saved[SLOPE_A];
    grads[SLOPE_A] = gt_mul(times_same_slope(args, both_gradients(args)), gt_scale(times_same_slope(args, x), -2));
}

static const curved_op atan_op =
    CURVED_OP("gt_atan", &gt__atan_map, &gt__atan_backward_map, SAVES_INPUT, atan_curvature);

gt_tensor gt_atan(gt_tensor x) { return gt__unary(&atan_op.unary, x, NO_PARAMETERS); }

static closure_function atan2_curvature;

static const slope_op atan2_slope = SLOPE_OP("gt_atan2", &gt__atan2_backward_map, atan2_curvature);

/* sign * grad * b / (a^2 + b^2), and 0 at the origin. */
static gt_tensor angle_gradient(gt_context *ctx, double sign, gt_tensor grad, gt_tensor a, gt_tensor b) {
    return gt__times_slope(ctx, &atan2_slope, grad, a, b, (map_parameters){.p = sign});
}

/* With (u, v) = (a, b) / (a^2 + b^2), the slope v has the derivatives -2uv and u^2 - v^2. */
static void atan2_curvature(const closure_args *args, gt_tensor *grads) {
    gt_context *ctx = args->ctx;
    const gt_tensor a = args->saved[SLOPE_A];
    const gt_tensor b = args->saved[SLOPE_B];
    const gt_tensor grad = both_gradients(args);
    const gt_tensor one = gt_scalar_like(a, 1);
    const gt_tensor u = angle_gradient(ctx, 1, one, b, a);
    const gt_tensor times_v = times_same_slope(args, grad);
    if (args->needed[SLOPE_A]) grads[SLOPE_A] = gt_scale(gt_mul(times_v, u), -2);
    if (args->needed[SLOPE_B]) {
        const gt_tensor times_u = angle_gradient(ctx, parameters_of(args).p, grad, b, a);
        grads[SLOPE_B] = gt_mul(gt_sub(times_u, times_v), gt_add(u, angle_gradient(ctx, 1, one, a, b)));
    }
}

static void atan2_closure(const closure_args *args, gt_tensor *grads) {
    const gt_tensor y = args->saved[0];
    const gt_tensor x = args->saved[1];
    if (args->needed[0]) grads[0] = angle_gradient(args->ctx, 1, args->grad, y, x);
    if (args->needed[1]) grads[1] = angle_gradient(args->ctx, -1, args->grad, x, y);
}

static const binary_op atan2_op = {
    .op = {.name = "gt_atan2",
           .closure = atan2_closure,
           .fused = gt__sum_in_slabs,
           .reads = {BOTH_OPERANDS, BOTH_OPERANDS}},
    .forward = &gt__atan2_map,
};

gt_tensor gt_atan2(gt_tensor y, gt_tensor x) { return gt__binary(&atan2_op, y, x); }

/* ---- Special functions */

static void erf_curvature(const closure_args *args, gt_tensor *grads) {
    const gt_tensor x = args->saved[SLOPE_A];
    grads[SLOPE_A] = gt_scale(gt_mul(times_same_slope(args, both_gradients(args)), x), -2);
}

static const curved_op erf_op = CURVED_OP("gt_erf", &gt__erf_map, &gt__erf_backward_map, SAVES_INPUT, erf_curvature);

gt_tensor gt_erf(gt_tensor x) { return gt__unary(&erf_op.unary, x, NO_PARAMETERS); }

static gt_tensor in_dtype(gt_tensor x, gt_dtype dtype) { return gt_dtype_of(x) == dtype ? x : gt_cast(x, dtype); }

/* The parameter of these ops is the order: how often digamma has been differentiated, and -1 for lgamma.
 * Near a pole, gradients that are small enough for the curvature have a product that is too small for F32. */
static void polygamma_curvature(const closure_args *args, gt_tensor *grads) {
    const gt_tensor x = args->saved[SLOPE_A];
    const gt_tensor grad = gt_mul(in_dtype(args->grad, WIDEST_REAL), in_dtype(args->saved[SLOPE_GRAD], WIDEST_REAL));
    const map_parameters next_order = {.p = parameters_of(args).p + 1};
    const slope_op *op = (const slope_op *)args->op;
    const gt_tensor wide = gt__times_slope(args->ctx, op, grad, in_dtype(x, WIDEST_REAL), GT_NONE, next_order);
    grads[SLOPE_A] = in_dtype(wide, gt_dtype_of(x));
}

static const curved_op lgamma_op =
    CURVED_OP("gt_lgamma", &gt__lgamma_map, &gt__polygamma_backward_map, SAVES_INPUT, polygamma_curvature);

gt_tensor gt_lgamma(gt_tensor x) { return gt__unary(&lgamma_op.unary, x, (map_parameters){.p = -1}); }

static const curved_op digamma_op =
    CURVED_OP("gt_digamma", &gt__polygamma_map, &gt__polygamma_backward_map, SAVES_INPUT, polygamma_curvature);

gt_tensor gt_digamma(gt_tensor x) { return gt__unary(&digamma_op.unary, x, (map_parameters){.p = 0}); }
