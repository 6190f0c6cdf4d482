/* Convolution with one input channel in each group, and its two gradients. A bundle of up to LANES planes is
 * interleaved inside a border of zeros, one plane to a lane. So every window, stride and size of plane fills the
 * vectors, and a tap of a window is one load. The windows' own elements pass through a small chunk, interleaved too. */
#include "kernels/conv/methods.h"

#include "kernels/conv/lanes.h"
#include "kernels/conv/padding.h"
#include "kernels/elementwise/copy_matrix.h"
#include "kernels/simd/sum.h"

enum {
    ABREAST = 8, /* windows that advance together, so that they share a tap's weight and do not wait for each other */
    CHUNK = 64,  /* windows; the weight's sums are settled after each chunk */
    LONGEST_CHUNK = CHUNK + LANES - 1,
};

int64_t bundle_bytes(const geometry *g, int64_t channels) {
    enum { MOST_GROWTH = 4 }; /* of the planes and the window together, by the padding */
    double padded = 1;
    for (int axis = 0; axis < PLANE_RANK; axis++) {
        padded *= (double)padded_length(g, axis);
    }
    const int64_t lanes = LANES;
    const int64_t unpadded = volume(g->in) + volume(g->out) + volume(g->size);
    if (padded > (double)(MOST_GROWTH * unpadded) || padded * (double)(channels * lanes) > INT32_MAX) return 0;
    return padded_volume(g) * channels * (int64_t)sizeof(vec);
}

/* Windows slide over the `inner` planes, which are padded, and each has an element of the `outer` ones. Those are the
 * input and the output, unless the job is reversed. A lane has one group of one sample. */
typedef struct {
    job base; /* items: bundles; for the weight, [shares, tiles] */
    const conv_arrays *c;
    geometry g;
    bool is_reversed;
    real *inner, *outer;
    int64_t inner_channels, outer_channels; /* of a group */
    int64_t lanes;                          /* of all bundles together */

    /* Offsets in the padded planes, [inner_channels, padded..., LANES] */
    int32_t *pixel_at, *window_at;
    int32_t *tap_at; /* from the start of a window */
    int64_t patch;   /* the taps of all inner channels */

    int32_t chunk_at[LONGEST_CHUNK]; /* offsets in a chunk */

    /* [outer_channels * patch weights and then the biases, pitch]. After the last group come the first ones again. */
    real *parameters;
    int64_t pitch;

    /* For the weight. A round is so many samples that their planes nearly fill whole bundles. Each of those is a tile:
     * its lanes have the same groups in every round. Each sample of a round has a partial gradient in each share. */
    int64_t round_samples, rounds;
    int64_t tiles, shares;
    real *partials;
} depthwise_job;

/* One thread's scratch, and the lanes that it holds now. */
typedef struct {
    real *padded;
    vec *chunk;
    vec *recent;  /* the weight's gradient, [outer_channels, patch], since it was last settled */
    wide *totals; /* likewise */
    int64_t first, width;
    int64_t next; /* how many lanes further on the following bundle is */
} bundle;

static int64_t padded_plane(const depthwise_job *d) { return padded_volume(&d->g) * LANES; }

static bundle lay_out(const depthwise_job *d, carver *scratch) {
    const int64_t sums = d->c->wanted == CONV_WEIGHT ? d->outer_channels * d->patch : 0;
    bundle b = {.next = d->c->wanted == CONV_WEIGHT ? d->round_samples * d->c->sizes->groups : LANES};
    b.padded = carve_zeros(scratch, d->inner_channels * padded_plane(d));
    b.chunk = carve(scratch, min64(LONGEST_CHUNK, volume(d->g.out)), sizeof(vec));
    b.recent = carve(scratch, sums, sizeof(vec));
    b.totals = carve(scratch, sums, sizeof(wide));
    return b;
}

/* ---- Tables */

/* Of a grid of points that are `step` apart, from `origin` on. */
static void list_grid(const depthwise_job *d, const int64_t *count, const int64_t *step, int64_t origin, int32_t *at) {
    for (int64_t i = 0; i < count[DEPTH_AXIS]; i++) {
        for (int64_t j = 0; j < count[HEIGHT_AXIS]; j++) {
            const int64_t row = origin + padded_offset(&d->g, i * step[DEPTH_AXIS], j * step[HEIGHT_AXIS], 0);
            for (int64_t l = 0; l < count[WIDTH_AXIS]; l++) {
                *at++ = (int32_t)((row + l * step[WIDTH_AXIS]) * LANES);
            }
        }
    }
}

static void reverse(int32_t *offsets, int64_t count) {
    for (int64_t i = 0; i < count / 2; i++) {
        const int32_t early = offsets[i];
        offsets[i] = offsets[count - 1 - i];
        offsets[count - 1 - i] = early;
    }
}

/* False for lack of scratch. */
static bool make_tables(gt_context *ctx, depthwise_job *d) {
    static const int64_t adjacent[PLANE_RANK] = {1, 1, 1};
    const geometry *g = &d->g;
    const int64_t taps = volume(g->size);
    d->pixel_at = gt__scratch(ctx, volume(g->in) + volume(g->out) + d->patch, sizeof(int32_t));
    if (!d->pixel_at) return false;
    d->window_at = d->pixel_at + volume(g->in);
    d->tap_at = d->window_at + volume(g->out);
    list_grid(d, g->in, adjacent, start_of_row(g, 0, 0), d->pixel_at);
    list_grid(d, g->out, g->stride, 0, d->window_at);
    for (int32_t i = 0; i < LONGEST_CHUNK; i++) {
        d->chunk_at[i] = i * LANES;
    }
    for (int64_t channel = 0; channel < d->inner_channels; channel++) {
        int32_t *tap_at = d->tap_at + channel * taps;
        list_grid(d, g->size, g->dilation, channel * padded_volume(g), tap_at);
        if (d->is_reversed) reverse(tap_at, taps);
    }
    return true;
}

/* From values [groups, rows] to [rows, pitch]. */
static void pack_rows(const depthwise_job *d, const real *values, int64_t rows, real *packed) {
    const int64_t groups = d->c->sizes->groups;
    copy_matrix(rows, groups, &(strided_matrix){.data = values, .row_step = 1, .col_step = rows}, packed, d->pitch,
                true);
    for (real *row = packed; row < packed + rows * d->pitch; row += d->pitch) {
        for (int64_t j = groups; j < d->pitch; j++) {
            row[j] = row[j - groups];
        }
    }
}

static bool pack_parameters(gt_context *ctx, depthwise_job *d) {
    const conv_arrays *c = d->c;
    const int64_t weights = d->outer_channels * d->patch;
    const int64_t biases = c->wanted == CONV_OUTPUT ? c->sizes->out_channels : 1;
    d->pitch = c->sizes->groups + (c->sizes->groups % LANES == 0 ? 0 : LANES);
    d->parameters = gt__scratch(ctx, (weights + biases) * d->pitch, sizeof(real));
    if (!d->parameters) return false;
    pack_rows(d, c->weight, weights, d->parameters);
    if (c->bias) pack_rows(d, c->bias, biases, d->parameters + weights * d->pitch);
    return true;
}

/* A row of the parameters, for the bundle's lanes. */
static const real *parameters_of(const depthwise_job *d, const bundle *b, int64_t row) {
    return d->parameters + row * d->pitch + b->first % d->c->sizes->groups;
}

static vec bias_of(const depthwise_job *d, const bundle *b, int64_t channel) {
    return d->c->bias ? load(parameters_of(d, b, d->outer_channels * d->patch + channel), LANES) : splat(0);
}

/* ---- Between planes and chunks */

/* The last takes in what would be too short to transpose in whole vectors. */
static int64_t next_chunk(int64_t left) { return left <= LONGEST_CHUNK ? left : CHUNK; }

/* A channel of the bundle's groups, in an array with so many channels to a group and elements to a plane. */
static plane_runs planes_of(const bundle *b, real *array, int64_t channels, int64_t channel, int64_t elements) {
    enum { LONG_PLANE = 4096 / sizeof(real), NEAR = 256 / sizeof(real) }; /* long ones would push the bundle out */
    return (plane_runs){
        .data = array + (b->first * channels + channel) * elements,
        .step = channels * elements,
        .width = b->width,
        .count = elements,
        .ahead = elements > LONG_PLANE ? NEAR : b->next * channels * elements,
    };
}

static void read_inner(const depthwise_job *d, const bundle *b) {
    for (int64_t channel = 0; channel < d->inner_channels; channel++) {
        const plane_runs planes = planes_of(b, d->inner, d->inner_channels, channel, volume(d->g.in));
        planes_to_lanes(&planes, b->padded + channel * padded_plane(d), d->pixel_at);
    }
}

/* The chunk of an outer channel that starts at this window. */
static plane_runs outer_chunk(const depthwise_job *d, const bundle *b, int64_t channel, int64_t first) {
    plane_runs planes = planes_of(b, d->outer, d->outer_channels, channel, volume(d->g.out));
    planes.data += first;
    planes.count = next_chunk(planes.count - first);
    return planes;
}

/* ---- The three loops. Each takes `count` windows, which is a constant, and their elements of the chunk. */

/* What they need of one outer channel, in a copy that stores cannot alias. */
typedef struct {
    const int32_t *tap_at;
    int64_t patch, pitch;
    const real *weights; /* [patch, pitch] */
    vec bias;
    vec *sums; /* of the weight's gradient, [patch] */
} bundle_filter;

typedef void window_loop(const bundle_filter *f, real *const *windows, vec *outer, int count);

/* outer[j] = bias + the sum over t of windows[j][t] * weights[t] */
ALWAYS_INLINE void gather(const bundle_filter *f, real *const *windows, vec *outer, int count) {
    vec sums[ABREAST];
    UNROLLED
    for (int j = 0; j < count; j++) {
        sums[j] = f->bias;
    }
    for (int64_t t = 0; t < f->patch; t++) {
        const vec weight = load(f->weights + t * f->pitch, LANES);
        UNROLLED
        for (int j = 0; j < count; j++) {
            sums[j] += load(windows[j] + f->tap_at[t], LANES) * weight;
        }
    }
    UNROLLED
    for (int j = 0; j < count; j++) {
        outer[j] = sums[j];
    }
}

/* windows[j][t] += outer[j] * weights[t] */
ALWAYS_INLINE void scatter(const bundle_filter *f, real *const *windows, vec *outer, int count) {
    vec factors[ABREAST];
    UNROLLED
    for (int j = 0; j < count; j++) {
        factors[j] = outer[j];
    }
    for (int64_t t = 0; t < f->patch; t++) {
        const vec weight = load(f->weights + t * f->pitch, LANES);
        const int64_t tap = f->tap_at[t];
        UNROLLED
        for (int j = 0; j < count; j++) {
            store(windows[j] + tap, load(windows[j] + tap, LANES) + factors[j] * weight, LANES);
        }
    }
}

/* sums[t] += the sum over j of windows[j][t] * outer[j] */
ALWAYS_INLINE void correlate(const bundle_filter *f, real *const *windows, vec *outer, int count) {
    vec factors[ABREAST];
    UNROLLED
    for (int j = 0; j < count; j++) {
        factors[j] = outer[j];
    }
    for (int64_t t = 0; t < f->patch; t++) {
        vec halves[2] = {{0}, {0}};
        UNROLLED
        for (int j = 0; j < count; j++) {
            halves[j % 2] += load(windows[j] + f->tap_at[t], LANES) * factors[j];
        }
        f->sums[t] += halves[0] + halves[1];
    }
}

/* Takes the windows from the ith on, `abreast` at a time while there are so many. Returns where it stopped. */
ALWAYS_INLINE int64_t take_windows(window_loop *loop, const bundle_filter *f, const bundle *b, const int32_t *window_at,
                                   int64_t i, int64_t count, int abreast) {
    for (; i + abreast <= count; i += abreast) {
        real *windows[ABREAST];
        UNROLLED
        for (int j = 0; j < abreast; j++) {
            windows[j] = b->padded + window_at[i + j];
        }
        loop(f, windows, b->chunk + i, abreast);
    }
    return i;
}

ALWAYS_INLINE void take_chunk(window_loop *loop, bundle_filter f, const bundle *b, const int32_t *window_at,
                              int64_t count) {
    int64_t i = take_windows(loop, &f, b, window_at, 0, count, ABREAST);
    i = take_windows(loop, &f, b, window_at, i, count, ABREAST / 2);
    take_windows(loop, &f, b, window_at, i, count, 1);
}

static bundle_filter taps_of(const depthwise_job *d) {
    return (bundle_filter){.tap_at = d->tap_at, .patch = d->patch, .pitch = d->pitch};
}

/* ---- The output, and the input's gradient */

static void gather_bundle(const depthwise_job *d, const bundle *b) {
    const int64_t windows = volume(d->g.out);
    bundle_filter f = taps_of(d);
    read_inner(d, b);
    for (int64_t channel = 0; channel < d->outer_channels; channel++) {
        f.weights = parameters_of(d, b, channel * d->patch);
        f.bias = bias_of(d, b, channel);
        for (int64_t first = 0; first < windows; first += next_chunk(windows - first)) {
            const plane_runs planes = outer_chunk(d, b, channel, first);
            take_chunk(gather, f, b, d->window_at + first, planes.count);
            lanes_to_planes((const real *)b->chunk, d->chunk_at, &planes);
        }
    }
}

static void scatter_bundle(const depthwise_job *d, const bundle *b) {
    const int64_t windows = volume(d->g.out);
    bundle_filter f = taps_of(d);
    const vec bias = bias_of(d, b, 0);
    for (real *at = b->padded, *end = at + padded_plane(d); at < end; at += LANES) {
        store(at, bias, LANES);
    }
    for (int64_t channel = 0; channel < d->outer_channels; channel++) {
        f.weights = parameters_of(d, b, channel * d->patch);
        for (int64_t first = 0; first < windows; first += next_chunk(windows - first)) {
            const plane_runs planes = outer_chunk(d, b, channel, first);
            planes_to_lanes(&planes, (real *)b->chunk, d->chunk_at);
            take_chunk(scatter, f, b, d->window_at + first, planes.count);
        }
    }
    const plane_runs planes = planes_of(b, d->inner, 1, 0, volume(d->g.in));
    lanes_to_planes(b->padded, d->pixel_at, &planes);
}

static void compute_bundles(const job *work, const span *share) {
    const depthwise_job *d = (const depthwise_job *)work;
    bundle b = lay_out(d, &(carver){.start = share->scratch});
    for (b.first = share->begin * LANES; b.first < share->end * LANES; b.first += LANES) {
        b.width = min64(LANES, d->lanes - b.first);
        if (d->c->wanted == CONV_OUTPUT || d->is_reversed) {
            gather_bundle(d, &b);
        } else {
            scatter_bundle(d, &b);
        }
    }
}

/* ---- The weight's gradient */

static void correlate_bundle(const depthwise_job *d, const bundle *b) {
    const int64_t windows = volume(d->g.out);
    bundle_filter f = taps_of(d);
    read_inner(d, b);
    for (int64_t channel = 0; channel < d->outer_channels; channel++) {
        f.sums = b->recent + channel * d->patch;
        for (int64_t first = 0; first < windows; first += next_chunk(windows - first)) {
            const plane_runs planes = outer_chunk(d, b, channel, first);
            planes_to_lanes(&planes, (real *)b->chunk, d->chunk_at);
            take_chunk(correlate, f, b, d->window_at + first, planes.count);
            for (int64_t t = 0; t < f.patch; t++) {
                settle(&b->totals[channel * f.patch + t], f.sums[t]);
                f.sums[t] = splat(0);
            }
        }
    }
}

static void compute_tile(const depthwise_job *d, bundle *b, int64_t share, int64_t tile) {
    const int64_t sums = d->outer_channels * d->patch;
    const int64_t round_lanes = d->round_samples * d->c->sizes->groups;
    const int64_t width = min64(LANES, round_lanes - tile * LANES);
    const int64_t end = start_of_share(share + 1, d->shares, d->rounds);
    memset(b->recent, 0, (size_t)sums * sizeof(vec));
    memset(b->totals, 0, (size_t)sums * sizeof(wide));
    for (int64_t round = start_of_share(share, d->shares, d->rounds); round < end; round++) {
        b->first = round * round_lanes + tile * LANES;
        b->width = min64(width, d->lanes - b->first);
        if (b->width > 0) correlate_bundle(d, b); /* the last round may be short */
    }
    for (int64_t t = 0; t < sums; t++) {
        b->recent[t] = narrowed(&b->totals[t]);
    }
    const strided_matrix from = {.data = b->recent, .row_step = 1, .col_step = LANES};
    copy_matrix(width, sums, &from, d->partials + (share * round_lanes + tile * LANES) * sums, sums, false);
}

static void compute_tiles(const job *work, const span *share) {
    const depthwise_job *d = (const depthwise_job *)work;
    bundle b = lay_out(d, &(carver){.start = share->scratch});
    for (int64_t item = share->begin; item < share->end; item++) {
        compute_tile(d, &b, item / d->tiles, item % d->tiles);
    }
}

static void compute_weight(gt_context *ctx, depthwise_job *d) {
    const conv_sizes *s = d->c->sizes;
    d->round_samples = repeats_to_fill(s->groups, LANES, s->samples);
    d->rounds = ceil_div(s->samples, d->round_samples);
    d->tiles = ceil_div(d->round_samples * s->groups, LANES);
    d->shares = shares_for(ctx, d->c, d->tiles, d->rounds);
    d->partials = room_for_partials(ctx, d->c, d->shares * d->round_samples);
    d->base.run = compute_tiles;
    d->base.items = d->shares * d->tiles;
    gt__run_job(ctx, &d->base);
    add_up_partials(ctx, d->c, d->partials, d->shares * d->round_samples);
}

/* ---- All three */

void convolve_depthwise(gt_context *ctx, const conv_arrays *c) {
    const conv_sizes *s = c->sizes;
    const geometry back = reversed(c->g);
    const bool is_reversed =
        c->wanted == CONV_INPUT && !has_gaps(c->g) && is_reversible(c->g) && bundle_bytes(&back, s->out_channels) > 0;
    const int64_t lanes = s->samples * s->groups;
    depthwise_job d = {
        .base = {.run = compute_bundles, .items = ceil_div(lanes, LANES), .cost = cost_of(c)},
        .c = c,
        .g = is_reversed ? back : *c->g,
        .is_reversed = is_reversed,
        .inner = is_reversed ? c->output : c->input,
        .outer = is_reversed ? c->input : c->output,
        .inner_channels = is_reversed ? s->out_channels : 1,
        .outer_channels = is_reversed ? 1 : s->out_channels,
        .lanes = lanes,
    };
    d.patch = d.inner_channels * volume(d.g.size);
    if (!make_tables(ctx, &d)) return;
    carver measure = {0};
    lay_out(&d, &measure);
    d.base.scratch_bytes = measure.used;
    if (c->wanted == CONV_WEIGHT) {
        compute_weight(ctx, &d);
    } else if (pack_parameters(ctx, &d)) {
        gt__run_job(ctx, &d.base);
    }
}
