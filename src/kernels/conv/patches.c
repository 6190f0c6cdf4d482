/* Convolution and its two gradients as matrix products. The matrix of patches, [pixels, in * taps], is never built: a
 * table of offsets into a padded sample stands for each of its axes. Vectors run along channels, so results are
 * transposed on their way out. */
#include "kernels/conv/methods.h"

#include "kernels/conv/padding.h"
#include "kernels/elementwise/copy_matrix.h"
#include "kernels/matmul/tile.h"
#include "kernels/simd/sum.h"

/* These keep a tile of the result, and what is multiplied into it, in the caches. */
enum { TILE_PIXELS = 96, TILE_CHANNELS = 64, TILE_TAPS = 288 };

/* patches(i, l) = padded[pixel_at[i] + tap_at[l]] */
typedef struct {
    int64_t *pixel_at;
    int64_t *tap_at;
} patch_tables;

/* For [channels, padded...], or with one channel for [padded..., unit]. False for lack of scratch. */
static bool make_tables(gt_context *ctx, const geometry *g, int64_t channels, int64_t unit, patch_tables *tables) {
    tables->pixel_at = gt__scratch(ctx, volume(g->out) + channels * volume(g->size), sizeof(int64_t));
    if (!tables->pixel_at) return false;
    tables->tap_at = tables->pixel_at + volume(g->out);
    list_windows(g, unit, tables->pixel_at);
    list_patch(g, channels, unit, tables->tap_at);
    return true;
}

/* The transpose of a matrix whose rows are `step` apart. */
static strided_matrix transpose_of(const real *data, int64_t step) {
    return (strided_matrix){.data = data, .row_step = 1, .col_step = step};
}

/* ---- output^T [pixels, out] = patches [pixels, patch] weight^T [patch, out] */

typedef struct {
    job base; /* items: [groups, blocks] while packing, and then [groups, samples] */
    const conv_arrays *c;
    patch_tables tables;
    int64_t blocks; /* of up to TILE_CHANNELS output channels */
    real *weights;  /* for each group and block, weight^T [patch, its channels in whole vectors] */
} output_job;

static int64_t channels_in_block(const conv_arrays *c, int64_t block) {
    return min64(TILE_CHANNELS, c->sizes->out_channels - block * TILE_CHANNELS);
}

static real *packed_block(const output_job *o, int64_t group, int64_t block) {
    return o->weights + (group * round_up(o->c->sizes->out_channels, LANES) + block * TILE_CHANNELS) * patch_size(o->c);
}

static void pack_for_output(const job *work, const span *share) {
    const output_job *o = (const output_job *)work;
    const int64_t patch = patch_size(o->c);
    for (int64_t item = share->begin; item < share->end; item++) {
        const int64_t group = item / o->blocks;
        const int64_t block = item % o->blocks;
        const int64_t channels = channels_in_block(o->c, block);
        const strided_matrix from = transpose_of(weight_of(o->c, group) + block * TILE_CHANNELS * patch, patch);
        copy_matrix(patch, channels, &from, packed_block(o, group, block), round_up(channels, LANES), true);
    }
}

typedef struct {
    real *sample;
    real *tile; /* of output^T */
} output_scratch;

static output_scratch lay_out_output(const conv_arrays *c, carver *scratch) {
    const int64_t pixels = min64(TILE_PIXELS, volume(c->g->out));
    output_scratch own;
    own.sample = carve_padded(scratch, c->g, c->sizes->in_channels);
    own.tile = carve(scratch, pixels * round_up(channels_in_block(c, 0), LANES), sizeof(real));
    return own;
}

static void compute_output(const output_job *o, const output_scratch *own, int64_t sample, int64_t group) {
    const conv_arrays *c = o->c;
    const int64_t pixels = volume(c->g->out);
    panel p = {
        .k = patch_size(c),
        .a = padded(c->g, input_of(c, sample, group), c->sizes->in_channels, own->sample),
        .a_cols = o->tables.tap_at,
        .c = own->tile,
    };
    for (int64_t first = 0; first < pixels; first += TILE_PIXELS) {
        p.m = min64(TILE_PIXELS, pixels - first);
        p.a_rows = o->tables.pixel_at + first;
        for (int64_t block = 0; block < o->blocks; block++) {
            const int64_t channel = block * TILE_CHANNELS;
            p.n = channels_in_block(c, block);
            p.b = packed_block(o, group, block);
            p.b_step = round_up(p.n, LANES);
            p.c_step = p.b_step;
            p.bias = c->bias ? c->bias + group * c->sizes->out_channels + channel : NULL;
            multiply_panel(&p);
            const strided_matrix from = transpose_of(own->tile, p.c_step);
            copy_matrix(p.n, p.m, &from, output_of(c, sample, group) + channel * pixels + first, pixels, false);
        }
    }
}

static void compute_outputs(const job *work, const span *share) {
    const output_job *o = (const output_job *)work;
    const int64_t samples = o->c->sizes->samples;
    const output_scratch own = lay_out_output(o->c, &(carver){.start = share->scratch});
    for (int64_t item = share->begin; item < share->end; item++) {
        compute_output(o, &own, item % samples, item / samples);
    }
}

void output_by_patches(gt_context *ctx, const conv_arrays *c) {
    const conv_sizes *s = c->sizes;
    output_job o = {
        .c = c,
        .blocks = ceil_div(s->out_channels, TILE_CHANNELS),
        .weights = gt__scratch(ctx, s->groups * round_up(s->out_channels, LANES) * patch_size(c), sizeof(real)),
    };
    if (!make_tables(ctx, c->g, s->in_channels, 1, &o.tables)) return;
    o.base = (job){.run = pack_for_output, .items = s->groups * o.blocks, .cost = (double)weight_count(c)};
    gt__run_job(ctx, &o.base);
    carver measure = {0};
    lay_out_output(c, &measure);
    o.base = (job){
        .run = compute_outputs,
        .items = s->groups * s->samples,
        .cost = cost_of(c),
        .scratch_bytes = measure.used,
    };
    gt__run_job(ctx, &o.base);
}

/* ---- The input's gradient is summed in a sample laid out as [padded..., in]. There, taps that lie side by side make a
 * run of memory, which a row of the product adds to. For each run of a window:
 *
 *     patches [pixels, run * in] += output^T [pixels, out] weight [out, run * in] */

typedef struct {
    job base; /* items: [groups, out] while packing, and then [groups, samples] */
    const conv_arrays *c;
    patch_tables tables;
    int64_t run, runs;   /* the taps of a run, and the runs of a window */
    int64_t width;       /* run * in, in whole vectors */
    real *weights;       /* [groups, runs, out, width] */
    int64_t *channel_at; /* the offsets of the output's planes */
} input_job;

static real *packed_run(const input_job *j, int64_t group, int64_t run) {
    return j->weights + (group * j->runs + run) * j->c->sizes->out_channels * j->width;
}

static void pack_for_input(const job *work, const span *share) {
    const input_job *j = (const input_job *)work;
    const conv_sizes *s = j->c->sizes;
    for (int64_t item = share->begin; item < share->end; item++) {
        const real *filter = j->c->weight + item * patch_size(j->c);
        for (int64_t run = 0; run < j->runs; run++) {
            real *row = packed_run(j, item / s->out_channels, run) + item % s->out_channels * j->width;
            const strided_matrix from = transpose_of(filter + run * j->run, volume(j->c->g->size));
            store(row + j->width - LANES, splat(0), LANES);
            copy_matrix(j->run, s->in_channels, &from, row, s->in_channels, false);
        }
    }
}

/* Moves the interior of [padded..., channels] to its start. */
static void remove_padding(const geometry *g, int64_t channels, real *sums) {
    const int64_t row_length = g->in[WIDTH_AXIS] * channels;
    real *to = sums;
    for (int64_t slice = 0; slice < g->in[DEPTH_AXIS]; slice++) {
        for (int64_t row = 0; row < g->in[HEIGHT_AXIS]; row++) {
            memmove(to, sums + start_of_row(g, slice, row) * channels, (size_t)row_length * sizeof(real));
            to += row_length;
        }
    }
}

static void compute_input(const input_job *j, real *sums, int64_t sample, int64_t group) {
    const conv_arrays *c = j->c;
    const int64_t channels = c->sizes->in_channels;
    const int64_t pixels = volume(c->g->in);
    panel p = {
        .m = volume(c->g->out),
        .n = j->run * channels,
        .k = c->sizes->out_channels,
        .a = output_of(c, sample, group),
        .a_step = 1,
        .a_cols = j->channel_at,
        .b_step = j->width,
        .c_rows = j->tables.pixel_at,
        .accumulate = true,
    };
    memset(sums, 0, (size_t)(channels * padded_volume(c->g)) * sizeof(real));
    for (int64_t run = 0; run < j->runs; run++) {
        p.b = packed_run(j, group, run);
        p.c = sums + j->tables.tap_at[run * j->run];
        multiply_panel(&p);
    }
    if (is_padded(c->g)) remove_padding(c->g, channels, sums);
    const strided_matrix from = transpose_of(sums, channels);
    copy_matrix(channels, pixels, &from, input_of(c, sample, group), pixels, false);
    if (c->bias) add_bias(c->bias + group * channels, channels, pixels, input_of(c, sample, group));
}

static void compute_inputs(const job *work, const span *share) {
    const input_job *j = (const input_job *)work;
    const int64_t samples = j->c->sizes->samples;
    for (int64_t item = share->begin; item < share->end; item++) {
        compute_input(j, (real *)share->scratch, item % samples, item / samples);
    }
}

void input_by_patches(gt_context *ctx, const conv_arrays *c) {
    const conv_sizes *s = c->sizes;
    input_job j = {.c = c, .run = taps_side_by_side(c->g)};
    j.runs = volume(c->g->size) / j.run;
    j.width = round_up(j.run * s->in_channels, LANES);
    j.weights = gt__scratch(ctx, s->groups * j.runs * s->out_channels * j.width, sizeof(real));
    j.channel_at = gt__scratch(ctx, s->out_channels, sizeof(int64_t));
    if (!make_tables(ctx, c->g, 1, s->in_channels, &j.tables)) return;
    for (int64_t channel = 0; channel < s->out_channels; channel++) {
        j.channel_at[channel] = channel * volume(c->g->out);
    }
    j.base = (job){.run = pack_for_input, .items = s->groups * s->out_channels, .cost = (double)weight_count(c)};
    gt__run_job(ctx, &j.base);
    j.base = (job){
        .run = compute_inputs,
        .items = s->groups * s->samples,
        .cost = cost_of(c),
        .scratch_bytes = s->in_channels * padded_volume(c->g) * (int64_t)sizeof(real),
    };
    gt__run_job(ctx, &j.base);
}

/* ---- weight^T [patch, out] = the sum over the samples of patches^T [patch, pixels] output^T [pixels, out] */

typedef struct {
    job base;
    const conv_arrays *c;
    patch_tables tables;
    weight_tiling tiling;
} weight_job;

typedef struct {
    real *planes;  /* of an input block */
    real *columns; /* of output^T */
    real *recent;  /* the tile's sums since they were last settled */
    wide *totals;  /* empty where the sums are too short to be settled */
} weight_scratch;

static weight_scratch lay_out_weight(const weight_job *w, carver *scratch) {
    const geometry *g = w->c->g;
    const int64_t width = round_up(channels_in_block(w->c, 0), LANES);
    const int64_t tile = w->tiling.inputs * volume(g->size) * width;
    const int64_t most_terms = ceil_div(w->c->sizes->samples, w->tiling.shares) * ceil_div(volume(g->out), TILE_PIXELS);
    weight_scratch own;
    own.planes = carve_padded(scratch, g, w->tiling.inputs);
    own.columns = carve(scratch, min64(TILE_PIXELS, volume(g->out)) * width, sizeof(real));
    own.recent = carve(scratch, tile, sizeof(real));
    own.totals = carve(scratch, most_terms > TERMS_PER_RUN ? tile : 0, sizeof(double));
    return own;
}

/* Leaves the tile, transposed and with rows of whole vectors, in own->recent. */
static void sum_tile(const weight_job *w, const weight_scratch *own, const weight_tile *tile) {
    const conv_arrays *c = w->c;
    const int64_t pixels = volume(c->g->out);
    const int64_t width = round_up(tile->outputs, LANES);
    panel p = {
        .m = tile->inputs * volume(c->g->size),
        .n = width,
        .a_rows = w->tables.tap_at,
        .b = own->columns,
        .b_step = width,
        .c = own->recent,
        .c_step = width,
    };
    const int64_t vectors = p.m * width / LANES;
    int64_t terms = 0; /* each is the product for one tile of pixels */
    for (int64_t sample = tile->first_sample; sample < tile->end_sample; sample++) {
        const real *input = input_of(c, sample, tile->group) + tile->first_input * volume(c->g->in);
        const real *output = output_of(c, sample, tile->group) + tile->first_output * pixels;
        p.a = padded(c->g, input, tile->inputs, own->planes);
        for (int64_t first = 0; first < pixels; first += TILE_PIXELS) {
            p.k = min64(TILE_PIXELS, pixels - first);
            p.a_cols = w->tables.pixel_at + first;
            p.accumulate = terms % TERMS_PER_RUN != 0;
            if (terms == TERMS_PER_RUN) memset(own->totals, 0, (size_t)vectors * sizeof(wide));
            if (terms > 0 && !p.accumulate) settle_all(own->totals, own->recent, vectors);
            const strided_matrix from = transpose_of(output + first, pixels);
            copy_matrix(p.k, tile->outputs, &from, own->columns, width, true);
            multiply_panel(&p);
            terms++;
        }
    }
    if (terms <= TERMS_PER_RUN) return;
    for (int64_t i = 0; i < vectors; i++) {
        settle(&own->totals[i], load(own->recent + i * LANES, LANES));
        store(own->recent + i * LANES, narrowed(&own->totals[i]), LANES);
    }
}

static void compute_tiles(const job *work, const span *share) {
    const weight_job *w = (const weight_job *)work;
    const conv_arrays *c = w->c;
    const weight_scratch own = lay_out_weight(w, &(carver){.start = share->scratch});
    for (int64_t item = share->begin; item < share->end; item++) {
        const weight_tile tile = tile_of_item(c, &w->tiling, item);
        sum_tile(w, &own, &tile);
        const strided_matrix from = transpose_of(own.recent, round_up(tile.outputs, LANES));
        copy_matrix(tile.outputs, tile.inputs * volume(c->g->size), &from, partial_of(c, &w->tiling, &tile),
                    patch_size(c), false);
    }
}

void weight_by_patches(gt_context *ctx, const conv_arrays *c) {
    /* Each input block transposes the output again, so there are as few as the room for a tile allows. */
    const int64_t most_taps = (int64_t)TILE_TAPS * TILE_CHANNELS / round_up(channels_in_block(c, 0), LANES);
    weight_job w = {.c = c, .tiling = tile_weight(ctx, c, channels_in_block(c, 0), most_taps)};
    if (!make_tables(ctx, c->g, w.tiling.inputs, 1, &w.tables)) return;
    carver measure = {0};
    lay_out_weight(&w, &measure);
    w.base = (job){.run = compute_tiles, .items = w.tiling.items, .cost = cost_of(c), .scratch_bytes = measure.used};
    gt__run_job(ctx, &w.base);
    add_up_partials(ctx, c, w.tiling.partials, w.tiling.shares);
}
