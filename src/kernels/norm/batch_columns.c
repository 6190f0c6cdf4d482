/* Batch norm on small planes, which would waste lanes and spend their time on starting loops. It sees x as a matrix
 * [samples, channels * plane], and takes a strip of neighbouring channels at a time. Vectors run down the strip's
 * columns, whichever channels those belong to, so what belongs to a channel is first spread over its columns. */
#include "kernels/norm/batch_statistics.h"

enum {
    STRIP_COLUMNS = 16 * LANES,
    BAND_ROWS = 8, /* that share the loads of their columns' values, and whose sum is then settled */
};

/* A value for each column of a strip, and room for a last whole vector. */
typedef real column_values[STRIP_COLUMNS + LANES];
typedef wide column_sums[STRIP_COLUMNS / LANES];

typedef struct {
    column_sums sums, other_sums;
    column_values scale, mean, inverse, shift, weight;
    column_values bias;            /* forward */
    column_values mean_g, mean_gh; /* backward, without the weight */
} strip_values;

typedef struct {
    int64_t first, channels;
    int64_t plane, columns;
    int64_t rows, step;
    int64_t start; /* in an array like x */
} strip;

/* ---- Between channels and columns. Channels count from the strip's first. */

/* This also writes into the next channel's columns, so the channels must come in order. */
ALWAYS_INLINE void spread(const strip *s, int64_t channel, real value, real *columns) {
    if (s->plane == 1) {
        columns[channel] = value;
        return;
    }
    for (int64_t j = 0; j < s->plane; j += LANES) {
        store(columns + channel * s->plane + j, splat(value), LANES);
    }
}

ALWAYS_INLINE double total_of(const strip *s, int64_t channel, const wide *sums) {
    const double *own = (const double *)sums + channel * s->plane;
    if (s->plane == 1) return *own;
    double total = 0;
#pragma omp simd reduction(+ : total)
    for (int64_t j = 0; j < s->plane; j++) {
        total += own[j];
    }
    return total;
}

ALWAYS_INLINE void spread_moments(const norm_job *n, const strip *s, int64_t channel, moments m, strip_values *v) {
    spread(s, channel, m.scale, v->scale);
    spread(s, channel, m.mean, v->mean);
    spread(s, channel, m.inverse, v->inverse);
    spread(s, channel, m.shift, v->shift);
    spread(s, channel, entry_or(n->weight, s->first + channel, 1), v->weight);
}

ALWAYS_INLINE lane_moments moments_at(const strip_values *v, int64_t j) {
    return (lane_moments){
        .scale = load(v->scale + j, LANES),
        .mean = load(v->mean + j, LANES),
        .inverse = load(v->inverse + j, LANES),
        .shift = load(v->shift + j, LANES),
    };
}

/* ---- Passes */

/* A vector of columns in a band of rows. */
typedef struct {
    int64_t column, left;
    int64_t start, rows, step;
} tile;

typedef void tile_pass(const norm_job *n, const tile *t, strip_values *v);

ALWAYS_INLINE void run_pass(tile_pass *pass, const norm_job *n, const strip *s, strip_values *v) {
    for (int64_t row = 0; row < s->rows; row += BAND_ROWS) {
        tile t = {.left = LANES, .start = s->start + row * s->step, .step = s->step};
        t.rows = min64(BAND_ROWS, s->rows - row);
        for (; t.column + LANES <= s->columns; t.column += LANES, t.start += LANES) {
            pass(n, &t, v);
        }
        t.left = s->columns - t.column;
        if (t.left > 0) pass(n, &t, v);
    }
}

ALWAYS_INLINE void add_deviations_of(const norm_job *n, const tile *t, const real *centers, bool squared, wide *sums) {
    const vec center = load(centers + t->column, LANES);
    vec sum = splat(0);
    for (int64_t row = 0; row < t->rows; row++) {
        sum += deviation_at(n->x + t->start + row * t->step, t->left, 1, center, squared);
    }
    settle(&sums[t->column / LANES], sum);
}

ALWAYS_INLINE void sum_offsets(const norm_job *n, const tile *t, strip_values *v) {
    add_deviations_of(n, t, v->mean, false, v->sums);
}

ALWAYS_INLINE void sum_squares(const norm_job *n, const tile *t, strip_values *v) {
    add_deviations_of(n, t, v->mean, true, v->other_sums);
}

ALWAYS_INLINE void write_results(const norm_job *n, const tile *t, strip_values *v) {
    const lane_moments m = moments_at(v, t->column);
    const vec weight = load(v->weight + t->column, LANES);
    const vec bias = load(v->bias + t->column, LANES);
    for (int64_t row = 0; row < t->rows; row++) {
        const int64_t at = t->start + row * t->step;
        store(n->out + at, standardized(&m, load(n->x + at, t->left)) * weight + bias, t->left);
    }
}

ALWAYS_INLINE void sum_gradients(const norm_job *n, const tile *t, strip_values *v) {
    const lane_moments m = moments_at(v, t->column);
    const real *x = n->x ? n->x : n->grad;
    vec of_grad = splat(0);
    vec of_grad_h = splat(0);
    for (int64_t row = 0; row < t->rows; row++) {
        const int64_t at = t->start + row * t->step;
        const vec incoming = load(n->grad + at, t->left);
        of_grad += incoming;
        of_grad_h += incoming * standardized(&m, load(x + at, t->left));
    }
    settle(&v->sums[t->column / LANES], of_grad);
    settle(&v->other_sums[t->column / LANES], of_grad_h);
}

ALWAYS_INLINE void write_gradients(const norm_job *n, const tile *t, strip_values *v) {
    const lane_moments m = moments_at(v, t->column);
    const vec weight = load(v->weight + t->column, LANES);
    const vec mean_g = load(v->mean_g + t->column, LANES) * weight;
    const vec mean_gh = load(v->mean_gh + t->column, LANES) * weight;
    for (int64_t row = 0; row < t->rows; row++) {
        const int64_t at = t->start + row * t->step;
        const vec h = standardized(&m, load(n->x + at, t->left));
        store(n->out + at, input_gradient(&m, h, load(n->grad + at, t->left) * weight, mean_g, mean_gh), t->left);
    }
}

ALWAYS_INLINE void write_running_gradients(const norm_job *n, const tile *t, strip_values *v) {
    const lane_moments m = moments_at(v, t->column);
    const vec factor = load(v->weight + t->column, LANES) * (m.inverse * m.scale);
    for (int64_t row = 0; row < t->rows; row++) {
        const int64_t at = t->start + row * t->step;
        store(n->out + at, load(n->grad + at, t->left) * factor, t->left);
    }
}

/* ---- Strips */

/* `measure`, for all channels at once. */
ALWAYS_INLINE void measure_strip(const norm_job *n, const strip *s, strip_values *v) {
    const double each = 1 / values_per_channel(&n->plan);
    const real *pivots = n->x + s->start;
    for (int64_t c = 0; c < s->channels; c++) {
        spread(s, c, pivots[c * s->plane], v->mean);
    }
    run_pass(sum_offsets, n, s, v);
    for (int64_t c = 0; c < s->channels; c++) {
        spread(s, c, (real)((double)pivots[c * s->plane] + total_of(s, c, v->sums) * each), v->mean);
    }
    run_pass(sum_squares, n, s, v);
    for (int64_t c = 0; c < s->channels; c++) {
        const real pivot = pivots[c * s->plane];
        const double offset = total_of(s, c, v->sums) * each;
        statistics measured = with_mean(1, (real)((double)pivot + offset), pivot, offset);
        set_variance(&measured, total_of(s, c, v->other_sums) * each);
        if (UNLIKELY(!is_sound(&measured, n->plan.eps))) {
            const block planes = planes_of(&n->plan, n->x, s->first + c);
            measured = measure_carefully(&planes, true, n->plan.eps);
        }
        spread_moments(n, s, c, conclude(n, s->first + c, &measured), v);
    }
}

ALWAYS_INLINE void strip_forward(const norm_job *n, const strip *s, strip_values *v) {
    if (n->plan.kind == NORM_BY_BATCH) {
        measure_strip(n, s, v);
    } else {
        running_moments found;
        for (int64_t c = 0; c < s->channels; c++) {
            if (c % LANES == 0) find_running_moments(n, s->first + c, min64(LANES, s->channels - c), &found);
            spread_moments(n, s, c, running_moments_at(&found, c % LANES), v);
        }
    }
    for (int64_t c = 0; c < s->channels; c++) {
        spread(s, c, entry_or(n->bias, s->first + c, 0), v->bias);
    }
    run_pass(write_results, n, s, v);
}

ALWAYS_INLINE void strip_backward(const norm_job *n, const strip *s, strip_values *v, double *affine_sums) {
    const bool is_running = n->plan.kind == NORM_BY_RUNNING;
    const real each = (real)(1 / values_per_channel(&n->plan));
    for (int64_t c = 0; c < s->channels; c++) {
        spread_moments(n, s, c, n->saved[s->first + c], v);
    }
    if (affine_sums || !is_running) {
        run_pass(sum_gradients, n, s, v);
        for (int64_t c = 0; c < s->channels; c++) {
            const double of_grad = total_of(s, c, v->sums);
            const double of_grad_h = total_of(s, c, v->other_sums);
            spread(s, c, (real)of_grad * each, v->mean_g);
            spread(s, c, (real)of_grad_h * each, v->mean_gh);
            if (!affine_sums) continue;
            affine_sums[s->first + c] = of_grad_h;
            affine_sums[n->plan.groups + s->first + c] = of_grad;
        }
    }
    if (n->out && is_running) run_pass(write_running_gradients, n, s, v);
    if (n->out && !is_running) run_pass(write_gradients, n, s, v);
}

/* The sums, and the lanes after the last column, which are computed with too. */
static void clear_values(const strip *s, strip_values *v) {
    real *const arrays[] = {v->scale, v->mean, v->inverse, v->shift, v->weight, v->bias, v->mean_g, v->mean_gh};
    for (size_t i = 0; i < sizeof arrays / sizeof *arrays; i++) {
        store(arrays[i] + s->columns, splat(0), LANES);
    }
    for (int64_t i = 0; i * LANES < s->columns; i++) {
        v->sums[i] = v->other_sums[i] = (wide){0};
    }
}

/* An item has the fewest channels that threads can write without sharing most of their cache lines. */
static int64_t channels_per_item(const norm_plan *plan) { return max64(LANES / plan->plane, 1); }

static void run_strips(const job *work, const span *share) {
    const norm_job n = *(const norm_job *)work; /* a copy that stores cannot alias */
    const int64_t plane = n.plan.plane;
    const int64_t end = min64(share->end * channels_per_item(&n.plan), n.plan.groups);
    strip_values *v = (strip_values *)share->scratch;
    strip s = {.plane = plane, .rows = n.plan.samples, .step = n.plan.groups * plane};
    for (s.first = share->begin * channels_per_item(&n.plan); s.first < end; s.first += s.channels) {
        s.channels = min64(STRIP_COLUMNS / plane, end - s.first);
        s.columns = s.channels * plane;
        s.start = s.first * plane;
        clear_values(&s, v);
        if (n.grad) {
            strip_backward(&n, &s, v, affine_sums_of(&n, share->part));
        } else {
            strip_forward(&n, &s, v);
        }
    }
}

bool suits_columns(const norm_plan *plan) {
    enum { SMALL_PLANE = 4 * LANES, MANY_SAMPLES = 12 };
    if (2 * plan->plane <= LANES) return plan->kind == NORM_BY_BATCH || plan->samples > 1;
    return plan->kind == NORM_BY_BATCH && plan->plane <= SMALL_PLANE && plan->samples >= MANY_SAMPLES;
}

void prepare_batch_columns(norm_job *n) {
    n->base.run = run_strips;
    n->base.items = ceil_div(n->plan.groups, channels_per_item(&n->plan));
    n->base.scratch_bytes = sizeof(strip_values);
}
