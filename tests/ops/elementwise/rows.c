/* Elementwise ops: rows of the op table. */
#include "op_table.h"

/* [2, 1, 3] and [2, 3] in tests. */
#define BROADCAST_PAIR                                                                                                 \
    {REAL(OUTER, 1, SIZED(3, 16, 96))}, { REAL(SIZED(2, 8, 48), SIZED(3, 16, 96)) }

ELEMENTWISE(add, gt_add(x[0], x[1]), x[0] + x[1], "torch.add", INPUTS(BROADCAST_PAIR))

ELEMENTWISE(sub, gt_sub(x[0], x[1]), x[0] - x[1], "torch.sub", INPUTS(BROADCAST_PAIR))

ELEMENTWISE(mul, gt_mul(x[0], x[1]), x[0] * x[1], "torch.mul", INPUTS(BROADCAST_PAIR))

ELEMENTWISE(div, gt_div(x[0], x[1]), x[0] / x[1], "torch.div", INPUTS(BROADCAST_PAIR))

ELEMENTWISE(maximum, gt_maximum(x[0], x[1]), fmax(x[0], x[1]), "torch.maximum", INPUTS(BROADCAST_PAIR))

ELEMENTWISE(minimum, gt_minimum(x[0], x[1]), fmin(x[0], x[1]), "torch.minimum", INPUTS(BROADCAST_PAIR))

ELEMENTWISE(eq, gt_eq(x[0], x[1]), x[0] == x[1], "torch.eq", INPUTS(BROADCAST_PAIR))

ELEMENTWISE(ne, gt_ne(x[0], x[1]), x[0] != x[1], "torch.ne", INPUTS(BROADCAST_PAIR))

ELEMENTWISE(lt, gt_lt(x[0], x[1]), x[0] < x[1], "torch.lt", INPUTS(BROADCAST_PAIR))

ELEMENTWISE(le, gt_le(x[0], x[1]), x[0] <= x[1], "torch.le", INPUTS(BROADCAST_PAIR))

ELEMENTWISE(gt, gt_gt(x[0], x[1]), x[0] > x[1], "torch.gt", INPUTS(BROADCAST_PAIR))

ELEMENTWISE(ge, gt_ge(x[0], x[1]), x[0] >= x[1], "torch.ge", INPUTS(BROADCAST_PAIR))

ELEMENTWISE(pow, gt_pow(x[0], x[1]), pow(x[0], x[1]), "torch.pow", INPUTS({POSITIVE(MATRIX)}, {REAL(COLUMNS)}))

/* Points in space, each with its own weight, and the same scale for each coordinate. */
OP(short_last_axis, "lambda x, w, s: x * w * s",
   INPUTS({REAL(SIZED(4, 320, 100000), 3)}, {REAL(SIZED(4, 320, 100000), 1)}, {REAL(3)})) {
    return gt_mul(temporary(gt_mul(x[0], x[1])), x[2]);
}

OP(mul_scalars, "torch.mul", INPUTS({REAL_SCALAR}, {REAL_SCALAR})) { return gt_mul(x[0], x[1]); }

OP(integer_arithmetic, "lambda a, b: torch.minimum(torch.maximum(a * b - b, a + 1), b * 3)",
   INPUTS({INDEX(9, MATRIX)}, {INDEX(9, COLUMNS)})) {
    return gt_minimum(temporary(gt_maximum(temporary(gt_sub(temporary(gt_mul(x[0], x[1])), x[1])),
                                           temporary(gt_add_scalar(x[0], 1)))),
                      temporary(gt_scale(x[1], 3)));
}

OP(integer_compare, "lambda a, b: torch.where((a < b) | (a >= 3), a, b)",
   INPUTS({INDEX(4, SIZED(3, 32, 512), COLUMNS)}, {INDEX(4, COLUMNS)})) {
    return gt_where(
        temporary(gt_add(temporary(gt_lt(x[0], x[1])), temporary(gt_ge(x[0], temporary(gt_scalar_like(x[0], 3)))))),
        x[0], x[1]);
}

ELEMENTWISE(where, gt_where(x[0], x[1], x[2]), x[0] != 0 ? x[1] : x[2], "lambda c, a, b: torch.where(c.bool(), a, b)",
            INPUTS({MASK(MATRIX)}, {REAL(COLUMNS)}, {REAL(ROWS, 1)}))

ELEMENTWISE(neg, gt_neg(x[0]), -x[0], "torch.neg", INPUTS({REAL(MATRIX)}))

ELEMENTWISE(abs, gt_abs(x[0]), fabs(x[0]), "torch.abs", INPUTS({REAL(MATRIX)}))

ELEMENTWISE(exp, gt_exp(x[0]), exp(x[0]), "torch.exp", INPUTS({REAL(MATRIX)}))

ELEMENTWISE(sin, gt_sin(x[0]), sin(x[0]), "torch.sin", INPUTS({REAL(MATRIX)}))

ELEMENTWISE(cos, gt_cos(x[0]), cos(x[0]), "torch.cos", INPUTS({REAL(MATRIX)}))

ELEMENTWISE(erf, gt_erf(x[0]), erf(x[0]), "torch.erf", INPUTS({REAL(MATRIX)}))

ELEMENTWISE(tanh, gt_tanh(x[0]), tanh(x[0]), "torch.tanh", INPUTS({REAL(MATRIX)}))

ELEMENTWISE(sigmoid, gt_sigmoid(x[0]), 1 / (1 + exp(-x[0])), "torch.sigmoid", INPUTS({REAL(MATRIX)}))

ELEMENTWISE(relu, gt_relu(x[0]), fmax(x[0], 0), "torch.relu", INPUTS({REAL(MATRIX)}))

ELEMENTWISE(sqrt, gt_sqrt(x[0]), sqrt(x[0]), "torch.sqrt", INPUTS({POSITIVE(MATRIX)}))

ELEMENTWISE(rsqrt, gt_rsqrt(x[0]), 1 / sqrt(x[0]), "torch.rsqrt", INPUTS({POSITIVE(MATRIX)}))

ELEMENTWISE(log, gt_log(x[0]), log(x[0]), "torch.log", INPUTS({POSITIVE(MATRIX)}))

ELEMENTWISE(log1p, gt_log1p(x[0]), log1p(x[0]), "torch.log1p", INPUTS({POSITIVE(MATRIX)}))

ELEMENTWISE(silu, gt_silu(x[0]), x[0] / (1 + exp(-x[0])), "F.silu", INPUTS({REAL(MATRIX)}))

ELEMENTWISE(gelu, gt_gelu(x[0]), x[0] * (1 + erf(x[0] / sqrt(2))) / 2, "exact.gelu", INPUTS({REAL(MATRIX)}))

ELEMENTWISE(softplus, gt_softplus(x[0]), x[0] > 20 ? x[0] : log1p(exp(x[0])), "F.softplus",
            INPUTS({REAL(SIZED(3, 32, 512), COLUMNS), .scale = 14}))

ELEMENTWISE(gelu_tanh, gt_gelu_tanh(x[0]), x[0] * (1 + tanh(sqrt(2 / M_PI) * (x[0] + 0.044715 * pow(x[0], 3)))) / 2,
            "exact.gelu_tanh", INPUTS({REAL(BLOCK)}))

ELEMENTWISE(leaky_relu, gt_leaky_relu(x[0], p[0]), x[0] > 0 ? x[0] : p[0] * x[0], "F.leaky_relu", INPUTS({REAL(BLOCK)}),
            PARAMETERS(0.2))

ELEMENTWISE(clamp, gt_clamp(x[0], p[0], p[1]), fmin(fmax(x[0], p[0]), p[1]), "torch.clamp", INPUTS({REAL(BLOCK)}),
            PARAMETERS(-0.5, 0.7))

ELEMENTWISE(add_scalar, gt_add_scalar(x[0], p[0]), x[0] + p[0], "torch.add", INPUTS({REAL(BLOCK)}), PARAMETERS(1.5))

ELEMENTWISE(scale, gt_scale(x[0], p[0]), x[0] * p[0], "torch.mul", INPUTS({REAL(BLOCK)}), PARAMETERS(-2.5))

ELEMENTWISE(pow_scalar, gt_pow_scalar(x[0], p[0]), pow(x[0], p[0]), "torch.pow", INPUTS({POSITIVE(MATRIX)}),
            PARAMETERS(2.5))

ELEMENTWISE(cube, gt_pow_scalar(x[0], p[0]), pow(x[0], p[0]), "torch.pow", INPUTS({REAL(BLOCK)}), PARAMETERS(3))

ELEMENTWISE(power_zero, gt_pow_scalar(x[0], p[0]), pow(x[0], p[0]), "torch.pow", INPUTS({REAL(BLOCK)}), PARAMETERS(0))

ELEMENTWISE(reciprocal, gt_pow_scalar(x[0], p[0]), 1 / x[0], "torch.pow", INPUTS({POSITIVE(MATRIX), .offset = 0.5}),
            PARAMETERS(-1))

ELEMENTWISE(inverse_square, gt_pow_scalar(x[0], p[0]), pow(x[0], -2), "torch.pow",
            INPUTS({POSITIVE(MATRIX), .offset = 0.5}), PARAMETERS(-2))

ELEMENTWISE(square, gt_pow_scalar(x[0], p[0]), x[0] * x[0], "torch.pow", INPUTS({REAL(MATRIX)}), PARAMETERS(2))

ELEMENTWISE(masked_fill, gt_masked_fill(x[0], x[1], p[0]), x[1] != 0 ? p[0] : x[0],
            "lambda x, mask, value: x.masked_fill(mask.bool(), value)", INPUTS({REAL(MATRIX)}, {MASK(COLUMNS)}),
            PARAMETERS(-2.5))

ELEMENTWISE(floor_divide, gt_floor_divide(x[0], x[1]), floor(x[0] / x[1]),
            "lambda a, b: torch.div(a, b, rounding_mode='floor')", INPUTS({REAL(MATRIX), .scale = 3}, {REAL(COLUMNS)}))

ELEMENTWISE(remainder, gt_remainder(x[0], x[1]), x[0] - x[1] * floor(x[0] / x[1]), "torch.remainder",
            INPUTS({REAL(MATRIX), .scale = 3}, {REAL(COLUMNS)}))

ELEMENTWISE(sign, gt_sign(x[0]), (x[0] > 0) - (x[0] < 0), "torch.sign", INPUTS({REAL(MATRIX)}))

ELEMENTWISE(floor, gt_floor(x[0]), floor(x[0]), "torch.floor", INPUTS({REAL(MATRIX), .scale = 3}))

ELEMENTWISE(round, gt_round(x[0]), nearbyint(x[0]), "torch.round", INPUTS({REAL(MATRIX), .scale = 3}))

ELEMENTWISE(expm1, gt_expm1(x[0]), expm1(x[0]), "torch.expm1", INPUTS({REAL(MATRIX)}))

ELEMENTWISE(tan, gt_tan(x[0]), tan(x[0]), "torch.tan", INPUTS({REAL(MATRIX), .scale = 0.7}))

ELEMENTWISE(asin, gt_asin(x[0]), asin(x[0]), "torch.asin", INPUTS({REAL(MATRIX), .scale = 0.5}))

ELEMENTWISE(acos, gt_acos(x[0]), acos(x[0]), "torch.acos", INPUTS({REAL(MATRIX), .scale = 0.5}))

ELEMENTWISE(atan, gt_atan(x[0]), atan(x[0]), "torch.atan", INPUTS({REAL(MATRIX)}))

ELEMENTWISE(atan2, gt_atan2(x[0], x[1]), atan2(x[0], x[1]), "torch.atan2", INPUTS(BROADCAST_PAIR))

ELEMENTWISE(lgamma, gt_lgamma(x[0]), lgamma(x[0]), "exact.lgamma", INPUTS({POSITIVE(MATRIX), .scale = 7}))

/* The C library has no digamma to serve as a formula. */
OP(digamma, "exact.digamma", INPUTS({POSITIVE(BLOCK), .scale = 12})) { return gt_digamma(x[0]); }

ELEMENTWISE(relu6, gt_relu6(x[0]), fmin(fmax(x[0], 0), 6), "exact.relu6", INPUTS({REAL(BLOCK), .scale = 5}))

ELEMENTWISE(hardsigmoid, gt_hardsigmoid(x[0]), fmin(fmax(x[0] + 3, 0), 6) / 6, "lambda x: exact.relu6(x + 3) / 6",
            INPUTS({REAL(BLOCK), .scale = 3}))

ELEMENTWISE(hardswish, gt_hardswish(x[0]), x[0] * fmin(fmax(x[0] + 3, 0), 6) / 6, "F.hardswish",
            INPUTS({REAL(BLOCK), .scale = 3}))

ELEMENTWISE(elu, gt_elu(x[0], p[0]), x[0] > 0 ? x[0] : p[0] * expm1(x[0]), "F.elu", INPUTS({REAL(BLOCK)}),
            PARAMETERS(0.7))
