/* The gradient of an elementwise op as an op of its own: g times a slope, in one kernel. A closure that made the slope
 * first would lose it where only the product is in range. This way a recorded pass also gives the same bits as a plain
 * one, with a single node. */
#ifndef GT_OPS_SLOPE_H
#define GT_OPS_SLOPE_H

#include "ops/map.h"

/* The inputs of such an op, and what it saves. The slope depends on the last two, or only on SLOPE_A. */
enum { SLOPE_GRAD, SLOPE_A, SLOPE_B, SLOPE_INPUTS };

typedef struct {
    op_definition op;            /* from SLOPE_OP */
    const map *product;          /* of the inputs */
    closure_function *curvature; /* sets the gradients of SLOPE_A and SLOPE_B; NULL if they have no history */
} slope_op;

closure_function gt__slope_closure, gt__slope_fused;

#define SLOPE_OP(function, product_map, curvature_function)                                                            \
    {                                                                                                                  \
        .op = {.name = (function), .closure = gt__slope_closure, .fused = gt__slope_fused}, .product = (product_map),  \
        .curvature = (curvature_function),                                                                             \
    }

/* Recorded. b may be GT_NONE. */
gt_tensor gt__times_slope(gt_context *ctx, const slope_op *op, gt_tensor grad, gt_tensor a, gt_tensor b,
                          map_parameters parameters);

/* ---- For a curvature */

/* What multiplies the second derivative: the incoming gradients of both orders. */
static inline gt_tensor both_gradients(const closure_args *args) { return gt_mul(args->grad, args->saved[SLOPE_GRAD]); }

/* Another gradient times the same slope. */
static inline gt_tensor times_same_slope(const closure_args *args, gt_tensor grad) {
    const slope_op *op = (const slope_op *)args->op;
    return gt__times_slope(args->ctx, op, grad, args->saved[SLOPE_A], args->saved[SLOPE_B], parameters_of(args));
}

/* ---- A unary op whose gradient is a slope_op of what it saves */

typedef struct {
    unary_op unary;
    slope_op slope;
} curved_op;

closure_function gt__curved_closure;

#define CURVED_OP(function, forward_map, backward_map, saving, curvature_function)                                     \
    {                                                                                                                  \
        .unary = {.op = {.name = (function), .closure = gt__curved_closure, .maps = {(backward_map)}},                 \
                  .forward = (forward_map),                                                                            \
                  .saves = (saving)},                                                                                  \
        .slope = SLOPE_OP(function, backward_map, curvature_function),                                                 \
    }

#endif
