/* Reductions over any set of axes. They read their input in place, whatever its strides, and compute in doubles. */
#ifndef GT_KERNELS_REDUCE_FOLD_H
#define GT_KERNELS_REDUCE_FOLD_H

#include "kernels/kernel.h"

#include <float.h>
#include <math.h>

/* Those marked "any" also take integers, whose sums and products are I64. */
typedef enum {
    FOLD_TO_SUM,             /* any */
    FOLD_TO_MAGNITUDES,      /* sum(|x|) */
    FOLD_TO_SQUARES,         /* sum(x^2) */
    FOLD_TO_DOT,             /* sum(x y) */
    FOLD_TO_DEVIATIONS,      /* sum((x - mean)^2) */
    FOLD_TO_NORM,            /* sqrt(sum(x^2)) */
    FOLD_TO_LOG_OF_SUM,      /* log(sum(x)) */
    FOLD_TO_PRODUCT,         /* any */
    FOLD_TO_MAX,             /* any; NaN wins */
    FOLD_TO_MIN,             /* likewise */
    FOLD_TO_POSITION_OF_MAX, /* any, over one axis: the first one's, as I64 */
    FOLD_TO_POSITION_OF_MIN, /* likewise */
} fold_kind;

/* out = fold(x) / divisor * factor. Integers and positions are not scaled. An extreme needs at least one element. */
typedef struct {
    WRITES(out,        /* of any shape that has an element for each result */
           exponents); /* optional, for a product: `out` gets its mantissa. Both are F64, and unscaled */
    READS(x, y);       /* y: only for FOLD_TO_DOT; x and y broadcast, and `axes` are those of the common shape */
    axis_set axes;
    fold_kind kind;
    double divisor, factor;
    bool last_nan; /* a position is that of the last NaN, and not of the first */
} fold_problem;
FORM(fold_problem, NO_EFFECT, axes, kind, divisor, factor, last_nan);

void gt__fold(gt_context *ctx, const fold_problem *p);

/* The gradient of factor * product(x): out = grad * factor * (the product of the other elements), of x's shape. */
typedef struct {
    WRITES(out);
    READS(x, grad); /* grad: of any shape that has an element for each product */
    axis_set axes;
    double factor;
} cofactors_problem;
FORM(cofactors_problem, NO_EFFECT, axes, factor);

void gt__cofactors(gt_context *ctx, const cofactors_problem *p);

/* ---- For other kernels */

/* ldexp for any whole exponent, and quicker. */
static inline double times_power_of_two(double x, double exponent) {
    enum { FRACTION = DBL_MANT_DIG - 1, BIAS = DBL_MAX_EXP - 1, PAST_ANY_RANGE = 4 * BIAS };
    if (fabs(exponent) > PAST_ANY_RANGE) return ldexp(x, exponent > 0 ? PAST_ANY_RANGE : -PAST_ANY_RANGE);
    if (fabs(exponent) >= BIAS) return ldexp(x, (int)exponent);
    const union {
        uint64_t bits;
        double number;
    } power = {.bits = (uint64_t)((int)exponent + BIAS) << FRACTION};
    return x * power.number;
}

#endif
