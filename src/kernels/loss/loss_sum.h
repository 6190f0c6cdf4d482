/* The mean of a loss's terms over threads, with a second attempt if their sum is not finite. */
#ifndef GT_KERNELS_LOSS_LOSS_SUM_H
#define GT_KERNELS_LOSS_LOSS_SUM_H

#include "kernels/loss/loss.h"

#include <math.h>

/* A kernel makes this the first member of its job. */
typedef struct {
    job base;
    double shrink; /* what `run` multiplies each term by: 1 or LOSS_SHRINK */
    double *sums;  /* where `run` leaves the sum of each part */
} loss_sum;

static inline double sum_of_parts(gt_context *ctx, loss_sum *s, int parts, double shrink) {
    s->shrink = shrink;
    gt__run_job(ctx, &s->base);
    double total = 0;
    for (int part = 0; part < parts && ok(ctx); part++) {
        total += s->sums[part];
    }
    return total;
}

/* The sum of the terms over `divisor`. */
static inline double mean_of_terms(gt_context *ctx, loss_sum *s, double divisor) {
    const int parts = parts_for(ctx, s->base.items, s->base.cost);
    double only_sum = 0;
    s->sums = parts > 1 ? gt__scratch(ctx, parts, sizeof(double)) : &only_sum;
    double mean = sum_of_parts(ctx, s, parts, 1) / divisor;
    if (!isfinite(mean)) mean = sum_of_parts(ctx, s, parts, LOSS_SHRINK) / divisor / LOSS_SHRINK;
    s->sums = NULL;
    return mean;
}

#endif
