/* Elementwise ops, with the meaning and the broadcasting that they have in PyTorch. */
#ifndef GRADTAPE_ELEMENTWISE_H
#define GRADTAPE_ELEMENTWISE_H

#include <gradtape/tensor.h>

GT_BEGIN_DECLS

/* ---- Of any one dtype; integers wrap around */

GT_API gt_tensor gt_add(gt_tensor a, gt_tensor b);
GT_API gt_tensor gt_sub(gt_tensor a, gt_tensor b);
GT_API gt_tensor gt_mul(gt_tensor a, gt_tensor b);
GT_API gt_tensor gt_maximum(gt_tensor a, gt_tensor b); /* NaN propagates; a tie halves the gradient */
GT_API gt_tensor gt_minimum(gt_tensor a, gt_tensor b);

/* floor(a / b), and a - b * floor(a / b), which has the sign of b: Python's // and %. An integer b of 0 is
 * GT_ERROR_ARGUMENT. The quotient's gradient is 0. */
GT_API gt_tensor gt_floor_divide(gt_tensor a, gt_tensor b);
GT_API gt_tensor gt_remainder(gt_tensor a, gt_tensor b);

/* Their gradients are 0. */
GT_API gt_tensor gt_sign(gt_tensor x); /* -1, 0 or 1; 0 for NaN */
GT_API gt_tensor gt_floor(gt_tensor x);
GT_API gt_tensor gt_round(gt_tensor x); /* to the nearest whole number, and halves to the even one */

/* With a plain number, which an integer dtype must hold exactly. gt_scalar_like gives one to any other op. */
GT_API gt_tensor gt_add_scalar(gt_tensor x, double addend);
GT_API gt_tensor gt_scale(gt_tensor x, double factor);

/* a == b, !=, <, <=, > and >=, as a U8 tensor of 0 and 1. */
GT_API gt_tensor gt_eq(gt_tensor a, gt_tensor b);
GT_API gt_tensor gt_ne(gt_tensor a, gt_tensor b);
GT_API gt_tensor gt_lt(gt_tensor a, gt_tensor b);
GT_API gt_tensor gt_le(gt_tensor a, gt_tensor b);
GT_API gt_tensor gt_gt(gt_tensor a, gt_tensor b);
GT_API gt_tensor gt_ge(gt_tensor a, gt_tensor b);

/* a where the U8 `condition` is not 0, else b. The side that is not taken gets a gradient of 0, and 0 times an infinite
 * slope is NaN, as in PyTorch. So where(b > 1, a / b, 0) has NaN gradients at b = 0. Mask the operand too:
 *
 *     const gt_tensor one = gt_scalar_like(b, 1);
 *     const gt_tensor valid = gt_gt(b, one);
 *     const gt_tensor y = gt_where(valid, gt_div(a, gt_where(valid, b, one)), gt_scalar_like(b, 0));
 */
GT_API gt_tensor gt_where(gt_tensor condition, gt_tensor a, gt_tensor b);

/* x with `value` wherever the U8 `mask` is not 0. */
GT_API gt_tensor gt_masked_fill(gt_tensor x, gt_tensor mask, double value);

/* ---- Of F32 or F64 */

GT_API gt_tensor gt_div(gt_tensor a, gt_tensor b);
GT_API gt_tensor gt_pow(gt_tensor base, gt_tensor exponent);
GT_API gt_tensor gt_pow_scalar(gt_tensor base, double exponent);
GT_API gt_tensor gt_neg(gt_tensor x);
GT_API gt_tensor gt_abs(gt_tensor x); /* its gradient at 0 is 0 */
GT_API gt_tensor gt_sqrt(gt_tensor x);
GT_API gt_tensor gt_rsqrt(gt_tensor x); /* 1 / sqrt(x) */
GT_API gt_tensor gt_exp(gt_tensor x);
GT_API gt_tensor gt_expm1(gt_tensor x); /* exp(x) - 1 */
GT_API gt_tensor gt_log(gt_tensor x);
GT_API gt_tensor gt_log1p(gt_tensor x); /* log(1 + x) */
GT_API gt_tensor gt_sin(gt_tensor x);
GT_API gt_tensor gt_cos(gt_tensor x);
GT_API gt_tensor gt_tan(gt_tensor x);
GT_API gt_tensor gt_asin(gt_tensor x);
GT_API gt_tensor gt_acos(gt_tensor x);
GT_API gt_tensor gt_atan(gt_tensor x);
GT_API gt_tensor gt_atan2(gt_tensor y, gt_tensor x); /* the angle of the point (x, y); its gradient at (0, 0) is 0 */
GT_API gt_tensor gt_erf(gt_tensor x);
GT_API gt_tensor gt_lgamma(gt_tensor x);  /* log |gamma(x)| */
GT_API gt_tensor gt_digamma(gt_tensor x); /* the derivative of gt_lgamma */

/* min(max(x, low), high); an infinite bound leaves that side open. */
GT_API gt_tensor gt_clamp(gt_tensor x, double low, double high);

/* ---- Activations, of F32 or F64 */

GT_API gt_tensor gt_relu(gt_tensor x);
GT_API gt_tensor gt_leaky_relu(gt_tensor x, double slope); /* x > 0 ? x : slope * x */
GT_API gt_tensor gt_relu6(gt_tensor x);                    /* min(max(x, 0), 6) */
GT_API gt_tensor gt_hardsigmoid(gt_tensor x);              /* relu6(x + 3) / 6 */
GT_API gt_tensor gt_hardswish(gt_tensor x);                /* x * hardsigmoid(x) */
GT_API gt_tensor gt_elu(gt_tensor x, double alpha);        /* x > 0 ? x : alpha * (exp(x) - 1); PyTorch's alpha is 1 */
GT_API gt_tensor gt_softplus(gt_tensor x);                 /* log(1 + exp(x)), and x itself above 20 */
GT_API gt_tensor gt_silu(gt_tensor x);                     /* x * sigmoid(x) */
GT_API gt_tensor gt_gelu(gt_tensor x);                     /* x * (1 + erf(x / sqrt(2))) / 2 */
GT_API gt_tensor gt_gelu_tanh(gt_tensor x);                /* x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 x^3))) / 2 */

/* As in PyTorch, these save their result and not x, which spares a layer one tensor. So their slopes are exact to the
 * rounding of 1, and are 0 where the result rounds to 1, as for an F32 sigmoid from 17 on. If that tail matters, write
 * sigmoid(x) as exp(-softplus(-x)). gt_bce_with_logits keeps it. */
GT_API gt_tensor gt_tanh(gt_tensor x);
GT_API gt_tensor gt_sigmoid(gt_tensor x);

GT_END_DECLS

#endif
