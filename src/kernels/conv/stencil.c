/* Depthwise convolution with 3 by 3 windows, a padding of 1 and a stride of 1 or 2, as in most networks that have any.
 * A vector of windows moves down a plane as it lies. Each row is loaded once, and shifted in registers for its taps. */
#include "kernels/conv/methods.h"

#include "kernels/simd/prefetch.h"
#include "kernels/simd/sum.h"

enum { SIDE = 3, TAPS = SIDE * SIDE, BAND_ROWS = TERMS_PER_RUN };

bool suits_stencil(const conv_arrays *c) {
    const geometry *g = c->g;
    const int64_t stride = g->stride[WIDTH_AXIS];
    const int64_t fewest_columns = VECTOR_BYTES == 64 ? LANES / 2 : LANES; /* only AVX-512 has quick short stores */
    if (!is_depthwise(c->sizes) || stride > 2 || g->out[WIDTH_AXIS] < fewest_columns) return false;
    if (padded_length(g, DEPTH_AXIS) != 1 || g->out[DEPTH_AXIS] != 1) return false;
    for (int axis = HEIGHT_AXIS; axis < PLANE_RANK; axis++) {
        if (g->size[axis] != SIDE || g->padding[axis] != 1 || g->dilation[axis] != 1) return false;
        if (g->stride[axis] != stride || g->out[axis] != ceil_div(g->in[axis], stride)) return false;
    }
    return true;
}

/* ---- Reading */

typedef struct {
    const real *data;
    int64_t height, width;
    int64_t ahead; /* from an element to one that will be read soon */
} plane;

/* A vector of the output's columns, in a band of its rows. */
typedef struct {
    int64_t column, first_row, end_row;
} strip;

static strip strip_at(const geometry *g, int64_t row, int64_t column) {
    return (strip){.column = column, .first_row = row, .end_row = min64(row + BAND_ROWS, g->out[HEIGHT_AXIS])};
}

/* What one row puts under the left, middle and right taps of a vector of windows. */
typedef struct {
    vec at[SIDE];
} row_taps;

#define FROM_LANE(lane, first) ((lane) + (first))
#define EVERY_OTHER(lane, first) (2 * (lane) + (first))
#define IN_TURNS(lane, half) (((half)*LANES + (lane)) % 2 * LANES + ((half)*LANES + (lane)) / 2)

/* Zeros outside the plane. The first window's middle is in `column`. */
ALWAYS_INLINE row_taps taps_in_row(const plane *p, int64_t row, int64_t column, int stride) {
    if (row < 0 || row >= p->height) return (row_taps){0};
    const real *x = p->data + row * p->width + column;
    const int64_t left = p->width - column;
    const vec before = splat(column > 0 ? x[-1] : 0);
    const vec low = load(x, left);
    fetch_ahead(x, p->ahead);
    if (stride == 1) {
        const vec after = splat(left > LANES ? x[LANES] : 0);
        return (row_taps){{SHUFFLE(before, low, FROM_LANE, LANES - 1), low, SHUFFLE(low, after, FROM_LANE, 1)}};
    }
    const vec high = left > LANES ? load(x + LANES, left - LANES) : splat(0);
    const vec odd = SHUFFLE(low, high, EVERY_OTHER, 1);
    fetch_ahead(x, p->ahead + LANES);
    return (row_taps){{SHUFFLE(before, odd, FROM_LANE, LANES - 1), SHUFFLE(low, high, EVERY_OTHER, 0), odd}};
}

typedef struct {
    row_taps top, middle, bottom;
} windows;

/* As much of those above a strip as move_down needs. */
ALWAYS_INLINE windows windows_above(const plane *p, strip s, int stride) {
    if (stride == 2) return (windows){.bottom = taps_in_row(p, 2 * s.first_row - 1, 2 * s.column, 2)};
    return (windows){
        .middle = taps_in_row(p, s.first_row - 1, s.column, 1),
        .bottom = taps_in_row(p, s.first_row, s.column, 1),
    };
}

/* To this row of the output. */
ALWAYS_INLINE void move_down(windows *w, const plane *p, int64_t row, int64_t column, int stride) {
    w->top = stride == 1 ? w->middle : w->bottom;
    w->middle = stride == 1 ? w->bottom : taps_in_row(p, 2 * row, 2 * column, 2);
    w->bottom = taps_in_row(p, stride * row + 1, stride * column, stride);
}

/* ---- The output, and the input's gradient. With a stride of 1, that is the same with the window reversed. */

typedef struct {
    vec taps[SIDE][SIDE];
    vec bias;
} filter;

ALWAYS_INLINE filter filter_of(const conv_arrays *c, int64_t channel, bool reversed) {
    filter f;
    f.bias = splat(c->bias ? c->bias[channel] : 0);
    UNROLLED
    for (int t = 0; t < TAPS; t++) {
        f.taps[t / SIDE][t % SIDE] = splat(c->weight[channel * TAPS + (reversed ? TAPS - 1 - t : t)]);
    }
    return f;
}

ALWAYS_INLINE vec plus_row(vec sum, const row_taps *x, const vec *weights) {
    return sum + x->at[0] * weights[0] + x->at[1] * weights[1] + x->at[2] * weights[2];
}

ALWAYS_INLINE void filter_strip(const plane *from, const filter *f, strip s, int stride, real *to, int64_t width) {
    windows w = windows_above(from, s, stride);
    for (int64_t row = s.first_row; row < s.end_row; row++) {
        move_down(&w, from, row, s.column, stride);
        vec sum = plus_row(f->bias, &w.top, f->taps[0]);
        sum = plus_row(sum, &w.middle, f->taps[1]);
        sum = plus_row(sum, &w.bottom, f->taps[2]);
        fetch_ahead(to + row * width + s.column, from->ahead);
        store(to + row * width + s.column, sum, width - s.column);
    }
}

ALWAYS_INLINE void store_in_turns(real *to, vec even, vec odd, int64_t left, int64_t ahead) {
    fetch_ahead(to, ahead);
    store(to, SHUFFLE(even, odd, IN_TURNS, 0), left);
    if (left <= LANES) return;
    fetch_ahead(to + LANES, ahead);
    store(to + LANES, SHUFFLE(even, odd, IN_TURNS, 1), left - LANES);
}

/* For a stride of 2. Along each axis, an even pixel is the middle of one window, and an odd one lies between two. */
ALWAYS_INLINE void spread_strip(const plane *from, const filter *f, strip s, real *to, int64_t height, int64_t width) {
    const int64_t left = width - 2 * s.column;
    row_taps below = taps_in_row(from, s.first_row, s.column, 1);
    for (int64_t row = s.first_row; row < s.end_row; row++) {
        const row_taps own = below;
        below = taps_in_row(from, row + 1, s.column, 1);
        real *pixels = to + 2 * (row * width + s.column);
        vec even = f->bias + own.at[1] * f->taps[1][1];
        vec odd = f->bias + own.at[1] * f->taps[1][2] + own.at[2] * f->taps[1][0];
        store_in_turns(pixels, even, odd, left, from->ahead);
        if (2 * row + 1 == height) break;
        even = f->bias + own.at[1] * f->taps[2][1] + below.at[1] * f->taps[0][1];
        odd = f->bias + own.at[1] * f->taps[2][2] + own.at[2] * f->taps[2][0];
        odd = odd + below.at[1] * f->taps[0][2] + below.at[2] * f->taps[0][0];
        store_in_turns(pixels + width, even, odd, left, from->ahead);
    }
}

typedef struct {
    job base; /* items: planes, or the tiles of the weight */
    const conv_arrays *c;
    weight_tiling tiling;
} stencil_job;

static void compute_planes(const job *work, const span *share) {
    const conv_arrays *c = ((const stencil_job *)work)->c;
    const geometry g = *c->g;
    const bool forward = c->wanted == CONV_OUTPUT;
    const bool is_strided = g.stride[WIDTH_AXIS] == 2;
    const int64_t last_column = max64(g.out[WIDTH_AXIS] - LANES, 0); /* the last strip steps back to be whole */
    const int64_t *read = forward ? g.in : g.out;
    for (int64_t item = share->begin; item < share->end; item++) {
        const plane from = {
            .data = (forward ? c->input : c->output) + item * volume(read),
            .height = read[HEIGHT_AXIS],
            .width = read[WIDTH_AXIS],
            .ahead = g.in[WIDTH_AXIS] * 2 * BAND_ROWS,
        };
        real *to = forward ? c->output + item * volume(g.out) : c->input + item * volume(g.in);
        const filter f = filter_of(c, item % c->sizes->groups, !forward && !is_strided);
        for (int64_t row = 0; row < g.out[HEIGHT_AXIS]; row += BAND_ROWS) {
            for (int64_t column = 0; column < g.out[WIDTH_AXIS]; column += LANES) {
                const strip s = strip_at(&g, row, min64(column, last_column));
                if (!is_strided) {
                    filter_strip(&from, &f, s, 1, to, g.out[WIDTH_AXIS]);
                } else if (forward) {
                    filter_strip(&from, &f, s, 2, to, g.out[WIDTH_AXIS]);
                } else {
                    spread_strip(&from, &f, s, to, g.in[HEIGHT_AXIS], g.in[WIDTH_AXIS]);
                }
            }
        }
    }
}

/* ---- The weight's gradient */

ALWAYS_INLINE void correlate_strip(const plane *input, const plane *output, strip s, int stride, wide *totals) {
    const int64_t left = output->width - s.column;
    vec sums[SIDE][SIDE] = {{{0}}};
    windows w = windows_above(input, s, stride);
    for (int64_t row = s.first_row; row < s.end_row; row++) {
        move_down(&w, input, row, s.column, stride);
        const real *at = output->data + row * output->width + s.column;
        const vec factor = load(at, left);
        fetch_ahead(at, output->ahead);
        UNROLLED
        for (int j = 0; j < SIDE; j++) {
            sums[0][j] += w.top.at[j] * factor;
            sums[1][j] += w.middle.at[j] * factor;
            sums[2][j] += w.bottom.at[j] * factor;
        }
    }
    UNROLLED
    for (int t = 0; t < TAPS; t++) {
        settle(&totals[t], trimmed(sums[t / SIDE][t % SIDE], left));
    }
}

/* One that is followed by the same channel of the next sample. */
static plane plane_in_batch(const conv_arrays *c, const real *data, const int64_t *extents) {
    return (plane){
        .data = data,
        .height = extents[HEIGHT_AXIS],
        .width = extents[WIDTH_AXIS],
        .ahead = c->sizes->groups * volume(extents),
    };
}

static void correlate_planes(const conv_arrays *c, int64_t sample, int64_t channel, wide *totals) {
    const geometry *g = c->g;
    const plane input = plane_in_batch(c, input_of(c, sample, channel), g->in);
    const plane output = plane_in_batch(c, output_of(c, sample, channel), g->out);
    for (int64_t row = 0; row < output.height; row += BAND_ROWS) {
        for (int64_t column = 0; column < output.width; column += LANES) {
            if (g->stride[WIDTH_AXIS] == 1) {
                correlate_strip(&input, &output, strip_at(g, row, column), 1, totals);
            } else {
                correlate_strip(&input, &output, strip_at(g, row, column), 2, totals);
            }
        }
    }
}

static void compute_tiles(const job *work, const span *share) {
    const stencil_job *j = (const stencil_job *)work;
    wide *totals = (wide *)share->scratch;
    for (int64_t item = share->begin; item < share->end; item++) {
        const weight_tile tile = tile_of_item(j->c, &j->tiling, item);
        memset(totals, 0, TAPS * sizeof(wide));
        for (int64_t sample = tile.first_sample; sample < tile.end_sample; sample++) {
            correlate_planes(j->c, sample, tile.group, totals);
        }
        for (int t = 0; t < TAPS; t++) {
            partial_of(j->c, &j->tiling, &tile)[t] = across(narrowed(&totals[t]), plus);
        }
    }
}

void convolve_by_stencil(gt_context *ctx, const conv_arrays *c) {
    stencil_job j = {.c = c};
    if (c->wanted != CONV_WEIGHT) {
        j.base = (job){.run = compute_planes, .items = c->sizes->samples * c->sizes->groups, .cost = cost_of(c)};
        gt__run_job(ctx, &j.base);
        return;
    }
    j.tiling = tile_weight(ctx, c, 1, TAPS);
    j.base = (job){
        .run = compute_tiles,
        .items = j.tiling.items,
        .cost = cost_of(c),
        .scratch_bytes = TAPS * sizeof(wide),
    };
    gt__run_job(ctx, &j.base);
    add_up_partials(ctx, c, j.tiling.partials, j.tiling.shares);
}
