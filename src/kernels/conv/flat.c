/* Depthwise convolution with 3 by 3 windows, a padding of 1 and a stride of 1. A plane is taken as one flat run of
 * pixels, so that any width fills the vectors. The rows above and below are then loads a width away, and masks stand
 * in for the padding. */
#include "kernels/conv/stencil.h"

#include "kernels/simd/prefetch.h"
#include "kernels/simd/sum.h"

/* The planes of a whole array, in which a load may run on into a neighbour. */
typedef struct {
    const real *data;
    int64_t count;
    int64_t width, pixels;    /* of a plane */
    int64_t column_step;      /* from one vector to the next */
    const lane_int *has_left; /* a mask for each pixel from the start of a row, for a width and a vector more */
} planes;

static planes planes_in(const stencil_job *j, const real *data) {
    const conv_arrays *c = j->c;
    planes p = {.data = data, .width = c->g->in[WIDTH_AXIS], .pixels = volume(c->g->in), .has_left = j->masks};
    p.count = c->sizes->samples * c->sizes->groups * p.pixels;
    p.column_step = LANES % p.width;
    return p;
}

/* Where a vector starts. */
typedef struct {
    int64_t element;       /* in the array */
    int64_t pixel, column; /* in its plane */
} place;

ALWAYS_INLINE void advance(const planes *p, place *at) {
    at->element += LANES;
    at->pixel += LANES;
    at->column += p->column_step;
    if (at->column >= p->width) at->column -= p->width;
}

/* The lanes that have a pixel on that side. */
ALWAYS_INLINE ivec has_left(const planes *p, const place *at) {
    return (ivec)load((const real *)p->has_left + at->column, LANES);
}

ALWAYS_INLINE ivec has_right(const planes *p, const place *at) {
    return (ivec)load((const real *)p->has_left + at->column + 1, LANES);
}

/* Zeros outside the array. */
RARELY_CALLED static void load_at_ends(const real *data, int64_t count, int64_t first, int64_t apart, vec *loaded) {
    for (int64_t i = 0; i < SIDE; i++) {
        const int64_t from = first + i * apart;
        real lanes[LANES] = {0};
        const int64_t skipped = max64(-from, 0);
        const int64_t taken = min64(LANES, count - from) - skipped;
        if (taken > 0) memcpy(lanes + skipped, data + from + skipped, (size_t)taken * sizeof(real));
        loaded[i] = load(lanes, LANES);
    }
}

typedef struct {
    vec before, middle, after;
} three;

/* The vectors at `middle`, and so far before and after it. */
ALWAYS_INLINE three load_three(const planes *p, int64_t middle, int64_t apart) {
    if (LIKELY(middle >= apart && middle + apart + LANES <= p->count)) {
        const real *x = p->data + middle;
        return (three){load(x - apart, LANES), load(x, LANES), load(x + apart, LANES)};
    }
    vec loaded[SIDE];
    load_at_ends(p->data, p->count, middle - apart, apart, loaded);
    return (three){loaded[0], loaded[1], loaded[2]};
}

/* A vector of pixels, with those above and below them. */
ALWAYS_INLINE three column_at(const planes *p, const place *at) {
    three x = load_three(p, at->element, p->width);
    if (at->pixel < p->width) x.before = only(~leading(p->width - at->pixel), x.before);
    x.after = trimmed(x.after, max64(p->pixels - p->width - at->pixel, 0));
    return x;
}

/* ---- The output. The input's gradient is the same, with the window reversed. */

ALWAYS_INLINE vec column_sum(const three *x, const filter *f, int column) {
    return x->before * f->taps[0][column] + x->middle * f->taps[1][column] + x->after * f->taps[2][column];
}

/* What a vector of pixels adds to the windows on its left, to its own, and to those on its right. */
ALWAYS_INLINE three shares_at(const planes *p, const place *at, const filter *f) {
    const three x = column_at(p, at);
    return (three){
        .before = only(has_left(p, at), column_sum(&x, f, 2)),
        .middle = f->bias + column_sum(&x, f, 1),
        .after = only(has_right(p, at), column_sum(&x, f, 0)),
    };
}

ALWAYS_INLINE vec window_sums(vec earlier, const three *own, vec later) {
    return own->middle +
           (SHUFFLE(earlier, own->after, FROM_LANE, LANES - 1) + SHUFFLE(own->before, later, FROM_LANE, 1));
}

/* The last vector may run on into the `room`, which this thread writes next. */
ALWAYS_INLINE void filter_plane(const planes *p, int64_t start, const filter *f, real *to, int64_t room) {
    place at = {.element = start};
    vec earlier = splat(0);
    three own = shares_at(p, &at, f);
    while (at.pixel + LANES < p->pixels) {
        advance(p, &at);
        const three next = shares_at(p, &at, f);
        store(to + at.pixel - LANES, window_sums(earlier, &own, next.before), LANES);
        earlier = own.after;
        own = next;
    }
    store(to + at.pixel, window_sums(earlier, &own, splat(0)), room - at.pixel);
}

static void filter_planes(const job *work, const span *share) {
    const stencil_job *j = (const stencil_job *)work;
    const conv_arrays c = *j->c; /* a copy that stores cannot alias */
    const bool forward = c.wanted == CONV_OUTPUT;
    const planes from = planes_in(j, forward ? c.input : c.output);
    real *to = forward ? c.output : c.input;
    const int64_t channels = c.sizes->groups;
    const int64_t end = share->end;
    int64_t channel = share->begin % channels;
    for (int64_t item = share->begin; item < end; item++) {
        const filter f = filter_of(&c, channel, !forward);
        filter_plane(&from, item * from.pixels, &f, to + item * from.pixels, (end - item) * from.pixels);
        channel = channel + 1 == channels ? 0 : channel + 1;
    }
}

/* ---- The weight's gradient */

ALWAYS_INLINE void add_products(const three *x, ivec valid, vec factor, int column, vec sums[SIDE][SIDE]) {
    factor = only(valid, factor); /* x too, as 0 times an infinity beside the window would spoil the sum */
    sums[0][column] += only(valid, x->before) * factor;
    sums[1][column] += only(valid, x->middle) * factor;
    sums[2][column] += only(valid, x->after) * factor;
}

ALWAYS_INLINE void settle_taps(vec sums[SIDE][SIDE], wide *totals) {
    UNROLLED
    for (int t = 0; t < TAPS; t++) {
        settle(&totals[t], sums[t / SIDE][t % SIDE]);
        sums[t / SIDE][t % SIDE] = splat(0);
    }
}

static void correlate_channel(const stencil_job *j, const weight_tile *tile, wide *totals) {
    const planes input = planes_in(j, j->c->input);
    planes output = input;
    output.data = j->c->output;
    const int64_t sample_step = j->c->sizes->groups * input.pixels;
    vec sums[SIDE][SIDE] = {{{0}}};
    int64_t terms = 0;
    for (int64_t sample = tile->first_sample; sample < tile->end_sample; sample++) {
        place at = {.element = sample * sample_step + tile->group * input.pixels};
        for (; at.pixel < input.pixels; advance(&input, &at)) {
            const three x = column_at(&input, &at);
            const three y = load_three(&output, at.element, 1);
            const ivec is_inside = leading(input.pixels - at.pixel);
            fetch_ahead(input.data + at.element, sample_step);
            fetch_ahead(output.data + at.element, sample_step);
            add_products(&x, is_inside & has_right(&input, &at), y.after, 0, sums);
            add_products(&x, is_inside, y.middle, 1, sums);
            add_products(&x, is_inside & has_left(&input, &at), y.before, 2, sums);
            if (++terms % TERMS_PER_RUN == 0) settle_taps(sums, totals);
        }
    }
    settle_taps(sums, totals);
}

void convolve_flat(gt_context *ctx, const conv_arrays *c) {
    const int64_t width = c->g->in[WIDTH_AXIS];
    lane_int *masks = gt__scratch(ctx, width + LANES, sizeof *masks);
    if (!masks) return;
    memset(masks, UINT8_MAX, (size_t)(width + LANES) * sizeof *masks);
    for (int64_t pixel = 0; pixel < width + LANES; pixel += width) {
        masks[pixel] = 0;
    }
    run_stencil(ctx, &(stencil_job){.base.run = filter_planes, .c = c, .correlate = correlate_channel, .masks = masks});
}
