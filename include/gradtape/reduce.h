/* Reductions. `axes` is any set of axes in any order, or GT_ALL_AXES; a repeated one is GT_ERROR_SHAPE.
 * GT_NO_DIMS reduces nothing, though a map such as |x| still applies. `keepdims` leaves the reduced axes, with
 * length 1.
 * They read any view in place and compute in doubles. No intermediate overflows or underflows where the result is in
 * range, and a variance loses nothing to a large mean. Sums round as sums of doubles do, in the order of memory; so
 * terms that cancel can still hide one that is 1e16 times smaller.
 * Sum, product, maximum and minimum also take integers; their sums and products are I64. */
#ifndef GRADTAPE_REDUCE_H
#define GRADTAPE_REDUCE_H

#include <gradtape/tensor.h>

GT_BEGIN_DECLS

typedef enum {
    GT_REDUCE_SUM,       /* 0 over an empty extent */
    GT_REDUCE_ASUM,      /* sum(|x|) */
    GT_REDUCE_SUMSQ,     /* sum(x^2) */
    GT_REDUCE_MEAN,      /* NaN over an empty extent */
    GT_REDUCE_MAX,       /* NaN propagates; ties share the gradient evenly; an empty extent is GT_ERROR_SHAPE */
    GT_REDUCE_MIN,       /* likewise */
    GT_REDUCE_PROD,      /* 1 over an empty extent; gradients are exact with zeros */
    GT_REDUCE_L1,        /* the same as GT_REDUCE_ASUM */
    GT_REDUCE_L2,        /* sqrt(sum(x^2)); its gradient at 0 is 0 */
    GT_REDUCE_LOGSUM,    /* log(sum(x)) */
    GT_REDUCE_LOGSUMEXP, /* log(sum(exp(x))) without overflow; -inf, with gradient 0, where there is nothing else */
} gt_reduction;

/* `coeff` times the reduction. */
GT_API gt_tensor gt_reduce(gt_tensor x, gt_reduction kind, gt_dims axes, bool keepdims, double coeff);

/* Short forms, with a coefficient of 1. */
GT_API gt_tensor gt_sum(gt_tensor x, gt_dims axes, bool keepdims);
GT_API gt_tensor gt_mean(gt_tensor x, gt_dims axes, bool keepdims);
GT_API gt_tensor gt_max(gt_tensor x, gt_dims axes, bool keepdims);
GT_API gt_tensor gt_min(gt_tensor x, gt_dims axes, bool keepdims);
GT_API gt_tensor gt_logsumexp(gt_tensor x, gt_dims axes, bool keepdims);

/* sum((x - mean)^2) / max(0, n - correction). A correction of 1 is PyTorch's default, 0 NumPy's. */
GT_API gt_tensor gt_var(gt_tensor x, gt_dims axes, bool keepdims, double correction);

/* The I64 position of the first maximum or minimum along an axis that is not empty, or of the first NaN.
 * Any dtype. */
GT_API gt_tensor gt_argmax(gt_tensor x, int axis, bool keepdims);
GT_API gt_tensor gt_argmin(gt_tensor x, int axis, bool keepdims);

/* Running sums along an axis, of x's shape. Integers give I64. */
GT_API gt_tensor gt_cumsum(gt_tensor x, int axis);

GT_END_DECLS

#endif
