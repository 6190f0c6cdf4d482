/* The optimizers' updates, each in one pass over its arrays. All tensors are contiguous. They need no scratch, and so
 * cannot fail. Both take the rate as lr * lr_scale, where `lr` is an F64 scalar.
 *
 * A running average that is subnormal becomes 0 within a few steps. It could stay subnormal for good, as rounding
 * undoes its decay, and on many processors that makes every later step several times slower. */
#ifndef GT_KERNELS_OPTIM_UPDATE_H
#define GT_KERNELS_OPTIM_UPDATE_H

#include "kernels/elementwise/map.h"

/* What the user may change for a group of parameters between two steps. */
typedef struct {
    double lr_scale, weight_decay;
} group_settings;

typedef struct {
    WRITES(param, velocity); /* velocity: NULL without momentum */
    READS(grad, lr, rows); /* optional, without momentum and decay: `grad` is of just these rows, which are in range */
    const group_settings *group;
    double momentum;
    bool nesterov;
} sgd_problem;
FORM(sgd_problem, NO_EFFECT, group, momentum, nesterov);

typedef void sgd_kernel(gt_context *ctx, const sgd_problem *p);
DECLARE_VARIANTS(sgd_kernel, sgd);

/* Where a mean square does not fit the dtype, but matters, its element holds minus its square root. */
typedef struct {
    WRITES(param, steps, /* steps: an I64 scalar, which is raised by 1 */
           mean, mean_square);
    READS(grad, lr);
    const group_settings *group;
    double beta1, beta2, eps;
    bool decoupled;
} adam_problem;
FORM(adam_problem, NO_EFFECT, group, beta1, beta2, eps, decoupled);

typedef void adam_kernel(gt_context *ctx, const adam_problem *p);
DECLARE_VARIANTS(adam_kernel, adam);

extern const map gt__blend_map; /* x + p * (y - x) */

#endif
