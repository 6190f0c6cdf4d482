#include "kernels/conv/stencil.h"

#include "kernels/simd/sum.h"

int64_t stencil_stride(const conv_arrays *c) {
    const geometry *g = c->g;
    const int64_t stride = g->stride[WIDTH_AXIS];
    if (!is_depthwise(c->sizes) || stride > 2) return 0;
    if (padded_length(g, DEPTH_AXIS) != 1 || g->out[DEPTH_AXIS] != 1) return 0;
    for (int axis = HEIGHT_AXIS; axis < PLANE_RANK; axis++) {
        if (g->size[axis] != SIDE || g->padding[axis] != 1 || g->dilation[axis] != 1) return 0;
        if (g->stride[axis] != stride || g->out[axis] != ceil_div(g->in[axis], stride)) return 0;
    }
    return stride;
}

static void compute_tiles(const job *work, const span *share) {
    const stencil_job *j = (const stencil_job *)work;
    wide *totals = (wide *)share->scratch;
    for (int64_t item = share->begin; item < share->end; item++) {
        const weight_tile tile = tile_of_item(j->c, &j->tiling, item);
        memset(totals, 0, TAPS * sizeof(wide));
        j->correlate(j, &tile, totals);
        for (int t = 0; t < TAPS; t++) {
            partial_of(j->c, &j->tiling, &tile)[t] = across(narrowed(&totals[t]), plus);
        }
    }
}

void run_stencil(gt_context *ctx, stencil_job *j) {
    const conv_arrays *c = j->c;
    j->base.cost = cost_of(c);
    if (c->wanted != CONV_WEIGHT) {
        j->base.items = c->sizes->samples * c->sizes->groups;
        gt__run_job(ctx, &j->base);
        return;
    }
    j->tiling = tile_weight(ctx, c, 1, TAPS);
    j->base.run = compute_tiles;
    j->base.items = j->tiling.items;
    j->base.scratch_bytes = TAPS * sizeof(wide);
    gt__run_job(ctx, &j->base);
    add_up_partials(ctx, c, j->tiling.partials, j->tiling.shares);
}
