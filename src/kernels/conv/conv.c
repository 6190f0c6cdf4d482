/* Chooses how to compute a convolution, and holds the small jobs that the methods share. */
#include "kernels/conv/methods.h"

#include "kernels/conv/padding.h"
#include "kernels/elementwise/copy.h"
#include "kernels/matmul/tile.h"

void add_bias(const real *bias, int64_t channels, int64_t pixels, real *planes) {
    const int64_t last = max64(pixels - LANES, 0);
    for (int64_t channel = 0; channel < channels; channel++) {
        const vec term = splat(bias[channel]);
        real *plane = planes + channel * pixels;
        const vec end = load(plane + last, pixels - last) + term; /* it overlaps the others, to be whole */
        for (int64_t j = 0; j < last; j += LANES) {
            store(plane + j, load(plane + j, LANES) + term, LANES);
        }
        store(plane + last, end, pixels - last);
    }
}

void fill_with_bias(const conv_arrays *c) {
    const conv_sizes *s = c->sizes;
    const bool forward = c->wanted == CONV_OUTPUT;
    const int64_t channels = s->groups * (forward ? s->out_channels : s->in_channels);
    const int64_t pixels = volume(forward ? c->g->out : c->g->in);
    real *result = forward ? c->output : c->input;
    memset(result, 0, (size_t)(s->samples * channels * pixels) * sizeof(real));
    for (int64_t sample = 0; c->bias && sample < s->samples; sample++) {
        add_bias(c->bias, channels, pixels, result + sample * channels * pixels);
    }
}

int64_t repeats_to_fill(int64_t count, int64_t round, int64_t most) {
    enum { USED_PER_WASTED = 6 };
    int64_t repeats = 1;
    while (repeats < most) {
        const int64_t used = repeats * count;
        if ((round_up(used, round) - used) * USED_PER_WASTED <= used) break;
        repeats++;
    }
    return repeats;
}

weight_tiling tile_weight(gt_context *ctx, const conv_arrays *c, int64_t outputs, int64_t most_taps) {
    const conv_sizes *s = c->sizes;
    const int64_t most_inputs = max64(most_taps / volume(c->g->size), 1);
    weight_tiling tiling = {
        .outputs = outputs,
        .input_blocks = ceil_div(s->in_channels, most_inputs),
        .output_blocks = ceil_div(s->out_channels, outputs),
    };
    const int64_t tiles = s->groups * tiling.input_blocks * tiling.output_blocks;
    tiling.inputs = ceil_div(s->in_channels, tiling.input_blocks);
    tiling.shares = shares_for(ctx, c, tiles, s->samples);
    tiling.items = tiling.shares * tiles;
    tiling.partials = room_for_partials(ctx, c, tiling.shares);
    return tiling;
}

weight_tile tile_of_item(const conv_arrays *c, const weight_tiling *tiling, int64_t item) {
    const conv_sizes *s = c->sizes;
    const int64_t first_output = item % tiling->output_blocks * tiling->outputs;
    const int64_t first_input = item / tiling->output_blocks % tiling->input_blocks * tiling->inputs;
    const int64_t share_and_group = item / tiling->output_blocks / tiling->input_blocks;
    const int64_t share = share_and_group / s->groups;
    return (weight_tile){
        .share = share,
        .first_sample = start_of_share(share, tiling->shares, s->samples),
        .end_sample = start_of_share(share + 1, tiling->shares, s->samples),
        .group = share_and_group % s->groups,
        .first_input = first_input,
        .inputs = min64(tiling->inputs, s->in_channels - first_input),
        .first_output = first_output,
        .outputs = min64(tiling->outputs, s->out_channels - first_output),
    };
}

void add_up_partials(gt_context *ctx, const conv_arrays *c, const real *partials, int64_t count) {
    if (!ok(ctx) || partials == c->weight) return;
    const int64_t length = weight_count(c);
    memcpy(c->weight, partials, (size_t)length * sizeof(real));
    add_layers(ctx, c->weight, partials + length, count - 1, length);
}

/* ---- The choice of method */

/* Whether each window is the one pixel under it. */
static bool is_pointwise(const geometry *g) {
    for (int axis = 0; axis < PLANE_RANK; axis++) {
        if (g->size[axis] != 1 || g->stride[axis] != 1 || g->padding[axis] != 0) return false;
        if (g->in[axis] != g->out[axis]) return false; /* as with output padding */
    }
    return true;
}

/* Whether a plane fills vectors well enough for them to run along it. */
static bool fills_vectors(const geometry *g) {
    enum { FEWEST_VECTORS = 3 };
    return volume(g->in) % LANES == 0 || volume(g->in) >= FEWEST_VECTORS * (int64_t)LANES;
}

/* The methods' relative speeds with every lane in use, as measured. */
#define SPEED_OF_PATCHES 1.0
#define SPEED_OF_NARROW_PATCHES 0.7 /* one vector wide */
#define SPEED_OF_ROWS 0.9
#define SPEED_OF_WEIGHT_BY_ROWS (VECTOR_BYTES == 64 ? 0.75 : 0.55)
#define SPEED_OF_SPLITTING 0.85 /* a factor, for rows with a stride of 2 */
#define SPEED_OF_SHORT_SPLITTING 0.4
#define SPEED_OF_PHASES 0.5
#define SPEED_OF_BUNDLES 0.75

/* Rows and patches are slower where a tile of results has only one or two channels, so these are set against that. */
#define SPEED_OF_THIN_BUNDLES 1.15 /* also for every input's gradient, which has one channel */
#define SPEED_OF_FLAT 2.6
#define SPEED_OF_HALVING (VECTOR_BYTES == 64 ? 2.2 : 1.4)
#define SPEED_OF_SPREADING 2.8 /* halving, for the input's gradient */
#define SPEED_OF_SPILLING 0.9  /* for the weight's, whose sums need more than 16 registers */

static double lanes_used_by(int64_t count) { return (double)count / (double)round_up(count, LANES); }

static double speed_along_rows(const conv_arrays *c) {
    const double lanes_used = lanes_used_by_rows(c);
    if (c->wanted == CONV_INPUT && has_gaps(c->g)) { /* placing a pixel takes as long as half a vector of products */
        const double products = (double)(c->sizes->out_channels * volume(c->g->size)) * (double)volume(c->g->out);
        const int64_t lanes_of_pixels = volume(c->g->in) * LANES;
        return SPEED_OF_PHASES * lanes_used * products / (products + (double)lanes_of_pixels / 2);
    }
    const bool sums_blocks = c->wanted == CONV_WEIGHT && !is_depthwise(c->sizes);
    const bool splits = c->wanted != CONV_INPUT && c->g->stride[WIDTH_AXIS] > 1;
    const double splitting = c->g->out[WIDTH_AXIS] < LANES ? SPEED_OF_SHORT_SPLITTING : SPEED_OF_SPLITTING;
    return (sums_blocks ? SPEED_OF_WEIGHT_BY_ROWS : SPEED_OF_ROWS) * (splits ? splitting : 1) * lanes_used;
}

static double speed_of_patches(int64_t channels) {
    return (channels <= LANES ? SPEED_OF_NARROW_PATCHES : SPEED_OF_PATCHES) * lanes_used_by(channels);
}

static double speed_across_channels(const conv_arrays *c) {
    const conv_sizes *s = c->sizes;
    if (is_depthwise(s)) return 0; /* see conv_problem */
    if (c->wanted == CONV_INPUT) {
        enum { PRODUCTS_LOST_PER_SUM = 8 }; /* in the time that it takes to add one to the sample */
        const double busy = (double)s->out_channels / (double)(s->out_channels + PRODUCTS_LOST_PER_SUM);
        return SPEED_OF_PATCHES * busy * lanes_used_by(taps_side_by_side(c->g) * s->in_channels);
    }
    return speed_of_patches(s->out_channels);
}

/* Bundles of large planes take much scratch, so they need most of their lanes, and a lack of other good ways. */
static double speed_across_planes(const conv_arrays *c, double speed_of_rows) {
    enum { SMALL_BUNDLE_BYTES = 256 * 1024 };
    const conv_sizes *s = c->sizes;
    const bool wants_input = c->wanted == CONV_INPUT;
    const double lanes_used = lanes_used_by(s->samples * s->groups);
    const int64_t bytes = bundle_bytes(c->g, wants_input && !has_gaps(c->g) ? s->out_channels : 1);
    if (bytes == 0) return 0;
    const bool uses_most_lanes = lanes_used > 0.5;
    const bool has_good_rows = speed_of_rows > SPEED_OF_ROWS / 2;
    if (bytes > SMALL_BUNDLE_BYTES && (!uses_most_lanes || has_good_rows)) return 0;
    return (s->out_channels <= 2 || wants_input ? SPEED_OF_THIN_BUNDLES : SPEED_OF_BUNDLES) * lanes_used;
}

static double speed_of_flat(const conv_arrays *c) {
    const int64_t pixels = volume(c->g->in);
    enum { SUMMING_VECTORS = 8 };         /* that take as long as adding up a channel's lanes, once for all samples */
    const double starting_vectors = 0.25; /* likewise, as starting on a plane */
    const double lost = c->wanted == CONV_WEIGHT ? SUMMING_VECTORS / (double)c->sizes->samples : starting_vectors;
    const double vectors = (double)ceil_div(pixels, LANES);
    return SPEED_OF_FLAT * lanes_used_by(pixels) * vectors / (vectors + lost);
}

static double speed_of_halving(const conv_arrays *c) {
    const int64_t fewest_columns = VECTOR_BYTES == 64 ? LANES / 2 : LANES; /* only AVX-512 has quick short stores */
    if (c->g->out[WIDTH_AXIS] < fewest_columns) return 0;
    const double lanes_used = lanes_used_by(c->g->out[WIDTH_AXIS]);
    if (c->wanted == CONV_WEIGHT && VECTOR_BYTES == 32) return SPEED_OF_SPILLING * lanes_used;
    return (c->wanted == CONV_INPUT ? SPEED_OF_SPREADING : SPEED_OF_HALVING) * lanes_used;
}

/* Most methods multiply weights by the zeros of a border, which the plain formula leaves out. */
static bool is_finite_weight(const conv_arrays *c) {
    const int64_t count = weight_count(c);
    ivec doubts = {0};
    for (int64_t j = 0; j < count; j += LANES) {
        doubts |= is_nan(load(c->weight + j, count - j) * 0);
    }
    return !in_any_lane(doubts);
}

static bool suits_exchange(const conv_arrays *c) {
    const double speed = speed_of_patches(c->sizes->in_channels);
    return speed > speed_across_channels(c) && speed > speed_along_rows(c);
}

static conv_method *choose_method(const conv_arrays *c) {
    const conv_sizes *s = c->sizes;
    const bool wants_weight = c->wanted == CONV_WEIGHT;
    if (is_pointwise(c->g) && !is_depthwise(s)) {
        if (!wants_weight && (fills_vectors(c->g) || s->samples == 1)) return convolve_pointwise;
        if (wants_weight && suits_exchange(c)) return weight_by_exchange;
    }
    const double by_rows = speed_along_rows(c);
    const double by_patches = speed_across_channels(c);
    if (is_depthwise(s) || (s->in_channels == 1 && s->groups > 1)) {
        if (!wants_weight && !is_finite_weight(c)) return convolve_directly;
        const double by_bundles = LANES > 1 ? speed_across_planes(c, by_rows) : 0;
        if (stencil_stride(c) == 1 && speed_of_flat(c) > by_bundles) return convolve_flat;
        if (stencil_stride(c) == 2 && speed_of_halving(c) > by_bundles) return convolve_halving;
        if (LANES > 1 && by_bundles > by_rows && by_bundles > by_patches) return convolve_depthwise;
        if (by_rows == 0 && by_patches == 0) return convolve_directly;
    }
    if (wants_weight) return by_rows > by_patches ? weight_by_rows : weight_by_patches;
    if (c->wanted == CONV_OUTPUT) return by_rows > by_patches ? convolve_by_rows : output_by_patches;
    if (by_rows <= by_patches || !is_finite_weight(c)) return input_by_patches;
    return LANES > 1 && has_gaps(c->g) ? input_by_phases : convolve_by_rows;
}

/* ---- The kernel */

static real *array_of(gt_context *ctx, const conv_problem *p, conv_role role) {
    return role == p->wanted ? (real *)p->result->data : (real *)gt__dense(ctx, p->operands[role]);
}

void VARIANT(conv)(gt_context *ctx, const conv_problem *p) {
    INVARIANT(!p->bias || p->wanted != CONV_WEIGHT);
    if (p->result->count == 0) return;
    conv_arrays c = {.sizes = &p->sizes, .g = &p->sizes.window, .bias = gt__dense(ctx, p->bias), .wanted = p->wanted};
    if (has_no_products(&p->sizes)) {
        c.input = c.output = (real *)p->result->data;
        if (p->wanted == CONV_WEIGHT) {
            memset(p->result->data, 0, (size_t)p->result->count * sizeof(real));
        } else {
            fill_with_bias(&c);
        }
        return;
    }
    c.input = array_of(ctx, p, CONV_INPUT);
    c.weight = array_of(ctx, p, CONV_WEIGHT);
    c.output = array_of(ctx, p, CONV_OUTPUT);
    if (ok(ctx)) choose_method (&c)(ctx, &c);
}
