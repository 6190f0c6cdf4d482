/* Mathematical functions. In each closure, x is the input and y the result. */
#include "kernels/functions.h"

#include "kernels/constants.h"
#include "ops/map.h"

static void abs_closure(const closure_args *args, gt_tensor *grads) {
    const gt_tensor x = args->saved[0];
    grads[0] = gt_mul(args->grad, apply_map(args->ctx, &gt__sign_map, &x, 1, NO_PARAMETERS));
}

static const unary_op abs_op = {
    .op = {.name = "gt_abs", .closure = abs_closure},
    .forward = &gt__abs_map,
    .saves = SAVES_INPUT,
};

gt_tensor gt_abs(gt_tensor x) { return gt__unary(&abs_op, x, NO_PARAMETERS); }

static void exp_closure(const closure_args *args, gt_tensor *grads) {
    const gt_tensor y = args->saved[0];
    grads[0] = gt_mul(args->grad, y);
}

static const unary_op exp_op = {
    .op = {.name = "gt_exp", .closure = exp_closure},
    .forward = &gt__exp_map,
    .saves = SAVES_RESULT,
};

gt_tensor gt_exp(gt_tensor x) { return gt__unary(&exp_op, x, NO_PARAMETERS); }

static void log_closure(const closure_args *args, gt_tensor *grads) {
    const gt_tensor x = args->saved[0];
    grads[0] = gt_div(args->grad, x);
}

static const unary_op log_op = {
    .op = {.name = "gt_log", .closure = log_closure},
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
