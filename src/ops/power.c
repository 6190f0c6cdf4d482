/* Powers and roots. In each closure of one operand, x is the input and y the result. */
#include "kernels/arithmetic.h"
#include "kernels/functions.h"
#include "ops/map.h"

static void sqrt_closure(const closure_args *args, gt_tensor *grads) {
    const gt_tensor y = args->saved[0];
    grads[0] = gt_div(args->grad, gt_scale(y, 2));
}

static const unary_op sqrt_op = {
    .op = {.name = "gt_sqrt", .closure = sqrt_closure},
    .forward = &gt__sqrt_map,
    .saves = SAVES_RESULT,
};

gt_tensor gt_sqrt(gt_tensor x) { return gt__unary(&sqrt_op, x, NO_PARAMETERS); }

static void rsqrt_closure(const closure_args *args, gt_tensor *grads) {
    const gt_tensor y = args->saved[0];
    grads[0] = gt_mul(gt_scale(args->grad, -0.5), gt_mul(squared(y), y));
}

static const unary_op rsqrt_op = {
    .op = {.name = "gt_rsqrt", .closure = rsqrt_closure},
    .forward = &gt__rsqrt_map,
    .saves = SAVES_RESULT,
};

gt_tensor gt_rsqrt(gt_tensor x) { return gt__unary(&rsqrt_op, x, NO_PARAMETERS); }

/* ---- With a plain exponent */

static void pow_scalar_closure(const closure_args *args, gt_tensor *grads) {
    const gt_tensor x = args->saved[0];
    const double exponent = parameters_of(args).p;
    if (exponent == 0) {
        const gt_tensor nowhere = gt_lt(x, x);
        grads[0] = only_where(nowhere, args->grad); /* 0, even for an infinite gradient */
    } else {
        grads[0] = gt_mul(args->grad, gt_scale(gt_pow_scalar(x, exponent - 1), exponent));
    }
}

#define POW_SCALAR_OP                                                                                                  \
    { .name = "gt_pow_scalar", .closure = pow_scalar_closure }

static const unary_op *op_for_exponent(double exponent) {
    static const unary_op any = {.op = POW_SCALAR_OP, .forward = &gt__pow_scalar_map, .saves = SAVES_INPUT};
    static const unary_op square = {.op = POW_SCALAR_OP, .forward = &gt__square_map, .saves = SAVES_INPUT};
    /* Roots, as in PyTorch; pow differs from them at -0 and -inf. */
    static const unary_op root = {.op = POW_SCALAR_OP, .forward = &gt__sqrt_map, .saves = SAVES_INPUT};
    static const unary_op inverse_root = {.op = POW_SCALAR_OP, .forward = &gt__rsqrt_map, .saves = SAVES_INPUT};
    static const unary_op first = {.op = {.name = "gt_pow_scalar", .traits = OP_PASSES_GRADIENT},
                                   .forward = &gt__scale_map};
    if (exponent == 2) return &square;
    if (exponent == 1) return &first;
    if (exponent == 0.5) return &root;
    if (exponent == -0.5) return &inverse_root;
    return &any;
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
    .op = {.name = "gt_pow", .closure = pow_closure},
    .forward = &gt__pow_map,
    .reads_for_a = BOTH_OPERANDS,
    .reads_for_b = BOTH_OPERANDS,
};

gt_tensor gt_pow(gt_tensor base, gt_tensor exponent) { return gt__binary(&pow_op, base, exponent); }
