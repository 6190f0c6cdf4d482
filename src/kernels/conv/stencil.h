/* What the two methods for depthwise windows of 3 by 3 with a padding of 1 share. Most networks have no others. */
#ifndef GT_KERNELS_CONV_STENCIL_H
#define GT_KERNELS_CONV_STENCIL_H

#include "kernels/conv/methods.h"

enum { SIDE = 3, TAPS = SIDE * SIDE };

typedef struct {
    vec taps[SIDE][SIDE];
    vec bias;
} filter;

ALWAYS_INLINE filter filter_of(const conv_arrays *c, int64_t channel, bool reversed) {
    filter f;
    f.bias = splat(c->bias ? c->bias[channel] : 0);
    UNROLLED
    for (int t = 0; t < TAPS; t++) {
        f.taps[t / SIDE][t % SIDE] = splat(c->weight[channel * TAPS + (reversed ? TAPS - 1 - t : t)]);
    }
    return f;
}

typedef struct stencil_job {
    job base; /* items: planes, or the tiles of the weight */
    const conv_arrays *c;
    const lane_int *masks; /* for flat.c */

    /* For the weight. The function adds a channel's products in the tile's samples to the totals of its taps. */
    void (*correlate)(const struct stencil_job *j, const weight_tile *tile, wide *totals);
    weight_tiling tiling;
} stencil_job;

/* The caller sets `c`, `correlate`, and the `run` for planes. */
#define run_stencil VARIANT(run_stencil)
void run_stencil(gt_context *ctx, stencil_job *j);

#endif
