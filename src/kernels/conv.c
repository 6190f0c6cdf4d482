/* Convolution and its two gradients as matrix products with no patch matrix: a table of offsets into one padded
 * sample stands for each of its axes. Vectors run along channels, so results are transposed on their way out. */
#include "kernels/variant.h"

enum { PIXELS_AT_ONCE = 96 };
enum { PRODUCTS_UNSETTLED = 128 }; /* added up before they join the total, so that a long sum keeps its digits */

typedef struct {
    int64_t padded[PLANE_RANK]; /* the input with its padding */
    int64_t pixels, taps;       /* of an output plane and of a window */
    int64_t patch;              /* in_channels * taps */
    int64_t width;              /* of `weights` and `columns`, in whole vectors */
    int64_t run;                /* for the input's gradient: taps that lie side by side */
    int64_t *pixel_at, *tap_at, *channel_at;
    real *sample, *weights, *columns;
    real *total; /* for the weight's gradient, of which `weights` has the recent part */
    int64_t bytes;
} workspace;

static workspace lay_out(const conv_job *c, char *start) {
    const geometry *g = &c->window;
    workspace w = {.pixels = volume(g->out), .taps = volume(g->size), .run = g->dilation[2] == 1 ? g->size[2] : 1};
    for (int axis = 0; axis < PLANE_RANK; axis++)
        w.padded[axis] = g->in[axis] + 2 * g->padding[axis];
    w.patch = c->in_channels * w.taps;
    const bool input = c->wanted == CONV_INPUT;
    w.width = round_up(input ? w.run * c->in_channels : c->out_channels, LANES);
    carver scratch = {start, 0};
    w.pixel_at = carve(&scratch, w.pixels, sizeof(int64_t));
    w.tap_at = carve(&scratch, w.patch, sizeof(int64_t));
    w.channel_at = carve(&scratch, c->out_channels, sizeof(int64_t));
    w.sample = carve(&scratch, c->in_channels * volume(w.padded), sizeof(real));
    w.weights = carve(&scratch, (input ? w.taps / w.run * c->out_channels : w.patch) * w.width, sizeof(real));
    w.columns = carve(&scratch, input ? volume(g->in) * c->in_channels : PIXELS_AT_ONCE * w.width, sizeof(real));
    w.total = carve(&scratch, c->wanted == CONV_WEIGHT ? w.patch * w.width : 0, sizeof(real));
    w.bytes = scratch.used;
    return w;
}

/* The offsets of a grid of points, `step` apart, in a padded plane whose pixels are `unit` elements apart. */
static void list_offsets(const workspace *w, const int64_t *count, const int64_t *step, int64_t unit, int64_t *at) {
    for (int64_t d = 0; d < count[0]; d++)
        for (int64_t h = 0; h < count[1]; h++)
            for (int64_t x = 0; x < count[2]; x++)
                *at++ = ((d * step[0] * w->padded[1] + h * step[1]) * w->padded[2] + x * step[2]) * unit;
}

/* Where row 0 of the input's slice d starts in a padded plane. */
static int64_t interior(const geometry *g, const workspace *w, int64_t d) {
    return ((d + g->padding[0]) * w->padded[1] + g->padding[1]) * w->padded[2] + g->padding[2];
}

static real *input_of(const conv_job *c, int64_t sample, int64_t group) {
    return (real *)c->operand[CONV_INPUT] + (sample * c->groups + group) * c->in_channels * volume(c->window.in);
}

static real *output_of(const conv_job *c, int64_t sample, int64_t group) {
    return (real *)c->operand[CONV_OUTPUT] + (sample * c->groups + group) * c->out_channels * volume(c->window.out);
}

static real *weight_of(const conv_job *c, const workspace *w, int64_t group) {
    return (real *)c->operand[CONV_WEIGHT] + group * c->out_channels * w->patch;
}

/* Fills the interior of w->sample, [in_channels, padded...]; its border stays zero. */
static void pad_sample(const conv_job *c, const workspace *w, const real *x) {
    const geometry *g = &c->window;
    for (int64_t channel = 0; channel < c->in_channels; channel++)
        for (int64_t d = 0; d < g->in[0]; d++, x += g->in[1] * g->in[2])
            copy_matrix(g->in[1], g->in[2], &(matrix){x, g->in[2], 1},
                        w->sample + channel * volume(w->padded) + interior(g, w, d), w->padded[2], false);
}

/* output^T [pixels, out] = patches [pixels, patch] weight^T [patch, out] */
static void compute_output(const conv_job *c, const workspace *w, int64_t group, const span *share) {
    copy_matrix(w->patch, c->out_channels, &(matrix){weight_of(c, w, group), 1, w->patch}, w->weights, w->width, true);
    panel p = {.n = c->out_channels,
               .k = w->patch,
               .a = w->sample,
               .a_cols = w->tap_at,
               .b = w->weights,
               .b_step = w->width,
               .c = w->columns,
               .c_step = w->width,
               .bias = c->bias ? (const real *)c->bias + group * c->out_channels : NULL};
    for (int64_t sample = share->begin; sample < share->end; sample++) {
        pad_sample(c, w, input_of(c, sample, group));
        for (int64_t first = 0; first < w->pixels; first += PIXELS_AT_ONCE) {
            p.m = min64(PIXELS_AT_ONCE, w->pixels - first);
            p.a_rows = w->pixel_at + first;
            multiply_panel(&p);
            copy_matrix(c->out_channels, p.m, &(matrix){w->columns, 1, w->width}, output_of(c, sample, group) + first,
                        w->pixels, false);
        }
    }
}

/* weight^T [patch, out] += patches^T [patch, pixels] output^T [pixels, out] */
static void compute_weight(const conv_job *c, const workspace *w, int64_t group, const span *share) {
    panel p = {.m = w->patch,
               .n = w->width,
               .a = w->sample,
               .a_rows = w->tap_at,
               .b = w->columns,
               .b_step = w->width,
               .c = w->weights,
               .c_step = w->width};
    int64_t products = (share->end - share->begin) * ceil_div(w->pixels, PIXELS_AT_ONCE); /* still to come */
    memset(w->total, 0, (size_t)(w->patch * w->width) * sizeof(real));
    for (int64_t sample = share->begin; sample < share->end; sample++) {
        pad_sample(c, w, input_of(c, sample, group));
        for (int64_t first = 0; first < w->pixels; first += PIXELS_AT_ONCE) {
            p.k = min64(PIXELS_AT_ONCE, w->pixels - first);
            p.a_cols = w->pixel_at + first;
            copy_matrix(p.k, c->out_channels, &(matrix){output_of(c, sample, group) + first, 1, w->pixels}, w->columns,
                        w->width, true);
            multiply_panel(&p);
            p.accumulate = --products % PRODUCTS_UNSETTLED != 0;
            for (int64_t j = 0; !p.accumulate && j < w->patch * w->width; j += LANES)
                store(w->total + j, load(w->total + j, LANES) + load(w->weights + j, LANES), LANES);
        }
    }
    copy_matrix(c->out_channels, w->patch, &(matrix){w->total, 1, w->width},
                weight_of(c, w, share->part * c->groups + group), w->patch, false);
}

/* Here w->sample is [padded..., in], so a run of taps is a run of memory that a row of the product adds to:
 * patches [pixels, run * in] += output^T [pixels, out] weight [out, run * in] */
static void compute_input(const conv_job *c, const workspace *w, int64_t group, const span *share) {
    const geometry *g = &c->window;
    const int64_t in = c->in_channels, runs = w->taps / w->run, row = g->in[2] * in;
    memset(w->weights, 0, (size_t)(runs * c->out_channels * w->width) * sizeof(real));
    for (int64_t r = 0; r < runs; r++)
        for (int64_t out = 0; out < c->out_channels; out++)
            copy_matrix(w->run, in, &(matrix){weight_of(c, w, group) + out * w->patch + r * w->run, 1, w->taps},
                        w->weights + (r * c->out_channels + out) * w->width, in, false);
    panel p = {.m = w->pixels,
               .n = w->run * in,
               .k = c->out_channels,
               .a_step = 1,
               .a_cols = w->channel_at,
               .b_step = w->width,
               .c_rows = w->pixel_at,
               .accumulate = true};
    for (int64_t sample = share->begin; sample < share->end; sample++) {
        memset(w->sample, 0, (size_t)(in * volume(w->padded)) * sizeof(real));
        p.a = output_of(c, sample, group);
        for (int64_t r = 0; r < runs; r++) {
            p.b = w->weights + r * c->out_channels * w->width;
            p.c = w->sample + w->tap_at[r * w->run];
            multiply_panel(&p);
        }
        for (int64_t d = 0; d < g->in[0]; d++)
            copy_matrix(g->in[1], row, &(matrix){w->sample + interior(g, w, d) * in, w->padded[2] * in, 1},
                        w->columns + d * g->in[1] * row, row, false);
        copy_matrix(in, volume(g->in), &(matrix){w->columns, 1, in}, input_of(c, sample, group), volume(g->in), false);
    }
}

static void run_conv(const old_job *work, const span *share) {
    const conv_job *c = (const conv_job *)work;
    const geometry *g = &c->window;
    const workspace w = lay_out(c, share->scratch);
    const int64_t unit = c->wanted == CONV_INPUT ? c->in_channels : 1;
    list_offsets(&w, g->out, g->stride, unit, w.pixel_at);
    list_offsets(&w, g->size, g->dilation, unit, w.tap_at);
    for (int64_t l = w.taps; l < w.patch; l++)
        w.tap_at[l] = w.tap_at[l - w.taps] + volume(w.padded);
    for (int64_t out = 0; out < c->out_channels; out++)
        w.channel_at[out] = out * w.pixels;
    memset(w.sample, 0, (size_t)(c->in_channels * volume(w.padded)) * sizeof(real));
    for (int64_t group = 0; group < c->groups; group++)
        (c->wanted == CONV_OUTPUT   ? compute_output
         : c->wanted == CONV_WEIGHT ? compute_weight
                                    : compute_input)(c, &w, group, share);
}

static int64_t conv_scratch(const old_job *work) { return lay_out((const conv_job *)work, NULL).bytes; }

void VARIANT(install_conv)(kernel_set *set) { set->conv = (kernel){run_conv, conv_scratch}; }
