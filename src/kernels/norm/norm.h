/* The norms. Each sees x as [samples, groups, channels, plane], and its weight and bias as [groups, channels]:
 *
 *     layer and RMS norm   [rows, 1, length, 1]
 *     group norm           [N, G, C / G, plane]
 *     batch norm           [N, C, 1, plane]
 *
 * y = h * weight + bias, where h = (x - mean) / sqrt(variance + eps) over one group of one sample, or of all. */
#ifndef GT_KERNELS_NORM_NORM_H
#define GT_KERNELS_NORM_NORM_H

#include "kernels/kernel.h"

typedef enum {
    NORM_BY_RMS,     /* as the next, but the mean is taken as 0 */
    NORM_BY_SAMPLE,  /* the statistics of a group in one sample */
    NORM_BY_BATCH,   /* those of a group in all samples */
    NORM_BY_RUNNING, /* the running ones, which do not depend on x */
} norm_kind;

typedef struct {
    norm_kind kind;
    int64_t samples, groups, channels, plane;
    double eps;
} norm_plan;

static inline bool is_batch_norm(const norm_plan *plan) {
    return plan->kind == NORM_BY_BATCH || plan->kind == NORM_BY_RUNNING;
}

/* What the backward pass needs of each set of statistics: h = (x * scale - mean) * inverse + shift.
 * The scale is a power of two, and 1 for ordinary data. The shift makes up for the rounding of the mean. */
enum { MOMENT_SCALE, MOMENT_MEAN, MOMENT_INVERSE, MOMENT_SHIFT, MOMENT_FIELDS };

/* All tensors but `out` and `x` are optional. */
typedef struct {
    WRITES(out, moments,            /* moments: [samples, or 1 for batch norm, groups, MOMENT_FIELDS] */
           new_mean, new_variance); /* the running statistics, moved by `momentum` towards the batch's */
    READS(x, weight, bias, running_mean, running_variance);
    norm_plan plan;
    double momentum;
} norm_problem;
FORM(norm_problem, NO_EFFECT, plan.kind, plan.samples, plan.groups, plan.channels, plan.plane, plan.eps, momentum);

typedef void norm_kernel(gt_context *ctx, const norm_problem *p);
DECLARE_VARIANTS(norm_kernel, norm);

/* The gradients and the weight are optional. NORM_BY_RUNNING needs x only for the weight's gradient. */
typedef struct {
    WRITES(x_grad, weight_grad, bias_grad);
    READS(grad, x, weight, moments);
    norm_plan plan;
} norm_gradient_problem;
FORM(norm_gradient_problem, NO_EFFECT, plan.kind, plan.samples, plan.groups, plan.channels, plan.plane, plan.eps);

typedef void norm_gradient_kernel(gt_context *ctx, const norm_gradient_problem *p);
DECLARE_VARIANTS(norm_gradient_kernel, norm_gradient);

#endif
