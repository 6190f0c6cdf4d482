/* Plain numbers as arguments of ops. They are doubles, and may lie beyond the range of F32. */
#ifndef GT_OPS_NUMBER_H
#define GT_OPS_NUMBER_H

#include "ops/map.h"

#include <float.h>
#include <math.h>

/* gt__unary for an op that computes with its number in the dtype, which must therefore hold it. */
static inline gt_tensor unary_with_number(const unary_op *op, gt_tensor x, double number) {
    const map_parameters parameters = {.p = number};
    if (LIKELY(fabs(number) <= (double)FLT_MAX)) return gt__unary(op, x, parameters);
    call c;
    gt_context *ctx = gt__enter_op(&c, op->op.name, &x, 1);
    const bool fits = ok(ctx) && gt__check_fits(ctx, tensor_of(x)->dtype, number);
    return gt__leave(&c, fits ? gt__unary(op, x, parameters) : GT_NONE);
}

/* gt_scalar_like for a bound, which is as good as infinite if it is beyond the range. */
static inline gt_tensor bound_like(gt_tensor x, double bound) {
    return gt_scalar_like(x, gt_dtype_of(x) == GT_F32 ? (double)(float)bound : bound);
}

#endif
