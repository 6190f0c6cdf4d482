/* Chooses how to compute a convolution, and holds the small jobs that the methods share. */
#include "kernels/conv_methods.h"

#include "kernels/copy.h"
#include "kernels/sum.h"

void add_bias(const real *bias, int64_t channels, int64_t pixels, real *planes) {
    for (int64_t channel = 0; channel < channels; channel++) {
        const vec term = splat(bias[channel]);
        real *plane = planes + channel * pixels;
        for (int64_t j = 0; j < pixels; j += LANES) {
            store(plane + j, load(plane + j, pixels - j) + term, pixels - j);
        }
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

typedef struct {
    job base; /* items: vectors of the weight */
    const real *partials;
    int64_t count, length;
    real *sum;
} partials_job;

static void add_up_vectors(const job *work, const span *share) {
    const partials_job *p = (const partials_job *)work;
    for (int64_t j = share->begin * LANES; j < share->end * LANES; j += LANES) {
        lane_sums sums = {0};
        for (int64_t i = 0; i < p->count; i++) {
            add_term(&sums, load(p->partials + i * p->length + j, p->length - j));
        }
        store(p->sum + j, lane_totals(&sums), p->length - j);
    }
}

void add_up_partials(gt_context *ctx, const conv_arrays *c, const real *partials, int64_t count) {
    if (partials == c->weight) return;
    const int64_t length = weight_count(c);
    const partials_job p = {
        .base = {.run = add_up_vectors, .items = ceil_div(length, LANES), .cost = (double)(count * length)},
        .partials = partials,
        .count = count,
        .length = length,
        .sum = c->weight,
    };
    gt__run_job(ctx, &p.base);
}

/* Whether each window is the one pixel under it, and a plane fills vectors well enough for them to run along it. */
static bool suits_pointwise(const geometry *g) {
    enum { FEWEST_VECTORS = 3 };
    for (int axis = 0; axis < PLANE_RANK; axis++) {
        if (g->size[axis] != 1 || g->stride[axis] != 1 || g->padding[axis] != 0) return false;
        if (g->in[axis] != g->out[axis]) return false; /* as with output padding */
    }
    return volume(g->in) % LANES == 0 || volume(g->in) >= FEWEST_VECTORS * (int64_t)LANES;
}

static conv_method *choose_method(const conv_problem *p) {
    if (is_depthwise(&p->sizes)) return convolve_depthwise;
    if (p->wanted == CONV_WEIGHT) return weight_by_patches;
    if (suits_pointwise(&p->sizes.window)) return convolve_pointwise;
    return p->wanted == CONV_INPUT ? input_by_patches : output_by_patches;
}

static void fill_with_bias(const tensor *result, const real *bias) {
    const int64_t channels = result->shape[1];
    const int64_t pixels = extent(result, 2, result->rank);
    memset(result->data, 0, (size_t)result->count * sizeof(real));
    for (int64_t sample = 0; bias && sample < result->shape[0]; sample++) {
        add_bias(bias, channels, pixels, (real *)result->data + sample * channels * pixels);
    }
}

static real *array_of(gt_context *ctx, const conv_problem *p, conv_role role) {
    return role == p->wanted ? (real *)p->result->data : (real *)gt__dense(ctx, p->operands[role]);
}

void VARIANT(conv)(gt_context *ctx, const conv_problem *p) {
    INVARIANT(!p->bias || p->wanted != CONV_WEIGHT);
    if (p->result->count == 0) return;
    conv_arrays c = {.sizes = &p->sizes, .g = &p->sizes.window, .bias = gt__dense(ctx, p->bias), .wanted = p->wanted};
    if (has_no_products(&p->sizes)) {
        fill_with_bias(p->result, c.bias);
        return;
    }
    c.input = array_of(ctx, p, CONV_INPUT);
    c.weight = array_of(ctx, p, CONV_WEIGHT);
    c.output = array_of(ctx, p, CONV_OUTPUT);
    if (ok(ctx)) choose_method(p)(ctx, &c);
}
