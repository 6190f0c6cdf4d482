/* A channel's moments in batch norm, from the batch or from the running statistics. */
#ifndef GT_KERNELS_NORM_BATCH_STATISTICS_H
#define GT_KERNELS_NORM_BATCH_STATISTICS_H

#include "kernels/norm/norm_job.h"

ALWAYS_INLINE double values_per_channel(const norm_plan *plan) { return (double)(plan->samples * plan->plane); }

/* A channel's plane in each sample of an array like x. */
ALWAYS_INLINE block planes_of(const norm_plan *plan, const real *array, int64_t channel) {
    return (block){
        .x = array + channel * plan->plane,
        .runs = plan->samples,
        .step = plan->groups * plan->plane,
        .length = plan->plane,
    };
}

/* Gives and saves a channel's moments, and moves its running statistics. The variance that they get is unbiased. */
ALWAYS_INLINE moments conclude(const norm_job *n, int64_t channel, const statistics *s) {
    if (n->new_mean) {
        const double count = values_per_channel(&n->plan);
        const double unscale = 1 / (double)s->scale;
        const double mean_step = n->momentum * ((double)s->mean + s->rest) * unscale;
        const double variance_step = n->momentum * s->variance * (count / (count - 1)) * unscale * unscale;
        n->new_mean[channel] = (real)((1 - n->momentum) * (double)n->running_mean[channel] + mean_step);
        n->new_variance[channel] = (real)((1 - n->momentum) * (double)n->running_variance[channel] + variance_step);
    }
    const moments found = moments_of(s, n->plan.eps);
    if (n->saved) n->saved[channel] = found;
    return found;
}

/* The running moments of up to LANES channels, whose shifts are 0. */
typedef struct {
    real scale[LANES], mean[LANES], inverse[LANES];
} running_moments;

ALWAYS_INLINE moments running_moments_at(const running_moments *r, int64_t lane) {
    return (moments){.scale = r->scale[lane], .mean = r->mean[lane], .inverse = r->inverse[lane]};
}

/* It saves them too. A large mean is halved, and x with it, so that their difference cannot overflow. */
ALWAYS_INLINE void find_running_moments(const norm_job *n, int64_t first, int64_t count, running_moments *found) {
    const vec mean = load(n->running_mean + first, count);
    const vec scale = choose(magnitude(mean) > 1, splat((real)0.5), splat(1));
    const vec variance = load_or(n->running_variance + first, count, 1);
    store(found->scale, scale, LANES);
    store(found->mean, mean * scale, LANES);
    for (int lane = 0; lane < LANES; lane++) { /* all of them, so that the compiler takes the roots in vectors */
        found->inverse[lane] = (real)(1 / ((double)scale[lane] * sqrt((double)variance[lane] + n->plan.eps)));
    }
    for (int64_t c = 0; n->saved && c < count; c++) {
        n->saved[first + c] = running_moments_at(found, c);
    }
}

#endif
