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
    const int64_t channels = forward ? s->out_channels : s->in_channels;
    const product p = {
        .m = channels,
        .n = min64(PIXELS_PER_BAND, pixels - first),
        .k = forward ? s->in_channels : s->out_channels,
        .a = forward ? weight : transposed(weight),
        .b = {.data = forward ? input : output, .row_step = pixels, .col_step = 1},
        .bias = c->bias ? c->bias + group * channels : NULL,
        .bias_by_rows = true,
        .c = forward ? output : input,
        .c_step = pixels,
    };
    multiply(&p, scratch);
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
