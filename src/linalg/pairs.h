/* The gradient of U and V divides by gaps between the values. This decides for each pair whether that can be trusted.
 *
 * Where it cannot, the loss must be indifferent to the pair: its numerator is only rounding, and the loss changes alike
 * with both values. The quotient is then a known limit, which is 0 for a first derivative. Otherwise the gradient is
 * infinite, or it is a 0 / 0 that the incoming gradients do not settle, and the pass fails. */
#ifndef GT_LINALG_PAIRS_H
#define GT_LINALG_PAIRS_H

#include "linalg/spectral.h"

typedef enum {
    GAPS_DIFFERENCES, /* w[j] - w[i], as [..., k, k] */
    GAPS_SUMS,        /* w[j] + w[i], which vanish for two singular values of 0 */
    GAPS_VALUES,      /* w[j], for all that is orthogonal to a tall U; as [..., 1, k] */
} gap_kind;

/* What one backward pass knows. Tensors are [..., 1, k] unless that is said. */
typedef struct {
    spectral_op op;
    gap_kind kind;
    gt_tensor numerators, limits; /* [..., k, k]; [..., m, k] for GAPS_VALUES */
    gt_tensor vectors;            /* [..., k, k]: V */
    gt_tensor values;
    gt_tensor norms;        /* of the gradients of each value's vectors */
    gt_tensor slopes;       /* the values' gradient */
    gt_tensor known_slopes; /* the part of it that the limits account for */
    gt_tensor uses_vectors; /* not 0 if the pass came through the vectors */
} pair_problem;

/* U8, of the gaps' shape. */
typedef struct {
    gt_tensor undivided; /* the pairs that take their limit, and the diagonal, which is no pair */
    gt_tensor limited;   /* without the diagonal */
    gt_tensor fragile;   /* a derivative of the quotient would be lost in rounding, or be that of a limit */
    gt_tensor unproven;  /* undivided, but the incoming gradient was 0, as in gt_jacobian, and showed nothing */
} pair_masks;

pair_masks gt__judge_pairs(const pair_problem *p);

/* Recorded zeros to add to the quotients. A later pass that goes on to the matrix fails on them at a fragile pair. One
 * that goes only to the incoming gradient gets NaN for the vectors of an unproven pair: that is harmless if they are
 * not used, and sends gt_jacobian by rows. `source` is any tensor whose history leads to the matrix. */
gt_tensor gt__derivative_guard(const pair_problem *p, const pair_masks *masks, gt_tensor source);

/* For the gradient g of a loss that treats equal values alike: the limit of (g[j] - g[i]) / (w[j] - w[i]) between each
 * value and its nearest neighbour, as constants. g and w are [..., k], with their history. */
gt_tensor gt__limits_of_slopes(spectral_op op, gt_tensor g, gt_tensor w);

#endif
