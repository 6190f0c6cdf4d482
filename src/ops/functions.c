/* Mathematical functions. In each closure, x is the input and y the result. */
#include "kernels/elementwise/functions.h"

#include "kernels/constants.h"
#include "kernels/elementwise/arithmetic.h"
#include "kernels/elementwise/integers.h"
#include "ops/map.h"

#include <gradtape/elementwise.h>
#include <gradtape/shape.h>
#include <math.h>

/* ---- Signs and whole numbers */

static void abs_closure(const closure_args *args, gt_tensor *grads) {
    const gt_tensor x = args->saved[0];
    grads[0] = gt_mul(args->grad, gt_sign(gt_detach(x)));
}

static const unary_op abs_op = {
    .op = {.name = "gt_abs", .closure = abs_closure, .fused = gt__run_backward_map},
    .forward = &gt__abs_map,
    .backward = &gt__abs_backward_map,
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
    .op = {.name = "gt_exp", .closure = exp_closure, .fused = gt__run_backward_map},
    .forward = &gt__exp_map,
    .backward = &gt__mul_map,
    .saves = SAVES_RESULT,
};

gt_tensor gt_exp(gt_tensor x) { return gt__unary(&exp_op, x, NO_PARAMETERS); }

static void expm1_closure(const closure_args *args, gt_tensor *grads) {
    const gt_tensor x = args->saved[0];
    grads[0] = gt_mul(args->grad, gt_exp(x)); /* y + 1 would cancel */
}

static const unary_op expm1_op = {
    .op = {.name = "gt_expm1", .closure = expm1_closure},
    .forward = &gt__expm1_map,
    .saves = SAVES_INPUT,
};

gt_tensor gt_expm1(gt_tensor x) { return gt__unary(&expm1_op, x, NO_PARAMETERS); }

static void log_closure(const closure_args *args, gt_tensor *grads) {
    const gt_tensor x = args->saved[0];
    grads[0] = gt_div(args->grad, x);
}

static const unary_op log_op = {
    .op = {.name = "gt_log", .closure = log_closure, .fused = gt__run_backward_map},
    .forward = &gt__log_map,
    .backward = &gt__div_map,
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
    .op = {.name = "gt_sin", .closure = sin_closure},
    .forward = &gt__sin_map,
    .saves = SAVES_INPUT,
};

gt_tensor gt_sin(gt_tensor x) { return gt__unary(&sin_op, x, NO_PARAMETERS); }

static void cos_closure(const closure_args *args, gt_tensor *grads) {
    const gt_tensor x = args->saved[0];
    grads[0] = gt_mul(args->grad, gt_neg(gt_sin(x)));
}

static const unary_op cos_op = {
    .op = {.name = "gt_cos", .closure = cos_closure},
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

static void atan_closure(const closure_args *args, gt_tensor *grads) {
    const gt_tensor x = args->saved[0];
    grads[0] = gt_div(args->grad, gt_add_scalar(squared(x), 1));
}

static const unary_op atan_op = {
    .op = {.name = "gt_atan", .closure = atan_closure},
    .forward = &gt__atan_map,
    .saves = SAVES_INPUT,
};

gt_tensor gt_atan(gt_tensor x) { return gt__unary(&atan_op, x, NO_PARAMETERS); }

/* (x, -y) / (x^2 + y^2), and 0 at the origin. Both are first divided by a constant of their size, so that the squares
 * stay in range. */
static void atan2_closure(const closure_args *args, gt_tensor *grads) {
    const gt_tensor largest = gt_maximum(gt_abs(gt_detach(args->saved[0])), gt_abs(gt_detach(args->saved[1])));
    const gt_tensor at_origin = gt_eq(largest, gt_scalar_like(largest, 0));
    const gt_tensor infinite = gt_eq(largest, gt_scalar_like(largest, INFINITY));
    const gt_tensor size = gt_masked_fill(largest, gt_add(at_origin, infinite), 1);
    const gt_tensor y = gt_div(args->saved[0], size);
    const gt_tensor x = gt_div(args->saved[1], size);
    const gt_tensor squares = gt_masked_fill(gt_add(squared(x), squared(y)), at_origin, 1);
    const gt_tensor common = gt_masked_fill(gt_div(gt_div(args->grad, squares), size), at_origin, 0);
    if (args->needed[0]) grads[0] = gt_mul(common, x);
    if (args->needed[1]) grads[1] = gt_mul(common, gt_neg(y));
}

static const binary_op atan2_op = {
    .op = {.name = "gt_atan2", .closure = atan2_closure, .fused = gt__sum_in_slabs},
    .forward = &gt__atan2_map,
    .reads_for_a = BOTH_OPERANDS,
    .reads_for_b = BOTH_OPERANDS,
};

gt_tensor gt_atan2(gt_tensor y, gt_tensor x) { return gt__binary(&atan2_op, y, x); }

/* ---- Special functions */

static void erf_closure(const closure_args *args, gt_tensor *grads) {
    const gt_tensor x = args->saved[0];
    grads[0] = gt_mul(args->grad, gt_scale(gt_exp(gt_neg(squared(x))), 2 * NORMAL_PEAK / SQRT_HALF));
}

static const unary_op erf_op = {
    .op = {.name = "gt_erf", .closure = erf_closure},
    .forward = &gt__erf_map,
    .saves = SAVES_INPUT,
};

gt_tensor gt_erf(gt_tensor x) { return gt__unary(&erf_op, x, NO_PARAMETERS); }

/* The parameter of these ops is the order: how often digamma has been differentiated, and -1 for lgamma. */
static closure_function polygamma_closure;

static const unary_op lgamma_op = {
    .op = {.name = "gt_lgamma", .closure = polygamma_closure, .fused = gt__run_backward_map},
    .forward = &gt__lgamma_map,
    .backward = &gt__polygamma_backward_map,
    .saves = SAVES_INPUT,
};

static const unary_op polygamma_op = {
    .op = {.name = "gt_digamma", .closure = polygamma_closure, .fused = gt__run_backward_map},
    .forward = &gt__polygamma_map,
    .backward = &gt__polygamma_backward_map,
    .saves = SAVES_INPUT,
};

static gt_tensor in_dtype(gt_tensor x, gt_dtype dtype) { return gt_dtype_of(x) == dtype ? x : gt_cast(x, dtype); }

/* Near a pole, a slope leaves the range of F32 long before its product with a small gradient does. */
static void polygamma_closure(const closure_args *args, gt_tensor *grads) {
    const gt_tensor x = args->saved[0];
    const map_parameters next_order = {.p = parameters_of(args).p + 1};
    const gt_tensor slope = gt__unary(&polygamma_op, in_dtype(x, WIDEST_REAL), next_order);
    grads[0] = in_dtype(gt_mul(in_dtype(args->grad, WIDEST_REAL), slope), gt_dtype_of(x));
}

gt_tensor gt_lgamma(gt_tensor x) { return gt__unary(&lgamma_op, x, (map_parameters){.p = -1}); }

gt_tensor gt_digamma(gt_tensor x) { return gt__unary(&polygamma_op, x, (map_parameters){.p = 0}); }
