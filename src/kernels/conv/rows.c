/* Convolution with vectors along the rows, for too few channels to fill them. Neighbouring windows of a row must be one
 * pixel apart, or two, for which each padded row is split into its even and its odd pixels. Then a tap of a vector of
 * windows is one load from the padded input, and nothing is transposed. */
#include "kernels/conv/methods.h"

#include "kernels/conv/padding.h"
#include "kernels/simd/pieces.h"
#include "kernels/simd/sum.h"

/* The sums of a tile stay in registers: those of a block of channels, for TILE_WIDTH segments or taps. */
enum {
#if VECTOR_BYTES == 64 || defined(__aarch64__)
    TALLEST_BLOCK = 8, /* 32 registers */
#else
    TALLEST_BLOCK = 4,
#endif
    TILE_WIDTH = 3,
};

/* Blocks have a power of 2 of channels. */
static int next_block(int64_t channels_left) {
    int channels = TALLEST_BLOCK;
    while (channels > channels_left) {
        channels /= 2;
    }
    return channels;
}

/* ---- Padded planes */

static bool is_split(const geometry *g) { return LANES > 1 && g->stride[WIDTH_AXIS] == 2; }

/* Where a column lies in a split row. */
static int64_t split_column(const geometry *g, int64_t column) {
    return column % 2 * ceil_div(padded_length(g, WIDTH_AXIS), 2) + column / 2;
}

/* even[j] = from[2 j] and odd[j] = from[2 j + 1] */
ALWAYS_INLINE void split_row(const real *from, int64_t length, real *even, real *odd) {
    const int64_t pairs = length / 2;
    for (int64_t next = 0; pairs >= LANES && next < pairs; next += LANES) {
        const int64_t j = min64(next, pairs - LANES);
        const vec low = load(from + 2 * j, LANES);
        const vec high = load(from + 2 * j + LANES, LANES);
        prefetch_next_page(from + 2 * j);
        store(even + j, SHUFFLE(low, high, EVERY_OTHER, 0), LANES);
        store(odd + j, SHUFFLE(low, high, EVERY_OTHER, 1), LANES);
    }
    if (pairs > 0 && pairs < LANES) {
        const vec low = load(from, length);
        const vec high = length > LANES ? load(from + LANES, length - LANES) : low;
        store_in_pieces(even, SHUFFLE(low, high, EVERY_OTHER, 0), pairs);
        store_in_pieces(odd, SHUFFLE(low, high, EVERY_OTHER, 1), pairs);
    }
    if (length % 2 != 0) even[pairs] = from[length - 1];
}

/* Fills the interior of room [channels, padded...]. */
static void copy_planes(const geometry *g, const real *planes, int64_t channels, real *room) {
    if (!is_split(g)) {
        copy_into_border(g, planes, channels, room);
        return;
    }
    const int64_t border = g->padding[WIDTH_AXIS];
    const int64_t even = split_column(g, border) - border;
    const int64_t odd = split_column(g, border + 1) - border;
    for (int64_t channel = 0; channel < channels; channel++) {
        for (int64_t slice = 0; slice < g->in[DEPTH_AXIS]; slice++) {
            real *to = room + channel * padded_volume(g) + start_of_row(g, slice, 0);
            for (int64_t row = 0; row < g->in[HEIGHT_AXIS]; row++) {
                split_row(planes, g->in[WIDTH_AXIS], to + even, to + odd);
                planes += g->in[WIDTH_AXIS];
                to += padded_length(g, WIDTH_AXIS);
            }
        }
    }
}

/* ---- Segments: up to a vector of neighbouring windows */

typedef struct {
    int64_t in;  /* where the first window starts in a padded plane */
    int64_t out; /* and its place in the output's plane */
    int64_t windows;
} segment;

/* Where windows are one pixel wide, each row continues the one before it. */
static int64_t rows_per_line(const geometry *g) {
    const bool continuous = padded_length(g, WIDTH_AXIS) == g->out[WIDTH_AXIS] && g->stride[HEIGHT_AXIS] == 1;
    return continuous ? g->out[HEIGHT_AXIS] : 1;
}

static int64_t count_segments(const geometry *g) {
    const int64_t line = rows_per_line(g) * g->out[WIDTH_AXIS];
    return volume(g->out) / line * ceil_div(line, LANES);
}

typedef struct {
    const segment *segments;
    int64_t segment_count;
    const int64_t *tap_at;
} row_tables;

/* For a patch of this many channels. Where segments `may_overlap`, a line's last one steps back to be whole. False for
 * lack of scratch. */
static bool make_tables(gt_context *ctx, const geometry *g, int64_t channels, bool may_overlap, row_tables *tables) {
    const int64_t count = count_segments(g);
    segment *segments = gt__scratch(ctx, count, sizeof(segment));
    int64_t *tap_at = gt__scratch(ctx, channels * volume(g->size), sizeof(int64_t));
    if (!ok(ctx)) return false;
    *tables = (row_tables){.segments = segments, .segment_count = count, .tap_at = tap_at};
    list_patch(g, channels, 1, tap_at);
    for (int64_t l = 0; is_split(g) && l < channels * volume(g->size); l++) {
        const int64_t column = tap_at[l] % padded_length(g, WIDTH_AXIS);
        tap_at[l] += split_column(g, column) - column;
    }
    const int64_t rows = rows_per_line(g);
    const int64_t line = rows * g->out[WIDTH_AXIS];
    for (int64_t slice = 0; slice < g->out[DEPTH_AXIS]; slice++) {
        for (int64_t row = 0; row < g->out[HEIGHT_AXIS]; row += rows) {
            const int64_t in = padded_offset(g, slice * g->stride[DEPTH_AXIS], row * g->stride[HEIGHT_AXIS], 0);
            const int64_t out = (slice * g->out[HEIGHT_AXIS] + row) * g->out[WIDTH_AXIS];
            for (int64_t next = 0; next < line; next += LANES) {
                const int64_t j = may_overlap ? min64(next, max64(line - LANES, 0)) : next;
                *segments = (segment){.in = in + j, .out = out + j, .windows = min64(LANES, line - j)};
                segments++;
            }
        }
    }
    return true;
}

double lanes_used_by_rows(const conv_arrays *c) {
    enum { SEGMENTS_LOST_PER_PLANE = 1 }; /* in the time that it takes to start on one */
    const geometry *g = c->g;
    const bool wants_input = c->wanted == CONV_INPUT;
    if (wants_input && (!is_reversible(g) || (LANES == 1 && has_gaps(g)))) return 0;
    if (!wants_input && g->stride[WIDTH_AXIS] > 1 && (!is_split(g) || g->size[WIDTH_AXIS] == 1)) return 0;
    for (int axis = 0; axis < PLANE_RANK; axis++) {
        if (g->padding[axis] > g->in[axis]) return 0;
    }
    geometry windows = wants_input ? reversed(g) : *g;
    for (int axis = 0; wants_input && axis < PLANE_RANK; axis++) {
        windows.out[axis] = ceil_div(windows.out[axis], g->stride[axis]); /* about those of a phase */
    }
    const int64_t lanes = (count_segments(&windows) + SEGMENTS_LOST_PER_PLANE) * LANES;
    return (double)volume(windows.out) / (double)lanes;
}

/* ---- to [to_channels, windows] = weights [to_channels, patch] patches [patch, windows] */

typedef struct {
    job base; /* items: [samples, groups] */
    geometry g;
    row_tables tables;
    int64_t groups, from_channels, to_channels; /* channels of one group */
    int64_t patch;
    const real *from, *bias;
    real *to;
    real *weights; /* for each group and block, [patch, its channels] */
} rows_job;

static void pack_block(const conv_arrays *c, const rows_job *r, int64_t group, int64_t first, int channels) {
    const int64_t taps = volume(c->g->size);
    const bool forward = c->wanted == CONV_OUTPUT;
    const int64_t to_step = forward ? patch_size(c) : taps;
    const int64_t from_step = forward ? taps : patch_size(c);
    real *packed = r->weights + (group * r->to_channels + first) * r->patch;
    for (int64_t from = 0; from < r->from_channels; from++) {
        for (int i = 0; i < channels; i++) {
            const real *window = weight_of(c, group) + (first + i) * to_step + from * from_step;
            for (int64_t t = 0; t < taps; t++) {
                packed[(from * taps + t) * channels + i] = window[forward ? t : taps - 1 - t];
            }
        }
    }
}

/* One block of one sample. */
typedef struct {
    const real *padded, *weights, *bias;
    real *to;
} block_arrays;

/* Segments past the last repeat it. Lanes past a segment's windows read whatever lies there, and are not stored. */
ALWAYS_INLINE void convolve_tile(const rows_job *r, const block_arrays *b, int64_t first, int channels) {
    const segment *segments[TILE_WIDTH];
    const real *in[TILE_WIDTH];
    vec sums[TALLEST_BLOCK][TILE_WIDTH];
    UNROLLED
    for (int v = 0; v < TILE_WIDTH; v++) {
        segments[v] = &r->tables.segments[min64(first + v, r->tables.segment_count - 1)];
        in[v] = b->padded + segments[v]->in;
        UNROLLED
        for (int i = 0; i < channels; i++) {
            sums[i][v] = splat(b->bias ? b->bias[i] : 0);
        }
    }
    const int64_t *tap_at = r->tables.tap_at;
    for (int64_t l = 0; l < r->patch; l++) {
        vec taps[TILE_WIDTH];
        UNROLLED
        for (int v = 0; v < TILE_WIDTH; v++) {
            taps[v] = load(in[v] + tap_at[l], LANES);
        }
        UNROLLED
        for (int i = 0; i < channels; i++) {
            const vec weight = splat(b->weights[l * channels + i]);
            UNROLLED
            for (int v = 0; v < TILE_WIDTH; v++) {
                sums[i][v] += weight * taps[v];
            }
        }
    }
    const int64_t plane = volume(r->g.out);
    UNROLLED
    for (int v = 0; v < TILE_WIDTH; v++) {
        real *to = b->to + segments[v]->out;
        const int64_t windows = segments[v]->windows;
        UNROLLED
        for (int i = 0; i < channels; i++) {
            store(to + i * plane, sums[i][v], windows);
        }
    }
}

ALWAYS_INLINE void convolve_tiles(const rows_job *r, const block_arrays *b, int64_t first, int64_t end, int channels) {
    for (int64_t i = first; i < end; i += TILE_WIDTH) {
        convolve_tile(r, b, i, channels);
    }
}

/* Segments `first` to `end` - 1. */
static void convolve_block(const rows_job *r, const block_arrays *b, int64_t first, int64_t end, int channels) {
    switch (channels) {
    case 1: convolve_tiles(r, b, first, end, 1); break;
    case 2: convolve_tiles(r, b, first, end, 2); break;
    case 4: convolve_tiles(r, b, first, end, 4); break;
    default: convolve_tiles(r, b, first, end, TALLEST_BLOCK); break;
    }
}

/* With room for a whole vector from the last pixel on. */
static real *carve_sample(const rows_job *r, carver *scratch) {
    return carve_zeros(scratch, r->from_channels * padded_volume(&r->g) + LANES);
}

static void convolve_samples(const job *work, const span *share) {
    enum { SEGMENTS_AT_ONCE = 24 * TILE_WIDTH }; /* which stay in the cache from block to block */
    const rows_job *r = (const rows_job *)work;
    real *sample = carve_sample(r, &(carver){.start = share->scratch});
    for (int64_t item = share->begin; item < share->end; item++) {
        const int64_t first_filter = item % r->groups * r->to_channels;
        copy_planes(&r->g, r->from + item * r->from_channels * volume(r->g.in), r->from_channels, sample);
        for (int64_t first = 0; first < r->tables.segment_count; first += SEGMENTS_AT_ONCE) {
            const int64_t end = min64(first + SEGMENTS_AT_ONCE, r->tables.segment_count);
            for (int64_t channel = 0; channel < r->to_channels; channel += next_block(r->to_channels - channel)) {
                const block_arrays b = {
                    .padded = sample,
                    .weights = r->weights + (first_filter + channel) * r->patch,
                    .bias = r->bias ? r->bias + first_filter + channel : NULL,
                    .to = r->to + (item * r->to_channels + channel) * volume(r->g.out),
                };
                convolve_block(r, &b, first, end, next_block(r->to_channels - channel));
            }
        }
    }
}

void convolve_by_rows(gt_context *ctx, const conv_arrays *c) {
    const conv_sizes *s = c->sizes;
    const bool forward = c->wanted == CONV_OUTPUT;
    INVARIANT(forward || !has_gaps(c->g));
    rows_job r = {
        .base = {.run = convolve_samples, .items = s->samples * s->groups, .cost = cost_of(c)},
        .g = forward ? *c->g : reversed(c->g),
        .groups = s->groups,
        .from_channels = forward ? s->in_channels : s->out_channels,
        .to_channels = forward ? s->out_channels : s->in_channels,
        .from = forward ? c->input : c->output,
        .bias = c->bias,
        .to = forward ? c->output : c->input,
        .weights = gt__scratch(ctx, weight_count(c), sizeof(real)),
    };
    r.patch = r.from_channels * volume(r.g.size);
    if (!make_tables(ctx, &r.g, r.from_channels, true, &r.tables)) return;
    for (int64_t group = 0; group < s->groups; group++) {
        for (int64_t channel = 0; channel < r.to_channels; channel += next_block(r.to_channels - channel)) {
            pack_block(c, &r, group, channel, next_block(r.to_channels - channel));
        }
    }
    carver measure = {0};
    carve_sample(&r, &measure);
    r.base.scratch_bytes = measure.used;
    gt__run_job(ctx, &r.base);
}

/* ---- Each element of the weight's gradient is the dot product of an output plane with a shifted input plane. */

typedef struct {
    job base;
    const conv_arrays *c;
    row_tables tables;
    weight_tiling tiling;
} weight_job;

typedef struct {
    real *planes;   /* of an input block */
    vec *recent;    /* [outputs, taps] of a tile: the lanes' sums since they were last settled */
    double *totals; /* likewise */
} weight_scratch;

static bool reads_in_place(const geometry *g) { return !is_padded(g) && !is_split(g); }

static weight_scratch lay_out_weight(const weight_job *w, carver *scratch) {
    const int64_t tile = w->tiling.outputs * w->tiling.inputs * volume(w->c->g->size);
    weight_scratch own;
    own.planes = carve_zeros(scratch, reads_in_place(w->c->g) ? 0 : w->tiling.inputs * padded_volume(w->c->g));
    own.recent = carve(scratch, tile, sizeof(vec));
    own.totals = carve(scratch, tile, sizeof(double));
    return own;
}

/* Some segments of one block of one sample. */
typedef struct {
    const segment *segments;
    int64_t segment_count;
    const int64_t *tap_at;
    int64_t taps;
    const real *padded, *output;
    int64_t plane; /* of the output */
    vec *sums;     /* [channels, taps] */
} correlation;

/* GCC would otherwise load v again for each product that it takes part in. */
ALWAYS_INLINE vec in_register(vec v) {
#ifdef __AVX2__
    __asm__("" : "+v"(v));
#endif
    return v;
}

ALWAYS_INLINE void correlate_segment(const real *const *in, const real *output, int64_t plane, const segment *s,
                                     int64_t windows, int channels, vec (*sums)[TILE_WIDTH]) {
    vec taps[TILE_WIDTH];
    UNROLLED
    for (int v = 0; v < TILE_WIDTH; v++) {
        taps[v] = in_register(load(in[v] + s->in, windows));
    }
    UNROLLED
    for (int i = 0; i < channels; i++) {
        const vec factor = in_register(load(output + i * plane + s->out, windows));
        UNROLLED
        for (int v = 0; v < TILE_WIDTH; v++) {
            sums[i][v] += factor * taps[v];
        }
    }
}

/* Taps past the last repeat it, and are not stored. */
ALWAYS_INLINE void correlate_tile(const correlation *c, int64_t first, int channels) {
    const real *in[TILE_WIDTH];
    vec sums[TALLEST_BLOCK][TILE_WIDTH];
    UNROLLED
    for (int v = 0; v < TILE_WIDTH; v++) {
        in[v] = c->padded + c->tap_at[min64(first + v, c->taps - 1)];
        UNROLLED
        for (int i = 0; i < channels; i++) {
            sums[i][v] = splat(0);
        }
    }
    for (int64_t j = 0; j < c->segment_count; j++) {
        const segment *s = &c->segments[j];
        if (s->windows >= LANES) {
            correlate_segment(in, c->output, c->plane, s, LANES, channels, sums);
        } else {
            correlate_segment(in, c->output, c->plane, s, s->windows, channels, sums);
        }
    }
    UNROLLED
    for (int v = 0; v < TILE_WIDTH; v++) {
        if (first + v >= c->taps) break;
        UNROLLED
        for (int i = 0; i < channels; i++) {
            c->sums[i * c->taps + first + v] += sums[i][v];
        }
    }
}

ALWAYS_INLINE void correlate_tiles(const correlation *c, int channels) {
    for (int64_t first = 0; first < c->taps; first += TILE_WIDTH) {
        correlate_tile(c, first, channels);
    }
}

static void correlate_block(const correlation *c, int channels) {
    switch (channels) {
    case 1: correlate_tiles(c, 1); break;
    case 2: correlate_tiles(c, 2); break;
    case 4: correlate_tiles(c, 4); break;
    default: correlate_tiles(c, TALLEST_BLOCK); break;
    }
}

static void settle_recent(const weight_scratch *own, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        own->totals[i] += (double)across(own->recent[i], plus);
        own->recent[i] = splat(0);
    }
}

/* A tile's planes are far apart from sample to sample, and the processor does not see short ones coming. */
static void prefetch_if_short(const real *planes, int64_t count) {
    enum { SHORT_BYTES = 8192, LINE_BYTES = 64 };
    const int64_t bytes = count * (int64_t)sizeof(real);
    for (int64_t at = 0; bytes <= SHORT_BYTES && at < bytes; at += LINE_BYTES) {
        __builtin_prefetch((const char *)planes + at);
    }
}

/* Leaves the tile in own->totals. */
static void sum_tile(const weight_job *w, const weight_scratch *own, const weight_tile *tile) {
    enum { SEGMENTS_AT_ONCE = 64 };
    const conv_arrays *c = w->c;
    correlation part = {
        .tap_at = w->tables.tap_at, .taps = tile->inputs * volume(c->g->size), .plane = volume(c->g->out)};
    const int64_t count = tile->outputs * part.taps;
    memset(own->recent, 0, (size_t)count * sizeof(vec));
    memset(own->totals, 0, (size_t)count * sizeof(double));
    int64_t terms = 0; /* each is the sum over SEGMENTS_AT_ONCE */
    for (int64_t sample = tile->first_sample; sample < tile->end_sample; sample++) {
        const real *input = input_of(c, sample, tile->group) + tile->first_input * volume(c->g->in);
        const real *output = output_of(c, sample, tile->group) + tile->first_output * part.plane;
        prefetch_if_short(output, tile->outputs * part.plane);
        part.padded = reads_in_place(c->g) ? input : own->planes;
        if (!reads_in_place(c->g)) copy_planes(c->g, input, tile->inputs, own->planes);
        if (sample + 1 < tile->end_sample) {
            const int64_t sample_step = input_of(c, 1, 0) - c->input;
            prefetch_if_short(input + sample_step, tile->inputs * volume(c->g->in));
        }
        for (int64_t first = 0; first < w->tables.segment_count; first += SEGMENTS_AT_ONCE) {
            if (terms > 0 && terms % TERMS_PER_RUN == 0) settle_recent(own, count);
            part.segments = w->tables.segments + first;
            part.segment_count = min64(SEGMENTS_AT_ONCE, w->tables.segment_count - first);
            for (int64_t channel = 0; channel < tile->outputs; channel += next_block(tile->outputs - channel)) {
                part.output = output + channel * part.plane;
                part.sums = own->recent + channel * part.taps;
                correlate_block(&part, next_block(tile->outputs - channel));
            }
            terms++;
        }
    }
    settle_recent(own, count);
}

static void compute_tiles(const job *work, const span *share) {
    const weight_job *w = (const weight_job *)work;
    const conv_arrays *c = w->c;
    const weight_scratch own = lay_out_weight(w, &(carver){.start = share->scratch});
    for (int64_t item = share->begin; item < share->end; item++) {
        const weight_tile tile = tile_of_item(c, &w->tiling, item);
        const int64_t taps = tile.inputs * volume(c->g->size);
        sum_tile(w, &own, &tile);
        for (int64_t i = 0; i < tile.outputs; i++) {
            real *row = partial_of(c, &w->tiling, &tile) + i * patch_size(c);
            for (int64_t l = 0; l < taps; l++) {
                row[l] = (real)own.totals[i * taps + l];
            }
        }
    }
}

void weight_by_rows(gt_context *ctx, const conv_arrays *c) {
    enum { TILE_CHANNELS = 16, TILE_TAPS = 144 };
    weight_job w = {.c = c, .tiling = tile_weight(ctx, c, min64(c->sizes->out_channels, TILE_CHANNELS), TILE_TAPS)};
    if (!make_tables(ctx, c->g, w.tiling.inputs, false, &w.tables)) return;
    carver measure = {0};
    lay_out_weight(&w, &measure);
    w.base = (job){.run = compute_tiles, .items = w.tiling.items, .cost = cost_of(c), .scratch_bytes = measure.used};
    gt__run_job(ctx, &w.base);
    add_up_partials(ctx, c, w.tiling.partials, w.tiling.shares);
}
