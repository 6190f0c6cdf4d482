/* Convolution with one input and one output channel in each group, and its two gradients. */
#include "kernels/conv/methods.h"

#include "kernels/pool/planes.h"
#include "kernels/simd/sum.h"

/* Windows that advance together, so that their sums do not wait for each other and they share a tap's weight. */
enum { ABREAST = 4 };

typedef struct {
    job base; /* items: bundles of planes; for the weight, [shares, tiles] */
    const conv_arrays *c;
    window_map map;

    /* For the weight. A round is so many samples that their planes nearly fill whole bundles. Each of those is a tile:
     * its lanes have the same channels in every round. Each sample of a round has a partial gradient in each share. */
    int64_t round_samples, rounds;
    int64_t tiles, shares;
    real *partials;
} depthwise_job;

typedef struct {
    bundle base;
    real *weights; /* [taps, width] */
    wide *totals;  /* of the weight's gradient, for each tap */
    vec bias;
} weighted_bundle;

static weighted_bundle lay_out(const depthwise_job *d, carver *scratch) {
    const int64_t taps = volume(d->c->g->size);
    weighted_bundle b = {.base = lay_out_bundle(&d->map, scratch)};
    b.weights = carve(scratch, taps * b.base.width, sizeof(real));
    if (d->c->wanted == CONV_WEIGHT) b.totals = carve(scratch, taps, sizeof(wide));
    return b;
}

/* ---- The loops. Each is compiled for a full bundle, whose width is a constant, and for any other. */

/* What a loop needs, in a copy that stores cannot alias. Its pointers are at the run's first window. */
typedef struct {
    real *in, *out;
    int64_t in_step, out_step; /* from one window to the next */
    const real *weights;
    const tap *taps;
    int64_t tap_count, width;
} cursor;

ALWAYS_INLINE cursor cursor_at(const bundle *b, const window_run *run, int64_t width) {
    return (cursor){
        .in = b->in + run->pixel * width,
        .out = b->out + run->out * width,
        .in_step = run->pixel_step * width,
        .out_step = run->out_step * width,
        .weights = ((const weighted_bundle *)b)->weights,
        .taps = run->taps,
        .tap_count = run->tap_count,
        .width = width,
    };
}

/* `count` windows from the ith on. */
ALWAYS_INLINE void sum_windows(const cursor *at, vec bias, int64_t i, int count) {
    vec sums[ABREAST];
    UNROLLED
    for (int j = 0; j < count; j++) {
        sums[j] = bias;
    }
    for (int64_t t = 0; t < at->tap_count; t++) {
        const vec weight = get(at->weights, at->taps[t].index, at->width);
        const real *in = at->in + i * at->in_step + at->taps[t].pixel * at->width;
        UNROLLED
        for (int j = 0; j < count; j++) {
            sums[j] += load(in + j * at->in_step, at->width) * weight;
        }
    }
    UNROLLED
    for (int j = 0; j < count; j++) {
        store(at->out + (i + j) * at->out_step, sums[j], at->width);
    }
}

ALWAYS_INLINE void output_loop(const bundle *b, const window_run *run, int64_t width) {
    const cursor at = cursor_at(b, run, width);
    const vec bias = ((const weighted_bundle *)b)->bias;
    const int64_t count = run->count;
    if (count < ABREAST) {
        for (int64_t i = 0; i < count; i++) {
            sum_windows(&at, bias, i, 1);
        }
        return;
    }
    for (int64_t i = 0; i < count; i += ABREAST) {
        sum_windows(&at, bias, min64(i, count - ABREAST), ABREAST); /* the last may repeat some windows */
    }
}

/* `count` windows from the ith on. */
ALWAYS_INLINE void spread_windows(const cursor *at, vec weight, real *in, int64_t i, int count) {
    UNROLLED
    for (int j = 0; j < count; j++) {
        real *target = in + (i + j) * at->in_step;
        store(target, load(target, at->width) + load(at->out + (i + j) * at->out_step, at->width) * weight, at->width);
    }
}

ALWAYS_INLINE void input_loop(const bundle *b, const window_run *run, int64_t width) {
    const cursor at = cursor_at(b, run, width);
    const int64_t count = run->count;
    for (int64_t t = 0; t < at.tap_count; t++) {
        const vec weight = get(at.weights, at.taps[t].index, width);
        real *in = at.in + at.taps[t].pixel * width;
        int64_t i = 0;
        for (; i + ABREAST <= count; i += ABREAST) {
            spread_windows(&at, weight, in, i, ABREAST);
        }
        for (; i < count; i++) {
            spread_windows(&at, weight, in, i, 1);
        }
    }
}

/* The sum of in * out over windows `first` to `end` - 1. */
ALWAYS_INLINE vec correlate(const cursor *at, const real *in, int64_t first, int64_t end) {
    vec sums[ABREAST] = {{0}};
    int64_t i = first;
    for (; i + ABREAST <= end; i += ABREAST) {
        UNROLLED
        for (int j = 0; j < ABREAST; j++) {
            sums[j] += load(in + (i + j) * at->in_step, at->width) * load(at->out + (i + j) * at->out_step, at->width);
        }
    }
    for (; i < end; i++) {
        sums[0] += load(in + i * at->in_step, at->width) * load(at->out + i * at->out_step, at->width);
    }
    UNROLLED
    for (int j = 1; j < ABREAST; j++) {
        sums[0] += sums[j];
    }
    return sums[0];
}

ALWAYS_INLINE void weight_loop(const bundle *b, const window_run *run, int64_t width) {
    enum { WINDOWS_PER_RUN = ABREAST * TERMS_PER_RUN };
    const cursor at = cursor_at(b, run, width);
    wide *totals = ((const weighted_bundle *)b)->totals;
    const int64_t count = run->count;
    for (int64_t first = 0; first < count; first += WINDOWS_PER_RUN) {
        const int64_t end = min64(first + WINDOWS_PER_RUN, count);
        for (int64_t t = 0; t < at.tap_count; t++) {
            settle(&totals[at.taps[t].index], correlate(&at, at.in + at.taps[t].pixel * width, first, end));
        }
    }
}

static void set_output(const bundle *b, const window_run *run) {
    if (b->width == LANES) {
        output_loop(b, run, LANES);
    } else {
        output_loop(b, run, b->width);
    }
}

static void add_to_input(const bundle *b, const window_run *run) {
    if (b->width == LANES) {
        input_loop(b, run, LANES);
    } else {
        input_loop(b, run, b->width);
    }
}

static void add_to_weight(const bundle *b, const window_run *run) {
    if (b->width == LANES) {
        weight_loop(b, run, LANES);
    } else {
        weight_loop(b, run, b->width);
    }
}

/* ---- The output, and the input's gradient */

/* Interleaves the weights and the biases of the planes from `first` on. */
static void gather_parameters(const conv_arrays *c, int64_t first, weighted_bundle *b) {
    const int64_t taps = volume(c->g->size);
    const int64_t width = b->base.width;
    int64_t channel = first % c->sizes->groups;
    for (int64_t lane = 0; lane < width; lane++) {
        for (int64_t t = 0; t < taps; t++) {
            b->weights[t * width + lane] = c->weight[channel * taps + t];
        }
        if (c->bias) b->bias[lane] = c->bias[channel];
        channel = channel + 1 < c->sizes->groups ? channel + 1 : 0;
    }
}

static void fill_with_bias(const weighted_bundle *b, real *interleaved, int64_t elements) {
    const vec bias = b->bias;
    const int64_t width = b->base.width;
    for (int64_t at = 0; at < elements; at++) {
        put(interleaved, at, width, bias);
    }
}

/* Such windows are not visited. */
static bool has_windows_outside(const window_map *map) {
    for (int axis = 0; axis < PLANE_RANK; axis++) {
        for (int64_t i = 0; i < map->g->out[axis]; i++) {
            if (map->ranges[axis][i].first == map->ranges[axis][i].end) return true;
        }
    }
    return false;
}

static void compute_planes(const job *work, const span *share) {
    const depthwise_job *d = (const depthwise_job *)work;
    const conv_arrays *c = d->c;
    const int64_t pixels = volume(c->g->in);
    const int64_t windows = volume(c->g->out);
    const bool skips_windows = has_windows_outside(&d->map);
    weighted_bundle b = lay_out(d, &(carver){.start = share->scratch});
    for (int64_t first = share->begin * LANES; first < share->end * LANES; first += LANES) {
        const int64_t width = min64(LANES, d->map.planes - first);
        b.base.width = width;
        gather_parameters(c, first, &b);
        if (c->wanted == CONV_OUTPUT) {
            interleave(c->input + first * pixels, width, pixels, b.base.in);
            if (skips_windows) fill_with_bias(&b, b.base.out, windows);
            each_window(&b.base, set_output);
            separate(b.base.out, width, windows, c->output + first * windows);
        } else {
            interleave(c->output + first * windows, width, windows, b.base.out);
            fill_with_bias(&b, b.base.in, pixels);
            each_window(&b.base, add_to_input);
            separate(b.base.in, width, pixels, c->input + first * pixels);
        }
    }
}

/* ---- The weight's gradient */

static void compute_tile(const depthwise_job *d, weighted_bundle *b, int64_t share, int64_t tile) {
    const conv_arrays *c = d->c;
    const int64_t pixels = volume(c->g->in);
    const int64_t windows = volume(c->g->out);
    const int64_t taps = volume(c->g->size);
    const int64_t round_planes = d->round_samples * c->sizes->groups;
    const int64_t width = min64(LANES, round_planes - tile * LANES);
    const int64_t end = start_of_share(share + 1, d->shares, d->rounds);
    memset(b->totals, 0, (size_t)taps * sizeof(wide));
    for (int64_t round = start_of_share(share, d->shares, d->rounds); round < end; round++) {
        const int64_t first = round * round_planes + tile * LANES;
        if (first >= d->map.planes) break; /* the last round may be short */
        b->base.width = min64(width, d->map.planes - first);
        interleave(c->input + first * pixels, b->base.width, pixels, b->base.in);
        interleave(c->output + first * windows, b->base.width, windows, b->base.out);
        each_window(&b->base, add_to_weight);
    }
    for (int64_t t = 0; t < taps; t++) {
        put(b->weights, t, width, narrowed(&b->totals[t]));
    }
    separate(b->weights, width, taps, d->partials + (share * round_planes + tile * LANES) * taps);
}

static void compute_tiles(const job *work, const span *share) {
    const depthwise_job *d = (const depthwise_job *)work;
    weighted_bundle b = lay_out(d, &(carver){.start = share->scratch});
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

void convolve_depthwise(gt_context *ctx, const conv_arrays *c) {
    const int64_t planes = c->sizes->samples * c->sizes->groups;
    depthwise_job d = {.base = {.run = compute_planes, .items = ceil_div(planes, LANES), .cost = cost_of(c)}, .c = c};
    if (!map_windows(ctx, c->g, planes, &d.map)) return;
    carver measure = {0};
    lay_out(&d, &measure);
    d.base.scratch_bytes = measure.used;
    if (c->wanted == CONV_WEIGHT) {
        compute_weight(ctx, &d);
    } else {
        gt__run_job(ctx, &d.base);
    }
}
