/* A convolution whose windows are single pixels is a matrix product for each sample, with the arrays as they lie:
 *
 *     output [out, pixels] = weight [out, in] input [in, pixels]
 *     input [in, pixels] = weight^T [in, out] output [out, pixels] */
#include "kernels/conv/methods.h"

#include "kernels/elementwise/copy_matrix.h"
#include "kernels/matmul/tile.h"

enum { PIXELS_PER_BAND = 256 };

typedef struct {
    job base; /* items: [samples, groups, bands] */
    const conv_arrays *c;
    int64_t bands;
} pointwise_job;

static void multiply_band(const conv_arrays *c, int64_t sample, int64_t group, int64_t first, char *scratch) {
    const conv_sizes *s = c->sizes;
    const int64_t pixels = volume(c->g->in);
    const bool forward = c->wanted == CONV_OUTPUT;
    const strided_matrix weight = {.data = weight_of(c, group), .row_step = s->in_channels, .col_step = 1};
    real *input = input_of(c, sample, group) + first;
    real *output = output_of(c, sample, group) + first;
    real *result = forward ? output : input;
    const product p = {
        .m = forward ? s->out_channels : s->in_channels,
        .n = min64(PIXELS_PER_BAND, pixels - first),
        .k = forward ? s->in_channels : s->out_channels,
        .a = forward ? weight : transposed(weight),
        .b = {.data = forward ? input : output, .row_step = pixels, .col_step = 1},
        .c = result,
        .c_step = pixels,
    };
    multiply(&p, scratch);
    for (int64_t channel = 0; c->bias && channel < p.m; channel++) {
        add_bias(c->bias + group * p.m + channel, 1, p.n, result + channel * pixels);
    }
}

static void multiply_bands(const job *work, const span *share) {
    const pointwise_job *p = (const pointwise_job *)work;
    const int64_t groups = p->c->sizes->groups;
    for (int64_t item = share->begin; item < share->end; item++) {
        const int64_t matrix_index = item / p->bands;
        multiply_band(p->c, matrix_index / groups, matrix_index % groups, item % p->bands * PIXELS_PER_BAND,
                      share->scratch);
    }
}

void convolve_pointwise(gt_context *ctx, const conv_arrays *c) {
    const conv_sizes *s = c->sizes;
    pointwise_job p = {.c = c, .bands = ceil_div(volume(c->g->in), PIXELS_PER_BAND)};
    p.base = (job){
        .run = multiply_bands,
        .items = s->samples * s->groups * p.bands,
        .cost = cost_of(c),
        .scratch_bytes = multiply_scratch(max64(s->in_channels, s->out_channels)),
    };
    gt__run_job(ctx, &p.base);
}

/* ---- Planes that do not fill vectors. With vectors across the channels, each product is transposed:
 *
 *     output^T [pixels, out] = input^T [pixels, in] weight^T [in, out]
 *     input^T [pixels, in] = output^T [pixels, out] weight [out, in]
 *
 * The weight is packed a strip at a time, for each sample again. */

enum { CHANNELS_PER_BAND = 64 };

static int64_t wanted_channels(const conv_arrays *c) {
    return c->wanted == CONV_OUTPUT ? c->sizes->out_channels : c->sizes->in_channels;
}

static int64_t band_bytes(const conv_arrays *c) { return volume(c->g->in) * CHANNELS_PER_BAND * (int64_t)sizeof(real); }

static void multiply_transposed(const conv_arrays *c, int64_t sample, int64_t group, int64_t first, char *scratch) {
    const conv_sizes *s = c->sizes;
    const int64_t pixels = volume(c->g->in);
    const bool forward = c->wanted == CONV_OUTPUT;
    const strided_matrix weight = {.data = weight_of(c, group), .row_step = s->in_channels, .col_step = 1};
    real *input = input_of(c, sample, group);
    real *output = output_of(c, sample, group);
    const product p = {
        .m = pixels,
        .n = min64(CHANNELS_PER_BAND, wanted_channels(c) - first),
        .k = forward ? s->in_channels : s->out_channels,
        .a = {.data = forward ? input : output, .row_step = 1, .col_step = pixels},
        .b = submatrix(forward ? transposed(weight) : weight, 0, first),
        .bias = c->bias ? c->bias + group * wanted_channels(c) + first : NULL,
        .c = scratch,
        .c_step = CHANNELS_PER_BAND,
    };
    multiply(&p, scratch + band_bytes(c));
    const strided_matrix band = {.data = scratch, .row_step = 1, .col_step = CHANNELS_PER_BAND};
    copy_matrix(p.n, pixels, &band, (forward ? output : input) + first * pixels, pixels, false);
}

static void multiply_transposed_bands(const job *work, const span *share) {
    const pointwise_job *p = (const pointwise_job *)work;
    const int64_t groups = p->c->sizes->groups;
    for (int64_t item = share->begin; item < share->end; item++) {
        const int64_t matrix_index = item / p->bands;
        multiply_transposed(p->c, matrix_index / groups, matrix_index % groups, item % p->bands * CHANNELS_PER_BAND,
                            share->scratch);
    }
}

void convolve_few_pixels(gt_context *ctx, const conv_arrays *c) {
    const conv_sizes *s = c->sizes;
    pointwise_job p = {.c = c, .bands = ceil_div(wanted_channels(c), CHANNELS_PER_BAND)};
    p.base = (job){
        .run = multiply_transposed_bands,
        .items = s->samples * s->groups * p.bands,
        .cost = cost_of(c),
        .scratch_bytes = band_bytes(c) + multiply_scratch(max64(s->in_channels, s->out_channels)),
    };
    gt__run_job(ctx, &p.base);
}

/* With input and output exchanged, the weight's gradient is its own transpose, and vectors run across the inputs. */
void weight_by_exchange(gt_context *ctx, const conv_arrays *c) {
    const conv_sizes *s = c->sizes;
    conv_sizes sizes = *s;
    sizes.in_channels = s->out_channels;
    sizes.out_channels = s->in_channels;
    const conv_arrays exchanged = {
        .sizes = &sizes,
        .g = c->g,
        .input = c->output,
        .weight = gt__scratch(ctx, weight_count(c), sizeof(real)),
        .output = c->input,
        .wanted = CONV_WEIGHT,
    };
    if (ok(ctx)) weight_by_patches(ctx, &exchanged);
    for (int64_t group = 0; ok(ctx) && group < s->groups; group++) {
        const strided_matrix from = {.data = weight_of(&exchanged, group), .row_step = 1, .col_step = s->out_channels};
        copy_matrix(s->out_channels, s->in_channels, &from, weight_of(c, group), s->in_channels, false);
    }
}
