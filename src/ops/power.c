/* Powers and roots. In each closure of one operand, x is the input and y the result. */
#include "kernels/elementwise/power.h"

#include "kernels/elementwise/arithmetic.h"
#include "ops/map.h"

#include <gradtape/elementwise.h>

static void sqrt_closure(const closure_args *args, gt_tensor *grads) {
    const gt_tensor y = args->saved[0];
    grads[0] = gt_div(args->grad, gt_scale(y, 2));
}

static const unary_op sqrt_op = {
    .op = {.name = "gt_sqrt", .closure = sqrt_closure, .fused = gt__run_backward_map},
    .forward = &gt__sqrt_map,
    .backward = &gt__sqrt_backward_map,
    .saves = SAVES_RESULT,
};

gt_tensor gt_sqrt(gt_tensor x) { return gt__unary(&sqrt_op, x, NO_PARAMETERS); }

static void rsqrt_closure(const closure_args *args, gt_tensor *grads) {
    const gt_tensor y = args->saved[0];
    grads[0] = gt_mul(gt_mul(gt_mul(args->grad, gt_scale(y, -0.5)), y), y);
}

static const unary_op rsqrt_op = {
    .op = {.name = "gt_rsqrt", .closure = rsqrt_closure, .fused = gt__run_backward_map},
    .forward = &gt__rsqrt_map,
    .backward = &gt__rsqrt_backward_map,
    .saves = SAVES_RESULT,
};

gt_tensor gt_rsqrt(gt_tensor x) { return gt__unary(&rsqrt_op, x, NO_PARAMETERS); }

/* ---- With a plain exponent */

static closure_function zero_closure;

static const op_definition zero_op = {.name = "gt_pow_scalar", .closure = zero_closure, .traits = OP_IS_ZERO};

/* 0, even for an infinite gradient. It keeps that gradient's history, so that it can be differentiated again. */
static void zero_closure(const closure_args *args, gt_tensor *grads) {
    const tensor *grad = tensor_of(args->grad);
    const gt_tensor nothing = zeros(args->ctx, grad->dtype, grad->rank, grad->shape);
    grads[0] = gt__record(args->ctx, nothing, &(op_record){.op = &zero_op, INPUTS(args->grad)});
}

static void pow_scalar_closure(const closure_args *args, gt_tensor *grads) {
    const gt_tensor x = args->saved[0];
    const double exponent = parameters_of(args).p;
    if (exponent == 0) {
        zero_closure(args, grads);
    } else {
        grads[0] = gt_mul(args->grad, gt_scale(gt_pow_scalar(x, exponent - 1), exponent));
    }
}

#define POW_SCALAR .op.name = "gt_pow_scalar", .op.closure = pow_scalar_closure, .saves = SAVES_INPUT
#define FUSED_POW_SCALAR POW_SCALAR, .op.fused = gt__run_backward_map

/* The usual exponents have quicker kernels. Halves are roots, as in PyTorch; pow differs from them at -0 and -inf. */
static const struct {
    double exponent;
    unary_op op;
} special_powers[] = {
    {2, {FUSED_POW_SCALAR, .forward = &gt__square_map, .backward = &gt__square_backward_map}},
    {3, {FUSED_POW_SCALAR, .forward = &gt__cube_map, .backward = &gt__cube_backward_map}},
    {1, {.op = {.name = "gt_pow_scalar", .traits = OP_PASSES_GRADIENT}, .forward = &gt__scale_map}},
    {0, {FUSED_POW_SCALAR, .forward = &gt__zeroth_power_map, .backward = &gt__zeroth_power_backward_map}},
    {0.5, {POW_SCALAR, .forward = &gt__sqrt_map}},
    {-0.5, {POW_SCALAR, .forward = &gt__rsqrt_map}},
    {-1, {POW_SCALAR, .forward = &gt__reciprocal_map}},
    {-2, {FUSED_POW_SCALAR, .forward = &gt__inverse_square_map, .backward = &gt__inverse_square_backward_map}},
};

static const unary_op *op_for_exponent(double exponent) {
    static const unary_op any_power = {POW_SCALAR, .forward = &gt__pow_scalar_map};
    for (size_t i = 0; i < sizeof special_powers / sizeof *special_powers; i++) {
        if (special_powers[i].exponent == exponent) return &special_powers[i].op;
    }
    return &any_power;
}

gt_tensor gt_pow_scalar(gt_tensor base, double exponent) {
    return gt__unary(op_for_exponent(exponent), base, (map_parameters){.p = exponent});
}

/* ---- With a tensor of exponents */

/* For a^b: b * a^(b - 1), but 0 where b is; and a^b * log(a), but 0 where a is and b is not negative.
 * The base is taken as 1 at those places, so that no 0 * inf arises, at this order or the next. */
static void pow_closure(const closure_args *args, gt_tensor *grads) {
    const gt_tensor a = args->saved[0];
    const gt_tensor b = args->saved[1];
    const gt_tensor zero = gt_scalar_like(a, 0);
    const gt_tensor one = gt_scalar_like(a, 1);
    const gt_tensor a_is_zero = gt_eq(a, zero);
    if (args->needed[0]) {
        const gt_tensor base = gt_where(gt_mul(a_is_zero, gt_eq(b, zero)), one, a);
        const gt_tensor slope = gt_mul(b, gt_pow(base, gt_add_scalar(b, -1)));
        const gt_tensor scaled = gt_mul(args->grad, slope);
        grads[0] = only_where(gt_maximum(gt_ne(b, zero), gt_eq(scaled, zero)), scaled);
    }
    if (args->needed[1]) {
        const gt_tensor base = gt_where(gt_mul(a_is_zero, gt_ge(b, zero)), one, a);
        grads[1] = gt_mul(args->grad, gt_mul(gt_pow(base, b), gt_log(base)));
    }
}

static const binary_op pow_op = {
    .op = {.name = "gt_pow", .closure = pow_closure, .fused = gt__sum_in_slabs},
    .forward = &gt__pow_map,
    .reads_for_a = BOTH_OPERANDS,
    .reads_for_b = BOTH_OPERANDS,
};

gt_tensor gt_pow(gt_tensor base, gt_tensor exponent) { return gt__binary(&pow_op, base, exponent); }
