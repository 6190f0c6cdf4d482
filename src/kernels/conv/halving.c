/* Depthwise convolution with 3 by 3 windows, a padding of 1 and a stride of 2. A vector of windows moves down a plane
 * as it lies. Each row is loaded once, and shuffled in registers for its taps. */
#include "kernels/conv/stencil.h"

#include "kernels/simd/prefetch.h"
#include "kernels/simd/sum.h"

enum { BAND_ROWS = TERMS_PER_RUN };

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

#define IN_TURNS(lane, half) (((half)*LANES + (lane)) % 2 * LANES + ((half)*LANES + (lane)) / 2)

/* Zeros outside the plane. The first window is that of the output's `column`. */
ALWAYS_INLINE row_taps taps_in_row(const plane *p, int64_t row, int64_t column) {
    if (row < 0 || row >= p->height) return (row_taps){0};
    const real *x = p->data + row * p->width + 2 * column;
    const int64_t left = p->width - 2 * column;
    const vec before = splat(column > 0 ? x[-1] : 0);
    const vec low = load(x, left);
    const vec high = left > LANES ? load(x + LANES, left - LANES) : splat(0);
    const vec odd = SHUFFLE(low, high, EVERY_OTHER, 1);
    fetch_ahead(x, p->ahead);
    fetch_ahead(x, p->ahead + LANES);
    return (row_taps){{SHUFFLE(before, odd, FROM_LANE, LANES - 1), SHUFFLE(low, high, EVERY_OTHER, 0), odd}};
}

typedef struct {
    row_taps top, middle, bottom;
} windows;

/* As much of those above a strip as move_down needs. */
ALWAYS_INLINE windows windows_above(const plane *p, strip s) {
    return (windows){.bottom = taps_in_row(p, 2 * s.first_row - 1, s.column)};
}

/* To this row of the output. */
ALWAYS_INLINE void move_down(windows *w, const plane *p, int64_t row, int64_t column) {
    w->top = w->bottom;
    w->middle = taps_in_row(p, 2 * row, column);
    w->bottom = taps_in_row(p, 2 * row + 1, column);
}

/* ---- The output, and the input's gradient */

ALWAYS_INLINE vec row_sum(const row_taps *x, const vec *weights) {
    return x->at[0] * weights[0] + x->at[1] * weights[1] + x->at[2] * weights[2];
}

ALWAYS_INLINE void filter_strip(const plane *from, const filter *f, strip s, real *to, int64_t width) {
    windows w = windows_above(from, s);
    for (int64_t row = s.first_row; row < s.end_row; row++) {
        move_down(&w, from, row, s.column);
        const vec upper = f->bias + row_sum(&w.top, f->taps[0]);
        const vec lower = row_sum(&w.middle, f->taps[1]) + row_sum(&w.bottom, f->taps[2]);
        fetch_ahead(to + row * width + s.column, from->ahead);
        store(to + row * width + s.column, upper + lower, width - s.column);
    }
}

/* A vector of the output's elements, and those to their right. Zeros outside the plane. */
typedef struct {
    vec own, right;
} neighbours;

ALWAYS_INLINE neighbours neighbours_in_row(const plane *p, int64_t row, int64_t column) {
    if (row >= p->height) return (neighbours){0};
    const real *x = p->data + row * p->width + column;
    const int64_t left = p->width - column;
    const vec own = load(x, left);
    const vec after = splat(left > LANES ? x[LANES] : 0);
    fetch_ahead(x, p->ahead);
    return (neighbours){own, SHUFFLE(own, after, FROM_LANE, 1)};
}

ALWAYS_INLINE void store_in_turns(real *to, vec even, vec odd, int64_t left, int64_t ahead) {
    fetch_ahead(to, ahead);
    store(to, SHUFFLE(even, odd, IN_TURNS, 0), left);
    if (left <= LANES) return;
    fetch_ahead(to + LANES, ahead);
    store(to + LANES, SHUFFLE(even, odd, IN_TURNS, 1), left - LANES);
}

/* Along each axis, an even pixel is the middle of one window, and an odd one lies between two. */
ALWAYS_INLINE void spread_strip(const plane *from, const filter *f, strip s, real *to, int64_t height, int64_t width) {
    const int64_t left = width - 2 * s.column;
    neighbours below = neighbours_in_row(from, s.first_row, s.column);
    for (int64_t row = s.first_row; row < s.end_row; row++) {
        const neighbours level = below;
        below = neighbours_in_row(from, row + 1, s.column);
        real *pixels = to + 2 * (row * width + s.column);
        vec even = f->bias + level.own * f->taps[1][1];
        vec odd = f->bias + level.own * f->taps[1][2] + level.right * f->taps[1][0];
        store_in_turns(pixels, even, odd, left, from->ahead);
        if (2 * row + 1 == height) break;
        even = f->bias + level.own * f->taps[2][1] + below.own * f->taps[0][1];
        odd = f->bias + level.own * f->taps[2][2] + level.right * f->taps[2][0];
        odd = odd + below.own * f->taps[0][2] + below.right * f->taps[0][0];
        store_in_turns(pixels + width, even, odd, left, from->ahead);
    }
}

static void filter_planes(const job *work, const span *share) {
    const conv_arrays *c = ((const stencil_job *)work)->c;
    const geometry g = *c->g;
    const bool forward = c->wanted == CONV_OUTPUT;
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
        const filter f = filter_of(c, item % c->sizes->groups, false);
        for (int64_t row = 0; row < g.out[HEIGHT_AXIS]; row += BAND_ROWS) {
            for (int64_t column = 0; column < g.out[WIDTH_AXIS]; column += LANES) {
                const strip s = strip_at(&g, row, min64(column, last_column));
                if (forward) {
                    filter_strip(&from, &f, s, to, g.out[WIDTH_AXIS]);
                } else {
                    spread_strip(&from, &f, s, to, g.in[HEIGHT_AXIS], g.in[WIDTH_AXIS]);
                }
            }
        }
    }
}

/* ---- The weight's gradient */

ALWAYS_INLINE void correlate_strip(const plane *input, const plane *output, strip s, wide *totals) {
    const int64_t left = output->width - s.column;
    vec sums[SIDE][SIDE] = {{{0}}};
    windows w = windows_above(input, s);
    for (int64_t row = s.first_row; row < s.end_row; row++) {
        move_down(&w, input, row, s.column);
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

static void correlate_channel(const stencil_job *j, const weight_tile *tile, wide *totals) {
    const conv_arrays *c = j->c;
    const geometry *g = c->g;
    for (int64_t sample = tile->first_sample; sample < tile->end_sample; sample++) {
        const plane input = plane_in_batch(c, input_of(c, sample, tile->group), g->in);
        const plane output = plane_in_batch(c, output_of(c, sample, tile->group), g->out);
        for (int64_t row = 0; row < output.height; row += BAND_ROWS) {
            for (int64_t column = 0; column < output.width; column += LANES) {
                correlate_strip(&input, &output, strip_at(g, row, column), totals);
            }
        }
    }
}

void convolve_halving(gt_context *ctx, const conv_arrays *c) {
    run_stencil(ctx, &(stencil_job){.base.run = filter_planes, .c = c, .correlate = correlate_channel});
}
