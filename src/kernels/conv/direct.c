/* Convolution with one input channel in each group, by plain loops that neither store nor multiply the padding. That
 * suits a padding far larger than the planes, and a weight that is not finite. */
#include "kernels/conv/methods.h"

/* Along one axis, windows `first` to `end` - 1 have a tap inside the input. Window i has it at start + i * stride. */
typedef struct {
    int64_t start, first, end;
} window_range;

static int64_t windows_before(const geometry *g, int axis, int64_t start, int64_t limit) {
    return limit <= start ? 0 : min64(ceil_div(limit - start, g->stride[axis]), g->out[axis]);
}

/* For each axis. False if the tap is in the padding for all windows. */
static bool find_windows(const geometry *g, int64_t tap, window_range *ranges) {
    for (int axis = PLANE_RANK - 1; axis >= 0; axis--) {
        window_range *r = &ranges[axis];
        r->start = tap % g->size[axis] * g->dilation[axis] - g->padding[axis];
        r->first = windows_before(g, axis, r->start, 0);
        r->end = windows_before(g, axis, r->start, g->in[axis]);
        if (r->first == r->end) return false;
        tap /= g->size[axis];
    }
    return true;
}

/* to[j * to_step] += from[j * from_step] * weight */
static void add_multiple(real *to, int64_t to_step, const real *from, int64_t from_step, int64_t count, real weight) {
    int64_t j = 0;
    for (; LANES > 1 && to_step == from_step && j + LANES <= count; j += LANES) { /* both steps are 1 */
        store(to + j, load(to + j, LANES) + load(from + j, LANES) * weight, LANES);
    }
    for (; j < count; j++) {
        to[j * to_step] += from[j * from_step] * weight;
    }
}

/* The sum of x[j * stride] * y[j] */
static double dot(const real *x, int64_t stride, const real *y, int64_t count) {
    double sum = 0;
    for (int64_t j = 0; j < count; j++) {
        sum += (double)(x[j * stride] * y[j]);
    }
    return sum;
}

/* For one tap of one filter in one sample: y += x * weight, or x += y * weight, or it returns the sum of x * y. */
static double apply_tap(const conv_arrays *c, const window_range *r, int64_t sample, int64_t filter, real weight) {
    const geometry *g = c->g;
    const int64_t group = filter / c->sizes->out_channels;
    const int64_t stride = g->stride[WIDTH_AXIS];
    const window_range across = r[WIDTH_AXIS];
    const int64_t column = across.start + across.first * stride;
    const int64_t count = across.end - across.first;
    real *input = input_of(c, sample, group);
    real *output = output_of(c, sample, 0) + filter * volume(g->out);
    double sum = 0;
    for (int64_t i = r[DEPTH_AXIS].first; i < r[DEPTH_AXIS].end; i++) {
        for (int64_t j = r[HEIGHT_AXIS].first; j < r[HEIGHT_AXIS].end; j++) {
            const int64_t slice = r[DEPTH_AXIS].start + i * g->stride[DEPTH_AXIS];
            const int64_t row = r[HEIGHT_AXIS].start + j * g->stride[HEIGHT_AXIS];
            real *x = input + (slice * g->in[HEIGHT_AXIS] + row) * g->in[WIDTH_AXIS] + column;
            real *y = output + (i * g->out[HEIGHT_AXIS] + j) * g->out[WIDTH_AXIS] + across.first;
            switch (c->wanted) {
            case CONV_OUTPUT: add_multiple(y, 1, x, stride, count, weight); break;
            case CONV_INPUT: add_multiple(x, stride, y, 1, count, weight); break;
            default: sum += dot(x, stride, y, count); break;
            }
        }
    }
    return sum;
}

typedef struct {
    job base; /* items: groups */
    const conv_arrays *c;
} direct_job;

static void compute_groups(const job *work, const span *share) {
    const conv_arrays *c = ((const direct_job *)work)->c;
    const int64_t taps = volume(c->g->size);
    const int64_t filters = c->sizes->out_channels;
    for (int64_t at = share->begin * filters * taps; at < share->end * filters * taps; at++) {
        const real weight = c->wanted == CONV_WEIGHT ? 0 : c->weight[at];
        window_range ranges[PLANE_RANK];
        const bool is_used = find_windows(c->g, at % taps, ranges);
        double sum = 0;
        for (int64_t sample = 0; is_used && sample < c->sizes->samples; sample++) {
            sum += apply_tap(c, ranges, sample, at / taps, weight);
        }
        if (c->wanted == CONV_WEIGHT) c->weight[at] = (real)sum;
    }
}

void convolve_directly(gt_context *ctx, const conv_arrays *c) {
    const direct_job j = {.base = {.run = compute_groups, .items = c->sizes->groups, .cost = cost_of(c)}, .c = c};
    if (c->wanted != CONV_WEIGHT) fill_with_bias(c);
    gt__run_job(ctx, &j.base);
}
