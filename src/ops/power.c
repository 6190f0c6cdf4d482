/* Powers and roots. In each closure of one operand, x is the input and y the result. */
#include "kernels/elementwise/power.h"

#include "kernels/elementwise/arithmetic.h"
#include "ops/number.h"
#include "ops/slope.h"

#include <gradtape/elementwise.h>

static void sqrt_closure(const closure_args *args, gt_tensor *grads) {
    const gt_tensor y = args->saved[0];
    grads[0] = gt_div(args->grad, gt_scale(y, 2));
}

static const unary_op sqrt_op = {
    .op = {.name = "gt_sqrt", .closure = sqrt_closure, .maps = {&gt__sqrt_backward_map}},
    .forward = &gt__sqrt_map,
    .saves = SAVES_RESULT,
};

gt_tensor gt_sqrt(gt_tensor x) { return gt__unary(&sqrt_op, x, NO_PARAMETERS); }

static void rsqrt_closure(const closure_args *args, gt_tensor *grads) {
    const gt_tensor y = args->saved[0];
    grads[0] = gt_mul(gt_mul(gt_mul(args->grad, gt_scale(y, -0.5)), y), y);
}

static const unary_op rsqrt_op = {
    .op = {.name = "gt_rsqrt", .closure = rsqrt_closure, .maps = {&gt__rsqrt_backward_map}},
    .forward = &gt__rsqrt_map,
    .saves = SAVES_RESULT,
};

gt_tensor gt_rsqrt(gt_tensor x) { return gt__unary(&rsqrt_op, x, NO_PARAMETERS); }

/* ---- With a plain exponent */

/* 0, even for an infinite gradient. It keeps that gradient's history, so that it can be differentiated again. */
static void zero_closure(const closure_args *args, gt_tensor *grads) {
    const tensor *grad = tensor_of(args->grad);
    grads[0] = gt__record_constant(args->ctx, zeros(args->ctx, grad->dtype, grad->rank, grad->shape), args->grad);
}

static closure_function power_curvature;

#define POWER(forward, backward) CURVED_OP("gt_pow_scalar", forward, backward, SAVES_INPUT, power_curvature)

/* The usual exponents have quicker kernels. Halves are roots, as in PyTorch; pow differs from them at -0 and -inf. */
static const struct {
    double exponent;
    curved_op op;
} special_powers[] = {
    {2, POWER(&gt__square_map, &gt__square_backward_map)},
    {3, POWER(&gt__cube_map, &gt__cube_backward_map)},
    {4, POWER(&gt__pow_scalar_map, &gt__fourth_power_backward_map)},
    {1, {.unary = {.op = {.name = "gt_pow_scalar"}, .forward = &gt__scale_map}}},
    {0,
     {.unary = {.op = {.name = "gt_pow_scalar", .closure = zero_closure, .maps = {&gt__zeroth_power_backward_map}},
                .forward = &gt__zeroth_power_map,
                .saves = SAVES_INPUT}}},
    {0.5, POWER(&gt__sqrt_map, &gt__half_power_backward_map)},
    {1.5, POWER(&gt__pow_scalar_map, &gt__three_halves_backward_map)},
    {-0.5, POWER(&gt__rsqrt_map, &gt__pow_scalar_backward_map)},
    {-1, POWER(&gt__reciprocal_map, &gt__reciprocal_backward_map)},
    {-2, POWER(&gt__inverse_square_map, &gt__inverse_square_backward_map)},
};

static const curved_op *op_for_exponent(double exponent) {
    static const curved_op any_power = POWER(&gt__pow_scalar_map, &gt__pow_scalar_backward_map);
    for (size_t i = 0; i < sizeof special_powers / sizeof *special_powers; i++) {
        if (special_powers[i].exponent == exponent) return &special_powers[i].op;
    }
    return &any_power;
}

/* The slope p * x^(p - 1) has p times the slope of the next lower power. */
static void power_curvature(const closure_args *args, gt_tensor *grads) {
    const double exponent = parameters_of(args).p;
    const map_parameters lower = {.p = exponent - 1};
    gt_tensor grad = both_gradients(args);
    if (lower.p != 1) {
        grad = gt__times_slope(args->ctx, &op_for_exponent(lower.p)->slope, grad, args->saved[SLOPE_A], GT_NONE, lower);
    }
    grads[SLOPE_A] = gt_scale(grad, exponent);
}

gt_tensor gt_pow_scalar(gt_tensor base, double exponent) {
    return unary_with_number(&op_for_exponent(exponent)->unary, base, exponent);
}

/* ---- With a tensor of exponents: a^b */

static closure_function base_curvature, exponent_curvature;

static const slope_op base_slope = SLOPE_OP("gt_pow", &gt__base_backward_map, base_curvature);
static const slope_op exponent_slope = SLOPE_OP("gt_pow", &gt__exponent_backward_map, exponent_curvature);

/* grad * b * a^(b - 1), but 0 where b is. */
static gt_tensor base_gradient(gt_context *ctx, gt_tensor grad, gt_tensor a, gt_tensor b) {
    return gt__times_slope(ctx, &base_slope, grad, a, b, NO_PARAMETERS);
}

/* grad * a^b * log(a), but 0 where a is and b is not negative. */
static gt_tensor exponent_gradient(gt_context *ctx, gt_tensor grad, gt_tensor a, gt_tensor b) {
    return gt__times_slope(ctx, &exponent_slope, grad, a, b, NO_PARAMETERS);
}

/* Where a is 0 and the condition holds, a slope is 0. Its curvature takes a as 1 there, so that no 0 * inf arises. */
static gt_tensor at_zero_base(const closure_args *args, gt_tensor condition) {
    const gt_tensor a = args->saved[SLOPE_A];
    return gt_mul(gt_eq(a, gt_scalar_like(a, 0)), condition);
}

static void base_curvature(const closure_args *args, gt_tensor *grads) {
    gt_context *ctx = args->ctx;
    const gt_tensor b = args->saved[SLOPE_B];
    const gt_tensor is_flat = at_zero_base(args, gt_eq(b, gt_scalar_like(b, 0)));
    const gt_tensor a = gt_masked_fill(args->saved[SLOPE_A], is_flat, 1);
    const gt_tensor lower = gt_add_scalar(b, -1);
    const gt_tensor grad = both_gradients(args);
    const gt_tensor times_b = gt_mul(grad, b);
    if (args->needed[SLOPE_A]) grads[SLOPE_A] = base_gradient(ctx, times_b, a, lower);
    if (args->needed[SLOPE_B]) {
        grads[SLOPE_B] = gt_add(gt_mul(grad, gt_pow(a, lower)), exponent_gradient(ctx, times_b, a, lower));
    }
}

static void exponent_curvature(const closure_args *args, gt_tensor *grads) {
    gt_context *ctx = args->ctx;
    const gt_tensor b = args->saved[SLOPE_B];
    const gt_tensor is_flat = at_zero_base(args, gt_ge(b, gt_scalar_like(b, 0)));
    const gt_tensor a = gt_masked_fill(args->saved[SLOPE_A], is_flat, 1);
    const gt_tensor grad = both_gradients(args);
    const gt_tensor times_log = gt_mul(grad, gt_log(a));
    if (args->needed[SLOPE_A]) {
        const gt_tensor through_log = gt_mul(grad, gt_pow(a, gt_add_scalar(b, -1)));
        grads[SLOPE_A] = gt_masked_fill(gt_add(through_log, base_gradient(ctx, times_log, a, b)), is_flat, 0);
    }
    if (args->needed[SLOPE_B]) grads[SLOPE_B] = exponent_gradient(ctx, times_log, a, b);
}

static void pow_closure(const closure_args *args, gt_tensor *grads) {
    if (args->needed[0]) grads[0] = base_gradient(args->ctx, args->grad, args->saved[0], args->saved[1]);
    if (args->needed[1]) grads[1] = exponent_gradient(args->ctx, args->grad, args->saved[0], args->saved[1]);
}

static const binary_op pow_op = {
    .op = {.name = "gt_pow",
           .closure = pow_closure,
           .maps = {&gt__base_backward_map, &gt__exponent_backward_map},
           .fused = gt__sum_in_slabs,
           .reads = {BOTH_OPERANDS, BOTH_OPERANDS}},
    .forward = &gt__pow_map,
};

gt_tensor gt_pow(gt_tensor base, gt_tensor exponent) { return gt__binary(&pow_op, base, exponent); }
