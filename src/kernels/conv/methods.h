/* The ways to compute a convolution, which conv.c chooses from, and what they share.
 *
 *     patches.c     any convolution, with vectors across channels
 *     rows.c        few channels, with vectors along the rows
 *     phases.c      the same, for the input's gradient under a stride
 *     pointwise.c   windows of one pixel, as plain matrix products
 *     depthwise.c   one input channel in each group, with vectors across planes
 *     flat.c        one channel in each group and 3 by 3 windows, with vectors along the plane
 *     halving.c     the same with a stride of 2, with vectors along the rows
 *     direct.c      one input channel in each group, by plain loops without scratch
 *
 * Tables and packed weights are shared by all threads. A thread's own scratch holds at most the sample that it works on
 * and a tile of the result. */
#ifndef GT_KERNELS_CONV_METHODS_H
#define GT_KERNELS_CONV_METHODS_H

#include "kernels/conv/conv.h"
#include "kernels/simd/vector.h"

/* A problem with products, on contiguous arrays. Only the wanted one is written. */
typedef struct {
    const conv_sizes *sizes;
    const geometry *g;
    real *input, *weight, *output;
    const real *bias; /* may be NULL */
    conv_role wanted;
} conv_arrays;

typedef void conv_method(gt_context *ctx, const conv_arrays *c);

#define convolve_depthwise VARIANT(convolve_depthwise)
#define convolve_flat VARIANT(convolve_flat)
#define convolve_halving VARIANT(convolve_halving)
#define convolve_pointwise VARIANT(convolve_pointwise)
#define output_by_patches VARIANT(output_by_patches)
#define input_by_patches VARIANT(input_by_patches)
#define weight_by_patches VARIANT(weight_by_patches)
#define convolve_by_rows VARIANT(convolve_by_rows)
#define input_by_phases VARIANT(input_by_phases)
#define weight_by_rows VARIANT(weight_by_rows)
#define weight_by_exchange VARIANT(weight_by_exchange)
#define convolve_directly VARIANT(convolve_directly)
conv_method convolve_depthwise;
conv_method convolve_flat;
conv_method convolve_halving;
conv_method convolve_directly;
conv_method convolve_pointwise; /* not for a wanted weight */
conv_method weight_by_exchange; /* for windows of one pixel */
conv_method output_by_patches;
conv_method input_by_patches;
conv_method weight_by_patches;
conv_method input_by_phases;
conv_method convolve_by_rows; /* not for a wanted weight, or for an input under a stride */
conv_method weight_by_rows;

/* The fraction of their vectors' lanes that the last three would use; 0 where they do not apply. */
#define lanes_used_by_rows VARIANT(lanes_used_by_rows)
double lanes_used_by_rows(const conv_arrays *c);

/* Of a bundle with so many padded planes in each lane; 0 where those are too large for convolve_depthwise. */
#define bundle_bytes VARIANT(bundle_bytes)
int64_t bundle_bytes(const geometry *g, int64_t channels);

/* The stride, 1 or 2, if the windows suit convolve_flat or convolve_halving; else 0. */
#define stencil_stride VARIANT(stencil_stride)
int64_t stencil_stride(const conv_arrays *c);

/* ---- One group's part of each array */

static inline real *input_of(const conv_arrays *c, int64_t sample, int64_t group) {
    return c->input + (sample * c->sizes->groups + group) * c->sizes->in_channels * volume(c->g->in);
}

static inline real *output_of(const conv_arrays *c, int64_t sample, int64_t group) {
    return c->output + (sample * c->sizes->groups + group) * c->sizes->out_channels * volume(c->g->out);
}

/* The input elements that one output element depends on. */
static inline int64_t patch_size(const conv_arrays *c) { return c->sizes->in_channels * volume(c->g->size); }

static inline int64_t taps_side_by_side(const geometry *g) {
    return g->dilation[WIDTH_AXIS] == 1 ? g->size[WIDTH_AXIS] : 1;
}

static inline real *weight_of(const conv_arrays *c, int64_t group) {
    return c->weight + group * c->sizes->out_channels * patch_size(c);
}

static inline int64_t weight_count(const conv_arrays *c) {
    return c->sizes->groups * c->sizes->out_channels * patch_size(c);
}

static inline double cost_of(const conv_arrays *c) {
    enum { TILED_PRODUCTS_PER_COST = 4 };
    const double products = (double)c->sizes->samples * (double)volume(c->g->out) * (double)weight_count(c);
    return is_depthwise(c->sizes) ? products : products / TILED_PRODUCTS_PER_COST;
}

/* planes[i][j] += bias[i] */
#define add_bias VARIANT(add_bias)
void add_bias(const real *bias, int64_t channels, int64_t pixels, real *planes);

/* Sets a wanted input or output to its bias, or to 0. */
#define fill_with_bias VARIANT(fill_with_bias)
void fill_with_bias(const conv_arrays *c);

/* ---- A weight's gradient is a sum over the samples. Threads divide it by its own tiles. Only where those are too few
 * do they also divide the samples, and each share of those then has a partial gradient. So all partial gradients
 * together take a few tiles for each thread, however large the weight and the batch are. */

/* The fewest repeats of `count` things, from 1 to `most`, that nearly fill a whole number of rounds of `round`. */
#define repeats_to_fill VARIANT(repeats_to_fill)
int64_t repeats_to_fill(int64_t count, int64_t round, int64_t most);

/* Into how many shares to divide `samples`. */
static inline int64_t shares_for(const gt_context *ctx, const conv_arrays *c, int64_t tiles, int64_t samples) {
    return repeats_to_fill(tiles, parts_for(ctx, tiles * samples, cost_of(c)), samples);
}

/* A share of the samples for one tile, which has all taps of some of a group's input and output channels. */
typedef struct {
    int64_t share, first_sample, end_sample;
    int64_t group;
    int64_t first_input, inputs;
    int64_t first_output, outputs;
} weight_tile;

/* A job's items are [shares, groups, input blocks, output blocks]. */
typedef struct {
    int64_t inputs, outputs; /* the channels of a whole block */
    int64_t input_blocks, output_blocks;
    int64_t shares, items;
    real *partials; /* NULL for lack of scratch */
} weight_tiling;

/* With blocks of `outputs` channels, and of about `most_taps` taps of the input's channels. */
#define tile_weight VARIANT(tile_weight)
weight_tiling tile_weight(gt_context *ctx, const conv_arrays *c, int64_t outputs, int64_t most_taps);

#define tile_of_item VARIANT(tile_of_item)
weight_tile tile_of_item(const conv_arrays *c, const weight_tiling *tiling, int64_t item);

/* Where a tile starts in its partial gradient, whose rows are patch_size(c) apart. */
static inline real *partial_of(const conv_arrays *c, const weight_tiling *tiling, const weight_tile *tile) {
    const int64_t filter = tile->group * c->sizes->out_channels + tile->first_output;
    return tiling->partials + tile->share * weight_count(c) + filter * patch_size(c) +
           tile->first_input * volume(c->g->size);
}

/* The first sample of a share; for share == shares, the end. */
static inline int64_t start_of_share(int64_t share, int64_t shares, int64_t samples) {
    return share * (samples / shares) + min64(share, samples % shares);
}

/* Room for this many partial gradients, one after the other; for just one, the weight itself. NULL on failure. */
static inline real *room_for_partials(gt_context *ctx, const conv_arrays *c, int64_t partials) {
    return partials == 1 ? c->weight : gt__scratch(ctx, partials * weight_count(c), sizeof(real));
}

/* Writes their sum to the weight. */
#define add_up_partials VARIANT(add_up_partials)
void add_up_partials(gt_context *ctx, const conv_arrays *c, const real *partials, int64_t count);

#endif
